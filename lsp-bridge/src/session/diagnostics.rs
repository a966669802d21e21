//! Diagnostics that describe the text on disk, whether pulled or pushed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gen_lsp_types as lsp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::readiness::SETTLE;
use super::{Session, about};
use crate::answer::{Diagnostic, Location, Severity};
use crate::client::{Signals, items};
use crate::config::Checker;
use crate::error::Result;

const PULL: &str = "textDocument/diagnostic";
/// How long a server may say nothing about a file before that is taken as its answer.
const SILENCE: Duration = Duration::from_secs(10);
/// The quiet that ends pushes without a version, of which the first is often empty.
const UNVERSIONED_SETTLE: Duration = Duration::from_secs(2);

/// Diagnostics as the server sent them, by file.
type Reports = BTreeMap<PathBuf, Vec<Value>>;

impl Session {
    pub(crate) async fn diagnostics(
        &self,
        files: &[PathBuf],
        deadline: Instant,
    ) -> Result<Vec<Diagnostic>> {
        let mut diagnostics = Vec::new();
        for (file, reports) in self.reports(files, deadline).await? {
            for report in reports {
                diagnostics.extend(self.diagnostic(&file, report)?);
            }
        }
        Ok(diagnostics)
    }

    /// Leaves out the files that cannot be read, with a doubt.
    pub(crate) fn readable(&self, files: &[PathBuf]) -> Vec<PathBuf> {
        files
            .iter()
            .filter(|file| self.text(file).is_some())
            .cloned()
            .collect()
    }

    pub(super) async fn reports(&self, files: &[PathBuf], deadline: Instant) -> Result<Reports> {
        for file in files {
            self.open(file).await?;
        }
        let mut reports = Reports::new();
        if let Some(checker) = self.config.checker {
            self.run(checker, deadline).await?;
        }
        if !self.client.supports(PULL) {
            self.await_pushes(files, deadline).await?;
        }
        // It may have been registered meanwhile.
        let pulls = self.client.supports(PULL);
        for (done, file) in files.iter().enumerate().filter(|_| pulls) {
            if done > 0 && Instant::now() > deadline {
                self.doubt(format!(
                    "checked only {done} of {} files in time",
                    files.len()
                ));
                break;
            }
            let report = self.request(PULL, about(file)).await?;
            if !report["items"].is_array() {
                self.doubt(format!(
                    "gave no report on {}",
                    self.root.relative(file).display()
                ));
            }
            reports.insert(file.clone(), items(&report["items"]).cloned().collect());
        }
        self.add_pushed(files, pulls, &mut reports);
        self.probe().await?;
        Ok(reports)
    }

    fn add_pushed(&self, files: &[PathBuf], pulls: bool, reports: &mut Reports) {
        let signals = self.client.signals().borrow();
        for file in files {
            if let Some(pushed) = signals.pushed.get(file)
                && (self.config.checker.is_some()
                    || !pulls && self.pushed_at(&signals, file).is_some())
            {
                reports
                    .entry(file.clone())
                    .or_default()
                    .extend_from_slice(&pushed.items);
            }
        }
    }

    async fn run(&self, checker: Checker, deadline: Instant) -> Result<()> {
        let earlier = self.client.signals().borrow().checks.begun;
        self.notify(checker.notification, json!({ "textDocument": null }))
            .await?;
        let ended = |signals: &Signals| {
            Some(
                signals
                    .checks
                    .idle_since()
                    .filter(|_| signals.checks.begun > earlier)?
                    + SETTLE,
            )
        };
        if !self.wait(deadline, ended).await? {
            self.doubt("has not finished running the compiler; ask again later");
        }
        Ok(())
    }

    async fn await_pushes(&self, files: &[PathBuf], deadline: Instant) -> Result<()> {
        // A change elsewhere can break a file, and only a new version shows that the server has looked.
        for file in files {
            let outdated = {
                let documents = self.documents.lock();
                documents.open.get(file).is_some_and(|document| {
                    document.is_touched || document.sent_at < documents.changed_at
                })
            };
            if outdated {
                self.close(file).await?;
                self.open(file).await?;
            }
        }
        let settled = self.wait(deadline, |signals| {
            let sent_at = self.documents.lock().sent_at;
            if self.client.declares(signals, PULL) {
                return Some(sent_at);
            }
            signals.progress.idle_since()?;
            let pushes: Vec<_> = files
                .iter()
                .filter_map(|file| self.pushed_at(signals, file))
                .collect();
            let last = pushes.iter().copied().max().unwrap_or(sent_at);
            let quiet = if signals.pushes_versions {
                SETTLE
            } else {
                UNVERSIONED_SETTLE
            };
            Some(
                last + if pushes.len() == files.len() {
                    quiet
                } else {
                    SILENCE
                },
            )
        });
        if !settled.await? {
            self.doubt("was still checking; ask again later");
        }
        let signals = self.client.signals().borrow();
        for file in files
            .iter()
            .filter(|_| !self.client.declares(&signals, PULL))
        {
            let name = self.root.relative(file).display();
            if self.pushed_at(&signals, file).is_none() {
                self.doubt(format!(
                    "said nothing about {name}, which does not show that it is clean"
                ));
            } else if !signals.pushes_versions && signals.pushed[file].items.is_empty() {
                self.doubt(format!(
                    "found nothing in {name}, but does not say which version it checked"
                ));
            }
        }
        Ok(())
    }

    /// When the server pushed diagnostics for the text that it now holds, if it has.
    fn pushed_at(&self, signals: &Signals, file: &Path) -> Option<Instant> {
        let documents = self.documents.lock();
        let (pushed, document) = (signals.pushed.get(file)?, documents.open.get(file)?);
        let current = match pushed.version {
            Some(version) => version == i64::from(document.version),
            None => !signals.pushes_versions && pushed.at >= document.sent_at,
        };
        current.then_some(pushed.at)
    }

    fn diagnostic(&self, file: &Path, report: Value) -> Result<Option<Diagnostic>> {
        let report: lsp::Diagnostic = self.decode(PULL, report)?;
        Ok(self.text(file).map(|text| Diagnostic {
            severity: match report.severity {
                Some(lsp::DiagnosticSeverity::Warning) => Severity::Warning,
                Some(lsp::DiagnosticSeverity::Information) => Severity::Information,
                Some(lsp::DiagnosticSeverity::Hint) => Severity::Hint,
                _ => Severity::Error,
            },
            location: Location::new(
                self.root.relative(file),
                &text,
                text.span(report.range, self.client.encoding()),
            ),
            message: match report.message {
                lsp::Message::String(message) => message,
                lsp::Message::MarkupContent(message) => message.value,
            },
            code: report.code.map(|code| match code {
                lsp::Code::Int(code) => code.to_string(),
                lsp::Code::String(code) => code,
            }),
        }))
    }
}
