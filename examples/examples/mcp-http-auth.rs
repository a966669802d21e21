//! An MCP server on HTTP behind a token, with a tool that asks its user and runs as a task.
//!
//! `MCP_TOKEN=secret cargo run --example mcp-http-auth` serves `http://127.0.0.1:8000/mcp`.

use tieline_mcp::{Auth, Caller, Result, Rounds, Server, TaskPolicy, ToolDef};

async fn deploy(caller: Caller, rounds: Rounds) -> Result<String> {
    if !rounds.confirm("sure", "Deploy now?").await? {
        return Ok("Not deployed".to_owned());
    }
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    Ok(format!("Deployed for {}", caller.subject()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let token = std::env::var("MCP_TOKEN").expect("MCP_TOKEN holds the token to admit");
    Server::new("releases", "1.0.0")
        .auth(Auth::token(token))
        .mount(ToolDef::new("deploy", "Deploys the site", deploy).task(TaskPolicy::new()))
        .serve_http("127.0.0.1:8000")
        .await
}
