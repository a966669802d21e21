use serde_json::{Value, json};
use tieline_mcp::types::{CacheScope, Object};
use tieline_mcp::{Client, Context, Error, Revision};
use tokio::io::AsyncWriteExt;

use super::wire::{Gate, LEGACY, MODERN, Wire, able, fired, hello, server, with_meta};

#[tokio::test]
async fn initialize_echoes_a_legacy_revision_and_otherwise_offers_the_newest() {
    for revision in Revision::ALL {
        let result = Wire::silent(&server())
            .result("initialize", hello(revision, &able()))
            .await;
        assert_eq!(result["protocolVersion"], revision.min(LEGACY).as_str());
    }
    let old = server().revisions(..=Revision::V2025_03_26);
    let mut wire = Wire::silent(&old);
    assert_eq!(
        wire.error("server/discover", with_meta(json!({}), &able()))
            .await["code"],
        -32601
    );
    assert_eq!(
        wire.result("initialize", hello(LEGACY, &able())).await["protocolVersion"],
        "2025-03-26"
    );
    let error = Wire::silent(&server().revisions(MODERN..))
        .error("initialize", hello(LEGACY, &able()))
        .await;
    assert_eq!(error["data"]["supported"], json!([MODERN]));
}

#[tokio::test]
async fn a_probe_pins_nothing_and_both_eras_share_a_connection() {
    let server = server().tool("era", "", async |context: Context| {
        context.revision().to_string()
    });
    let mut wire = Wire::open(&server, MODERN).await;
    wire.revision = LEGACY;
    wire.result("initialize", hello(LEGACY, &able())).await;
    for revision in [LEGACY, MODERN, LEGACY] {
        wire.revision = revision;
        assert_eq!(
            wire.call("era", json!({})).await["content"][0]["text"],
            revision.as_str()
        );
    }
}

#[tokio::test]
async fn a_modern_request_must_introduce_itself() {
    let mut wire = Wire::silent(&server());
    let version = "io.modelcontextprotocol/protocolVersion";
    for meta in [json!({}), json!(7), json!({ version: MODERN })] {
        assert_eq!(
            wire.error("server/discover", json!({ "_meta": meta }))
                .await["code"],
            -32602
        );
    }
    let error = wire
        .error(
            "server/discover",
            json!({ "_meta": { version: "2099-01-01" } }),
        )
        .await;
    assert_eq!(
        error["data"],
        json!({ "supported": [MODERN], "requested": "2099-01-01" })
    );
    wire.revision = MODERN;
    for removed in [
        "initialize",
        "ping",
        "logging/setLevel",
        "resources/subscribe",
    ] {
        assert_eq!(wire.error(removed, json!({})).await["code"], -32601);
    }
}

#[tokio::test]
async fn capabilities_follow_from_what_is_added() {
    let server = server().tool("a", "", async || "").instructions("Use a.");
    let mut wire = Wire::open(&server, MODERN).await;
    assert_eq!(
        wire.greeting["capabilities"],
        json!({ "logging": {}, "tools": {} })
    );
    assert_eq!(wire.greeting["instructions"], "Use a.");
    assert_eq!(wire.error("prompts/list", json!({})).await["code"], -32601);
}

#[tokio::test]
async fn modern_lists_always_have_cache_hints() {
    let server = server().tool("a", "", async || "");
    let hints = async |server, revision| {
        let page = Wire::open(&server, revision)
            .await
            .result("tools/list", json!({}))
            .await;
        json!([page["ttlMs"], page["cacheScope"]])
    };
    assert_eq!(hints(server.clone(), MODERN).await, json!([0, "private"]));
    let cached = server.cache(std::time::Duration::from_secs(2), CacheScope::Public);
    assert_eq!(hints(cached.clone(), MODERN).await, json!([2000, "public"]));
    assert_eq!(hints(cached, LEGACY).await, json!([null, null]));
}

#[tokio::test]
async fn a_byte_order_mark_or_a_bad_line_does_not_end_the_connection() {
    let mut wire = Wire::open(&server(), LEGACY).await;
    wire.write("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":4,\"method\":\"ping\"}\r\nhello")
        .await;
    assert_eq!(
        wire.read().await,
        json!({ "jsonrpc": "2.0", "id": 4, "result": {} })
    );
    let refusal = wire.read().await;
    assert_eq!(
        (&refusal["error"]["code"], refusal.get("id")),
        (&json!(-32700), None)
    );
    assert_eq!(wire.result("ping", json!({})).await, json!({}));
}

#[tokio::test]
async fn null_params_are_answered() {
    let server = server().tool("a", "", async || "");
    let request = r#"{"jsonrpc":"2.0","id":5,"method":"tools/list","params":null}"#;
    let mut wire = Wire::open(&server, LEGACY).await;
    wire.write(request).await;
    assert_eq!(wire.read().await["result"]["tools"][0]["name"], "a");
    let mut wire = Wire::open(&server, MODERN).await;
    wire.write(request).await;
    assert_eq!(wire.read().await["error"]["code"], -32602);
}

#[tokio::test]
async fn only_2025_03_26_has_batches() {
    for revision in Revision::ALL {
        let mut wire = Wire::open(&server(), revision).await;
        wire.write(json!(
            [1, 2].map(|id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }))
        ))
        .await;
        match wire.read().await {
            Value::Array(replies) => {
                assert_eq!((revision, replies.len()), (Revision::V2025_03_26, 2))
            }
            refusal => assert!(refusal["error"]["code"] == -32600 && !revision.has_batches()),
        }
    }
}

#[tokio::test]
async fn a_cancel_stops_the_handler_and_is_not_answered() {
    for revision in [LEGACY, MODERN] {
        let gate = Gate::default();
        let mut wire = Wire::open(&server().mount(gate.tool()), revision).await;
        let id = wire.send("tools/call", json!({ "name": "hold" })).await;
        fired(&gate.entered).await;
        wire.notify("notifications/cancelled", json!({ "requestId": id }))
            .await;
        fired(&gate.dropped).await;
        wire.input.shutdown().await.unwrap();
        assert_eq!(wire.read_line().await, None);
    }
}

#[tokio::test]
async fn methods_of_ones_own_get_the_common_members() {
    let server = server()
        .declare("com.example/echo", Object::new())
        .method(
            "example/echo",
            async |params: Object| json!({ "n": params["n"] }),
        )
        .method("example/nothing", async || ());
    let mut wire = Wire::open(&server, MODERN).await;
    assert_eq!(
        wire.greeting["capabilities"]["extensions"],
        json!({ "com.example/echo": {} })
    );
    let result = wire.result("example/echo", json!({ "n": 1 })).await;
    assert_eq!(
        (&result["n"], &result["resultType"]),
        (&json!(1), &json!("complete"))
    );
    assert_eq!(
        wire.result("example/nothing", json!({})).await["resultType"],
        "complete"
    );
    let mut wire = Wire::open(&server, LEGACY).await;
    assert_eq!(
        wire.result("example/echo", json!({ "n": 1 })).await,
        json!({ "n": 1 })
    );
    assert_eq!(wire.result("example/nothing", json!({})).await, json!({}));
}

#[tokio::test]
async fn middleware_refuses_before_bad_arguments_are_reported() {
    use tieline_jsonrpc::{Next, Request};

    let guard = async |request: Request, next: Next| match &*request.method {
        "tools/call" => Err(Error::new(403, "Forbidden")),
        _ => next.run(request).await,
    };
    let mut wire = Wire::open(
        &server().tool("a", "", async || "").middleware(guard),
        LEGACY,
    )
    .await;
    assert_eq!(
        wire.error("tools/call", json!({ "name": "a", "arguments": 1 }))
            .await["code"],
        403
    );
}

#[tokio::test]
async fn our_client_is_served_in_process_in_every_revision() {
    let server = server().tool("era", "", async |context: Context| {
        context.revision().to_string()
    });
    for revision in Revision::ALL {
        let client = Client::builder()
            .revision(revision)
            .over(server.in_process().unwrap())
            .await
            .unwrap();
        assert_eq!(
            client.call::<String>("era", json!({})).await.unwrap(),
            revision.as_str()
        );
    }
}
