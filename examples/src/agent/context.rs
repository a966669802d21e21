//! The model's context, rebuilt for each turn from the stored conversation.
//! With no second copy, a load, a fork or a cancel needs no code here.

use std::path::Path;

use rig_core::message::{
    self, AssistantContent, ImageMediaType, Message, MimeType, ToolFunction, ToolResultContent,
    UserContent,
};
use tieline_acp::transcript::Entry;
use tieline_acp::types::ToolStatus;
use tieline_acp::{Content, ToolCall, Transcript};

use super::core::for_model;

/// Earlier turns are left out past this much, which is about 100,000 tokens.
const MAX_BYTES: usize = 400_000;

const INSTRUCTIONS: &str = "You are a coding agent. Read code before you change it, and check your changes. \
    For questions about symbols, prefer the code__ tools to a text search. The user is asked before each write \
    or command; if they decline, do not look for another way to do it. Be brief.";

pub(super) fn messages(
    cwd: &Path,
    project_notes: Option<&str>,
    transcript: &Transcript,
) -> Vec<Message> {
    let (mut turns, mut bytes) = (Vec::new(), 0);
    for entries in transcript
        .entries()
        .chunk_by(|_, next| !matches!(next, Entry::User(_)))
        .rev()
    {
        let turn: Vec<_> = entries.iter().flat_map(convert).collect();
        bytes += serde_json::to_vec(&turn).map_or(0, |json| json.len());
        if bytes > MAX_BYTES && !turns.is_empty() {
            break;
        }
        turns.push(turn);
    }
    let notes = project_notes.unwrap_or_default();
    let mut messages = vec![Message::system(format!(
        "{INSTRUCTIONS}\n\nThe project is in {}.\n\n{notes}",
        cwd.display()
    ))];
    // Some servers insist that the user and the assistant take turns.
    for message in turns.into_iter().rev().flatten() {
        match (messages.last_mut(), message) {
            (
                Some(Message::Assistant { content, .. }),
                Message::Assistant { content: more, .. },
            ) => content.extend(more),
            (Some(Message::User { content }), Message::User { content: more }) => {
                content.extend(more)
            }
            (_, message) => messages.push(message),
        }
    }
    messages
}

fn convert(entry: &Entry) -> Vec<Message> {
    match entry {
        Entry::User(said) => {
            let content: Vec<_> = said.content.iter().filter_map(user_content).collect();
            vec![if content.is_empty() {
                Message::user("(an empty message)")
            } else {
                content.into()
            }]
        }
        Entry::Agent(said) if !said.text().trim().is_empty() => {
            vec![Message::assistant(said.text())]
        }
        Entry::ToolCall(call) => exchange(call).into_iter().flatten().collect(),
        _ => Vec::new(),
    }
}

fn user_content(block: &Content) -> Option<UserContent> {
    Some(match block {
        Content::Text(block) if !block.text.trim().is_empty() => UserContent::text(&block.text),
        Content::Image(image) => UserContent::image_base64(
            &image.data,
            Some(ImageMediaType::from_mime_type(&image.mime_type)?),
            None,
        ),
        Content::ResourceLink(link) => UserContent::text(format!("See {}", link.uri)),
        Content::Resource(embedded) => {
            let resource = &embedded.resource;
            UserContent::text(format!(
                "{}:\n{}",
                resource.uri(),
                resource.as_text().unwrap_or("(binary)")
            ))
        }
        _ => return None,
    })
}

/// A call and its result. Every call needs one, even if a cancel or a crash cut it short.
fn exchange(call: &ToolCall) -> Option<[Message; 2]> {
    let function = ToolFunction::new(
        call.name.clone()?.try_into().ok()?,
        call.raw_input.clone().filter(|input| input.is_object())?,
    );
    let asked = message::ToolCall::from_wire(&call.id, function);
    let text: String = call
        .content
        .iter()
        .filter_map(|content| content.as_text())
        .collect();
    let output = match call.status {
        ToolStatus::Completed => Ok(text),
        ToolStatus::Failed if !text.is_empty() => Err(text),
        _ => Err("This was interrupted, and may or may not have taken effect.".into()),
    };
    let result = asked.result(vec![ToolResultContent::text(for_model(output))]);
    Some([
        AssistantContent::ToolCall(asked).into(),
        Message::tool_results(vec![result]),
    ])
}
