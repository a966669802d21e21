//! The back end that keeps records in this process, within a bound.

mod index;
mod log;
mod records;

use std::fmt;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;
#[cfg(not(feature = "tokio"))]
use std::time::Instant;

use async_trait::async_trait;
// It follows a paused clock in tests, as the store's timers do.
#[cfg(feature = "tokio")]
use tokio::time::Instant;

use self::records::Records;
use crate::head::{Time, millis};
use crate::{Backend, Hints, Key, Page, Query, Record, Result, Tail, Write, Written, lock};

/// Keeps records in this process, within a bound.
///
/// To make room it evicts finished records, those written longest ago first,
/// and never a live one. New records are refused once live ones take seven
/// eighths of the bytes, so that work under way has room to go on.
pub struct Memory {
    records: Mutex<Records>,
    hints: OnceLock<Hints>,
    epoch: Instant,
}

impl Memory {
    /// An empty back end of at most 256 MiB.
    pub fn new() -> Self {
        Self {
            records: Mutex::new(Records::new(256 << 20)),
            hints: OnceLock::new(),
            epoch: Instant::now(),
        }
    }

    /// Sets the bound on memory, which counts indexes and allocator overhead too.
    #[must_use]
    pub fn max_bytes(self, bytes: usize) -> Self {
        lock(&self.records).max_bytes = bytes;
        self
    }

    /// Also bounds the number of records, of all kinds together.
    #[must_use]
    pub fn max_records(self, count: usize) -> Self {
        lock(&self.records).max_records = count.min(records::MOST);
        self
    }

    /// The records that have not expired, and the time.
    fn current(&self) -> (MutexGuard<'_, Records>, Time) {
        let now = self.epoch.elapsed().as_millis() as Time;
        let mut records = lock(&self.records);
        records.expire(now);
        (records, now)
    }
}

#[async_trait]
impl Backend for Memory {
    fn attach(&self, hints: Hints) {
        self.hints.get_or_init(|| hints);
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        let (records, now) = self.current();
        Ok(records.get(key, now))
    }

    async fn write(&self, write: &Write) -> Result<Written> {
        let (mut records, now) = self.current();
        let written = records.write(write, now)?;
        drop(records);
        if let Some(hints) = self.hints.get() {
            hints.written(write);
        }
        Ok(written)
    }

    async fn read(&self, key: &Key, after: u64) -> Result<Tail> {
        self.current().0.read(key, after)
    }

    async fn list(&self, query: &Query) -> Result<Page> {
        let (records, now) = self.current();
        Ok(records.list(query, now))
    }

    async fn renew(&self, leases: &[(Key, u64)], term: Duration) -> Result<Vec<bool>> {
        let (mut records, now) = self.current();
        let until = now + millis(term);
        Ok(leases
            .iter()
            .map(|(key, token)| records.renew(key, *token, until))
            .collect())
    }

    async fn due(&self, kind: &str, limit: usize) -> Result<Vec<Record>> {
        let (records, now) = self.current();
        Ok(records.due(kind, limit, now))
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").finish_non_exhaustive()
    }
}

/// What an allocation of `len` bytes takes from a typical allocator.
fn heap(len: usize) -> usize {
    if len == 0 {
        0
    } else {
        (len + 8).next_multiple_of(16).max(32)
    }
}
