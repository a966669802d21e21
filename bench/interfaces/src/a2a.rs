//! A2A jobs.

use std::time::Duration;

use tieline_a2a::{AgentCard, Binding, Client, Message, Outcome, Result, Server, Task};
use tieline_gateway::{Acp, Agent};

use crate::acp::CHUNK;
use crate::{Storage, cpu};

/// Answers in as many chunks as its message says.
fn server() -> Server {
    let card = AgentCard::new("stream", "Streams", "1");
    Server::new(card, async |message: Message, task: Task| {
        let mut answer = task.stream("answer");
        for _ in 1..message.text().parse()? {
            answer.push(CHUNK).await?;
        }
        answer.finish(CHUNK).await?;
        Ok(Outcome::Completed)
    })
}

async fn time(server: Server, binding: Binding, tasks: usize, chunks: usize) -> Result<Duration> {
    let running = server.bind("127.0.0.1:0").await?;
    let client = Client::builder()
        .binding(binding)
        .connect(running.url())
        .await?;
    cpu(async {
        for _ in 0..tasks {
            let text = client.run(chunks.to_string()).await?.text();
            assert_eq!(text.len(), chunks * CHUNK.len());
        }
        Ok(())
    })
    .await
}

pub(crate) async fn tasks(binding: Binding, storage: Storage, count: usize) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    time(
        server().store(storage.open(&folder).await?),
        binding,
        count,
        1,
    )
    .await
}

pub(crate) async fn chunks(binding: Binding, storage: Storage, count: usize) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    time(
        server().store(storage.open(&folder).await?),
        binding,
        1,
        count,
    )
    .await
}

pub(crate) async fn bridged_chunks(count: usize) -> Result<Duration> {
    let agent = Agent::acp(Acp::in_process(crate::acp::server())).await?;
    time(agent.a2a_server(), Binding::JsonRpc, 1, count).await
}
