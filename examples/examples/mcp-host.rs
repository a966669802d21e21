//! Starts the servers of an editor's configuration file, and lists their tools.
//!
//! `cargo run --example mcp-host -- .vscode/mcp.json`

use tieline_mcp::{Host, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "mcp.json".into());
    let host = Host::load(path).await?;
    for (server, state) in host.servers() {
        if let Some(error) = state.error() {
            eprintln!("{server:?} is down: {error}");
        }
    }
    for tool in host.tools() {
        println!("{}", tool.name);
    }
    host.close().await;
    Ok(())
}
