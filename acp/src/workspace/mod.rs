//! Files and terminals for an agent to work with.
//!
//! A client offers them with [`ClientBuilder::files`](crate::ClientBuilder::files) and
//! [`ClientBuilder::terminals`](crate::ClientBuilder::terminals). An agent can have its
//! own for editors that offer none: see [`Server::files`](crate::Server::files).

mod files;
mod roots;
mod terminals;

use async_trait::async_trait;
use futures_channel::oneshot;
use tieline_jsonrpc::{Error, Result};

pub use files::LocalFiles;
pub use roots::Roots;
pub use terminals::LocalTerminals;

use crate::types::{ExitStatus, ReadFileParams, TerminalCommand, TerminalOutput, WriteFileParams};

/// Reads and writes text files. Implement it to serve an editor's unsaved buffers.
#[async_trait]
pub trait Files: Send + Sync + 'static {
    /// Gives the lines that `request` asks for. [`Roots::resolve`] checks its path.
    async fn read(&self, request: ReadFileParams, roots: &Roots) -> Result<String>;

    /// Creates or replaces a file.
    async fn write(&self, request: WriteFileParams, roots: &Roots) -> Result<()>;

    /// Whether [`write`](Self::write) is offered at all.
    fn is_writable(&self) -> bool {
        true
    }
}

/// Starts commands.
#[async_trait]
pub trait Terminals: Send + Sync + 'static {
    /// Starts one. [`Roots::resolve`] checks its directory.
    async fn start(&self, command: TerminalCommand, roots: &Roots) -> Result<Box<dyn Running>>;
}

/// A command in a terminal. Dropping it ends the command.
#[async_trait]
pub trait Running: Send + Sync + 'static {
    /// What it has printed so far, and how it ended if it has.
    async fn output(&self) -> Result<TerminalOutput>;

    /// Waits for its end.
    async fn wait(&self) -> Result<ExitStatus>;

    /// Ends it. Its output stays.
    async fn kill(&self) -> Result<()>;
}

/// Runs `work` on a thread of its own, since a disk may stall and executors differ.
pub(crate) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, outcome) = oneshot::channel();
    std::thread::Builder::new().spawn(move || done.send(work()))?;
    outcome.await.map_err(Error::internal)?
}
