//! Tasks and timers, on tokio or on any other executor.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, Either, poll_fn, select};

use crate::link::watchdog;
use crate::{Error, Result};

/// What Tieline needs of an executor other than tokio.
pub trait Executor: Send + Sync + 'static {
    /// Runs `task` in the background.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Waits for `duration`.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// The time on the clock that [`sleep`](Self::sleep) uses.
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// Whether another task can run while one blocks its thread.
    fn is_parallel(&self) -> bool {
        true
    }
}

/// A handle to an executor.
#[derive(Clone)]
pub struct Runtime(Kind);

#[derive(Clone)]
enum Kind {
    #[cfg(feature = "tokio")]
    Tokio(tokio::runtime::Handle),
    Other(Arc<dyn Executor>),
}

impl Runtime {
    /// Uses `executor`.
    pub fn new(executor: impl Executor) -> Self {
        Self(Kind::Other(Arc::new(executor)))
    }

    /// The tokio runtime that the caller is in.
    pub fn current() -> Result<Self> {
        #[cfg(feature = "tokio")]
        if let Ok(handle) = tokio::runtime::Handle::try_current() {
            return Ok(Self(Kind::Tokio(handle)));
        }
        Err(Error::internal(
            "no executor: run inside tokio with the `tokio` feature on, or pass a `Runtime`",
        ))
    }

    /// Runs `task` in the background.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.executor().spawn(Box::pin(task));
    }

    /// Runs a task that holds users' code. If that blocks its thread, another
    /// thread takes over the waiting for I/O and timers, as it does for a handler.
    pub fn spawn_watched(&self, task: impl Future<Output = ()> + Send + 'static) {
        if !self.is_parallel() {
            return self.spawn(task);
        }
        let (runtime, mut task) = (Arc::new(self.clone()), Box::pin(task));
        self.spawn(poll_fn(move |cx| {
            let _watch = watchdog::watch(&runtime);
            task.as_mut().poll(cx)
        }));
    }

    /// Waits for `duration`.
    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.executor().sleep(duration)
    }

    /// Gives the output of `work`, or `None` if `duration` passes first.
    pub async fn timeout<T>(&self, duration: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), self.sleep(duration)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// The time on the executor's clock.
    pub fn now(&self) -> Instant {
        self.executor().now()
    }

    pub(crate) fn is_parallel(&self) -> bool {
        self.executor().is_parallel()
    }

    fn executor(&self) -> &dyn Executor {
        match &self.0 {
            #[cfg(feature = "tokio")]
            Kind::Tokio(handle) => handle,
            Kind::Other(executor) => &**executor,
        }
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").finish_non_exhaustive()
    }
}

#[cfg(feature = "tokio")]
impl Executor for tokio::runtime::Handle {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        Self::spawn(self, task);
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let _entered = self.enter();
        Box::pin(tokio::time::sleep(duration))
    }

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn is_parallel(&self) -> bool {
        self.metrics().num_workers() > 1
    }
}
