//! What a run found.

mod baseline;
mod html;
mod junit;
mod terminal;

use std::time::Instant;

use serde::Serialize;

pub use self::baseline::Baseline;
pub(crate) use self::html::page;
use crate::text::shorten;
use crate::wire::redact::Known;
use crate::wire::{Kind, Record};
use crate::{Check, Level, Protocol, Side};

/// The most characters of a frame that a report shows.
const EXCERPT: usize = 2000;

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It could not be exercised.
    Skip,
    /// It was exercised, and the rule held.
    Pass,
    /// A SHOULD or a piece of advice was not followed.
    Warn,
    /// A MUST was broken.
    Fail,
}

impl Status {
    fn word(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

/// A frame as a report shows it: shortened, and without credentials.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Excerpt {
    /// Who sent it.
    pub from: Side,
    /// The frame, after its HTTP head if it has one.
    pub text: String,
}

impl Excerpt {
    /// The plain end of a response shows nothing.
    pub(crate) fn of(record: &Record, secrets: &Known) -> Option<Self> {
        let mut record = record.clone();
        secrets.clean(&mut record);
        let mut lines = Vec::new();
        let has_own_head = record.from == Side::Client || record.kind == Kind::Head;
        if let Some(head) = record.head.as_ref().filter(|_| has_own_head) {
            let request = || format!("{} {}", head.verb, head.url);
            lines.push(
                head.status
                    .map_or_else(request, |status| format!("HTTP {status}")),
            );
            let headers = head
                .headers
                .iter()
                .filter(|(name, _)| name != "date" && name != "content-length");
            lines.extend(headers.map(|(name, value)| format!("{name}: {value}")));
        }
        match record.kind {
            Kind::End if record.text.is_empty() && record.exchange.is_some() => return None,
            Kind::End => lines.push(
                format!("(the stream ends) {}", record.text)
                    .trim()
                    .to_owned(),
            ),
            _ if record.text.is_empty() => {}
            _ => lines.push(record.text),
        }
        Some(Self {
            from: record.from,
            text: shorten(&lines.join("\n"), EXCERPT),
        })
    }

    fn arrow(&self) -> &'static str {
        if self.from == Side::Client {
            "→"
        } else {
            "←"
        }
    }
}

/// One way in which a rule was broken.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What happened.
    pub message: String,
    /// The revisions in which it did.
    pub revisions: Vec<String>,
    /// The frames that show it.
    pub frames: Vec<Excerpt>,
}

/// The result of one check, over all revisions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The check's id.
    pub id: &'static str,
    /// Its level in the revision that decided the status.
    pub level: Level,
    /// How it came out.
    pub status: Status,
    /// The rule.
    pub title: &'static str,
    /// Where the rule is written.
    pub link: String,
    /// What to do about a failure.
    pub fix: &'static str,
    /// The revisions in which it was exercised.
    pub revisions: Vec<String>,
    /// Why it was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The option that could let it run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<&'static str>,
    /// The first ten findings.
    pub findings: Vec<Finding>,
    /// How many more there were.
    pub omitted: usize,
    /// Whether the baseline lists it.
    pub expected: bool,
}

impl Outcome {
    pub(crate) fn new(check: &Check) -> Self {
        Self {
            id: check.id,
            level: check.level,
            status: Status::Skip,
            title: check.title,
            link: check.link(),
            fix: check.fix,
            revisions: Vec::new(),
            reason: None,
            needs: None,
            findings: Vec::new(),
            omitted: 0,
            expected: false,
        }
    }

    fn fails_run(&self) -> bool {
        self.status == Status::Fail && !self.expected
    }
}

/// The outcome of every check of a run. It prints as the terminal report, and serializes as the JSON one.
#[derive(Clone, Debug, Serialize)]
#[must_use]
#[non_exhaustive]
pub struct Report {
    /// What was spoken.
    pub protocol: Protocol,
    /// Which end was judged.
    pub side: Side,
    /// Its URL or command line.
    pub target: String,
    /// Its name and version, in its own words.
    pub implementation: Option<String>,
    /// The revisions that it offered and that were checked.
    pub revisions: Vec<String>,
    /// Why it could not be tested, if it could not.
    pub obstacle: Option<String>,
    /// How long the run took.
    pub seconds: f64,
    /// One entry for each check.
    pub checks: Vec<Outcome>,
}

impl Report {
    pub(crate) fn new(protocol: Protocol, side: Side, target: String) -> Self {
        Self {
            protocol,
            side,
            target,
            implementation: None,
            revisions: Vec::new(),
            obstacle: None,
            seconds: 0.0,
            checks: Vec::new(),
        }
    }

    pub(crate) fn finish(mut self, baseline: &Baseline, started: Instant) -> Self {
        for outcome in &mut self.checks {
            outcome.expected = baseline.lists(outcome.id);
        }
        self.seconds = started.elapsed().as_secs_f64();
        self
    }

    /// The outcome of the check with that id.
    pub fn get(&self, id: &str) -> Option<&Outcome> {
        self.checks.iter().find(|outcome| outcome.id == id)
    }

    /// The outcomes with that status.
    pub fn with(&self, status: Status) -> impl Iterator<Item = &Outcome> {
        self.checks
            .iter()
            .filter(move |outcome| outcome.status == status)
    }

    /// 1 if a MUST failed that the baseline does not list, 2 if the target could not be tested, else 0.
    pub fn exit_code(&self) -> u8 {
        match self.obstacle {
            _ if self.checks.iter().any(Outcome::fails_run) => 1,
            Some(_) => 2,
            None => 0,
        }
    }

    /// Panics with the report if a MUST failed or the target could not be tested.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.exit_code() == 0, "\n{self}");
    }

    /// Like [`assert_passed`](Self::assert_passed), and panics on a warning too.
    #[track_caller]
    pub fn assert_clean(&self) {
        let is_warned = self.with(Status::Warn).any(|outcome| !outcome.expected);
        assert!(self.exit_code() == 0 && !is_warned, "\n{self}");
    }

    fn heading(&self) -> String {
        let name = self.implementation.as_ref().unwrap_or(&self.target);
        let role = if self.side == Side::Client {
            " client"
        } else {
            ""
        };
        format!("{}{role}: {name}", self.protocol)
    }

    /// What the reader should know beyond the findings.
    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for (option, what) in [("--allow-tool", "NAME[=JSON]"), ("--allow-prompt", "TEXT")] {
            let count = self
                .checks
                .iter()
                .filter(|outcome| outcome.needs == Some(option))
                .count();
            if count > 0 {
                remarks.push(format!(
                    "With {option} {what}, up to {count} more checks would run."
                ));
            }
        }
        let stale: Vec<_> = self
            .with(Status::Pass)
            .filter(|outcome| outcome.expected)
            .map(|outcome| outcome.id)
            .collect();
        if !stale.is_empty() {
            remarks.push(format!(
                "These pass now and can leave the baseline: {}.",
                stale.join(", ")
            ));
        }
        remarks.extend(
            self.obstacle
                .iter()
                .map(|obstacle| format!("Could not test: {obstacle}")),
        );
        remarks
    }
}
