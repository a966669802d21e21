//! Moves requests that arrive together through each stage together.
//!
//! One request runs more code, the kernel's included, than a core's caches hold. If each
//! lets the others catch up between reading, handling and writing, a stage's code is loaded
//! once for all of them, which saves a good part of their time. There is no timer: a
//! request waits only for work that is ready now.

use std::future::poll_fn;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

/// Waiting alone is wasted, so after this many requests without company only one in as many tries.
const PATIENCE: u32 = 32;

#[derive(Default)]
pub(super) struct Cohort {
    arrivals: AtomicU32,
    last_in_company: AtomicU32,
}

impl Cohort {
    /// Lets other requests be read, and says whether any was.
    pub(super) async fn gather(&self) -> bool {
        let number = self.arrivals.fetch_add(1, Relaxed).wrapping_add(1);
        let alone_for = number.wrapping_sub(self.last_in_company.load(Relaxed));
        if alone_for > PATIENCE && !alone_for.is_multiple_of(PATIENCE) {
            return false;
        }
        step_aside().await;
        let latest = self.arrivals.load(Relaxed);
        if latest != number {
            self.last_in_company.store(latest, Relaxed);
        }
        // The last of a cohort sees nobody behind it.
        self.last_in_company.load(Relaxed) == latest
    }
}

/// Goes to the back of the executor's queue. tokio's `yield_now` would poll for I/O as well.
pub(super) async fn step_aside() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn lone_requests_seldom_wait_and_a_crowd_is_noticed_again() {
        let cohort = Cohort::default();
        let waits = |_: &u32| cohort.gather().now_or_never().is_none();
        assert_eq!((0..PATIENCE).filter(waits).count(), PATIENCE as usize);
        assert_eq!((0..10 * PATIENCE).filter(waits).count(), 10);

        let crowd = || join_all((0..8).map(|_| cohort.gather()));
        for _ in 0..PATIENCE {
            waits(&0);
            crowd().await;
        }
        assert_eq!(crowd().await, [true; 8]);
    }
}
