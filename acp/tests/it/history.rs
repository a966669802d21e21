//! Sessions in a store.

use serde_json::json;
use tieline_acp::transcript::Entry;
use tieline_acp::types::{Chunk, Object, ToolStatus, Update};
use tieline_acp::{
    Client, Prompt, StopReason, Store, ToolCall, Transcript, Transport, Turn, Version,
};
use tieline_store::{Key, Memory, Write};

use crate::raw::{CWD, parrot, server, soon};

#[tokio::test]
async fn format_1_is_read() {
    let summary = json!({"format": 1, "cwd": CWD, "title": "Old", "saved": 7});
    let log = [
        r#"{"key":"k","event":{"update":{"sessionUpdate":"user_message","messageId":"m","content":[{"type":"text","text":"hi"}]}}}"#,
        r#"{"event":{"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"hello"},"messageId":"a"}}}"#,
        r#"{"event":{"update":{"sessionUpdate":"tool_call","toolCallId":"t","title":"Cut short"}}}"#,
    ];
    let store = Store::memory();
    let write = |id, value: String| {
        Write::create(Key::new("acp.session", "", id))
            .rank(1)
            .value(value)
    };
    let old = write("old", summary.to_string()).events(log.into_iter().collect());
    store.write(old).await.unwrap();
    store
        .write(write("newer", r#"{"format":2}"#.into()))
        .await
        .unwrap();

    let transport = parrot().store(store).in_process().unwrap();
    let client = Client::builder()
        .max_version(Version::V2)
        .over(transport)
        .await
        .unwrap();
    let mut transcript = Transcript::new();
    let mut session = client
        .load_session("old", CWD)
        .record(&mut transcript)
        .await
        .unwrap();
    assert_eq!(
        (
            &*transcript.answer(),
            &**transcript.info.title.value().unwrap()
        ),
        ("hello", "Old")
    );
    assert_eq!(
        transcript.tool_call("t").unwrap().status,
        ToolStatus::Cancelled
    );
    let retry = session.prompt(Prompt::from("hi").idempotency_key("k"));
    assert_eq!(retry.text().await.unwrap(), "");

    assert_eq!(
        client.load_session("newer", CWD).await.unwrap_err().code(),
        -32603
    );
    assert_eq!(client.sessions().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_long_history_comes_back_whole_on_the_other_version() {
    let agent = server(async |_: Prompt, turn: Turn| {
        for round in 0..3 {
            for number in 0..10_000 {
                turn.say(format!("{number:0100}")).await?;
            }
            turn.send(ToolCall::new(round.to_string(), "Call").status(ToolStatus::Completed))
                .await?;
        }
        Ok(StopReason::EndTurn)
    });
    let agent = agent.store(Store::memory());
    let client = Client::over(agent.in_process().unwrap()).await.unwrap();
    let (mut session, mut live) = (client.new_session(CWD).await.unwrap(), Transcript::new());
    live.push_prompt("go");
    session.prompt("go").record(&mut live).await.unwrap();

    let client = Client::builder()
        .max_version(Version::V2)
        .over(agent.in_process().unwrap());
    let mut replayed = Transcript::new();
    let replay = client.await.unwrap().load_session(session.id(), CWD);
    soon(replay.record(&mut replayed)).await.unwrap();
    let texts = |transcript: &Transcript| -> Vec<String> {
        let texts = transcript.entries().iter().map(|entry| match entry {
            Entry::User(message) | Entry::Agent(message) => message.text(),
            other => format!("{other:?}"),
        });
        texts.collect()
    };
    assert!(texts(&live) == texts(&replayed) && texts(&live).len() == 7);
}

#[tokio::test]
async fn a_list_has_pages_and_shows_only_its_owners_sessions() {
    let agent = parrot().store(Store::memory());
    let connect = async |owner: &'static str| {
        let (ours, theirs) = Transport::pair();
        tokio::spawn(agent.clone().serve_as(theirs, owner));
        Client::over(ours).await.unwrap()
    };
    let (ada, bob) = (connect("ada").await, connect("bob").await);
    for _ in 0..120 {
        ada.new_session(CWD).await.unwrap().close().await.unwrap();
    }
    let id = &ada.sessions().await.unwrap()[119].session_id;
    assert_eq!(bob.sessions().await.unwrap(), []);
    assert_eq!(bob.load_session(id, CWD).await.unwrap_err().code(), -32002);
    assert_eq!(bob.fork_session(id, CWD).await.unwrap_err().code(), -32002);
    assert_eq!(bob.set_title(id, "Mine").await.unwrap_err().code(), -32002);
    bob.delete_session(id).await.unwrap();
    assert_eq!(ada.sessions().await.unwrap().len(), 120);
}

#[tokio::test]
async fn without_a_store_a_closed_v1_session_is_forgotten() {
    let server = parrot();
    let connect = async |version| {
        let client = Client::builder().max_version(version);
        client.over(server.in_process().unwrap()).await.unwrap()
    };
    let (old, new) = (connect(Version::V1).await, connect(Version::V2).await);
    let session = old.new_session(CWD).await.unwrap();
    assert_eq!(new.sessions().await.unwrap().len(), 1);
    session.close().await.unwrap();
    assert!(new.sessions().await.unwrap().is_empty());
}

#[tokio::test]
async fn without_a_store_a_closed_v2_session_keeps_what_was_saved_and_no_update() {
    let agent = server(async |prompt: Prompt, turn: Turn| {
        let (saved, earlier) = (turn.saved::<String>()?, turn.transcript().await?);
        turn.say(format!("{saved:?} {}", earlier.entries().len()))
            .await?;
        turn.save(&prompt.text())
            .await
            .map(|()| StopReason::EndTurn)
    });
    let client = Client::builder().max_version(Version::V2);
    let client = client.over(agent.in_process().unwrap()).await.unwrap();
    let mut session = client.new_session(CWD).await.unwrap();
    session.prompt("one").await.unwrap();
    let id = session.id().to_owned();
    session.close().await.unwrap();
    let mut session = client.resume_session(id, CWD).await.unwrap();
    let said = session.prompt("two").text().await.unwrap();
    assert_eq!(said, r#"Some("one") 0"#);
}

#[tokio::test]
async fn a_turn_that_cannot_be_stored_does_not_end_well() {
    let agent = parrot().store(Store::new(Memory::new().max_bytes(64 << 10)));
    let client = Client::over(agent.in_process().unwrap()).await.unwrap();
    let mut session = client.new_session(CWD).await.unwrap();
    let error = soon(session.prompt("x".repeat(100_000))).await.unwrap_err();
    assert!(error.is_retryable(), "{error}");
}

#[tokio::test]
async fn an_update_that_no_client_can_take_costs_only_itself() {
    let agent = server(async |_: Prompt, turn: Turn| {
        let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
        turn.send(ToolCall::titled("Deep").raw_input(deep)).await?;
        let long = ToolCall::titled("Long").status(ToolStatus::Completed);
        turn.send(long.showing("x".repeat(20_000)))
            .await
            .unwrap_err();
        turn.say("fine").await.map(|()| StopReason::EndTurn)
    });
    let limits = tieline_acp::Limits::default().message_bytes(10_000);
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let [ours, theirs] = [ours, theirs].map(|end| {
        let (read, write) = tokio::io::split(end);
        Transport::tokio(read, write)
    });
    tokio::spawn(agent.store(Store::memory()).limits(limits).serve(theirs));
    let client = Client::over(ours).await.unwrap();
    let mut session = client.new_session(CWD).await.unwrap();
    assert_eq!(session.prompt("go").text().await.unwrap(), "fine");

    let mut transcript = Transcript::new();
    client
        .load_session(session.id(), CWD)
        .record(&mut transcript)
        .await
        .unwrap();
    assert_eq!(
        (transcript.entries().len(), &*transcript.answer()),
        (2, "fine")
    );
}

#[tokio::test]
async fn only_plain_chunks_of_one_message_are_stored_joined() {
    let agent = server(async |_: Prompt, turn: Turn| {
        let meta = Object::from_iter([("k".into(), 1.into())]);
        let chunk = |text: &str, id: &str| Chunk::new(text).message_id(id);
        for chunk in [
            chunk("a", "1"),
            chunk("b", "1"),
            chunk("c", "1").meta(meta),
            chunk("d", "2"),
        ] {
            turn.send(Update::AgentChunk(chunk)).await?;
        }
        Ok(StopReason::EndTurn)
    });
    let client = Client::over(agent.store(Store::memory()).in_process().unwrap())
        .await
        .unwrap();
    let mut session = client.new_session(CWD).await.unwrap();
    session.prompt("go").await.unwrap();
    let (mut replay, mut texts) = (client.load_session(session.id(), CWD), Vec::new());
    while let Some(event) = replay.next().await {
        texts.extend(event.unwrap().text().map(str::to_owned));
    }
    assert_eq!(texts, ["ab", "c", "d"]);
}
