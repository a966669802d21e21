//! Lists the tools of an MCP server, and calls one.
//!
//! `cargo run --example mcp-client -- add '{"a":1,"b":2}' URL|COMMAND…`

use std::process::Command;

use tieline_mcp::{Client, Error, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [tool, input, target, rest @ ..] = &arguments[..] else {
        return Err(Error::internal("expected TOOL JSON URL|COMMAND…"));
    };
    let server = match target.contains("://") {
        true => Client::connect(target).await?,
        false => Client::spawn(Command::new(target).args(rest)).await?,
    };
    for tool in server.list_tools().await? {
        println!("offered: {:?}", tool.name);
    }
    let input: serde_json::Value = serde_json::from_str(input)?;
    println!("{:?}", server.call_tool(tool, input).await?.text());
    server.close().await;
    Ok(())
}
