//! The A2A agent.

use tieline_a2a::{AgentCard, Message, Outcome, Result, Server, Task};

async fn echo(message: Message, task: Task) -> Result<Outcome> {
    match &*message.text() {
        "boom" => panic!("boom"),
        "ask" => return Ok(Outcome::input_required("What shall I echo?")),
        text => task.artifact("answer", text).await?,
    };
    Ok(Outcome::Completed)
}

pub(crate) fn server() -> Server {
    let version = env!("CARGO_PKG_VERSION");
    let card = AgentCard::new("echo-service", "Repeats what it is told", version);
    Server::new(card, echo)
}
