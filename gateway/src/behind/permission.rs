//! ACP's request for permission, as a form.

use std::collections::HashMap;

use tieline_acp::ToolCall;
use tieline_acp::types::{PermissionOutcome, PermissionRequest, Subject, ToolContent};
use tieline_mcp::types::{Choice, ElicitParams, ElicitResult, FieldKind, FormField, FormSchema};

const FIELD: &str = "decision";
/// How much of each detail a person is shown.
const MAX_DETAIL: usize = 4000;

/// The one field has no default, so that accepting the form as it comes allows nothing.
pub(super) fn form(request: PermissionRequest, calls: &HashMap<String, ToolCall>) -> ElicitParams {
    let known = request
        .tool_call
        .as_ref()
        .and_then(|change| calls.get(&change.id).cloned());
    let mut call = known.unwrap_or_else(|| ToolCall::new("", ""));
    request
        .tool_call
        .into_iter()
        .for_each(|change| call.apply(change));

    let title = [request.title, call.title]
        .into_iter()
        .find(|title| !title.is_empty());
    let mut lines = vec![format!(
        "The agent asks for permission: {}",
        title.as_deref().unwrap_or("a tool call")
    )];
    lines.extend(request.description);
    if let Some(Subject::Command(subject)) = request.subject {
        lines.push(format!("Command: {}", subject.command));
    }
    lines.extend(
        call.locations
            .iter()
            .map(|place| format!("File: {}", place.path.display())),
    );
    lines.extend(call.raw_input.map(|input| format!("Input: {input}")));
    lines.extend(call.content.iter().filter_map(shown));
    for line in lines.iter_mut().filter(|line| line.len() > MAX_DETAIL) {
        let (total, end) = (line.len(), line.floor_char_boundary(MAX_DETAIL));
        line.replace_range(
            end..,
            &format!("… [{} more bytes are not shown]", total - end),
        );
    }

    let choices: Vec<_> = request
        .options
        .into_iter()
        .map(|it| Choice::new(it.option_id, it.name))
        .collect();
    let field = FormField::new(FieldKind::String)
        .title("Decision")
        .one_of(choices);
    ElicitParams::form(
        lines.join("\n"),
        FormSchema::default().required_field(FIELD, field),
    )
}

fn shown(content: &ToolContent) -> Option<String> {
    match content {
        ToolContent::Content(block) => block.content.as_text().map(str::to_owned),
        ToolContent::Diff(diff) => Some(diff.to_patch()),
        _ => None,
    }
}

/// Anything but the choice of an option that was offered rejects.
pub(super) fn outcome(request: &PermissionRequest, answer: &ElicitResult) -> PermissionOutcome {
    let chosen = answer
        .content
        .as_ref()
        .filter(|_| answer.is_accepted())
        .and_then(|values| values.get(FIELD));
    let option = request
        .options
        .iter()
        .find(|option| chosen.is_some_and(|id| *id == option.option_id));
    option.map_or_else(|| request.reject(), PermissionOutcome::from)
}
