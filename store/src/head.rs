//! The rules of a write, for the back ends that apply them in this process.

use std::time::Duration;

use crate::{Error, Expect, Expiry, Key, LeaseChange, Record, Result, Tail, Write, Written};

/// Milliseconds on a back end's clock.
pub(crate) type Time = i64;

pub(crate) const NEVER: Time = Time::MAX;

/// Rounds up, and stops at a thousand years so that no sum overflows.
pub(crate) fn millis(delay: Duration) -> Time {
    const MOST: Duration = Duration::from_secs(1000 * 365 * 86_400);
    let delay = delay.min(MOST);
    (delay.as_secs() * 1000) as Time + Time::from(delay.subsec_nanos().div_ceil(1_000_000))
}

/// The fixed-size part of a record.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) version: u64,
    pub(crate) log_len: u64,
    /// How many events have been dropped from the front of the log.
    pub(crate) trimmed: u64,
    pub(crate) rank: Option<i64>,
    /// The lease's token, or 0.
    pub(crate) token: u64,
    pub(crate) stamp: u64,
    pub(crate) due: Time,
    pub(crate) expires: Time,
    pub(crate) state: u8,
    pub(crate) finished: bool,
}

pub(crate) enum Verdict {
    Apply(Head),
    /// The write is a retry of one that was applied.
    Repeat(Written),
}

impl Head {
    /// The head of a record that does not exist yet.
    pub(crate) const BLANK: Self = Self {
        version: 0,
        log_len: 0,
        trimmed: 0,
        rank: None,
        token: 0,
        stamp: 0,
        due: NEVER,
        expires: NEVER,
        state: 0,
        finished: false,
    };

    pub(crate) fn judge(current: Option<&Head>, write: &Write, now: Time) -> Result<Verdict> {
        let head = current.unwrap_or(&Self::BLANK);
        if let Some(fence) = write.fence {
            if head.stamp == fence.stamp {
                return Ok(Verdict::Repeat(head.written()));
            }
            if head.token != fence.token || head.stamp > fence.stamp {
                return Err(Error::LeaseLost);
            }
        }
        match (write.expect, current) {
            (Expect::Present | Expect::Version(_), None) => Err(Error::NotFound),
            (Expect::Absent, Some(_)) => Err(Error::Conflict),
            (Expect::Version(version), _) if version != head.version => Err(Error::Conflict),
            _ if write.if_unleased && head.is_leased(now) => Err(Error::Conflict),
            _ if write.if_unfinished && head.finished => Err(Error::Conflict),
            _ => Ok(Verdict::Apply(head.after(write, now))),
        }
    }

    fn after(&self, write: &Write, now: Time) -> Self {
        let log_len = self.log_len + write.events.len() as u64;
        let stamp = write.fence.map_or(self.stamp, |fence| fence.stamp);
        let (token, stamp, due) = match write.lease {
            LeaseChange::Keep => (self.token, stamp, self.due),
            LeaseChange::Release => (0, stamp, NEVER),
            LeaseChange::DueIn(delay) => (0, stamp, now + millis(delay)),
            LeaseChange::Acquire { token, term } => (token, token, now + millis(term)),
        };
        Self {
            version: self.version + 1,
            log_len,
            trimmed: self
                .trimmed
                .max(log_len.saturating_sub(write.keep_last.unwrap_or(u64::MAX))),
            rank: write.rank.or(self.rank),
            token,
            stamp,
            due,
            expires: match write.expiry {
                Expiry::Keep => self.expires,
                Expiry::Never => NEVER,
                Expiry::In(delay) => now + millis(delay),
            },
            state: write.state.unwrap_or(self.state),
            finished: write.finished.unwrap_or(self.finished),
        }
    }

    fn is_leased(&self, now: Time) -> bool {
        self.token != 0 && self.due > now
    }

    pub(crate) fn written(&self) -> Written {
        Written::new(self.version, self.log_len)
    }

    pub(crate) fn tail(&self, after: u64) -> Tail {
        Tail::new(after.max(self.trimmed), self.log_len, self.finished)
    }

    pub(crate) fn record(&self, key: Key, group: String, value: Vec<u8>, now: Time) -> Record {
        Record {
            key,
            version: self.version,
            value,
            group,
            state: self.state,
            rank: self.rank,
            log_len: self.log_len,
            finished: self.finished,
            leased: self.is_leased(now),
        }
    }
}
