//! Faults that users of other implementations have met.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tieline_acp::types::{AvailableCommands, Offer, SlashCommand};
use tieline_acp::{
    Agent, Client, ErrorKind, Limits, Prompt, Result, Session, StopReason, ToolCall, Turn, Update,
    async_trait,
};
use tokio::sync::mpsc;

use crate::raw::{CWD, Raw, chunk, parrot, prompt, result, server, soon, update};

fn commands() -> Value {
    let commands = json!([{"name": "x", "description": "x"}]);
    update(json!({"sessionUpdate": "available_commands_update", "availableCommands": commands}))
}

#[tokio::test]
async fn our_agent_sends_no_content_after_the_turns_response() {
    let (keep, mut kept) = mpsc::channel(1);
    let agent = server(async move |_: Prompt, turn: Turn| {
        // More than the queue holds, and from a task that outlives the handler.
        let (early, late) = (turn.clone(), turn.clone());
        tokio::spawn(async move { while early.say("x".repeat(1000)).await.is_ok() {} });
        for _ in 0..3000 {
            turn.say("x".repeat(1000)).await?;
        }
        keep.send(late).await.unwrap();
        Ok(StopReason::EndTurn)
    });
    let mut client = Raw::client(agent, 1).await;
    let session = client.new_session().await;
    client
        .request(2, "session/prompt", prompt(&session, "go"))
        .await;
    let mut chunks = 0;
    while client.read().await["id"] != 2 {
        chunks += 1;
    }
    assert!(chunks >= 3000);
    let late = kept.recv().await.unwrap().say("late").await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Cancelled);
    client.hang_up().await;
    assert_eq!(client.try_read().await, None);
}

#[tokio::test]
async fn our_client_delivers_content_after_the_turns_response() {
    let (mut agent, mut session) = Raw::session(Client::builder(), 1).await;
    let turn = session.prompt("go");
    let end = result(&agent.read().await, json!({"stopReason": "end_turn"}));
    agent
        .send([end, update(chunk("agent_message_chunk", "late"))])
        .await;
    assert_eq!(soon(turn.text()).await.unwrap(), "");
    assert_eq!(
        soon(session.next()).await.unwrap().unwrap().text(),
        Some("late")
    );
}

#[tokio::test]
async fn our_agent_names_a_session_before_it_updates_it() {
    struct Eager;

    #[async_trait]
    impl Agent for Eager {
        async fn open(&self, session: &Session) -> Result<Offer> {
            session
                .send(AvailableCommands::new([SlashCommand::new("x", "x")]))
                .await?;
            session.say("Welcome").await?;
            Ok(Offer::new())
        }

        async fn prompt(&self, _: Prompt, _: Turn) -> Result<StopReason> {
            Ok(StopReason::EndTurn)
        }
    }

    for version in [1, 2] {
        let mut client = Raw::client(server(Eager), version).await;
        client.new_session().await;
        assert_eq!(
            client.gist(2).await,
            ["available_commands_update", "agent_message_chunk Welcome"]
        );
    }
}

#[tokio::test]
async fn an_update_on_either_side_of_the_new_sessions_id_is_seen_once() {
    for update_is_first in [true, false] {
        let (mut agent, client) = Raw::agent(Client::builder(), 1).await;
        let script = async {
            let mut lines = [
                result(&agent.read().await, json!({"sessionId": "s"})),
                commands(),
            ];
            lines.rotate_left(update_is_first.into());
            agent.send(lines).await;
            agent.hang_up().await;
        };
        let (session, ()) = tokio::join!(client.new_session(CWD), script);
        let mut session = session.unwrap();
        let event = soon(session.next()).await.unwrap().unwrap();
        assert!(matches!(event.update, Update::Commands(_)));
        assert!(soon(session.next()).await.is_none());
        assert_eq!(session.offer().commands.len(), 1);
    }
}

#[tokio::test]
async fn updates_before_the_new_sessions_id_are_kept_within_a_bound() {
    let builder = Client::builder().limits(Limits::default().queued_bytes(20_000));
    let (mut agent, client) = Raw::agent(builder, 1).await;
    let script = async {
        let request = agent.read().await;
        agent.send((0..1000).map(|_| commands())).await;
        agent
            .send([result(&request, json!({"sessionId": "s"}))])
            .await;
        agent.hang_up().await;
    };
    let (session, ()) = tokio::join!(client.new_session(CWD), script);
    let (mut session, mut count) = (session.unwrap(), 0);
    while soon(session.next()).await.is_some() {
        count += 1;
    }
    assert!((1..200).contains(&count), "{count}");
}

/// An agent that runs its tool if it may, and a client that has been asked.
async fn asked(version: u16, has_run: Arc<AtomicBool>) -> (Raw, String, Value) {
    let agent = server(async move |_: Prompt, turn: Turn| {
        if turn
            .ask_permission(ToolCall::new("t", "Edit"))
            .await?
            .is_allowed()
        {
            has_run.store(true, Ordering::SeqCst);
        }
        Ok(StopReason::EndTurn)
    });
    let mut client = Raw::client(agent, version).await;
    let session = client.new_session().await;
    // The id that the agent's own first request has too.
    client
        .request(1, "session/prompt", prompt(&session, "edit"))
        .await;
    loop {
        let message = client.read().await;
        if message["method"] == "session/request_permission" {
            assert_eq!(message["id"], 1);
            return (client, session, message);
        }
    }
}

#[tokio::test]
async fn a_handler_that_calls_its_client_resumes() {
    let has_run = Arc::<AtomicBool>::default();
    let (mut client, _, request) = asked(1, has_run.clone()).await;
    let yes = json!({"outcome": {"outcome": "selected", "optionId": "allow_once"}});
    client.send([result(&request, yes)]).await;
    assert_eq!(client.gist(1).await, ["1 end_turn"]);
    assert!(has_run.load(Ordering::SeqCst));
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_and_calls_move_between_threads() {
    let (ours, theirs) = tieline_acp::Transport::pair();
    tokio::spawn(parrot().serve(theirs));
    let client = tokio::spawn(Client::over(ours)).await.unwrap().unwrap();
    let answer = tokio::spawn(async move {
        let mut session = client.new_session(CWD).await?;
        session.prompt("hi").text().await
    });
    assert_eq!(soon(answer).await.unwrap().unwrap(), "hi");
}

#[tokio::test]
async fn a_newer_update_is_passed_on_and_the_turn_ends_well() {
    let (mut agent, mut session) = Raw::session(Client::builder(), 1).await;
    let (mut turn, newer) = (
        session.prompt("go"),
        json!({"sessionUpdate": "future_thing", "n": 1}),
    );
    let end = result(&agent.read().await, json!({"stopReason": "end_turn"}));
    agent.send([update(newer.clone()), end]).await;
    let Update::Unknown(raw) = soon(turn.next()).await.unwrap().unwrap().update else {
        panic!("the update is known");
    };
    assert_eq!(Value::from(raw), newer);
    assert_eq!(soon(turn).await.unwrap(), StopReason::EndTurn);
    drop(session);
    assert_eq!(agent.try_read().await, None);
}

#[tokio::test]
async fn an_invented_stop_reason_is_no_success_and_our_agent_sends_none() {
    let (mut agent, mut session) = Raw::session(Client::builder(), 1).await;
    let (reason, _) = tokio::join!(
        session.prompt("go"),
        agent.answer(json!({"stopReason": "error"}))
    );
    let reason = reason.unwrap();
    assert_eq!(
        (reason.is_success(), reason),
        (false, StopReason::Unknown("error".into()))
    );

    let mut client = Raw::client(server(async |_: Prompt, _: Turn| Ok("error".into())), 1).await;
    let session = client.new_session().await;
    let response = client.call("session/prompt", prompt(&session, "go")).await;
    assert_eq!(response["error"]["code"], -32603);
}

#[tokio::test]
async fn our_agent_withdraws_a_request_for_permission_on_a_cancel() {
    for (version, end) in [(1, "1 cancelled"), (2, "state_update idle cancelled")] {
        let has_run = Arc::<AtomicBool>::default();
        let (mut client, session, request) = asked(version, has_run.clone()).await;
        client
            .notify("session/cancel", json!({"sessionId": session}))
            .await;
        assert_eq!(client.gist(2).await, ["$/cancel_request", end]);

        let late = json!({"outcome": {"outcome": "selected", "optionId": "allow_once"}});
        client.send([result(&request, late)]).await;
        client.hang_up().await;
        assert_eq!(client.try_read().await, None);
        assert!(!has_run.load(Ordering::SeqCst));
    }
}

#[tokio::test]
async fn our_client_answers_a_request_for_permission_on_a_cancel() {
    let (tell, mut told) = mpsc::channel(1);
    let builder = Client::builder().on_permission(async move |_| {
        tell.send(()).await.unwrap();
        std::future::pending().await
    });
    let (mut agent, mut session) = Raw::session(builder, 1).await;
    let (turn, cancelled) = (
        session.prompt("edit"),
        json!({"outcome": {"outcome": "cancelled"}}),
    );
    let request = agent.read().await;
    let options = json!([{"optionId": "y", "name": "Yes", "kind": "allow_once"}]);
    let question = json!({"sessionId": "s", "toolCall": {"toolCallId": "t"}, "options": options});
    agent
        .request(0, "session/request_permission", question.clone())
        .await;
    told.recv().await.unwrap();

    turn.cancel();
    assert_eq!(agent.read().await["method"], "session/cancel");
    assert_eq!(agent.read().await["result"], cancelled);
    // One that crossed the cancel on the wire.
    assert_eq!(
        agent.call("session/request_permission", question).await["result"],
        cancelled
    );
    agent
        .send([result(&request, json!({"stopReason": "cancelled"}))])
        .await;
    assert_eq!(soon(turn).await.unwrap(), StopReason::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn noise_costs_only_its_line_and_a_timeout_quotes_it() {
    let limits = Limits::default().call_timeout(Some(Duration::from_secs(5)));
    let (mut agent, client) = Raw::agent(Client::builder().limits(limits), 1).await;
    let script = async {
        let answer = result(&agent.read().await, json!({"sessionId": "s"}));
        agent
            .write(&format!(
                "migrating database...\n\x1b]0;title\x07{answer}\n"
            ))
            .await;
    };
    let (lost, ()) = tokio::join!(client.new_session(CWD), script);
    let error = lost.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert!(error.to_string().contains(r"\u{1b}]0;title"), "{error}");

    assert_eq!(agent.read().await["method"], "$/cancel_request");
    let (session, _) = tokio::join!(
        client.new_session(CWD),
        agent.answer(json!({"sessionId": "s"}))
    );
    assert_eq!(session.unwrap().id(), "s");
}

#[tokio::test]
async fn a_replay_comes_once_and_before_its_session() {
    for answer in [json!({}), Value::Null] {
        let (mut agent, client) = Raw::agent(Client::builder(), 1).await;
        let mut replay = client.load_session("s", CWD);
        let end = result(&agent.read().await, answer);
        let [old, new] = ["old", "new"].map(|text| update(chunk("user_message_chunk", text)));
        agent.send([old, end, new]).await;
        assert!(soon(replay.next()).await.unwrap().unwrap().replayed);
        assert!(soon(replay.next()).await.is_none());
        let mut session = replay.await.unwrap();
        assert!(!soon(session.next()).await.unwrap().unwrap().replayed);
    }
}

#[tokio::test]
async fn when_the_agent_exits_calls_fail_and_streams_end() {
    for version in [1, 2] {
        let (mut agent, mut session) = Raw::session(Client::builder(), version).await;
        let (client, turn) = (session.client().clone(), session.prompt("go"));
        let request = agent.read().await;
        let accepted = (version == 2).then(|| result(&request, json!({"messageId": "m"})));
        agent.send(accepted).await;
        let (other, ()) = tokio::join!(client.new_session(CWD), agent.hang_up());
        assert_eq!(other.unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(soon(turn).await.unwrap_err().kind(), ErrorKind::Closed);
        assert!(soon(session.next()).await.is_none());
        assert_eq!(
            soon(session.prompt("again")).await.unwrap_err().kind(),
            ErrorKind::Closed
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_agent_and_its_descendants_end_with_their_client() {
    let script = r#"read _; sleep 300 &
        echo '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":1,"agentInfo":{"name":"'$!'"}}}'
        wait; :"#;
    let client = Client::spawn(std::process::Command::new("sh").args(["-c", script])).await;
    let client = client.unwrap();
    let descendant = client.info().unwrap().name;
    assert!(crate::workspace::is_alive(&descendant));
    drop(client);
    crate::workspace::until_gone(&descendant).await;
}
