//! The model in the terms of v1, whose enums are closed and whose newer updates are optional.

use serde_json::Value;

use super::{Memo, acp_content, as_json_text, blocks};
use crate::types::{
    Change, Choice, Choices, Chunk, ClientCapabilities, CompactionStatus, ConfigKind, ConfigOption,
    Content, FileChanges, MessageUpdate, NamedPlan, Offer, PermissionKind, PermissionRequest, Plan,
    PlanEntry, PlanStatus, Priority, Subject, TerminalScreen, ToolCall, ToolCallUpdate,
    ToolContent, ToolKind, ToolStatus, Update, Usage,
};

/// What one client can show, and what it has to be told again because v1 has no patches.
#[derive(Default)]
pub(crate) struct Translator {
    shows_plans: bool,
    shows_notices: bool,
    shows_compactions: bool,
    shows_subagents: bool,
    shows_switches: bool,
    /// The content of tool calls, until they end.
    calls: Memo<Vec<ToolContent>>,
    screens: Memo<TerminalScreen>,
    messages: Memo<()>,
    compactions: Memo<Option<CompactionStatus>>,
    usage: Memo<Usage>,
}

impl Translator {
    pub(super) fn new(client: &ClientCapabilities) -> Self {
        let session = client.session.clone().unwrap_or_default();
        Self {
            shows_plans: client.plan.is_some(),
            shows_notices: session.notices.is_some(),
            shows_compactions: session.compaction.is_some(),
            shows_subagents: client.subagents.is_some(),
            shows_switches: session
                .config_options
                .is_some_and(|it| it.boolean.is_some()),
            ..Self::default()
        }
    }

    pub(super) fn update(
        &mut self,
        mut update: Update,
        subagent: Option<&str>,
        emit: &mut dyn FnMut(Update),
    ) {
        if subagent.is_some() && !self.shows_subagents {
            return;
        }
        let lane = subagent.unwrap_or_default();
        let scoped = |id: &str| format!("{lane}/{id}");
        blocks(&mut update).iter_mut().for_each(content);
        match update {
            Update::UserChunk(ref chunk)
            | Update::AgentChunk(ref chunk)
            | Update::ThoughtChunk(ref chunk) => {
                if let Some(id) = &chunk.message_id {
                    self.messages.entry(&scoped(id));
                }
                emit(update);
            }
            Update::UserMessage(message) => self.message(message, lane, Update::UserChunk, emit),
            Update::AgentMessage(message) => self.message(message, lane, Update::AgentChunk, emit),
            Update::Thought(message) => self.message(message, lane, Update::ThoughtChunk, emit),
            Update::ToolCall(call) => {
                let call = self.track(call.into(), lane).0;
                emit(ToolCall::from(call).into());
            }
            Update::ToolCallUpdate(call) => emit(match self.track(call, lane) {
                (call, true) if call.title.value().is_some() => ToolCall::from(call).into(),
                (call, _) => call.into(),
            }),
            Update::ToolCallChunk(chunk) => {
                let shown = self.calls.entry(&scoped(&chunk.tool_call_id)).0;
                shown.push(chunk.content);
                let call = ToolCallUpdate::new(chunk.tool_call_id).content(shown.clone());
                emit(self.tool_call(call).into());
            }
            Update::Terminal(change) => self.screens.entry(&change.terminal_id).0.apply(change),
            Update::TerminalChunk(chunk) => self.screens.entry(&chunk.terminal_id).0.append(&chunk),
            Update::Plan(mut plan) => {
                steps(&mut plan.entries);
                emit(plan.into());
            }
            Update::PlanUpdate(mut named) => {
                if let NamedPlan::Items(plan) = &mut named.plan {
                    steps(&mut plan.entries);
                }
                match named.plan {
                    NamedPlan::Unknown(_) => {}
                    _ if self.shows_plans => emit(named.into()),
                    NamedPlan::Items(plan) => emit(Plan::new(plan.entries).into()),
                    NamedPlan::Markdown(_) => {}
                }
            }
            Update::PlanRemoved(_) if !self.shows_plans => emit(Plan::new([]).into()),
            Update::Commands(mut list) => {
                list.available_commands.retain(|it| it.kind.is_none());
                emit(list.into());
            }
            Update::Config(mut config) => {
                self.options(&mut config.config_options);
                emit(config.into());
            }
            Update::Usage(change) => {
                let usage = self.usage.entry(lane).0;
                usage.merge(change);
                if usage.used.value().and(usage.size.value()).is_some() {
                    emit(usage.clone().into());
                }
            }
            Update::Compaction(mut compaction) if self.shows_compactions => {
                let status = self.compactions.entry(&scoped(&compaction.compaction_id)).0;
                compaction.status.apply(status);
                compaction.status = status
                    .clone()
                    .unwrap_or(CompactionStatus::InProgress)
                    .into();
                emit(compaction.into());
            }
            Update::Compaction(_) | Update::State(_) | Update::ReplayComplete(_) => {}
            Update::CompactionChunk(_) if !self.shows_compactions => {}
            Update::Notice(_) if !self.shows_notices => {}
            Update::Subagent(_) | Update::SessionMessage(_) | Update::SessionMessageChunk(_)
                if !self.shows_subagents => {}
            other => emit(other),
        }
    }

    pub(super) fn offer(&self, mut offer: Offer) -> Offer {
        offer.commands.clear();
        self.options(&mut offer.config_options);
        offer
    }

    pub(super) fn permission(&self, mut request: PermissionRequest) -> PermissionRequest {
        let title = std::mem::take(&mut request.title);
        let call = match (request.tool_call.take(), request.subject.take()) {
            (Some(call), _) => call,
            (None, Some(Subject::ToolCall(subject))) => subject.tool_call,
            (None, Some(Subject::Command(subject))) => {
                ToolCallUpdate::new(subject.tool_call_id.unwrap_or_else(crate::new_id))
                    .title(title)
                    .kind(ToolKind::Execute)
                    .showing(subject.command)
            }
            (None, _) => ToolCallUpdate::new(crate::new_id()).title(title),
        };
        let call = match request.description.take() {
            Some(why) if call.content == Change::Keep => call.showing(why),
            _ => call,
        };
        let options = &mut request.options;
        options.retain(|option| !matches!(option.kind, PermissionKind::Unknown(_)));
        request.tool_call(self.tool_call(call))
    }

    /// v1 cannot replace a message, so one that has been shown stays as it is.
    fn message(
        &mut self,
        message: MessageUpdate,
        lane: &str,
        kind: fn(Chunk) -> Update,
        emit: &mut dyn FnMut(Update),
    ) {
        let (id, content) = (message.message_id, message.content.into_value());
        let content = content.unwrap_or_default();
        if !content.is_empty() && self.messages.entry(&format!("{lane}/{id}")).1 {
            for block in content {
                emit(kind(Chunk::new(block).message_id(&id)));
            }
        }
    }

    /// Gives the update in v1's terms, and whether the call is new.
    fn track(&mut self, mut call: ToolCallUpdate, lane: &str) -> (ToolCallUpdate, bool) {
        let (shown, is_new) = self.calls.entry(&format!("{lane}/{}", call.id));
        if call.status.value().is_some_and(ToolStatus::is_final) {
            // A terminal of the agent's own is shown as text, which is complete only now.
            let shown = std::mem::take(shown);
            let has_screen = shown.iter().any(|item| self.screen(item).is_some());
            if has_screen && call.content == Change::Keep {
                call.content = shown.into();
            }
        } else {
            call.content.clone().apply(shown);
        }
        (self.tool_call(call), is_new)
    }

    fn screen(&self, content: &ToolContent) -> Option<&TerminalScreen> {
        match content {
            ToolContent::Terminal(terminal) => self.screens.get(&terminal.terminal_id),
            _ => None,
        }
    }

    fn tool_call(&self, mut call: ToolCallUpdate) -> ToolCallUpdate {
        call.capabilities = Change::Keep;
        if let Change::Set(ToolKind::Unknown(_)) = call.kind {
            call.kind = ToolKind::Other.into();
        }
        call.status = match call.status {
            Change::Set(ToolStatus::Paused) => ToolStatus::InProgress.into(),
            Change::Set(ToolStatus::Cancelled) => ToolStatus::Failed.into(),
            Change::Set(ToolStatus::Unknown(_)) => Change::Keep,
            other => other,
        };
        if call.locations == Change::Clear {
            call.locations = Vec::new().into();
        }
        if call.content != Change::Keep {
            let shown = call.content.into_value().into_iter().flatten();
            let shown: Vec<_> = shown.filter_map(|it| self.tool_content(it)).collect();
            call.content = shown.into();
        }
        call
    }

    fn tool_content(&self, item: ToolContent) -> Option<ToolContent> {
        if let Some(screen) = self.screen(&item) {
            return Some(fenced("", &screen.text()).into());
        }
        match item {
            ToolContent::Content(mut shown) => {
                content(&mut shown.content);
                Some(ToolContent::Content(shown))
            }
            ToolContent::Changes(changes) => Some(describe(&changes).into()),
            ToolContent::Session(_) if !self.shows_subagents => None,
            ToolContent::Unknown(_) => None,
            other => Some(other),
        }
    }

    fn options(&self, options: &mut Vec<ConfigOption>) {
        options.retain(|option| !matches!(option.kind, ConfigKind::Unknown(_)));
        let switches = options
            .iter_mut()
            .filter(|it| it.kind == ConfigKind::Boolean);
        for switch in switches.filter(|_| !self.shows_switches) {
            let is_on = switch.current_value == Some(true.into());
            let choices = vec![Choice::new("true", "On"), Choice::new("false", "Off")];
            switch.kind = ConfigKind::Select;
            switch.current_value = Some(is_on.to_string().into());
            switch.options = Some(Choices::Flat(choices));
        }
    }
}

/// The value that a client means, if it was shown a switch as a choice.
pub(crate) fn meant(option: &ConfigOption, value: Value) -> Value {
    match (&option.kind, value.as_str().map(str::parse::<bool>)) {
        (ConfigKind::Boolean, Some(Ok(is_on))) => is_on.into(),
        _ => value,
    }
}

fn content(block: &mut Content) {
    match block {
        Content::Skill(_) | Content::Unknown(_) => as_json_text(block),
        _ => acp_content(block),
    }
}

fn steps(entries: &mut Vec<PlanEntry>) {
    entries.retain(|entry| entry.status != PlanStatus::Cancelled);
    for entry in entries {
        if let PlanStatus::Unknown(_) = entry.status {
            entry.status = PlanStatus::Pending;
        }
        if let Priority::Unknown(_) = entry.priority {
            entry.priority = Priority::Medium;
        }
    }
}

fn describe(changes: &FileChanges) -> String {
    if let Some(patch) = &changes.patch {
        return fenced("diff", &patch.text);
    }
    let lines = changes.changes.iter().map(|change| {
        let paths = change.old_path.iter().chain(&change.path);
        let paths: Vec<_> = paths.map(|path| path.to_string_lossy()).collect();
        format!("{} {}\n", change.operation, paths.join(" -> "))
    });
    fenced("", &lines.collect::<String>())
}

/// A Markdown code block that nothing in `text` can close.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
    let text = text.strip_suffix('\n').unwrap_or(text);
    format!("{fence}{language}\n{text}\n{fence}")
}
