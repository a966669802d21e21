use std::time::Duration;

use serde_json::{Value, json};
use tieline_mcp::client::ClientHandler;
use tieline_mcp::types::{
    ClientCapabilities, ElicitAction, ElicitParams, ElicitResult, ElicitationCapability, Object,
    Root,
};
use tieline_mcp::{Client, ClientBuilder, Result};
use tokio::join;

use super::script::{LEGACY, MODERN, open, text};

pub(crate) fn form() -> Value {
    let fields =
        json!({ "name": { "type": "string" }, "age": { "type": "integer", "default": 30 } });
    json!({ "message": "Who?", "requestedSchema": { "type": "object", "properties": fields } })
}

fn named(name: &str) -> ElicitResult {
    ElicitResult::accept(Object::from_iter([("name".into(), name.into())]))
}

/// A user who takes ten minutes to answer.
pub(crate) fn ada() -> ClientBuilder {
    Client::builder()
        .roots([Root::new("file:///w")])
        .on_form(async |_| {
            tokio::time::sleep(Duration::from_secs(600)).await;
            Ok(named("Ada"))
        })
}

fn asking(requests: Value, state: Value) -> Value {
    json!({ "resultType": "input_required", "inputRequests": requests, "requestState": state })
}

#[tokio::test(start_paused = true)]
async fn a_modern_call_is_repeated_with_answers_and_state() {
    let (client, mut server) = open(ada(), MODERN).await;
    let (result, ()) = join!(client.call_tool("greet", json!({ "a": 1 })), async {
        let requests = json!({ "who": { "method": "elicitation/create", "params": form() }, "where": { "method": "roots/list" } });
        server
            .answer("tools/call", asking(requests, json!("s\"1")))
            .await;
        let second = server
            .answer("tools/call", asking(Value::Null, json!("s2")))
            .await;
        assert_eq!(
            second["inputResponses"]["who"]["content"],
            json!({ "name": "Ada", "age": 30 })
        );
        assert_eq!(
            second["inputResponses"]["where"]["roots"][0]["uri"],
            "file:///w"
        );
        assert_eq!(
            (&second["requestState"], &second["arguments"]),
            (&json!("s\"1"), &json!({ "a": 1 }))
        );
        let third = server.answer("tools/call", text("done")).await;
        assert_eq!(
            (third.get("inputResponses"), &third["requestState"]),
            (None, &json!("s2"))
        );
    });
    assert_eq!(result.unwrap().text(), "done");
}

#[tokio::test]
async fn rounds_have_a_limit_and_undeclared_questions_fail_the_call() {
    let (client, mut server) = open(Client::builder().max_rounds(2), MODERN).await;
    let (result, ()) = join!(client.read_resource("a:b"), async {
        for _ in 0..2 {
            server
                .answer("resources/read", asking(Value::Null, json!("s")))
                .await;
        }
    });
    assert!(result.unwrap_err().message().contains("limit of 2 rounds"));
    let roots = asking(json!({ "k": { "method": "roots/list" } }), Value::Null);
    let error = join!(
        client.call_tool("a", ()),
        server.answer("tools/call", roots)
    )
    .0
    .unwrap_err();
    assert!(error.message().contains("roots/list"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_legacy_question_stops_the_clock_of_its_call() {
    let (client, mut server) = open(ada(), LEGACY).await;
    let (result, ()) = join!(client.call_tool("greet", ()), async {
        let request = server.expect("tools/call").await;
        let answer = server.ask("elicitation/create", form()).await;
        assert_eq!(
            answer["result"]["content"],
            json!({ "name": "Ada", "age": 30 })
        );
        let sampling = json!({ "messages": [], "maxTokens": 1 });
        assert_eq!(
            server.ask("sampling/createMessage", sampling).await["error"]["code"],
            -32601
        );
        server.reply(&request, text("done")).await;
    });
    assert_eq!(result.unwrap().text(), "done");
}

struct Named(&'static str);

#[async_trait::async_trait]
impl ClientHandler for Named {
    fn capabilities(&self) -> ClientCapabilities {
        ClientCapabilities::new().elicitation(ElicitationCapability::new())
    }

    async fn elicit(&self, _: ElicitParams) -> Result<ElicitResult> {
        Ok(named(self.0))
    }
}

#[tokio::test]
async fn a_calls_own_handler_gets_only_questions_that_are_surely_its_own() {
    let (client, mut server) = open(Client::builder().handler(Named("client")), LEGACY).await;
    let mut running = Vec::new();
    for expected in ["call", "client"] {
        running.push(tokio::spawn(
            client.call_tool("a", ()).handler(Named("call")),
        ));
        server.expect("tools/call").await;
        assert_eq!(
            server.ask("elicitation/create", form()).await["result"]["content"]["name"],
            expected
        );
    }
}

#[tokio::test]
async fn a_visit_that_an_error_demands_is_made_or_the_error_stands() {
    let page = json!({ "mode": "url", "message": "Pay", "url": "https://pay.example", "elicitationId": "e" });
    for action in [ElicitAction::Accept, ElicitAction::Decline] {
        let accepts = action == ElicitAction::Accept;
        let builder = Client::builder().on_visit(async move |_| Ok(ElicitResult::new(action)));
        let (client, mut server) = open(builder, LEGACY).await;
        let (result, ()) = join!(client.call_tool("buy", ()), async {
            server
                .refuse("tools/call", -32042, json!({ "elicitations": [page] }))
                .await;
            if accepts {
                server.answer("tools/call", text("bought")).await;
            }
        });
        assert_eq!(
            result.err().map(|error| error.code()),
            (!accepts).then_some(-32042)
        );
    }
}
