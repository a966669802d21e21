//! Serving without a connection.

use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tieline_jsonrpc::{
    Context, Endpoint, Exchange, Extension, Extensions, Frame, Payload, Peer, Router, Session,
};

use crate::support::{notification, request, router, soon, watched};

fn value(frame: Frame) -> Value {
    serde_json::from_slice(frame.as_bytes()).unwrap()
}

fn alone(router: &Router, body: Value) -> Exchange {
    let (body, extensions) = (body.to_string(), Extensions::new().with(7_u8));
    let exchange = Endpoint::new().exchange(router, body.as_bytes(), extensions);
    exchange.unwrap()
}

fn submit(session: &Session, body: Value) -> Exchange {
    session.submit(body.to_string().as_bytes(), Extensions::new())
}

fn asking() -> Router {
    let ask = async |(): (), peer: Peer| peer.call::<_, u8>("question", ()).await;
    router().method("ask", ask)
}

#[tokio::test]
async fn an_exchange_holds_what_its_request_sends_and_then_ends() {
    let work = async |(): (), context: Context, number: Extension<u8>| {
        context.notify("step", [*number]).await
    };
    let router = router().method("work", work);
    let frames = alone(&router, request(1, "work", json!([]))).map(value);
    let expected = [
        notification("step", json!([7])),
        json!({"jsonrpc": "2.0", "id": 1, "result": null}),
    ];
    assert_eq!(frames.collect::<Vec<_>>().await, expected);
    assert_eq!(
        alone(&router, notification("echo", json!([])))
            .count()
            .await,
        0
    );
}

#[tokio::test]
async fn an_exchange_on_its_own_cannot_call_back() {
    let reply = alone(&asking(), request(1, "ask", json!([]))).next().await;
    assert_eq!(value(reply.unwrap())["error"]["code"], -32603);
}

#[tokio::test]
async fn dropping_an_exchange_cancels_its_request() {
    let (router, mut started) = watched();
    let exchange = alone(&router, request(1, "watch", json!([])));
    let token = started.recv().await.unwrap();
    drop(exchange);
    soon(token.cancelled()).await;
}

#[tokio::test]
async fn in_a_session_one_body_answers_or_cancels_another() {
    let session = Endpoint::new().session(Arc::new(asking())).unwrap();
    let mut asked = submit(&session, request(1, "ask", json!([]))).map(value);
    let id = &asked.next().await.unwrap()["id"];
    let answer = json!({"jsonrpc": "2.0", "id": id, "result": 4});
    assert_eq!(submit(&session, answer).count().await, 0);
    assert_eq!(asked.next().await.unwrap()["result"], 4);

    let mut hung = submit(&session, request(2, "hang", json!([]))).map(value);
    drop(submit(
        &session,
        notification("$/cancelRequest", json!({"id": 2})),
    ));
    assert_eq!(hung.next().await.unwrap()["error"]["code"], -32800);
}

#[tokio::test]
async fn a_session_has_one_listener_which_ends_with_it() {
    let session = Endpoint::new().session(Arc::new(router())).unwrap();
    session.peer().notify("news", [1]).await.unwrap();
    let mut listener = session.listen().unwrap().map(value);
    assert!(session.listen().is_none());
    assert_eq!(
        listener.next().await,
        Some(notification("news", json!([1])))
    );
    drop(session);
    assert_eq!(listener.next().await, None);
}

#[tokio::test]
async fn dispatch_answers_survives_a_panic_and_cancels_on_drop() {
    let (endpoint, (router, mut started)) = (Endpoint::new(), watched());
    let run = |method, params| endpoint.dispatch(&router, method, params, Extensions::new());
    let echoed = run("echo", Payload::new([1])).await.unwrap();
    assert_eq!(echoed.decode(), Ok([1]));
    let panicked = run("boom", Payload::NULL).await.unwrap_err();
    assert_eq!(panicked.into_reply().message, "Internal error");
    assert!(run("watch", Payload::NULL).now_or_never().is_none());
    assert!(started.recv().await.unwrap().is_cancelled());
}
