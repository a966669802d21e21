//! Where the one model meets the two versions of the wire.

mod memo;
pub(crate) mod method;
mod spelling;
pub(crate) mod v1;
pub(crate) mod v2;

use serde_json::json;
use tieline_jsonrpc::{Dialect, Error, Result, excerpt};

pub(crate) use memo::Memo;
pub(crate) use spelling::Wire;

use crate::types::{
    ClientCapabilities, Content, Event, Object, Offer, PermissionRequest, PromptCapabilities,
    Update, Version, code,
};

pub(crate) fn dialect(version: Version) -> Dialect {
    Dialect::PLAIN
        .batches(false)
        .null_ids(version == Version::V1)
        .cancel(method::CANCEL_REQUEST, "requestId")
        .interrupts(&[method::CANCEL])
}

pub(crate) fn no_such_session(id: &str) -> Error {
    let id = excerpt(id);
    Error::new(code::NOT_FOUND, format!("Session not found: {id}"))
        .with_data(json!({ "sessionId": id }))
}

pub(crate) fn require(is_declared: bool, capability: &str) -> Result<()> {
    match is_declared {
        true => Ok(()),
        false => Err(Error::unsupported(capability)),
    }
}

/// The key in the capabilities' `_meta` that declares a method: `a.dev` for `_a.dev/run`.
pub(crate) fn extension_of(method: &str) -> Option<&str> {
    method.strip_prefix('_')?.split('/').next()
}

pub(crate) fn require_extension(declared: Option<&Object>, method: &str) -> Result<()> {
    let name = extension_of(method)
        .ok_or_else(|| Error::internal(format!("`{method}` must begin with an underscore")))?;
    let value = declared.and_then(|declared| declared.get(name));
    require(
        value.is_some_and(|value| !value.is_null() && *value != false),
        &format!("_meta.{name}"),
    )
}

/// The first capability that `content` needs and `declared` lacks.
pub(crate) fn missing_for(
    content: &[Content],
    declared: &PromptCapabilities,
) -> Option<&'static str> {
    content.iter().find_map(|block| match block {
        Content::Image(_) if !declared.image => Some("promptCapabilities.image"),
        Content::Audio(_) if !declared.audio => Some("promptCapabilities.audio"),
        Content::Resource(_) if !declared.embedded_context => {
            Some("promptCapabilities.embeddedContext")
        }
        _ => None,
    })
}

/// Puts what an agent says into the terms of one client.
pub(crate) enum Translator {
    V1(Box<v1::Translator>),
    V2,
}

impl Translator {
    pub(crate) fn new(version: Version, client: &ClientCapabilities) -> Self {
        match version {
            Version::V1 => Self::V1(Box::new(v1::Translator::new(client))),
            _ => Self::V2,
        }
    }

    /// Gives `emit` the updates that stand for `event`, which may be none.
    pub(crate) fn update(&mut self, event: Event, offer: &Offer, emit: &mut dyn FnMut(Event)) {
        let Event {
            update,
            subagent,
            meta,
            replayed,
        } = event;
        let mut emit = |update: Update| {
            emit(Event {
                update,
                subagent: subagent.clone(),
                meta: meta.clone(),
                replayed,
            });
        };
        match self {
            Self::V1(v1) => v1.update(update, subagent.as_deref(), &mut emit),
            Self::V2 => emit(v2::update(update, offer)),
        }
    }

    pub(crate) fn offer(&self, offer: Offer) -> Offer {
        match self {
            Self::V1(v1) => v1.offer(offer),
            Self::V2 => v2::offer(offer),
        }
    }

    pub(crate) fn permission(&self, request: PermissionRequest) -> PermissionRequest {
        match self {
            Self::V1(v1) => v1.permission(request),
            Self::V2 => v2::permission(request),
        }
    }
}

/// Turns a block that only MCP has into text.
fn acp_content(block: &mut Content) {
    if matches!(block, Content::ToolUse(_) | Content::ToolResult(_)) {
        as_json_text(block);
    }
}

fn as_json_text(block: &mut Content) {
    *block = Content::text(serde_json::to_string(block).unwrap_or_default());
}

/// The content blocks of an update, other than a tool call's.
fn blocks(update: &mut Update) -> &mut [Content] {
    use crate::types::Change::Set;
    let list = match update {
        Update::UserChunk(chunk)
        | Update::AgentChunk(chunk)
        | Update::ThoughtChunk(chunk)
        | Update::SessionMessageChunk(chunk) => return std::slice::from_mut(&mut chunk.content),
        Update::CompactionChunk(chunk) => return std::slice::from_mut(&mut chunk.content),
        Update::UserMessage(message) | Update::AgentMessage(message) | Update::Thought(message) => {
            &mut message.content
        }
        Update::SessionMessage(message) => &mut message.content,
        Update::Compaction(compaction) => &mut compaction.summary,
        _ => return &mut [],
    };
    match list {
        Set(blocks) => blocks,
        _ => &mut [],
    }
}
