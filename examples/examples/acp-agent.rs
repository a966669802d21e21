//! An ACP agent that repeats its prompt, for an editor to start.

use tieline_acp::{Prompt, Result, Server, StopReason, Turn};

#[tokio::main]
async fn main() -> Result<()> {
    Server::new("parrot", "1.0.0", async |prompt: Prompt, turn: Turn| {
        turn.say(prompt.text()).await?;
        Ok(StopReason::EndTurn)
    })
    .serve_stdio()
    .await
}
