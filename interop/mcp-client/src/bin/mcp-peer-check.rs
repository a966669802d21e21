//! Uses another implementation's server, and checks what comes back.
//!
//! Usage: `mcp-peer-check sample|everything auto|REVISION EXPECTED_REVISION URL|COMMAND…`

use std::process::Command;

use serde_json::{Value, json};
use tieline_mcp::client::{Change, Event, ToolError};
use tieline_mcp::types::{
    Content, CreateMessageResult, ElicitResult, LogLevel, Object, Reference, Role, Root,
    SubscriptionFilter,
};
use tieline_mcp::{Client, Error, Result, Revision};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [kind, asked, expected, target, rest @ ..] = &arguments[..] else {
        return Err(Error::internal("see the usage at the top of the source"));
    };
    let mut builder = Client::builder()
        .roots([Root::new("file:///work/area")])
        .on_sampling(async |_| {
            Ok(CreateMessageResult::new(
                Role::Assistant,
                Content::text("Lisbon"),
                "none",
            ))
        })
        .on_form(async |_| {
            Ok(ElicitResult::accept(Object::from_iter([(
                "name".into(),
                "Ada".into(),
            )])))
        });
    if let Some(revision) = Revision::parse(asked) {
        builder = builder.revision(revision);
    }
    let client = if target.starts_with("http://") {
        builder.connect(target).await?
    } else {
        let mut command = Command::new(target);
        command.args(rest);
        builder.spawn(command).await?
    };
    assert_eq!(client.revision().as_str(), expected);
    match &**kind {
        "everything" => everything(&client).await?,
        kind => sample(&client, kind != "sample-stateless").await?,
    }
    client.close().await;
    Ok(())
}

/// The server in `peers/`. Without a session, a legacy server cannot ask questions.
async fn sample(client: &Client, can_ask: bool) -> Result<()> {
    // This comes before any list, so the client has to find the mirrored argument itself.
    assert_eq!(
        client
            .call_tool("locate", json!({ "region": "Zürich " }))
            .await?
            .text(),
        "Zürich "
    );
    assert_eq!(client.list_tools().await?.len(), 5);
    let total: Value = client.call("add", json!({ "a": 1.5, "b": 2 })).await?;
    assert!(total["sum"] == 3.5 || total == "3.5", "{total}");
    let failure = client.call::<String>("fail", ()).await.unwrap_err();
    assert!(
        failure.cause::<ToolError>().is_some() && failure.message().contains("out of order"),
        "{failure}"
    );
    assert_eq!(progress(client, "count", json!({})).await?, [1.0, 2.0, 3.0]);
    if can_ask && client.revision() >= Revision::V2025_06_18 {
        assert_eq!(client.call_tool("greet", ()).await?.text(), "Hello, Ada");
    }
    let note = client
        .read_resource(&client.list_resources().await?[0].uri)
        .await?;
    assert_eq!(note.contents[0].as_text(), Some("héllo"));
    let prompt = client
        .get_prompt("review", json!({ "topic": "locks" }))
        .await?;
    assert_eq!(prompt.messages[0].content.as_text(), Some("Review locks"));
    client.ping().await
}

/// `@modelcontextprotocol/server-everything`.
async fn everything(client: &Client) -> Result<()> {
    let text =
        async |tool, arguments: Value| client.call_tool(tool, arguments).await.map(|it| it.text());
    assert!(client.list_tools().await?.len() >= 12);
    assert!(
        text("echo", json!({ "message": "héllo\n" }))
            .await?
            .contains("héllo\n")
    );
    let weather: Value = client
        .call("get-structured-content", json!({ "location": "Chicago" }))
        .await?;
    assert!(weather["temperature"].is_number());
    let picture = client.call_tool("get-tiny-image", ()).await?;
    assert!(
        picture
            .content
            .iter()
            .any(|block| matches!(block, Content::Image(_)))
    );
    let quick = json!({ "duration": 0.2, "steps": 2 });
    assert_eq!(
        progress(client, "trigger-long-running-operation", quick).await?,
        [1.0, 2.0]
    );

    assert!(
        text("trigger-sampling-request", json!({ "prompt": "Where?" }))
            .await?
            .contains("Lisbon")
    );
    assert!(
        text("get-roots-list", json!({}))
            .await?
            .contains("file:///work/area")
    );
    if client.revision() >= Revision::V2025_06_18 {
        assert!(
            text("trigger-elicitation-request", json!({}))
                .await?
                .contains("Ada")
        );
    }

    let uri = client.list_resources().await?.remove(0).uri;
    assert_eq!(client.read_resource(&uri).await?.contents[0].uri(), uri);
    assert!(!client.list_resource_templates().await?.is_empty());
    assert!(
        client
            .list_prompts()
            .await?
            .iter()
            .any(|prompt| prompt.name == "args-prompt")
    );
    let prompt = client
        .get_prompt("args-prompt", json!({ "city": "Oslo" }))
        .await?;
    assert!(
        prompt.messages[0]
            .content
            .as_text()
            .is_some_and(|text| text.contains("Oslo"))
    );
    let completion = client
        .complete(
            Reference::prompt("completable-prompt"),
            "department",
            "E",
            (),
        )
        .await?;
    assert_eq!(completion.values, ["Engineering"]);

    client.set_log_level(LogLevel::Error).await?;
    let mut changes = client
        .listen(SubscriptionFilter::new().resource_subscriptions([uri.clone()]))
        .await?;
    text("toggle-subscriber-updates", json!({})).await?;
    assert_eq!(changes.next().await, Some(Change::Resource(uri)));
    text("toggle-subscriber-updates", json!({})).await?;
    client.ping().await
}

async fn progress(client: &Client, tool: &str, arguments: Value) -> Result<Vec<f64>> {
    let mut call = client.call_tool(tool, arguments);
    let mut steps = Vec::new();
    while let Some(event) = call.next().await {
        if let Event::Progress(report) = event {
            steps.push(report.progress);
        }
    }
    call.await.map(|_| steps)
}
