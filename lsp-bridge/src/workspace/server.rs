//! Keeps one language server running, and puts queries to it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::launcher::Launcher;
use super::project::Project;
use crate::answer::{Answer, Phase, State};
use crate::config::ServerConfig;
use crate::disk::Event;
use crate::error::{Result, WorkspaceError};
use crate::session::{self, Session};

/// Past this many changed sources, or files of any kind, a restart is the surer way to catch up.
const MAX_CHANGED_SOURCES: usize = 200;
const MAX_CHANGED_FILES: usize = 10_000;
/// A server that rewrites a project file whenever it starts would be restarted for good.
const MAX_RESTARTS_PER_QUERY: u32 = 2;
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub(super) struct Server {
    pub(super) config: Arc<ServerConfig>,
    pub(super) launcher: Launcher,
    /// Held for the length of a query.
    turn: tokio::sync::Mutex<Record>,
    life: Mutex<Life>,
    backlog: Mutex<Backlog>,
}

enum Life {
    Unborn,
    Starting,
    Running(Arc<Session>),
    Crashed(String),
    Stopped,
}

/// The failures since the last answer.
#[derive(Default)]
struct Record {
    crashes: u32,
    timeouts: u32,
    restart_at: Option<Instant>,
}

/// The changes on disk that the server has not heard of.
#[derive(Default)]
struct Backlog {
    events: BTreeMap<PathBuf, Event>,
    needs_restart: bool,
}

/// What a query depends on.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// Only the file that it is about.
    Text,
    /// The whole index, for which it waits until this time.
    Index(Instant),
}

impl Server {
    pub(super) fn new(config: ServerConfig) -> Self {
        let config = Arc::new(config);
        Self {
            launcher: Launcher::new(config.clone()),
            config,
            turn: Default::default(),
            life: Mutex::new(Life::Unborn),
            backlog: Mutex::default(),
        }
    }

    pub(super) fn phase(&self) -> Phase {
        match &*self.life.lock() {
            Life::Unborn | Life::Starting => Phase::Starting,
            Life::Running(session) => match session.client.closed().now_or_never() {
                Some(error) => Phase::Crashed(error.to_string()),
                None => Phase::Running(session.state()),
            },
            Life::Crashed(cause) => Phase::Crashed(cause.clone()),
            Life::Stopped => Phase::Stopped,
        }
    }

    /// Keeps the events that concern this server for its next query.
    pub(super) fn note(&self, events: &[(PathBuf, Event)]) {
        let session = match &*self.life.lock() {
            Life::Running(session) => Some(session.clone()),
            Life::Starting => None,
            _ => return,
        };
        let watches = |file| {
            session
                .as_ref()
                .is_some_and(|session| session.client.signals().borrow().watches(file))
        };
        let mut backlog = self.backlog.lock();
        for (file, event) in events {
            // Servers reload a project in their own time, and few say when they have.
            backlog.needs_restart |=
                self.config.is_project_file(file) || backlog.events.len() > MAX_CHANGED_FILES;
            if !backlog.needs_restart && (self.config.serves(file) || watches(file)) {
                let known = backlog.events.entry(file.clone()).or_insert(*event);
                if *event != Event::Changed {
                    *known = *event;
                }
            }
        }
        backlog.needs_restart |= backlog
            .events
            .keys()
            .filter(|file| self.config.serves(file))
            .count()
            > MAX_CHANGED_SOURCES;
    }

    /// Starts the server if it is not running. A failure is kept for `status` and the next query.
    pub(super) async fn warm(&self, project: &Arc<Project>) {
        let Ok(mut record) = self.turn.try_lock() else {
            return;
        };
        if matches!(*self.life.lock(), Life::Unborn)
            && let Err(error) = self.session(project).await
        {
            self.bury(&mut record, &error);
        }
    }

    /// Runs a query on a server that is in step with the disk. It is run again
    /// after one crash, and if indexing turns out to have been under way.
    pub(super) async fn query<T, F>(
        &self,
        project: &Arc<Project>,
        need: Need,
        query: impl Fn(Arc<Session>) -> F,
    ) -> Result<Answer<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let mut record = self.turn.lock().await;
        let mut may_retry = true;
        loop {
            if let (Life::Crashed(cause), Some(at)) = (&*self.life.lock(), record.restart_at)
                && at > Instant::now()
            {
                let cause = format!(
                    "{cause} (it is restarted on a query after {:.0?})",
                    at - Instant::now()
                );
                return Err(WorkspaceError::Crashed {
                    server: self.config.name.clone(),
                    cause,
                });
            }
            let answer = self.attempt(project, need, &query).await;
            match &answer {
                Err(error @ WorkspaceError::Crashed { .. }) => {
                    self.bury(&mut record, error);
                    if std::mem::take(&mut may_retry) {
                        continue;
                    }
                }
                Err(error @ WorkspaceError::Timeout { .. }) => {
                    record.timeouts += 1;
                    if record.timeouts > 1 {
                        self.bury(&mut record, error);
                    }
                }
                _ => *record = Record::default(),
            }
            return answer;
        }
    }

    async fn attempt<T, F>(
        &self,
        project: &Arc<Project>,
        need: Need,
        query: &impl Fn(Arc<Session>) -> F,
    ) -> Result<Answer<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut repeats, mut restarts) = (0, 0);
        loop {
            let session = self.session(project).await?;
            let mut before = match need {
                Need::Text => State::Complete,
                Need::Index(deadline) => session.await_ready(deadline).await?,
            };
            project.refresh().await;
            if !self.catch_up(&session).await? {
                if restarts < MAX_RESTARTS_PER_QUERY {
                    restarts += 1;
                    self.set(Life::Unborn);
                    session.client.close().await;
                    continue;
                }
                session.sync(&BTreeMap::new()).await?;
                before = before.and(State::Unconfirmed(format!(
                    "the project kept changing while {} started",
                    self.config.name
                )));
            }
            let epoch = session.epoch();
            session.take_doubt();
            let outcome = query(session.clone()).await;
            if matches!(
                outcome,
                Err(WorkspaceError::Crashed { .. } | WorkspaceError::Timeout { .. })
            ) {
                return outcome.map(|value| Answer {
                    value,
                    state: before,
                });
            }
            let mut state = before;
            if let Need::Index(deadline) = need {
                state = state.and(session.await_ready(deadline).await?);
                if session.epoch() != epoch {
                    repeats += 1;
                    if repeats < 3 && Instant::now() < deadline {
                        continue;
                    }
                    state = state.and(State::Unconfirmed(format!(
                        "{} kept starting new work",
                        self.config.name
                    )));
                }
            }
            let state = state.and(session.take_doubt());
            return match outcome {
                Err(WorkspaceError::NotFound { what, state: own }) => {
                    Err(WorkspaceError::NotFound {
                        what,
                        state: state.and(own),
                    })
                }
                outcome => outcome.map(|value| Answer { value, state }),
            };
        }
    }

    /// Sends the backlog. False if the server must be restarted instead.
    async fn catch_up(&self, session: &Session) -> Result<bool> {
        let mut unsent = {
            let mut backlog = self.backlog.lock();
            if backlog.needs_restart {
                return Ok(false);
            }
            Unsent {
                backlog: &self.backlog,
                events: std::mem::take(&mut backlog.events),
            }
        };
        session.sync(&unsent.events).await?;
        unsent.events.clear();
        Ok(true)
    }

    async fn session(&self, project: &Arc<Project>) -> Result<Arc<Session>> {
        let stopped = || WorkspaceError::invalid("the workspace is closed");
        match &*self.life.lock() {
            Life::Running(session) => return Ok(session.clone()),
            Life::Stopped => return Err(stopped()),
            _ => {}
        }
        project.refresh().await;
        self.set(Life::Starting);
        *self.backlog.lock() = Backlog::default();
        let name = &self.config.name;
        let client = self
            .launcher
            .launch(&project.root, project.client.clone())
            .await;
        let client =
            client.map_err(|error| match session::failure(name, "initialize", &error) {
                WorkspaceError::Failed { server, cause, .. } => WorkspaceError::Crashed {
                    server,
                    cause: format!("it did not start: {cause}"),
                },
                error => error,
            })?;
        let session = Arc::new(Session::new(
            client,
            self.config.clone(),
            project.root.clone(),
        ));
        session
            .seed(project.seeds(self.config.clone()).await)
            .await?;
        self.set(Life::Running(session.clone()))
            .then_some(session)
            .ok_or_else(stopped)
    }

    /// Drops the session, which ends its processes.
    fn bury(&self, record: &mut Record, error: &WorkspaceError) {
        tracing::warn!(server = self.config.name, %error, "language server lost");
        self.set(Life::Crashed(match error {
            WorkspaceError::Crashed { cause, .. } => cause.clone(),
            error => error.to_string(),
        }));
        *record = Record {
            crashes: record.crashes + 1,
            timeouts: 0,
            restart_at: Some(Instant::now() + backoff(record.crashes)),
        };
    }

    pub(super) async fn stop(&self) {
        let life = std::mem::replace(&mut *self.life.lock(), Life::Stopped);
        if let Life::Running(session) = life {
            session.client.close().await;
        }
    }

    /// False if the server has been stopped for good.
    fn set(&self, new: Life) -> bool {
        let mut life = self.life.lock();
        let alive = !matches!(*life, Life::Stopped);
        if alive {
            *life = new;
        }
        alive
    }
}

/// The first restart is at once; then the wait doubles from 1 s.
fn backoff(earlier_crashes: u32) -> Duration {
    Duration::from_secs((1 << earlier_crashes.min(6)) / 2).min(MAX_BACKOFF)
}

/// Puts events back if the query that was sending them is cancelled.
struct Unsent<'a> {
    backlog: &'a Mutex<Backlog>,
    events: BTreeMap<PathBuf, Event>,
}

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        let mut backlog = self.backlog.lock();
        for (file, event) in std::mem::take(&mut self.events) {
            backlog.events.entry(file).or_insert(event);
        }
    }
}

#[cfg(test)]
mod limits {
    #[test]
    fn the_wait_before_a_restart() {
        let seconds = [0, 1, 2, 5, 6, u32::MAX].map(|crashes| super::backoff(crashes).as_secs());
        assert_eq!(seconds, [0, 1, 2, 16, 30, 30]);
    }
}
