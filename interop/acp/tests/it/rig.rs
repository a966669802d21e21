//! Starts the fixture agent on one transport, and connects clients of one version to it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use tieline_acp::agent::Confinement;
use tieline_acp::client::{ClientBuilder, Session, Turn};
use tieline_acp::http::Listener;
use tieline_acp::{Client, Direction, Store, Version};
use tieline_interop_acp::{Accounts, server};

pub(crate) type Frames = Vec<(Direction, String)>;

#[derive(Clone, Copy)]
pub(crate) enum Carrier {
    Stdio,
    InProcess,
    WebSocket,
}

pub(crate) struct Rig {
    carrier: Carrier,
    pub(crate) version: Version,
    folder: TempDir,
    taps: Option<Mutex<Vec<Arc<Mutex<Frames>>>>>,
}

impl Rig {
    pub(crate) fn new(carrier: Carrier, version: Version) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("work")).unwrap();
        Self {
            carrier,
            version,
            folder,
            taps: None,
        }
    }

    pub(crate) fn tapped(self) -> Self {
        let taps = Some(Mutex::default());
        Self { taps, ..self }
    }

    pub(crate) fn frames(&self) -> Vec<Frames> {
        let taps = self.taps.as_ref().unwrap().lock().unwrap();
        taps.iter().map(|tap| tap.lock().unwrap().clone()).collect()
    }

    pub(crate) fn is_v2(&self) -> bool {
        self.version == Version::V2
    }

    pub(crate) fn cwd(&self) -> PathBuf {
        self.folder.path().join("work")
    }

    pub(crate) async fn session(&self) -> Session {
        self.session_of(Client::builder()).await
    }

    pub(crate) async fn session_of(&self, builder: ClientBuilder) -> Session {
        self.start(builder, false)
            .await
            .new_session(self.cwd())
            .await
            .unwrap()
    }

    pub(crate) async fn client(&self) -> Client {
        self.start(Client::builder(), false).await
    }

    /// Each client gets an agent of its own, and all of them share one store.
    pub(crate) async fn start(&self, builder: ClientBuilder, has_login: bool) -> Client {
        let mut builder = builder.max_version(self.version);
        if let Some(taps) = &self.taps {
            let frames = Arc::<Mutex<Frames>>::default();
            taps.lock().unwrap().push(frames.clone());
            builder = builder.tap(move |way: Direction, frame: &str| {
                frames.lock().unwrap().push((way, frame.to_owned()));
            });
        }
        let store = format!("sqlite:{}", self.folder.path().join("history.db").display());
        let server = async || match server(Some(Store::open(&store).await.unwrap())) {
            server if has_login => server.login(Accounts::default()),
            server => server,
        };
        let client = match self.carrier {
            Carrier::Stdio => {
                let mut command = Command::new(env!("CARGO_BIN_EXE_acp-fixture-agent"));
                command
                    .args(["--store", &store])
                    .args(has_login.then_some("--login"));
                builder.spawn(command).await
            }
            Carrier::InProcess => builder.over(server().await.in_process().unwrap()).await,
            Carrier::WebSocket => {
                let listener = Listener::bind("127.0.0.1:0").await.unwrap();
                let url = format!("ws://{}/acp", listener.local_addr());
                let server = server()
                    .await
                    .confine(Confinement::new([self.folder.path()]));
                tokio::spawn(server.serve_on(listener));
                builder.connect(url).await
            }
        };
        let client = client.unwrap();
        assert_eq!(client.version(), self.version);
        client
    }
}

pub(crate) async fn patiently(test: impl Future<Output = ()>) {
    let limit = Duration::from_secs(60);
    tokio::time::timeout(limit, Box::pin(test))
        .await
        .expect("the test hangs");
}

pub(crate) async fn ask(session: &mut Session, prompt: &str) -> String {
    session.prompt(prompt).text().await.unwrap()
}

/// Reads a turn until the agent says that it is waiting, and gives what came before.
pub(crate) async fn until_waiting(turn: &mut Turn<'_>) -> tieline_acp::Transcript {
    let mut transcript = tieline_acp::Transcript::new();
    while transcript
        .subagents
        .values()
        .chain([&transcript])
        .all(|it| it.answer() != "waiting")
    {
        transcript.apply(turn.next().await.unwrap().unwrap());
    }
    transcript
}
