//! The settings that connections are opened with.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use serde_json::json;

use crate::link::{Driver, Form, Link};
use crate::{
    Dialect, Error, Extensions, Limits, Peer, Result, Runtime, Service, Transport, unwind,
};

/// Which way a frame went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer.
    Received,
    /// To the peer.
    Sent,
}

/// A function that sees every frame, in the order of the wire. It must be
/// quick, and must not use the connection. Frames may hold credentials.
#[derive(Clone)]
pub struct Tap(Arc<TapFn>);

type TapFn = dyn Fn(Direction, &str) + Send + Sync;

impl<F: Fn(Direction, &str) + Send + Sync + 'static> From<F> for Tap {
    fn from(look: F) -> Self {
        Self(Arc::new(look))
    }
}

impl Tap {
    /// Shows the tap a frame that does not pass through a connection.
    pub fn show(&self, direction: Direction, frame: &[u8]) {
        let _ = unwind::catch(|| (self.0)(direction, &String::from_utf8_lossy(frame)));
    }
}

impl fmt::Debug for Tap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tap").finish_non_exhaustive()
    }
}

/// Opens connections, as a client, a server or both. Clones share the budget
/// for [running bytes](field@Limits::running_bytes).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Endpoint(Arc<Config>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub(crate) dialect: Dialect,
    pub(crate) limits: Limits,
    pub(crate) extensions: Extensions,
    pub(crate) running_bytes: Arc<AtomicUsize>,
    tap: Option<Tap>,
    runtime: Option<Runtime>,
}

impl Endpoint {
    /// Plain JSON-RPC with the default limits, on the current tokio runtime.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the protocol's dialect.
    pub fn dialect(self, dialect: Dialect) -> Self {
        self.change(|config| config.dialect = dialect)
    }

    /// Sets the limits.
    pub fn limits(self, limits: Limits) -> Self {
        self.change(|config| config.limits = limits)
    }

    /// Shows every frame to a [`Tap`]: a closure `|direction: Direction, frame: &str|`.
    pub fn tap(self, tap: impl Into<Tap>) -> Self {
        self.change(|config| config.tap = Some(tap.into()))
    }

    /// Runs connections on `runtime`.
    pub fn runtime(self, runtime: Runtime) -> Self {
        self.change(|config| config.runtime = Some(runtime))
    }

    /// Attaches `value` to every connection, for handlers to find.
    pub fn extension<T: Any + Send + Sync>(self, value: T) -> Self {
        self.change(|config| config.extensions.insert(value))
    }

    /// The limits.
    pub fn get_limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The tap, if one was set.
    pub fn get_tap(&self) -> Option<&Tap> {
        self.0.tap.as_ref()
    }

    /// The runtime that was set, or else the current one.
    pub fn get_runtime(&self) -> Result<Runtime> {
        self.0.runtime.clone().map_or_else(Runtime::current, Ok)
    }

    /// Opens a connection that runs in the background, where `service` answers
    /// the peer. It closes when the handle and its clones are dropped.
    pub fn connect(&self, transport: Transport, service: impl Service) -> Result<Peer> {
        self.start(transport, Box::new(service)).map(Peer::owning)
    }

    /// Serves a connection until it ends. Dropping the future closes it.
    pub async fn serve(&self, transport: Transport, service: impl Service) -> Result<()> {
        let reason = self.connect(transport, service)?.closed().await;
        match reason.cause::<Error>() {
            Some(cause) if !is_departure(cause) => Err(reason),
            _ => Ok(()),
        }
    }

    fn start(&self, transport: Transport, service: Box<dyn Service>) -> Result<Arc<Link>> {
        let link = self.link(transport.form())?;
        let (input, output) = transport.open(&link);
        Driver::start(&link, service, input, output);
        Ok(link)
    }

    pub(crate) fn link(&self, form: Form) -> Result<Arc<Link>> {
        Ok(Link::new(self.0.clone(), self.get_runtime()?, form))
    }

    fn change(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

/// A peer that leaves without reading its replies is no failure of the server.
fn is_departure(cause: &Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
    let io = cause.cause::<std::io::Error>();
    io.is_some_and(|error| matches!(error.kind(), BrokenPipe | ConnectionReset))
}

impl Config {
    #[inline]
    pub(crate) fn has_tap(&self) -> bool {
        self.tap.is_some()
    }

    #[inline]
    pub(crate) fn tap(&self, direction: Direction, frame: &[u8]) {
        if let Some(tap) = &self.tap {
            tap.show(direction, frame);
        }
    }

    pub(crate) fn queue_full(&self) -> Error {
        let limit = self.limits.queued_bytes;
        Error::overloaded(format_args!(
            "the connection's queue is at its limit of {limit} bytes"
        ))
        .with_data(json!({ "limit": "queued_bytes", "value": limit }))
    }

    pub(crate) fn busy(&self) -> Error {
        let Limits {
            running_requests,
            running_bytes,
            queued_bytes,
            ..
        } = self.limits;
        Error::overloaded(format_args!(
            "the limit is {running_requests} running requests, {running_bytes} bytes in them \
             and {queued_bytes} bytes queued"
        ))
    }
}
