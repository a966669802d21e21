//! The work that an agent shows its user.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use tieline_jsonrpc::open_enum;
use tieline_jsonrpc::wire::{Tagged, deserialize_tagged, lenient, lenient_items};

use super::change::changed_items;
use super::{Change, Content, Diff, Empty, FileChanges, Object, SessionRef};

message! {
    /// A tool call, whole. A v2 client gets it as its first [`ToolCallUpdate`].
    pub struct ToolCall {
        /// Its id within the session.
        #[serde(rename = "toolCallId")]
        id: String,
        /// What it does, for the user.
        title: String,
    }
    optional {
        /// The tool's name, for programs.
        #[serde(deserialize_with = "lenient")]
        name: String,
        /// The tool's arguments.
        raw_input: Value,
        /// The tool's result.
        raw_output: Value,
        /// On v2, what the user can do to it.
        #[serde(deserialize_with = "lenient")]
        capabilities: Controls,
    }
    defaulted {
        /// The sort of work.
        #[serde(deserialize_with = "lenient")]
        kind: ToolKind,
        /// How far it is.
        #[serde(deserialize_with = "lenient")]
        status: ToolStatus,
        /// What to show.
        #[serde(deserialize_with = "lenient_items::<_, ToolContent, _>")]
        content: Vec<ToolContent>,
        /// The files that it touches, for an editor to follow.
        #[serde(deserialize_with = "lenient_items::<_, Location, _>")]
        locations: Vec<Location>,
    }
}

impl ToolCall {
    /// A call with an id of its own, which no other in a session's history has.
    pub fn titled(title: impl Into<String>) -> Self {
        Self::new(crate::new_id(), title)
    }

    /// Adds something to show: text, a content block or a [`Diff`].
    #[must_use]
    pub fn showing(mut self, content: impl Into<ToolContent>) -> Self {
        self.content.push(content.into());
        self
    }

    /// The update that says it has begun.
    pub fn started(&self) -> ToolCallUpdate {
        ToolCallUpdate::new(&self.id).status(ToolStatus::InProgress)
    }

    /// The update that says it has succeeded.
    pub fn completed(&self) -> ToolCallUpdate {
        ToolCallUpdate::new(&self.id).status(ToolStatus::Completed)
    }

    /// The update that says it has failed.
    pub fn failed(&self) -> ToolCallUpdate {
        ToolCallUpdate::new(&self.id).status(ToolStatus::Failed)
    }

    /// Applies an update.
    pub fn apply(&mut self, update: ToolCallUpdate) {
        update.title.apply(&mut self.title);
        update.name.apply(&mut self.name);
        update.kind.apply(&mut self.kind);
        update.status.apply(&mut self.status);
        update.content.apply(&mut self.content);
        update.locations.apply(&mut self.locations);
        update.raw_input.apply(&mut self.raw_input);
        update.raw_output.apply(&mut self.raw_output);
        update.capabilities.apply(&mut self.capabilities);
        let mut meta = Change::or_keep(self.meta.take());
        meta.merge_keys(update.meta);
        self.meta = meta.into_value();
        self.extra.extend(update.extra);
    }
}

upsert! {
    /// Changes a tool call, or creates it if its id is new.
    pub struct ToolCallUpdate {
        /// Its id.
        #[serde(rename = "toolCallId")]
        id: String,
    }
    changes {
        /// What it does, for the user.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// The tool's name, for programs.
        #[serde(deserialize_with = "lenient")]
        name: String,
        /// The sort of work.
        #[serde(deserialize_with = "lenient")]
        kind: ToolKind,
        /// How far it is.
        #[serde(deserialize_with = "lenient")]
        status: ToolStatus,
        /// What to show, in place of all that was shown.
        #[serde(deserialize_with = "changed_items")]
        content: Vec<ToolContent>,
        /// The files that it touches.
        #[serde(deserialize_with = "changed_items")]
        locations: Vec<Location>,
        /// The tool's arguments.
        raw_input: Value,
        /// The tool's result.
        raw_output: Value,
        /// On v2, what the user can do to it.
        #[serde(deserialize_with = "lenient")]
        capabilities: Controls,
    }
}

impl ToolCallUpdate {
    /// Adds to the content that this update puts in place.
    #[must_use]
    pub fn showing(mut self, content: impl Into<ToolContent>) -> Self {
        let mut shown = std::mem::take(&mut self.content)
            .into_value()
            .unwrap_or_default();
        shown.push(content.into());
        self.content(shown)
    }
}

impl From<ToolCall> for ToolCallUpdate {
    fn from(call: ToolCall) -> Self {
        fn unless_empty<T>(items: Vec<T>) -> Change<Vec<T>> {
            Change::or_keep((!items.is_empty()).then_some(items))
        }
        Self {
            id: call.id,
            title: call.title.into(),
            name: Change::or_keep(call.name),
            kind: call.kind.into(),
            status: call.status.into(),
            content: unless_empty(call.content),
            locations: unless_empty(call.locations),
            raw_input: Change::or_keep(call.raw_input),
            raw_output: Change::or_keep(call.raw_output),
            capabilities: Change::or_keep(call.capabilities),
            meta: Change::or_keep(call.meta),
            extra: call.extra,
        }
    }
}

impl From<ToolCallUpdate> for ToolCall {
    fn from(update: ToolCallUpdate) -> Self {
        let mut call = Self::new(&update.id, "");
        call.apply(update);
        call
    }
}

open_enum! {
    /// The sort of work that a tool does.
    #[derive(Default)]
    pub enum ToolKind {
        /// It reads files or data.
        Read = "read",
        /// It changes files.
        Edit = "edit",
        /// It removes files or data.
        Delete = "delete",
        /// It moves or renames files.
        Move = "move",
        /// It looks for something.
        Search = "search",
        /// It runs a command or code.
        Execute = "execute",
        /// It reasons.
        Think = "think",
        /// It gets something from elsewhere.
        Fetch = "fetch",
        /// It changes the session's mode.
        SwitchMode = "switch_mode",
        /// Anything else.
        #[default]
        Other = "other",
    }
}

open_enum! {
    /// How far a tool call is.
    #[derive(Default)]
    pub enum ToolStatus {
        /// It waits for its input or for permission.
        #[default]
        Pending = "pending",
        /// It runs.
        InProgress = "in_progress",
        /// It is held up. A v1 client sees it running.
        Paused = "paused",
        /// It succeeded.
        Completed = "completed",
        /// It failed.
        Failed = "failed",
        /// It was stopped. A v1 client sees it failed.
        Cancelled = "cancelled",
    }
}

impl ToolStatus {
    /// Whether the call is over.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

message! {
    /// What a user can do to a tool call, a terminal or a subagent.
    pub struct Controls {}
    optional {
        /// Stop it.
        #[serde(deserialize_with = "lenient")]
        cancel: Empty,
    }
}

impl Controls {
    /// The user can stop it.
    pub fn cancellable() -> Self {
        Self::new().cancel(Empty::new())
    }
}

message! {
    /// A place in a file.
    pub struct Location {
        /// The file, as an absolute path.
        path: PathBuf,
    }
    optional {
        /// The line, from 1.
        #[serde(deserialize_with = "lenient")]
        line: u32,
    }
}

/// Something that a tool call shows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant)]
pub enum ToolContent {
    /// A content block.
    Content(Shown),
    /// An edit, as both texts.
    Diff(Diff),
    /// Edits, as a patch.
    #[serde(rename = "diff")]
    Changes(FileChanges),
    /// A terminal, live.
    Terminal(TerminalId),
    /// A subagent's session.
    Session(SessionRef),
    /// A kind that this version does not know, with its tag.
    #[serde(untagged)]
    Unknown(Object),
}

wraps!(ToolContent: Diff(Diff), Changes(FileChanges), Terminal(TerminalId), Session(SessionRef));

impl<T: Into<Content>> From<T> for ToolContent {
    fn from(content: T) -> Self {
        Self::Content(Shown::new(content))
    }
}

impl ToolContent {
    /// The text, if this is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Content(shown) => shown.content.as_text(),
            _ => None,
        }
    }

    /// An edit in Git's patch format, whichever way it came.
    pub fn to_patch(&self) -> Option<String> {
        match self {
            Self::Diff(diff) => Some(diff.to_patch()),
            Self::Changes(changes) => changes.patch.as_ref().map(|patch| patch.text.clone()),
            _ => None,
        }
    }
}

impl Tagged for ToolContent {
    const TAG: &'static str = "type";

    fn from_tag<'de, D: Deserializer<'de>>(tag: Option<&str>, rest: D) -> Result<Self, D::Error> {
        match tag.ok_or_else(|| de::Error::missing_field(Self::TAG))? {
            "content" => Deserialize::deserialize(rest).map(Self::Content),
            "terminal" => Deserialize::deserialize(rest).map(Self::Terminal),
            "session" => Deserialize::deserialize(rest).map(Self::Session),
            "diff" => {
                let diff = Value::deserialize(rest)?;
                match diff.get("changes") {
                    Some(_) => Deserialize::deserialize(diff).map(Self::Changes),
                    None => Deserialize::deserialize(diff).map(Self::Diff),
                }
                .map_err(de::Error::custom)
            }
            other => Object::deserialize(rest).map(|mut object| {
                object.insert(Self::TAG.to_owned(), other.into());
                Self::Unknown(object)
            }),
        }
    }
}

impl<'de> Deserialize<'de> for ToolContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_tagged(deserializer)
    }
}

message! {
    /// A content block inside a tool call.
    pub struct Shown {
        /// The block.
        content: Content,
    }
}

message! {
    /// Names a terminal.
    pub struct TerminalId {
        /// The terminal.
        terminal_id: String,
    }
}

message! {
    /// Adds to what a tool call shows. A v1 client gets the whole content again.
    pub struct ToolCallChunk {
        /// The tool call.
        tool_call_id: String,
        /// What to add.
        content: ToolContent,
    }
}

message! {
    /// Names a tool call of a session.
    pub struct ToolCallRef {
        /// The session.
        session_id: String,
        /// The tool call.
        tool_call_id: String,
    }
}
