use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Waker};

use futures_util::future::{Either, select};

use crate::lock;

/// A boolean that tasks can wait for, on any executor.
#[derive(Debug, Default)]
pub(crate) struct Flag {
    raised: AtomicBool,
    waiters: Mutex<Vec<Waker>>,
}

impl Flag {
    pub(crate) fn raise(&self) {
        if !self.raised.swap(true, SeqCst) {
            let waiters = std::mem::take(&mut *lock(&self.waiters));
            waiters.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn lower(&self) {
        self.raised.store(false, SeqCst);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.raised.load(SeqCst)
    }

    pub(crate) fn raised(&self) -> impl Future<Output = ()> + Unpin {
        poll_fn(|cx| {
            let mut waiters = lock(&self.waiters);
            if self.is_raised() {
                return Poll::Ready(());
            }
            if !waiters.iter().any(|waiter| waiter.will_wake(cx.waker())) {
                waiters.push(cx.waker().clone());
            }
            Poll::Pending
        })
    }

    /// Waits for the flag or for `timer`, and says whether it was the flag. The
    /// timer wins a tie, so that a busy flag cannot starve it.
    pub(crate) async fn raised_before(&self, timer: impl Future<Output = ()>) -> bool {
        matches!(select(pin!(timer), self.raised()).await, Either::Right(_))
    }
}
