//! Opening, keeping and ending sessions.

use tieline_acp::transcript::Entry;
use tieline_acp::types::*;
use tieline_acp::{Client, ErrorKind, Transcript};
use tokio::sync::mpsc;

use crate::rig::{Rig, ask, until_waiting};

async fn replay(client: &Client, id: &str, rig: &Rig) -> Vec<String> {
    let (mut replay, mut transcript) = (client.load_session(id, rig.cwd()), Transcript::new());
    while let Some(event) = replay.next().await.transpose().unwrap() {
        let is_history = !matches!(event.update, Update::State(_));
        assert_eq!(event.replayed, is_history, "{event:?}");
        transcript.apply(event);
    }
    replay.await.unwrap().close().await.unwrap();
    let shown = transcript.entries().iter().map(|entry| match entry {
        Entry::User(it) => format!("> {}", it.text()),
        Entry::Agent(it) => it.text(),
        Entry::ToolCall(it) => format!("{}: {}", it.title, it.status),
        other => panic!("{other:?}"),
    });
    shown.collect()
}

pub(crate) async fn modes_and_settings_are_checked_applied_and_stored(rig: &Rig) {
    let mut session = rig.session().await;
    assert_eq!(
        ask(&mut session, "settings").await,
        r#"["ask","small",false]"#
    );
    assert_eq!(session.offer().commands[0].name, "tour");

    session.set_mode("code").await.unwrap();
    session.set_config("model", "large").await.unwrap();
    session.set_config("fast", true).await.unwrap();
    for refused in [
        session.set_mode("other").await,
        session.set_config("model", "huge").await,
        session.set_config("model", true).await,
        session.set_config("other", "large").await,
    ] {
        assert_eq!(refused.unwrap_err().code(), -32602);
    }
    let chosen = r#"["code","large",true]"#;
    let seen =
        |offer: Offer| serde_json::json!([offer.mode(), offer.value("model"), offer.value("fast")]);
    assert_eq!(ask(&mut session, "settings").await, chosen);
    assert_eq!(seen(session.offer()).to_string(), chosen);

    let mut resumed = rig
        .client()
        .await
        .resume_session(session.id(), rig.cwd())
        .await
        .unwrap();
    assert_eq!(seen(resumed.offer()).to_string(), chosen);
    assert_eq!(ask(&mut resumed, "switch ask").await, "switched");
    assert_eq!(resumed.offer().mode(), Some("ask"));
}

pub(crate) async fn a_new_agent_replays_and_resumes_a_session(rig: &Rig) {
    let mut session = rig.session().await;
    for prompt in ["chunks 3", "refuse", "edit", "remember milk"] {
        session.prompt(prompt).await.unwrap();
    }
    let (client, id) = (rig.client().await, session.id());
    let history = [
        "> chunks 3",
        "token token token ",
        "> refuse",
        "> edit",
        "Edit notes.txt: failed",
        "denied",
        "> remember milk",
        "remembered",
    ];
    assert_eq!(replay(&client, id, rig).await, history);
    assert_eq!(replay(&client, id, rig).await, history);

    let elsewhere = client.resume_session(id, rig.cwd().parent().unwrap()).await;
    assert_eq!(elsewhere.unwrap_err().code(), -32602);
    let mut resumed = client.resume_session(id, rig.cwd()).await.unwrap();
    assert_eq!(ask(&mut resumed, "recall").await, r#"["milk",5]"#);
    // It is open already.
    assert_eq!(replay(&client, id, rig).await[..8], history);

    // The first agent has lost it.
    assert!(
        !session
            .prompt("hello")
            .await
            .is_ok_and(|reason| reason.is_success())
    );
}

pub(crate) async fn sessions_are_listed_renamed_and_deleted(rig: &Rig) {
    let client = rig.client().await;
    let mut first = client.new_session(rig.cwd()).await.unwrap();
    let second = client
        .new_session(rig.cwd().parent().unwrap())
        .await
        .unwrap();
    let [one, two] = [&first, &second].map(|session| session.id().to_owned());
    second.close().await.unwrap();
    assert_eq!(client.set_title(&two, " Closed ").await.unwrap(), "Closed");
    assert_eq!(client.set_title(&one, "Mine").await.unwrap(), "Mine");
    assert_eq!(
        client.set_title(&one, " ").await.unwrap_err().code(),
        -32602
    );
    assert_eq!(
        client.set_title("none", "x").await.unwrap_err().code(),
        code::NOT_FOUND
    );
    // The tour would give it another title.
    first.prompt("tour").await.unwrap();

    let listed = client.sessions().await.unwrap();
    let titles: Vec<_> = listed
        .iter()
        .map(|it| (&it.session_id, it.title.as_deref()))
        .collect();
    assert_eq!(titles, [(&one, Some("Mine")), (&two, Some("Closed"))]);
    assert!(listed[0].updated_at >= listed[1].updated_at && listed[1].updated_at.is_some());
    let here = client.list_sessions(ListSessionsParams::new().cwd(rig.cwd().join("")));
    assert_eq!(here.await.unwrap().sessions.len(), 1);
    let forged = client.list_sessions(ListSessionsParams::new().cursor("x"));
    assert_eq!(forged.await.unwrap_err().code(), -32602);

    for id in [&one, &two, &two] {
        client.delete_session(id).await.unwrap();
    }
    assert_eq!(client.sessions().await.unwrap(), []);
    assert_eq!(
        first.prompt("hello").await.unwrap_err().code(),
        code::NOT_FOUND
    );
}

pub(crate) async fn a_fork_goes_its_own_way(rig: &Rig) {
    let mut session = rig.session().await;
    let client = session.client().clone();
    ask(&mut session, "remember milk").await;
    let mut fork = client.fork_session(session.id(), rig.cwd()).await.unwrap();
    assert_eq!(ask(&mut fork, "recall").await, r#"["milk",2]"#);
    ask(&mut session, "left").await;
    assert_eq!(
        replay(&client, session.id(), rig).await[1..],
        ["remembered", "> left", "left"]
    );
    assert_eq!(
        replay(&client, fork.id(), rig).await[1..3],
        ["remembered", "> recall"]
    );

    let missing = client.fork_session("none", rig.cwd()).await;
    assert_eq!(missing.unwrap_err().code(), code::NOT_FOUND);
    assert_eq!(client.sessions().await.unwrap().len(), 2);
}

pub(crate) async fn closing_stops_the_turn_and_an_unknown_session_is_refused(rig: &Rig) {
    let mut session = rig.session().await;
    let (client, id) = (session.client().clone(), session.id().to_owned());
    let mut turn = session.prompt("slow");
    until_waiting(&mut turn).await;
    let close = || {
        client
            .peer()
            .call::<_, Empty>("session/close", SessionRef::new(&id))
    };
    close().await.unwrap();
    assert_eq!(turn.await.unwrap(), StopReason::Cancelled);
    close().await.unwrap();

    let error = session.prompt("hello").await.unwrap_err();
    assert_eq!(
        (error.code(), &error.data().unwrap()["sessionId"]),
        (code::NOT_FOUND, &id.into())
    );
    let error = client.load_session("none", rig.cwd()).await.unwrap_err();
    assert_eq!(error.code(), code::NOT_FOUND);
    assert_eq!(replay(&client, session.id(), rig).await.len(), 3);
}

pub(crate) async fn sessions_work_side_by_side(rig: &Rig) {
    let mut waiting = rig.session().await;
    let client = waiting.client().clone();
    let mut turn = waiting.prompt("slow");
    until_waiting(&mut turn).await;

    let mut others = tokio::task::JoinSet::new();
    for count in 1..=8 {
        let (client, cwd) = (client.clone(), rig.cwd());
        others.spawn(async move {
            let mut session = client.new_session(cwd).await.unwrap();
            let answer = ask(&mut session, &format!("chunks {}", count * 20)).await;
            assert_eq!(answer, "token ".repeat(count * 20));
            assert_eq!(session.offer().commands.len(), 1);
        });
    }
    others.join_all().await;
    turn.cancel();
    assert_eq!(turn.await.unwrap(), StopReason::Cancelled);
}

pub(crate) async fn the_setup_reaches_the_agent(rig: &Rig) {
    let client = rig.client().await;
    let setup = Setup::new(rig.cwd())
        .additional_directories([rig.cwd().parent().unwrap().into()])
        .system_prompt(SystemPrompt::append("Be brief."));
    let mut session = client.new_session(setup.clone()).await.unwrap();
    assert_eq!(ask(&mut session, "setup").await, r#"[2,"Be brief."]"#);

    let replacing = SystemPrompt::new(SystemPromptMode::Override, []);
    let refused = client.new_session(setup.system_prompt(replacing)).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(
        client.new_session("relative").await.unwrap_err().code(),
        -32602
    );
}

pub(crate) async fn a_login_comes_before_a_session(rig: &Rig) {
    let (tell, mut states) = mpsc::channel(2);
    let builder = Client::builder()
        .terminal_login()
        .on_auth_status(async move |status| tell.send(status.state).await.unwrap())
        .on_form(async |question| {
            assert!(question.request_id.is_some() && question.session_id.is_none());
            ElicitResult::accept(Object::new())
        });
    let client = rig.start(builder, true).await;
    let methods = client.auth_methods();
    assert_eq!(
        (&*methods[0].id, &methods[0].kind),
        ("key", &AuthKind::Agent)
    );
    assert_eq!(methods[1].env, [NamedValue::new("A", "b")]);
    assert_eq!(
        client.new_session(rig.cwd()).await.unwrap_err().code(),
        code::AUTH_REQUIRED
    );
    assert_eq!(client.log_in("tty").await.unwrap_err().code(), -32602);

    client.log_in("key").await.unwrap();
    assert_eq!(client.auth_status().await.unwrap().accounts.len(), 1);
    let mut session = client.new_session(rig.cwd()).await.unwrap();
    client.log_out().await.unwrap();
    assert_eq!(
        session.prompt("hello").await.unwrap_err().code(),
        code::AUTH_REQUIRED
    );
    assert_eq!(states.recv().await, Some(AuthState::Authenticated));
    assert_eq!(states.recv().await, Some(AuthState::Unauthenticated));

    assert_eq!(
        rig.start(Client::builder(), true)
            .await
            .auth_methods()
            .len(),
        1
    );
    assert_eq!(
        rig.client().await.log_out().await.unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_killed_agent_loses_no_turn_that_had_ended() {
    let rig = Rig::new(crate::Carrier::Stdio, Version::V1);
    let mut session = rig.session().await;
    ask(&mut session, "remember milk").await;
    let mut turn = session.prompt("slow");
    until_waiting(&mut turn).await;
    // It has no handler for the signal, and so no chance to store anything more.
    turn.client().peer().process().unwrap().terminate();
    assert_eq!(turn.await.unwrap_err().kind(), ErrorKind::Closed);

    let client = rig.client().await;
    let history = replay(
        &client,
        &client.sessions().await.unwrap()[0].session_id,
        &rig,
    )
    .await;
    let sent = [
        "> remember milk",
        "remembered",
        "> slow",
        "Wait: failed",
        "waiting",
    ];
    assert_eq!(history, sent[..history.len().max(2)]);
}
