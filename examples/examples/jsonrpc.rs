//! Plain JSON-RPC between two programs: this one starts itself as a child, and calls it.

use std::process::Command;

use tieline_jsonrpc::{Method, Peer, Result, Router};

const ADD: Method<(f64, f64), f64> = Method::new("add");

#[tokio::main]
async fn main() -> Result<()> {
    if std::env::args().any(|argument| argument == "--serve") {
        let router = Router::new().method(ADD, async |(a, b): (f64, f64)| a + b);
        return router.serve_stdio().await;
    }
    let child = Peer::spawn(Command::new(std::env::current_exe()?).arg("--serve"))?;
    println!("{}", child.call(ADD, (1.0, 2.0)).await?);
    child.close().await;
    Ok(())
}
