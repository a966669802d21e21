//! What peers write, right or wrong, gets the specification's answer.

use serde_json::{Value, json};
use tieline_a2a::types::{GetTaskRequest, ListTasksRequest, Role};
use tieline_a2a::{Client, Limits, Message, Part, Reason, Server, TaskState};

use crate::support::*;

const HELLO: &str = r#"{"message":{"messageId":"1","role":"ROLE_USER","parts":[{"text":"hi"}]}}"#;

fn rpc(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":"é","method":"{method}","params":{params}}}"#)
}

#[tokio::test]
async fn bad_params_name_their_field_on_every_binding() {
    let card = card().default_input_modes(["text/plain".to_owned()]);
    let server = start(Server::new(card, script)).await;
    for client in on_bindings(Client::builder(), &server).await {
        let list = async |request| client.list_tasks(request).await.unwrap_err();
        let send = async |message: Message| client.send(message).await.unwrap_err();
        let refusals = [
            ("pageSize", list(ListTasksRequest::new().page_size(0)).await),
            (
                "pageSize",
                list(ListTasksRequest::new().page_size(101)).await,
            ),
            (
                "pageToken",
                list(ListTasksRequest::new().page_token("x")).await,
            ),
            (
                "status",
                list(ListTasksRequest::new().status(TaskState::from("99"))).await,
            ),
            (
                "historyLength",
                client
                    .get_task(GetTaskRequest::new("x").history_length(-1))
                    .await
                    .unwrap_err(),
            ),
            ("id", client.get_task("").await.unwrap_err()),
            (
                "message.messageId",
                send(Message::new("", Role::User, ["x".into()])).await,
            ),
            (
                "message.role",
                send(Message::new("1", Role::Unspecified, ["x".into()])).await,
            ),
            (
                "message.parts",
                send(Message::new("1", Role::User, [])).await,
            ),
            (
                "message.parts[0]",
                send(Message::user(Part::default())).await,
            ),
            (
                "message.contextId",
                send(Message::user("x").context_id("x".repeat(257))).await,
            ),
        ];
        for (field, error) in refusals {
            let mut details = error.data().unwrap().as_array().unwrap().iter();
            assert!(
                details.any(|it| it["fieldViolations"][0]["field"] == field),
                "{client:?}: {error:?}"
            );
            assert!(error.code() == -32602 && error.message().contains(field));
        }
        let image = client.send(Part::raw([1], "image/png")).await;
        assert_eq!(reason(image), Some(Reason::ContentTypeNotSupported));
    }
}

#[tokio::test]
async fn bad_json_rpc_gets_its_code() {
    let server = start(server()).await;
    let deep = format!("{}{}", "[".repeat(110), "]".repeat(110));
    let cases = [
        ("{".to_owned(), -32700, ""),
        (
            format!("[{}]", rpc("SendMessage", HELLO)),
            -32600,
            "batches",
        ),
        (rpc("Nope", "{}"), -32601, "Nope"),
        (rpc("message/send", HELLO), -32601, "message/send"),
        (rpc("SendMessage", "null"), -32602, "`message` is required"),
        (
            rpc("SendMessage", &HELLO.replace(r#""hi""#, "7")),
            -32602,
            "message.parts[0].text",
        ),
        (
            rpc(
                "SendMessage",
                &HELLO.replace(r#""text":"hi""#, r#""raw":"?""#),
            ),
            -32602,
            "parts[0].raw",
        ),
        (
            rpc(
                "SendMessage",
                &HELLO.replace(r#""hi""#, r#""hi","url":"u""#),
            ),
            -32602,
            "excludes",
        ),
        (
            rpc(
                "SendMessage",
                &HELLO.replace(r#""text":"hi""#, &format!(r#""data":{deep}"#)),
            ),
            -32602,
            "nested",
        ),
        (
            rpc("ListTasks", r#"{"statusTimestampAfter":"soon"}"#),
            -32602,
            "statusTimestampAfter",
        ),
        (rpc("ListTasks", r#"{"pageSize":1.5}"#), -32602, "pageSize"),
        (
            rpc("SubscribeToTask", r#"{"id":"x"}"#),
            -32001,
            "no such task",
        ),
        (rpc("GetExtendedAgentCard", "{}"), -32004, "does not offer"),
    ];
    for (body, code, cause) in cases {
        let (status, _, answer) = raw("POST", server.url(), &[CURRENT], &body).await;
        assert_eq!(
            (status, &answer["error"]["code"]),
            (200, &json!(code)),
            "{answer}"
        );
        assert!(
            answer["error"]["message"].as_str().unwrap().contains(cause),
            "{answer}"
        );
        assert!(answer["id"] == "é" || code <= -32600);
    }
}

#[tokio::test]
async fn the_version_is_checked_on_every_binding() {
    let (strict, lenient) = (
        start(server().legacy(false)).await,
        start(server().assume_current_version()).await,
    );
    let code = async |url: &str, version: Option<&str>, method: &str| {
        let headers = Vec::from_iter(version.map(|version| ("a2a-version", version)));
        raw("POST", url, &headers, &rpc(method, HELLO)).await.2["error"]["code"].as_i64()
    };
    assert_eq!(code(strict.url(), Some("1.0.1"), "SendMessage").await, None);
    assert_eq!(
        code(
            &format!("{}?A2A-Version=1.0", strict.url()),
            None,
            "SendMessage"
        )
        .await,
        None
    );
    for version in [None, Some(""), Some("0.3"), Some("1.1"), Some("1.01")] {
        assert_eq!(
            code(strict.url(), version, "SendMessage").await,
            Some(-32009)
        );
    }
    assert_eq!(code(strict.url(), None, "message/send").await, Some(-32009));
    assert_eq!(code(lenient.url(), None, "message/send").await, None);
    assert_eq!(code(lenient.url(), None, "SendMessage").await, None);
    for client in on_bindings(Client::builder(), &lenient).await {
        let future = client.with_header("a2a-version", "2.0").unwrap();
        assert_eq!(
            reason(future.send("hi").await),
            Some(Reason::VersionNotSupported)
        );
    }
}

#[tokio::test]
async fn rest_has_its_routes_statuses_and_media_types() {
    let server = start(server()).await;
    let rest = async |method, path: &str, media_type: Option<&str>, body: &str| {
        let headers = Vec::from_iter(
            media_type
                .map(|it| ("content-type", it))
                .into_iter()
                .chain([CURRENT]),
        );
        raw(method, &format!("{}{path}", server.url()), &headers, body).await
    };
    for media_type in ["application/json", "application/a2a+json"] {
        let (status, headers, _) = rest(
            "POST",
            "message:send",
            Some(media_type),
            &format!("\u{feff}{HELLO}\r\n"),
        )
        .await;
        assert_eq!(
            (status, headers["content-type"].to_str().unwrap()),
            (200, media_type)
        );
    }
    let page = rest(
        "GET",
        "tasks?contextId=none&includeArtifacts=True&pageToken=",
        None,
        "",
    )
    .await
    .2;
    assert_eq!(
        page,
        json!({ "tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0 })
    );

    let cases = [
        ("GET", "tasks/x", None, "", 404, "TASK_NOT_FOUND"),
        ("GET", "tasks/x:subscribe", None, "", 404, "TASK_NOT_FOUND"),
        (
            "POST",
            "north/tasks/x:cancel",
            None,
            "",
            404,
            "TASK_NOT_FOUND",
        ),
        (
            "GET",
            "tasks?pageSize=many",
            None,
            "",
            400,
            "INVALID_PARAMS",
        ),
        ("POST", "message:send", None, "{", 400, "INVALID_PARAMS"),
        (
            "POST",
            "message:send",
            Some("text/plain"),
            HELLO,
            400,
            "CONTENT_TYPE_NOT_SUPPORTED",
        ),
        (
            "GET",
            "tasks/x/pushNotificationConfigs",
            None,
            "",
            400,
            "PUSH_NOTIFICATION_NOT_SUPPORTED",
        ),
        ("GET", "message:send", None, "", 405, "METHOD_NOT_FOUND"),
        ("GET", "a/b/c/d/e/f/g", None, "", 404, "METHOD_NOT_FOUND"),
    ];
    for (method, path, media_type, body, status, why) in cases {
        let (got, _, body) = rest(method, path, media_type, body).await;
        let error = &body["error"];
        assert_eq!(
            (got, &error["code"], &error["details"][0]["reason"]),
            (status, &json!(status), &json!(why)),
            "{path}"
        );
    }
}

#[tokio::test]
async fn version_0_3_has_its_own_shapes() {
    let server = start(server()).await;
    let file = json!({ "kind": "file", "file": { "bytes": "AP8=", "mimeType": "image/png", "name": "a.png" } });
    let params = json!({ "message": { "kind": "message", "messageId": "1", "role": "user", "parts": [file] } });
    let stream = raw(
        "POST",
        server.url(),
        &[],
        &rpc("message/stream", &params.to_string()),
    )
    .await
    .2;
    let frames = stream
        .as_str()
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("data: "));
    let frames: Vec<Value> = frames
        .map(|frame| serde_json::from_str(frame).unwrap())
        .collect();
    let [task, artifact, end] = [0, 1, 2].map(|index| &frames[index]["result"]);
    assert!(frames.iter().all(|frame| frame["id"] == "é"));
    assert_eq!(
        [&task["kind"], &artifact["kind"], &end["kind"]],
        ["task", "artifact-update", "status-update"]
    );
    assert_eq!(
        (
            &task["history"][0]["role"],
            &artifact["artifact"]["parts"][0]
        ),
        (&json!("user"), &file)
    );
    assert_eq!(
        (&end["status"]["state"], &end["final"]),
        (&json!("completed"), &json!(true))
    );
}

#[tokio::test]
async fn a_message_past_the_limit_is_refused_and_one_below_it_is_not() {
    let server = start(server().limits(Limits::default().message_bytes(12 << 20))).await;
    for client in on_bindings(Client::builder(), &server).await {
        assert_eq!(
            task_of(&client, "x".repeat(7 << 20)).await.text().len(),
            7 << 20
        );
        assert!(client.send("x".repeat(13 << 20)).await.is_err());
    }
}

#[tokio::test]
async fn a_proxys_refusal_in_json_keeps_its_status_and_its_delay() {
    use tieline_a2a::http::http::StatusCode;
    use tieline_a2a::http::{HttpError, HttpService, Listener, Request, ServerOptions, response};

    let refuse = async |_: Request| {
        let mut response = response::json(StatusCode::FORBIDDEN, r#"{"message":"no"}"#);
        response.headers_mut().insert("retry-after", 7.into());
        response
    };
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr());
    tokio::spawn(listener.serve(HttpService::new(refuse, ServerOptions::new())));
    for binding in [
        tieline_a2a::Binding::JsonRpc,
        tieline_a2a::Binding::HttpJson,
    ] {
        let interface = tieline_a2a::types::AgentInterface::at(&url, binding);
        let client = Client::builder().with_card(card().supported_interfaces([interface]));
        let error = soon(client.unwrap().follow("x")).await.unwrap_err();
        let refusal = error.cause::<HttpError>().unwrap();
        assert_eq!(refusal.status(), Some(StatusCode::FORBIDDEN));
        assert_eq!(refusal.retry_after().unwrap().as_secs(), 7);
    }
}
