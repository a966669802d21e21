use std::fmt;
use std::str::FromStr;

use crate::{Error, Record, Result};

/// Asks for a page of one owner's records of one kind, highest rank first and,
/// at equal rank, newest first.
///
/// Callers use the methods; the fields are public for back ends to read.
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Query {
    /// The kind of record.
    pub kind: String,
    /// The owner.
    pub owner: String,
    /// Only this group.
    pub group: Option<String>,
    /// Only this state.
    pub state: Option<u8>,
    /// Only this rank and above.
    pub since: i64,
    /// Only records whose cursor is below this one.
    pub after: Option<Cursor>,
    /// The most records to return.
    pub limit: usize,
    /// Whether to count the matches on all pages.
    pub with_total: bool,
}

impl Query {
    /// The largest page.
    pub const MAX_LIMIT: usize = 1000;

    /// The first 50 records.
    pub fn new(kind: impl Into<String>, owner: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            owner: owner.into(),
            group: None,
            state: None,
            since: i64::MIN,
            after: None,
            limit: 50,
            with_total: false,
        }
    }

    /// Keeps only the records of a group.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.group = Some(group.into());
        self
    }

    /// Keeps only the records in a state.
    pub fn state(mut self, state: u8) -> Self {
        self.state = Some(state);
        self
    }

    /// Keeps only the records of this rank and above.
    pub fn since(mut self, rank: i64) -> Self {
        self.since = rank;
        self
    }

    /// Continues from [`Page::next`].
    pub fn after(mut self, cursor: impl Into<Option<Cursor>>) -> Self {
        self.after = cursor.into();
        self
    }

    /// Sets the size of the page, from 1 to [`MAX_LIMIT`](Self::MAX_LIMIT).
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit.clamp(1, Self::MAX_LIMIT);
        self
    }

    /// Also counts the matches on all pages.
    pub fn with_total(mut self) -> Self {
        self.with_total = true;
        self
    }
}

/// A page of records.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Page {
    /// The records, in order.
    pub records: Vec<Record>,
    /// Where the next page begins, if there is one.
    pub next: Option<Cursor>,
    /// How many records match on all pages, if that was asked.
    pub total: Option<u64>,
}

impl Page {
    /// For a back end to make a page from its first `limit + 1` matches.
    pub fn new(mut matches: Vec<(Cursor, Record)>, limit: usize, total: Option<u64>) -> Self {
        let more = matches.len() > limit;
        matches.truncate(limit);
        let next = matches.last().filter(|_| more).map(|(cursor, _)| *cursor);
        let records = matches.into_iter().map(|(_, record)| record).collect();
        Self {
            records,
            next,
            total,
        }
    }
}

/// A place in a listing, which stays valid when its record goes. Its text form
/// serves as a page token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Cursor {
    /// The record's rank.
    pub rank: i64,
    /// A number that the back end gave the record, higher for newer ones.
    pub serial: i64,
}

impl Cursor {
    /// Precedes every record in a listing.
    pub const START: Self = Self::new(i64::MAX, i64::MAX);

    /// For a back end to name a record's place.
    pub const fn new(rank: i64, serial: i64) -> Self {
        Self { rank, serial }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.rank, self.serial)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        u128::from_str_radix(text, 16)
            .ok()
            .map(|bits| Self::new((bits >> 64) as i64, bits as i64))
            .filter(|cursor| cursor.to_string() == text)
            .ok_or_else(|| Error::Invalid("the page token is not one that a listing gave".into()))
    }
}
