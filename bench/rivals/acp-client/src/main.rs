//! `bench-peers acp-client PROGRAM` on agent-client-protocol, over tokio's pipes.

use std::process::Stdio;
use std::sync::Mutex;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, InitializeRequest, NewSessionRequest, PromptRequest, SessionNotification,
    SessionUpdate, TextContent,
};
use agent_client_protocol::{Agent, ByteStreams, Client, on_receive_notification};
use rival_support::{Outcome, next_batch, run};
use tokio::process::Command;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

static SAID: Mutex<String> = Mutex::new(String::new());

fn main() -> Outcome {
    run(async {
        let mut command = Command::new(std::env::args().nth(1).ok_or("expected a program")?);
        command.arg("acp").stdin(Stdio::piped());
        let mut agent = command.stdout(Stdio::piped()).spawn()?;
        let pipes = agent.stdin.take().zip(agent.stdout.take());
        let (input, output) = pipes.ok_or("no pipes")?;
        Client
            .v1()
            .on_receive_notification(
                async |notification: SessionNotification, _agent| {
                    if let SessionUpdate::AgentMessageChunk(chunk) = notification.update
                        && let ContentBlock::Text(block) = chunk.content
                    {
                        SAID.lock().unwrap().push_str(&block.text);
                    }
                    Ok(())
                },
                on_receive_notification!(),
            )
            .connect_with(
                ByteStreams::new(input.compat_write(), output.compat()),
                prompts,
            )
            .await?;
        Ok(())
    })
}

async fn prompts(agent: ConnectionTo<Agent>) -> Result<(), agent_client_protocol::Error> {
    let hello = InitializeRequest::new(ProtocolVersion::V1);
    agent.send_request(hello).block_task().await?;
    let session = agent.send_request(NewSessionRequest::new("/"));
    let session = session.block_task().await?.session_id;
    while let Some(chunks) = next_batch().expect("a number") {
        let text = ContentBlock::Text(TextContent::new(chunks.to_string()));
        let prompt = PromptRequest::new(session.clone(), vec![text]);
        agent.send_request(prompt).block_task().await?;
        let said = std::mem::take(&mut *SAID.lock().unwrap());
        assert_eq!(said.len(), "token ".len() * chunks as usize);
        println!("done");
    }
    Ok(())
}
