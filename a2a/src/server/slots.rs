use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Result};

pub(super) type Slot = OwnedSemaphorePermit;

/// A limit on how much of something a server does at once.
#[derive(Debug)]
pub(super) struct Slots {
    free: Arc<Semaphore>,
    limit: u32,
    what: &'static str,
}

impl Slots {
    pub(super) fn new(limit: usize, what: &'static str) -> Self {
        // The most that a semaphore holds on a 32-bit target.
        let limit = limit.min(u32::MAX as usize >> 3) as u32;
        Self {
            free: Arc::new(Semaphore::new(limit as usize)),
            limit,
            what,
        }
    }

    pub(super) fn take(&self) -> Result<Slot> {
        let Self { limit, what, .. } = self;
        let slot = self.free.clone().try_acquire_owned();
        slot.map_err(|_| Error::overloaded(format!("the server is at its limit of {limit} {what}")))
    }

    /// Waits until none is taken, and lets none be taken meanwhile.
    pub(super) async fn idle(&self) {
        self.free.acquire_many(self.limit).await.ok();
    }
}
