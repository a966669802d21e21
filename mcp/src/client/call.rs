//! The future of a request, and what happens while it runs.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_channel::mpsc;
use futures_util::future::{BoxFuture, poll_fn};
use futures_util::{FutureExt, SinkExt, StreamExt};
use serde_json::Value;
use tieline_jsonrpc::{Error, Result};

use super::ClientHandler;
use crate::types::{Object, ProgressParams, TaskResult};

/// A request with all its rounds. It is sent when it is first awaited, and
/// dropping it cancels it at the server.
///
/// Await it for the result alone, or read its [events](Self::next) first.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<T> {
    state: State<T>,
    events: Option<mpsc::Receiver<Event>>,
}

type Start<T> = Box<dyn FnOnce(Options) -> BoxFuture<'static, Result<T>> + Send>;

enum State<T> {
    Unsent(Start<T>, Options),
    Running(BoxFuture<'static, Result<T>>),
    Done(Option<Box<Result<T>>>),
}

/// What a server reports while a [`Call`] runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The work has come this far.
    Progress(ProgressParams),
    /// The call has become a task, or its task has changed.
    Task(Box<TaskResult>),
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(super) timeout: Option<Option<Duration>>,
    pub(super) meta: Object,
    pub(super) handler: Option<Arc<dyn ClientHandler>>,
    pub(super) events: Option<mpsc::Sender<Event>>,
}

impl Options {
    /// For a request that the caller did not make itself.
    pub(super) fn without_events(&self) -> Self {
        Self {
            events: None,
            ..self.clone()
        }
    }

    /// Waits until the caller has taken the event, if it reads them.
    pub(super) async fn report(&self, event: Event) {
        if let Some(events) = &self.events {
            let _ = events.clone().send(event).await;
        }
    }
}

impl<T> Call<T> {
    pub(crate) fn new<Fut>(start: impl FnOnce(Options) -> Fut + Send + 'static) -> Self
    where
        Fut: Future<Output = Result<T>> + Send + 'static,
    {
        let start: Start<T> = Box::new(|options| Box::pin(start(options)));
        Self {
            state: State::Unsent(start, Options::default()),
            events: None,
        }
    }

    /// Sets how long the call may go without progress. `None` is for ever.
    /// Time that a person takes to answer does not count.
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.change(|options| options.timeout = Some(timeout.into()))
    }

    /// Adds a member to the request's `_meta`, such as `traceparent`.
    pub fn meta(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.change(|options| drop(options.meta.insert(key.into(), value.into())))
    }

    /// Answers this call's questions with `handler`, in place of the client's.
    ///
    /// A legacy server asks only for what the client's own handler declared.
    /// Outside Streamable HTTP it does not say which call a question belongs
    /// to, so while several run the client's handler gets it.
    pub fn handler(self, handler: impl ClientHandler) -> Self {
        self.change(|options| options.handler = Some(Arc::new(handler)))
    }

    /// The next event, or `None` when only the result is left. Dropping this
    /// future loses nothing.
    pub async fn next(&mut self) -> Option<Event> {
        if let State::Unsent(_, options) = &mut self.state {
            let (sender, receiver) = mpsc::channel(0);
            (options.events, self.events) = (Some(sender), Some(receiver));
        }
        poll_fn(|cx| {
            if !matches!(self.state, State::Done(_))
                && let Poll::Ready(outcome) = self.advance(cx)
            {
                self.state = State::Done(Some(Box::new(outcome)));
            }
            match self
                .events
                .as_mut()
                .map(|events| events.poll_next_unpin(cx))
            {
                Some(Poll::Ready(Some(event))) => Poll::Ready(Some(event)),
                _ if matches!(self.state, State::Done(_)) => Poll::Ready(None),
                _ => Poll::Pending,
            }
        })
        .await
    }

    #[cfg(feature = "host")]
    pub(crate) fn with_options(self, options: Options) -> Self {
        self.change(|own| *own = options)
    }

    fn change(mut self, change: impl FnOnce(&mut Options)) -> Self {
        if let State::Unsent(_, options) = &mut self.state {
            change(options);
        }
        self
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let mut work = match std::mem::replace(&mut self.state, State::Done(None)) {
            State::Unsent(start, options) => start(options),
            State::Running(work) => work,
            State::Done(Some(outcome)) => return Poll::Ready(*outcome),
            State::Done(None) => return Poll::Ready(Err(Error::internal("the call is over"))),
        };
        let outcome = work.poll_unpin(cx);
        if outcome.is_pending() {
            self.state = State::Running(work);
        }
        outcome
    }
}

impl<T> Future for Call<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.events = None;
        self.advance(cx)
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
