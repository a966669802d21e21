//! The examples of the JSON-RPC 2.0 specification, section 7.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Raw, router};

#[derive(Deserialize)]
struct Subtract {
    minuend: i64,
    subtrahend: i64,
}

/// The replies to `frame`. An error's message is ours to word, so it is left out.
async fn replies(frame: &str) -> Vec<Value> {
    let router = router()
        .method("subtract", async |s: Subtract| s.minuend - s.subtrahend)
        .method("sum", async |terms: Vec<i64>| terms.iter().sum::<i64>())
        .method("get_data", async || ("hello", 5))
        .notification("update", async |_: Vec<i64>| {})
        .notification("notify_hello", async |_: Vec<i64>| {})
        .notification("notify_sum", async |_: Vec<i64>| {});
    let mut raw = Raw::to(router);
    raw.send(frame).await;
    let mut replies = crate::support::values(&raw.finish().await);
    replies.iter_mut().for_each(normalize);
    replies
}

fn normalize(reply: &mut Value) {
    if let Some(batch) = reply.as_array_mut() {
        batch.iter_mut().for_each(normalize);
        batch.sort_by_key(|member| member["id"].to_string());
    } else if let Some(error) = reply.get_mut("error").and_then(Value::as_object_mut) {
        assert!(error.remove("message").unwrap().is_string());
    }
}

fn result(id: impl Into<Value>, result: impl Into<Value>) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "result": result.into()})
}

fn error(id: impl Into<Value>, code: i64) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "error": {"code": code}})
}

#[tokio::test]
async fn positional_params() {
    let frame = r#"{"jsonrpc": "2.0", "method": "subtract", "params": [42, 23], "id": 1}"#;
    assert_eq!(replies(frame).await, [result(1, 19)]);
    let frame = r#"{"jsonrpc": "2.0", "method": "subtract", "params": [23, 42], "id": 2}"#;
    assert_eq!(replies(frame).await, [result(2, -19)]);
}

#[tokio::test]
async fn named_params() {
    for params in [
        r#"{"subtrahend": 23, "minuend": 42}"#,
        r#"{"minuend": 42, "subtrahend": 23}"#,
    ] {
        let frame =
            format!(r#"{{"jsonrpc": "2.0", "method": "subtract", "params": {params}, "id": 3}}"#);
        assert_eq!(replies(&frame).await, [result(3, 19)]);
    }
}

#[tokio::test]
async fn notifications() {
    let frame = r#"{"jsonrpc": "2.0", "method": "update", "params": [1,2,3,4,5]}"#;
    assert!(replies(frame).await.is_empty());
    let frame = r#"{"jsonrpc": "2.0", "method": "foobar"}"#;
    assert!(replies(frame).await.is_empty());
}

#[tokio::test]
async fn a_method_that_does_not_exist() {
    let frame = r#"{"jsonrpc": "2.0", "method": "foobar", "id": "1"}"#;
    assert_eq!(replies(frame).await, [error("1", -32601)]);
}

#[tokio::test]
async fn invalid_json() {
    let frame = r#"{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]"#;
    assert_eq!(replies(frame).await, [error((), -32700)]);
}

#[tokio::test]
async fn an_invalid_request() {
    let frame = r#"{"jsonrpc": "2.0", "method": 1, "params": "bar"}"#;
    assert_eq!(replies(frame).await, [error((), -32600)]);
}

#[tokio::test]
async fn a_batch_of_invalid_json() {
    let frame = r#"[{"jsonrpc": "2.0", "method": "sum", "params": [1,2,4], "id": "1"},{"jsonrpc": "2.0", "method"]"#;
    assert_eq!(replies(frame).await, [error((), -32700)]);
}

#[tokio::test]
async fn an_empty_batch() {
    assert_eq!(replies("[]").await, [error((), -32600)]);
}

#[tokio::test]
async fn batches_of_invalid_requests() {
    let invalid = error((), -32600);
    assert_eq!(replies("[1]").await, [json!([invalid])]);
    assert_eq!(
        replies("[1,2,3]").await,
        [json!([invalid, invalid, invalid])]
    );
}

#[tokio::test]
async fn a_mixed_batch() {
    let frame = r#"[
        {"jsonrpc": "2.0", "method": "sum", "params": [1,2,4], "id": "1"},
        {"jsonrpc": "2.0", "method": "notify_hello", "params": [7]},
        {"jsonrpc": "2.0", "method": "subtract", "params": [42,23], "id": "2"},
        {"foo": "boo"},
        {"jsonrpc": "2.0", "method": "foo.get", "params": {"name": "myself"}, "id": "5"},
        {"jsonrpc": "2.0", "method": "get_data", "id": "9"}
    ]"#;
    let expected = json!([
        result("1", 7),
        result("2", 19),
        error("5", -32601),
        result("9", json!(["hello", 5])),
        error((), -32600),
    ]);
    assert_eq!(replies(&frame.replace('\n', " ")).await, [expected]);
}

#[tokio::test]
async fn a_batch_of_notifications() {
    let frame = r#"[
        {"jsonrpc": "2.0", "method": "notify_sum", "params": [1,2,4]},
        {"jsonrpc": "2.0", "method": "notify_hello", "params": [7]}
    ]"#;
    assert!(replies(&frame.replace('\n', " ")).await.is_empty());
}
