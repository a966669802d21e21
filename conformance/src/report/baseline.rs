//! A list of the failures that are expected.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;

use crate::{Protocol, Report, Status};

/// The ids of checks that are known to fail or warn. They do not fail a run.
///
/// As text it has one id on each line, and `#` starts a comment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline(BTreeSet<String>);

impl Baseline {
    pub(crate) fn lists(&self, id: &str) -> bool {
        self.0.contains(id)
    }
}

impl From<&Report> for Baseline {
    fn from(report: &Report) -> Self {
        let faults = report
            .checks
            .iter()
            .filter(|outcome| outcome.status > Status::Pass);
        Self(faults.map(|outcome| outcome.id.to_owned()).collect())
    }
}

impl FromStr for Baseline {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut ids = BTreeSet::new();
        for (index, line) in text.trim_start_matches('\u{FEFF}').lines().enumerate() {
            let id = line.split('#').next().unwrap_or_default().trim();
            let mut checks = Protocol::value_variants()
                .iter()
                .flat_map(|protocol| protocol.checks());
            if checks.any(|check| check.id == id) {
                ids.insert(id.to_owned());
            } else if !id.is_empty() {
                return Err(format!("line {}: no check has the id {id:?}", index + 1));
            }
        }
        Ok(Self(ids))
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|id| writeln!(f, "{id}"))
    }
}
