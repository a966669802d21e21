//! Serves one ACP agent as an A2A agent at `/a2a` and as an MCP tool at `/mcp`, on port 8000.

use tieline_acp::{Prompt, Server, StopReason, Turn};
use tieline_gateway::{Acp, Agent, Gateway, Result};

async fn shout(prompt: Prompt, turn: Turn) -> Result<StopReason> {
    turn.say(prompt.text().to_uppercase()).await?;
    Ok(StopReason::EndTurn)
}

#[tokio::main]
async fn main() -> Result<()> {
    let agent = Agent::acp(Acp::in_process(Server::new("shout", "1.0.0", shout))).await?;
    let gateway = Gateway::new().agent(agent);
    gateway.serve_http("127.0.0.1:8000").await
}
