//! What a right reply looks like.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::link::excerpt;

/// A successful JSON-RPC response.
#[derive(Deserialize)]
pub struct Response<'a> {
    jsonrpc: &'a str,
    pub id: usize,
    #[serde(borrow)]
    result: &'a RawValue,
}

impl<'a> Response<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self> {
        match serde_json::from_slice::<Self>(message) {
            Ok(response) if response.jsonrpc == "2.0" => Ok(response),
            _ => bail!("not a result: {}", excerpt(message)),
        }
    }

    pub fn result<T: Deserialize<'a>>(&self) -> Result<T> {
        Ok(serde_json::from_str(self.result.get())?)
    }
}

pub enum Expected {
    /// An MCP tool result of one text block.
    ToolText(String),
    /// The structured result of the `sum` tool.
    Sum { count: usize, total: f64 },
    /// A list of this many tools.
    Tools(usize),
    /// A resource of this many bytes, each 0xA5.
    Blob(usize),
    /// An ACP turn that streams this many chunks.
    Chunks(usize),
    /// A completed A2A task with this text as its artifact.
    Task(String),
    /// The same, as a stream of events.
    TaskEvents(String),
    /// `{text}`.
    Text(String),
}

impl Expected {
    /// Checks a response, and the messages that were streamed ahead of it.
    pub fn check(&self, streamed: &[&[u8]], response: &Response) -> Result<()> {
        let result = || response.result::<Value>();
        let right = match self {
            Self::ToolText(text) => {
                let result = result()?;
                let block = only(&result["content"]);
                result["isError"] != true && block["type"] == "text" && block["text"] == *text
            }
            Self::Sum { count, total } => {
                let sum = &result()?["structuredContent"];
                let close = |sum: f64| (sum - total).abs() < 1e-6;
                sum["count"] == *count && sum["total"].as_f64().is_some_and(close)
            }
            Self::Tools(count) => {
                let ToolList { tools } = response.result()?;
                tools.len() == *count && tools.iter().any(|tool| tool.name == "echo")
            }
            Self::Blob(size) => {
                let tail = ["", "pQ==", "paU="][size % 3];
                only(&result()?["contents"])["blob"] == "paWl".repeat(size / 3) + tail
            }
            Self::Chunks(expected) => {
                let mut counter = ChunkCounter::default();
                streamed.iter().try_for_each(|line| counter.add(line))?;
                return counter.finish(*expected, response);
            }
            Self::Task(text) => {
                let task = &result()?["task"];
                is_completed(task) && holds(only(&task["artifacts"]), text)
            }
            Self::TaskEvents(text) => {
                let mut events = Vec::new();
                for message in streamed {
                    let event = Response::parse(message)?;
                    ensure!(event.id == response.id, "a stream changed its id");
                    events.push(event.result::<Value>()?);
                }
                let answers = |event: &Value| holds(&event["artifactUpdate"]["artifact"], text);
                events
                    .first()
                    .is_some_and(|first| first["task"].is_object())
                    && events.iter().any(answers)
                    && is_completed(&result()?["statusUpdate"])
            }
            Self::Text(text) => result()?["text"] == *text,
        };
        let shown = response.result.get().as_bytes();
        ensure!(right, "wrong result: {}", excerpt(shown));
        Ok(())
    }
}

#[derive(Deserialize)]
struct ToolList {
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    #[serde(rename = "inputSchema")]
    _schema: IgnoredAny,
}

/// The only element of an array, or null.
fn only(array: &Value) -> &Value {
    match array.as_array().map(Vec::as_slice) {
        Some([element]) => element,
        _ => &Value::Null,
    }
}

fn is_completed(task: &Value) -> bool {
    task["status"]["state"] == "TASK_STATE_COMPLETED"
}

fn holds(artifact: &Value, text: &str) -> bool {
    only(&artifact["parts"])["text"] == text
}

/// Counts the chunks of an ACP turn, parsing a line only if it differs from the last chunk.
#[derive(Default)]
pub struct ChunkCounter {
    chunks: usize,
    last: Option<Vec<u8>>,
}

impl ChunkCounter {
    pub fn add(&mut self, line: &[u8]) -> Result<()> {
        if self.last.as_deref() != Some(line) {
            let message: Value = serde_json::from_slice(line).with_context(|| excerpt(line))?;
            let update = &message["params"]["update"];
            if update["sessionUpdate"] != "agent_message_chunk" {
                return Ok(());
            }
            let right =
                message["method"] == "session/update" && update["content"]["text"] == "token ";
            ensure!(right, "wrong chunk: {}", excerpt(line));
            self.last = Some(line.to_vec());
        }
        self.chunks += 1;
        Ok(())
    }

    pub fn finish(&self, expected: usize, response: &Response) -> Result<()> {
        let (chunks, stop) = (self.chunks, &response.result::<Value>()?["stopReason"]);
        ensure!(chunks == expected, "{chunks} chunks, not {expected}");
        ensure!(stop == "end_turn", "the turn stopped with {stop}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(expected: &Expected, streamed: &[&[u8]], result: Value) -> bool {
        let message = json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string();
        let response = Response::parse(message.as_bytes()).unwrap();
        expected.check(streamed, &response).is_ok()
    }

    #[test]
    fn errors_and_wrong_echoes_fail() {
        assert!(Response::parse(br#"{"jsonrpc":"2.0","id":1,"error":{"code":1}}"#).is_err());
        let expected = Expected::ToolText("a".into());
        let echo = |text, failed| {
            let result = json!({"content": [{"type": "text", "text": text}], "isError": failed});
            passes(&expected, &[], result)
        };
        assert!(echo("a", false));
        assert!(!echo("b", false));
        assert!(!echo("a", true));
    }

    #[test]
    fn a_lost_chunk_fails() {
        let update = json!({"sessionUpdate": "agent_message_chunk", "content": {"text": "token "}});
        let chunk = json!({"method": "session/update", "params": {"update": update}}).to_string();
        let turn = |chunks| {
            let streamed = vec![chunk.as_bytes(); chunks];
            let end = json!({"stopReason": "end_turn"});
            passes(&Expected::Chunks(3), &streamed, end)
        };
        assert!(turn(3));
        assert!(!turn(2));
    }
}
