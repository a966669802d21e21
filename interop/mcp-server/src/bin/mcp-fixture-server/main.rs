//! The server that the official MCP suite and the official clients are run against.

mod content;
mod questions;
mod tasks;

use std::time::Duration;

use clap::Parser;
use tieline_mcp::{Listener, Result, Server, Store};

#[derive(Parser)]
struct Arguments {
    /// Where to serve `/mcp`, or `stdio`.
    address: String,
    /// The store that replicas share: `sqlite:PATH` or `postgres://…`.
    #[arg(long, default_value = "memory")]
    store: String,
    /// How long after a replica's death its work is noticed.
    #[arg(long, default_value_t = 10_000)]
    lease_ms: u64,
    /// How often `slow_compute` starts over after its replica has died.
    #[arg(long, default_value_t = 0)]
    reruns: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let store = Store::builder().lease_term(Duration::from_millis(arguments.lease_ms));
    let server = Server::new("mcp-fixture-server", env!("CARGO_PKG_VERSION"))
        .store(store.open(&arguments.store).await?)
        .http_sse();
    let live = server.live();
    let server = server
        .mount(content::tools())
        .mount(content::changes(&live))
        .mount(content::resources()?)
        .mount(content::prompts())
        .mount(questions::all())
        .mount(tasks::all(arguments.reruns));
    if arguments.address == "stdio" {
        return server.serve_stdio().await;
    }
    let listener = Listener::bind(&arguments.address).await?;
    eprintln!("serving http://{}/mcp", listener.local_addr());
    server.serve_on(listener.shutdown_on(stop_signal()?)).await
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future + Send> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move { terminate.recv().await })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future + Send> {
    Ok(tokio::signal::ctrl_c())
}
