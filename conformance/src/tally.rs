//! Collects verdicts into outcomes, and applies the rules that watch traffic.

use std::collections::HashMap;
use std::sync::Arc;

use crate::check::{Judge, Miss, Seen, Verdict};
use crate::report::{Excerpt, Finding, Outcome, Status};
use crate::select::select;
use crate::shape::Shapes;
use crate::suites::Suite;
use crate::wire::redact::{self, Known};
use crate::wire::{Frame, Side};
use crate::{Check, Level};

/// The most findings kept for a check, and frames for a finding.
const FINDINGS: usize = 10;
const FRAMES: usize = 8;

/// The most frames that one check may visit for one method: all of a connection of 5,000.
const SEARCHED: usize = 25_000_000;

/// Applies a watching check to each frame that `side` sent, and reports each verdict.
pub(crate) fn watch(
    check: &Check,
    shapes: &Shapes,
    all: &[Arc<Frame>],
    side: Side,
    mut report: impl FnMut(&Arc<Frame>, Verdict),
) {
    let (selector, shape) = match check.judge {
        Judge::Shape(selector, shape) => (selector, Some(shapes.shape(shape))),
        Judge::Each(selector, _) => (selector, None),
        Judge::Probe(_) => return,
    };
    let applies = |frame: &&Arc<Frame>| {
        frame.from == side
            && check.covers(frame.revision())
            && check
                .over_http
                .is_none_or(|http| http == frame.exchange.is_some())
    };
    // A function may search the whole connection, so in a long one it judges only the first
    // frames of each method.
    let (quota, mut counts) = (SEARCHED / all.len().max(1), HashMap::new());
    for frame in all.iter().filter(applies) {
        let found = select(selector, frame);
        let count = counts.entry(&frame.method).or_insert(0);
        *count += usize::from(!found.is_empty());
        if shape.is_none() && *count > quota.max(100) {
            continue;
        }
        for (path, value) in found {
            let verdict = match (&shape, check.judge) {
                (Some(shape), _) => shapes
                    .test(shape, value, &path, frame.revision())
                    .map_err(Miss::Fail),
                (_, Judge::Each(_, judge)) => judge(value, &Seen { frame, all }),
                _ => continue,
            };
            report(frame, verdict);
        }
    }
}

/// The outcomes of a run, while it lasts.
pub(crate) struct Tally {
    pub(crate) entries: Vec<(&'static Check, Outcome)>,
    secrets: Known,
}

impl Tally {
    pub(crate) fn new(checks: impl Iterator<Item = &'static Check>, secrets: Known) -> Self {
        Self {
            entries: checks.map(|check| (check, Outcome::new(check))).collect(),
            secrets,
        }
    }

    pub(crate) fn clean(&self, text: &str) -> String {
        redact::text(&self.secrets.mask(text)).into_owned()
    }

    /// A fault outweighs a pass, and a pass a skip. `label` names the revision and the binding.
    pub(crate) fn add(
        &mut self,
        check: &Check,
        label: &str,
        verdict: Verdict,
        evidence: &[Arc<Frame>],
    ) {
        let Some(at) = self
            .entries
            .iter()
            .position(|(known, _)| known.id == check.id)
        else {
            return;
        };
        let messages = match verdict {
            Ok(()) => Vec::new(),
            Err(Miss::Fail(message)) => vec![message],
            Err(Miss::Several(messages)) => messages,
            Err(Miss::Skip(reason)) => {
                if self.entries[at].1.reason.is_none() && self.entries[at].1.status == Status::Skip
                {
                    self.entries[at].1.reason = Some(self.clean(&reason));
                }
                return;
            }
        };
        let level = check.level_in(label.split(' ').next().unwrap_or_default());
        let status = match level {
            _ if messages.is_empty() => Status::Pass,
            Level::Must => Status::Fail,
            _ => Status::Warn,
        };
        let outcome = &mut self.entries[at].1;
        if status > outcome.status {
            (outcome.status, outcome.level, outcome.reason) = (status, level, None);
        }
        add_once(&mut outcome.revisions, label);
        for message in messages {
            let message = self.clean(&message);
            let findings = &mut self.entries[at].1.findings;
            let is_full = findings.len() >= FINDINGS;
            match findings.iter_mut().find(|known| known.message == message) {
                Some(known) => add_once(&mut known.revisions, label),
                None if is_full => self.entries[at].1.omitted += 1,
                None => {
                    let shown = &evidence[evidence.len().saturating_sub(FRAMES)..];
                    findings.push(Finding {
                        message,
                        revisions: vec![label.to_owned()],
                        frames: shown
                            .iter()
                            .filter_map(|frame| Excerpt::of(frame, &self.secrets))
                            .collect(),
                    });
                }
            }
        }
    }

    /// Applies every watching check to one connection, in the revisions that are wanted.
    pub(crate) fn watch(
        &mut self,
        suite: &Suite,
        frames: &[Arc<Frame>],
        side: Side,
        is_wanted: impl Fn(&str) -> bool,
    ) {
        let shapes = suite.shapes();
        let checks: Vec<_> = self.entries.iter().map(|(check, _)| *check).collect();
        for check in checks {
            let mut passed_in = None;
            watch(check, &shapes, frames, side, |frame, verdict| {
                if !is_wanted(frame.revision())
                    || verdict.is_ok()
                        && passed_in.replace(frame.revision()) == Some(frame.revision())
                {
                    return;
                }
                let cause = frame.request.iter().chain(&frame.carrier).take(1);
                let evidence: Vec<_> = cause.chain([frame]).cloned().collect();
                self.add(check, frame.revision(), verdict, &evidence);
            });
        }
    }

    /// `explain` says why a check was never exercised, if it knows better than the check.
    pub(crate) fn finish(self, explain: impl Fn(&Check) -> Option<String>) -> Vec<Outcome> {
        let finish = |(check, mut outcome): (&Check, Outcome)| {
            if outcome.status == Status::Skip {
                let reason = explain(check).or(outcome.reason);
                outcome.reason = Some(reason.unwrap_or_else(|| unseen(check)));
            }
            outcome
        };
        self.entries.into_iter().map(finish).collect()
    }
}

fn add_once(labels: &mut Vec<String>, label: &str) {
    if !labels.iter().any(|known| known == label) {
        labels.push(label.to_owned());
    }
}

fn unseen(check: &Check) -> String {
    match check.judge {
        Judge::Shape(selector, _) | Judge::Each(selector, _) if !selector.starts_with('@') => {
            let first = selector.split(';').next().unwrap_or_default();
            format!("the traffic had no `{}`", first.trim_start_matches("* "))
        }
        _ => "the traffic gave no occasion for it".to_owned(),
    }
}
