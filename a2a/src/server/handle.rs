//! The handle through which an agent works on its task.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use futures_util::TryStreamExt;
use tieline_http::{Caller, RequestInfo};
use tieline_jsonrpc::code;
use tieline_store::Key;

use super::engine::Engine;
use super::outbox::{End, Outbox};
use super::stored::{Asked, Chunk, Entry, Head, Ids, Status, working};
use super::tasks::{self, Detail, UNANSWERED};
use super::{race, validate};
use crate::types::{
    self, Artifact, IntoParts, ListTasksRequest, Message, Object, TaskState, Timestamp, id_at,
};
use crate::{CancelToken, Error, Result};

/// An agent's hold on the task it is working on, for one turn. Clones are cheap.
///
/// What the agent says is stored in batches while it goes on, and reaches callers
/// once stored. It waits when it gets far ahead of the store. After the turn has
/// ended, been cancelled or been replaced, every write is an error.
#[derive(Clone)]
pub struct Task(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) engine: Arc<Engine>,
    pub(super) key: Key,
    pub(super) ids: Ids,
    pub(super) began: Timestamp,
    pub(super) asked: Asked,
    pub(super) http: Option<RequestInfo>,
    pub(super) previous: Option<Box<types::Task>>,
    pub(super) reruns: u32,
    pub(super) cancel: CancelToken,
    pub(super) outbox: Outbox,
}

impl Task {
    /// The task's id.
    pub fn id(&self) -> &str {
        &self.0.ids.task
    }

    /// The id of its conversation. Callers choose these freely, so state that
    /// is kept by context must also be kept by [`owner`](Self::owner).
    pub fn context_id(&self) -> &str {
        &self.0.ids.context
    }

    /// Stands for the tenant and the caller together, as a key for your own data.
    pub fn owner(&self) -> &str {
        self.0.key.owner()
    }

    /// The tenant that the request named.
    pub fn tenant(&self) -> Option<&str> {
        Some(tasks::split_owner(self.owner()).0).filter(|tenant| !tenant.is_empty())
    }

    /// Who sent the message, if they authenticated. A rerun has only the `owner`.
    pub fn caller(&self) -> Option<&Caller> {
        self.http()?.caller()
    }

    /// The HTTP request that brought the message, with its headers and trace
    /// context. A rerun has none.
    pub fn http(&self) -> Option<&RequestInfo> {
        self.0.http.as_ref()
    }

    /// The metadata of the request, as opposed to that of its message.
    pub fn request_metadata(&self) -> Option<&Object> {
        self.0.asked.metadata.as_ref()
    }

    /// The media types that the caller can use; empty if it did not say.
    pub fn accepted_output_modes(&self) -> &[String] {
        &self.0.asked.accepted_output_modes
    }

    /// Whether the card declares this extension and the caller asked for it.
    pub fn is_active(&self, extension_uri: &str) -> bool {
        self.0
            .asked
            .extensions
            .iter()
            .any(|uri| uri == extension_uri)
    }

    /// The task as this turn found it, with its history and artifacts. A first
    /// turn has none, unless it is a rerun.
    pub fn previous(&self) -> Option<&types::Task> {
        self.0.previous.as_deref()
    }

    /// How many runs of this turn came before this one and died with their server.
    pub fn reruns(&self) -> u32 {
        self.0.reruns
    }

    /// Fires when the task is cancelled or this turn loses it, on any replica. The
    /// agent then has a few seconds to clean up before its future is dropped.
    pub fn cancel_token(&self) -> &CancelToken {
        &self.0.cancel
    }

    /// Reads another task of the same owner, such as one that a message refers to.
    pub async fn lookup(&self, task_id: &str) -> Result<types::Task> {
        let key = tasks::key(self.owner(), task_id);
        self.0.engine.tasks.get(&key, Detail::ALL).await
    }

    /// Reads the newest other tasks of this conversation, at most 99, oldest first.
    pub async fn conversation(&self, limit: u8) -> Result<Vec<types::Task>> {
        let request = ListTasksRequest::new()
            .context_id(self.context_id())
            .page_size(i32::from(limit.min(99)) + 1)
            .history_length(i32::MAX)
            .include_artifacts(true);
        let mut tasks = self.0.engine.tasks.list(self.owner(), request).await?.tasks;
        tasks.retain(|task| task.id != self.id());
        tasks.truncate(limit.into());
        tasks.reverse();
        Ok(tasks)
    }

    /// Adds a result.
    pub async fn artifact(&self, name: impl Into<String>, parts: impl IntoParts) -> Result<()> {
        let artifact = Artifact::new(id_at(self.0.began), parts.into_parts()).name(name);
        self.send_artifact(artifact, false, true).await
    }

    /// Begins a result that comes in chunks.
    pub fn stream(&self, name: impl Into<String>) -> ArtifactStream {
        ArtifactStream {
            task: self.clone(),
            id: id_at(self.0.began),
            name: Some(name.into()),
        }
    }

    /// Adds an artifact under its own id. It replaces one with the same id, or
    /// with `append` extends it.
    pub async fn send_artifact(
        &self,
        artifact: Artifact,
        append: bool,
        last_chunk: bool,
    ) -> Result<()> {
        validate::artifact(&artifact).map_err(validate::agents_fault)?;
        let chunk = Chunk {
            artifact,
            append,
            last_chunk,
        };
        self.0.outbox.send(|_| Entry::Artifact(chunk)).await
    }

    /// Reports progress. It replaces the last report and does not enter the history.
    pub async fn progress(&self, report: impl IntoParts) -> Result<()> {
        self.set_status(TaskState::Working, Message::agent(report))
            .await
    }

    /// Merges members into the task's metadata.
    pub async fn set_metadata(&self, members: Object) -> Result<()> {
        validate::metadata("metadata", Some(&members)).map_err(validate::agents_fault)?;
        let entry = |head: &mut Head| {
            head.metadata
                .get_or_insert_default()
                .extend(members.clone());
            Entry::Status(Status {
                status: head.status.clone(),
                metadata: Some(members),
                direct: false,
            })
        };
        self.0.outbox.send(entry).await
    }

    /// Puts the task in input-required and waits here for the answer, which may
    /// come through any replica.
    ///
    /// If this server stops first, the task keeps waiting and the answer begins a new
    /// turn. An agent that needs nothing in memory can simply return
    /// [`Outcome::InputRequired`](crate::Outcome::InputRequired).
    pub async fn ask(&self, question: impl IntoParts) -> Result<Message> {
        self.interrupt(TaskState::InputRequired, Message::agent(question))
            .await
    }

    /// As [`ask`](Self::ask), in auth-required. If the credentials come by another
    /// way, drop this future and report [`progress`](Self::progress).
    pub async fn ask_credentials(&self, instructions: impl IntoParts) -> Result<Message> {
        self.interrupt(TaskState::AuthRequired, Message::agent(instructions))
            .await
    }

    /// Waits until all that was said so far is stored.
    pub async fn flush(&self) -> Result<()> {
        self.0.outbox.flush().await
    }

    /// Has the next questions answered with `answers`, without asking.
    #[cfg(feature = "intents")]
    pub(crate) fn recall(&self, answers: Vec<Message>) {
        self.0.outbox.lock().recalled = answers.into_iter();
    }

    async fn set_status(&self, state: TaskState, message: Message) -> Result<()> {
        validate::message(&message).map_err(validate::agents_fault)?;
        let status = self.0.ids.status(state, Some(message));
        let entry = |head: &mut Head| {
            head.listening = status.state.is_interrupted();
            Entry::from(status)
        };
        self.0.outbox.send(entry).await
    }

    async fn interrupt(&self, state: TaskState, question: Message) -> Result<Message> {
        let Shared {
            engine,
            key,
            outbox,
            cancel,
            ..
        } = &*self.0;
        if let Some(answer) = outbox.lock().recalled.next() {
            return Ok(answer);
        }
        let position = outbox.lock().position;
        self.set_status(state, question).await?;
        let answer = async {
            let mut entries = pin!(engine.tasks.follow(key, position));
            let mut position = position;
            while let Some(entry) = entries.try_next().await? {
                position += 1;
                if let Entry::Input(input) = entry {
                    // Until this is stored, recovery would give the answer to a new turn.
                    outbox.lock().hear(working(input.at), position);
                    outbox.flush().await?;
                    return Ok(input
                        .message
                        .task_id(self.id())
                        .context_id(self.context_id()));
                }
            }
            Err(Error::cancelled())
        };
        let leaving = async {
            race(cancel.cancelled(), engine.closing.cancelled()).await;
            outbox.lock().close(End::HandedOver);
            Err(Error::cancelled())
        };
        let late = async {
            tokio::time::sleep(engine.tasks.patience).await;
            Err(Error::new(code::CANCELLED, UNANSWERED))
        };
        race(answer, race(leaving, late)).await
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.id()).finish()
    }
}

/// An artifact that is sent in chunks. Made by [`Task::stream`].
#[derive(Debug)]
pub struct ArtifactStream {
    task: Task,
    id: String,
    /// Goes out with the first chunk.
    name: Option<String>,
}

impl ArtifactStream {
    /// Adds a chunk.
    pub async fn push(&mut self, chunk: impl IntoParts) -> Result<()> {
        self.send(chunk.into_parts(), false).await
    }

    /// Adds a chunk and marks it as the last.
    pub async fn finish(mut self, chunk: impl IntoParts) -> Result<()> {
        self.send(chunk.into_parts(), true).await
    }

    async fn send(&mut self, parts: Vec<types::Part>, last: bool) -> Result<()> {
        let mut artifact = Artifact::new(&self.id, parts);
        artifact.name.clone_from(&self.name);
        self.task
            .send_artifact(artifact, self.name.is_none(), last)
            .await?;
        self.name = None;
        Ok(())
    }
}
