//! Which program does a job on each side.

use std::path::{Path, PathBuf};
use std::process::Command;

/// An A2A binding, as cards name it.
pub type Binding = &'static str;

/// A job that both sides can do.
#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    McpStdio,
    /// A program that is only an MCP server, with this many tools and a binary resource.
    McpOnly(usize),
    McpHttp,
    McpHttpFiles,
    McpClient,
    McpHttpClient,
    Acp,
    AcpClient,
    A2a,
    A2aOn(Binding),
    A2aClient(Binding),
    JsonRpc,
}

/// Whose implementation runs.
pub enum Side {
    /// The folder that holds the rival programs.
    Rival(PathBuf),
    /// The `echo-service` program, with Tieline's others beside it.
    Tieline(PathBuf),
}

impl Side {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Rival(_) => "rival",
            Self::Tieline(_) => "Tieline",
        }
    }

    pub fn command(&self, service: Service) -> Command {
        use Service::*;
        let (rival, tieline) = match service {
            McpStdio => ("mcp-stdio", "echo-service mcp stdio"),
            McpOnly(_) => ("mcp-stdio", "bench-mcp"),
            McpHttp => ("mcp-http", "echo-service mcp http"),
            McpHttpFiles => ("mcp-http", "bench-peers mcp-http"),
            McpClient => ("mcp-client", "echo-service mcp-client"),
            McpHttpClient => ("mcp-http-client", "bench-peers mcp-http-client"),
            Acp => ("acp", "echo-service acp"),
            AcpClient => ("acp-client", "bench-peers acp-client"),
            A2a => ("a2a", "echo-service a2a"),
            A2aOn("GRPC") => ("a2a-grpc", "bench-peers a2a"),
            A2aOn(_) => ("a2a", "bench-peers a2a"),
            A2aClient(_) => ("a2a-client", "bench-peers a2a-client"),
            JsonRpc => ("jsonrpc", "echo-service jsonrpc"),
        };
        let mut command = match self {
            Self::Rival(folder) => Command::new(folder.join(format!("rival-{rival}"))),
            Self::Tieline(subject) => beside(subject, tieline),
        };
        match service {
            McpOnly(tools) => command.env("TOOLS", tools.to_string()),
            A2aClient(binding) => command.arg(binding),
            A2aOn(binding) => command.env("BINDING", binding),
            _ => &mut command,
        };
        command
    }
}

/// The command `line`, whose program is the subject or lies in its folder.
pub fn beside(subject: &Path, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(match words.next() {
        None | Some("echo-service") => subject.to_owned(),
        Some(program) => subject.with_file_name(program),
    });
    command.args(words);
    command
}
