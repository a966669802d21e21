use serde_json::{Value, json};
use tieline_a2a::{Binding, Message};
use tieline_gateway::{Auth, Gateway, Router};
use tieline_http::{AuthError, Caller, ClientOptions, Secret};

use crate::agents::{ERAS, Stops, acp_agent, message, read, serve};

async fn post(url: &str, method: &str, params: Value) -> (u16, Value) {
    let http = ClientOptions::new().build().unwrap();
    let request = http.post(url).header("content-type", "application/json");
    let request = request.header("accept", "application/json, text/event-stream");
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let response = http.send(request.body(body.to_string())).await.unwrap();
    (
        response.status().as_u16(),
        response.json().await.unwrap_or_default(),
    )
}

fn methods() -> Router {
    Router::new().method("add", async |(a, b): (i64, i64)| a + b)
}

#[tokio::test]
async fn each_protocol_is_served_at_its_path_and_at_the_root() {
    let gateway = serve(
        Gateway::new()
            .agent(acp_agent(&Stops::new()).await)
            .methods(methods()),
    )
    .await;
    let root = gateway.url();
    for (path, revision) in ["", "/mcp"]
        .into_iter()
        .flat_map(|path| ERAS.map(|era| (path, era)))
    {
        let client = tieline_mcp::Client::builder()
            .revision(revision)
            .connect(format!("{root}{path}"))
            .await
            .unwrap();
        assert_eq!(
            read(&client.call_tool("coder", message("hi")).await.unwrap()).0,
            "hi"
        );
    }
    for (path, binding) in [("", Binding::JsonRpc), ("/a2a", Binding::HttpJson)] {
        let client = tieline_a2a::Client::builder()
            .binding(binding)
            .connect(format!("{root}{path}"))
            .await
            .unwrap();
        assert_eq!(client.run("hi").await.unwrap().text(), "hi");
    }
    for path in ["/", "/rpc"] {
        assert_eq!(
            post(&format!("{root}{path}"), "add", json!([1, 2])).await.1["result"],
            3
        );
    }
    assert_eq!(
        post(root, "nothing", json!([])).await.1["error"]["code"],
        -32601
    );

    // One name in two protocols: A2A has no such task, and MCP wants a session first.
    assert_eq!(
        post(root, "tasks/get", json!({ "id": "t" })).await.1["error"]["code"],
        -32001
    );
    let as_mcp = post(
        &format!("{root}/mcp"),
        "tasks/get",
        json!({ "taskId": "t" }),
    )
    .await;
    assert_eq!(
        post(root, "tasks/get", json!({ "taskId": "t" })).await,
        as_mcp
    );
}

#[tokio::test]
async fn a_reverse_proxy_may_keep_or_remove_the_public_path() {
    let listener = tieline_http::Listener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr());
    let gateway = Gateway::new()
        .agent(acp_agent(&Stops::new()).await)
        .public_url(format!("{origin}/team/"));
    let _gateway = gateway.listen(listener).unwrap();
    for path in ["", "/a2a", "/team", "/team/", "/team/a2a"] {
        let answer = post(
            &format!("{origin}{path}"),
            "tasks/get",
            json!({ "id": "t" }),
        )
        .await;
        assert_eq!(answer.1["error"]["code"], -32001, "{path}");
    }
    let bare = serve(Gateway::new().methods(methods())).await;
    for path in ["/mcp", "/a2a", "/other"] {
        assert_eq!(
            post(&format!("{}{path}", bare.url()), "add", json!([1, 2]))
                .await
                .0,
            404
        );
    }
}

#[tokio::test]
async fn callers_are_authenticated_everywhere_and_share_nothing() {
    let auth = Auth::bearer(async |token: Secret| match token.expose() {
        name @ ("ada" | "bo") => Ok(Caller::new(name)),
        _ => Err(AuthError::invalid("unknown")),
    });
    let gateway = serve(
        Gateway::new()
            .agent(acp_agent(&Stops::new()).await)
            .methods(methods())
            .auth(auth),
    )
    .await;
    for path in ["", "/mcp", "/a2a", "/rpc", "/a2a/message:send"] {
        assert_eq!(
            post(&format!("{}{path}", gateway.url()), "add", json!([1, 2]))
                .await
                .0,
            401,
            "{path}"
        );
    }

    let (mut seen, mut conversation) = (Vec::new(), None);
    for name in ["ada", "bo"] {
        let agent = tieline_a2a::Client::builder()
            .bearer(name)
            .connect(gateway.url())
            .await
            .unwrap();
        for what in ["session", "owner"] {
            seen.push(
                agent
                    .run(Message::user(what).context_id("same"))
                    .await
                    .unwrap()
                    .text(),
            );
        }
        let tool = tieline_mcp::Client::builder()
            .bearer(name)
            .connect(gateway.url())
            .await
            .unwrap();
        let result = tool
            .call_tool(
                "coder",
                json!({ "message": "owner", "conversation": conversation }),
            )
            .await
            .unwrap();
        match conversation {
            None => conversation = Some(read(&result).1),
            Some(_) => assert!(result.failed(), "{result:?}"),
        }
    }
    assert!(seen[0] != seen[2] && seen[1] != seen[3], "{seen:?}");
}

#[tokio::test]
async fn a_listener_of_the_users_own_ends_the_gateway_with_its_signal() {
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let listener = tieline_http::Listener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr());
    let gateway = Gateway::new().methods(methods());
    let served = tokio::spawn(gateway.serve_on(listener.shutdown_on(stopped)));
    assert_eq!(post(&url, "add", json!([1, 2])).await.1["result"], 3);
    drop(stop);
    served.await.unwrap().unwrap();
}
