//! What a check is, and the notation that the suites are written in.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::session::Session;
use crate::wire::{Frame, Side};

/// How firmly a specification asks for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Level {
    /// The specification is silent, but real peers depend on it.
    #[serde(rename = "advice")]
    Advice,
    /// It is recommended, or described without being demanded.
    #[serde(rename = "SHOULD")]
    Should,
    /// It is required. Only these fail a run.
    #[serde(rename = "MUST")]
    Must,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Advice => "advice",
            Self::Should => "SHOULD",
            Self::Must => "MUST",
        })
    }
}

/// Why a check did not pass.
#[derive(Clone, Debug)]
pub(crate) enum Miss {
    Skip(String),
    Fail(String),
    /// Separate faults in one frame, each reported.
    Several(Vec<String>),
}

impl Miss {
    pub(crate) fn reason(self) -> String {
        match self {
            Self::Skip(reason) | Self::Fail(reason) => reason,
            Self::Several(reasons) => reasons.join("; "),
        }
    }

    /// A fault in what a check builds on is not that check's to report.
    pub(crate) fn excuse(self) -> Self {
        Self::Skip(self.reason())
    }
}

pub(crate) type Verdict<T = ()> = Result<T, Miss>;

/// Fails the check unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if $holds { Ok(()) } else { Err($crate::check::Miss::Fail(format!($($message)+))) }
    };
}

/// Leaves the check as skipped unless the condition holds, or the option has a value.
macro_rules! need {
    ($wanted:expr, $($message:tt)+) => {
        match $crate::check::Wanted::get($wanted) {
            Some(value) => value,
            None => return Err($crate::check::Miss::Skip(format!($($message)+))),
        }
    };
}

pub(crate) trait Wanted<T> {
    fn get(self) -> Option<T>;
}

impl Wanted<()> for bool {
    fn get(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Wanted<T> for Option<T> {
    fn get(self) -> Option<T> {
        self
    }
}

/// Declares `CHECKS`. Each is: level, id, link, `[conditions]`, the rule, the fix, and its [`Judge`].
/// A leading `since REVISION:` holds for all of them.
macro_rules! checks {
    (since $first:literal: $($level:ident $id:literal $link:literal $([$($with:ident $(($value:expr))?),+])?
        $title:literal $fix:literal $judge:expr;)+) => {
        pub(crate) const CHECKS: &[$crate::Check] = &[$(
            $crate::Check::new($crate::Level::$level, [$id, $link, $title, $fix], $judge)
                .since($first)$($(.$with($($value)?))+)?
        ),+];
    };
    ($($all:tt)+) => { checks! { since "": $($all)+ } };
}

pub(crate) use {checks, ensure, need};

/// A frame under judgement, with the rest of its connection.
pub(crate) struct Seen<'a> {
    pub(crate) frame: &'a Frame,
    pub(crate) all: &'a [Arc<Frame>],
}

impl Deref for Seen<'_> {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        self.frame
    }
}

impl<'a> Seen<'a> {
    /// Earlier frames, oldest first.
    pub(crate) fn before(&self) -> impl DoubleEndedIterator<Item = &'a Frame> + use<'a> {
        self.all[..self.index].iter().map(|frame| &**frame)
    }

    pub(crate) fn after(&self) -> impl Iterator<Item = &'a Frame> + use<'a> {
        self.all[self.index + 1..].iter().map(|frame| &**frame)
    }

    /// The frames between `start` and this one.
    pub(crate) fn since(
        &self,
        start: &Frame,
    ) -> impl DoubleEndedIterator<Item = &'a Frame> + use<'a> {
        let between = self.all.get(start.index + 1..self.index);
        between.unwrap_or_default().iter().map(|frame| &**frame)
    }
}

/// How a verdict is reached. The first two watch all traffic, so they also judge recordings.
#[derive(Clone, Copy)]
pub(crate) enum Judge {
    /// What the [selector](crate::select) finds has this [shape](crate::shape).
    Shape(&'static str, &'static str),
    /// What the selector finds satisfies the function.
    Each(&'static str, fn(&Value, &Seen<'_>) -> Verdict),
    /// The function provokes the target and judges its answer.
    Probe(fn(&mut Session) -> Verdict),
}

/// What the user has to allow before a check can be exercised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Consent {
    Tool,
    Prompt,
}

/// One rule of a specification.
#[derive(Clone, Copy)]
pub struct Check {
    /// A stable name, such as `mcp.tools.shape`.
    pub id: &'static str,
    /// The level in the newest revision that has the rule.
    pub level: Level,
    /// The rule, in a sentence.
    pub title: &'static str,
    /// What to do about a failure.
    pub fix: &'static str,
    pub(crate) anchor: &'static str,
    pub(crate) judge: Judge,
    /// Whom it binds, if not both sides.
    pub(crate) side: Option<Side>,
    pub(crate) since: &'static str,
    pub(crate) until: &'static str,
    /// Before this revision a MUST is only a SHOULD.
    pub(crate) firm_since: &'static str,
    pub(crate) over_http: Option<bool>,
    pub(crate) consent: Option<Consent>,
    /// It holds for plain JSON-RPC, but not for the protocols on top.
    pub(crate) is_plain: bool,
    /// It runs even when the handshake was refused.
    pub(crate) is_outside: bool,
    /// It needs a connection that has had no handshake.
    pub(crate) is_early: bool,
}

macro_rules! conditions {
    ($($name:ident($($argument:ident)?) => $field:ident = $value:expr;)+) => {$(
        pub(crate) const fn $name(mut self $(, $argument: &'static str)?) -> Self {
            self.$field = $value;
            self
        }
    )+};
}

impl Check {
    pub(crate) const fn new(level: Level, texts: [&'static str; 4], judge: Judge) -> Self {
        let [id, anchor, title, fix] = texts;
        Self {
            id,
            level,
            title,
            fix,
            anchor,
            judge,
            side: Some(Side::Server),
            since: "",
            until: "~",
            firm_since: "",
            over_http: None,
            consent: None,
            is_plain: false,
            is_outside: false,
            is_early: false,
        }
    }

    conditions! {
        client() => side = Some(Side::Client);
        both() => side = None;
        since(revision) => since = revision;
        until(revision) => until = revision;
        firm(revision) => firm_since = revision;
        http() => over_http = Some(true);
        stdio() => over_http = Some(false);
        tool() => consent = Some(Consent::Tool);
        prompt() => consent = Some(Consent::Prompt);
        plain() => is_plain = true;
        outside() => is_outside = true;
        early() => is_early = true;
    }

    /// Where the rule is written.
    pub fn link(&self) -> String {
        crate::suites::link(self)
    }

    /// Whether it judges that side.
    pub fn binds(&self, side: Side) -> bool {
        self.side.is_none_or(|bound| bound == side)
    }

    /// Revisions sort as text.
    pub(crate) fn covers(&self, revision: &str) -> bool {
        (self.since..=self.until).contains(&revision)
    }

    pub(crate) fn level_in(&self, revision: &str) -> Level {
        match revision < self.firm_since {
            true => self.level.min(Level::Should),
            false => self.level,
        }
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Check({})", self.id)
    }
}
