use std::fmt;
use std::time::Duration;

use async_trait::async_trait;

use crate::{Events, Hints, Key, Page, Query, Result, Write, Written};

/// Where a [`Store`](crate::Store) keeps its records.
///
/// Each method is atomic, sees every write that has returned, and treats an
/// expired record as absent. All times are read from one clock that every
/// writer shares. A method that cannot finish in good time fails as
/// [`Unavailable`](crate::Error::Unavailable).
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Receives the means to report changes, once, before any other call.
    fn attach(&self, hints: Hints);

    /// Whether other processes can reach the same records.
    fn is_shared(&self) -> bool;

    /// Reads a record.
    async fn get(&self, key: &Key) -> Result<Option<Record>>;

    /// Applies a write whole or not at all, and reports it to [`Hints::written`]
    /// even if this future is dropped. The fence is checked first.
    async fn write(&self, write: &Write) -> Result<Written>;

    /// Reads the events that follow the first `after`, or the oldest that are
    /// kept: at least one if there is any, and no more once [`Tail::is_full`].
    async fn read(&self, key: &Key, after: u64) -> Result<Tail>;

    /// Reads a page of the records that have a rank, without reading the rest.
    async fn list(&self, query: &Query) -> Result<Page>;

    /// Makes each record that still has the given token due after `term`, even
    /// if its lease had lapsed. Versions do not change. Says which still had it.
    async fn renew(&self, leases: &[(Key, u64)], term: Duration) -> Result<Vec<bool>>;

    /// Reads up to `limit` records of a kind that are due, of any owner, longest due first.
    async fn due(&self, kind: &str, limit: usize) -> Result<Vec<Record>>;
}

/// A record as it was when it was read.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its name.
    pub key: Key,
    /// 1 when created, and one more with each write.
    pub version: u64,
    /// The caller's data.
    pub value: Vec<u8>,
    /// See [`Write::group()`]. Empty unless set.
    pub group: String,
    /// See [`Write::state()`]. 0 unless set.
    pub state: u8,
    /// See [`Write::rank()`].
    pub rank: Option<i64>,
    /// How many events have ever been appended to its log.
    pub log_len: u64,
    /// See [`Write::finished()`].
    pub finished: bool,
    /// Whether somebody holds a lease that has not lapsed.
    pub leased: bool,
}

impl Record {
    /// An empty record, for a back end to fill in.
    pub fn new(key: Key, version: u64) -> Self {
        Self {
            key,
            version,
            value: Vec::new(),
            group: String::new(),
            state: 0,
            rank: None,
            log_len: 0,
            finished: false,
            leased: false,
        }
    }
}

impl fmt::Debug for Record {
    // Values may hold credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("key", &self.key)
            .field("version", &self.version)
            .field("state", &self.state)
            .field("rank", &self.rank)
            .field("log_len", &self.log_len)
            .field("finished", &self.finished)
            .field("leased", &self.leased)
            .finish_non_exhaustive()
    }
}

/// A stretch of a log, and the state of its record at that moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tail {
    /// How many events precede these.
    pub start: u64,
    /// The events. There may be more: compare [`end`](Self::end) with `log_len`.
    pub events: Events,
    /// How many events have ever been appended.
    pub log_len: u64,
    /// Whether the record is finished.
    pub finished: bool,
}

impl Tail {
    /// A read stops at the end of the write that takes it past this many bytes.
    pub const FULL_BYTES: usize = 256 << 10;

    /// An empty stretch, for a back end to fill with [`add`](Self::add).
    pub fn new(start: u64, log_len: u64, finished: bool) -> Self {
        Self {
            start,
            events: Events::new(),
            log_len,
            finished,
        }
    }

    /// Adds the next stored batch, which ends at position `end`, leaving out any
    /// of its events that precede this stretch.
    pub fn add(&mut self, end: u64, batch: &Events) {
        let wanted = end.saturating_sub(self.end());
        let skip = (batch.len() as u64).saturating_sub(wanted);
        self.events.extend_from(batch, skip as usize);
    }

    /// Whether a back end should stop adding.
    pub fn is_full(&self) -> bool {
        self.events.bytes() >= Self::FULL_BYTES
    }

    /// The position after these events, from which to read on.
    pub fn end(&self) -> u64 {
        self.start + self.events.len() as u64
    }
}
