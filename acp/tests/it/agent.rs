//! The server, as a client that writes its own lines sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tieline_acp::types::*;
use tieline_acp::{Agent, Client, Error, Result, Session, Store, Turn, async_trait};
use tokio::sync::mpsc;

use crate::raw::{CWD, Raw, parrot, prompt, server, soon};

fn waiter() -> tieline_acp::Server {
    server(async |prompt: Prompt, turn: Turn| {
        turn.say(prompt.text()).await?;
        if prompt.text() == "wait" {
            std::future::pending::<()>().await;
        }
        Ok(StopReason::EndTurn)
    })
}

#[tokio::test]
async fn the_handshake_comes_first_and_settles_the_version() {
    let mut client = Raw::silent(parrot());
    let setup = json!({"cwd": CWD, "mcpServers": []});
    assert_eq!(
        client.call("session/new", setup.clone()).await["error"]["code"],
        -32600
    );
    for bad in [
        json!({}),
        json!({"protocolVersion": "1"}),
        json!({"protocolVersion": 65536}),
    ] {
        assert_eq!(
            client.call("initialize", bad).await["error"]["code"],
            -32602
        );
    }
    let error = client
        .call("initialize", json!({"protocolVersion": 0}))
        .await["error"]
        .take();
    assert_eq!(
        (&error["code"], &error["data"]["supported"]),
        (&(-32022).into(), &json!([1, 2]))
    );
    let hello = client
        .call("initialize", json!({"protocolVersion": 65535}))
        .await;
    assert_eq!(
        hello["result"],
        json!({
            "protocolVersion": 2,
            "info": {"name": "test", "version": "1"},
            "capabilities": {"session": {}},
        })
    );
    let malformed = json!({"protocolVersion": 1, "clientCapabilities": 7, "clientInfo": []});
    assert_eq!(
        client.call("initialize", malformed).await["result"],
        json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "test", "version": "1"},
            "agentCapabilities": {"sessionCapabilities": {"close": {}}},
        })
    );
    client.new_session().await;
    let late = client
        .call("initialize", json!({"protocolVersion": 2}))
        .await;
    assert_eq!(late["error"]["code"], -32600);
}

#[tokio::test]
async fn what_was_not_declared_is_refused_and_the_connection_lives_on() {
    let mut client = Raw::client(parrot(), 1).await;
    let session = client.new_session().await;
    for method in [
        "session/load",
        "session/list",
        "authenticate",
        "auth/login",
        "tool_call/cancel",
        "_x",
    ] {
        assert_eq!(
            client.call(method, json!({})).await["error"]["code"],
            -32601,
            "{method}"
        );
    }
    let image = json!([{"type": "image", "data": "", "mimeType": "image/png"}]);
    let with = |name: &str, value| json!({"cwd": CWD, "mcpServers": [], name: value});
    for (method, params) in [
        (
            "session/prompt",
            json!({"sessionId": session, "prompt": image}),
        ),
        ("session/new", json!({"cwd": CWD})),
        ("session/new", with("cwd", json!("relative"))),
        ("session/new", with("mcpServers", json!([{"name": "x"}]))),
        ("session/new", with("additionalDirectories", json!([CWD]))),
        (
            "session/new",
            with("systemPrompt", json!({"mode": "append", "content": []})),
        ),
    ] {
        assert_eq!(
            client.call(method, params.clone()).await["error"]["code"],
            -32602,
            "{params}"
        );
    }
    let error = client.call("session/prompt", prompt("none", "hi")).await["error"].take();
    assert_eq!(
        (&error["code"], &error["data"]),
        (&(-32002).into(), &json!({"sessionId": "none"}))
    );
    client
        .notify("session/cancel", json!({"sessionId": "none"}))
        .await;
    client.write("[]\n").await;
    assert_eq!(client.read().await["error"]["code"], -32600);
    client
        .request(1, "session/prompt", prompt(&session, "hi"))
        .await;
    assert_eq!(
        client.gist(2).await,
        ["agent_message_chunk hi", "1 end_turn"]
    );
}

#[tokio::test]
async fn a_v2_prompt_is_checked_acknowledged_and_then_worked_on() {
    let mut client = Raw::client(parrot(), 2).await;
    let session = client.new_session().await;
    let mut params = prompt(&session, "hi");
    for key in [json!(""), json!("k".repeat(256)), json!(7)] {
        params["idempotencyKey"] = key;
        assert_eq!(
            client.call("session/prompt", params.clone()).await["error"]["code"],
            -32602
        );
    }
    params["idempotencyKey"] = "é".repeat(255).into();
    client.request(1, "session/prompt", params.clone()).await;
    let echo = client.read().await["params"]["update"].take();
    assert_eq!(echo["content"], params["prompt"]);
    assert_eq!(
        client.gist(4).await,
        [
            "state_update running",
            "1",
            "agent_message_chunk hi",
            "state_update idle end_turn"
        ]
    );
    assert_eq!(
        client.call("session/prompt", params).await["result"]["messageId"],
        echo["messageId"]
    );
}

#[tokio::test]
async fn prompts_wait_their_turn_and_a_cancel_stops_only_the_earlier_ones() {
    let mut client = Raw::client(waiter(), 1).await;
    let session = client.new_session().await;
    client
        .request(1, "session/prompt", prompt(&session, "wait"))
        .await;
    client
        .request(2, "session/prompt", prompt(&session, "never"))
        .await;
    client
        .request(3, "session/prompt", prompt(&session, "never"))
        .await;
    assert_eq!(client.gist(1).await, ["agent_message_chunk wait"]);
    client
        .notify("$/cancel_request", json!({"requestId": 3}))
        .await;
    assert_eq!(client.gist(1).await, ["3 cancelled"]);

    client
        .notify("session/cancel", json!({"sessionId": session}))
        .await;
    client
        .request(4, "session/prompt", prompt(&session, "later"))
        .await;
    let mut ends = client.gist(4).await;
    ends.sort();
    assert_eq!(
        ends,
        [
            "1 cancelled",
            "2 cancelled",
            "4 end_turn",
            "agent_message_chunk later"
        ]
    );
}

#[tokio::test]
async fn closing_a_v2_session_ends_its_work_first_and_refuses_held_prompts() {
    let mut client = Raw::client(waiter(), 2).await;
    let session = client.new_session().await;
    client
        .request(1, "session/prompt", prompt(&session, "wait"))
        .await;
    client.gist(4).await;
    client
        .request(2, "session/prompt", prompt(&session, "never"))
        .await;
    client
        .request(3, "session/close", json!({"sessionId": session}))
        .await;
    let mut ends = client.gist(3).await;
    ends.retain(|it| it != "2 -32800");
    assert_eq!(ends, ["state_update idle cancelled", "3"]);

    // Without a store there is no history, but the session is still there.
    let resume = json!({"sessionId": session, "cwd": CWD, "replayFrom": {"type": "start"}});
    client.request(4, "session/resume", resume).await;
    assert_eq!(
        client.gist(3).await,
        ["replay_complete", "state_update idle", "4"]
    );
    let resume = json!({"sessionId": session, "cwd": CWD, "replayFrom": {"type": "_middle"}});
    assert_eq!(
        client.call("session/resume", resume).await["error"]["code"],
        -32602
    );
}

#[tokio::test]
async fn a_replay_during_a_turn_leaves_it_running() {
    let mut client = Raw::client(waiter().store(Store::memory()), 2).await;
    let session = client.new_session().await;
    client
        .request(1, "session/prompt", prompt(&session, "wait"))
        .await;
    client.gist(4).await;
    let resume = json!({"sessionId": session, "cwd": CWD, "replayFrom": {"type": "start"}});
    client.request(2, "session/resume", resume).await;
    assert_eq!(
        client.gist(5).await,
        [
            "user_message",
            "agent_message_chunk wait",
            "replay_complete",
            "state_update running",
            "2"
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_that_are_sent_without_waiting_take_effect_in_order() {
    let mut client = Raw::client(parrot().store(Store::memory()), 1).await;
    let session = client.new_session().await;
    client
        .request(1, "session/prompt", prompt(&session, "one"))
        .await;
    client.gist(2).await;
    let load = |id: &str| json!({"sessionId": id, "cwd": CWD, "mcpServers": []});
    client
        .request(2, "session/close", json!({"sessionId": session}))
        .await;
    client.request(3, "session/load", load(&session)).await;
    client
        .request(4, "session/prompt", prompt(&session, "two"))
        .await;
    let mut seen = client.gist(6).await;
    seen.retain(|it| it != "2");
    let replay = ["user_message_chunk one", "agent_message_chunk one", "3"];
    assert_eq!(
        seen,
        [&replay[..], &["agent_message_chunk two", "4 end_turn"]].concat()
    );

    client.request(5, "session/load", load("none")).await;
    client
        .request(6, "session/prompt", prompt("none", "hi"))
        .await;
    let mut refusals = client.gist(2).await;
    refusals.sort();
    assert_eq!(refusals, ["5 -32002", "6 -32002"]);
}

#[tokio::test]
async fn an_older_client_gets_only_what_it_can_show() {
    struct Modern;

    #[async_trait]
    impl Agent for Modern {
        async fn open(&self, _: &Session) -> Result<Offer> {
            Ok(Offer::new().config_options([ConfigOption::boolean("fast", "Fast", false)]))
        }

        async fn prompt(&self, _: Prompt, turn: Turn) -> Result<StopReason> {
            turn.send(Notice::new(Severity::Info, "Hello")).await?;
            turn.send(Compaction::new("c")).await?;
            turn.send(PlanUpdate::new(PlanDocument::new("a", "# A")))
                .await?;
            turn.send(PlanUpdate::new(PlanItems::new("b", []))).await?;
            turn.send(
                ToolCallUpdate::new("t")
                    .title("New")
                    .status(ToolStatus::Paused),
            )
            .await?;
            turn.say(turn.offer().value("fast").unwrap().to_string())
                .await?;
            turn.delegate("Helper", async |helper| {
                helper.say("unseen").await?;
                let _ = helper.ask_permission(ToolCall::new("u", "Edit")).await?;
                Ok(StopReason::EndTurn)
            })
            .await
        }
    }

    let mut client = Raw::client(server(Modern), 1).await;
    let session = client.new_session().await;
    let choice = json!({"sessionId": session, "configId": "fast", "value": "true"});
    let option =
        client.call("session/set_config_option", choice).await["result"]["configOptions"][0].take();
    assert_eq!(
        (&option["type"], &option["currentValue"]),
        (&"select".into(), &"true".into())
    );
    client
        .request(1, "session/prompt", prompt(&session, "go"))
        .await;
    assert_eq!(
        client.gist(3).await,
        ["plan", "tool_call in_progress", "agent_message_chunk true"]
    );
    let question = client
        .answer(json!({"outcome": {"outcome": "cancelled"}}))
        .await;
    assert_eq!(question["params"]["sessionId"], session);
    assert_eq!(client.gist(1).await, ["1 end_turn"]);
}

#[tokio::test]
async fn background_work_survives_a_cancel() {
    let agent = server(async |_: Prompt, turn: Turn| {
        turn.send(ToolCall::new("own", "In the turn")).await?;
        turn.send(ToolCall::new("apart", "Apart")).await?;
        turn.set_background([BackgroundWork::ToolCall(ToolCallId::new("apart"))])
            .await?;
        std::future::pending().await
    });
    let mut client = Raw::client(agent, 2).await;
    let session = client.new_session().await;
    client
        .request(1, "session/prompt", prompt(&session, "go"))
        .await;
    client.gist(6).await;
    client
        .notify("session/cancel", json!({"sessionId": session}))
        .await;
    assert_eq!(client.read().await["params"]["update"]["toolCallId"], "own");
    let idle = client.read().await["params"]["update"].take();
    assert_eq!(
        (&idle["state"], &idle["background"][0]["toolCallId"]),
        (&"idle".into(), &"apart".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stalls_holds_the_agent_up() {
    let sent = Arc::<AtomicUsize>::default();
    let counted = sent.clone();
    let agent = server(async move |_: Prompt, turn: Turn| {
        loop {
            turn.say("token ").await?;
            counted.fetch_add(1, Ordering::Relaxed);
        }
    });
    let mut client = Raw::client(agent.store(Store::memory()), 1).await;
    let session = client.new_session().await;
    client
        .request(1, "session/prompt", prompt(&session, "go"))
        .await;
    tokio::time::sleep(std::time::Duration::from_secs(600)).await;
    assert!((1..30_000).contains(&sent.load(Ordering::Relaxed)));

    client
        .notify("session/cancel", json!({"sessionId": session}))
        .await;
    while client.gist(1).await != ["1 cancelled"] {}
}

#[tokio::test]
async fn a_session_that_fails_to_open_leaves_nothing_and_open_ones_are_closed() {
    struct Picky(mpsc::Sender<String>);

    #[async_trait]
    impl Agent for Picky {
        async fn open(&self, session: &Session) -> Result<Offer> {
            match session.cwd().ends_with("bad") {
                true => Err(Error::new(1, "No")),
                false => Ok(Offer::new()),
            }
        }

        async fn prompt(&self, _: Prompt, _: Turn) -> Result<StopReason> {
            std::future::pending().await
        }

        async fn close(&self, session: &Session) {
            self.0.send(session.id().into()).await.unwrap();
        }
    }

    let (tell, mut closed) = mpsc::channel(4);
    let agent = server(Picky(tell)).store(Store::memory()).max_sessions(2);
    let client = Client::over(agent.in_process().unwrap()).await.unwrap();
    drop(agent);
    let refused = client.new_session(format!("{CWD}/bad")).await;
    assert_eq!(refused.unwrap_err().code(), 1);
    assert_eq!(client.sessions().await.unwrap(), []);

    let (first, mut second) = (
        client.new_session(CWD).await.unwrap(),
        client.new_session(CWD).await.unwrap(),
    );
    assert!(client.new_session(CWD).await.unwrap_err().is_retryable());
    let ids = [first.id().to_owned(), second.id().to_owned()];
    drop(first);
    assert_eq!(soon(closed.recv()).await.unwrap(), ids[0]);
    let _turn = second.prompt("wait");
    client.close().await;
    assert_eq!(soon(closed.recv()).await.unwrap(), ids[1]);
    assert_eq!(soon(closed.recv()).await, None);
}

#[tokio::test]
async fn in_process_the_agent_gets_the_very_value_that_was_sent() {
    let agent = server(async |prompt: Prompt, turn: Turn| {
        let [block] = <[Content; 1]>::try_from(prompt.content).unwrap();
        turn.send(Update::AgentChunk(Chunk::new(block))).await?;
        Ok(StopReason::EndTurn)
    });
    for version in [Version::V1, Version::V2] {
        let client = Client::builder()
            .max_version(version)
            .over(agent.in_process().unwrap());
        let mut session = client.await.unwrap().new_session(CWD).await.unwrap();
        let text = String::from("the same bytes");
        let (address, mut turn) = (text.as_ptr(), session.prompt(text));
        let mut back = Vec::new();
        while let Some(event) = turn.next().await {
            back.extend(event.unwrap().text().map(str::as_ptr));
        }
        assert_eq!(back, [address]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_turn_that_blocks_its_thread_holds_up_no_other_request() {
    for version in [1, 2] {
        let (release, released) = std::sync::mpsc::sync_channel::<()>(0);
        let (released, (tell, mut told)) =
            (Arc::new(std::sync::Mutex::new(released)), mpsc::channel(1));
        let agent = server(async move |_: Prompt, _: Turn| {
            tell.try_send(()).unwrap();
            let _ = released.lock().unwrap().recv();
            Ok(StopReason::EndTurn)
        });
        let mut client = Raw::client(agent, version).await;
        let session = client.new_session().await;
        client
            .request(1, "session/prompt", prompt(&session, "go"))
            .await;
        told.recv().await.unwrap();
        client.request(2, "_unknown", json!({})).await;
        while client.gist(1).await != ["2 -32601"] {}
        drop(release);
    }
}
