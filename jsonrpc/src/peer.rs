//! The handle to the other side of a connection.

use std::any::Any;
use std::borrow::BorrowMut;
use std::fmt;
use std::pin::Pin;
use std::process::Command;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;

use crate::frame::Head;
use crate::link::{Link, Outbox, Ticket, WhenFull};
use crate::unwind::lock;
use crate::{
    Batch, Call, CallOptions, CancelToken, Dialect, Encode, Endpoint, Error, Feed, Feeder, Limits,
    MethodName, NoReply, Process, Result, Router, Runtime, Transport,
};

/// Calls and notifies the other side. It clones cheaply.
///
/// The connection stays open while a clone of the handle that opened it, or a
/// call made through one, exists. The handles that handlers get do not count.
///
/// Messages leave in the order of the method calls that make them, not in the
/// order in which their futures are first awaited.
#[derive(Clone)]
pub struct Peer {
    pub(crate) link: Arc<Link>,
    /// The exchange that this handle's request came in.
    exchange: Option<Arc<Outbox>>,
    _owner: Option<Arc<Owner>>,
}

struct Owner(Arc<Link>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close(closed_here());
        // The executor may be gone, and with it the driver.
        self.0
            .process
            .get()
            .into_iter()
            .for_each(|process| process.stop());
    }
}

pub(crate) fn closed_here() -> Error {
    Error::closed("the connection was closed on this side")
}

impl Peer {
    /// Connects over `transport` with the default settings, and serves no
    /// methods. [`Endpoint`] offers the rest.
    pub fn over(transport: Transport) -> Result<Self> {
        Endpoint::new().connect(transport, Router::new())
    }

    /// Starts a child process, and connects to its standard input and output.
    pub fn spawn(command: impl BorrowMut<Command>) -> Result<Self> {
        Self::over(Transport::spawn(command)?)
    }

    pub(crate) fn owning(link: Arc<Link>) -> Self {
        Self {
            _owner: Some(Arc::new(Owner(link.clone()))),
            link,
            exchange: None,
        }
    }

    pub(crate) fn through(link: &Arc<Link>, outbox: &Arc<Outbox>) -> Self {
        let exchange = (!Arc::ptr_eq(outbox, &link.outbox)).then(|| outbox.clone());
        Self {
            link: link.clone(),
            exchange,
            _owner: None,
        }
    }

    /// A handle that does not keep the connection open, and belongs to no request.
    #[must_use]
    pub fn downgrade(&self) -> Self {
        Self::through(&self.link, &self.link.outbox)
    }

    /// Sends a request. Dropping the call cancels it at the peer.
    ///
    /// Params are a struct or a map for named ones, a tuple or a list for
    /// positional ones, and `()` for none.
    pub fn call<P: Encode, R>(&self, method: impl MethodName<P, R>, params: P) -> Call<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        self.call_with(method, params, CallOptions::new())
    }

    /// Sends a request, with options.
    pub fn call_with<P: Encode, R>(
        &self,
        method: impl MethodName<P, R>,
        params: P,
        options: CallOptions,
    ) -> Call<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        Call::send(self, method.into_name(), params, options)
    }

    /// Sends a notification. The future waits while the queue is full, and
    /// dropping it then takes the notification back.
    pub fn notify<P: Encode>(&self, method: impl MethodName<P, NoReply>, params: P) -> Sending {
        self.send(method.as_name(), params, WhenFull::Wait, &|| Ok(()))
    }

    /// Sends a notification, or fails as overloaded if the queue is full.
    pub fn try_notify<P: Encode>(
        &self,
        method: impl MethodName<P, NoReply>,
        params: P,
    ) -> Result<()> {
        let head = Head::call(None, method.as_name());
        self.outbox()
            .send(head, params, WhenFull::Fail, &|| Ok(()))
            .map(drop)
    }

    /// Starts a batch of calls and notifications that leave as one message.
    pub fn batch(&self) -> Batch {
        Batch::new(self.clone())
    }

    /// Makes a stream for notifications, whose unread items count against this
    /// connection's bound.
    pub fn feed<T: Send + 'static>(&self) -> (Feeder<T>, Feed<T>) {
        crate::feed::new(&self.link)
    }

    /// Reserves an id for [`CallOptions::id`], for params or routing that need it.
    pub fn next_id(&self) -> i64 {
        self.link.next_call_number()
    }

    /// Restarts the timeout of the call `id`, because it has made progress.
    pub fn note_progress(&self, id: i64) {
        self.link.restart_timeout(id, |_| {});
    }

    /// Restarts the timeout of the call `id` with a new length, or with none.
    pub fn set_timeout(&self, id: i64, timeout: Option<Duration>) {
        self.link.restart_timeout(id, |length| *length = timeout);
    }

    /// Ends the call `id` with `error`, without a word to the peer.
    pub fn fail_call(&self, id: i64, error: Error) {
        self.link.resolve_call(id, Err(error));
    }

    /// Changes the dialect, as a handshake may. It holds from the next message on.
    pub fn set_dialect(&self, dialect: Dialect) {
        self.link.set_dialect(dialect);
    }

    /// The `T` attached to this connection.
    pub fn extension<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        lock(&self.link.extensions).get()
    }

    /// Attaches `value` to this connection, for its handlers to find.
    pub fn attach<T: Any + Send + Sync>(&self, value: T) {
        lock(&self.link.extensions).insert(value);
    }

    /// The connection's limits.
    pub fn limits(&self) -> &Limits {
        &self.link.config.limits
    }

    /// The executor that the connection runs on.
    pub fn runtime(&self) -> &Runtime {
        &self.link.runtime
    }

    /// The child process at the other end, if that is what it is.
    pub fn process(&self) -> Option<&Process> {
        self.link.process.get().map(|guard| &**guard)
    }

    /// How many of the peer's requests are running here.
    pub fn running_requests(&self) -> usize {
        self.link.running_requests()
    }

    /// Whether both handles belong to one connection.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.link, &other.link)
    }

    /// Fires when nothing more can arrive. Work without an end of its own, such
    /// as a subscription, stops then; other requests get the closing grace.
    pub fn input_ended(&self) -> &CancelToken {
        self.link.input_ended()
    }

    /// Whether no call can be answered any more.
    pub fn is_closed(&self) -> bool {
        self.input_ended().is_cancelled()
    }

    /// Waits until the connection is over, and gives the reason.
    pub async fn closed(&self) -> Error {
        self.link.closed().cancelled().await;
        self.link.close_reason().unwrap_or_else(closed_here)
    }

    /// Fails the waiting calls, cancels the running requests, writes what is
    /// queued, and waits until the transport and any child process are gone.
    pub async fn close(&self) {
        self.link.close(closed_here());
        if self.link.has_driver() {
            self.closed().await;
        }
        if let Some(process) = self.process() {
            process.wait().await;
        }
    }

    /// Where the reply to this handle's request goes.
    pub(crate) fn route(&self) -> &Arc<Outbox> {
        self.exchange.as_ref().unwrap_or(&self.link.outbox)
    }

    /// Where new messages go: to the exchange while it has a request open.
    pub(crate) fn outbox(&self) -> &Arc<Outbox> {
        let exchange = self
            .exchange
            .as_ref()
            .filter(|exchange| exchange.expects_more());
        exchange.unwrap_or(&self.link.outbox)
    }

    pub(crate) fn send(
        &self,
        method: &str,
        params: impl Encode,
        when_full: WhenFull,
        gate: &dyn Fn() -> Result<()>,
    ) -> Sending {
        let outbox = self.outbox();
        Sending::new(
            outbox,
            outbox.send(Head::call(None, method), params, when_full, gate),
        )
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer")
            .field("is_closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}

/// The future of a notification. It resolves when the message is in the queue.
#[must_use = "a notification that has to wait for room is taken back unless this is awaited"]
pub struct Sending(Result<Option<(Arc<Outbox>, Ticket)>>);

impl Sending {
    #[inline]
    pub(crate) fn new(outbox: &Arc<Outbox>, sent: Result<Option<Ticket>>) -> Self {
        Self(sent.map(|ticket| ticket.map(|ticket| (outbox.clone(), ticket))))
    }
}

/// A send that failed before it began.
impl From<Error> for Sending {
    fn from(error: Error) -> Self {
        Self(Err(error))
    }
}

impl Future for Sending {
    type Output = Result<()>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<()>> {
        let outcome = match &mut self.0 {
            Ok(Some((_, ticket))) => task::ready!(ticket.queued.poll_unpin(cx)),
            _ => Ok(Ok(())),
        };
        let sent = std::mem::replace(&mut self.0, Ok(None));
        Poll::Ready(sent.and_then(|_| outcome.unwrap_or_else(|_| Err(closed_here()))))
    }
}

impl Drop for Sending {
    #[inline]
    fn drop(&mut self) {
        if let Ok(Some((outbox, ticket))) = &self.0 {
            outbox.withdraw(ticket.number);
        }
    }
}

impl fmt::Debug for Sending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").finish_non_exhaustive()
    }
}
