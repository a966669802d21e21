//! A handler's questions to its client.

use std::future::pending;
use std::pin::pin;
use std::task::Poll;

use futures_util::future::poll_fn;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tieline_jsonrpc::{Error, FromContext, Result, excerpt};

use super::rounds::{State, Stop, check_answerable};
use super::schema::{self, Input};
use super::{Context, lock};
use crate::types::{
    CreateMessageParams, CreateMessageResult, ElicitAction, ElicitParams, ElicitResult,
    InputRequest, ListRootsResult, RawJson, Root,
};

/// Lets a tool, a prompt or a resource ask its client. **The handler runs again
/// from its start after each round of questions**, in every revision.
///
/// At a question that has no answer yet the handler is dropped. In the next
/// round the same `key` gives the answer at once. Questions awaited together,
/// as with `join`, are asked in one round. Put what must not run in every round
/// in [`once`](Self::once), or after the last question.
///
/// A modern client can send any round again until its state expires. What may
/// happen only once, such as a payment, needs a record of your own: draw its key
/// in a `once` before the question.
///
/// ```
/// use tieline_mcp::{Result, Rounds};
///
/// # async fn reserve_seat() -> Result<u32> { Ok(7) }
/// async fn book(rounds: Rounds) -> Result<String> {
///     let seat = rounds.once("reserve", reserve_seat()).await?;
///     if rounds.confirm("pay", format!("Pay for seat {seat}?")).await? {
///         return Ok(format!("Seat {seat} is yours"));
///     }
///     Ok("Not booked".to_owned())
/// }
/// # let _ = tieline_mcp::Server::new("train", "1").tool("book", "Books a seat", book);
/// ```
///
/// A question that the client did not declare it can answer fails with
/// [`missing_capability`](super::missing_capability).
#[derive(Clone, Debug)]
pub struct Rounds(pub(super) Context);

/// What a user did with a form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer<T> {
    /// They filled it in.
    Accepted(T),
    /// They refused.
    Declined,
    /// They closed it without choosing.
    Cancelled,
}

impl<T> Answer<T> {
    /// What they filled in, if they did.
    pub fn accepted(self) -> Option<T> {
        match self {
            Self::Accepted(value) => Some(value),
            Self::Declined | Self::Cancelled => None,
        }
    }
}

impl Context {
    /// The way to ask the client, from a tool's call, a prompt or a resource's read.
    pub fn rounds(&self) -> Rounds {
        Rounds(self.clone())
    }
}

impl FromContext<Context> for Rounds {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(context.rounds())
    }
}

impl Rounds {
    /// Has the user fill in a form of the fields of `T`, which must be flat.
    /// Never ask for secrets this way.
    pub async fn form<T>(&self, key: &str, message: impl Into<String>) -> Result<Answer<T>>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        let input = Input::of::<T>().map_err(Error::internal)?;
        let form = schema::form(&input).map_err(Error::internal)?;
        let result = self.elicit(key, ElicitParams::form(message, form)).await?;
        match result.action {
            ElicitAction::Accept => {
                let json = Value::Object(result.content.unwrap_or_default()).to_string();
                let filled = input.read(&json, |reader| reader.value());
                filled
                    .map(Answer::Accepted)
                    .map_err(|fault| unfit(key, &fault))
            }
            ElicitAction::Decline => Ok(Answer::Declined),
            _ => Ok(Answer::Cancelled),
        }
    }

    /// Asks the user to agree.
    pub async fn confirm(&self, key: &str, message: impl Into<String>) -> Result<bool> {
        let params = ElicitParams::form(message, Default::default());
        Ok(self.elicit(key, params).await?.is_accepted())
    }

    /// Sends the user to a page, where the client cannot see what they enter.
    /// Says whether they agreed to go, which is not whether they are done there.
    pub async fn visit(
        &self,
        key: &str,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Result<bool> {
        Ok(self
            .elicit(key, ElicitParams::visit(message, url))
            .await?
            .is_accepted())
    }

    /// Asks the user, with a form made by hand. The answer is not checked against it.
    pub async fn elicit(&self, key: &str, params: ElicitParams) -> Result<ElicitResult> {
        self.ask(key, params.into()).await
    }

    /// Asks the client's model.
    pub async fn sample(
        &self,
        key: &str,
        params: CreateMessageParams,
    ) -> Result<CreateMessageResult> {
        self.ask(key, params.into()).await
    }

    /// Asks for the folders to work in.
    pub async fn roots(&self, key: &str) -> Result<Vec<Root>> {
        let result: ListRootsResult = self.ask(key, InputRequest::list_roots()).await?;
        Ok(result.roots)
    }

    /// Asks any question, and decodes the answer as an `R`.
    pub async fn ask<R: DeserializeOwned>(&self, key: &str, question: InputRequest) -> Result<R> {
        self.0.open_journal().await?;
        {
            let state = &mut *lock(&self.0.0.rounds);
            let answers = &mut state.journal.get_or_insert_default().answers;
            // What is no answer to such a question counts as none.
            if let Some(offered) = state
                .offered
                .remove(key)
                .filter(|it| R::deserialize(it).is_ok())
            {
                answers.entry(key).or_insert(offered);
            }
            if let Some(answer) = answers.get(key) {
                return R::deserialize(answer).map_err(|fault| unfit(key, &fault.to_string()));
            }
        }
        check_answerable(&question, &self.0)?;
        self.0.stop_with(|stop| match stop {
            Some(Stop::Questions(questions)) => _ = questions.insert(key.to_owned(), question),
            _ => *stop = Some(Stop::Questions([(key.to_owned(), question)].into())),
        });
        pending().await
    }

    /// Runs `step` in the first round that reaches it. Later rounds get its
    /// value, which travels sealed with the request. A step cannot ask.
    ///
    /// A client that repeats a round repeats that round's steps.
    pub async fn once<T>(&self, key: &str, step: impl Future<Output = Result<T>>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.0.open_journal().await?;
        let state = || lock(&self.0.0.rounds);
        let earlier = state()
            .journal
            .get_or_insert_default()
            .steps
            .get(key)
            .cloned();
        if let Some(value) = earlier {
            return Ok(value.decode()?);
        }
        let _running = Step::begin(&self.0);
        let mut step = pin!(step);
        let value = poll_fn(|cx| {
            // What is asked while the step is polled, the step has asked.
            let before = state().questions();
            match step.as_mut().poll(cx) {
                Poll::Pending if state().questions() > before => Poll::Ready(Err(Error::internal(
                    format!("the step `{key}` asks a question"),
                ))),
                polled => polled,
            }
        })
        .await?;
        let json = RawJson::encode(&value)?;
        state()
            .journal
            .get_or_insert_default()
            .steps
            .insert(key.to_owned(), json);
        #[cfg(feature = "store")]
        if let Some(task) = &self.0.0.task {
            task.checkpoint(&self.0).await?;
        }
        Ok(value)
    }
}

impl State {
    fn questions(&self) -> usize {
        match &self.stop {
            Some(Stop::Questions(questions)) => questions.len(),
            _ => 0,
        }
    }
}

impl Context {
    pub(super) fn stop_with(&self, change: impl FnOnce(&mut Option<Stop>)) {
        change(&mut lock(&self.0.rounds).stop);
        self.wake_driver();
    }

    fn wake_driver(&self) {
        let driver = lock(&self.0.rounds).driver.take();
        driver.into_iter().for_each(std::task::Waker::wake);
    }
}

/// Keeps the round open while a step runs.
struct Step<'a>(&'a Context);

impl<'a> Step<'a> {
    fn begin(context: &'a Context) -> Self {
        lock(&context.0.rounds).running_steps += 1;
        Self(context)
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        lock(&self.0.0.rounds).running_steps -= 1;
        self.0.wake_driver();
    }
}

fn unfit(key: &str, fault: &str) -> Error {
    Error::invalid_params(format_args!(
        "the answer to `{key}` does not fit: {}",
        excerpt(fault)
    ))
}
