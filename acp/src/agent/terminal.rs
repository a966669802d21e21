//! Commands that an agent runs, in its editor or by itself.

use std::fmt;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use tieline_jsonrpc::{CallOptions, Error, Result};

use super::Session;
use crate::edge::{method, v1};
use crate::types::{
    Empty, ExitStatus, TerminalCommand, TerminalId, TerminalOutput, TerminalRef, ToolCall,
    ToolCallUpdate, ToolStatus,
};
use crate::workspace::Running;

/// A running command. Dropping it ends the command and releases its terminal.
pub struct Terminal {
    running: Box<dyn Running>,
    id: Option<String>,
}

impl Terminal {
    /// The editor's id for it, which a tool call can show. The agent's own have none.
    pub fn id(&self) -> Option<TerminalId> {
        self.id.as_ref().map(TerminalId::new)
    }

    /// What the command has printed so far.
    pub async fn output(&self) -> Result<TerminalOutput> {
        self.running.output().await
    }

    /// Waits for its end, however long that takes.
    pub async fn wait(&self) -> Result<ExitStatus> {
        self.running.wait().await
    }

    /// Ends it. Its output stays.
    pub async fn kill(&self) -> Result<()> {
        self.running.kill().await
    }
}

impl fmt::Debug for Terminal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Terminal")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

impl Session {
    /// Starts a command in one of the editor's terminals, or else in one of the
    /// [agent's own](super::Server::terminals).
    pub async fn terminal(&self, mut command: TerminalCommand) -> Result<Terminal> {
        command.session_id = Some(self.wire_id().to_owned());
        command.cwd = command.cwd.map(|cwd| self.absolute(cwd));
        if !self.editor().capabilities().terminal {
            let terminals = self.editor().server().terminals.as_ref();
            let terminals = terminals.ok_or_else(|| Error::unsupported("terminal"))?;
            self.may_act()?;
            let running = terminals.start(command, &self.roots()).await?;
            return Ok(Terminal { running, id: None });
        }
        // Aside, so that a terminal that comes after a cancel is still released.
        let session = self.clone();
        self.aside(async move {
            let created = session.call(method::CREATE_TERMINAL, command, CallOptions::new());
            let TerminalId { terminal_id, .. } = created.await?;
            let name = TerminalRef::new(session.wire_id(), &terminal_id);
            let session = session.unscoped();
            Ok(Terminal {
                running: Box::new(Borrowed { session, name }),
                id: Some(terminal_id),
            })
        })
        .await
    }

    /// Runs a command to its end as a tool call that has been sent: shows its output
    /// there, and completes or fails the call by the exit status.
    pub async fn run(&self, call: &ToolCall, command: TerminalCommand) -> Result<TerminalOutput> {
        let terminal = self.terminal(command).await?;
        let shown = |update: ToolCallUpdate| update.content(call.content.clone());
        self.send(match terminal.id() {
            Some(id) => shown(call.started()).showing(id),
            None => call.started(),
        })
        .await?;
        let status = terminal.wait().await?;
        let ended = ToolCallUpdate::new(&call.id).status(match status.is_success() {
            true => ToolStatus::Completed,
            false => ToolStatus::Failed,
        });
        let output = terminal.output().await?.exit_status(status);
        // As text, which a replay can still show.
        let text = v1::fenced("", &output.output);
        self.send(shown(ended).showing(text)).await?;
        Ok(output)
    }
}

/// One of the editor's terminals.
struct Borrowed {
    session: Session,
    name: TerminalRef,
}

impl Borrowed {
    async fn call<R>(&self, method: &str, options: CallOptions) -> Result<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        self.session.call(method, self.name.clone(), options).await
    }
}

#[async_trait]
impl Running for Borrowed {
    async fn output(&self) -> Result<TerminalOutput> {
        self.call(method::TERMINAL_OUTPUT, CallOptions::new()).await
    }

    async fn wait(&self) -> Result<ExitStatus> {
        let options = CallOptions::new().timeout(None);
        self.call(method::AWAIT_TERMINAL, options).await
    }

    async fn kill(&self) -> Result<()> {
        let killed = self.call::<Empty>(method::KILL_TERMINAL, CallOptions::new());
        killed.await.map(drop)
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if self.session.may_act().is_ok() {
            let peer = self.session.editor().peer();
            let released = peer.call::<_, Empty>(method::RELEASE_TERMINAL, self.name.clone());
            self.session.spawn(async { _ = released.await });
        }
    }
}
