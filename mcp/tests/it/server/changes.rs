use serde_json::json;
use tieline_mcp::{Server, ToolDef};
use tokio::io::AsyncWriteExt;

use super::wire::{LEGACY, MODERN, Wire, server};

async fn listening(server: &Server) -> Wire {
    let mut wire = Wire::open(server, MODERN).await;
    let filter = json!({ "toolsListChanged": true, "resourceSubscriptions": ["a://dir"] });
    wire.send("subscriptions/listen", json!({ "notifications": filter }))
        .await;
    assert_eq!(wire.read().await["params"]["notifications"], filter);
    wire
}

#[tokio::test]
async fn a_listener_hears_what_it_asked_for_until_its_input_ends() {
    let server = server();
    let live = server.live();
    let mut wire = listening(&server).await;
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": 2 });

    live.resource_updated("a://directory");
    live.add(tieline_mcp::PromptDef::new("p", "", async || ""))
        .unwrap();
    live.resource_updated("a://dir/file");
    assert_eq!(
        wire.read().await["params"],
        json!({ "uri": "a://dir/file", "_meta": meta })
    );

    assert_eq!(wire.tools().await, json!([]));
    live.add(ToolDef::new("new", "", async || "")).unwrap();
    assert_eq!(
        wire.read().await["method"],
        "notifications/tools/list_changed"
    );
    assert_eq!(wire.tools().await[0]["name"], "new");

    wire.input.shutdown().await.unwrap();
    assert_eq!(
        wire.read().await["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
        2
    );
}

#[tokio::test]
async fn a_listener_that_lags_hears_that_everything_may_have_changed() {
    let server = server();
    let live = server.live();
    let mut wire = listening(&server).await;
    live.resource_updated("a://dir");
    (0..5000).for_each(|n| live.resource_updated(format!("a://other/{n}")));
    assert_eq!(
        wire.read().await["method"],
        "notifications/tools/list_changed"
    );
    assert_eq!(wire.read().await["params"]["uri"], "a://dir");
}

#[tokio::test]
async fn a_server_that_never_changes_grants_nothing() {
    let mut wire = Wire::open(&server().tool("a", "", async || ""), MODERN).await;
    wire.send(
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    )
    .await;
    assert_eq!(wire.read().await["params"]["notifications"], json!({}));
}

#[tokio::test]
async fn a_legacy_client_hears_of_lists_and_of_what_it_subscribed_to() {
    let server = server().tool("old", "", async || "");
    let live = server.live();
    let mut wire = Wire::open(&server, LEGACY).await;
    wire.result("resources/subscribe", json!({ "uri": "a://x" }))
        .await;
    live.resource_updated("a://x");
    assert_eq!(wire.read().await["params"], json!({ "uri": "a://x" }));
    wire.result("resources/unsubscribe", json!({ "uri": "a://x" }))
        .await;
    live.resource_updated("a://x");
    assert!(live.remove_tool("old"));
    assert_eq!(
        wire.read().await["method"],
        "notifications/tools/list_changed"
    );
    wire.result("ping", json!({})).await;
    assert!(wire.heard.is_empty());
    let error = wire
        .error("resources/subscribe", json!({ "uri": "a".repeat(70_000) }))
        .await;
    assert!(error["message"].as_str().unwrap().contains("65536"));
}

#[tokio::test]
async fn a_watched_folder_may_end_in_a_slash() {
    let server = server();
    let live = server.live();
    let mut wire = Wire::open(&server, LEGACY).await;
    wire.result("resources/subscribe", json!({ "uri": "a://dir/" }))
        .await;
    live.resource_updated("a://dir/file");
    assert_eq!(wire.read().await["params"]["uri"], "a://dir/file");
}
