//! A minimal A2A server on a2a-server-lf.

use a2a::{A2AError, Message, Part, Role, StreamResponse};
use a2a_server::{AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore};
use futures::stream::{self, BoxStream};

struct Greeter;

impl AgentExecutor for Greeter {
    fn execute(&self, _: ExecutorContext) -> BoxStream<'static, Result<StreamResponse, A2AError>> {
        let greeting = Message::new(Role::Agent, vec![Part::text("Hello")]);
        Box::pin(stream::iter([Ok(StreamResponse::Message(greeting))]))
    }

    fn cancel(&self, _: ExecutorContext) -> BoxStream<'static, Result<StreamResponse, A2AError>> {
        Box::pin(stream::empty())
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let handler = DefaultRequestHandler::new(Greeter, InMemoryTaskStore::new());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
    axum::serve(
        listener,
        a2a_server::jsonrpc::jsonrpc_router(handler.into()),
    )
    .await
}
