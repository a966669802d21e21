//! An A2A agent that repeats what it is told.

use tieline_a2a::{AgentCard, Message, Outcome, Result, Server, Task};

#[tokio::main]
async fn main() -> Result<()> {
    let card = AgentCard::new("echo", "Repeats what it is told", "1.0.0");
    Server::new(card, async |message: Message, task: Task| {
        task.artifact("answer", message.text()).await?;
        Ok(Outcome::Completed)
    })
    .serve_http("127.0.0.1:8000")
    .await
}
