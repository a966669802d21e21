//! A minimal ACP agent on agent-client-protocol.

use agent_client_protocol::v1::schema as v1;
use agent_client_protocol::{Agent, Result, Stdio, on_receive_request};

#[tokio::main]
async fn main() -> Result<()> {
    Agent
        .v1()
        .on_receive_request(
            async |hello: v1::InitializeRequest, reply, _| {
                reply.respond(v1::InitializeResponse::new(hello.protocol_version))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: v1::NewSessionRequest, reply, _| {
                reply.respond(v1::NewSessionResponse::new("only"))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: v1::PromptRequest, reply, _| {
                reply.respond(v1::PromptResponse::new(v1::StopReason::EndTurn))
            },
            on_receive_request!(),
        )
        .connect_to(Stdio::new())
        .await
}
