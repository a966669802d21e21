use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::flag::Flag;
use crate::{Error, Fence, Key, LeaseChange, Result, Store, Write, Written};

/// The right to work on a record, which the store renews for as long as a clone lives.
///
/// End it with [`Write::release`] on the last write. If it is dropped instead,
/// or its process dies, it lapses and [`Store::orphans`] offers the record.
pub struct Lease {
    store: Store,
    held: Arc<Held>,
}

pub(crate) struct Held {
    pub(crate) key: Key,
    pub(crate) token: u64,
    pub(crate) lost: Flag,
    /// The holder is ending the lease itself, which is no loss.
    pub(crate) releasing: AtomicBool,
    handles: AtomicUsize,
    /// A retry can be recognised only while no later write has been sent.
    writing: futures_util::lock::Mutex<()>,
}

impl Store {
    /// Applies a write and takes the record's lease with it, from whoever holds
    /// it. Add [`Write::if_unleased()`] to leave a holder alone.
    pub async fn acquire(&self, mut write: Write) -> Result<(Lease, Written)> {
        write.check_size()?;
        // A lease that nothing can renew must not be stored.
        self.try_runtime()?;
        let token = self.next_stamp();
        write.lease = LeaseChange::Acquire {
            token,
            term: self.0.term,
        };
        let written = self.0.backend.write(&write).await?;
        let held = Arc::new(Held {
            key: write.key,
            token,
            lost: Flag::default(),
            releasing: AtomicBool::new(false),
            handles: AtomicUsize::new(1),
            writing: Default::default(),
        });
        self.enlist(|tables| {
            tables
                .leases
                .insert_unique(held.key.hash_code(), held.clone(), |h| h.key.hash_code());
        });
        Ok((
            Lease {
                store: self.clone(),
                held,
            },
            written,
        ))
    }
}

impl Lease {
    /// The record that the lease is on.
    pub fn key(&self) -> &Key {
        &self.held.key
    }

    /// Applies a write to the record if the lease still holds, and otherwise
    /// fails with [`Error::LeaseLost`].
    ///
    /// While the database is away this waits, and the write is applied once
    /// however often it had to be sent. If another writer takes the lease or
    /// the write deletes the record, one that was applied but not confirmed
    /// before the outage is reported as a lost lease.
    pub async fn write(&self, mut write: Write) -> Result<Written> {
        let (store, held) = (&self.store, &*self.held);
        write.check_size()?;
        if write.key != held.key {
            return Err(Error::Invalid(
                "a lease can write only to its own record".into(),
            ));
        }
        let _turn = held.writing.lock().await;
        write.fence = Some(Fence {
            token: held.token,
            stamp: store.next_stamp(),
        });
        let releasing = Releasing::begin(held, write.ends_lease());
        while !held.lost.is_raised() {
            match store.0.backend.write(&write).await {
                Err(Error::Unavailable(why)) => {
                    tracing::debug!(why, "waiting for the store");
                    held.lost.raised_before(store.tick()).await;
                }
                Err(Error::LeaseLost) => store.lose(held),
                Err(error) => return Err(error),
                Ok(written) => {
                    if write.ends_lease() {
                        store.0.local.forget(held);
                        releasing.succeed();
                    }
                    return Ok(written);
                }
            }
        }
        Err(Error::LeaseLost)
    }

    /// Whether the lease is known to have been taken away.
    pub fn is_lost(&self) -> bool {
        self.held.lost.is_raised()
    }

    /// Waits until the lease is taken away, by any replica. The holder's own
    /// release does not count.
    pub async fn lost(&self) {
        self.held.lost.raised().await;
    }
}

/// Sets [`Held::releasing`], and takes that back if the release fails or is dropped.
struct Releasing<'a>(Option<&'a Held>);

impl<'a> Releasing<'a> {
    fn begin(held: &'a Held, releases: bool) -> Self {
        Self((releases && !held.releasing.swap(true, SeqCst)).then_some(held))
    }

    fn succeed(mut self) {
        self.0 = None;
    }
}

impl Drop for Releasing<'_> {
    fn drop(&mut self) {
        if let Some(held) = self.0 {
            held.releasing.store(false, SeqCst);
        }
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        self.held.handles.fetch_add(1, Relaxed);
        Self {
            store: self.store.clone(),
            held: self.held.clone(),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.held.handles.fetch_sub(1, AcqRel) == 1 && !self.held.releasing.load(SeqCst) {
            self.store.0.local.forget(&self.held);
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("key", self.key())
            .field("lost", &self.is_lost())
            .finish()
    }
}
