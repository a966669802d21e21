//! Following a task for longer than a connection lasts.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use futures_util::{FutureExt, Stream};
use tieline_http::{Backoff, HttpError};
use tieline_jsonrpc::code;

use super::link::{advise, is_too_large};
use super::{Client, Updates};
use crate::types::{
    Assembly, Message, SendMessageRequest, SendMessageResponse, StreamResponse, Task,
    TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use crate::{Error, ErrorKind, Reason, Result};

const LINGER: Duration = Duration::from_secs(1);

/// The events of one task, until it ends or asks for something.
///
/// When a stream drops it subscribes again, and where that fails it polls. What
/// happened meanwhile comes as ordinary updates, so each chunk is seen once and
/// in order. Progress reports from the gap are lost.
#[must_use = "a task is followed only while its events are read"]
pub struct Following {
    client: Client,
    /// The task as the events taken from the agent leave it.
    assembly: Option<Assembly>,
    reply: Option<Message>,
    stream: Option<Updates>,
    ready: VecDeque<StreamResponse>,
    /// The task was put together without a snapshot, so it may lack older parts.
    partial: bool,
    /// The state may be that of the question which was just answered.
    stale: bool,
    through_questions: bool,
    /// Nobody will read the events.
    skips: bool,
    failed: bool,
    pauses: Backoff,
    failures: Backoff,
}

impl Client {
    /// Sends a message and begins to follow its task. The message is sent again only
    /// if it certainly did not run: the agent was unreachable, or refused it as busy.
    pub async fn start(&self, request: impl Into<SendMessageRequest>) -> Result<Following> {
        let mut request = request.into();
        let answers = request.message.task_id.is_some();
        // Some agents answer a follow-up at once with the question that it answers.
        request.configuration.return_immediately = !answers && !self.streams();
        let mut following = Following::new(self);
        let first = loop {
            let sent = match self.streams() {
                true => self
                    .stream(request.clone())
                    .await
                    .map(|stream| following.stream = Some(stream))
                    .map(|()| None),
                false => self.send(request.clone()).await.map(Some),
            };
            match sent {
                Err(error)
                    if error.is_retryable() || error.cause().is_some_and(was_unreachable) =>
                {
                    following.back_off(error).await?;
                }
                sent => break sent?,
            }
        };
        match first {
            Some(answer) => following.take(answer.into()),
            None => following.advance().await?,
        }
        following.stale = answers && following.stream.is_some() && !following.partial;
        if following.assembly.is_none() && following.reply.is_none() {
            return Err(Error::protocol(
                "the agent answered with neither a task nor a message",
            ));
        }
        Ok(following)
    }

    /// Begins to follow a task that exists, from any process. The first event is its snapshot.
    pub async fn follow(&self, task_id: &str) -> Result<Following> {
        let mut following = Following::new(self);
        following.attach(task_id).await?;
        Ok(following)
    }

    fn streams(&self) -> bool {
        self.card().capabilities.streaming == Some(true)
    }
}

impl Following {
    fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            assembly: None,
            reply: None,
            stream: None,
            ready: VecDeque::new(),
            partial: false,
            stale: false,
            through_questions: false,
            skips: false,
            failed: false,
            pauses: Backoff::new(Duration::from_millis(50), Duration::from_secs(5))
                .attempts(u32::MAX),
            failures: client.source.settings.retries.clone(),
        }
    }

    /// Goes on while the task waits for input or credentials, as when somebody else answers.
    pub fn through_questions(mut self) -> Self {
        self.through_questions = true;
        self
    }

    /// The task as it is known so far, which may be ahead of the events read.
    /// A direct answer has none.
    pub fn task(&self) -> Option<&Task> {
        self.assembly.as_ref().map(Assembly::task)
    }

    /// The next event, or `None` at the end, which also follows an error. Cancel-safe.
    pub async fn next(&mut self) -> Option<Result<StreamResponse>> {
        while self.ready.is_empty() && !self.failed && !self.is_over() {
            if let Err(error) = self.advance().await {
                self.failed = true;
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }

    /// Skips the remaining events, and gives the whole task or the direct answer.
    pub async fn finish(mut self) -> Result<SendMessageResponse> {
        self.skips = true;
        while !self.is_over() {
            self.ready.clear();
            self.advance().await?;
        }
        match (self.assembly.map(Assembly::into_task), self.reply) {
            (Some(task), _) if self.partial => Ok(self.client.get_task(&task.id).await?.into()),
            (Some(task), _) => Ok(task.into()),
            (None, reply) => Ok(reply.unwrap_or_default().into()),
        }
    }

    /// The events as a [`Stream`].
    pub fn into_stream(self) -> impl Stream<Item = Result<StreamResponse>> + Send {
        futures_util::stream::unfold(
            self,
            |mut this| async move { Some((this.next().await?, this)) },
        )
    }

    fn is_over(&self) -> bool {
        let waits =
            |state: &TaskState| state.is_interrupted() && !self.stale && !self.through_questions;
        self.task()
            .map(Task::state)
            .is_none_or(|state| state.is_terminal() || waits(state))
    }

    /// Takes one event from the stream, or without a stream finds the task again.
    async fn advance(&mut self) -> Result<()> {
        let Some(stream) = &mut self.stream else {
            let id = self.task().map(|task| task.id.clone()).unwrap_or_default();
            tokio::time::sleep(self.pauses.next_delay().unwrap_or_default()).await;
            return self.attach(&id).await;
        };
        match stream.next().await {
            Some(Ok(event)) => {
                let is_last = event.status().is_some_and(|it| it.state.is_terminal());
                self.take(event);
                if let Some(stream) = self.stream.take_if(|_| is_last) {
                    await_end(stream);
                }
            }
            Some(Err(error)) if error.kind() == ErrorKind::Protocol => return Err(advise(error)),
            ended => {
                tracing::debug!(error = ?ended.and_then(Result::err), "a task's stream ended early");
                self.stream = None;
            }
        }
        Ok(())
    }

    /// Gets a snapshot: from a subscription if it can, or else by reading the task.
    async fn attach(&mut self, id: &str) -> Result<()> {
        loop {
            // A task that has ended refuses subscribers.
            if let Ok(mut stream) = self.client.subscribe(id).await
                && let Some(Ok(snapshot @ StreamResponse::Task(_))) = stream.next().await
            {
                self.stream = Some(stream);
                break self.take(snapshot);
            }
            match self.client.get_task(id).await {
                Ok(task) => break self.take(task.into()),
                Err(error) if is_transient(&error) => self.back_off(error).await?,
                Err(error) => return Err(error),
            }
        }
        self.failures.reset();
        Ok(())
    }

    async fn back_off(&mut self, error: Error) -> Result<()> {
        let asked = error
            .cause()
            .and_then(HttpError::retry_after)
            .unwrap_or_default();
        let delay = self.failures.next_delay().ok_or(error)?;
        tokio::time::sleep(delay.max(asked.min(Duration::from_secs(60)))).await;
        Ok(())
    }

    fn take(&mut self, event: StreamResponse) {
        self.stale &= event.status().is_none();
        let before = self.ready.len();
        match (&mut self.assembly, event) {
            (Some(assembly), StreamResponse::Task(task)) => {
                self.ready.extend(changes(assembly, &task));
                (*assembly, self.partial) = (Assembly::new(task), false);
            }
            (Some(assembly), event) if self.skips => {
                assembly.apply(event);
                self.pauses.reset();
            }
            (Some(assembly), event) => {
                assembly.apply(event.clone());
                self.ready.push_back(event);
            }
            (None, event) => {
                match &event {
                    StreamResponse::Task(task) => self.assembly = Some(Assembly::new(task.clone())),
                    StreamResponse::Message(reply) => self.reply = Some(reply.clone()),
                    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
                        task_id,
                        context_id,
                        ..
                    })
                    | StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                        task_id,
                        context_id,
                        ..
                    }) => {
                        let task = Task::new(task_id, TaskStatus::default()).context_id(context_id);
                        self.assembly
                            .insert(Assembly::new(task))
                            .apply(event.clone());
                        self.partial = true;
                    }
                    StreamResponse::Unknown(_) => {}
                }
                self.ready.push_back(event);
            }
        }
        if self.ready.len() > before {
            self.pauses.reset();
        }
    }
}

/// Lets a stream's end arrive in the background. Dropping it before would close its connection.
fn await_end(mut stream: Updates) {
    if stream.next().now_or_never().is_none() {
        tokio::spawn(async move { tokio::time::timeout(LINGER, stream.next()).await });
    }
}

/// The updates that lead from what is `known` to a newer snapshot.
fn changes(known: &Assembly, task: &Task) -> Vec<StreamResponse> {
    let mut events = Vec::new();
    for artifact in &task.artifacts {
        let seen = known
            .artifact(&artifact.artifact_id)
            .map(|it| &it.parts[..]);
        let seen = seen
            .filter(|seen| artifact.parts.starts_with(seen))
            .map(<[_]>::len);
        if seen != Some(artifact.parts.len()) {
            let mut chunk = artifact.clone();
            chunk.parts.drain(..seen.unwrap_or(0));
            let update = TaskArtifactUpdateEvent::new(&task.id, &task.context_id, chunk);
            events.push(
                update
                    .append(seen.is_some())
                    .last_chunk(task.state().is_terminal())
                    .into(),
            );
        }
    }
    let metadata = task
        .metadata
        .clone()
        .filter(|_| task.metadata != known.task().metadata);
    if task.status != known.task().status || metadata.is_some() {
        let mut update =
            TaskStatusUpdateEvent::new(&task.id, &task.context_id, task.status.clone());
        update.metadata = metadata;
        events.push(update.into());
    }
    events
}

fn was_unreachable(error: &HttpError) -> bool {
    error.never_sent() && error.is_transient()
}

fn is_transient(error: &Error) -> bool {
    match (error.cause::<HttpError>(), error.kind()) {
        _ if is_too_large(error) || Reason::of(error).is_some() => false,
        (Some(http), _) => http.is_transient(),
        (_, ErrorKind::Timeout | ErrorKind::Closed) => true,
        (_, ErrorKind::Peer) => error.is_retryable() || error.code() == code::INTERNAL_ERROR,
        _ => false,
    }
}

impl fmt::Debug for Following {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Following")
            .field(&self.task().map(|task| &task.id))
            .finish()
    }
}
