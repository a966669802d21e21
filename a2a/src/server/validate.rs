//! The rules that the types leave open, the same for every binding.

use serde_json::Value;

use crate::error::{internal, invalid};
use crate::types::{AgentCard, Artifact, Message, Object, Part, PartContent, Role};
use crate::{Error, Reason, Result};

/// Leaves room for the envelopes within the 127 levels that JSON readers take.
const MAX_DEPTH: usize = 100;

/// For ids and tenants, which are indexed.
const MAX_NAME: usize = 256;

pub(super) fn required(field: &str, text: &str) -> Result<()> {
    match text {
        "" => Err(invalid(field, "is required")),
        _ => Ok(()),
    }
}

pub(super) fn name(field: &str, text: Option<&str>) -> Result<()> {
    match text {
        Some(text) if text.len() > MAX_NAME => Err(invalid(
            field,
            format!("is over the limit of {MAX_NAME} bytes"),
        )),
        _ => Ok(()),
    }
}

pub(super) fn history_length(field: &str, length: Option<i32>) -> Result<()> {
    match length {
        Some(..0) => Err(invalid(field, "must not be negative")),
        _ => Ok(()),
    }
}

pub(super) fn message(message: &Message) -> Result<()> {
    if message.parts.is_empty() && *message == Message::default() {
        return Err(invalid("message", "is required"));
    }
    required("message.messageId", &message.message_id)?;
    if !matches!(message.role, Role::User | Role::Agent) {
        return Err(invalid("message.role", "must be ROLE_USER or ROLE_AGENT"));
    }
    name("message.contextId", message.context_id.as_deref())?;
    metadata("message", Some(&message.extra))?;
    metadata("message.metadata", message.metadata.as_ref())?;
    parts("message.parts", &message.parts)
}

pub(super) fn artifact(artifact: &Artifact) -> Result<()> {
    required("artifact.artifactId", &artifact.artifact_id)?;
    metadata("artifact", Some(&artifact.extra))?;
    metadata("artifact.metadata", artifact.metadata.as_ref())?;
    parts("artifact.parts", &artifact.parts)
}

fn parts(field: &str, parts: &[Part]) -> Result<()> {
    if parts.is_empty() {
        return Err(invalid(field, "needs at least one part"));
    }
    for (index, part) in parts.iter().enumerate() {
        if part.content == PartContent::Unknown {
            let problem = "needs one of `text`, `raw`, `url` and `data`";
            return Err(invalid(&format!("{field}[{index}]"), problem));
        }
        let members = part.metadata.iter().flat_map(Object::values);
        shallow(
            field,
            members.chain(part.extra.values()).chain(part.as_data()),
        )?;
    }
    Ok(())
}

pub(super) fn metadata(field: &str, metadata: Option<&Object>) -> Result<()> {
    shallow(field, metadata.into_iter().flat_map(Object::values))
}

fn shallow<'a>(field: &str, mut values: impl Iterator<Item = &'a Value>) -> Result<()> {
    fn fits(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|it| fits(it, levels - 1)),
            Value::Object(members) => levels > 0 && members.values().all(|it| fits(it, levels - 1)),
            _ => true,
        }
    }
    if values.all(|value| fits(value, MAX_DEPTH)) {
        return Ok(());
    }
    Err(invalid(
        field,
        format!("is nested deeper than {MAX_DEPTH} levels"),
    ))
}

/// Turns a complaint about what the agent said into the server's own error.
pub(super) fn agents_fault(error: Error) -> Error {
    internal(format_args!("the agent's output is not valid: {error}"))
}

/// Refuses parts of a media type that no card and no skill takes.
pub(super) fn media_types<'a>(
    cards: impl Iterator<Item = &'a AgentCard> + Clone,
    parts: &[Part],
) -> Result<()> {
    let modes = cards.flat_map(|card| {
        let skills = card.skills.iter().flat_map(|skill| &skill.input_modes);
        card.default_input_modes.iter().chain(skills)
    });
    for (index, part) in parts.iter().enumerate() {
        let media_type = match (&part.media_type, &part.content) {
            (Some(media_type), _) => media_type.as_str(),
            (None, PartContent::Text(_)) => "text/plain",
            (None, PartContent::Data(_)) => "application/json",
            (None, _) => continue,
        };
        if !modes
            .clone()
            .any(|mode| mode == media_type || covers(mode, media_type))
        {
            let mut modes: Vec<_> = modes.map(String::as_str).collect();
            modes.sort_unstable();
            modes.dedup();
            return Err(Reason::ContentTypeNotSupported.error(format!(
                "`message.parts[{index}].mediaType` must be one of {}",
                modes.join(", ")
            )));
        }
    }
    Ok(())
}

fn covers(mode: &str, media_type: &str) -> bool {
    fn split(text: &str) -> (&str, &str) {
        let essence = text.split(';').next().unwrap_or_default().trim();
        // Cards often say just `text`.
        essence.split_once('/').unwrap_or((essence, "*"))
    }
    let matches = |pattern: &str, text: &str| pattern == "*" || pattern.eq_ignore_ascii_case(text);
    let (mode, media_type) = (split(mode), split(media_type));
    matches(mode.0, media_type.0) && matches(mode.1, media_type.1)
}
