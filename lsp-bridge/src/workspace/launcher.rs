//! Finds a server's program and starts it.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::client::{Client, ClientBuilder};
use crate::config::{Endpoint, Readiness, ServerConfig};
use crate::root::Root;

/// How long a missing program is taken to stay missing.
const RECHECK: Duration = Duration::from_secs(10);
const VERSION_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Launcher {
    config: Arc<ServerConfig>,
    /// What the last search found, and when.
    found: Mutex<Option<(Option<PathBuf>, Instant)>>,
}

impl Launcher {
    pub(super) fn new(config: Arc<ServerConfig>) -> Self {
        Self {
            config,
            found: Mutex::new(None),
        }
    }

    pub(super) async fn is_installed(&self, root: &Root) -> bool {
        matches!(self.config.endpoint, Endpoint::Tcp(_)) || self.program(root).await.is_some()
    }

    /// How to get the server.
    pub(super) fn advice(&self) -> String {
        match (&self.config.install, &self.config.endpoint) {
            (Some(install), _) => format!("for {}: {install}", self.config.name),
            (None, Endpoint::Command(command)) => format!(
                "put {:?} on PATH",
                command.first().cloned().unwrap_or_default()
            ),
            (None, Endpoint::Tcp(address)) => format!("start it at {address}"),
        }
    }

    pub(super) async fn launch(&self, root: &Root, client: ClientBuilder) -> crate::Result<Client> {
        let config = &self.config;
        let mut builder = client
            .initialization_options(config.initialization_options.clone())
            .settings(config.settings.clone());
        builder.profile.check_token = config.checker.map(|checker| checker.progress_token);
        if let Readiness::Log(mark) = &config.readiness {
            builder.profile.log_mark = Some(mark.clone());
        }
        match &config.endpoint {
            Endpoint::Tcp(address) => builder.connect(address.as_str()).await,
            Endpoint::Command(words) => {
                let mut command = self.command(self.program(root).await.unwrap_or_default(), root);
                command.args(words.iter().skip(1));
                builder.spawn(command).await
            }
        }
    }

    async fn program(&self, root: &Root) -> Option<PathBuf> {
        let mut found = self.found.lock().await;
        if found
            .as_ref()
            .is_none_or(|(program, at)| program.is_none() && at.elapsed() > RECHECK)
        {
            *found = Some((self.find(root).await, Instant::now()));
        }
        found.as_ref()?.0.clone()
    }

    async fn find(&self, root: &Root) -> Option<PathBuf> {
        let Endpoint::Command(words) = &self.config.endpoint else {
            return None;
        };
        let own_path = self
            .config
            .env
            .iter()
            .rfind(|(name, _)| name == "PATH")
            .map(|(_, path)| path.clone());
        let path = own_path
            .or_else(|| std::env::var_os("PATH"))
            .unwrap_or_default();
        // A relative entry would run whatever the project has under that name.
        let path = std::env::join_paths(
            std::env::split_paths(&path).filter(|folder| folder.is_absolute()),
        )
        .ok();
        let program = which::which_in(
            words.first()?,
            path.filter(|path| !path.is_empty()),
            root.path(),
        )
        .ok()?;
        let Some(minimum) = self.config.min_version else {
            return Some(program);
        };

        let mut command = tokio::process::Command::from(self.command(program.clone(), root));
        let output = command
            .arg("--version")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let output = timeout(VERSION_TIMEOUT, output)
            .await
            .ok()?
            .ok()
            .filter(|output| output.status.success())?;
        let version = String::from_utf8_lossy(&output.stdout);
        let major: u32 = version
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse().ok())?;
        (major >= minimum).then_some(program)
    }

    fn command(&self, program: PathBuf, root: &Root) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(root.path())
            .envs(self.config.env.iter().cloned());
        command
    }
}
