//! What happens within a turn.

use serde_json::{Value, json};
use tieline_acp::transcript::Entry;
use tieline_acp::types::*;
use tieline_acp::{Client, ErrorKind, Router, Transcript};
use tokio::sync::mpsc;

use crate::rig::{Rig, ask, until_waiting};

fn statuses(transcript: &Transcript) -> Vec<ToolStatus> {
    let calls = transcript.entries().iter().filter_map(|entry| match entry {
        Entry::ToolCall(call) => Some(call.status.clone()),
        _ => None,
    });
    calls.collect()
}

fn cut_short(rig: &Rig) -> ToolStatus {
    match rig.is_v2() {
        true => ToolStatus::Cancelled,
        false => ToolStatus::Failed,
    }
}

pub(crate) async fn an_answer_streams_whole_and_in_order(rig: &Rig) {
    let mut session = rig.session().await;
    let awkward = "\"quotes\", \\, \n, \u{2028}, \0 and 🦀";
    assert_eq!(ask(&mut session, awkward).await, awkward);

    let (mut turn, mut chunks) = (session.prompt("chunks 3000"), 0);
    while let Some(event) = turn.next().await {
        chunks += usize::from(event.unwrap().text() == Some("token "));
    }
    assert_eq!((chunks, turn.await.unwrap()), (3000, StopReason::EndTurn));

    assert_eq!(
        session.prompt("chunks 3000").await.unwrap(),
        StopReason::EndTurn
    );
    assert_eq!(session.prompt("refuse").await.unwrap(), StopReason::Refusal);
    let picture = [Content::text("look"), Content::image([0; 9], "image/png")];
    assert_eq!(session.prompt(picture).text().await.unwrap(), "look");
}

pub(crate) async fn a_failed_turn_is_an_error_and_the_session_lives_on(rig: &Rig) {
    let mut session = rig.session().await;
    let error = session.prompt("fail").text().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.code(), error.message()),
        (ErrorKind::Peer, 7, "The model is away")
    );
    let error = session.prompt("boom").await.unwrap_err();
    assert_eq!((error.code(), error.message()), (-32603, "Internal error"));
    assert_eq!(ask(&mut session, "hello").await, "hello");
}

pub(crate) async fn nothing_is_approved_unless_an_offered_option_allows_it(rig: &Rig) {
    let mut session = rig.session().await;
    assert_eq!(ask(&mut session, "edit").await, "denied");

    let unknown = json!({"outcome": "_granted", "optionId": "allow_once"});
    let mut refusals = vec![
        PermissionOutcome::selected("allow_always"),
        PermissionOutcome::cancelled(),
    ];
    refusals.extend(
        rig.is_v2()
            .then(|| serde_json::from_value(unknown).unwrap()),
    );
    for outcome in refusals {
        session.on_permission(async |_| outcome);
        assert_eq!(ask(&mut session, "edit").await, "denied");
    }

    session.on_permission(async |request| {
        let call = ToolCall::from(request.tool_call.clone().unwrap());
        assert_eq!(request.title, "Edit notes.txt");
        assert!(
            call.content[0]
                .to_patch()
                .unwrap()
                .ends_with("-old\n+new\n")
        );
        request.allow()
    });
    let mut transcript = Transcript::new();
    session
        .prompt("edit")
        .record(&mut transcript)
        .await
        .unwrap();
    assert_eq!(transcript.answer(), "allowed");
    assert_eq!(statuses(&transcript), [ToolStatus::Completed]);
}

pub(crate) async fn a_cancelled_turn_ends_as_cancelled_with_its_tool_calls(rig: &Rig) {
    let mut session = rig.session().await;
    let mut turn = session.prompt("slow");
    let mut transcript = until_waiting(&mut turn).await;
    turn.cancel();
    assert_eq!(
        turn.record(&mut transcript).await.unwrap(),
        StopReason::Cancelled
    );
    assert_eq!(statuses(&transcript), [cut_short(rig)]);

    // This handler finishes by itself, and claims that it is done.
    let mut turn = session.prompt("tidy");
    let mut transcript = until_waiting(&mut turn).await;
    turn.cancel();
    assert_eq!(
        turn.record(&mut transcript).await.unwrap(),
        StopReason::Cancelled
    );
    assert_eq!(transcript.answer(), "waiting and tidied");

    // A cancel that finds nothing to stop does not stop what follows it.
    session.cancel();
    assert_eq!(session.prompt("hello").await.unwrap(), StopReason::EndTurn);
}

pub(crate) async fn a_cancel_settles_an_open_request_for_permission(rig: &Rig) {
    let (mut session, mut transcript) = (rig.session().await, Transcript::new());
    let (handle, (asked, mut dialogs)) = (session.handle(), mpsc::channel(1));
    session.on_permission(async move |request| {
        let (answer, answered) = tokio::sync::oneshot::channel::<()>();
        asked.send(answer).await.unwrap();
        let _ = answered.await;
        request.allow()
    });
    let user = async {
        let mut dialog = dialogs.recv().await.unwrap();
        handle.cancel();
        dialog.closed().await;
    };
    let (reason, ()) = tokio::join!(session.prompt("edit").record(&mut transcript), user);
    assert_eq!(reason.unwrap(), StopReason::Cancelled);
    assert_eq!(statuses(&transcript), [cut_short(rig)]);

    session.on_permission(async |request| request.allow());
    assert_eq!(ask(&mut session, "edit").await, "allowed");
}

pub(crate) async fn a_question_that_the_agent_drops_is_withdrawn(rig: &Rig) {
    let (mut session, (asked, mut dialogs)) = (rig.session().await, mpsc::channel(2));
    session.on_permission(async move |request| {
        let (answer, answered) = tokio::sync::oneshot::channel::<()>();
        asked.send(answer).await.unwrap();
        let _ = answered.await;
        request.allow()
    });
    let user = async {
        let (mut ignored, answered) =
            (dialogs.recv().await.unwrap(), dialogs.recv().await.unwrap());
        drop(answered);
        ignored.closed().await;
    };
    assert_eq!(tokio::join!(ask(&mut session, "either"), user).0, "true");
}

pub(crate) async fn a_dropped_turn_is_cancelled_and_leaves_nothing_for_the_next(rig: &Rig) {
    let mut session = rig.session().await;
    until_waiting(&mut session.prompt("tidy")).await;
    drop(session.prompt("chunks 100"));
    drop(session.prompt("slow"));
    assert_eq!(ask(&mut session, "hello").await, "hello");
    drop(session.prompt("slow"));
    assert_eq!(ask(&mut session, "again").await, "again");
}

pub(crate) async fn every_update_folds_into_the_same_transcript(rig: &Rig) {
    let (mut session, mut transcript) = (rig.session().await, Transcript::new());
    let reason = session.prompt("/tour").record(&mut transcript).await;
    assert_eq!(reason.unwrap(), StopReason::EndTurn);

    let shown = transcript.entries().iter().map(|entry| match entry {
        Entry::User(it) => format!("user {}", it.text()),
        Entry::Agent(it) => format!("agent {} {}", it.content.len(), it.text()),
        Entry::Thought(it) => format!("thought {}", it.text()),
        Entry::ToolCall(it) => format!("call {} {} {}", it.title, it.status, it.content.len()),
        Entry::Notice(it) => format!("notice {}", it.title),
        Entry::Compaction(it) => {
            let (status, summary) = (it.status.value().unwrap(), it.summary.value().unwrap());
            format!("compaction {status} {}", Content::join_text(summary))
        }
        Entry::SessionMessage(it) => Content::join_text(it.content.value().unwrap()),
        Entry::Subagent(it) => {
            let (own, state) = (
                &transcript.subagents[&it.session_id],
                it.state.value().unwrap(),
            );
            format!("subagent {} {}", state.activity, own.answer())
        }
        other => panic!("{other:?}"),
    });
    assert_eq!(
        shown.collect::<Vec<_>>(),
        [
            "thought Let me see.",
            "thought A whole thought.",
            "user An aside.",
            "call Build completed 3",
            "notice Mind the gap",
            "compaction completed So far, so good.",
            "To the helper, with love",
            "agent 1 ",
            "agent 1 A whole answer.",
            "subagent idle Helping.",
        ]
    );
    let output = match &transcript.tool_call("build").unwrap().content[0] {
        ToolContent::Terminal(it) => transcript.terminals[&it.terminal_id].text(),
        other => other
            .as_text()
            .unwrap()
            .replace("````\n", "")
            .replace("````", ""),
    };
    assert_eq!(output, "built ```\n");
    assert_eq!(transcript.plans.keys().collect::<Vec<_>>(), [Plan::ID]);
    assert_eq!(transcript.info.title.value().unwrap(), "A tour");
    assert_eq!(
        (transcript.usage.used, transcript.usage.size),
        (10.into(), 1000.into())
    );
    let offer = session.offer();
    assert_eq!(
        (offer.mode(), &*offer.commands[0].name),
        (Some("code"), "tour")
    );
    assert_eq!(offer.commands[0].input, Some(CommandInput::new("nothing")));
}

pub(crate) async fn a_subagent_asks_and_is_cancelled_by_itself(rig: &Rig) {
    let builder = Client::builder().on_permission(async |request| request.allow());
    let (mut session, mut transcript) = (rig.session_of(builder).await, Transcript::new());
    session
        .prompt("delegate edit")
        .record(&mut transcript)
        .await
        .unwrap();
    assert_eq!(transcript.answer(), "helper: end_turn");
    assert_eq!(
        transcript.subagents.values().next().unwrap().answer(),
        "allowed"
    );

    for stops_all in [false, true] {
        let mut turn = session.prompt("delegate slow");
        let mut transcript = until_waiting(&mut turn).await;
        let id = transcript.subagents.keys().next().unwrap().clone();
        match stops_all {
            true => turn.cancel(),
            false => turn.cancel_subagent(&id),
        }
        let reason = turn.record(&mut transcript).await.unwrap();
        assert_eq!(reason == StopReason::Cancelled, stops_all);
        assert_eq!(transcript.answer() == "helper: cancelled", !stops_all);
        assert_eq!(statuses(&transcript.subagents[&id]), [cut_short(rig)]);
        let Entry::Subagent(helper) = &transcript.entries()[0] else {
            panic!()
        };
        assert_eq!(
            helper.state.value().unwrap().stop_reason,
            Some(StopReason::Cancelled)
        );
    }
}

pub(crate) async fn the_user_answers_forms_and_visits(rig: &Rig) {
    let (tell, mut ids) = mpsc::channel(2);
    let learn = tell.clone();
    let builder = Client::builder()
        .on_form(async |question| {
            let field = question.requested_schema.unwrap().properties.remove(0).0;
            ElicitResult::accept(Object::from_iter([(field, "Ada".into())]))
        })
        .on_visit(async move |question| {
            tell.send(question.elicitation_id.unwrap()).await.unwrap();
            ElicitResult::new(ElicitAction::Accept)
        })
        .on_visited(async move |id| learn.send(id).await.unwrap());
    let mut session = rig.session_of(builder).await;
    assert_eq!(
        ask(&mut session, "form").await,
        r#"["accept",{"name":"Ada"}]"#
    );
    assert_eq!(ask(&mut session, "visit").await, r#"["accept",null]"#);
    assert_eq!(ids.recv().await.unwrap(), ids.recv().await.unwrap());
}

pub(crate) async fn tool_calls_and_terminals_are_stopped_one_by_one(rig: &Rig) {
    let mut session = rig.session().await;
    let mut turn = session.prompt("stoppable");
    let mut transcript = until_waiting(&mut turn).await;
    let offered = transcript.tool_call("job").unwrap().capabilities.is_some();
    assert_eq!(offered, rig.is_v2());
    let refusal = turn.cancel_tool_call("shell").await.unwrap_err();
    if !rig.is_v2() {
        return assert_eq!(refusal.kind(), ErrorKind::Unsupported);
    }
    assert_eq!(refusal.code(), -32602);
    turn.cancel_tool_call("job").await.unwrap();
    turn.cancel_terminal("shell").await.unwrap();
    assert_eq!(
        turn.record(&mut transcript).await.unwrap(),
        StopReason::EndTurn
    );
    assert_eq!(statuses(&transcript), [ToolStatus::Cancelled]);
    assert_eq!(
        session.cancel_terminal("shell").await.unwrap_err().code(),
        -32602
    );
}

pub(crate) async fn work_can_begin_without_a_prompt(rig: &Rig) {
    let mut session = rig.session().await;
    assert_eq!(ask(&mut session, "later").await, "soon");
    while session.next().await.unwrap().unwrap().text() != Some("later") {}
    assert_eq!(ask(&mut session, "hello").await, "hello");
}

pub(crate) async fn a_prompt_sent_again_with_its_key_runs_once(rig: &Rig) {
    // v1 has no keys.
    let repeated = if rig.is_v2() { "" } else { "hello" };
    let prompt = Prompt::from("hello").idempotency_key("k");
    let mut session = rig.session().await;
    assert_eq!(
        session.prompt(prompt.clone()).text().await.unwrap(),
        "hello"
    );
    assert_eq!(
        session.prompt(prompt.clone()).text().await.unwrap(),
        repeated
    );

    let id = session.id().to_owned();
    session.close().await.unwrap();
    let mut session = rig
        .client()
        .await
        .resume_session(id, rig.cwd())
        .await
        .unwrap();
    assert_eq!(
        session.prompt(prompt.clone()).text().await.unwrap(),
        repeated
    );
    assert_eq!(
        session
            .prompt(prompt.idempotency_key("K"))
            .text()
            .await
            .unwrap(),
        "hello"
    );
}

pub(crate) async fn what_a_peer_did_not_declare_fails_locally(rig: &Rig) {
    let mut session = rig.session().await;
    let error = session
        .prompt(Content::audio([0], "audio/wav"))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().contains("promptCapabilities.audio"));
    assert!(
        ask(&mut session, "form")
            .await
            .contains("`elicitation.form`")
    );
    assert!(
        ask(&mut session, "extension")
            .await
            .contains("`_meta.fixture`")
    );
    let call = session
        .client()
        .call::<_, Value>("_other/whoami", json!({}));
    assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Unsupported);

    let methods = Router::new().method("_fixture/greet", async || "hello");
    let mut session = rig.session_of(Client::builder().methods(methods)).await;
    assert_eq!(ask(&mut session, "extension").await, "hello");
    let call = session
        .client()
        .call::<_, Value>("_fixture/whoami", json!({}));
    assert!(call.await.unwrap()["owner"].is_string());
}
