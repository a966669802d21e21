use std::fmt;
use std::time::Duration;

use crate::{Error, Events, Key, Result};

/// One atomic change to a record and its log. What it does not set stays as it is.
///
/// Callers use the methods; the fields are public for back ends to read.
#[derive(Clone)]
#[must_use]
#[non_exhaustive]
pub struct Write {
    /// The record to change.
    pub key: Key,
    /// What must be stored for the write to apply.
    pub expect: Expect,
    /// Whether a lease that has not lapsed makes the write a conflict.
    pub if_unleased: bool,
    /// Whether a finished record makes the write a conflict.
    pub if_unfinished: bool,
    /// The lease that the writer claims to hold.
    pub fence: Option<Fence>,
    /// The new value.
    pub value: Option<Vec<u8>>,
    /// The new group.
    pub group: Option<String>,
    /// The new state.
    pub state: Option<u8>,
    /// The new rank.
    pub rank: Option<i64>,
    /// Whether the record is now finished.
    pub finished: Option<bool>,
    /// When the record now expires.
    pub expiry: Expiry,
    /// What happens to the lease.
    pub lease: LeaseChange,
    /// The events to append.
    pub events: Events,
    /// How many of the newest events to keep.
    pub keep_last: Option<u64>,
    /// Whether to remove the record and its log.
    pub delete: bool,
}

/// What a [`Write`] needs to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// Anything: a missing record is created.
    Any,
    /// No record, or else [`Error::Conflict`].
    Absent,
    /// A record, or else [`Error::NotFound`].
    Present,
    /// A record as for `Present`, at this version or else [`Error::Conflict`].
    Version(u64),
}

/// What a [`Write`] does to a record's expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// Leaves it alone. A new record never expires.
    Keep,
    /// Removes it.
    Never,
    /// Sets it this far ahead on the back end's clock.
    In(Duration),
}

/// What a [`Write`] does to a record's lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseChange {
    /// Leaves it alone.
    Keep,
    /// No holder, and never due.
    Release,
    /// No holder, and due after this long.
    DueIn(Duration),
    /// A new holder. The record's stamp becomes `token`.
    Acquire {
        /// Names the holder; above 0 and below 2⁶³.
        token: u64,
        /// How long until the record is due, unless the lease is renewed.
        term: Duration,
    },
}

/// Proof that a write comes from the holder of a lease.
///
/// If the record's stamp equals `stamp`, this very write was applied before: it
/// succeeds and changes nothing. Otherwise it needs the record's token to equal
/// `token` and its stamp to be lower, and it sets the stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fence {
    /// The token with which the lease was acquired.
    pub token: u64,
    /// Rises with each write under the lease; below 2⁶³.
    pub stamp: u64,
}

/// Where a [`Write`] left its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The record's version.
    pub version: u64,
    /// How many events have ever been appended to its log.
    pub log_len: u64,
}

impl Written {
    /// For a back end to report a write.
    pub fn new(version: u64, log_len: u64) -> Self {
        Self { version, log_len }
    }
}

impl Write {
    /// The most bytes of value, group and events in one write.
    pub const MAX_BYTES: usize = 256 << 20;

    /// Creates a record. Fails with [`Error::Conflict`] if it exists.
    pub fn create(key: Key) -> Self {
        Self::new(key, Expect::Absent)
    }

    /// Changes a record. Fails with [`Error::NotFound`] if there is none.
    pub fn update(key: Key) -> Self {
        Self::new(key, Expect::Present)
    }

    /// Changes a record, which is created if need be.
    pub fn upsert(key: Key) -> Self {
        Self::new(key, Expect::Any)
    }

    fn new(key: Key, expect: Expect) -> Self {
        Self {
            key,
            expect,
            if_unleased: false,
            if_unfinished: false,
            fence: None,
            value: None,
            group: None,
            state: None,
            rank: None,
            finished: None,
            expiry: Expiry::Keep,
            lease: LeaseChange::Keep,
            events: Events::new(),
            keep_last: None,
            delete: false,
        }
    }

    /// Fails with [`Error::Conflict`] unless the record is at `version`.
    pub fn if_version(mut self, version: u64) -> Self {
        self.expect = Expect::Version(version);
        self
    }

    /// Fails with [`Error::Conflict`] while anyone holds a lease that has not lapsed.
    pub fn if_unleased(mut self) -> Self {
        self.if_unleased = true;
        self
    }

    /// Fails with [`Error::Conflict`] if the record is finished. Unlike a
    /// version, this cannot keep losing to a busy writer.
    pub fn if_unfinished(mut self) -> Self {
        self.if_unfinished = true;
        self
    }

    /// Replaces the value.
    pub fn value(mut self, value: impl Into<Vec<u8>>) -> Self {
        self.value = Some(value.into());
        self
    }

    /// Sets the group, by which a listing can filter.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.group = Some(group.into());
        self
    }

    /// Sets the state, by which a listing can filter. The numbers are the caller's.
    pub fn state(mut self, state: u8) -> Self {
        self.state = Some(state);
        self
    }

    /// Sets the place in listings, highest first; usually a timestamp. A record
    /// is listed only once it has a rank.
    pub fn rank(mut self, rank: i64) -> Self {
        self.rank = Some(rank);
        self
    }

    /// Says whether the work is over. Followers of a finished record end, and a
    /// back end that is short of room may evict it.
    pub fn finished(mut self, finished: bool) -> Self {
        self.finished = Some(finished);
        self
    }

    /// Has the record and its log vanish after `delay`, finished or not.
    pub fn expire_in(mut self, delay: Duration) -> Self {
        self.expiry = Expiry::In(delay);
        self
    }

    /// Removes the expiry.
    pub fn never_expire(mut self) -> Self {
        self.expiry = Expiry::Never;
        self
    }

    /// Appends an event to the log.
    pub fn event(mut self, event: &[u8]) -> Self {
        self.events.push(event);
        self
    }

    /// Appends events to the log.
    pub fn events(mut self, events: Events) -> Self {
        if self.events.is_empty() {
            self.events = events;
        } else {
            self.events.extend_from(&events, 0);
        }
        self
    }

    /// Drops all but the newest `count` events. Positions do not shift.
    pub fn keep_last(mut self, count: u64) -> Self {
        self.keep_last = Some(count);
        self
    }

    /// Ends the lease, whoever holds it, and cancels a [`due_in`](Self::due_in).
    pub fn release(mut self) -> Self {
        self.lease = LeaseChange::Release;
        self
    }

    /// Ends the lease, and has [`Store::orphans`](crate::Store::orphans) offer the
    /// record after `delay`.
    pub fn due_in(mut self, delay: Duration) -> Self {
        self.lease = LeaseChange::DueIn(delay);
        self
    }

    /// Removes the record and its log, if the conditions hold.
    pub fn delete(mut self) -> Self {
        self.delete = true;
        self
    }

    /// Whether a lease that the record had is over after this write.
    pub(crate) fn ends_lease(&self) -> bool {
        self.delete || self.lease != LeaseChange::Keep
    }

    /// Whether that lease may be somebody else's.
    pub(crate) fn revokes(&self) -> bool {
        self.ends_lease() && self.fence.is_none() && self.expect != Expect::Absent
    }

    pub(crate) fn may_create(&self) -> bool {
        self.fence.is_none() && matches!(self.expect, Expect::Any | Expect::Absent)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.value.as_ref().map_or(0, Vec::len)
            + self.group.as_ref().map_or(0, String::len)
            + self.events.bytes()
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        let (what, size, limit) = if self.may_create() && self.key.len() > Key::MAX_LEN {
            ("key", self.key.len(), Key::MAX_LEN)
        } else if self.bytes() > Self::MAX_BYTES {
            ("write", self.bytes(), Self::MAX_BYTES)
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "a {what} of {size} bytes is past the store's limit of {limit}"
        )))
    }
}

impl fmt::Debug for Write {
    // Values may hold credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Write")
            .field("key", &self.key)
            .field("expect", &self.expect)
            .field("lease", &self.lease)
            .field("events", &self.events)
            .finish_non_exhaustive()
    }
}
