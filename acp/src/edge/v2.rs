//! The model in v2's terms, and back.

use super::{acp_content, blocks};
use crate::types::{
    Change, Choice, ConfigCategory, ConfigKind, ConfigOption, ConfigOptions, FileChanges, Mode,
    Modes, Offer, PermissionRequest, PlanUpdate, Subject, ToolCallSubject, ToolCallUpdate,
    ToolContent, Update,
};

/// The id of the setting that stands for a session's modes.
const MODE: &str = "mode";

pub(super) fn update(mut update: Update, now: &Offer) -> Update {
    blocks(&mut update).iter_mut().for_each(acp_content);
    match update {
        Update::ToolCall(call) => tool_call(call.into()).into(),
        Update::ToolCallUpdate(call) => tool_call(call).into(),
        Update::ToolCallChunk(mut chunk) => {
            tool_content(&mut chunk.content);
            chunk.into()
        }
        Update::Plan(plan) => PlanUpdate::from(plan).into(),
        Update::Mode(_) => ConfigOptions::new(offer(now.clone()).config_options).into(),
        Update::Config(mut config) => {
            add_mode(&mut config.config_options, now.modes.as_ref());
            config.into()
        }
        other => other,
    }
}

pub(super) fn offer(mut offer: Offer) -> Offer {
    add_mode(&mut offer.config_options, offer.modes.take().as_ref());
    offer
}

pub(super) fn permission(mut request: PermissionRequest) -> PermissionRequest {
    if let Some(call) = request.tool_call.take() {
        let subject = || Subject::ToolCall(ToolCallSubject::new(tool_call(call)));
        request.subject.get_or_insert_with(subject);
    }
    request
}

fn tool_call(mut call: ToolCallUpdate) -> ToolCallUpdate {
    if let Change::Set(content) = &mut call.content {
        content.iter_mut().for_each(tool_content);
    }
    call
}

fn tool_content(content: &mut ToolContent) {
    match content {
        ToolContent::Content(shown) => acp_content(&mut shown.content),
        ToolContent::Diff(diff) => *content = FileChanges::from(diff.clone()).into(),
        _ => {}
    }
}

/// The setting that chooses the mode.
pub(crate) fn mode_option(options: &[ConfigOption]) -> Option<&ConfigOption> {
    let is_mode = |option: &&ConfigOption| {
        option.kind == ConfigKind::Select && option.category == Some(ConfigCategory::Mode)
    };
    options.iter().find(is_mode)
}

/// Whether a client that sets `config_id` means the modes of `offer`.
pub(crate) fn stands_for_modes(offer: &Offer, config_id: &str) -> bool {
    config_id == MODE && offer.modes.is_some() && lacks_mode(&offer.config_options)
}

fn lacks_mode(options: &[ConfigOption]) -> bool {
    mode_option(options).is_none() && options.iter().all(|option| option.id != MODE)
}

fn add_mode(options: &mut Vec<ConfigOption>, modes: Option<&Modes>) {
    let Some(modes) = modes.filter(|_| lacks_mode(options)) else {
        return;
    };
    let choices = modes.available_modes.iter().map(|mode| Choice {
        description: mode.description.clone(),
        ..Choice::new(&mode.id, &mode.name)
    });
    let option = ConfigOption::select(MODE, "Mode", &modes.current_mode_id, choices);
    options.insert(0, option.category(ConfigCategory::Mode));
}

/// The modes that a v2 agent's settings hold.
pub(crate) fn modes(options: &[ConfigOption]) -> Option<Modes> {
    let option = mode_option(options)?;
    let modes = option.choices().map(|choice| Mode {
        description: choice.description.clone(),
        ..Mode::new(&choice.value, &choice.name)
    });
    let current = option.current_value.as_ref()?.as_str()?;
    Some(Modes::new(current, modes.collect::<Vec<_>>()))
}
