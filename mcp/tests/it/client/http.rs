use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tieline_http::{Backoff, Body, Bytes, HttpError, Response};
use tieline_mcp::client::Change;
use tieline_mcp::types::{LogLevel, SubscriptionFilter};
use tieline_mcp::{Client, ClientBuilder, ErrorKind, Revision};

use super::script::{LEGACY, MODERN, terms, text};
use super::site::{Seen, Site, endless, events, eventually, json, short, status, with};

const SESSION: &str = "mcp-session-id";

fn hasty() -> ClientBuilder {
    let tick = Duration::from_millis(1);
    Client::builder().reconnect(Backoff::new(tick, tick).attempts(3))
}

pub(crate) fn modern(seen: &Seen) -> Response {
    match &*seen.what {
        "server/discover" => seen.reply(terms(MODERN)),
        "tools/list" => seen.reply(json!({ "tools": [] })),
        "tools/call" => seen.reply(text("done")),
        _ => status(404),
    }
}

fn legacy(seen: &Seen) -> Response {
    match &*seen.what {
        "server/discover" => seen.refuse(400, -32000),
        "initialize" => with(
            seen.reply(terms(LEGACY)),
            SESSION,
            &format!("s{}", seen.nth + 1),
        ),
        "GET /" => status(405),
        _ if seen.body["id"].is_null() => status(202),
        _ => seen.reply(text("done")),
    }
}

#[tokio::test]
async fn modern_requests_carry_their_headers() {
    let site = Site::new(|seen| {
        let tool = |name, kind| {
            let header = if seen.nth == 0 { "Old" } else { "Region" };
            json!({ "name": name, "inputSchema": { "properties": { "region": { "type": kind, "x-mcp-header": header } } } })
        };
        match &*seen.what {
            "tools/list" => seen.reply(json!({ "tools": [tool("é", "string"), tool("bad", "object")], "ttlMs": 60000 })),
            "tools/call" if seen.header("mcp-param-region").is_none() => seen.refuse(400, -32020),
            _ => modern(seen),
        }
    })
    .await;
    let client = Client::builder()
        .bearer("t0k")
        .connect(&site.url)
        .await
        .unwrap();
    client
        .call_tool("é", json!({ "region": "eu" }))
        .await
        .unwrap();
    let call = site.seen("tools/call").remove(1);
    let sent = [
        "mcp-protocol-version",
        "mcp-method",
        "mcp-name",
        "mcp-param-region",
        "authorization",
    ];
    let expected = [
        "2026-07-28",
        "tools/call",
        "=?base64?w6k=?=",
        "eu",
        "Bearer t0k",
    ];
    assert_eq!(sent.map(|name| call.header(name).unwrap()), expected);
    assert_eq!(client.list_tools().await.unwrap().len(), 1);
    assert!(client.rejected_tools()[0].message().contains("bad"));
    assert_eq!(site.seen("tools/list").len(), 2);
}

#[tokio::test]
async fn a_refusal_or_a_failure_is_no_proof_of_a_legacy_server() {
    for code in [401, 403, 429, 500, 503] {
        let site = Site::new(move |seen| seen.refuse(code, -32000)).await;
        let error = Client::connect(&site.url).await.unwrap_err();
        assert_eq!(error.cause::<HttpError>().unwrap().status().unwrap(), code);
        assert!(site.seen("initialize").is_empty());
    }
}

#[tokio::test]
async fn a_legacy_session_is_used_and_ended() {
    let site = Site::new(legacy).await;
    let client = Client::connect(&site.url).await.unwrap();
    assert_eq!(client.call_tool("a", ()).await.unwrap().text(), "done");
    client.close().await;
    assert_eq!(
        site.seen("initialize")[0].header("mcp-protocol-version"),
        None
    );
    for what in [
        "notifications/initialized",
        "GET /",
        "tools/call",
        "DELETE /",
    ] {
        let seen = site.seen(what).remove(0);
        assert_eq!(
            (seen.header(SESSION), seen.header("mcp-protocol-version")),
            (Some("s1"), Some("2025-11-25"))
        );
    }
}

#[tokio::test]
async fn an_expired_session_is_replaced_once_with_its_settings() {
    let site = Site::new(|seen| match (&*seen.what, seen.header(SESSION)) {
        ("tools/call", Some("s1")) | ("prompts/get", _) => status(404),
        _ => legacy(seen),
    })
    .await;
    let client = Client::connect(&site.url).await.unwrap();
    client.set_log_level(LogLevel::Error).await.unwrap();
    let mut changes = client
        .listen(SubscriptionFilter::new().resource_subscriptions(["a:b".into()]))
        .await
        .unwrap();
    try_join_all((0..8).map(|_| client.call_tool("a", ())))
        .await
        .unwrap();
    assert_eq!(site.seen("initialize").len(), 2);
    assert_eq!(changes.next().await, Some(Change::Resource("a:b".into())));
    for what in ["logging/setLevel", "resources/subscribe"] {
        assert_eq!(site.seen(what)[1].header(SESSION), Some("s2"));
    }
    client.get_prompt("p", ()).await.unwrap_err();
    assert_eq!(site.seen("prompts/get").len(), 2);
}

#[tokio::test]
async fn a_call_that_may_have_run_fails_at_once_and_is_not_repeated() {
    let endings: [fn() -> Response; 7] = [
        || {
            json(
                200,
                json!({ "jsonrpc": "2.0", "id": "other", "result": {} }),
            )
        },
        || {
            json(
                200,
                json!({ "jsonrpc": "2.0", "id": null, "error": { "code": 1 } }),
            )
        },
        || short(": hi\n\n"),
        || status(500),
        || status(503),
        || status(202),
        || json(200, json!({ "hello": 1 })),
    ];
    for (era, ending) in [modern, legacy]
        .into_iter()
        .flat_map(|era| endings.map(|it| (era, it)))
    {
        let site = Site::new(move |seen| {
            if seen.what == "tools/call" {
                ending()
            } else {
                era(seen)
            }
        })
        .await;
        let client = Client::connect(&site.url).await.unwrap();
        assert_ne!(
            client.call_tool("a", ()).await.unwrap_err().kind(),
            ErrorKind::Timeout
        );
        assert_eq!(site.seen("tools/call").len(), 1);
        assert!(!client.is_closed());
    }
}

#[tokio::test]
async fn only_a_legacy_stream_with_an_event_id_is_resumed() {
    for (era, resumes) in [(legacy as fn(&Seen) -> Response, true), (modern, false)] {
        let answer = Mutex::new(Value::Null);
        let site = Site::new(
            move |seen| match (&*seen.what, seen.header("last-event-id")) {
                ("tools/call", _) => {
                    *answer.lock().unwrap() = seen.result(text("resumed"));
                    short("id: 1\ndata:\n\n")
                }
                // More polls than attempts are allowed, since each moves on.
                (_, Some("6")) => short(format!("data: {}\n\n", answer.lock().unwrap())),
                (_, Some(id)) => short(format!("id: {}\ndata:\n\n", id.parse::<u8>().unwrap() + 1)),
                _ => era(seen),
            },
        )
        .await;
        let result = hasty()
            .connect(&site.url)
            .await
            .unwrap()
            .call_tool("a", ())
            .await;
        assert_eq!(
            result.map(|it| it.text()).map_err(|it| it.kind()),
            if resumes {
                Ok("resumed".into())
            } else {
                Err(ErrorKind::Transport)
            }
        );
    }
}

#[tokio::test]
async fn empty_streams_do_not_reset_the_back_off() {
    let site = Site::new(|seen| match &*seen.what {
        "tools/call" => short("id: 3-9\ndata:\n\n"),
        "GET /" => short(""),
        _ => legacy(seen),
    })
    .await;
    let client = hasty().connect(&site.url).await.unwrap();
    assert_eq!(
        client.call_tool("a", ()).await.unwrap_err().kind(),
        ErrorKind::Transport
    );
    let count = |id| {
        site.seen("GET /")
            .iter()
            .filter(|seen| seen.header("last-event-id") == id)
            .count()
    };
    assert_eq!(count(Some("3-9")), 3);
    eventually(|| count(None) == 4).await;
}

#[tokio::test]
async fn a_dropped_call_closes_its_stream_and_tells_only_a_legacy_server() {
    for (era, told) in [(legacy as fn(&Seen) -> Response, 1), (modern, 0)] {
        let open = Arc::new(());
        let guard = open.clone();
        let site = Site::new(move |seen| {
            if seen.what == "tools/call" {
                endless(guard.clone())
            } else {
                era(seen)
            }
        })
        .await;
        let client = Client::connect(&site.url).await.unwrap();
        let call = tokio::spawn(client.call_tool("slow", ()));
        eventually(|| Arc::strong_count(&open) == 3).await;
        call.abort();
        eventually(|| Arc::strong_count(&open) == 2).await;
        client.close().await;
        assert_eq!(site.seen("notifications/cancelled").len(), told);
    }
}

async fn old_site(endpoint: &'static str) -> Site {
    let stream = Mutex::new(None);
    Site::new(move |seen| {
        let mut stream = stream.lock().unwrap();
        let result = match (seen.request.info().path(), &*seen.what) {
            (_, "GET /") => {
                let (mut sender, receiver) = futures_channel::mpsc::channel(8);
                sender
                    .try_send(Bytes::from(format!(
                        "event: endpoint\ndata: {endpoint}\n\n"
                    )))
                    .unwrap();
                *stream = Some(sender);
                return events(Body::stream(receiver));
            }
            ("/", _) => return status(405),
            (_, "initialize") => terms(Revision::V2024_11_05),
            (_, "tools/call") => text("old"),
            (_, "ping") => {
                *stream = None;
                return status(202);
            }
            _ => return status(202),
        };
        stream
            .as_mut()
            .unwrap()
            .try_send(format!("data: {}\n\n", seen.result(result)).into())
            .unwrap();
        status(202)
    })
    .await
}

#[tokio::test]
async fn the_client_falls_back_to_http_and_sse() {
    let site = old_site("/messages?session=1").await;
    let client = Client::connect(&site.url).await.unwrap();
    assert_eq!(client.revision(), Revision::V2024_11_05);
    assert_eq!(client.call_tool("a", ()).await.unwrap().text(), "old");
    assert_eq!(client.ping().await.unwrap_err().kind(), ErrorKind::Closed);
}

#[tokio::test]
async fn an_endpoint_on_another_origin_gets_nothing() {
    let other = Site::new(|_| status(202)).await;
    let site = old_site(other.url.clone().leak()).await;
    let error = Client::builder().connect_sse(&site.url).await.unwrap_err();
    assert!(error.message().contains("another origin"), "{error}");
    assert!(other.seen("initialize").is_empty());
}
