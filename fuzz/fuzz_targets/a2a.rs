//! A request line and a body for a server. The body is also read as protobuf,
//! and as what a client gets.
#![no_main]

use std::time::Duration;

use tieline_a2a::types::{Protobuf, SendMessageRequest, StreamResponse};
use tieline_a2a::{AgentCard, Message, Outcome, Server, Task};
use tieline_fuzz::{round_trip, run};
use tieline_http::{Body, http};
use tower_service::Service;

async fn echo(message: Message, task: Task) -> tieline_a2a::Result<Outcome> {
    task.artifact("answer", message.parts).await?;
    Ok(Outcome::Completed)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut pieces = input.splitn(4, |&byte| byte == b' ');
    let [method, target, version, body] = [(); 4].map(|()| pieces.next().unwrap_or_default());
    let request = http::Request::builder()
        .method(method)
        .uri(target)
        .header("content-type", "application/json")
        .header("a2a-version", version);
    if let Ok(request) = request.body(Body::from(body.to_vec())) {
        run(async {
            let server = Server::new(AgentCard::new("echo", "Echoes", "1"), echo);
            let service = server.public_url("http://localhost").into_service();
            let response = service.unwrap().call(request);
            let response = tokio::time::timeout(Duration::from_secs(600), response).await;
            assert_ne!(response.unwrap().unwrap().status(), 500);
        });
    }
    if let Ok(request) = SendMessageRequest::from_protobuf(body) {
        SendMessageRequest::from_protobuf(&request.to_protobuf()).unwrap();
    }
    _ = AgentCard::from_protobuf(body);
    _ = StreamResponse::from_protobuf(body);
    let text = String::from_utf8_lossy(body);
    round_trip::<AgentCard>(&text).map(|card| card.to_protobuf());
    round_trip::<StreamResponse>(&text).map(|event| event.to_protobuf());
});
