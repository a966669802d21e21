//! What a session and its subagents are doing, and what it costs.

use std::path::PathBuf;

use tieline_jsonrpc::wire::lenient;
use tieline_jsonrpc::{open_enum, tagged_union};

use super::change::changed_items;
use super::{Content, Controls, Failure, SessionRef, StopReason, TerminalId};

message! {
    /// What a session is doing. A server reports a turn's states itself, and only on v2.
    pub struct State {
        /// Whether it works.
        #[serde(rename = "state")]
        activity: Activity,
    }
    optional {
        /// When idle, why the work ended. A failure has the reason `error`.
        #[serde(deserialize_with = "lenient")]
        stop_reason: StopReason,
        /// The failure.
        #[serde(deserialize_with = "lenient")]
        error: Failure,
        /// On v2, all that goes on outside the turn.
        #[serde(deserialize_with = "lenient")]
        background: Vec<BackgroundWork>,
    }
}

open_enum! {
    /// Whether a session works. An unknown activity is not idle.
    pub enum Activity {
        /// It does.
        Running = "running",
        /// It waits for the user.
        RequiresAction = "requires_action",
        /// It does not.
        Idle = "idle",
    }
}

tagged_union! {
    /// Work that goes on outside a turn, and survives its cancellation.
    pub enum BackgroundWork by "type" {
        /// A command.
        Terminal(TerminalId) = "terminal",
        /// A tool call.
        ToolCall(ToolCallId) = "tool_call",
        /// A subagent.
        Subagent(SessionRef) = "subagent",
    }
}

message! {
    /// Names a tool call.
    pub struct ToolCallId {
        /// The tool call.
        tool_call_id: String,
    }
}

upsert! {
    /// Announces a subagent, or changes what is known of it.
    pub struct SubagentUpdate {
        /// The subagent's own session.
        session_id: String,
    }
    changes {
        /// What to call it.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// What it is for.
        #[serde(deserialize_with = "lenient")]
        description: String,
        /// What the user can do to it.
        #[serde(deserialize_with = "lenient")]
        capabilities: Controls,
        /// What it is doing.
        #[serde(deserialize_with = "lenient")]
        state: State,
        /// Its working directory, if not its parent's.
        cwd: PathBuf,
        /// Its further roots, if not its parent's.
        additional_directories: Vec<PathBuf>,
    }
}

upsert! {
    /// Changes a message from one session to another, or creates it.
    pub struct SessionMessage {
        /// Its id in this session.
        message_id: String,
    }
    changes {
        /// The session that sent it.
        #[serde(deserialize_with = "lenient")]
        sender_session_id: String,
        /// The session that got it.
        #[serde(deserialize_with = "lenient")]
        recipient_session_id: String,
        /// Its id for the sender.
        #[serde(deserialize_with = "lenient")]
        sender_message_id: String,
        /// Its id for the recipient.
        #[serde(deserialize_with = "lenient")]
        recipient_message_id: String,
        /// What it says, in place of what came before.
        #[serde(deserialize_with = "changed_items")]
        content: Vec<Content>,
    }
}

upsert! {
    /// How full the model's context is, and what the session has cost.
    pub struct Usage {}
    changes {
        /// The tokens in the context.
        used: u64,
        /// The tokens that fit.
        size: u64,
        /// The cost so far.
        #[serde(deserialize_with = "lenient")]
        cost: Cost,
    }
}

message! {
    /// An amount of money.
    pub struct Cost {
        /// How much.
        amount: f64,
        /// Of what, as an ISO 4217 code.
        currency: String,
    }
}

upsert! {
    /// Reports the shortening of the model's context.
    pub struct Compaction {
        /// Its id.
        compaction_id: String,
    }
    changes {
        /// How far it is.
        #[serde(deserialize_with = "lenient")]
        status: CompactionStatus,
        /// What stands for the earlier conversation, in place of what came before.
        #[serde(deserialize_with = "changed_items")]
        summary: Vec<Content>,
        /// Why it failed.
        #[serde(deserialize_with = "lenient")]
        error: String,
    }
}

open_enum! {
    /// How far a compaction is.
    pub enum CompactionStatus {
        /// Under way.
        InProgress = "in_progress",
        /// Done.
        Completed = "completed",
        /// It failed.
        Failed = "failed",
        /// It was stopped.
        Cancelled = "cancelled",
    }
}

message! {
    /// Adds to a compaction's summary.
    pub struct CompactionChunk {
        /// The compaction.
        compaction_id: String,
        /// What to add.
        content: Content,
    }
}

message! {
    /// Something for the user to know now. It is no part of the history.
    pub struct Notice {
        /// How much it matters.
        severity: Severity,
        /// The gist, which must not be empty.
        title: String,
    }
    optional {
        /// The details.
        #[serde(deserialize_with = "lenient")]
        description: String,
    }
}

open_enum! {
    /// How much a notice matters.
    pub enum Severity {
        /// Nothing is wrong.
        Info = "info",
        /// Something may be.
        Warning = "warning",
        /// Something is.
        Error = "error",
    }
}
