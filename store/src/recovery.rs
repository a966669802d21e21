//! What happens to work when its process dies or shuts down.

use std::time::Duration;

use crate::store::TICKS_PER_TERM;
use crate::{Error, Lease, Record, Result, Store, Write, lock};

const CANDIDATES: usize = 64;

/// The records of one kind that nobody is working on though somebody should be.
/// Made by [`Store::orphans`].
#[derive(Debug)]
pub struct Orphans {
    store: Store,
    kind: String,
    candidates: std::vec::IntoIter<Record>,
    /// Ticks to let pass before the next claim.
    patience: u32,
}

impl Store {
    /// Offers each record of `kind` whose lease has lapsed or whose
    /// [`due_in`](Write::due_in) has passed, to one replica only.
    pub fn orphans(&self, kind: impl Into<String>) -> Orphans {
        Orphans {
            store: self.clone(),
            kind: kind.into(),
            candidates: Default::default(),
            patience: 0,
        }
    }

    /// Prepares for shutdown: ends every [`Orphans`], and waits up to `grace` for
    /// this store's leases to end. Those that remain are lost and their records
    /// fall due at once, for another replica to recover. Returns their number.
    ///
    /// Stop taking new work first. All clones of the store are drained.
    pub async fn drain(&self, grace: Duration) -> usize {
        let local = &self.0.local;
        local.draining.raise();
        let mut timer = std::pin::pin!(self.sleep(grace));
        loop {
            local.idle.lower();
            if lock(&local.tables).leases.is_empty() {
                return 0;
            }
            if !local.idle.raised_before(&mut timer).await {
                break;
            }
        }
        let _alone = self.0.renewing.lock().await;
        let unfinished = self.held();
        unfinished.iter().for_each(|held| self.lose(held));
        let names: Vec<_> = unfinished
            .iter()
            .map(|held| (held.key.clone(), held.token))
            .collect();
        if let Err(error) = self.0.backend.renew(&names, Duration::ZERO).await {
            tracing::warn!(%error, "could not hand over leases; they will lapse");
        }
        unfinished.len()
    }

    /// Whether [`drain`](Self::drain) has been called.
    pub fn is_draining(&self) -> bool {
        self.0.local.draining.is_raised()
    }
}

impl Orphans {
    /// Waits for an orphan and takes its lease. Returns `None` once the store drains.
    ///
    /// If this future is dropped while it claims a record, that record is
    /// offered again a lease term later.
    pub async fn next(&mut self) -> Option<(Record, Lease)> {
        while !self.store.is_draining() {
            match self.claim().await {
                Ok(Some(orphan)) => return Some(orphan),
                Ok(None) => {}
                Err(error) => {
                    tracing::warn!(%error, kind = self.kind, "could not look for orphans");
                    // Nobody could renew during an outage: give healthy holders time to.
                    self.candidates = Default::default();
                    self.patience = TICKS_PER_TERM;
                }
            }
            self.store
                .0
                .local
                .draining
                .raised_before(self.store.tick())
                .await;
        }
        None
    }

    async fn claim(&mut self) -> Result<Option<(Record, Lease)>> {
        if let Some(orphan) = self.claim_candidate().await? {
            return Ok(Some(orphan));
        }
        let due = self.store.0.backend.due(&self.kind, CANDIDATES).await?;
        if self.patience > 0 {
            self.patience -= 1;
            return Ok(None);
        }
        self.candidates = due.into_iter();
        self.claim_candidate().await
    }

    async fn claim_candidate(&mut self) -> Result<Option<(Record, Lease)>> {
        for mut record in &mut self.candidates {
            // Our own lease lapses if this process was suspended, yet its work is alive.
            if self.store.0.local.suspect(&record.key) {
                continue;
            }
            let claim = Write::update(record.key.clone())
                .if_version(record.version)
                .if_unleased();
            match self.store.acquire(claim).await {
                Ok((lease, written)) => {
                    record.version = written.version;
                    record.leased = true;
                    return Ok(Some((record, lease)));
                }
                Err(Error::Conflict | Error::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
