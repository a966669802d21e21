//! What is being checked.

use std::ffi::OsString;
use std::fmt;
use std::io::{PipeReader, PipeWriter};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use crate::wire::redact;

/// A server or an agent: a URL, a command, or a function that serves two pipes.
///
/// A `&str` converts to a URL, and a [`Command`] to a process that speaks on stdio.
#[derive(Clone)]
pub struct Target(pub(crate) Place);

#[derive(Clone)]
pub(crate) enum Place {
    Url(String),
    Command(Launch),
    Streams(Arc<dyn Fn(PipeReader, PipeWriter) + Send + Sync>),
}

/// A command that can be started more than once.
#[derive(Clone)]
pub(crate) struct Launch {
    program: OsString,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, Option<OsString>)>,
    directory: Option<PathBuf>,
}

impl Launch {
    pub(crate) fn build(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }
}

impl Target {
    /// A server in this process. For each connection `serve` gets a thread, its input and its output.
    pub fn streams(serve: impl Fn(PipeReader, PipeWriter) + Send + Sync + 'static) -> Self {
        Self(Place::Streams(Arc::new(serve)))
    }

    pub(crate) fn url(&self) -> Option<&str> {
        match &self.0 {
            Place::Url(url) => Some(url),
            _ => None,
        }
    }
}

impl From<&str> for Target {
    fn from(url: &str) -> Self {
        url.to_owned().into()
    }
}

impl From<String> for Target {
    fn from(url: String) -> Self {
        Self(Place::Url(url))
    }
}

impl From<&mut Command> for Target {
    fn from(command: &mut Command) -> Self {
        let variables = command.get_envs();
        Self(Place::Command(Launch {
            program: command.get_program().into(),
            arguments: command.get_args().map(Into::into).collect(),
            variables: variables
                .map(|(name, value)| (name.into(), value.map(Into::into)))
                .collect(),
            directory: command.get_current_dir().map(Into::into),
        }))
    }
}

impl From<Command> for Target {
    fn from(mut command: Command) -> Self {
        (&mut command).into()
    }
}

/// Shows the URL or the command line, without credentials.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let launch = match &self.0 {
            Place::Url(url) => return f.write_str(&redact::url(url)),
            Place::Streams(_) => return f.write_str("a server in this process"),
            Place::Command(launch) => launch,
        };
        write!(f, "{}", launch.program.display())?;
        let mut is_secret = false;
        for argument in &launch.arguments {
            let argument = argument.to_string_lossy();
            let header = argument.split_once(':');
            match header.filter(|(name, _)| redact::is_secret(name)) {
                _ if is_secret => f.write_str(" [redacted]")?,
                Some((name, _)) => write!(f, " {name}: [redacted]")?,
                None => write!(f, " {}", redact::text(&argument))?,
            }
            is_secret = redact::is_secret_flag(&argument);
        }
        Ok(())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}
