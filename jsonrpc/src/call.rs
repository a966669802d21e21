//! A request on its way, alone or in a batch.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Weak;
use std::task::{self, Poll};
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use tracing::Span;

use crate::feed::Holder;
use crate::frame::{BatchBody, Head};
use crate::link::{OnReply, Ticket, Waiting, WhenFull};
use crate::payload::Decoder;
use crate::peer::closed_here;
use crate::router::decode_as;
use crate::{
    Encode, Error, Extensions, Feeder, FrameKind, Id, MethodName, NoReply, Payload, Peer, Result,
    Sending, span,
};

/// How one call differs from the connection's defaults.
#[derive(Default)]
#[must_use]
pub struct CallOptions {
    id: Option<i64>,
    timeout: Option<Option<Duration>>,
    keeps_running: bool,
    feed: Option<Weak<dyn Holder>>,
    on_reply: Option<OnReply>,
    extensions: Option<Extensions>,
}

impl CallOptions {
    /// The connection's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses an id from [`Peer::next_id`], or another that no waiting call has.
    pub fn id(self, id: i64) -> Self {
        Self {
            id: Some(id),
            ..self
        }
    }

    /// Sets how long the call may go without progress. `None` is for ever.
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self {
            timeout: Some(timeout.into()),
            ..self
        }
    }

    /// Sends the peer no cancel when the call is dropped or times out.
    pub fn no_cancel(self) -> Self {
        Self {
            keeps_running: true,
            ..self
        }
    }

    /// Says that the caller reads this feed while it waits. Its items then count
    /// as progress, and a slow reader slows the peer without being an overload.
    pub fn feed<T: Send + 'static>(self, feeder: &Feeder<T>) -> Self {
        Self {
            feed: Some(feeder.holder()),
            ..self
        }
    }

    /// Shows `hook` the outcome, whatever it is, before the next message is
    /// read and before the call resolves. It must not block.
    pub fn on_reply(self, hook: impl FnOnce(&Result<Payload>) + Send + Sync + 'static) -> Self {
        Self {
            on_reply: Some(Box::new(hook)),
            ..self
        }
    }

    /// Attaches a value that a transport finds in [`Frame::extension`](crate::Frame::extension).
    pub fn extension<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.extensions.get_or_insert_default().insert(value);
        self
    }
}

impl fmt::Debug for CallOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("CallOptions");
        options
            .field("id", &self.id)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

/// The future of a request's result. Dropping it cancels the request.
#[must_use = "dropping a call cancels it"]
pub struct Call<R>(Pending, PhantomData<fn() -> R>);

/// The part of a [`Call`] that does not depend on the result's type.
struct Pending {
    peer: Peer,
    /// `None` once there is nothing left to cancel.
    number: Option<i64>,
    outcome: oneshot::Receiver<Result<Payload>>,
    span: Span,
}

impl<R: DeserializeOwned + Send + Sync + 'static> Call<R> {
    pub(crate) fn send(
        peer: &Peer,
        method: Cow<'static, str>,
        params: impl Encode,
        mut options: CallOptions,
    ) -> Self {
        let extensions = options.extensions.take();
        let pending = Pending::enter(peer, method.clone(), options, decode_as::<R>);
        if let Some(number) = pending.number {
            let (id, outbox) = (Id::from(number), peer.outbox());
            let head = Head::call(Some(&id), &method);
            pending.note_sent(match extensions {
                None => outbox.send(head, params, WhenFull::Wait, &|| Ok(())),
                Some(extensions) => outbox.encode(head, &params).and_then(|mut frame| {
                    frame.extensions = extensions;
                    outbox.send_frame(frame, WhenFull::Wait, &|| Ok(()))
                }),
            });
        }
        Self(pending, PhantomData)
    }
}

impl<R> Call<R> {
    /// The request's id, until the call has resolved.
    pub fn id(&self) -> Option<i64> {
        self.0.number
    }

    /// Asks the peer to cancel, and keeps waiting for the answer. That suits a
    /// protocol in which a cancelled request is answered.
    pub fn request_cancel(&self) {
        let peer = &self.0.peer;
        self.0
            .number
            .into_iter()
            .for_each(|number| peer.link.send_cancel(peer.outbox(), number));
    }
}

impl Pending {
    fn enter(
        peer: &Peer,
        method: Cow<'static, str>,
        options: CallOptions,
        decode: Decoder,
    ) -> Self {
        let (caller, outcome) = oneshot::channel();
        let number = options.id.unwrap_or_else(|| peer.next_id());
        let span = span::client(&method, &number.into());
        let waiting = Waiting {
            method,
            caller,
            // A decoded result keeps no text, and a hook may want it as another type.
            decode: match options.on_reply {
                Some(_) => |_| None,
                None => decode,
            },
            on_reply: options.on_reply,
            outbox: peer.outbox().clone(),
            ticket: None,
            feed: options.feed,
            timeout: options.timeout.unwrap_or(peer.limits().call_timeout),
            last_progress: peer.runtime().now(),
            sends_cancel: !options.keeps_running,
        };
        let number = peer.link.begin_call(number, waiting).then_some(number);
        Self {
            peer: peer.clone(),
            number,
            outcome,
            span,
        }
    }

    fn note_sent(&self, sent: Result<Option<Ticket>>) {
        match (self.number, sent) {
            (Some(number), Ok(Some(ticket))) => self.peer.link.set_ticket(number, ticket.number),
            (Some(number), Err(error)) => self.peer.fail_call(number, error),
            _ => {}
        }
    }

    fn poll(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Payload>> {
        let outcome = task::ready!(self.outcome.poll_unpin(cx));
        let outcome = outcome.unwrap_or_else(|_| Err(closed_here()));
        self.number = None;
        if let Err(error) = &outcome {
            self.span.record("error.type", error.code());
        }
        Poll::Ready(outcome)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.peer.link.abandon_call(number, Error::cancelled());
        }
    }
}

impl<R: DeserializeOwned + 'static> Future for Call<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<R>> {
        let malformed = |cause| Error::protocol(format!("the peer's result is malformed: {cause}"));
        self.0
            .poll(cx)
            .map(|outcome| outcome?.decode().map_err(malformed))
    }
}

impl<R> fmt::Debug for Call<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}

/// Calls and notifications that leave as one message. If it is dropped unsent,
/// its calls fail.
///
/// ```
/// # async fn example(peer: tieline_jsonrpc::Peer) -> tieline_jsonrpc::Result<()> {
/// let mut batch = peer.batch();
/// let (a, b) = (batch.call("add", (1, 2)), batch.call("add", (3, 4)));
/// batch.send().await?;
/// let (a, b): (i64, i64) = (a.await?, b.await?);
/// # Ok(())
/// # }
/// ```
#[must_use = "a batch does nothing until it is sent"]
pub struct Batch {
    peer: Peer,
    body: BatchBody,
    calls: Vec<Id>,
}

impl Batch {
    pub(crate) fn new(peer: Peer) -> Self {
        Self {
            peer,
            body: BatchBody::default(),
            calls: Vec::new(),
        }
    }

    /// Adds a request.
    pub fn call<P: Encode, R>(&mut self, method: impl MethodName<P, R>, params: P) -> Call<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        let method = method.into_name();
        let pending = Pending::enter(
            &self.peer,
            method.clone(),
            CallOptions::new(),
            decode_as::<R>,
        );
        if let Some(id) = pending.number.map(Id::from) {
            pending.note_sent(self.push(Some(&id), &method, &params).map(|()| None));
            self.calls.push(id);
        }
        Call(pending, PhantomData)
    }

    /// Adds a notification.
    pub fn notify<P: Encode>(
        &mut self,
        method: impl MethodName<P, NoReply>,
        params: P,
    ) -> Result<()> {
        self.push(None, method.as_name(), &params)
    }

    /// Sends the batch, and waits while the queue is full.
    pub async fn send(mut self) -> Result<()> {
        if self.body.is_empty() {
            return Ok(());
        }
        let outbox = self.peer.outbox();
        let mut frame = outbox.encode(Head::of(FrameKind::Batch, None), &self.body)?;
        frame.batch = self.calls.clone();
        Sending::new(outbox, outbox.send_frame(frame, WhenFull::Wait, &|| Ok(()))).await?;
        self.calls.clear();
        Ok(())
    }

    fn push(&mut self, id: Option<&Id>, method: &str, params: &dyn Encode) -> Result<()> {
        self.body.push(
            Head::call(id, method),
            params,
            self.peer.limits().message_bytes,
        )
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        for number in self.calls.iter().filter_map(Id::as_i64) {
            self.peer
                .fail_call(number, Error::cancelled().context("the batch was not sent"));
        }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("calls", &self.calls)
            .finish_non_exhaustive()
    }
}
