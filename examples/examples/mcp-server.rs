//! An MCP server with one tool, on standard input and output.

use tieline_mcp::{Result, Server};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    a: f64,
    b: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    Server::new("calc", "1.0.0")
        .tool("add", "Adds two numbers", async |Add { a, b }| a + b)
        .serve_stdio()
        .await
}
