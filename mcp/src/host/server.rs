//! How to reach one server.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tieline_http::Secret;
use tieline_jsonrpc::{Error, Process, Result};

use super::HostBuilder;
use crate::{Client, ClientBuilder};

/// What a child needs to find its programs, its user's files and the network.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "DISPLAY",
    "WAYLAND_DISPLAY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS", "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT",
    "PROCESSOR_ARCHITECTURE", "PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP",
    "TMP", "USERNAME", "USERPROFILE", "WINDIR",
];
const INHERITED_PREFIXES: [&str; 2] = ["LC_", "XDG_"];

type Connector = Arc<dyn Fn(ClientBuilder) -> BoxFuture<'static, Result<Client>> + Send + Sync>;

/// One of a [`Host`](super::Host)'s servers.
#[derive(Clone)]
pub struct ServerConfig {
    name: String,
    source: Source,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    current_dir: Option<PathBuf>,
    headers: Vec<(String, Secret)>,
    oauth_client_id: Option<String>,
}

#[derive(Clone)]
enum Source {
    Stdio(OsString),
    Http(String),
    Sse(String),
    Connected(Client),
    Connector(Connector),
    Unusable(Error),
}

impl ServerConfig {
    /// A program to start.
    pub fn stdio(name: impl Into<String>, program: impl Into<OsString>) -> Self {
        Self::new(name.into(), Source::Stdio(program.into()))
    }

    /// A URL, in whichever HTTP transport its server speaks.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Source::Http(url.into()))
    }

    /// A URL that is known to speak HTTP+SSE.
    pub fn sse(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Source::Sse(url.into()))
    }

    /// A client that is already connected. The host cannot restart it, and leaves it open.
    pub fn connected(name: impl Into<String>, client: Client) -> Self {
        Self::new(name.into(), Source::Connected(client))
    }

    /// A server that `connect` reaches, at the start and at each restart.
    pub fn custom<F, Fut>(name: impl Into<String>, connect: F) -> Self
    where
        F: FnOnce(ClientBuilder) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Client>> + Send + 'static,
    {
        let connector: Connector = Arc::new(move |builder| Box::pin(connect.clone()(builder)));
        Self::new(name.into(), Source::Connector(connector))
    }

    pub(super) fn unusable(name: &str, reason: impl Into<Error>) -> Self {
        Self::new(name.to_owned(), Source::Unusable(reason.into()))
    }

    fn new(name: String, source: Source) -> Self {
        let (args, env, headers) = Default::default();
        Self {
            name,
            source,
            args,
            env,
            current_dir: None,
            headers,
            oauth_client_id: None,
        }
    }

    /// Adds an argument for a program.
    #[must_use]
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds arguments for a program.
    #[must_use]
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets environment variables for a program.
    #[must_use]
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.env.extend(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        self
    }

    /// Sets a program's working folder.
    #[must_use]
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.current_dir = Some(folder.into());
        self
    }

    /// Adds headers for a URL.
    #[must_use]
    pub fn headers(
        mut self,
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<Secret>)>,
    ) -> Self {
        self.headers.extend(
            headers
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        self
    }

    /// Names the OAuth client that was registered for a URL.
    #[must_use]
    pub fn oauth_client_id(mut self, id: impl Into<String>) -> Self {
        self.oauth_client_id = Some(id.into());
        self
    }

    /// The server's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The program with its arguments, its folder and the variables set here,
    /// say to show before it is trusted.
    pub fn command(&self) -> Option<Command> {
        let Source::Stdio(program) = &self.source else {
            return None;
        };
        Some(self.complete(Command::new(program)))
    }

    /// The URL of a remote server.
    pub fn url(&self) -> Option<&str> {
        match &self.source {
            Source::Http(url) | Source::Sse(url) => Some(url),
            _ => None,
        }
    }

    /// The value of a header for a remote server.
    pub fn header(&self, name: &str) -> Option<&Secret> {
        let found = self
            .headers
            .iter()
            .rfind(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value)
    }

    /// Why a server from a file cannot be used.
    pub fn obstacle(&self) -> Option<&Error> {
        match &self.source {
            Source::Unusable(reason) => Some(reason),
            _ => None,
        }
    }

    /// Whether the host makes the connection, and so may end it and make another.
    pub(super) fn is_owned(&self) -> bool {
        !matches!(self.source, Source::Connected(_))
    }

    pub(super) async fn connect(&self, host: &HostBuilder) -> Result<Client> {
        let client = host.client.clone();
        match &self.source {
            Source::Stdio(program) => client.spawn(self.child(program, host)).await,
            Source::Http(url) => self.remote(host).connect(url).await,
            Source::Sse(url) => self.remote(host).connect_sse(url).await,
            Source::Connected(client) => Ok(client.clone()),
            Source::Connector(connect) => connect(client).await,
            Source::Unusable(reason) => Err(reason.clone()),
        }
    }

    fn child(&self, program: &OsString, host: &HostBuilder) -> Command {
        let mut command = Process::command(program);
        if !host.inherit_environment {
            let inherited = std::env::vars_os().filter(|(name, _)| {
                let name = name.to_string_lossy().to_ascii_uppercase();
                INHERITED.contains(&&*name)
                    || INHERITED_PREFIXES.iter().any(|it| name.starts_with(it))
            });
            command.env_clear().envs(inherited);
        }
        self.complete(command)
    }

    fn complete(&self, mut command: Command) -> Command {
        command.args(&self.args).envs(self.env.iter().cloned());
        if let Some(folder) = &self.current_dir {
            command.current_dir(folder);
        }
        command
    }

    fn remote(&self, host: &HostBuilder) -> ClientBuilder {
        let mut client = host.client.clone();
        if let Some(filter) = &host.filter {
            client.http.options = client.http.options.address_filter(filter.clone());
        }
        #[cfg(feature = "oauth")]
        {
            client
                .http
                .oauth
                .take_if(|_| self.header("authorization").is_some());
            if let Some(id) = &self.oauth_client_id {
                client.http.oauth = client
                    .http
                    .oauth
                    .map(|it| it.identity(crate::client::oauth::Identity::new(id)));
            }
        }
        self.headers.iter().fold(client, |client, (name, value)| {
            client.header(name, value.clone())
        })
    }
}

/// Shows no argument, variable, URL or header, since any may hold a secret.
impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
