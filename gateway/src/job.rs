//! Work behind the gateway, as the side that faces the caller reads it.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tieline_mcp::Content;
use tieline_mcp::types::{InputRequest, ProgressParams};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tracing::Instrument;

use crate::{Error, Result};

/// How long a question waits for its answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3600);
/// How far the work may get ahead of its reader.
const AHEAD: usize = 32;

/// What happens in the course of the work.
pub(crate) enum Step {
    /// More of the answer.
    Say(Content),
    /// What is going on, for a person to read.
    Status(String),
    Progress(ProgressParams),
    Ask(Question),
}

/// Dropping it unanswered means that the caller cannot be asked.
pub(crate) struct Question {
    pub(crate) request: InputRequest,
    /// Closed when the question is withdrawn.
    pub(crate) answer: oneshot::Sender<Value>,
}

#[allow(clippy::large_enum_variant)]
pub(crate) enum Next<T> {
    Step(Step),
    Done(Result<T>),
}

/// Work that is cancelled when dropped.
pub(crate) struct Job<T> {
    steps: mpsc::Receiver<Step>,
    unread: Option<Step>,
    /// `None` once it has ended.
    work: Option<Work<T>>,
    outcome: Option<Result<T>>,
}

enum Work<T> {
    Here(BoxFuture<'static, T>),
    Spawned(JoinHandle<T>),
}

impl<T: Send + 'static> Job<T> {
    /// Work that runs only while it is read, which spares a task.
    pub(crate) fn new<Fut>(work: impl FnOnce(Outlet) -> Fut) -> Self
    where
        Fut: Future<Output = T> + Send + 'static,
    {
        let (outlet, steps) = mpsc::channel(AHEAD);
        Self {
            steps,
            unread: None,
            work: Some(Work::Here(Box::pin(work(Outlet(outlet))))),
            outcome: None,
        }
    }

    /// From here on it runs whether or not it is read.
    pub(crate) fn spawn(&mut self) {
        self.work = self.work.take().map(|work| match work {
            Work::Here(work) => Work::Spawned(tokio::spawn(work.in_current_span())),
            spawned => spawned,
        });
    }

    /// Pieces of text that wait together come as one. Not to be called after the end.
    pub(crate) async fn next(&mut self) -> Next<T> {
        loop {
            if let Some(mut step) = self.unread.take().or_else(|| self.steps.try_recv().ok()) {
                for _ in 0..AHEAD {
                    let Step::Say(said) = &mut step else { break };
                    self.unread = match self.steps.try_recv() {
                        Ok(Step::Say(more)) => join(said, more).map(Step::Say),
                        Ok(other) => Some(other),
                        Err(_) => break,
                    };
                    if self.unread.is_some() {
                        break;
                    }
                }
                return Next::Step(step);
            }
            if let Some(outcome) = self.outcome.take() {
                return Next::Done(outcome);
            }
            let work = async {
                match &mut self.work {
                    Some(Work::Here(work)) => Ok(work.await),
                    Some(Work::Spawned(work)) => Ok(work.await?),
                    None => Err(Error::internal("the job is over")),
                }
            };
            tokio::select! {
                biased;
                outcome = work => (self.outcome, self.work) = (Some(outcome), None),
                Some(step) = self.steps.recv() => self.unread = Some(step),
            }
        }
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        if let Some(Work::Spawned(work)) = &self.work {
            work.abort();
        }
    }
}

/// Adds `more` to `block` if both are text of one kind, or gives it back.
pub(crate) fn join(block: &mut Content, more: Content) -> Option<Content> {
    match (block, more) {
        (Content::Text(text), Content::Text(more))
            if text.annotations == more.annotations && text.meta == more.meta =>
        {
            text.text += &more.text;
            None
        }
        (_, more) => Some(more),
    }
}

/// The work's end of a [`Job`]. Sending waits while the reader lags.
#[derive(Clone)]
pub(crate) struct Outlet(mpsc::Sender<Step>);

impl Outlet {
    pub(crate) async fn send(&self, step: Step) {
        let _ = self.0.send(step).await;
    }

    /// Puts the question behind what was sent so far. Dropping what this gives withdraws it.
    pub(crate) async fn ask(&self, request: impl Into<InputRequest>) -> oneshot::Receiver<Value> {
        let (answer, answered) = oneshot::channel();
        self.send(Step::Ask(Question {
            request: request.into(),
            answer,
        }))
        .await;
        answered
    }
}

/// Writes an answer of several messages, with a blank line between them.
pub(crate) struct Speech<'a> {
    outlet: &'a Outlet,
    message: Option<String>,
    has_spoken: bool,
}

impl<'a> Speech<'a> {
    pub(crate) fn new(outlet: &'a Outlet) -> Self {
        Self {
            outlet,
            message: None,
            has_spoken: false,
        }
    }

    /// Adds a block to the message with this id.
    pub(crate) async fn say(&mut self, message: &str, block: Content) {
        if block.as_text() == Some("") {
            return;
        }
        if self.message.as_deref() != Some(message) {
            self.message = Some(message.to_owned());
            if self.has_spoken && block.as_text().is_some() {
                self.outlet.send(Step::Say(Content::text("\n\n"))).await;
            }
        }
        self.has_spoken = block.as_text().is_some();
        self.outlet.send(Step::Say(block)).await;
    }

    /// Has what follows begin a new message, whatever its id.
    pub(crate) fn pause(&mut self) {
        self.message = None;
    }
}
