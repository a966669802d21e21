//! The one background task of a store. It renews every lease, and makes up for
//! missed hints. It runs only while there are leases or watchers.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::lease::Held;
use crate::local::Tables;
use crate::store::TICKS_PER_TERM;
use crate::{Result, Store, lock};

const TICKS_PER_RENEWAL: u32 = 3;
const LEASES_PER_CALL: usize = 1000;

impl Store {
    /// Adds a lease or a watcher, and sees that the keeper runs.
    pub(crate) fn enlist(&self, add: impl FnOnce(&mut Tables)) {
        let mut tables = lock(&self.0.local.tables);
        add(&mut tables);
        if !std::mem::replace(&mut tables.has_keeper, true) {
            drop(tables);
            let keeper = Keeper {
                store: self.clone(),
                retired: false,
            };
            self.runtime().spawn(keeper.run());
        }
    }

    pub(crate) fn held(&self) -> Vec<Arc<Held>> {
        lock(&self.0.local.tables).leases.iter().cloned().collect()
    }

    /// Extends leases to `term` from now, and tells the holders of those that are gone.
    pub(crate) async fn renew(&self, leases: &[Arc<Held>], term: Duration) -> Result<()> {
        // Two renewals could lock the same rows in different orders.
        let _alone = self.0.renewing.lock().await;
        for leases in leases.chunks(LEASES_PER_CALL) {
            let live: Vec<_> = leases
                .iter()
                .filter(|held| !held.lost.is_raised())
                .collect();
            let names: Vec<_> = live
                .iter()
                .map(|held| (held.key.clone(), held.token))
                .collect();
            let kept = self.0.backend.renew(&names, term).await?;
            for (held, kept) in live.into_iter().zip(kept) {
                if !kept && !held.releasing.load(SeqCst) {
                    self.lose(held);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn lose(&self, held: &Held) {
        held.lost.raise();
        self.0.local.forget(held);
    }
}

struct Keeper {
    store: Store,
    retired: bool,
}

impl Keeper {
    async fn run(mut self) {
        let store = self.store.clone();
        let (local, term) = (&store.0.local, store.0.term);
        let mut unrenewed_ticks = 0;
        for tick in (1..=TICKS_PER_TERM).cycle() {
            let mut timer = std::pin::pin!(store.tick());
            while local.alarm.raised_before(&mut timer).await {
                local.alarm.lower();
                let suspects = std::mem::take(&mut lock(&local.tables).suspects);
                let suspects: Vec<_> = suspects.into_values().collect();
                if store.renew(&suspects, term).await.is_err() {
                    unrenewed_ticks = TICKS_PER_RENEWAL;
                }
            }
            if self.retire_if_unneeded() {
                return;
            }
            if tick == TICKS_PER_TERM {
                lock(&local.tables).wake_all();
            }
            unrenewed_ticks += 1;
            if unrenewed_ticks >= TICKS_PER_RENEWAL {
                match store.renew(&store.held(), term).await {
                    Ok(()) => unrenewed_ticks = 0,
                    Err(error) => tracing::warn!(%error, "could not renew leases"),
                }
            }
        }
    }

    fn retire_if_unneeded(&mut self) -> bool {
        let mut tables = lock(&self.store.0.local.tables);
        self.retired = tables.leases.is_empty() && tables.watchers.is_empty();
        if self.retired {
            *tables = Tables::default();
        }
        self.retired
    }
}

impl Drop for Keeper {
    // The store may outlive the runtime that ran this task.
    fn drop(&mut self) {
        if !self.retired {
            lock(&self.store.0.local.tables).has_keeper = false;
        }
    }
}
