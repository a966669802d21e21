//! A handler behind a server.

use serde_json::{Value, json};
use tieline_mcp::types::{
    CallToolParams, CallToolResult, InputRequest, InputRequiredResult, ListCapability, ListParams,
    ListToolsResult, Object, Outcome, ServerCapabilities, Tool,
};
use tieline_mcp::{Context, Handler, Result, async_trait};

use super::rounds::{ada, converse, hotel};
use super::wire::{LEGACY, MODERN, Wire, server, text};

struct Upstream;

#[async_trait]
impl Handler for Upstream {
    fn capabilities(&self) -> ServerCapabilities {
        ServerCapabilities::new().tools(ListCapability::new())
    }

    async fn list_tools(&self, params: ListParams, _: Context) -> Result<ListToolsResult> {
        let page = |name| ListToolsResult::new([Tool::new(name, Object::new())]);
        Ok(match params.cursor.as_deref() {
            None => page("x").next_cursor(""),
            Some(_) => page("y"),
        })
    }

    async fn call_tool(
        &self,
        params: CallToolParams,
        _: Context,
    ) -> Result<Outcome<CallToolResult>> {
        let Some(state) = params.request_state else {
            let asked = InputRequiredResult::new()
                .input_requests([("r".to_owned(), InputRequest::list_roots())]);
            return Ok(Outcome::InputRequired(asked.request_state("theirs").into()));
        };
        Ok(CallToolResult::from_text(format!("{state} {}", json!(params.input_responses))).into())
    }
}

#[tokio::test]
async fn its_pages_follow_the_servers_own_and_get_cache_hints() {
    let server = server()
        .page_size(1)
        .tool("a", "", async || "")
        .tool("b", "", async || "")
        .handler(Upstream);
    let mut wire = Wire::open(&server, MODERN).await;
    let (mut names, mut cursor) = (String::new(), Value::Null);
    loop {
        let page = wire.result("tools/list", json!({ "cursor": cursor })).await;
        assert_eq!(
            (&page["ttlMs"], &page["cacheScope"]),
            (&json!(0), &json!("private"))
        );
        names.extend(
            page["tools"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].as_str().unwrap()),
        );
        let Some(next) = page.get("nextCursor") else {
            break;
        };
        cursor = next.clone();
    }
    assert_eq!(names, "abxy");
}

#[tokio::test]
async fn its_round_trips_reach_clients_of_both_eras() {
    for revision in [LEGACY, MODERN] {
        let mut wire = Wire::open(&server().handler(Upstream), revision).await;
        let reply = converse(&mut wire, "x", |_| json!({ "roots": [] })).await;
        assert_eq!(text(&reply["result"]), r#"theirs {"r":{"roots":[]}}"#);
    }
}

#[tokio::test]
async fn a_server_is_a_handler() {
    for revision in [LEGACY, MODERN] {
        let mut wire = Wire::open(&server().handler(hotel().0), revision).await;
        let reply = converse(&mut wire, "book", |_| ada()).await;
        assert_eq!(text(&reply["result"]), "Ada 36 secret-room-0 true");
    }
}
