use serde_json::{Value, json};
use tieline_mcp::Client;
use tieline_mcp::client::Change;
use tieline_mcp::types::SubscriptionFilter;
use tokio::join;

use super::script::{LEGACY, MODERN, Script, open};

fn filter() -> SubscriptionFilter {
    SubscriptionFilter::new()
        .tools_list_changed(true)
        .resource_subscriptions(["a:b".to_owned()])
}

/// Takes up the next subscription, and gives the `_meta` of its messages.
pub(crate) async fn acknowledge(server: &mut Script) -> Value {
    let request = server.expect("subscriptions/listen").await;
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": request["id"] });
    let granted = json!({ "notifications": request["params"]["notifications"], "_meta": meta });
    server
        .notify("notifications/subscriptions/acknowledged", granted)
        .await;
    meta
}

#[tokio::test(start_paused = true)]
async fn a_modern_subscription_lasts_and_is_renewed() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let (changes, meta) = join!(client.listen(filter()), acknowledge(&mut server));
    let mut changes = changes.unwrap();
    assert_eq!(*changes.granted(), filter());
    tokio::time::sleep(std::time::Duration::from_secs(600)).await;
    server
        .notify("notifications/tools/list_changed", json!({ "_meta": meta }))
        .await;
    assert_eq!(changes.next().await, Some(Change::Tools));

    let id = &meta["io.modelcontextprotocol/subscriptionId"];
    server
        .notify("notifications/cancelled", json!({ "requestId": id }))
        .await;
    acknowledge(&mut server).await;
    assert_eq!(changes.next().await, Some(Change::Tools));
    assert_eq!(changes.next().await, Some(Change::Resource("a:b".into())));
    drop(changes);
    server.expect("notifications/cancelled").await;
}

#[tokio::test]
async fn legacy_changes_merge_and_the_last_listener_unsubscribes() {
    let (client, mut server) = open(Client::builder(), LEGACY).await;
    let mut first = join!(
        client.listen(filter()),
        server.answer("resources/subscribe", json!({}))
    )
    .0
    .unwrap();
    let second = join!(
        client.listen(filter()),
        server.answer("resources/subscribe", json!({}))
    )
    .0
    .unwrap();
    drop(second);
    for uri in ["a:b/part", "a:bc", "a:b/part"] {
        server
            .notify("notifications/resources/updated", json!({ "uri": uri }))
            .await;
    }
    server
        .notify("notifications/tools/list_changed", Value::Null)
        .await;
    assert_eq!(server.ask("ping", Value::Null).await["result"], json!({}));
    assert_eq!(
        first.next().await,
        Some(Change::Resource("a:b/part".into()))
    );
    assert_eq!(first.next().await, Some(Change::Tools));
    drop(first);
    assert_eq!(
        server.answer("resources/unsubscribe", json!({})).await["uri"],
        "a:b"
    );
}

#[tokio::test]
async fn changes_end_with_the_connection() {
    let (client, server) = open(Client::builder(), LEGACY).await;
    let error = client
        .listen(SubscriptionFilter::new().prompts_list_changed(true))
        .await
        .unwrap_err();
    assert!(error.message().contains("prompts.listChanged"), "{error}");
    let mut changes = client
        .listen(SubscriptionFilter::new().tools_list_changed(true))
        .await
        .unwrap();
    drop(server);
    assert_eq!(changes.next().await, None);
}
