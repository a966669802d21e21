use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};
use tieline_lsp_bridge::{Client, Encoding, ErrorKind};

use crate::fake::{Act, Project, TWO_FILES, eventually};

#[tokio::test]
async fn the_lifecycle_runs_in_order_with_raw_requests_between() {
    let project = Project::scripted(&[], |link, method, params, answer| match method {
        "initialize" => Act::Answer(
            json!({ "capabilities": { "positionEncoding": "utf-8", "hoverProvider": "odd" } }),
        ),
        "toy/echo" => {
            link.notify("toy/news", json!({}));
            Act::Answer(params.clone())
        }
        _ => Act::Answer(answer),
    });
    let (sender, news) = std::sync::mpsc::channel();
    let builder = Client::builder()
        .root(&project.root)
        .on_notification(move |method, _| sender.send(method.to_owned()).unwrap());
    let client = builder.connect(("127.0.0.1", project.port)).await.unwrap();
    assert_eq!(client.encoding(), Encoding::Utf8);
    assert_eq!(
        client.request::<Vec<u8>>("toy/echo", &[1]).await.unwrap(),
        [1]
    );
    assert_eq!(news.try_recv().unwrap(), "toy/news");
    let refused = client
        .request::<Value>("textDocument/rename", &json!({}))
        .await
        .unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unsupported);
    client.close().await;

    let log = project.log();
    assert_eq!(
        log.iter()
            .map(|message| &message["method"])
            .collect::<Vec<_>>(),
        ["initialize", "initialized", "toy/echo", "shutdown", "exit"]
    );
    assert!(log[3].get("params").is_none() && log[4].get("params").is_none());
}

#[tokio::test]
async fn every_request_of_the_server_is_answered() {
    let asked = [
        (
            "client/registerCapability",
            json!({ "registrations": [{ "id": "1", "method": "textDocument/implementation" }] }),
            json!(null),
        ),
        (
            "workspace/configuration",
            json!({ "items": [{ "section": "toy.depth" }, { "section": "other" }] }),
            json!([3, null]),
        ),
        (
            "window/workDoneProgress/create",
            json!({ "token": "t" }),
            json!(null),
        ),
        ("workspace/diagnostic/refresh", json!(null), json!(null)),
        (
            "client/unregisterCapability",
            json!({ "unregisterations": [] }),
            json!(null),
        ),
        (
            "workspace/applyEdit",
            json!({ "edit": {} }),
            json!({ "applied": false }),
        ),
    ];
    let (questions, registered) = (asked.clone(), AtomicBool::new(false));
    // It asks before its handshake ends, and serves nothing until the registration is answered.
    let project = Project::scripted(TWO_FILES, move |link, method, params, answer| {
        if method == "initialize" {
            for (method, params, _) in &questions {
                link.send(json!({ "id": method, "method": method, "params": params }));
            }
            link.send(json!({ "id": "folders", "method": "workspace/workspaceFolders" }));
            link.send(json!({ "id": "unknown", "method": "toy/unknown" }));
            return Act::Answer(answer);
        }
        registered.fetch_or(
            params["id"] == "client/registerCapability" && params.get("result").is_some(),
            SeqCst,
        );
        if registered.load(SeqCst) {
            Act::Answer(answer)
        } else {
            Act::Ignore
        }
    });
    let server = project.server().settings(json!({ "toy": { "depth": 3 } }));
    let workspace = project.open_with(tieline_lsp_bridge::Config::empty().server(server));
    assert!(
        workspace
            .implementations("work")
            .await
            .unwrap()
            .value
            .is_empty()
    );

    let reply = |id: &str| {
        project
            .log()
            .into_iter()
            .find(|message| message["id"] == id)
    };
    eventually(|| reply("unknown").is_some()).await;
    for (method, _, result) in asked {
        assert_eq!(
            reply(method).unwrap().get("result"),
            Some(&result),
            "{method}"
        );
    }
    assert_eq!(reply("folders").unwrap()["result"][0]["name"], "a [é] b");
    assert_eq!(reply("unknown").unwrap()["error"]["code"], -32601);
}
