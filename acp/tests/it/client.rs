//! The client, against agents that write their own lines.

use futures_util::FutureExt;
use serde_json::{Value, json};
use tieline_acp::workspace::LocalFiles;
use tieline_acp::{Client, ErrorKind, StopReason, Version};

use crate::raw::{CWD, Raw, parrot, result, soon, update};

fn state(state: &str, reason: Option<&str>) -> Value {
    update(json!({"sessionUpdate": "state_update", "state": state, "stopReason": reason}))
}

fn message(kind: &str, id: &str, text: &str) -> Value {
    let content = json!({"type": "text", "text": text});
    update(json!({"sessionUpdate": kind, "messageId": id, "content": content}))
}

#[tokio::test]
async fn a_v2_turn_ends_at_its_own_idle_in_any_order_of_messages() {
    let orders = [
        "echo response running text idle",
        "running echo response text idle",
        "response echo running text idle",
        "echo running text idle response",
        // Snapshots, and states that are not idle.
        "stale echo response stale running unknown text idle",
        // Other work ends while the prompt is held.
        "running stale response echo running text idle",
        "running stale echo response running text idle",
    ];
    for order in orders {
        let (mut agent, mut session) = Raw::session(Client::builder(), 2).await;
        let mut turn = session.prompt("go");
        let request = agent.read().await;
        let lines = order.split(' ').map(|step| match step {
            "echo" => message("user_message_chunk", "m", "go"),
            "response" => result(&request, json!({"messageId": "m"})),
            "text" => message("agent_message_chunk", "a", "done"),
            "idle" => state("idle", Some("max_tokens")),
            "stale" => state("idle", Some("refusal")),
            other => state(other, None),
        });
        agent.send(lines).await;
        let mut transcript = tieline_acp::Transcript::new();
        while let Some(event) = soon(turn.next()).await {
            transcript.apply(event.unwrap());
        }
        assert_eq!(
            turn.now_or_never().unwrap().unwrap(),
            StopReason::MaxTokens,
            "{order}"
        );
        assert_eq!(
            (transcript.entries().len(), &*transcript.answer()),
            (1, "done"),
            "{order}"
        );
    }
}

#[tokio::test]
async fn an_agent_that_has_only_v1_hears_of_v1s_capabilities() {
    let (mut agent, transport) = Raw::pair();
    let builder = Client::builder()
        .max_version(Version::V2)
        .files(LocalFiles::read_only());
    let script = async {
        let first = agent.answer(json!({"protocolVersion": 1})).await;
        assert_eq!(first["params"]["info"]["name"], "tieline");
        let second = agent.answer(json!({"protocolVersion": 1})).await;
        assert_eq!(
            second["params"]["clientCapabilities"]["fs"],
            json!({"readTextFile": true})
        );
    };
    let (client, ()) = tokio::join!(builder.over(transport), script);
    assert_eq!(client.unwrap().version(), Version::V1);
}

#[tokio::test]
async fn an_agent_that_refuses_a_second_handshake_is_connected_to_again() {
    let (mut old, first) = Raw::pair();
    let transports = vec![parrot().in_process().unwrap(), first];
    let transports = std::sync::Arc::new(std::sync::Mutex::new(transports));
    let dial = async move || Ok(transports.lock().unwrap().pop().unwrap());
    let script = async {
        old.answer(json!({"protocolVersion": 1})).await;
        let (id, error) = (
            old.read().await["id"].take(),
            json!({"code": -32600, "message": "No"}),
        );
        old.send([json!({"jsonrpc": "2.0", "id": id, "error": error})])
            .await;
    };
    let (client, ()) = tokio::join!(
        Client::builder().max_version(Version::V2).dial(dial),
        script
    );
    let client = client.unwrap();
    assert_eq!(
        (client.version(), &*client.info().unwrap().name),
        (Version::V1, "test")
    );
}

#[tokio::test]
async fn a_version_that_was_not_asked_for_is_refused() {
    for version in [0, 2] {
        let (mut agent, transport) = Raw::pair();
        let (client, _) = tokio::join!(
            Client::over(transport),
            agent.answer(json!({"protocolVersion": version}))
        );
        assert_eq!(client.unwrap_err().kind(), ErrorKind::Protocol);
    }
}

#[tokio::test]
async fn by_default_an_agent_gets_nothing() {
    let (mut agent, _session) = Raw::session(Client::builder(), 1).await;
    let params = json!({"sessionId": "s", "path": CWD, "command": "true", "mode": "form"});
    for method in [
        "fs/read_text_file",
        "fs/write_text_file",
        "terminal/create",
        "elicitation/create",
    ] {
        assert_eq!(
            agent.call(method, params.clone()).await["error"]["code"],
            -32601
        );
    }
    let options = json!([{"optionId": "y", "name": "Yes", "kind": "allow_once"}]);
    let mut question =
        json!({"sessionId": "s", "toolCall": {"toolCallId": "t"}, "options": options});
    let answer = agent
        .call("session/request_permission", question.clone())
        .await;
    assert_eq!(answer["result"]["outcome"]["outcome"], "cancelled");
    question["sessionId"] = "other".into();
    assert_eq!(
        agent.call("session/request_permission", question).await["error"]["code"],
        -32002
    );
}

#[cfg(unix)]
#[tokio::test]
async fn an_agent_that_dies_is_quoted() {
    let script = "read _; echo 'no API key' >&2; exit 3";
    let error = Client::spawn(std::process::Command::new("sh").args(["-c", script])).await;
    let error = error.unwrap_err().to_string();
    assert!(
        error.contains("exit status: 3") && error.contains("no API key"),
        "{error}"
    );
}

#[tokio::test]
async fn a_session_that_nobody_waits_for_any_more_is_closed() {
    let (mut agent, client) = Raw::agent(Client::builder(), 2).await;
    assert!(client.new_session(CWD).now_or_never().is_none());
    agent.answer(json!({"sessionId": "s"})).await;
    assert_eq!(agent.read().await["method"], "session/close");
}
