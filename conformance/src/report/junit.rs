//! The report for a CI system.

use super::terminal::describe;
use super::{Outcome, Report, Status};
use crate::text::markup;

impl Report {
    /// The report as JUnit XML. Warnings pass with their text as output, and expected failures count as skipped.
    pub fn to_junit(&self) -> String {
        let failures = self
            .checks
            .iter()
            .filter(|outcome| outcome.fails_run())
            .count();
        let skipped = self.with(Status::Skip).count() + self.with(Status::Fail).count() - failures;
        let errors = self.obstacle.iter().count();
        let obstacle = self.obstacle.iter().map(|obstacle| {
            format!("<testcase classname=\"tieline\" name=\"connect\"><error message=\"{}\"/></testcase>\n", markup(obstacle))
        });
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n\
             <testsuite name=\"{}\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\" time=\"{:.3}\">\n\
             {}</testsuite>\n</testsuites>\n",
            markup(&self.heading()),
            self.checks.len() + errors,
            self.seconds,
            obstacle
                .chain(self.checks.iter().map(case))
                .collect::<String>(),
        )
    }
}

fn case(outcome: &Outcome) -> String {
    let details = || markup(&describe(outcome, false));
    let body = match outcome.status {
        Status::Pass => String::new(),
        Status::Skip => format!(
            "<skipped message=\"{}\"/>",
            markup(outcome.reason.as_deref().unwrap_or_default())
        ),
        Status::Warn => format!("<system-out>{}</system-out>", details()),
        Status::Fail if outcome.expected => format!(
            "<skipped message=\"an expected failure\"/><system-out>{}</system-out>",
            details()
        ),
        Status::Fail => format!(
            "<failure message=\"{}\">{}</failure>",
            markup(outcome.title),
            details()
        ),
    };
    let class = outcome.id.rsplit_once('.').map_or("", |(class, _)| class);
    format!(
        "<testcase classname=\"{class}\" name=\"{}\">{body}</testcase>\n",
        outcome.id
    )
}
