//! `echo-service acp` on agent-client-protocol, over tokio's pipes.

use std::io::{stdin, stdout};
use std::os::fd::AsFd;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, InitializeRequest, InitializeResponse, NewSessionRequest,
    NewSessionResponse, PromptRequest, PromptResponse, SessionNotification, SessionUpdate,
    StopReason, TextContent,
};
use agent_client_protocol::{Agent, ByteStreams, on_receive_request};
use rival_support::{Outcome, run};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

fn main() -> Outcome {
    run(async {
        let input = Receiver::from_owned_fd(stdin().as_fd().try_clone_to_owned()?)?;
        let output = Sender::from_owned_fd(stdout().as_fd().try_clone_to_owned()?)?;
        let mut sessions = 0_u64;
        Agent
            .v1()
            .on_receive_request(
                async |request: InitializeRequest, responder, _client| {
                    responder.respond(InitializeResponse::new(request.protocol_version))
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async move |_: NewSessionRequest, responder, _client| {
                    sessions += 1;
                    responder.respond(NewSessionResponse::new(format!("session-{sessions}")))
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |request: PromptRequest, responder, client| {
                    let (text, times) = answer(&request.prompt);
                    for _ in 0..times {
                        let chunk = ContentChunk::new(ContentBlock::Text(TextContent::new(text)));
                        client.send_notification(SessionNotification::new(
                            request.session_id.clone(),
                            SessionUpdate::AgentMessageChunk(chunk),
                        ))?;
                    }
                    responder.respond(PromptResponse::new(StopReason::EndTurn))
                },
                on_receive_request!(),
            )
            .connect_to(ByteStreams::new(output.compat_write(), input.compat()))
            .await?;
        Ok(())
    })
}

/// The chunk to stream, and how many times.
fn answer(prompt: &[ContentBlock]) -> (&str, u64) {
    let text = prompt.iter().find_map(|block| match block {
        ContentBlock::Text(block) => Some(block.text.as_str()),
        _ => None,
    });
    match text.unwrap_or_default() {
        "boom" => panic!("boom"),
        text => text.parse().map_or((text, 1), |times| ("token ", times)),
    }
}
