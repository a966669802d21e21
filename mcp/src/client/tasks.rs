//! The tasks extension: tool calls that outlive their request.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use serde::de::IgnoredAny;
use tieline_http::Backoff;
use tieline_jsonrpc::{Error, ErrorKind, Result};

use super::call::Options;
use super::request::Request;
use super::rounds::reported;
use super::{Call, Client, Event};
use crate::types::{
    CallToolResult, InputResponses, Outcome, SubscriptionFilter, TASKS_EXTENSION, TaskParams,
    TaskResult, TaskStatus, UpdateTaskParams, method,
};

const DEFAULT_POLL_MS: u64 = 1000;
const SHORTEST_POLL_MS: u64 = 10;
const LONGEST_POLL_MS: u64 = 3_600_000;

/// How far [`Client::start_tool`] got.
#[derive(Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant)]
pub enum Started {
    /// The tool has already ended.
    Done(CallToolResult),
    /// It goes on at the server.
    Task(Task),
}

/// A tool call that runs at the server whether or not anyone waits. Keep its
/// [`id`](Self::id) to come back with [`Client::task`], from any process.
#[derive(Clone, Debug)]
pub struct Task {
    client: Client,
    id: String,
}

impl Client {
    /// The task with this id.
    pub fn task(&self, id: impl Into<String>) -> Task {
        Task {
            client: self.clone(),
            id: id.into(),
        }
    }
}

impl Task {
    pub(super) fn of(
        client: &Client,
        outcome: Outcome<CallToolResult>,
    ) -> Result<(Self, TaskResult)> {
        match outcome {
            Outcome::Task(state) => Ok((client.task(&state.task_id), *state)),
            _ => Err(Error::protocol("the tool's result is of an unknown kind")),
        }
    }

    /// The task's id, which gives access to it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The task as it stands.
    pub async fn get(&self) -> Result<TaskResult> {
        self.poll(&Options::default()).await
    }

    /// Answers some or all of the task's questions by hand.
    pub async fn answer(&self, responses: InputResponses) -> Result<()> {
        self.update(responses, &Options::default()).await
    }

    /// Asks the server to stop the task.
    pub async fn cancel(&self) -> Result<()> {
        let request = self.request(method::CANCEL_TASK.name, &TaskParams::new(&self.id))?;
        self.client
            .send::<IgnoredAny>(&request, &Options::default())
            .await
            .map(drop)
    }

    /// Waits for the result, and puts the task's questions to the client's
    /// handler meanwhile. Dropping this call leaves the task running.
    pub fn result(&self) -> Call<CallToolResult> {
        let task = self.clone();
        Call::new(async move |options| task.follow(None, &options).await?)
    }

    /// Waits for a task of which nobody else knows, so that it ends with the wait.
    pub(super) async fn own(self, state: TaskResult, options: &Options) -> Result<CallToolResult> {
        struct CancelOnDrop(Option<Task>);

        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                if let Some(task) = self.0.take() {
                    let runtime = task.client.peer().runtime().clone();
                    runtime.spawn(async move { drop(task.cancel().await) });
                }
            }
        }

        let mut guard = CancelOnDrop(Some(self.clone()));
        let outcome = self.follow(Some(state), options).await?;
        guard.0 = None;
        outcome
    }

    /// The outer error is a failure to follow the task, the inner one its own.
    async fn follow(
        &self,
        created: Option<TaskResult>,
        options: &Options,
    ) -> Result<Result<CallToolResult>> {
        let runtime = self.client.peer().runtime();
        // A server that pushes changes ends each wait early. Polls remain the truth.
        let pushed = self
            .client
            .listen(SubscriptionFilter::new().task_ids([self.id.clone()]));
        let pushed = pushed.into_stream().flat_map(|changes| {
            let changes = stream::iter(changes.ok()).flatten().map(drop);
            stream::iter([()]).chain(changes)
        });
        let mut pushed = pin!(pushed.chain(stream::pending()));
        let (mut answered, mut shown) = (HashSet::new(), None);
        // The reply that creates a task has neither its questions nor its result.
        let mut created = created.filter(|state| state.status == TaskStatus::Working);
        loop {
            let state = match created.take() {
                Some(state) => state,
                None => persist(&self.client, || self.poll(options)).await?,
            };
            let look = Some((state.status.clone(), state.status_message.clone()));
            if shown != look {
                shown = look;
                options.report(Event::Task(Box::new(state.clone()))).await;
            }
            if state.status.is_terminal() {
                return Ok(outcome(state));
            }
            let mut questions = state.input_requests.unwrap_or_default();
            questions.retain(|key, _| answered.insert(key.clone()));
            if questions.is_empty() {
                let interval = state.poll_interval_ms.unwrap_or(DEFAULT_POLL_MS);
                let interval =
                    Duration::from_millis(interval.clamp(SHORTEST_POLL_MS, LONGEST_POLL_MS));
                runtime.timeout(interval, pushed.next()).await;
            } else {
                let responses = self.client.answer_all(questions, options).await?;
                persist(&self.client, || self.update(responses.clone(), options)).await?;
            }
        }
    }

    async fn poll(&self, options: &Options) -> Result<TaskResult> {
        let request = self.request(method::GET_TASK.name, &TaskParams::new(&self.id))?;
        self.client.send(&request, options).await
    }

    async fn update(&self, responses: InputResponses, options: &Options) -> Result<()> {
        let params = UpdateTaskParams::new(&self.id, responses);
        let request = self.request(method::UPDATE_TASK.name, &params)?;
        self.client
            .send::<IgnoredAny>(&request, options)
            .await
            .map(drop)
    }

    fn request(&self, method: &'static str, params: &impl serde::Serialize) -> Result<Request> {
        let is_modern = self.client.revision().is_modern();
        self.client.require(TASKS_EXTENSION, |it| {
            is_modern && it.extension(TASKS_EXTENSION).is_some()
        })?;
        Request::new(method, params)
    }
}

/// Repeats a request that is safe to repeat, so that a task outlives its server's restart.
async fn persist<T, Fut>(client: &Client, attempt: impl Fn() -> Fut) -> Result<T>
where
    Fut: Future<Output = Result<T>>,
{
    let mut backoff = Backoff::default();
    loop {
        let error = match attempt().await {
            Err(error) if is_passing(&error) => error,
            outcome => return outcome,
        };
        let delay = backoff.next_delay().ok_or(error)?;
        client.peer().runtime().sleep(delay).await;
    }
}

/// Whether a later attempt could succeed. The request may have run all the same.
pub(crate) fn is_passing(error: &Error) -> bool {
    #[cfg(feature = "http-client")]
    if let Some(http) = error.cause::<tieline_http::HttpError>() {
        return http.is_transient() || error.is_retryable();
    }
    error.is_retryable() || error.kind() == ErrorKind::Timeout
}

fn outcome(state: TaskResult) -> Result<CallToolResult> {
    match (state.status, state.result, state.error) {
        (TaskStatus::Completed, Some(result), _) => Ok(result),
        (TaskStatus::Failed, _, Some(failure)) => {
            let error = Error::new(failure.code, failure.message);
            Err(reported(
                failure.data.into_iter().fold(error, Error::with_data),
            ))
        }
        (TaskStatus::Cancelled, ..) => Err(Error::cancelled().context("the task has ended")),
        (status, ..) => Err(Error::protocol(format!(
            "the task is {status}, but does not say how"
        ))),
    }
}
