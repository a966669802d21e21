//! The one cancellation token.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};

use futures_util::future::{Either, select};
use slab::Slab;

use crate::unwind::lock;

/// Tells work to stop. Clones share one state, which changes only once.
#[derive(Clone, Default)]
pub struct CancelToken(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_cancelled: AtomicBool,
    waiters: Mutex<Slab<Waiter>>,
    parent: Mutex<Option<Cancelled>>,
}

enum Waiter {
    Task(Waker),
    Child(Weak<Shared>),
}

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// A token that is cancelled with this one, and can also be cancelled alone.
    #[must_use]
    pub fn child(&self) -> Self {
        let child = Self::new();
        let mut parent = self.cancelled();
        if parent.register(Waiter::Child(Arc::downgrade(&child.0))) {
            *lock(&child.0.parent) = Some(parent);
        } else {
            child.cancel();
        }
        child
    }

    /// Cancels the token and its children.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Release);
        let waiters = std::mem::take(&mut *lock(&self.0.waiters));
        for (_, waiter) in waiters {
            match waiter {
                Waiter::Task(waker) => waker.wake(),
                Waiter::Child(child) => child.upgrade().into_iter().for_each(|c| Self(c).cancel()),
            }
        }
    }

    /// Whether the token has been cancelled.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Acquire)
    }

    /// Waits until the token is cancelled.
    pub fn cancelled(&self) -> Cancelled {
        Cancelled {
            token: self.clone(),
            key: None,
        }
    }

    /// Gives the output of `work`, or drops it and gives `None` on a cancel.
    pub async fn run_until_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match select(self.cancelled(), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((output, _)) => Some(output),
        }
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CancelToken")
            .field(&self.is_cancelled())
            .finish()
    }
}

/// The future of [`CancelToken::cancelled`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Cancelled {
    token: CancelToken,
    key: Option<usize>,
}

impl Cancelled {
    /// Gives `false` if the token is already cancelled.
    fn register(&mut self, waiter: Waiter) -> bool {
        let mut waiters = lock(&self.token.0.waiters);
        if self.token.is_cancelled() {
            return false;
        }
        match self.key {
            Some(key) => waiters[key] = waiter,
            None => self.key = Some(waiters.insert(waiter)),
        }
        true
    }
}

impl Future for Cancelled {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.register(Waiter::Task(cx.waker().clone())) {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }
}

impl Drop for Cancelled {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            let waiter = lock(&self.token.0.waiters).try_remove(key);
            drop(waiter);
        }
    }
}
