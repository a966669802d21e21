//! What an agent tells its client about a session.

use serde::{Deserialize, Serialize};
use tieline_jsonrpc::tagged_union;
use tieline_jsonrpc::wire::lenient;

use super::change::changed_items;
use super::{
    AvailableCommands, Compaction, CompactionChunk, ConfigOptions, Content, CurrentMode, Empty,
    Notice, Object, Plan, PlanRemoved, PlanUpdate, SessionInfoUpdate, SessionMessage, State,
    SubagentUpdate, TerminalChunk, TerminalUpdate, ToolCall, ToolCallChunk, ToolCallUpdate, Usage,
};

tagged_union! {
    /// One change to what a client shows.
    ///
    /// An agent may send any of these to any client: the server translates or
    /// withholds what the client's version or capabilities lack.
    pub enum Update by "sessionUpdate" {
        /// More of the user's message.
        UserChunk(Chunk) = "user_message_chunk",
        /// More of the agent's answer.
        AgentChunk(Chunk) = "agent_message_chunk",
        /// More of the agent's reasoning.
        ThoughtChunk(Chunk) = "agent_thought_chunk",
        /// A message of the user's, whole.
        UserMessage(MessageUpdate) = "user_message",
        /// An answer, whole.
        AgentMessage(MessageUpdate) = "agent_message",
        /// A piece of reasoning, whole.
        Thought(MessageUpdate) = "agent_thought",
        /// A new tool call.
        ToolCall(ToolCall) = "tool_call",
        /// A change to a tool call.
        ToolCallUpdate(ToolCallUpdate) = "tool_call_update",
        /// More of what a tool call shows.
        ToolCallChunk(ToolCallChunk) = "tool_call_content_chunk",
        /// A change to a terminal of the agent's own.
        Terminal(TerminalUpdate) = "terminal_update",
        /// More of such a terminal's output.
        TerminalChunk(TerminalChunk) = "terminal_output_chunk",
        /// The agent's one plan.
        Plan(Plan) = "plan",
        /// A named plan.
        PlanUpdate(PlanUpdate) = "plan_update",
        /// The end of a named plan.
        PlanRemoved(PlanRemoved) = "plan_removed",
        /// The slash commands.
        Commands(AvailableCommands) = "available_commands_update",
        /// The mode.
        Mode(CurrentMode) = "current_mode_update",
        /// The settings.
        Config(ConfigOptions) = "config_option_update",
        /// The title and the time of last use.
        Info(SessionInfoUpdate) = "session_info_update",
        /// The context's fill and the cost.
        Usage(Usage) = "usage_update",
        /// Something for the user to know now.
        Notice(Notice) = "notice",
        /// A compaction of the context.
        Compaction(Compaction) = "compaction_update",
        /// More of a compaction's summary.
        CompactionChunk(CompactionChunk) = "compaction_summary_chunk",
        /// A subagent.
        Subagent(SubagentUpdate) = "subagent_update",
        /// A message between sessions.
        SessionMessage(SessionMessage) = "session_message",
        /// More of a message between sessions.
        SessionMessageChunk(Chunk) = "session_message_chunk",
        /// What the session is doing.
        State(State) = "state_update",
        /// The end of a replay. A server sends it itself.
        ReplayComplete(Empty) = "replay_complete",
    }
}

wraps! {
    Update: ToolCall(ToolCall), ToolCallUpdate(ToolCallUpdate), ToolCallChunk(ToolCallChunk),
    Terminal(TerminalUpdate), TerminalChunk(TerminalChunk), Plan(Plan), PlanUpdate(PlanUpdate),
    PlanRemoved(PlanRemoved), Commands(AvailableCommands), Mode(CurrentMode),
    Config(ConfigOptions), Info(SessionInfoUpdate), Usage(Usage), Notice(Notice),
    Compaction(Compaction), CompactionChunk(CompactionChunk), Subagent(SubagentUpdate),
    SessionMessage(SessionMessage), State(State),
}

impl From<&ToolCall> for Update {
    fn from(call: &ToolCall) -> Self {
        call.clone().into()
    }
}

message! {
    /// A piece of a message.
    pub struct Chunk {
        /// The piece.
        content: Content,
    }
    optional {
        /// The message. Where one is needed and none is given, a server fills it in.
        #[serde(deserialize_with = "lenient")]
        message_id: String,
    }
}

upsert! {
    /// Changes a message, or creates it. A v1 client gets its content as chunks.
    pub struct MessageUpdate {
        /// Its id.
        message_id: String,
    }
    changes {
        /// What it says, in place of what came before.
        #[serde(deserialize_with = "changed_items")]
        content: Vec<Content>,
    }
}

message! {
    /// An update on the wire.
    pub struct UpdateParams {
        /// The session, which may be a subagent's.
        session_id: String,
        /// The update.
        update: Update,
    }
}

/// An update of a session or of one of its subagents. Any update converts into one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// What changed.
    pub update: Update,
    /// The subagent's session, if it is not about the session itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// Metadata for extensions.
    #[serde(default, rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Object>,
    /// Whether it is history, and not news.
    #[serde(skip)]
    pub replayed: bool,
}

impl Event {
    /// The text, if this is more of the session's own answer.
    pub fn text(&self) -> Option<&str> {
        match (&self.update, &self.subagent) {
            (Update::AgentChunk(chunk), None) => chunk.content.as_text(),
            _ => None,
        }
    }

    /// Makes it an update of a subagent, which must have been announced.
    #[must_use]
    pub fn subagent(mut self, session_id: impl Into<String>) -> Self {
        self.subagent = Some(session_id.into());
        self
    }

    /// Sets `meta`.
    #[must_use]
    pub fn meta(mut self, meta: Object) -> Self {
        self.meta = Some(meta);
        self
    }
}

impl<T: Into<Update>> From<T> for Event {
    fn from(update: T) -> Self {
        Self {
            update: update.into(),
            subagent: None,
            meta: None,
            replayed: false,
        }
    }
}
