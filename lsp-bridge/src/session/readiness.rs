//! Finds out whether a server has indexed the project.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::{Session, failure};
use crate::answer::State;
use crate::client::Signals;
use crate::config::Readiness;
use crate::error::Result;

/// How long a server must stay quiet for its work to count as ended.
pub(super) const SETTLE: Duration = Duration::from_millis(500);
/// How long a server gets to report its first progress.
const FIRST_PROGRESS: Duration = Duration::from_secs(5);

impl Session {
    /// Waits until the server is ready, or the deadline passes.
    pub(crate) async fn await_ready(&self, deadline: Instant) -> Result<State> {
        self.wait(deadline, |signals| self.ready_at(signals))
            .await?;
        Ok(self.state())
    }

    /// The state that an answer would have now.
    pub(crate) fn state(&self) -> State {
        let (signals, name) = (self.client.signals().borrow(), &self.config.name);
        if self.ready_at(&signals).is_none_or(|at| at > Instant::now()) {
            State::Indexing
        } else if let Some(trouble) = &signals.status.trouble {
            State::Unconfirmed(format!("{name} reports: {trouble}"))
        } else if self.config.readiness == Readiness::Progress && signals.progress.begun == 0 {
            State::Unconfirmed(format!(
                "{name} has shown no sign of indexing the project (if it needs none, configure it with ready = \"immediate\")"
            ))
        } else {
            State::Complete
        }
    }

    /// Rises whenever indexing starts, which makes an answer given meanwhile suspect.
    pub(crate) fn epoch(&self) -> u64 {
        let signals = self.client.signals().borrow();
        match self.config.readiness {
            Readiness::Progress => signals.progress.begun,
            _ => signals.status.busy,
        }
    }

    fn ready_at(&self, signals: &Signals) -> Option<Instant> {
        let sent_at = self.documents.lock().sent_at;
        match self.config.readiness {
            Readiness::Immediate => Some(sent_at),
            Readiness::Status => signals.status.quiescent.then_some(sent_at),
            Readiness::Log(_) => signals.logged_mark.then_some(sent_at),
            Readiness::Progress => {
                let idle = signals.progress.idle_since()?;
                let patience = if signals.progress.begun == 0 {
                    FIRST_PROGRESS
                } else {
                    SETTLE
                };
                Some((idle + patience).max(sent_at + SETTLE))
            }
        }
    }

    /// Waits for the time that `due` gives, asking it anew whenever the server
    /// signals something. False if the deadline comes first.
    pub(super) async fn wait(
        &self,
        deadline: Instant,
        due: impl Fn(&Signals) -> Option<Instant>,
    ) -> Result<bool> {
        let mut signals = self.client.signals().subscribe();
        loop {
            let due = due(&signals.borrow_and_update());
            let now = Instant::now();
            let arrived = due.is_some_and(|due| due <= now);
            if arrived || deadline <= now {
                return Ok(arrived);
            }
            tokio::select! {
                _ = signals.changed() => {}
                () = sleep_until(due.map_or(deadline, |due| due.min(deadline))) => {}
                error = self.client.closed() => return Err(failure(&self.config.name, "indexing", &error)),
            }
        }
    }
}
