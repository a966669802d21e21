//! Serves a project's language servers as MCP tools on standard input and output.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tieline_lsp_bridge::{Config, Workspace};

/// An MCP server, on standard input and output, that answers from a project's language servers
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The project's folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    /// A TOML file that adds language servers or adjusts the presets
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    match serve(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tieline-lsp-bridge: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(arguments: Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let config = arguments
        .config
        .map(Config::load)
        .transpose()?
        .unwrap_or_default();
    let workspace = Workspace::with_config(arguments.root, config)?;
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    let served = tokio::select! {
        served = workspace.server().serve_stdio() => served,
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    workspace.close().await;
    Ok(served?)
}
