//! Tool results that fit a model's context.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::json;
use tieline_jsonrpc::lock;

use crate::types::{CallToolResult, Content, Object, RawJson, Tool, ToolAnnotations};

/// Room for the notice, and for a fair share of text beside it.
const MIN_BYTES: usize = 512;
/// More than the longest notice.
const NOTICE_BYTES: usize = 200;

/// Cuts the text of a tool result at a set size, says so in the result, and
/// keeps the rest for the tool [`Budget::TOOL`] to read. Clones share what is kept.
///
/// ```
/// use tieline_mcp::Budget;
/// use tieline_mcp::types::CallToolResult;
///
/// let budget = Budget::new(1000);
/// let result = budget.fit(CallToolResult::from_text("line\n".repeat(5000)));
/// assert!(result.text().len() <= 1000);
/// assert!(result.text().contains(Budget::TOOL));
/// ```
#[derive(Clone)]
pub struct Budget {
    max_bytes: usize,
    keep_bytes: usize,
    kept: Arc<Mutex<Kept>>,
}

#[derive(Default)]
struct Kept {
    /// Oldest first.
    texts: VecDeque<(String, Arc<str>)>,
    bytes: usize,
    count: u64,
    /// Keys the ids, so that one caller cannot guess another's.
    secret: RandomState,
}

impl Budget {
    /// The name of the tool that reads on.
    pub const TOOL: &str = "read_more";

    /// Allows a result `max_bytes` of text, and no fewer than 512.
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes: max_bytes.max(MIN_BYTES),
            keep_bytes: 64 << 20,
            kept: Arc::default(),
        }
    }

    /// Sets how much cut text is kept. The oldest goes first, and the newest
    /// always stays. Default: 64 MiB.
    #[must_use]
    pub fn keep_bytes(mut self, bytes: usize) -> Self {
        self.keep_bytes = bytes;
        self
    }

    /// Gives `result` back as it is if its text fits. If not, its text blocks,
    /// text resources, links and structured content become one text, of which
    /// it gets the first part. Images, audio and binary resources are not
    /// counted, and stay.
    pub fn fit(&self, mut result: CallToolResult) -> CallToolResult {
        let mut texts: Vec<_> = result.content.iter().filter_map(text_of).collect();
        let length = |texts: &[String]| texts.iter().map(String::len).sum::<usize>();
        let structured = result.structured_content.as_ref();
        // Servers are asked to repeat structured content as text, and a model is shown one of the two.
        let repeats = |value: &RawJson| {
            let same =
                |text: &String| serde_json::from_str(text).is_ok_and(|it: RawJson| it == *value);
            texts.iter().any(same)
        };
        let structured_length = structured.map_or(0, |value| value.as_str().len());
        if length(&texts) + structured_length <= self.max_bytes {
            return result;
        }
        let unrepeated = structured.filter(|value| !repeats(value));
        texts.extend(unrepeated.map(RawJson::to_string));
        if length(&texts) <= self.max_bytes {
            return result;
        }

        let text: Arc<str> = texts.join("\n").into();
        let id = self.keep(text.clone());
        result.structured_content = None;
        result.content.retain(|block| text_of(block).is_none());
        result.content.splice(..0, self.part(&id, &text, 0));
        result
    }

    /// The definition of the tool that reads on, to offer beside the others.
    pub fn tool() -> Tool {
        let properties = json!({
            "id": { "type": "string", "description": "The id from the notice" },
            "offset": { "type": "integer", "minimum": 0, "description": "The byte to start at" },
        });
        let schema = Object::from_iter([
            ("type".to_owned(), "object".into()),
            ("properties".to_owned(), properties),
            ("required".to_owned(), json!(["id", "offset"])),
        ]);
        Tool::new(Self::TOOL, schema)
            .description("Reads the next part of a tool result that was cut short.")
            .annotations(
                ToolAnnotations::new()
                    .read_only_hint(true)
                    .open_world_hint(false),
            )
    }

    /// Answers a call of that tool, given its arguments.
    pub fn call(&self, arguments: &RawJson) -> CallToolResult {
        #[derive(Deserialize)]
        struct Arguments {
            id: String,
            offset: usize,
        }
        match arguments.decode() {
            Ok(Arguments { id, offset }) => self.read(&id, offset),
            Err(error) => CallToolResult::from_error(format!("Invalid arguments: {error}")),
        }
    }

    /// The part of the cut result `id` that begins at the byte `offset`.
    pub fn read(&self, id: &str, offset: usize) -> CallToolResult {
        let found = lock(&self.kept)
            .texts
            .iter()
            .find(|kept| kept.0 == id)
            .map(|kept| kept.1.clone());
        match found {
            Some(text) if offset < text.len() => CallToolResult::new(self.part(id, &text, offset)),
            Some(text) => {
                CallToolResult::from_error(format!("The result has only {} bytes.", text.len()))
            }
            None => {
                CallToolResult::from_error("No result with this id is kept. Call its tool again.")
            }
        }
    }

    fn part(&self, id: &str, text: &str, offset: usize) -> Vec<Content> {
        let start = text.floor_char_boundary(offset);
        let end = text.floor_char_boundary(start.saturating_add(self.max_bytes - NOTICE_BYTES));
        let mut blocks = vec![Content::text(&text[start..end])];
        if end < text.len() {
            let (total, tool) = (text.len(), Self::TOOL);
            blocks.push(Content::text(format!(
                r#"[Cut at byte {end} of {total}. For the rest, call {tool} with {{"id":"{id}","offset":{end}}}.]"#
            )));
        }
        blocks
    }

    fn keep(&self, text: Arc<str>) -> String {
        let mut kept = lock(&self.kept);
        kept.count += 1;
        let [high, low] = [0, 1].map(|half| kept.secret.hash_one((kept.count, half)));
        let id = format!("{high:016x}{low:016x}");
        kept.bytes += text.len();
        while kept.bytes > self.keep_bytes
            && let Some((_, oldest)) = kept.texts.pop_front()
        {
            kept.bytes -= oldest.len();
        }
        kept.texts.push_back((id.clone(), text));
        id
    }
}

/// 100,000 bytes, which is about 25,000 tokens of English.
impl Default for Budget {
    fn default() -> Self {
        Self::new(100_000)
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget")
            .field("max_bytes", &self.max_bytes)
            .finish_non_exhaustive()
    }
}

/// What a model reads of a block, unless it is a medium of its own.
fn text_of(block: &Content) -> Option<String> {
    match block {
        Content::Text(block) => Some(block.text.clone()),
        Content::Resource(block) => {
            let text = block.resource.as_text()?;
            Some(format!("{}:\n{text}", block.resource.uri()))
        }
        Content::Image(_) | Content::Audio(_) => None,
        other => serde_json::to_string(other).ok(),
    }
}
