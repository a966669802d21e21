//! Modern requests over HTTP, and the HTTP+SSE pair.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tieline_mcp::http::ServerOptions;
use tieline_mcp::{CancelToken, Client, Context, Listener, Revision, Rounds, Server};

use super::web::Web;
use super::wire::{Gate, LEGACY, MODERN, able, fired, hello, patiently, server, text, with_meta};

#[derive(Deserialize, JsonSchema)]
struct Routed {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: Option<String>,
}

fn site() -> Server {
    let trace = async |context: Context| {
        context
            .http()
            .unwrap()
            .trace_context()
            .unwrap()
            .traceparent
            .to_owned()
    };
    server()
        .tool("plain", "", async || "plain")
        .tool("routed", "", async |Routed { region }| {
            region.unwrap_or_default()
        })
        .tool("trace", "", trace)
        .tool("ask", "", async |rounds: Rounds| {
            rounds.confirm("sure", "Sure?").await
        })
}

#[tokio::test]
async fn a_reply_is_plain_json_unless_the_handler_streams() {
    let gate = Gate::default();
    let web = Web::modern(&site().mount(gate.tool()));
    let answer = web.call("plain").await;
    assert_eq!(answer.headers["content-type"], "application/json");
    assert!(!answer.headers.contains_key("mcp-session-id"));

    let mut stream = web.call_loudly("hold").await;
    assert_eq!(stream.event().await["method"], "notifications/progress");
    gate.opened.cancel();
    assert_eq!(text(&stream.event().await["result"]), "passed");
    assert_eq!(stream.data().await, None);

    let only_json = web
        .with("accept", "application/json")
        .call_loudly("hold")
        .await;
    assert_eq!(text(&only_json.json().await["result"]), "passed");
}

#[tokio::test(start_paused = true)]
async fn a_long_silence_turns_the_reply_into_a_stream() {
    let gate = Gate::default();
    let mut stream = Web::modern(&server().mount(gate.tool())).call("hold").await;
    gate.opened.cancel();
    assert_eq!(text(&stream.event().await["result"]), "passed");
}

#[tokio::test]
async fn headers_must_agree_with_the_body() {
    let web = Web::modern(&site());
    for (header, value) in [
        ("mcp-method", ""),
        ("mcp-method", "tools/list"),
        ("mcp-name", ""),
        ("mcp-name", "Plain"),
        ("mcp-name", "=?base64?!?="),
        ("mcp-protocol-version", ""),
        ("mcp-protocol-version", "2025-11-25"),
        ("mcp-protocol-version", "2099-01-01"),
    ] {
        assert_eq!(
            web.with(header, value).call("plain").await.refusal().await,
            (400, -32020),
            "{header}: {value}"
        );
    }
    assert_eq!(
        web.with("mcp-name", "=?base64?cGxhaW4=?=")
            .call("plain")
            .await
            .status,
        200
    );

    let status = async |header, region| {
        let params = json!({ "name": "routed", "arguments": { "region": region } });
        web.with("mcp-param-region", header)
            .request("tools/call", params)
            .await
            .status
    };
    assert_eq!(
        [status("eu", Some("eu")).await, status("", None).await],
        [200; 2]
    );
    assert_eq!(
        [
            status("us", Some("eu")).await,
            status("", Some("eu")).await,
            status("eu", None).await
        ],
        [400; 3]
    );
}

#[tokio::test]
async fn errors_have_their_status() {
    let web = Web::modern(&site());
    assert_eq!(
        web.request("ping", json!({})).await.refusal().await,
        (404, -32601)
    );
    assert_eq!(web.call("absent").await.refusal().await, (200, -32602));
    assert_eq!(web.post("{").await.refusal().await, (400, -32700));
    assert_eq!(
        web.with("content-type", "text/plain")
            .call("plain")
            .await
            .status,
        415
    );
    assert_eq!(
        [web.get().await.status, web.delete().await.status],
        [405; 2]
    );

    let raw = web.with("mcp-method", "tools/call").with("mcp-name", "ask");
    let call =
        |params| json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    assert_eq!(
        raw.post(call(json!({ "name": "ask" })))
            .await
            .refusal()
            .await,
        (400, -32602)
    );
    let unable = with_meta(json!({ "name": "ask" }), &json!({}));
    assert_eq!(raw.post(call(unable)).await.refusal().await, (400, -32021));
    assert_eq!(
        web.post(json!({ "jsonrpc": "2.0", "method": "x/note" }))
            .await
            .status,
        202
    );
}

#[tokio::test]
async fn only_allowed_origins_get_in() {
    let web = Web::modern(&site().http(ServerOptions::new().allow_origin("https://app.example")));
    assert_eq!(
        web.with("origin", "https://other.example")
            .call("plain")
            .await
            .status,
        403
    );
    let answer = web
        .with("origin", "https://app.example")
        .call("plain")
        .await;
    assert_eq!(
        answer.headers["access-control-allow-origin"],
        "https://app.example"
    );
}

#[tokio::test]
async fn a_handler_reads_the_trace_context() {
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let answer = Web::modern(&site())
        .with("traceparent", parent)
        .call("trace")
        .await;
    assert_eq!(text(&answer.json().await["result"]), parent);
}

#[tokio::test]
async fn closing_the_socket_cancels_a_modern_request() {
    use tokio::io::AsyncWriteExt;

    let (gate, listener) = (
        Gate::default(),
        Listener::bind("127.0.0.1:0").await.unwrap(),
    );
    let mut socket = tokio::net::TcpStream::connect(listener.local_addr())
        .await
        .unwrap();
    tokio::spawn(server().mount(gate.tool()).serve_on(listener));
    let params = with_meta(json!({ "name": "hold" }), &able());
    let body =
        json!({ "jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": params }).to_string();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\nmcp-method: tools/call\r\n\
         mcp-name: hold\r\nmcp-protocol-version: {MODERN}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    socket.write_all((head + &body).as_bytes()).await.unwrap();
    fired(&gate.entered).await;
    drop(socket);
    fired(&gate.dropped).await;
}

#[tokio::test]
async fn closing_ends_a_subscription_with_its_result() {
    let web = Web::modern(&site());
    let mut stream = web
        .request("subscriptions/listen", json!({ "notifications": {} }))
        .await;
    stream.event().await;
    web.service.close();
    assert_eq!(stream.event().await["result"]["resultType"], "complete");
}

#[tokio::test]
async fn shutdown_answers_the_running_calls() {
    let (gate, stop) = (Gate::default(), CancelToken::new());
    let listener = Listener::bind("127.0.0.1:0")
        .await
        .unwrap()
        .shutdown_on(stop.cancelled());
    let url = format!("http://{}/mcp", listener.local_addr());
    let serving = tokio::spawn(server().mount(gate.tool()).serve_on(listener));
    let client = Client::builder()
        .revision(LEGACY)
        .connect(&*url)
        .await
        .unwrap();
    let call = tokio::spawn(client.call::<String>("hold", json!({})));
    fired(&gate.entered).await;
    stop.cancel();
    gate.opened.cancel();
    assert_eq!(call.await.unwrap().unwrap(), "passed");
    patiently(serving).await.unwrap().unwrap();
}

#[tokio::test]
async fn it_mounts_in_axum_and_serves_every_revision() {
    let app = axum::Router::new().route_service("/api/mcp", site().into_service());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/api/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    for revision in Revision::ALL {
        let client = Client::builder()
            .revision(revision)
            .connect(&*url)
            .await
            .unwrap();
        assert_eq!(
            client.call::<String>("plain", json!({})).await.unwrap(),
            "plain"
        );
    }
}

/// Opens the pair's stream at `streaming`, and shakes hands through `posting`.
pub(super) async fn shake_hands_on_a_pair(streaming: &Web, posting: &Web) {
    let mut stream = streaming.get().await;
    let target = format!("/mcp{}", stream.data().await.unwrap());
    let params = hello(Revision::V2024_11_05, &able());
    let initialize =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params }).to_string();
    assert_eq!(
        posting
            .send("POST", &target, initialize.clone())
            .await
            .status,
        202
    );
    assert_eq!(
        stream.event().await["result"]["protocolVersion"],
        "2024-11-05"
    );
    drop(stream);
    patiently(async {
        while posting
            .send("POST", &target, initialize.clone())
            .await
            .status
            != 404
        {
            tokio::task::yield_now().await;
        }
    })
    .await;
}

#[tokio::test]
async fn the_pair_of_2024_11_05_is_an_option() {
    assert_eq!(Web::new(&site()).get().await.status, 405);
    let web = Web::new(&site().http_sse());
    shake_hands_on_a_pair(&web, &web).await;
}
