//! All that the server and the client emit fits the schema.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tieline_a2a::http::Auth;
use tieline_a2a::types::{
    AgentExtension, CARD_PATH, ListTasksRequest, Operation, SendMessageRequest,
};
use tieline_a2a::{Client, Direction, Part, Server};

use crate::support::*;

fn validate(name: &str, value: &Value) {
    let dir = std::env::var("TIELINE_SPEC_DIR").expect("TIELINE_SPEC_DIR is set");
    let mut schema: Value =
        serde_json::from_slice(&std::fs::read(format!("{dir}/a2a/1.0.json")).unwrap()).unwrap();
    schema["$ref"] = format!("#/$defs/{name}").into();
    let validator = jsonschema::options()
        .should_validate_formats(true)
        .build(&schema)
        .unwrap();
    validator
        .validate(value)
        .unwrap_or_else(|error| panic!("{name}: {error} in {value}"));
}

/// The schema's names for an operation's params and result.
fn definitions(operation: Operation) -> (String, Option<&'static str>) {
    let result = match operation {
        Operation::SendMessage => "SendMessageResponse",
        Operation::SendStreamingMessage => {
            return ("SendMessageRequest".into(), Some("StreamResponse"));
        }
        Operation::SubscribeToTask => "StreamResponse",
        Operation::GetTask | Operation::CancelTask => "Task",
        Operation::ListTasks => "ListTasksResponse",
        Operation::CreatePushConfig => {
            return (
                "TaskPushNotificationConfig".into(),
                Some("TaskPushNotificationConfig"),
            );
        }
        Operation::GetPushConfig => "TaskPushNotificationConfig",
        Operation::ListPushConfigs => "ListTaskPushNotificationConfigsResponse",
        Operation::GetExtendedCard => "AgentCard",
        _ => "",
    };
    (
        format!("{}Request", operation.name()),
        Some(result).filter(|name| !name.is_empty()),
    )
}

#[tokio::test]
#[ignore = "needs TIELINE_SPEC_DIR"]
async fn every_operation_fits_the_schema() {
    let described = card().extension(AgentExtension::new("urn:a"));
    let server = Server::new(described, script)
        .auth(Auth::token("t"))
        .extended_card(card())
        .push(local_push());
    let (server, frames) = (
        start(server).await,
        Arc::new(Mutex::new(Vec::<Value>::new())),
    );
    let seen = frames.clone();
    let tap = move |_: Direction, frame: &str| {
        seen.lock()
            .unwrap()
            .push(serde_json::from_str(frame).unwrap())
    };
    let client = Client::builder()
        .bearer("t")
        .tenant("north")
        .tap(tap)
        .connect(server.url())
        .await
        .unwrap();
    let (webhook, mut events) = webhook().await;

    let parts = [
        Part::text(""),
        Part::raw([1], "a/b").filename("c"),
        Part::url("u:v"),
        Part::data(json!(null)),
    ];
    client
        .send(SendMessageRequest::from(parts).push_to(webhook.clone()))
        .await
        .unwrap();
    for text in ["count", "reply", "boom", "ask"] {
        client.send(text).await.unwrap();
        gists(client.stream(text).await.unwrap()).await;
    }
    let id = task_of(&client, "ask").await.id;
    client
        .create_webhook(&id, webhook.id("hook"))
        .await
        .unwrap();
    client.get_webhook(&id, "hook").await.unwrap();
    client.list_webhooks(&id).await.unwrap();
    client.delete_webhook(&id, "hook").await.unwrap();
    let watching = client.subscribe(&id).await.unwrap();
    client.cancel(&id).await.unwrap();
    gists(watching).await;
    client.get_task(&id).await.unwrap();
    client
        .list_tasks(
            ListTasksRequest::new()
                .include_artifacts(true)
                .history_length(9),
        )
        .await
        .unwrap();
    client
        .list_tasks(ListTasksRequest::new().context_id("none"))
        .await
        .unwrap();
    client.extended_card().await.unwrap();

    for _ in 0..3 {
        validate("StreamResponse", &json!(soon(events.recv()).await));
    }
    validate(
        "AgentCard",
        &raw(
            "GET",
            &format!("{}{}", server.url(), &CARD_PATH[1..]),
            &[CURRENT],
            "",
        )
        .await
        .2,
    );
    let frames = frames.lock().unwrap();
    for operation in Operation::ALL {
        let (params, result) = definitions(operation);
        let requests: Vec<_> = frames
            .iter()
            .filter(|frame| frame["method"] == operation.name())
            .collect();
        assert!(!requests.is_empty(), "{operation:?} was not tried");
        for request in requests {
            validate(&params, &request["params"]);
            for answer in frames
                .iter()
                .filter(|frame| frame["id"] == request["id"] && *frame != request)
            {
                result
                    .iter()
                    .for_each(|name| validate(name, &answer["result"]));
            }
        }
    }
}
