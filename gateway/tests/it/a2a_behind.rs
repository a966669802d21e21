use serde_json::json;
use tieline_acp::client::{ClientBuilder, Session};
use tieline_acp::types::{ElicitResult, Object};
use tieline_acp::{Client, Prompt, StopReason};
use tieline_gateway::{Agent, Gateway};

use crate::agents::{
    ERAS, Stops, TRACE, a2a_agent, acp_agent, answering, message, over_mcp, read, serve, soon,
};

const TOOL: &str = "Travel_Desk";

async fn over_acp(agent: &Agent, client: ClientBuilder) -> Session {
    let client = client
        .over(agent.acp_server().in_process().unwrap())
        .await
        .unwrap();
    client
        .new_session(std::env::current_dir().unwrap())
        .await
        .unwrap()
}

fn filling(name: &'static str, value: &'static str) -> ClientBuilder {
    Client::builder().on_form(async move |_| {
        ElicitResult::accept(Object::from_iter([(name.into(), value.into())]))
    })
}

#[tokio::test]
async fn as_acp_it_streams_keeps_its_context_and_ends_by_meaning() {
    let (agent, _server) = a2a_agent(&Stops::new()).await;
    let mut session = over_acp(&agent, Client::builder()).await;
    assert_eq!(
        session.prompt("one two three").text().await.unwrap(),
        "one two three"
    );
    let context = session.prompt("context").text().await.unwrap();
    assert_eq!(session.prompt("context").text().await.unwrap(), context);
    assert_ne!(
        over_acp(&agent, Client::builder())
            .await
            .prompt("context")
            .text()
            .await
            .unwrap(),
        context
    );
    let traced =
        Prompt::from("trace").meta(Object::from_iter([("traceparent".into(), TRACE.into())]));
    assert_eq!(session.prompt(traced).text().await.unwrap(), TRACE);
    assert_eq!(session.prompt("refuse").await.unwrap(), StopReason::Refusal);
    let error = session.prompt("fail").await.unwrap_err();
    assert_eq!((error.code(), error.message()), (-32603, "It broke"));
}

#[tokio::test]
async fn as_acp_a_question_is_a_form_or_else_ends_the_turn() {
    let (agent, _server) = a2a_agent(&Stops::new()).await;
    let mut session = over_acp(&agent, filling("answer", "Ada")).await;
    assert_eq!(
        session.prompt("ask").text().await.unwrap(),
        "Thinking\n\nHello, Ada"
    );

    let mut session = over_acp(&agent, Client::builder()).await;
    assert_eq!(
        session.prompt("ask").text().await.unwrap(),
        "Thinking\n\nYour name?"
    );
    assert_eq!(session.prompt("Bo").text().await.unwrap(), "Hello, Bo");
    assert_eq!(session.prompt("Bo").text().await.unwrap(), "Bo");
}

#[tokio::test]
async fn a_cancel_in_either_protocol_cancels_the_task() {
    let stops = Stops::new();
    let (agent, _server) = a2a_agent(&stops).await;
    let mut session = over_acp(&agent, Client::builder()).await;
    let mut turn = session.prompt("hang");
    soon(turn.next()).await.unwrap().unwrap();
    turn.cancel();
    assert_eq!(turn.await.unwrap(), StopReason::Cancelled);
    stops.expect().await;

    let client = over_mcp(&agent, tieline_mcp::Client::builder(), ERAS[0]).await;
    assert!(
        client
            .call_tool(TOOL, message("hang"))
            .next()
            .await
            .is_some()
    );
    stops.expect().await;
}

#[tokio::test]
async fn as_a_tool_a_question_is_an_elicitation_or_else_the_result() {
    let (agent, _server) = a2a_agent(&Stops::new()).await;
    for revision in ERAS {
        let ada = answering(json!({ "action": "accept", "content": { "answer": "Ada" } }));
        let result = over_mcp(&agent, ada, revision)
            .await
            .call_tool(TOOL, message("ask"))
            .await;
        assert_eq!(read(&result.unwrap()).0, "Thinking\n\nHello, Ada");

        let nobody = answering(json!({ "action": "decline" }));
        assert!(
            over_mcp(&agent, nobody, revision)
                .await
                .call_tool(TOOL, message("ask"))
                .await
                .unwrap()
                .failed()
        );

        let client = over_mcp(&agent, tieline_mcp::Client::builder(), revision).await;
        let (question, conversation) = read(&client.call_tool(TOOL, message("ask")).await.unwrap());
        assert!(question.ends_with("Your name?"));
        let result = client
            .call_tool(
                TOOL,
                json!({ "message": "Bo", "conversation": conversation }),
            )
            .await;
        assert_eq!(read(&result.unwrap()).0, "Hello, Bo");
    }
}

#[tokio::test]
async fn an_agent_that_is_away_is_reported_without_its_address() {
    let (_, server) = a2a_agent(&Stops::new()).await;
    let once = tieline_a2a::Client::builder().retries(tieline_http::Backoff::default().attempts(0));
    let agent = Agent::a2a(once.connect(server.url()).await.unwrap());
    server.shutdown().await.unwrap();
    let client = over_mcp(&agent, tieline_mcp::Client::builder(), ERAS[0]).await;
    assert_eq!(
        client.call_tool(TOOL, message("hi")).await.unwrap().text(),
        "The agent cannot be reached."
    );
}

#[tokio::test]
async fn a_permission_keeps_its_choices_through_two_gateways() {
    let first = serve(Gateway::new().agent(acp_agent(&Stops::new()).await)).await;
    let second = Agent::a2a(tieline_a2a::Client::connect(first.url()).await.unwrap());
    let mut session = over_acp(&second, filling("decision", "allow_once")).await;
    let answer = session.prompt("edit").text().await.unwrap();
    assert!(
        answer.ends_with(
            "
Edited."
        ),
        "{answer}"
    );
}
