//! Times jobs through the public API, with both sides in this process, at two sizes.

mod a2a;
mod acp;
mod mcp;

use std::time::Duration;

use cpu_time::ProcessTime;
use tieline_a2a::Binding::{Grpc, HttpJson, JsonRpc};
use tieline_jsonrpc::{Result, Transport};

/// How a client reaches its server.
#[derive(Clone, Copy)]
enum Route {
    InProcess,
    /// JSON over a pipe in memory.
    Bytes,
    Http,
    Gateway,
}

#[derive(Clone, Copy)]
enum Storage {
    Memory,
    Sqlite,
}

impl Storage {
    async fn open(self, folder: &tempfile::TempDir) -> Result<tieline_a2a::Store> {
        let url = match self {
            Self::Memory => "memory".to_owned(),
            Self::Sqlite => format!("sqlite:{}", folder.path().join("store.db").display()),
        };
        Ok(tieline_a2a::Store::open(&url).await?)
    }
}

fn pipe() -> (Transport, Transport) {
    let (left, right) = tokio::io::duplex(256 << 10);
    let [left, right] = [left, right].map(|end| {
        let (read, write) = tokio::io::split(end);
        Transport::tokio(read, write)
    });
    (left, right)
}

async fn cpu(job: impl Future<Output = Result<()>>) -> Result<Duration> {
    let start = ProcessTime::now();
    job.await.map(|()| start.elapsed())
}

/// Prints the least CPU per unit of three runs, at `size` and at ten times that.
fn row(title: &str, size: usize, job: impl AsyncFn(usize) -> Result<Duration>) -> Result<()> {
    if std::env::args().skip(1).any(|word| !title.contains(&word)) {
        return Ok(());
    }
    let per_unit = |size| -> Result<f64> {
        let mut least = Duration::MAX;
        for _ in 0..3 {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            least = least.min(builder.enable_all().build()?.block_on(job(size))?);
        }
        Ok(least.as_secs_f64() * 1e6 / size as f64)
    };
    let (small, large) = (per_unit(size)?, per_unit(10 * size)?);
    println!("| {title} | {size} | {small:.2} | {large:.2} |");
    Ok(())
}

#[rustfmt::skip]
fn main() -> Result<()> {
    use Route::{Bytes, Gateway, Http, InProcess};
    use Storage::{Memory, Sqlite};

    println!("| Job, per unit | Units | CPU, µs | At ten times the units |\n|---|---|---|---|");
    row("MCP call, in process", 2000, async |n| mcp::calls(InProcess, n).await)?;
    row("MCP call, as JSON", 2000, async |n| mcp::calls(Bytes, n).await)?;
    row("MCP call, as JSON through the gateway", 2000, async |n| mcp::calls(Gateway, n).await)?;
    row("MCP call, HTTP", 500, async |n| mcp::calls(Http, n).await)?;
    row("MCP binary resource, per KiB, as JSON", 1024, async |n| mcp::binary(Bytes, n).await)?;
    row("MCP binary resource, per KiB, HTTP", 1024, async |n| mcp::binary(Http, n).await)?;
    row("MCP tool added, listed and called", 500, mcp::tools)?;
    row("ACP chunk, in process", 10_000, async |n| acp::chunks(InProcess, None, n).await)?;
    row("ACP chunk, as JSON", 10_000, async |n| acp::chunks(Bytes, None, n).await)?;
    row("ACP chunk, as JSON with SQLite", 10_000, async |n| acp::chunks(Bytes, Some(Sqlite), n).await)?;
    row("A2A task, JSON-RPC", 300, async |n| a2a::tasks(JsonRpc, Memory, n).await)?;
    row("A2A task, HTTP+JSON", 300, async |n| a2a::tasks(HttpJson, Memory, n).await)?;
    row("A2A task, gRPC", 300, async |n| a2a::tasks(Grpc, Memory, n).await)?;
    row("A2A task, JSON-RPC with SQLite", 100, async |n| a2a::tasks(JsonRpc, Sqlite, n).await)?;
    row("A2A chunk, SSE", 10_000, async |n| a2a::chunks(JsonRpc, Memory, n).await)?;
    row("A2A chunk, gRPC", 10_000, async |n| a2a::chunks(Grpc, Memory, n).await)?;
    row("A2A chunk, SSE with SQLite", 10_000, async |n| a2a::chunks(JsonRpc, Sqlite, n).await)?;
    row("A2A chunk, SSE from ACP through the gateway", 10_000, a2a::bridged_chunks)
}
