//! Messages, tasks and the events that change a task.

use tieline_jsonrpc::wire::Object;

use super::part::join_text;
use super::{IntoParts, Part, Timestamp, new_id};

enumeration! {
    /// Who wrote a message.
    pub enum Role {
        /// Not said.
        #[default]
        Unspecified = 0 as "ROLE_UNSPECIFIED",
        /// The caller.
        User = 1 as "ROLE_USER",
        /// The agent.
        Agent = 2 as "ROLE_AGENT",
    }
}

enumeration! {
    /// Where a task stands.
    pub enum TaskState {
        /// Not said.
        #[default]
        Unspecified = 0 as "TASK_STATE_UNSPECIFIED",
        /// Accepted, with no word from the agent yet.
        Submitted = 1 as "TASK_STATE_SUBMITTED",
        /// Under way.
        Working = 2 as "TASK_STATE_WORKING",
        /// Done.
        Completed = 3 as "TASK_STATE_COMPLETED",
        /// Ended by an error.
        Failed = 4 as "TASK_STATE_FAILED",
        /// Ended by a cancel.
        Canceled = 5 as "TASK_STATE_CANCELED",
        /// Waiting for the caller's answer.
        InputRequired = 6 as "TASK_STATE_INPUT_REQUIRED",
        /// Turned down by the agent.
        Rejected = 7 as "TASK_STATE_REJECTED",
        /// Waiting for credentials.
        AuthRequired = 8 as "TASK_STATE_AUTH_REQUIRED",
    }
}

impl TaskState {
    /// Whether the task has ended for good.
    pub fn is_terminal(&self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Canceled | Self::Rejected
        )
    }

    /// Whether the task waits for its caller.
    pub fn is_interrupted(&self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    /// Whether the task has ended or waits for its caller.
    pub fn is_stopped(&self) -> bool {
        self.is_terminal() || self.is_interrupted()
    }
}

message! {
    /// What one side says to the other. Text converts into a user's message.
    #[derive(Default)]
    pub struct Message {
        /// Chosen by the writer.
        message_id: String = 1 or "message_id",
        /// Who wrote it.
        role: Role = 4,
        /// What it says; at least one part.
        parts: Vec<Part> = 5,
    }
    optional {
        /// The conversation it belongs to.
        context_id: String = 2 or "context_id",
        /// The task it belongs to. A caller sets this to answer a question.
        task_id: String = 3 or "task_id",
        /// Data for extensions and applications.
        metadata: Object = 6,
    }
    defaulted {
        /// The URIs of the extensions that shaped it.
        extensions: Vec<String> = 7,
        /// Earlier tasks that it builds on.
        reference_task_ids: Vec<String> = 8 or "reference_task_ids",
    }
}

impl Message {
    /// A caller's message with a fresh id.
    pub fn user(parts: impl IntoParts) -> Self {
        Self::new(new_id(), Role::User, parts.into_parts())
    }

    /// An agent's message with a fresh id.
    pub fn agent(parts: impl IntoParts) -> Self {
        Self::new(new_id(), Role::Agent, parts.into_parts())
    }

    /// Its text parts, one to a line.
    pub fn text(&self) -> String {
        join_text(&self.parts, "\n")
    }

    /// Attaches an extension's data, and lists the extension.
    #[must_use]
    pub fn extension(mut self, uri: &str, data: impl Into<serde_json::Value>) -> Self {
        let metadata = self.metadata.get_or_insert_default();
        if metadata.insert(uri.to_owned(), data.into()).is_none() {
            self.extensions.push(uri.to_owned());
        }
        self
    }
}

impl<T: IntoParts> From<T> for Message {
    fn from(parts: T) -> Self {
        Self::user(parts)
    }
}

message! {
    /// A result of a task.
    #[derive(Default)]
    pub struct Artifact {
        /// Unique within the task.
        artifact_id: String = 1 or "artifact_id",
        /// Its content; at least one part.
        parts: Vec<Part> = 4,
    }
    optional {
        /// A name for people.
        name: String = 2,
        /// An explanation for people.
        description: String = 3,
        /// Data for extensions and applications.
        metadata: Object = 5,
    }
    defaulted {
        /// The URIs of the extensions that shaped it.
        extensions: Vec<String> = 6,
    }
}

impl Artifact {
    /// Its text parts run together, as streamed chunks should be.
    pub fn text(&self) -> String {
        join_text(&self.parts, "")
    }

    pub(super) fn extend(&mut self, chunk: Self) {
        self.parts.extend(chunk.parts);
        if let Some(metadata) = chunk.metadata {
            self.metadata.get_or_insert_default().extend(metadata);
        }
    }
}

message! {
    /// A task's state, and what the agent says about it.
    #[derive(Default)]
    pub struct TaskStatus {
        /// The state.
        state: TaskState = 1,
    }
    optional {
        /// Progress, a question, or the reason for an end.
        message: Message = 2,
        /// When this status began.
        timestamp: Timestamp = 3,
    }
}

message! {
    /// A piece of work as it stood at one moment.
    #[derive(Default)]
    pub struct Task {
        /// Chosen by the server.
        id: String = 1,
        /// Where it stands.
        status: TaskStatus = 3,
    }
    optional {
        /// Data for extensions and applications.
        metadata: Object = 6,
    }
    defaulted {
        /// The conversation it belongs to.
        context_id: String = 2 or "context_id",
        /// Its results so far.
        artifacts: Vec<Artifact> = 4,
        /// The messages exchanged, oldest first.
        history: Vec<Message> = 5,
    }
}

impl Task {
    /// Where it stands.
    pub fn state(&self) -> &TaskState {
        &self.status.state
    }

    /// The text of its artifacts, one to a line, or failing that of its status.
    pub fn text(&self) -> String {
        let mut texts: Vec<_> = self.artifacts.iter().map(Artifact::text).collect();
        texts.retain(|text| !text.is_empty());
        match &self.status.message {
            Some(message) if texts.is_empty() => message.text(),
            _ => texts.join("\n"),
        }
    }

    /// A caller's message that continues this task.
    pub fn answer(&self, parts: impl IntoParts) -> Message {
        let mut message = Message::user(parts).task_id(&self.id);
        message.context_id = Some(self.context_id.clone()).filter(|id| !id.is_empty());
        message
    }

    pub(crate) fn merge_metadata(&mut self, metadata: Option<Object>) {
        if let Some(metadata) = metadata {
            self.metadata.get_or_insert_default().extend(metadata);
        }
    }
}

message! {
    /// A task has a new status.
    #[derive(Default)]
    pub struct TaskStatusUpdateEvent {
        /// The task.
        task_id: String = 1 or "task_id",
        /// Its conversation.
        context_id: String = 2 or "context_id",
        /// The new status.
        status: TaskStatus = 3,
    }
    optional {
        /// Members to merge into the task's metadata.
        metadata: Object = 4,
    }
}

message! {
    /// A task has a new artifact, or more of one.
    #[derive(Default)]
    pub struct TaskArtifactUpdateEvent {
        /// The task.
        task_id: String = 1 or "task_id",
        /// Its conversation.
        context_id: String = 2 or "context_id",
        /// The artifact or chunk.
        artifact: Artifact = 3,
    }
    optional {
        /// Data for extensions and applications.
        metadata: Object = 6,
    }
    defaulted {
        /// Extends the artifact of the same id, instead of replacing it.
        append: bool = 4,
        /// No more of this artifact follows.
        last_chunk: bool = 5 or "last_chunk",
    }
}

oneof! {
    /// The answer to a message.
    pub enum SendMessageResponse {
        /// The task that the message began or continued.
        Task(Task) = 1 as "task",
        /// A direct answer.
        Message(Message) = 2 as "message",
    }
}

impl SendMessageResponse {
    /// The text of the task or the message.
    pub fn text(&self) -> String {
        match self {
            Self::Task(task) => task.text(),
            Self::Message(message) => message.text(),
            Self::Unknown(_) => String::new(),
        }
    }

    /// The task, unless the answer was direct.
    pub fn task(&self) -> Option<&Task> {
        match self {
            Self::Task(task) => Some(task),
            _ => None,
        }
    }

    /// The task, unless the answer was direct.
    pub fn into_task(self) -> Option<Task> {
        match self {
            Self::Task(task) => Some(task),
            _ => None,
        }
    }
}

oneof! {
    /// An item of a stream, or the body of a push notification.
    pub enum StreamResponse {
        /// The whole task.
        Task(Task) = 1 as "task",
        /// A direct answer.
        Message(Message) = 2 as "message",
        /// A new status.
        StatusUpdate(TaskStatusUpdateEvent) = 3 as "statusUpdate" or "status_update",
        /// A new artifact, or more of one.
        ArtifactUpdate(TaskArtifactUpdateEvent) = 4 as "artifactUpdate" or "artifact_update",
    }
}

impl StreamResponse {
    /// The task that this is about.
    pub fn task_id(&self) -> Option<&str> {
        match self {
            Self::Task(task) => Some(&task.id),
            Self::Message(message) => message.task_id.as_deref(),
            Self::StatusUpdate(update) => Some(&update.task_id),
            Self::ArtifactUpdate(update) => Some(&update.task_id),
            Self::Unknown(_) => None,
        }
    }

    /// The status that this reports, if any.
    pub fn status(&self) -> Option<&TaskStatus> {
        match self {
            Self::Task(task) => Some(&task.status),
            Self::StatusUpdate(update) => Some(&update.status),
            _ => None,
        }
    }
}

impl From<SendMessageResponse> for StreamResponse {
    fn from(response: SendMessageResponse) -> Self {
        match response {
            SendMessageResponse::Task(task) => Self::Task(task),
            SendMessageResponse::Message(message) => Self::Message(message),
            SendMessageResponse::Unknown(members) => Self::Unknown(members),
        }
    }
}
