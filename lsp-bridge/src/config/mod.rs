//! Which language servers serve which files, and how long to wait for them.

mod file;
mod presets;

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tieline_jsonrpc::Tap;

/// The language servers of a [`Workspace`](crate::Workspace), and its timeouts.
///
/// The default holds the presets. A file goes to the first installed server
/// that lists its extension.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) servers: Vec<ServerConfig>,
    pub(crate) request_timeout: Duration,
    pub(crate) index_timeout: Duration,
    pub(crate) tap: Option<Tap>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            servers: presets::all(),
            ..Self::empty()
        }
    }
}

impl Config {
    /// A configuration without the presets.
    pub fn empty() -> Self {
        let timeout = Duration::from_secs(30);
        Self {
            servers: Vec::new(),
            request_timeout: timeout,
            index_timeout: timeout,
            tap: None,
        }
    }

    /// Adds a server ahead of all others, in place of any of the same name.
    #[must_use]
    pub fn server(mut self, server: ServerConfig) -> Self {
        self.servers.retain(|other| other.name != server.name);
        self.servers.insert(0, server);
        self
    }

    /// How long a server may take over one request. The default is 30 s.
    #[must_use]
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout.min(LONGEST_WAIT);
        self
    }

    /// How long a query waits for indexing or diagnostics before it answers
    /// with what there is. The default is 30 s.
    #[must_use]
    pub fn index_timeout(mut self, timeout: Duration) -> Self {
        self.index_timeout = timeout.min(LONGEST_WAIT);
        self
    }

    /// Shows every frame of every server to `tap`.
    #[must_use]
    pub fn tap(mut self, tap: impl Into<Tap>) -> Self {
        self.tap = Some(tap.into());
        self
    }
}

/// Keeps deadlines within what an `Instant` can hold.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// How a server shows that it has indexed the project.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Readiness {
    /// It reports progress, and is ready once that has ended and it stays
    /// quiet. If it never reports any, its answers are unconfirmed.
    #[default]
    Progress,
    /// It holds requests back until it can answer them in full.
    Immediate,
    /// It sends `experimental/serverStatus`.
    Status,
    /// It logs a message that contains this text.
    Log(String),
}

/// How to reach one language server.
#[derive(Clone)]
pub struct ServerConfig {
    pub(crate) name: String,
    pub(crate) endpoint: Endpoint,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) extensions: Vec<String>,
    pub(crate) language: Option<String>,
    pub(crate) project_files: Vec<String>,
    pub(crate) readiness: Readiness,
    pub(crate) initialization_options: Value,
    pub(crate) settings: Value,
    pub(crate) install: Option<String>,
    /// The command is the server only if `--version` succeeds and shows at least this major version.
    pub(crate) min_version: Option<u32>,
    /// A symbol search with this many results was cut short.
    pub(crate) search_limit: Option<usize>,
    pub(crate) checker: Option<Checker>,
    /// It may be a front for another process, and outlive that.
    pub(crate) may_be_wrapper: bool,
}

#[derive(Clone)]
pub(crate) enum Endpoint {
    Command(Vec<OsString>),
    Tcp(String),
}

/// A compiler that a server runs on request, and whose findings it pushes.
#[derive(Clone, Copy)]
pub(crate) struct Checker {
    pub(crate) notification: &'static str,
    pub(crate) progress_token: &'static str,
}

impl ServerConfig {
    /// A server that runs as a child process: a program, then its arguments.
    pub fn command(
        name: impl Into<String>,
        command: impl IntoIterator<Item: Into<OsString>>,
    ) -> Self {
        Self::new(
            name.into(),
            Endpoint::Command(command.into_iter().map(Into::into).collect()),
        )
    }

    /// A server that already listens at `host:port`.
    pub fn tcp(name: impl Into<String>, address: impl Into<String>) -> Self {
        Self::new(name.into(), Endpoint::Tcp(address.into()))
    }

    /// The preset of this name, to adjust or to put ahead of the others.
    pub fn preset(name: &str) -> Option<Self> {
        presets::all()
            .into_iter()
            .find(|preset| preset.name == name)
    }

    fn new(name: String, endpoint: Endpoint) -> Self {
        Self {
            name,
            endpoint,
            env: Vec::new(),
            extensions: Vec::new(),
            language: None,
            project_files: Vec::new(),
            readiness: Readiness::default(),
            initialization_options: Value::Null,
            settings: Value::Null,
            install: None,
            min_version: None,
            search_limit: None,
            checker: None,
            may_be_wrapper: true,
        }
    }

    /// Sets the extensions of the files that it serves, such as `rs`.
    #[must_use]
    pub fn extensions(mut self, extensions: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let bare = |extension: &str| extension.trim_start_matches(['*', '.']).to_owned();
        self.extensions = extensions
            .into_iter()
            .map(|extension| bare(extension.as_ref()))
            .collect();
        self
    }

    /// Sets the LSP language identifier. By default it follows from the extension.
    #[must_use]
    pub fn language(mut self, language: impl Into<String>) -> Self {
        self.language = Some(language.into());
        self
    }

    /// Names the files that define a project. A change to one restarts the server.
    #[must_use]
    pub fn project_files(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.project_files = names.into_iter().map(Into::into).collect();
        self
    }

    /// Sets how it shows that it has indexed the project.
    #[must_use]
    pub fn readiness(mut self, readiness: Readiness) -> Self {
        self.readiness = readiness;
        self
    }

    /// Adds a variable to its environment.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Adds to the `initializationOptions` that it is sent.
    #[must_use]
    pub fn initialization_options(mut self, options: Value) -> Self {
        merge(&mut self.initialization_options, options);
        self
    }

    /// Adds to the settings from which `workspace/configuration` is answered.
    #[must_use]
    pub fn settings(mut self, settings: Value) -> Self {
        merge(&mut self.settings, settings);
        self
    }

    /// Says how to install it, for the error when it is missing.
    #[must_use]
    pub fn install(mut self, advice: impl Into<String>) -> Self {
        self.install = Some(advice.into());
        self
    }

    pub(crate) fn serves(&self, file: &Path) -> bool {
        file.extension()
            .is_some_and(|extension| self.extensions.iter().any(|own| extension == &**own))
    }

    pub(crate) fn is_project_file(&self, file: &Path) -> bool {
        file.file_name()
            .is_some_and(|name| self.project_files.iter().any(|own| name == &**own))
    }

    pub(crate) fn language_of<'a>(&'a self, file: &'a Path) -> &'a str {
        let extension = file
            .extension()
            .and_then(|extension| extension.to_str())
            .unwrap_or_default();
        self.language
            .as_deref()
            .unwrap_or_else(|| presets::language(extension))
    }
}

/// Leaves out the command, environment and settings, which can hold credentials.
impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig")
            .field("name", &self.name)
            .field("extensions", &self.extensions)
            .finish_non_exhaustive()
    }
}

fn merge(base: &mut Value, addition: Value) {
    match (base, addition) {
        (Value::Object(base), Value::Object(addition)) => {
            for (key, value) in addition {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (_, Value::Null) => {}
        (base, addition) => *base = addition,
    }
}
