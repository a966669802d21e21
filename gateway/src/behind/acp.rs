//! An ACP agent: a process for each caller, and in it a session for each conversation.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use tieline_a2a::AgentCard;
use tieline_acp::client::{ClientBuilder, Session};
use tieline_acp::types::{ElicitAction, ElicitResult, Elicitation, Setup, code};
use tieline_acp::{Client, Server};
use tokio::sync::{Semaphore, watch};

use super::prompt::{self, Asker, Demand, Held};
use crate::agent::{Behind, End, Fault, Memory, Turn};
use crate::job::Outlet;
use crate::shelf::Shelf;
use crate::{Error, ErrorKind, Result, lock};

/// How to run an ACP agent, for [`Agent::acp`](crate::Agent::acp).
#[must_use]
pub struct Acp {
    source: Source,
    client: ClientBuilder,
    setup: Setup,
    max_processes: usize,
    max_sessions: usize,
    idle: Duration,
}

enum Source {
    Command(Box<dyn Fn() -> Command + Send + Sync>),
    InProcess(Box<Server>),
}

impl Acp {
    /// An agent that is a program. Each caller gets a process of its own.
    pub fn command(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self::new(Source::Command(Box::new(command)))
    }

    /// An agent in this process. Each caller gets a connection of its own.
    pub fn in_process(server: Server) -> Self {
        Self::new(Source::InProcess(Box::new(server))).max_processes(1024)
    }

    fn new(source: Source) -> Self {
        Self {
            source,
            client: Client::builder().info("tieline-gateway", env!("CARGO_PKG_VERSION")),
            setup: Setup::new("."),
            max_processes: 16,
            max_sessions: 256,
            idle: Duration::from_secs(1800),
        }
    }

    /// Sets the working directory of every session. Default: the current one.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.setup.cwd = folder.into();
        self
    }

    /// Sets all that sessions are opened with, such as MCP servers.
    pub fn setup(self, setup: Setup) -> Self {
        Self { setup, ..self }
    }

    /// Sets up the agent's client, say to offer files and terminals, which it
    /// otherwise does not. Questions go to the caller in any case.
    pub fn client(self, client: ClientBuilder) -> Self {
        Self { client, ..self }
    }

    /// Sets how many callers can have a process at once. The longest idle makes
    /// room, and if none is idle the caller is refused. Default: 16, or 1,024 in process.
    pub fn max_processes(self, count: usize) -> Self {
        Self {
            max_processes: count.clamp(1, Semaphore::MAX_PERMITS),
            ..self
        }
    }

    /// Likewise for the open sessions of one caller. Default: 256.
    pub fn max_sessions(self, count: usize) -> Self {
        Self {
            max_sessions: count.max(1),
            ..self
        }
    }

    /// Sets how long an idle session or process is kept. Default: 30 minutes.
    pub fn idle_timeout(self, idle: Duration) -> Self {
        Self { idle, ..self }
    }
}

impl fmt::Debug for Acp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acp")
            .field("cwd", &self.setup.cwd)
            .finish_non_exhaustive()
    }
}

pub(crate) struct Pool {
    settings: Acp,
    workers: Shelf<Worker>,
    /// A process that has lost its place counts until it is gone.
    processes: Arc<Semaphore>,
}

/// What one caller has.
struct Worker {
    client: tokio::sync::Mutex<Option<Client>>,
    seats: Shelf<Seat>,
    /// Where each session's questions go while it has a turn.
    askers: Arc<Mutex<HashMap<String, Asker>>>,
}

/// One conversation.
#[derive(Default)]
struct Seat {
    session: tokio::sync::Mutex<Option<Session>>,
    demand: watch::Sender<Demand>,
}

impl Pool {
    pub(crate) async fn start(mut settings: Acp) -> Result<(Self, AgentCard)> {
        settings.setup.cwd = std::path::absolute(&settings.setup.cwd)?;
        if !settings.setup.cwd.is_dir() {
            return Err(Error::internal(format!(
                "{} is not a directory",
                settings.setup.cwd.display()
            )));
        }
        let pool = Self {
            workers: Shelf::new(settings.max_processes, settings.idle, "agent processes"),
            processes: Arc::new(Semaphore::new(settings.max_processes)),
            settings,
        };
        let worker = pool.workers.lend("", || pool.worker())?;
        let card = card(&pool.client(&worker, "").await?);
        Ok((pool, card))
    }

    fn worker(&self) -> Worker {
        let seats = Shelf::new(
            self.settings.max_sessions,
            self.settings.idle,
            "conversations at once",
        );
        Worker {
            client: None.into(),
            seats,
            askers: Arc::default(),
        }
    }

    /// The caller's connection, made anew if its process has ended.
    async fn client(&self, worker: &Worker, owner: &str) -> Result<Client> {
        let mut current = worker.client.lock().await;
        if let Some(client) = current.as_ref().filter(|client| !client.peer().is_closed()) {
            return Ok(client.clone());
        }
        if let Some(ended) = current.take() {
            ended.close().await;
        }
        let permit = self.processes.clone().acquire_owned().await;
        let permit = permit.map_err(|_| Error::overloaded("the gateway is shutting down"))?;
        let askers = worker.askers.clone();
        let ask = async move |question: Elicitation| {
            let asker = question
                .session_id
                .as_ref()
                .and_then(|id| lock(&askers).get(id).cloned());
            match asker {
                Some(asker) => asker.elicit(question).await,
                None => ElicitResult::new(ElicitAction::Cancel),
            }
        };
        let builder = self
            .settings
            .client
            .clone()
            .on_form(ask.clone())
            .on_visit(ask);
        let client = match &self.settings.source {
            Source::Command(command) => builder.spawn(command()).await?,
            Source::InProcess(server) => {
                let (ours, theirs) = tieline_acp::Transport::pair();
                tokio::spawn(Server::clone(server).serve_as(theirs, owner.to_owned()));
                builder.over(ours).await?
            }
        };
        let peer = client.peer().downgrade();
        tokio::spawn(async move {
            peer.closed().await;
            if let Some(process) = peer.process() {
                process.wait().await;
            }
            drop(permit);
        });
        Ok(current.insert(client).clone())
    }

    /// `None` if the agent no longer has the session.
    async fn reopen(&self, client: &Client, id: &str) -> Result<Option<Session>> {
        let setup = self.settings.setup.clone();
        let opened = match client.capabilities().session_capabilities.resume {
            Some(_) => client.resume_session(id, setup).await,
            None => client.load_session(id, setup).await,
        };
        match opened {
            Err(error) if error.is_retryable() || error.code() == code::AUTH_REQUIRED => Err(error),
            Err(error) if matches!(error.kind(), ErrorKind::Peer | ErrorKind::Unsupported) => {
                tracing::info!(%error, "a session cannot be opened again");
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }
}

#[async_trait]
impl Behind for Pool {
    async fn run(&self, turn: Turn, memory: &mut Memory, outlet: &Outlet) -> Result<End> {
        let worker = self.workers.lend(&turn.owner, || self.worker())?;
        let seat = worker.seats.lend(&turn.conversation, Seat::default)?;
        let queued = Held::new(&seat.demand, |demand| &mut demand.queued);
        let mut open = seat.session.lock().await;
        drop(queued);

        let client = self.client(&worker, &turn.owner).await?;
        let alive = open
            .take()
            .filter(|session| session.client().peer().is_same(&client.peer()));
        let session = match alive {
            Some(session) => session,
            None => match memory.load().await?.and_then(|kept| kept.id) {
                None => client.new_session(self.settings.setup.clone()).await?,
                Some(id) => match self.reopen(&client, &id).await? {
                    Some(session) => session,
                    None => {
                        memory.save(None, None).await?;
                        let lost = "The agent no longer has this conversation. The next message begins it afresh.";
                        return Ok(End::Failed(Fault::NotFound, lost.into()));
                    }
                },
            },
        };
        let session = open.insert(session);
        memory.save(Some(session.id()), None).await?;
        prompt::run(session, turn, outlet, &worker.askers, &seat.demand).await
    }

    fn meaning(&self, code: i64) -> Option<Fault> {
        match code {
            code::AUTH_REQUIRED => Some(Fault::Unauthorized),
            code::NOT_FOUND => Some(Fault::NotFound),
            _ => None,
        }
    }

    async fn close(&self) {
        self.processes.close();
        join_all(self.workers.drain().into_iter().map(async |worker| {
            if let Some(client) = worker.client.lock().await.take() {
                client.close().await;
            }
        }))
        .await;
    }
}

fn card(client: &Client) -> AgentCard {
    let info = client
        .info()
        .unwrap_or_else(|| tieline_acp::types::Implementation::new("agent", ""));
    let described = format!("The agent {}.", info.title.as_ref().unwrap_or(&info.name));
    let version = Some(info.version).filter(|version| !version.is_empty());
    let mut card = AgentCard::new(
        info.name,
        info.description.unwrap_or(described),
        version.unwrap_or("0".into()),
    );
    let takes = client.capabilities().prompt_capabilities;
    let modes = [
        ("text/plain", true),
        ("text/*", true),
        ("application/json", true),
        ("image/*", takes.image),
        ("audio/*", takes.audio),
        ("application/*", takes.embedded_context),
    ];
    card.default_input_modes = modes
        .into_iter()
        .filter(|mode| mode.1)
        .map(|mode| mode.0.into())
        .collect();
    card
}
