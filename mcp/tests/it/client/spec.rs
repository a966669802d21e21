//! What the client writes is valid in each revision.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tieline_jsonrpc::Direction;
use tieline_mcp::types::{
    CreateMessageParams, CreateMessageResult, ElicitResult, Implementation, LogLevel, Object,
    Reference, Role, Root, SubscriptionFilter,
};
use tieline_mcp::{Client, Content, Context, Result, Revision, Server};

use crate::types::spec::spec_file;

async fn ask(context: Context) -> Result<&'static str> {
    let rounds = context.rounds();
    rounds.roots("roots").await?;
    rounds
        .sample("model", CreateMessageParams::new([], 9u32))
        .await?;
    if context.revision() >= Revision::V2025_06_18 {
        rounds.confirm("user", "Sure?").await?;
    }
    Ok("asked")
}

async fn frames(revision: Revision) -> Result<Vec<Value>> {
    let server =
        Server::new("s", "1")
            .tool("ask", "Asks", ask)
            .prompt("p", "A prompt", async || "text");
    let server = server.resource("a:b", "b", async || "text");
    let (_live, frames) = (server.live(), Arc::new(Mutex::new(Vec::new())));
    let sent = frames.clone();
    let client = Client::builder()
        .identity(
            Implementation::new("c", "1")
                .title("C")
                .description("A client"),
        )
        .revision(revision)
        .roots([Root::new("file:///w")])
        .on_form(async |_| Ok(ElicitResult::accept(Object::new())))
        .on_sampling(async |_| {
            Ok(CreateMessageResult::new(
                Role::Assistant,
                vec![Content::text("a"), Content::text("b")],
                "m",
            ))
        })
        .tap(move |direction: Direction, frame: &str| {
            sent.lock().unwrap().extend(
                (direction == Direction::Sent)
                    .then(|| serde_json::from_str::<Value>(frame).unwrap()),
            );
        })
        .over(server.in_process()?)
        .await?;
    client.set_log_level(LogLevel::Info).await?;
    drop(
        client
            .listen(SubscriptionFilter::new().resource_subscriptions(["a:b".into()]))
            .await?,
    );
    client.list_tools().await?;
    assert_eq!(client.call_tool("ask", ()).await?.text(), "asked");
    client.list_resources().await?;
    client.list_resource_templates().await?;
    client.read_resource("a:b").await?;
    client.list_prompts().await?;
    client.get_prompt("p", ()).await?;
    // The server may refuse: it is the request that is checked.
    let _ = client
        .complete(Reference::prompt("p"), "a", "", json!({ "b": "c" }))
        .await;
    client.roots_changed().await?;
    client.ping().await?;
    Ok(std::mem::take(&mut frames.lock().unwrap()))
}

#[tokio::test]
#[ignore = "needs TIELINE_SPEC_DIR"]
async fn every_frame_fits_its_revisions_schema() {
    for revision in Revision::ALL {
        let schema: Value = serde_json::from_str(&spec_file(&format!("{revision}.json"))).unwrap();
        let definitions = if schema["$defs"].is_object() {
            "$defs"
        } else {
            "definitions"
        };
        let frames = frames(revision).await.unwrap();
        assert!(frames.len() >= 10);
        for frame in frames {
            let (kind, value) = match (frame.get("result"), frame.get("id")) {
                (Some(result), _) if result.get("roots").is_some() => ("ListRootsResult", result),
                (Some(result), _) if result.get("action").is_some() => ("ElicitResult", result),
                (Some(result), _) => ("CreateMessageResult", result),
                (None, Some(_)) => ("ClientRequest", &frame),
                (None, None) => ("ClientNotification", &frame),
            };
            let mut schema = schema.clone();
            schema["$ref"] = format!("#/{definitions}/{kind}").into();
            jsonschema::validate(&schema, value)
                .unwrap_or_else(|fault| panic!("{revision}: {frame}: {fault}"));
        }
    }
}
