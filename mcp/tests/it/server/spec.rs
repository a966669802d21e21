//! What the server emits fits the schema of each revision.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tieline_jsonrpc::Direction;
use tieline_mcp::types::{CreateMessageParams, Icon, LogLevel, TextResource};
use tieline_mcp::{Content, Context, Result, Revision, Rounds, Server, TaskPolicy, ToolDef};

use super::catalog::library;
use super::rounds::converse;
use super::tasks::{agree, start, two_questions};
use super::web::Web;
use super::wire::{Gate, Wire, accept, fired, server};
use crate::types::spec::spec_file;

fn check(file: &str, name: &str, value: &Value) {
    let mut schema: Value = serde_json::from_str(&spec_file(&format!("{file}.json"))).unwrap();
    let folder = if schema.get("$defs").is_some() {
        "$defs"
    } else {
        "definitions"
    };
    schema["$ref"] = format!("#/{folder}/{name}").into();
    if let Err(error) = jsonschema::validate(&schema, value) {
        panic!("{file} {name}: {error} in {value}");
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Anything {
    value: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Form {
    #[schemars(email)]
    mail: Option<String>,
    count: Option<u8>,
    #[serde(default)]
    flag: bool,
}

fn everything() -> Server {
    let blocks = async |context: Context| -> Result<Vec<Content>> {
        context.progress_with(1.0, 2.0, "half").await?;
        context.log(LogLevel::Error, json!({ "a": 1 })).await?;
        let embedded = Content::resource(TextResource::new("a://b", "c"));
        Ok(vec![
            Content::image([1], "image/png"),
            Content::audio([1], "audio/wav"),
            Content::link("a://b", "b"),
            embedded,
        ])
    };
    let ask = async |rounds: Rounds| -> Result<()> {
        rounds.roots("roots").await?;
        rounds
            .sample(
                "poem",
                CreateMessageParams::prompt(Content::audio([1], "audio/wav"), 9),
            )
            .await?;
        rounds.form::<Form>("form", "Fill in").await?;
        rounds
            .visit("visit", "Sign in", "https://example.com")
            .await
            .map(drop)
    };
    let same = ToolDef::new("same", "", async |it: Anything| it)
        .title("Same")
        .read_only();
    library()
        .describe(|it| {
            it.title("All")
                .icons([Icon::new("https://example.com/a.png")])
        })
        .mount(same)
        .tool("number", "", async || 1)
        .tool("blocks", "", blocks)
        .tool("ask", "", ask)
}

fn answer(question: &Value) -> Value {
    match question["method"].as_str().unwrap() {
        "roots/list" => json!({ "roots": [] }),
        "elicitation/create" => accept(json!({})),
        _ => {
            json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "" } })
        }
    }
}

fn result_of(method: &str) -> &'static str {
    match method {
        "initialize" => "InitializeResult",
        "server/discover" => "DiscoverResult",
        "tools/list" => "ListToolsResult",
        "tools/call" => "CallToolResult",
        "prompts/list" => "ListPromptsResult",
        "prompts/get" => "GetPromptResult",
        "resources/list" => "ListResourcesResult",
        "resources/templates/list" => "ListResourceTemplatesResult",
        "resources/read" => "ReadResourceResult",
        "completion/complete" => "CompleteResult",
        "subscriptions/listen" => "SubscriptionsListenResult",
        _ => "EmptyResult",
    }
}

async fn exercise(server: &Server, revision: Revision) {
    use tokio::io::AsyncWriteExt;

    let live = server.live();
    let mut wire = Wire::open(server, revision).await;
    if revision.is_modern() {
        let filter =
            json!({ "resourcesListChanged": true, "resourceSubscriptions": ["app://logo"] });
        wire.send("subscriptions/listen", json!({ "notifications": filter }))
            .await;
    }
    let loud = json!({ "progressToken": "t", "io.modelcontextprotocol/logLevel": "debug" });
    let typing = json!({ "ref": { "type": "ref/prompt", "name": "letter" }, "argument": { "name": "to", "value": "" } });
    for (method, params) in [
        ("ping", json!({})),
        ("resources/subscribe", json!({ "uri": "app://logo" })),
        ("tools/list", json!({})),
        ("tools/call", json!({ "name": "same" })),
        ("tools/call", json!({ "name": "number" })),
        ("tools/call", json!({ "name": "number", "arguments": [] })),
        ("tools/call", json!({ "name": "blocks", "_meta": loud })),
        ("prompts/list", json!({})),
        (
            "prompts/get",
            json!({ "name": "letter", "arguments": { "to": "a", "tone": "curt" } }),
        ),
        ("resources/list", json!({})),
        ("resources/templates/list", json!({})),
        ("resources/read", json!({ "uri": "app://logo" })),
        ("resources/read", json!({ "uri": "app://users/1/a" })),
        ("resources/read", json!({ "uri": "app://none" })),
        ("completion/complete", typing),
    ] {
        wire.request(method, params).await;
    }
    converse(&mut wire, "ask", answer).await;
    live.resource_updated("app://logo");
    live.remove_resource("app://logo");
    wire.read().await;
    wire.input.shutdown().await.unwrap();
    while wire.read_line().await.is_some() {}
}

#[tokio::test]
#[ignore = "needs TIELINE_SPEC_DIR"]
async fn every_message_fits_its_revisions_schema() {
    for revision in Revision::ALL {
        let frames = Arc::<Mutex<Vec<(Direction, Value)>>>::default();
        let seen = frames.clone();
        let tap = move |direction: Direction, frame: &str| {
            seen.lock()
                .unwrap()
                .push((direction, serde_json::from_str(frame).unwrap()))
        };
        exercise(&everything().tap(tap), revision).await;

        let (mut methods, mut checked) = (HashMap::new(), 0);
        for (direction, frame) in frames.lock().unwrap().iter() {
            let (id, method) = (frame["id"].to_string(), frame["method"].as_str());
            if *direction == Direction::Received {
                methods.extend(method.map(|it| (id, it.to_owned())));
                continue;
            }
            let file = revision.as_str();
            check(file, "JSONRPCMessage", frame);
            match (method, frame.get("result")) {
                (Some(_), _) if id == "null" => check(file, "ServerNotification", frame),
                (Some(_), _) => check(file, "ServerRequest", frame),
                (_, Some(result)) if result["resultType"] == "input_required" => {
                    check(file, "InputRequiredResult", result)
                }
                (_, Some(result)) => check(file, result_of(&methods[&id]), result),
                _ => {}
            }
            checked += 1;
        }
        assert!(checked > 20, "{revision}: {checked}");
    }
}

#[tokio::test]
#[ignore = "needs TIELINE_SPEC_DIR"]
async fn tasks_fit_their_schema() {
    let gate = Gate::default();
    let broken = ToolDef::new("broken", "", async || {
        Err::<(), _>(std::io::Error::other("x"))
    });
    let server = server()
        .mount(two_questions())
        .mount(gate.tool().task(TaskPolicy::new()))
        .mount(broken.task(TaskPolicy::new()));
    let web = Web::modern(&server);
    let fits = async |task: &Value, status| {
        check("tasks", "GetTaskResult", &web.task_in(task, status).await)
    };

    let task = start(&web, "ask").await;
    check("tasks", "CreateTaskResult", &task);
    fits(&task, "input_required").await;
    agree(&web, &task, "a").await;
    agree(&web, &task, "b").await;
    fits(&task, "completed").await;
    fits(&start(&web, "broken").await, "failed").await;

    let task = start(&web, "hold").await;
    fired(&gate.entered).await;
    fits(&task, "working").await;
    let filter = json!({ "notifications": { "taskIds": [task["taskId"]] } });
    let mut stream = web.request("subscriptions/listen", filter).await;
    stream.event().await;
    check("tasks", "TaskStatusNotification", &stream.event().await);
    check(
        "tasks",
        "CancelTaskResult",
        &web.result("tasks/cancel", json!({ "taskId": task["taskId"] }))
            .await,
    );
    fits(&task, "cancelled").await;
}
