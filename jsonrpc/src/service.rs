//! What answers a peer.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use crate::json::Reader;
use crate::{Context, Decoded, Encode, Error, Payload, Result};

/// Answers requests and notifications. [`Router`](crate::Router) is one;
/// implement it for a protocol with a state of its own, or for a proxy.
pub trait Service: Send + Sync + 'static {
    /// Admits a request or a notification.
    ///
    /// Calls come one at a time, in arrival order, so what one changes holds
    /// for the next. It must not block: slow work belongs in a
    /// [`Reply::future`]. Those of requests then run concurrently, and those of
    /// notifications one after another.
    fn call(&self, request: Request) -> Reply;

    /// Decodes params while their frame is being read, which saves a pass.
    ///
    /// This is a guess and must change nothing: the request may yet be refused,
    /// and it is not asked when `params` precedes `method`. On success it has
    /// read exactly one value, which [`Payload::downcast`] then gives back. On
    /// `None` the params are kept as JSON.
    fn decode(&self, method: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        let _ = (method, params);
        None
    }

    /// Learns that the connection has ended, and why.
    fn closed(&self, reason: &Error) {
        let _ = reason;
    }
}

impl<S: Service + ?Sized> Service for Arc<S> {
    fn call(&self, request: Request) -> Reply {
        (**self).call(request)
    }

    fn decode(&self, method: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        (**self).decode(method, params)
    }

    fn closed(&self, reason: &Error) {
        (**self).closed(reason);
    }
}

/// A request or a notification from the peer.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request {
    /// The method's name.
    pub method: String,
    /// The params.
    pub params: Payload,
    /// The id, the peer and the cancellation.
    pub context: Context,
}

impl Request {
    /// Whether the peer expects no reply.
    pub fn is_notification(&self) -> bool {
        self.context.id().is_none()
    }

    /// Takes the params as a `P`. The error is "Invalid params", and names the field.
    pub fn take_params<P: DeserializeOwned + 'static>(&mut self) -> Result<P> {
        std::mem::take(&mut self.params)
            .decode()
            .map_err(Error::invalid_params)
    }
}

/// The answer to a [`Request`], now or later. A notification's is discarded,
/// and logged if it is an error.
#[must_use]
pub struct Reply(Progress);

enum Progress {
    Ready(Option<Result<Payload>>),
    Running(BoxFuture<'static, Result<Payload>>),
}

impl Reply {
    /// Answers at once.
    pub fn ready(outcome: Result<impl Encode>) -> Self {
        Self(Progress::Ready(Some(
            outcome.and_then(Encode::into_payload),
        )))
    }

    /// Answers at once with null, as suits a notification that has been handled.
    pub fn done() -> Self {
        Self::ready(Ok(Payload::NULL))
    }

    /// Answers when `work` ends. It costs a task only if it has to wait, and a
    /// cancel drops it, unless it has called [`Context::finish_on_cancel`].
    pub fn future(work: impl Future<Output = Result<Payload>> + Send + 'static) -> Self {
        Self(Progress::Running(Box::pin(work)))
    }

    pub(crate) fn is_ready(&self) -> bool {
        matches!(self.0, Progress::Ready(_))
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self(Progress::Ready(Some(Err(error))))
    }
}

impl Future for Reply {
    type Output = Result<Payload>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            Progress::Ready(outcome) => outcome.take().map_or(Poll::Pending, Poll::Ready),
            Progress::Running(work) => work.as_mut().poll(cx),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("is_ready", &self.is_ready())
            .finish()
    }
}
