//! The report for a terminal.

use std::fmt::{self, Write};

use super::{Outcome, Report, Status};
use crate::text::{line, paint, shorten};

/// The findings that are shown with their frames, and the length of those.
const DETAILED: usize = 1;
const WIDTH: usize = 300;

impl Report {
    /// The report as text. `verbose` adds the checks that passed or were skipped.
    pub fn to_text(&self, colour: bool, verbose: bool) -> String {
        let mut out = paint(colour, "1", &line(&self.heading())) + "\n";
        if !self.revisions.is_empty() {
            out += &format!("Revisions: {}\n", self.revisions.join(", "));
        }
        for outcome in self
            .checks
            .iter()
            .filter(|outcome| verbose && outcome.status <= Status::Pass)
        {
            let detail = outcome.reason.as_deref().unwrap_or(outcome.title);
            out += &format!(
                "{} {}  {}\n",
                badge(outcome, colour),
                outcome.id,
                paint(colour, "2", &line(detail))
            );
        }
        for outcome in self.with(Status::Warn).chain(self.with(Status::Fail)) {
            out += &format!("\n{}", describe(outcome, colour));
        }
        let count = |status| self.with(status).count();
        let (failed, expected) = (
            count(Status::Fail),
            self.with(Status::Fail)
                .filter(|outcome| outcome.expected)
                .count(),
        );
        let expected = if expected > 0 {
            format!(" ({expected} expected)")
        } else {
            String::new()
        };
        let totals = format!(
            "{} passed, {failed} failed{expected}, {} warned, {} skipped in {:.2} s",
            count(Status::Pass),
            count(Status::Warn),
            count(Status::Skip),
            self.seconds
        );
        out += &format!(
            "\n{}\n",
            paint(
                colour,
                if self.exit_code() == 0 {
                    "1;32"
                } else {
                    "1;31"
                },
                &totals
            )
        );
        self.remarks()
            .iter()
            .fold(out, |out, remark| out + &line(remark) + "\n")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text(false, false))
    }
}

fn badge(outcome: &Outcome, colour: bool) -> String {
    let code = match outcome.status {
        Status::Skip => "2",
        Status::Pass => "32",
        Status::Warn => "1;33",
        Status::Fail => "1;31",
    };
    paint(colour, code, &outcome.status.word().to_uppercase())
}

/// A failure or a warning, in full.
pub(super) fn describe(outcome: &Outcome, colour: bool) -> String {
    let expected = if outcome.expected { ", expected" } else { "" };
    let mut out = format!(
        "{} {} ({}{expected}): {}\n",
        badge(outcome, colour),
        outcome.id,
        outcome.level,
        outcome.title
    );
    for (index, finding) in outcome.findings.iter().enumerate() {
        let _ = writeln!(
            out,
            "     {} [{}]",
            line(&finding.message),
            finding.revisions.join(", ")
        );
        for frame in finding.frames.iter().filter(|_| index < DETAILED) {
            let (first, last) = (frame.text.lines().next(), frame.text.lines().next_back());
            let is_http =
                first.is_some_and(|first| first.contains(" http") || first.starts_with("HTTP "));
            let text = match (first, last) {
                (Some(first), Some(last)) if is_http && last.starts_with(['{', '[']) => {
                    format!("{first} {last}")
                }
                _ => frame.text.replace('\n', " | "),
            };
            let _ = writeln!(
                out,
                "       {}",
                paint(
                    colour,
                    "2",
                    &format!("{} {}", frame.arrow(), line(&shorten(&text, WIDTH)))
                )
            );
        }
    }
    if outcome.omitted > 0 {
        let _ = writeln!(out, "     and {} more", outcome.omitted);
    }
    out + &format!(
        "     Fix: {}\n     {}\n",
        outcome.fix,
        paint(colour, "2", &outcome.link)
    )
}
