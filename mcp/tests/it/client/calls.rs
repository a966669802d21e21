use std::time::Duration;

use serde_json::{Value, json};
use tieline_jsonrpc::ErrorKind;
use tieline_mcp::Client;
use tieline_mcp::client::{Event, ToolError};
use tieline_mcp::types::{LogLevel, Reference};
use tokio::join;
use tokio::time::sleep;

use super::script::{LEGACY, MODERN, open, pair, terms, text};

#[tokio::test]
async fn only_modern_requests_say_who_asks() {
    for revision in [MODERN, LEGACY] {
        let (client, mut server) = open(Client::builder().info("me", "7"), revision).await;
        let call = client.call_tool("echo", ()).meta("traceparent", "00-ab");
        let (result, sent) = join!(call, server.answer("tools/call", text("hi")));
        assert_eq!(result.unwrap().text(), "hi");
        assert_eq!(
            (&sent["name"], &sent["arguments"]),
            (&json!("echo"), &json!({}))
        );
        assert_eq!(sent["_meta"]["traceparent"], "00-ab");
        let who = &sent["_meta"]["io.modelcontextprotocol/clientInfo"]["name"];
        assert_eq!(*who == "me", revision.is_modern());
    }
}

#[tokio::test]
async fn a_raw_request_keeps_its_meta_but_not_another_clients_identity() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let meta = json!({ "mine": 1, "io.modelcontextprotocol/protocolVersion": "1999" });
    let call = client.request::<Value>("x/y", json!({ "_meta": meta, "a": [1] }));
    let (result, sent) = join!(call, server.answer("x/y", json!({ "resultType": "odd" })));
    assert_eq!(result.unwrap()["resultType"], "odd");
    assert_eq!(
        (&sent["a"], &sent["_meta"]["mine"]),
        (&json!([1]), &json!(1))
    );
    assert_eq!(
        sent["_meta"]["io.modelcontextprotocol/protocolVersion"],
        "2026-07-28"
    );
}

#[tokio::test]
async fn typed_calls_read_each_way_that_servers_give_a_value() {
    let (client, mut server) = open(Client::builder(), LEGACY).await;
    let shapes = [
        text("3.5"),
        json!({ "structuredContent": 3.5 }),
        json!({ "structuredContent": { "result": 3.5 } }),
    ];
    for shape in shapes {
        let (sum, _) = join!(
            client.call::<f64>("add", ()),
            server.answer("tools/call", shape)
        );
        assert_eq!(sum.unwrap(), 3.5);
    }
    let failed = json!({ "isError": true, "content": text("out of order")["content"] });
    let error = join!(
        client.call::<f64>("add", ()),
        server.answer("tools/call", failed)
    )
    .0
    .unwrap_err();
    assert_eq!(
        error.cause::<ToolError>().unwrap().result.text(),
        "out of order"
    );
    let error = join!(
        client.call::<f64>("add", ()),
        server.answer("tools/call", text("x"))
    )
    .0
    .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Protocol);
    assert!(
        client
            .call_tool("add", [1, 2])
            .await
            .unwrap_err()
            .message()
            .contains("a struct, a map")
    );
}

#[tokio::test]
async fn what_the_server_did_not_declare_fails_here() {
    let (transport, mut server) = pair();
    let mut bare = terms(MODERN);
    bare["capabilities"] = json!({});
    let client = join!(
        Client::over(transport),
        server.answer("server/discover", bare)
    )
    .0
    .unwrap();
    let errors = [
        ("tools", client.call_tool("a", ()).await.unwrap_err()),
        ("prompts", client.list_prompts().await.unwrap_err()),
        ("resources", client.read_resource("a:b").await.unwrap_err()),
        (
            "completions",
            client
                .complete(Reference::prompt("p"), "a", "", ())
                .await
                .unwrap_err(),
        ),
        (
            "logging",
            client.set_log_level(LogLevel::Info).await.unwrap_err(),
        ),
        ("tasks", client.task("t").get().await.unwrap_err()),
    ];
    for (name, error) in errors {
        assert!(
            error.kind() == ErrorKind::Unsupported && error.message().contains(name),
            "{error}"
        );
    }
}

#[tokio::test]
async fn odd_schemas_are_kept_and_an_unusable_tool_costs_only_itself() {
    let (client, mut server) = open(Client::builder(), LEGACY).await;
    let with = |name, properties| json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } });
    let tools = [
        with("list", json!({ "tag": { "type": ["string", "null"] } })),
        json!({ "name": "broken", "inputSchema": 7 }),
        with("true", json!({ "extra": true })),
        with(
            "loose",
            json!({ "at": { "$ref": "#/$defs/P" }, "ids": { "type": "array" }, "v": {} }),
        ),
    ];
    let listed = join!(
        client.list_tools(),
        server.answer("tools/list", json!({ "tools": tools }))
    )
    .0
    .unwrap();
    assert_eq!(json!(listed), json!([tools[0], tools[2], tools[3]]));
    assert!(client.rejected_tools()[0].message().contains("broken"));
}

#[tokio::test]
async fn pages_are_followed_until_a_cursor_repeats() {
    let (client, mut server) = open(Client::builder(), LEGACY).await;
    let page = |name, next: Value| json!({ "prompts": [{ "name": name }], "nextCursor": next });
    let (prompts, ()) = join!(client.list_prompts(), async {
        server.answer("prompts/list", page("a", json!(""))).await;
        assert_eq!(
            server.answer("prompts/list", page("b", Value::Null)).await["cursor"],
            ""
        );
    });
    assert_eq!(prompts.unwrap().len(), 2);
    let (prompts, ()) = join!(client.list_prompts(), async {
        server.answer("prompts/list", page("a", json!("x"))).await;
        server.answer("prompts/list", page("a", json!("x"))).await;
    });
    assert!(prompts.unwrap_err().message().contains("repeats a cursor"));
}

#[tokio::test]
async fn stray_output_is_skipped_without_an_answer() {
    let (client, mut server) = open(Client::builder(), LEGACY).await;
    for _ in 0..2 {
        let (pong, ()) = join!(client.ping(), async {
            let ping = server.expect("ping").await;
            assert!(ping["params"].is_object(), "params are never null");
            server.write("warming up").await;
            server
                .write(format!(
                    "\u{feff}{}\r",
                    json!({ "jsonrpc": "2.0", "id": ping["id"], "result": {} })
                ))
                .await;
        });
        pong.unwrap();
    }
}

#[tokio::test]
async fn a_dropped_call_is_cancelled_and_its_late_reply_ignored() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let request = tokio::select! {
        _ = client.call_tool("slow", ()) => unreachable!(),
        request = server.expect("tools/call") => request,
    };
    assert_eq!(
        server.expect("notifications/cancelled").await["params"]["requestId"],
        request["id"]
    );
    server.reply(&request, text("late")).await;
    let (result, _) = join!(
        client.call_tool("quick", ()),
        server.answer("tools/call", text("new"))
    );
    assert_eq!(result.unwrap().text(), "new");
}

#[tokio::test(start_paused = true)]
async fn progress_comes_before_the_result_and_holds_off_the_timeout() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    for reads in [true, false] {
        let mut call = client.call_tool("count", ());
        let reading = async {
            let mut steps = Vec::new();
            while reads && let Some(Event::Progress(report)) = call.next().await {
                steps.push(report.progress);
            }
            (steps, call.await)
        };
        let ((steps, result), ()) = join!(reading, async {
            let request = server.expect("tools/call").await;
            for step in 1..=4 {
                sleep(Duration::from_secs(if step < 3 { 45 } else { 0 })).await;
                let token = &request["params"]["_meta"]["progressToken"];
                server
                    .notify(
                        "notifications/progress",
                        json!({ "progressToken": token, "progress": step }),
                    )
                    .await;
            }
            server.reply(&request, text("done")).await;
        });
        assert_eq!(
            steps,
            if reads {
                vec![1.0, 2.0, 3.0, 4.0]
            } else {
                vec![]
            }
        );
        assert_eq!(result.unwrap().text(), "done");
    }
    assert_eq!(
        client.call_tool("silent", ()).await.unwrap_err().kind(),
        ErrorKind::Timeout
    );
}

#[tokio::test]
async fn the_log_level_goes_where_the_era_wants_it() {
    let (client, mut server) = open(Client::builder(), LEGACY).await;
    let (_, sent) = join!(
        client.set_log_level(LogLevel::Error),
        server.answer("logging/setLevel", json!({}))
    );
    assert_eq!(sent["level"], "error");

    let (client, mut server) = open(Client::builder(), MODERN).await;
    client.set_log_level(LogLevel::Error).await.unwrap();
    let mut logs = client.logs();
    server
        .notify(
            "notifications/message",
            json!({ "level": "error", "data": "disk" }),
        )
        .await;
    let (_, sent) = join!(
        client.get_prompt("p", json!({ "n": 2 })),
        server.answer("prompts/get", json!({}))
    );
    assert_eq!(sent["_meta"]["io.modelcontextprotocol/logLevel"], "error");
    assert_eq!(sent["arguments"], json!({ "n": "2" }));
    assert_eq!(logs.try_next().unwrap().unwrap().data, "disk");
}

#[tokio::test(start_paused = true)]
async fn results_are_cached_only_as_long_as_the_server_says() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let tools = |ttl: Value| json!({ "tools": [], "ttlMs": ttl });
    for unhinted in [
        json!({ "resultType": "complete", "tools": [] }),
        tools(json!(-5)),
        tools(json!(9000)),
    ] {
        join!(client.list_tools(), server.answer("tools/list", unhinted))
            .0
            .unwrap();
    }
    client.list_tools().await.unwrap();
    sleep(Duration::from_secs(10)).await;
    join!(
        client.list_tools(),
        server.answer("tools/list", tools(json!(9000)))
    )
    .0
    .unwrap();

    let note = |text| json!({ "contents": [{ "uri": "a:b", "text": text }], "ttlMs": 9000 });
    let first = join!(
        client.read_resource("a:b"),
        server.answer("resources/read", note("old"))
    )
    .0
    .unwrap();
    assert_eq!(client.read_resource("a:b").await.unwrap(), first);

    server
        .notify("notifications/tools/list_changed", json!({}))
        .await;
    server
        .notify("notifications/resources/updated", json!({ "uri": "a:b" }))
        .await;
    server.ask("ping", json!({})).await;
    join!(
        client.list_tools(),
        server.answer("tools/list", tools(json!(0)))
    )
    .0
    .unwrap();
    let second = join!(
        client.read_resource("a:b"),
        server.answer("resources/read", note("new"))
    )
    .0
    .unwrap();
    assert_eq!(second.contents[0].as_text(), Some("new"));
}

#[tokio::test]
async fn a_cached_cursor_that_has_expired_starts_the_list_over() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let first = json!({ "prompts": [{ "name": "a" }], "nextCursor": "1", "ttlMs": 600_000 });
    let (prompts, ()) = join!(
        async {
            client.list_prompts().await.unwrap();
            client.list_prompts().await.unwrap()
        },
        async {
            server.answer("prompts/list", first).await;
            server
                .answer("prompts/list", json!({ "prompts": [] }))
                .await;
            server.refuse("prompts/list", -32602, Value::Null).await;
            let anew = json!({ "prompts": [{ "name": "b" }] });
            assert_eq!(
                server.answer("prompts/list", anew).await.get("cursor"),
                None
            );
        }
    );
    assert_eq!(json!(prompts), json!([{ "name": "b" }]));
}
