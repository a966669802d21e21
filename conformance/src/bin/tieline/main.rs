//! The `tieline` command.

mod call;
mod check;
mod client;
mod list;
mod output;
mod place;
mod trace;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use tieline_conformance::printable;
use tieline_conformance::trace::relay;

type Result<T = ()> = std::result::Result<T, tieline_jsonrpc::BoxError>;

/// Checks, calls and traces any implementation of MCP, ACP, A2A, LSP or JSON-RPC.
#[derive(Parser)]
#[command(name = "tieline", version)]
enum Command {
    /// Judge a server, an agent or a client against its specification
    Check(check::Arguments),
    /// Show a server's tools, prompts and resources, or what an agent offers
    List(list::Arguments),
    /// Call a tool, prompt an agent or send it a message
    Call(call::Arguments),
    /// Sit between a client and a server and record their traffic, or show recordings
    Trace(trace::Arguments),
    /// Join stdio to the server that `check --client` plays
    #[command(hide = true)]
    Relay { address: SocketAddr },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Check(arguments) => check::run(arguments),
        Command::List(arguments) => list::run(arguments),
        Command::Call(arguments) => call::run(arguments),
        Command::Relay { address } => relay(io::stdin(), io::stdout(), address)
            .map(|()| 0)
            .map_err(Into::into),
        Command::Trace(arguments) => trace::run(arguments),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("tieline: {}", printable(&error.to_string()));
        2
    }))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(work)
}

/// Writes to a file, or to standard output, whose reader may have left.
fn emit(output: Option<&Path>, text: &str) -> Result {
    let Some(path) = output else {
        let written = io::stdout()
            .write_all(text.as_bytes())
            .and_then(|()| io::stdout().flush());
        return match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        };
    };
    std::fs::write(path, text).map_err(|error| at(path, error))
}

fn at(path: &Path, error: impl std::fmt::Display) -> tieline_jsonrpc::BoxError {
    format!("{}: {error}", path.display()).into()
}
