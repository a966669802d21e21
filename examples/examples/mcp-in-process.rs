//! Calls an MCP server inside this process, as a test of it would.

use serde_json::json;
use tieline_mcp::{Client, Result, Server, ToolError};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Divide {
    a: i64,
    b: i64,
}

async fn divide(Divide { a, b }: Divide) -> Result<i64, ToolError> {
    Ok(a.checked_div(b).ok_or("There is no such quotient")?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let server = Server::new("calc", "1.0.0").tool("divide", "Divides a by b", divide);
    let client = Client::over(server.in_process()?).await?;

    let quotient: i64 = client.call("divide", json!({"a": 6, "b": 3})).await?;
    println!("{quotient}");
    let refusal = client.call_tool("divide", json!({"a": 6, "b": 0})).await?;
    println!("{}", refusal.text());
    Ok(())
}
