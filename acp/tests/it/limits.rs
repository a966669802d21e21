//! Each stated limit at its default value, from just below and from just above.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::FutureExt;
use tieline_acp::types::{Offer, ReadFileParams};
use tieline_acp::workspace::{Files, LocalFiles};
use tieline_acp::{
    Agent, Client, Error, Prompt, Result, Server, Session, StopReason, Store, ToolCall, Turn,
    Version, async_trait,
};
use tieline_store::Key;
use tokio::time::{Instant, sleep};

use crate::raw::{CWD, parrot, server};
use crate::workspace::place;

const MIB: usize = 1 << 20;

async fn connect(server: &Server, version: Version) -> Client {
    let client = Client::builder().max_version(version);
    client.over(server.in_process().unwrap()).await.unwrap()
}

async fn answer(server: Server) -> String {
    let client = connect(&server, Version::V1).await;
    let mut session = client.new_session(CWD).await.unwrap();
    session.prompt("go").text().await.unwrap()
}

#[tokio::test]
async fn open_sessions() {
    let (client, mut open) = (connect(&parrot(), Version::V1).await, Vec::new());
    for _ in 0..1024 {
        open.push(client.new_session(CWD).await.unwrap());
    }
    let error = client.new_session(CWD).await.unwrap_err();
    assert!(error.to_string().contains("1024 sessions"), "{error}");
    open.pop().unwrap().close().await.unwrap();
    client.new_session(CWD).await.unwrap();
}

#[tokio::test]
async fn updates_while_opening() {
    struct Eager(usize);

    #[async_trait]
    impl Agent for Eager {
        async fn open(&self, session: &Session) -> Result<Offer> {
            for _ in 0..self.0 {
                session.say("x").await?;
            }
            Ok(Offer::new())
        }

        async fn prompt(&self, _: Prompt, _: Turn) -> Result<StopReason> {
            Ok(StopReason::EndTurn)
        }
    }

    assert_eq!(answer(server(Eager(4096))).await.len(), 4096);
    let client = connect(&server(Eager(4097)), Version::V1).await;
    let error = client.new_session(CWD).await.unwrap_err();
    assert!(error.to_string().contains("4096 updates"), "{error}");
}

#[tokio::test]
async fn history_not_yet_stored() {
    let agent = server(async |_: Prompt, turn: Turn| {
        let waits = |bytes| {
            let call = ToolCall::titled("Long").showing("x".repeat(bytes));
            turn.send(call).now_or_never().is_none()
        };
        let waited = [waits(MIB - 1000), waits(1000)];
        turn.say(format!("{waited:?}")).await?;
        Ok(StopReason::EndTurn)
    });
    assert_eq!(answer(agent.store(Store::memory())).await, "[false, true]");
}

#[tokio::test(start_paused = true)]
async fn the_delay_before_history_is_stored() {
    let store = Store::memory();
    let seen = store.clone();
    let agent = server(async move |_: Prompt, turn: Turn| {
        let (key, mut lengths) = (Key::new("acp.session", "", turn.id()), Vec::new());
        for pause in [49, 2] {
            sleep(Duration::from_millis(pause)).await;
            lengths.push(seen.read(&key, 0).await?.log_len);
        }
        turn.say(format!("{lengths:?}")).await?;
        Ok(StopReason::EndTurn)
    });
    assert_eq!(answer(agent.store(store)).await, "[0, 1]");
}

#[tokio::test(start_paused = true)]
async fn unread_updates() {
    const CHUNK: usize = 64 << 10;
    let sent = Arc::new(AtomicUsize::new(0));
    let count = sent.clone();
    let agent = server(async move |_: Prompt, turn: Turn| {
        for _ in 0..16 * MIB / CHUNK {
            turn.say("x".repeat(CHUNK)).await?;
            count.fetch_add(CHUNK, SeqCst);
        }
        Ok(StopReason::EndTurn)
    });
    // As bytes, which is how they are counted.
    let (ours, theirs) = tokio::io::duplex(CHUNK);
    let [ours, theirs] = [ours, theirs].map(|end| {
        let (read, write) = tokio::io::split(end);
        tieline_acp::Transport::tokio(read, write)
    });
    tokio::spawn(agent.serve(theirs));
    let client = Client::over(ours).await.unwrap();
    let mut session = client.new_session(CWD).await.unwrap();
    let turn = session.prompt("go");
    sleep(Duration::from_secs(1)).await;
    // The client holds 4 MiB, and the agent's own queue as much again.
    let held = sent.load(SeqCst);
    assert!((4 * MIB..9 * MIB).contains(&held), "{held}");
    assert_eq!(turn.text().await.unwrap().len(), 16 * MIB);
}

#[tokio::test]
async fn a_key_and_a_title() {
    let client = connect(&parrot().store(Store::memory()), Version::V2).await;
    let mut session = client.new_session(CWD).await.unwrap();
    for (length, is_taken) in [(255, true), (256, false)] {
        let prompt = Prompt::from("go").idempotency_key("é".repeat(length));
        assert_eq!(session.prompt(prompt).await.is_ok(), is_taken);
    }
    for length in [512, 513] {
        let title = "é".repeat(length);
        client.set_title(session.id(), title).await.unwrap();
        let listed = client.sessions().await.unwrap().remove(0);
        assert_eq!(listed.title, Some("é".repeat(512)));
    }
}

#[tokio::test]
async fn a_read() {
    let (_folder, root, roots) = place();
    let (path, files) = (root.join("file"), LocalFiles::new());
    let read = async |length| {
        std::fs::write(&path, "x".repeat(length)).unwrap();
        files.read(ReadFileParams::new("s", &path), &roots).await
    };
    assert_eq!(read(4 * MIB).await.unwrap().len(), 4 * MIB);
    let error = read(4 * MIB + 1).await.unwrap_err();
    assert!(error.to_string().contains("4194304 bytes"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_commands_output() {
    use tieline_acp::workspace::{LocalTerminals, Terminals};
    let ((_folder, _, roots), terminals) = (place(), LocalTerminals::new());
    for length in [MIB, MIB + 1] {
        let command = crate::workspace::shell(&format!("head -c {length} /dev/zero"));
        let running = terminals.start(command, &roots).await.unwrap();
        running.wait().await.unwrap();
        let output = running.output().await.unwrap();
        assert_eq!((output.output.len(), output.truncated), (MIB, length > MIB));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn terminals_of_a_session() {
    use tieline_acp::types::TerminalCommand;
    let agent = server(async |_: Prompt, turn: Turn| {
        let mut open = Vec::new();
        let refusal = loop {
            match turn.terminal(TerminalCommand::new("true")).await {
                Ok(terminal) => open.push(terminal),
                Err(error) => break error,
            }
        };
        turn.say(format!("{}: {refusal}", open.len())).await?;
        Ok(StopReason::EndTurn)
    });
    let client = Client::builder().terminals(tieline_acp::workspace::LocalTerminals::new());
    let client = client.over(agent.in_process().unwrap()).await.unwrap();
    let (_folder, root, _) = place();
    let mut session = client.new_session(root).await.unwrap();
    let said = session.prompt("go").text().await.unwrap();
    assert!(
        said.starts_with("256: ") && said.contains("256 terminals"),
        "{said}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_time_to_reconnect() {
    for (outage, recovers) in [(27, true), (31, false)] {
        let (start, agent, dials) = (Instant::now(), parrot(), Arc::new(AtomicUsize::new(0)));
        let dial = async move || match dials.fetch_add(1, SeqCst) == 0
            || start.elapsed().as_secs() >= outage
        {
            true => agent.in_process(),
            false => Err(Error::closed("the agent is away")),
        };
        let client = Client::builder().dial(dial).await.unwrap();
        client.peer().close().await;
        assert!(client.is_closed());
        assert_eq!(client.new_session(CWD).await.is_ok(), recovers);
    }
}

#[tokio::test]
#[ignore = "it fills 256 MiB"]
async fn closed_v2_sessions_without_a_store() {
    let agent = server(async |_: Prompt, turn: Turn| {
        turn.save(&"x".repeat(4 * MIB)).await?;
        Ok(StopReason::EndTurn)
    });
    let (client, mut ids) = (connect(&agent, Version::V2).await, Vec::new());
    for (count, keeps_all) in [(63, true), (66, false)] {
        while ids.len() < count {
            let mut session = client.new_session(CWD).await.unwrap();
            session.prompt("go").await.unwrap();
            ids.push(session.id().to_owned());
            session.close().await.unwrap();
        }
        assert_eq!(client.sessions().await.unwrap().len() == count, keeps_all);
    }
    assert!(client.resume_session(&ids[0], CWD).await.is_err());
    client.resume_session(&ids[65], CWD).await.unwrap();
}
