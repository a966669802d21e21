//! One small service in every protocol, with default settings: the subject of the benchmarks.

mod a2a;
mod acp;
mod mcp_client;
mod runtime;
mod tools;

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use clap::{Parser, Subcommand};
use tieline_http::JsonRpc;
use tieline_jsonrpc::{Result, Router};

/// One small service in every protocol.
#[derive(Parser)]
#[command(name = "echo-service", version)]
enum Command {
    /// Serves 50 MCP tools.
    #[command(subcommand)]
    Mcp(McpTransport),
    /// Calls the `echo` tool of a stdio server, and checks each result.
    McpClient {
        /// How many calls to make.
        calls: u64,
        /// How many of them run at a time.
        window: NonZeroUsize,
        /// The server's program and arguments.
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Serves an ACP agent that streams chunks, or echoes its prompt.
    Acp,
    /// Serves an A2A agent that echoes its message.
    A2a { address: SocketAddr },
    /// Serves the JSON-RPC method `echo` over HTTP.
    Jsonrpc { address: SocketAddr },
}

#[derive(Subcommand)]
enum McpTransport {
    /// On standard input and output.
    Stdio,
    /// On HTTP, at `/mcp`.
    Http { address: SocketAddr },
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Mcp(McpTransport::Stdio) => tools::server(50).serve_stdio().await,
        Command::Mcp(McpTransport::Http { address }) => tools::server(50).serve_http(address).await,
        Command::McpClient {
            calls,
            window,
            command,
        } => {
            let mut server = std::process::Command::new(&command[0]);
            let client = tieline_mcp::Client::spawn(server.args(&command[1..])).await?;
            mcp_client::call_many(&client, calls, window.get()).await?;
            client.close().await;
            Ok(())
        }
        Command::Acp => acp::server().serve_stdio().await,
        Command::A2a { address } => a2a::server().serve_http(address).await,
        Command::Jsonrpc { address } => {
            let router = Router::new().method("echo", async |echo: tools::Echo| echo);
            JsonRpc::new(router).serve_http(address).await
        }
    }
}

fn main() -> Result<()> {
    runtime::run(run(Command::parse()))
}
