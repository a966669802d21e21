//! What a client that is not trusted may name.

use std::path::PathBuf;

use tieline_jsonrpc::{Error, Result, excerpt};

use crate::types::{McpServer, Setup};
use crate::workspace::Roots;

/// Keeps a remote client from leaving the agent's directories or making it run commands.
#[derive(Clone, Debug)]
#[must_use]
pub struct Confinement {
    roots: Roots,
    commands: Vec<McpServer>,
}

impl Confinement {
    /// Sessions work inside these directories, and name no MCP server that is a program.
    pub fn new(roots: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        Self {
            roots: Roots::new(roots),
            commands: Vec::new(),
        }
    }

    /// Lets clients name an MCP server with exactly this program, arguments and environment.
    pub fn allow_server(mut self, server: McpServer) -> Self {
        self.commands.push(server);
        self
    }

    /// Asks the file system, and so may block.
    pub(super) fn check(&self, setup: &Setup) -> Result<()> {
        for root in setup.roots() {
            if !self.roots.resolve(root)?.is_dir() {
                return Err(Error::invalid_params(
                    "a session's roots must be directories",
                ));
            }
        }
        setup.servers().iter().try_for_each(|server| {
            self.check_server(server).map_err(|why| {
                let name = excerpt(server.name());
                Error::invalid_params(format_args!("the MCP server `{name}` {why}"))
            })
        })
    }

    fn check_server(&self, server: &McpServer) -> Result<(), String> {
        let McpServer::Stdio(named) = server else {
            return Ok(());
        };
        let is_allowed = self.commands.iter().any(|allowed| {
            matches!(allowed, McpServer::Stdio(it)
                if (&it.command, &it.args, &it.env) == (&named.command, &named.args, &named.env))
        });
        let refusal = || "is a program that this agent does not run for its clients".into();
        is_allowed.then_some(()).ok_or_else(refusal)
    }
}
