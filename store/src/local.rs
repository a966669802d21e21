//! Who in this process holds a lease or waits for a change.

use std::fmt;
use std::sync::{Arc, Mutex};

use hashbrown::HashTable;

use crate::flag::Flag;
use crate::lease::Held;
use crate::{Key, Write, lock};

#[derive(Default)]
pub(crate) struct Local {
    pub(crate) tables: Mutex<Tables>,
    /// Raised when there are suspects.
    pub(crate) alarm: Flag,
    pub(crate) draining: Flag,
    /// Raised when the last lease ends during a drain.
    pub(crate) idle: Flag,
}

#[derive(Default)]
pub(crate) struct Tables {
    /// A key appears twice while a lease that was taken over has yet to notice.
    pub(crate) leases: HashTable<Arc<Held>>,
    pub(crate) watchers: HashTable<(Key, Arc<Flag>)>,
    /// Leases that may be lost, by token, for the keeper to check.
    pub(crate) suspects: foldhash::HashMap<u64, Arc<Held>>,
    pub(crate) has_keeper: bool,
}

impl Tables {
    pub(crate) fn wake_all(&self) {
        self.watchers.iter().for_each(|(_, flag)| flag.raise());
    }
}

impl Local {
    /// Stops renewing a lease.
    pub(crate) fn forget(&self, held: &Held) {
        let mut tables = lock(&self.tables);
        if let Ok(entry) = tables
            .leases
            .find_entry(held.key.hash_code(), |h| h.token == held.token)
        {
            entry.remove();
        }
        if tables.leases.is_empty() && self.draining.is_raised() {
            self.idle.raise();
        }
    }

    /// Has the keeper check the leases on `key`, and says whether there are any.
    pub(crate) fn suspect(&self, key: &Key) -> bool {
        let Tables {
            leases, suspects, ..
        } = &mut *lock(&self.tables);
        let mut found = false;
        for held in leases
            .iter_hash(key.hash_code())
            .filter(|held| held.key == *key)
        {
            suspects.insert(held.token, held.clone());
            found = true;
        }
        if found {
            self.alarm.raise();
        }
        found
    }
}

/// How a [`Backend`](crate::Backend) tells its store that records have changed.
///
/// A hint only makes the store look sooner. One too many costs a read, and a
/// missed one costs at most a lease term.
#[derive(Clone, Default)]
pub struct Hints(pub(crate) Arc<Local>);

impl Hints {
    /// A write was applied.
    pub fn written(&self, write: &Write) {
        self.changed(&write.key, write.revokes());
    }

    /// A record changed or went. `revoked` says that its lease may have been
    /// taken from its holder.
    pub fn changed(&self, key: &Key, revoked: bool) {
        for (watched, flag) in lock(&self.0.tables).watchers.iter_hash(key.hash_code()) {
            if watched == key {
                flag.raise();
            }
        }
        if revoked {
            self.0.suspect(key);
        }
    }

    /// Any record may have changed in any way.
    pub fn anything(&self) {
        let tables = &mut *lock(&self.0.tables);
        tables.wake_all();
        tables
            .suspects
            .extend(tables.leases.iter().map(|held| (held.token, held.clone())));
        self.0.alarm.raise();
    }
}

impl fmt::Debug for Hints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hints").finish_non_exhaustive()
    }
}
