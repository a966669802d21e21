use std::future::pending;

use http::StatusCode;
use serde_json::{Value, json};
use tieline_http::{
    Auth, Caller, HttpError, JsonRpc, Request, RequestInfo, ServerOptions, response,
};
use tieline_jsonrpc::{CancelToken, Context, Endpoint, ErrorKind, Peer, Result, Router};
use tokio::sync::mpsc;

use crate::support::{call, client, head, listener, options, serve, serve_with, soon, text};

const JSON: (&str, &str) = ("content-type", "application/json");

fn rpc() -> JsonRpc {
    JsonRpc::new(
        Router::new()
            .method("add", async |(a, b): (i64, i64)| a + b)
            .method("length", async |(text,): (String,)| text.len())
            .method("path", async |(): (), info: RequestInfo| {
                info.path().to_owned()
            })
            .method("who", async |(): (), caller: Caller| caller.owner().len())
            .method("ask", async |(): (), peer: Peer| -> Result<String> {
                peer.call("name", ()).await
            })
            .method("count", async |(): (), context: Context| -> Result<u8> {
                context.notify("tick", [1]).await?;
                context.notify("tick", [2]).await?;
                Ok(2)
            }),
    )
}

async fn post(headers: &[(&str, &str)], body: Value) -> (StatusCode, String) {
    let service = rpc().into_service();
    let response = call(&service, head("POST", "/", headers), body.to_string()).await;
    (response.status(), text(response).await)
}

fn connect(url: &str) -> Peer {
    Peer::over(client().transport(url).unwrap()).unwrap()
}

#[tokio::test]
async fn a_request_gets_json_and_a_notification_nothing() {
    let mut message = json!({"jsonrpc": "2.0", "method": "add", "params": [1, 2]});
    let notified = post(&[JSON], message.clone()).await;
    assert_eq!(notified, (StatusCode::NO_CONTENT, String::new()));
    message["id"] = "a".into();
    let reply = r#"{"jsonrpc":"2.0","id":"a","result":3}"#.to_owned();
    assert_eq!(post(&[JSON], message).await, (StatusCode::OK, reply));
}

#[tokio::test]
async fn other_methods_and_media_types_are_refused() {
    let (status, _) = post(&[("content-type", "text/plain")], json!({})).await;
    assert_eq!(status, StatusCode::UNSUPPORTED_MEDIA_TYPE);
    let response = call(&rpc().into_service(), head("GET", "/", &[]), "").await;
    assert_eq!(response.status(), StatusCode::METHOD_NOT_ALLOWED);
}

#[tokio::test]
async fn only_a_client_that_names_event_streams_gets_one() {
    let count = json!({"jsonrpc": "2.0", "id": 1, "method": "count"});
    let (_, plain) = post(&[JSON, ("accept", "*/*")], count.clone()).await;
    assert_eq!(plain, r#"{"jsonrpc":"2.0","id":1,"result":2}"#);
    let (_, events) = post(&[JSON, ("accept", "text/event-stream")], count).await;
    assert_eq!(events.matches("data: ").count(), 3);
    assert!(events.ends_with(&format!("data: {plain}\n\n")), "{events}");
}

#[tokio::test]
async fn the_client_makes_calls_and_batches_and_hears_notifications_first() {
    let url = serve(rpc()).await;
    let (ticks, mut heard) = mpsc::channel(2);
    let router = Router::new().in_order("tick", move |[n]: [u8; 1], _| ticks.try_send(n));
    let transport = client().transport(&format!("{url}/rpc")).unwrap();
    let peer = Endpoint::new().connect(transport, router).unwrap();

    assert_eq!(peer.call::<_, String>("path", ()).await.unwrap(), "/rpc");
    assert_eq!(peer.call::<_, u8>("count", ()).await.unwrap(), 2);
    assert_eq!((heard.try_recv(), heard.try_recv()), (Ok(1), Ok(2)));

    let mut batch = peer.batch();
    let (sum, missing) = (batch.call("add", (3, 4)), batch.call::<_, ()>("nope", ()));
    batch.send().await.unwrap();
    assert_eq!(sum.await.ok(), Some(7));
    assert_eq!(missing.await.unwrap_err().code(), -32601);
}

#[tokio::test]
async fn dropping_a_call_cancels_its_handler() {
    let (tokens, mut started) = mpsc::channel(1);
    let wait = async move |(): (), token: CancelToken| {
        tokens.send(token).await.unwrap();
        pending::<()>().await;
    };
    let peer = connect(&serve(JsonRpc::new(Router::new().method("wait", wait))).await);
    let waiting = peer.call::<_, ()>("wait", ());
    let token = soon(started.recv()).await.unwrap();
    assert!(!token.is_cancelled());
    drop(waiting);
    soon(token.cancelled()).await;
}

#[tokio::test]
async fn a_failed_post_fails_its_call_with_the_cause() {
    let url = serve(async |request: Request| match request.path() {
        "/busy" => response::unavailable("later"),
        "/silent" => response::empty(StatusCode::OK),
        _ => response::json(
            StatusCode::NOT_FOUND,
            r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"no"}}"#,
        ),
    })
    .await;
    let fail = async |path| {
        let outcome = connect(&format!("{url}{path}")).call::<_, ()>("m", ());
        soon(outcome).await.unwrap_err()
    };
    assert!(fail("/busy").await.is_retryable());
    assert_eq!(fail("/silent").await.kind(), ErrorKind::Protocol);
    assert_eq!(fail("/error").await.code(), -32601);
}

#[tokio::test]
async fn handlers_know_the_caller_on_both_transports() {
    let url = serve_with(rpc(), ServerOptions::new().auth(Auth::token("key"))).await;
    let refused = connect(&url).call::<_, usize>("who", ()).await.unwrap_err();
    let status = refused.cause::<HttpError>().and_then(HttpError::status);
    assert_eq!(status, Some(StatusCode::UNAUTHORIZED));
    assert_eq!(client().websocket(&url).await.unwrap_err().status(), status);

    let signed = options().bearer("key").build().unwrap();
    for transport in [signed.transport(&url), signed.websocket(&url).await] {
        let peer = Peer::over(transport.unwrap()).unwrap();
        assert!(peer.call::<_, usize>("who", ()).await.unwrap() > 0);
    }
}

#[tokio::test]
async fn a_websocket_carries_calls_both_ways_and_ends_with_the_server() {
    let (listener, stop) = (listener().await, CancelToken::new());
    let url = format!("ws://{}", listener.local_addr());
    let listener = listener.shutdown_on(stop.cancelled());
    let server = tokio::spawn(listener.serve(rpc().into_service()));
    let transport = client().websocket(&url).await.unwrap();
    let router = Router::new().method("name", async || "Tieline");
    let peer = Endpoint::new().connect(transport, router).unwrap();
    assert_eq!(peer.call::<_, String>("ask", ()).await.unwrap(), "Tieline");
    let length: usize = peer.call("length", ["x".repeat(3 << 20)]).await.unwrap();
    assert_eq!(length, 3 << 20);

    stop.cancel();
    assert_eq!(soon(peer.closed()).await.kind(), ErrorKind::Closed);
    soon(server).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_websocket_needs_a_server_that_speaks_it() {
    let url = serve(async |_: Request| response::empty(StatusCode::OK)).await;
    let error = client().websocket(&url).await.unwrap_err();
    assert!(error.to_string().contains("WebSocket"), "{error}");
}
