use async_trait::async_trait;

use super::Task;
use crate::Result;
use crate::types::{AgentCard, IntoParts, Message, SendMessageRequest, TaskState};

/// The work behind an A2A server. An async closure of a [`Message`] and a [`Task`] is one.
///
/// The server owns each task's life: it stores it, streams it, cancels it, and
/// fails it if `run` returns an error or panics.
#[async_trait]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an agent",
    note = "implement `Agent`, or use `async |message: Message, task: Task| Ok(Outcome::Completed)`",
    note = "what a closure captures must be `Clone + Send + Sync` (use an `Arc` and `move`)"
)]
pub trait Agent: Send + Sync + 'static {
    /// Works on one message, which begins a task or answers it. This is a turn.
    async fn run(&self, message: Message, task: Task) -> Result<Outcome>;

    /// Refuses a message before anything is stored. The caller gets the error itself.
    fn admit(&self, request: &SendMessageRequest) -> Result<()> {
        let _ = request;
        Ok(())
    }

    /// Adds skills or extensions to the card, once, when the server starts.
    fn describe(&self, card: &mut AgentCard) {
        let _ = card;
    }
}

impl<F, Fut> Agent for F
where
    F: FnOnce(Message, Task) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Outcome>> + Send + 'static,
{
    fn run<'a, 'b>(
        &'a self,
        message: Message,
        task: Task,
    ) -> futures_util::future::BoxFuture<'b, Result<Outcome>>
    where
        'a: 'b,
    {
        Box::pin(self.clone()(message, task))
    }
}

/// How a turn ends.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// The task is done; its results are its artifacts.
    Completed,
    /// The task is done, with a closing word.
    CompletedWith(Message),
    /// The task waits for an answer, which begins a new turn on any replica.
    InputRequired(Message),
    /// The task waits for credentials, and then for a message that begins a new turn.
    AuthRequired(Message),
    /// The agent will not do this.
    Rejected(Message),
    /// The work went wrong.
    Failed(Message),
    /// The work was called off from the agent's side.
    Canceled,
    /// A direct answer that needs no task. A caller who has already been shown
    /// the task gets this as its closing word instead.
    Reply(Message),
}

impl Outcome {
    /// See [`Outcome::CompletedWith`].
    pub fn completed_with(word: impl IntoParts) -> Self {
        Self::CompletedWith(Message::agent(word))
    }

    /// See [`Outcome::InputRequired`].
    pub fn input_required(question: impl IntoParts) -> Self {
        Self::InputRequired(Message::agent(question))
    }

    /// See [`Outcome::AuthRequired`].
    pub fn auth_required(instructions: impl IntoParts) -> Self {
        Self::AuthRequired(Message::agent(instructions))
    }

    /// See [`Outcome::Rejected`].
    pub fn rejected(reason: impl IntoParts) -> Self {
        Self::Rejected(Message::agent(reason))
    }

    /// See [`Outcome::Failed`].
    pub fn failed(reason: impl IntoParts) -> Self {
        Self::Failed(Message::agent(reason))
    }

    /// See [`Outcome::Reply`].
    pub fn reply(answer: impl IntoParts) -> Self {
        Self::Reply(Message::agent(answer))
    }

    pub(super) fn into_status(self) -> (TaskState, Option<Message>) {
        match self {
            Self::Completed => (TaskState::Completed, None),
            Self::Canceled => (TaskState::Canceled, None),
            Self::CompletedWith(word) | Self::Reply(word) => (TaskState::Completed, Some(word)),
            Self::InputRequired(word) => (TaskState::InputRequired, Some(word)),
            Self::AuthRequired(word) => (TaskState::AuthRequired, Some(word)),
            Self::Rejected(word) => (TaskState::Rejected, Some(word)),
            Self::Failed(word) => (TaskState::Failed, Some(word)),
        }
    }
}
