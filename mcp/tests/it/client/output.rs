//! Structured results against their tools' output schemas.

use serde_json::{Value, json};
use tieline_mcp::types::{CallToolResult, Object, RawJson};
use tieline_mcp::{Client, ClientBuilder, ErrorKind, Live, Result, Server, ToolDef};

/// A tool that gives `result`, whatever `schema` says.
fn tool(schema: Value, result: Value) -> ToolDef {
    let schema: Object = serde_json::from_value(schema).unwrap();
    let result = CallToolResult::new([]).structured_content(RawJson::from(result));
    ToolDef::new("t", "", async move || result).describe(|tool| tool.output_schema(schema))
}

async fn listed(builder: ClientBuilder, tool: ToolDef) -> (Client, Live) {
    let server = Server::new("a", "1").mount(tool);
    let live = server.live();
    let client = builder.over(server.in_process().unwrap()).await.unwrap();
    client.list_tools().await.unwrap();
    (client, live)
}

pub(super) async fn checked(schema: Value, result: Value) -> Result<CallToolResult> {
    let (client, _) = listed(Client::builder(), tool(schema, result)).await;
    client.call_tool("t", ()).await
}

fn degrees() -> Value {
    json!({ "type": "object", "properties": { "degrees": { "type": "number" }, "at": { "format": "date" } } })
}

#[tokio::test]
async fn a_result_that_does_not_fit_is_an_error_that_names_the_field() {
    checked(degrees(), json!({ "degrees": 4.5, "at": "noon" }))
        .await
        .unwrap();
    let cold = json!({ "degrees": "cold" });
    let error = checked(degrees(), cold.clone()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Protocol);
    assert!(error.message().contains("degrees"), "{error}");

    let (client, _) = listed(Client::builder(), tool(degrees(), cold.clone())).await;
    client.start_tool("t", ()).await.unwrap_err();
    let (client, _) = listed(Client::builder().skip_output_check(), tool(degrees(), cold)).await;
    client.call_tool("t", ()).await.unwrap();
}

#[tokio::test]
async fn a_tool_that_has_changed_is_judged_by_its_new_schema() {
    let (client, live) = listed(Client::builder(), tool(degrees(), json!({}))).await;
    live.add(tool(json!({ "type": "array" }), json!([])))
        .unwrap();
    client.call_tool("t", ()).await.unwrap();
}

#[tokio::test]
async fn a_schema_that_cannot_be_used_stops_the_call_before_the_tool_runs() {
    for schema in [
        json!({ "$ref": "urn:elsewhere" }),
        json!({ "$schema": "urn:dialect" }),
        json!({ "type": 7 }),
    ] {
        let schema: Object = serde_json::from_value(schema).unwrap();
        let never = ToolDef::new("t", "", async || -> () { panic!("it ran") });
        let never = never.describe(|tool| tool.output_schema(schema));
        let (client, _) = listed(Client::builder(), never).await;
        let error = client.call_tool("t", ()).await.unwrap_err();
        assert!(error.message().contains("cannot be checked"), "{error}");
    }
}

#[tokio::test]
async fn references_that_multiply_or_loop_are_checked_all_the_same() {
    let link = |n: usize| json!({ "$ref": format!("#/$defs/{n}") });
    let mut schema = json!({ "$ref": "#/$defs/0", "$defs": { "60": { "type": "null" } } });
    for n in 0..60 {
        schema["$defs"][n.to_string()] = json!({ "anyOf": [link(n + 1), link(n + 1)] });
    }
    checked(schema, json!(1)).await.unwrap_err();
    let looping = json!({ "$ref": "#", "type": "null" });
    checked(looping, json!(1)).await.unwrap_err();
}
