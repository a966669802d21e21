//! The JSON of the Agent Communication Protocol, to and from A2A's types.

use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::error::{Class, invalid};
use crate::types::part::{decode_base64, encode_base64};
use crate::types::{self, Object, Part, PartContent, Role, Task, TaskState, Timestamp};
use crate::{Error, Result};

#[derive(Deserialize)]
pub(super) struct Create {
    pub(super) agent_name: String,
    pub(super) session_id: Option<String>,
    pub(super) session: Option<Session>,
    pub(super) input: Vec<Message>,
    #[serde(default)]
    pub(super) mode: Mode,
}

#[derive(Deserialize)]
pub(super) struct Session {
    pub(super) id: String,
    #[serde(default)]
    pub(super) history: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Resume {
    pub(super) await_resume: Answer,
    #[serde(default)]
    pub(super) mode: Mode,
}

#[derive(Deserialize)]
pub(super) struct Answer {
    pub(super) message: Message,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    #[default]
    Sync,
    Async,
    Stream,
}

#[derive(Deserialize)]
pub(super) struct Message {
    parts: Vec<MessagePart>,
}

#[derive(Deserialize)]
struct MessagePart {
    name: Option<String>,
    content_type: Option<String>,
    content: Option<String>,
    content_encoding: Option<Encoding>,
    content_url: Option<String>,
    metadata: Option<Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Plain,
    Base64,
}

pub(super) fn is_uuid(text: &str) -> bool {
    Uuid::try_parse(text).is_ok()
}

/// One A2A message with the parts of all of `messages`.
pub(super) fn join(field: &str, messages: Vec<Message>) -> Result<types::Message> {
    let parts = messages.into_iter().flat_map(|message| message.parts);
    let parts = parts.map(|part| read_part(part).map_err(|problem| invalid(field, problem)));
    match parts.collect::<Result<Vec<_>>>()? {
        parts if parts.is_empty() => Err(invalid(field, "needs at least one part")),
        parts => Ok(types::Message::user(parts)),
    }
}

fn read_part(part: MessagePart) -> Result<Part, &'static str> {
    let essence = part
        .content_type
        .as_deref()
        .and_then(|it| it.split(';').next())
        .unwrap_or_default()
        .trim();
    let is_json = essence == "application/json" || essence.ends_with("+json");
    let content = match (part.content, part.content_url, part.content_encoding) {
        (Some(_), Some(_), _) => return Err("has a part with both `content` and `content_url`"),
        (None, Some(url), _) => PartContent::Url(url),
        (Some(text), _, Some(Encoding::Base64)) => PartContent::Raw(
            decode_base64(&text).map_err(|_| "has a part whose `content` is not base64")?,
        ),
        (Some(text), ..) if is_json => {
            serde_json::from_str(&text).map_or(PartContent::Text(text), PartContent::Data)
        }
        (text, ..) => PartContent::Text(text.unwrap_or_default()),
    };
    let (media_type, filename, metadata) = (part.content_type, part.name, part.metadata);
    Ok(Part {
        content,
        media_type,
        filename,
        metadata,
        ..Part::default()
    })
}

pub(super) fn part(part: &Part) -> Value {
    let (mut json, usual_type) = match &part.content {
        PartContent::Text(text) => (json!({ "content": text }), "text/plain"),
        PartContent::Data(data) => (json!({ "content": data.to_string() }), "application/json"),
        PartContent::Raw(bytes) => (
            json!({ "content": encode_base64(bytes), "content_encoding": "base64" }),
            "application/octet-stream",
        ),
        PartContent::Url(url) => (json!({ "content_url": url }), "application/octet-stream"),
        PartContent::Unknown => (json!({}), "text/plain"),
    };
    json["content_type"] = part.media_type.as_deref().unwrap_or(usual_type).into();
    if let Some(name) = &part.filename {
        json["name"] = json!(name);
    }
    // Clients refuse metadata of any other kind.
    let kind = part
        .metadata
        .as_ref()
        .and_then(|it| it.get("kind")?.as_str());
    if matches!(kind, Some("citation" | "trajectory")) {
        json["metadata"] = json!(part.metadata);
    }
    json
}

pub(super) fn output(agent: &str, parts: &[Part]) -> Value {
    message(format!("agent/{agent}"), parts)
}

/// The times are not kept, and clients read an absent one as now.
fn message(role: String, parts: &[Part]) -> Value {
    json!({ "role": role, "parts": parts.iter().map(part).collect::<Value>(), "created_at": null, "completed_at": null })
}

/// The last word of a task that completed, which is output like its artifacts.
pub(super) fn closing_word(task: &Task) -> Option<&[Part]> {
    let word = task
        .status
        .message
        .as_ref()
        .filter(|_| task.state() == &TaskState::Completed);
    word.map(|word| &word.parts[..])
}

fn outputs(agent: &str, task: &Task) -> impl Iterator<Item = Value> {
    let artifacts = task.artifacts.iter().map(|artifact| &artifact.parts[..]);
    artifacts
        .chain(closing_word(task))
        .map(move |parts| output(agent, parts))
}

/// A run's messages, each under a name that stays the same as the run goes on.
pub(super) fn transcript(agent: &str, task: &Task) -> Vec<(String, Value)> {
    let said = task.history.iter().map(|it| match it.role {
        Role::Agent => output(agent, &it.parts),
        _ => message("user".to_owned(), &it.parts),
    });
    let said = said
        .enumerate()
        .map(|(index, it)| (format!("said-{index}"), it));
    said.chain(
        outputs(agent, task)
            .enumerate()
            .map(|(index, it)| (format!("output-{index}"), it)),
    )
    .collect()
}

pub(super) fn status(state: &TaskState) -> &'static str {
    match state {
        TaskState::Completed => "completed",
        TaskState::Canceled => "cancelled",
        TaskState::Failed | TaskState::Rejected => "failed",
        TaskState::InputRequired | TaskState::AuthRequired => "awaiting",
        TaskState::Working => "in-progress",
        _ => "created",
    }
}

pub(super) fn run(agent: &str, task: &Task) -> Value {
    let (state, word) = (task.state(), task.status.message.as_ref());
    // A task's id begins with the time of its making.
    let made = Uuid::try_parse(&task.id)
        .ok()
        .and_then(|id| id.get_timestamp())
        .map(|time| time.to_unix());
    let made = made.map(|(seconds, nanos)| {
        Timestamp::from_unix_millis(seconds as i64 * 1000 + i64::from(nanos) / 1_000_000)
    });
    let question = word.filter(|_| state.is_interrupted());
    let error = (status(state) == "failed").then(|| {
        let code = if state == &TaskState::Rejected {
            "invalid_input"
        } else {
            "server_error"
        };
        json!({ "code": code, "message": word.map(types::Message::text).unwrap_or_default() })
    });
    json!({
        "run_id": task.id,
        "agent_name": agent,
        "session_id": Some(&task.context_id).filter(|id| is_uuid(id)),
        "status": status(state),
        "await_request": question.map(|it| json!({ "type": "message", "message": output(agent, &it.parts) })),
        "output": outputs(agent, task).collect::<Value>(),
        "error": error,
        "created_at": made.or(task.status.timestamp),
        "finished_at": task.status.timestamp.filter(|_| state.is_terminal()),
    })
}

pub(super) fn error(error: Error) -> Value {
    let error = error.into_reply();
    let code = match Class::of(error.code).http {
        404 | 501 => "not_found",
        400..=499 => "invalid_input",
        _ => "server_error",
    };
    json!({ "code": code, "message": error.message, "data": error.data.map(|details| json!({ "details": details })) })
}
