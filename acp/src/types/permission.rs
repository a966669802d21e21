//! Asking the user before doing something.

use std::path::PathBuf;

use tieline_jsonrpc::wire::lenient;
use tieline_jsonrpc::{open_enum, tagged_union};

use super::{Empty, ToolCall, ToolCallUpdate};

message! {
    /// Asks the user for permission. A [`ToolCall`] converts into one with the usual options.
    pub struct PermissionRequest {
        /// The session. A server fills it in.
        session_id: String,
        /// The answers to choose from.
        options: Vec<PermissionOption>,
    }
    optional {
        /// The tool call that waits. Only a v2 agent may leave it out.
        tool_call: ToolCallUpdate,
        /// On v2, why permission is needed, in Markdown.
        #[serde(deserialize_with = "lenient")]
        description: String,
        /// On v2, what waits, if that is not a tool call.
        subject: Subject,
    }
    defaulted {
        /// The question. If an agent gives none, it is the tool call's title.
        title: String,
    }
}

impl PermissionRequest {
    /// Selects the option that allows this once, or else cancels.
    pub fn allow(&self) -> PermissionOutcome {
        self.select(&PermissionKind::AllowOnce)
    }

    /// Selects the option that rejects this once, or else cancels.
    pub fn reject(&self) -> PermissionOutcome {
        self.select(&PermissionKind::RejectOnce)
    }

    /// Selects the first option of a kind, or else cancels.
    pub fn select(&self, kind: &PermissionKind) -> PermissionOutcome {
        let option = self.options.iter().find(|option| option.kind == *kind);
        option.map_or_else(PermissionOutcome::cancelled, PermissionOutcome::from)
    }

    /// Adds the options to allow and to reject from now on.
    #[must_use]
    pub fn remembering(mut self) -> Self {
        self.options.extend([
            PermissionOption::of(PermissionKind::AllowAlways, "Always allow"),
            PermissionOption::of(PermissionKind::RejectAlways, "Always reject"),
        ]);
        self
    }
}

impl From<ToolCallUpdate> for PermissionRequest {
    fn from(call: ToolCallUpdate) -> Self {
        let options = [
            PermissionOption::of(PermissionKind::AllowOnce, "Allow"),
            PermissionOption::of(PermissionKind::RejectOnce, "Reject"),
        ];
        Self::new("", options).tool_call(call)
    }
}

impl From<ToolCall> for PermissionRequest {
    fn from(call: ToolCall) -> Self {
        ToolCallUpdate::from(call).into()
    }
}

impl From<&ToolCall> for PermissionRequest {
    fn from(call: &ToolCall) -> Self {
        call.clone().into()
    }
}

tagged_union! {
    /// What waits for permission.
    pub enum Subject by "type" {
        /// A tool call. A handler finds it in [`PermissionRequest::tool_call`] instead.
        ToolCall(ToolCallSubject) = "tool_call",
        /// A command.
        Command(CommandSubject) = "command",
    }
}

message! {
    /// A tool call that waits for permission.
    pub struct ToolCallSubject {
        /// The call.
        tool_call: ToolCallUpdate,
    }
}

message! {
    /// A command that waits for permission.
    pub struct CommandSubject {
        /// The command line.
        command: String,
        /// Where it would run.
        cwd: PathBuf,
    }
    optional {
        /// The tool call that it is part of.
        #[serde(deserialize_with = "lenient")]
        tool_call_id: String,
        /// The terminal that it would run in.
        #[serde(deserialize_with = "lenient")]
        terminal_id: String,
    }
}

message! {
    /// An answer that the user can give.
    pub struct PermissionOption {
        /// Its id.
        option_id: String,
        /// Its label.
        name: String,
        /// What it means.
        kind: PermissionKind,
    }
}

impl PermissionOption {
    fn of(kind: PermissionKind, name: &str) -> Self {
        Self::new(kind.to_string(), name, kind)
    }
}

open_enum! {
    /// What an answer means. An unknown kind allows nothing.
    pub enum PermissionKind {
        /// Yes, this time.
        AllowOnce = "allow_once",
        /// Yes, from now on.
        AllowAlways = "allow_always",
        /// No, this time.
        RejectOnce = "reject_once",
        /// No, from now on.
        RejectAlways = "reject_always",
    }
}

tagged_union! {
    /// What the user did. An unknown outcome allows nothing.
    pub enum PermissionOutcome by "outcome" {
        /// They chose an option.
        Selected(Selected) = "selected",
        /// The turn was cancelled first.
        Cancelled(Empty) = "cancelled",
    }
}

impl PermissionOutcome {
    /// The user chose the option with this id.
    pub fn selected(option_id: impl Into<String>) -> Self {
        Self::Selected(Selected::new(option_id))
    }

    /// The user chose nothing.
    pub fn cancelled() -> Self {
        Self::Cancelled(Empty::new())
    }
}

impl From<&PermissionOption> for PermissionOutcome {
    fn from(option: &PermissionOption) -> Self {
        Self::selected(&option.option_id)
    }
}

message! {
    /// The option that the user chose.
    pub struct Selected {
        /// Its id.
        option_id: String,
    }
}

message! {
    /// The answer to a request for permission.
    pub struct PermissionResult {
        /// What the user did.
        outcome: PermissionOutcome,
    }
}
