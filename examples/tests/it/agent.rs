use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;
use tempfile::TempDir;
use tieline_acp::client::{ClientBuilder, Session};
use tieline_acp::types::{PermissionKind, PermissionRequest};
use tieline_acp::{Client, Error, Result, StopReason, Store, Version, async_trait};
use tieline_examples::agent::{Call, Hook, Model, Settings};

use crate::model::{fails, says, scripted, talk_to, uses};

pub(crate) fn allowing() -> ClientBuilder {
    Client::builder().on_permission(async |request: PermissionRequest| request.allow())
}

pub(crate) async fn open(client: ClientBuilder, settings: Settings, folder: &TempDir) -> Session {
    let server = settings.into_server(Store::memory());
    let agent = client.over(server.in_process().unwrap()).await.unwrap();
    agent.new_session(folder.path()).await.unwrap()
}

pub(crate) async fn ask(session: &mut Session, prompt: &str) -> String {
    session.prompt(prompt).text().await.unwrap()
}

#[tokio::test]
async fn without_a_model_it_says_how_to_set_one_and_commands_work() {
    for version in [Version::V1, Version::V2] {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("a.txt"), "one\ntwo\n").unwrap();
        let mut session = open(
            allowing().max_version(version),
            Settings::default(),
            &folder,
        )
        .await;
        for (prompt, answer) in [
            ("Hello", "TIELINE_MODEL"),
            ("/usr/bin is a path", "TIELINE_MODEL"),
            ("/tools", "`code__references`"),
            (
                "/call find_files {\n\"containing\": \"tw\"}",
                "a.txt:2: two",
            ),
            (
                "/call run_command {\"command\": \"echo hi\"}\r\n/call find_files",
                "\na.txt",
            ),
            ("/call read_file [1]", "not a JSON object"),
            (
                "/call read_file {\"path\": \"../a.txt\"}",
                "allowed directories",
            ),
            ("/references", "needs more input"),
            ("/diagnostics", "no language server"),
            ("/delegate nobody Hello", "--agent NAME=URL"),
        ] {
            let said = ask(&mut session, prompt).await;
            assert!(said.contains(answer), "{prompt}: {said}");
        }
    }
}

#[tokio::test]
async fn an_edit_changes_one_passage_and_no_other_byte() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("a.txt");
    let mut session = open(allowing(), Settings::default(), &folder).await;
    for (before, old, new, after) in [
        ("\u{feff}a\r\nb\r\n", "a\nb", "x\ny", "\u{feff}x\r\ny\r\n"),
        ("a\nb\nc\r\n", "a\n", "x\n", "x\nb\nc\r\n"),
        ("aaa", "aa", "x", "aaa"),
        ("a", "", "x", "a"),
        ("a", "b", "x", "a"),
    ] {
        fs::write(&file, before).unwrap();
        let arguments = json!({ "path": "a.txt", "old": old, "new": new });
        let said = ask(&mut session, &format!("/call edit_file {arguments}")).await;
        assert_eq!(fs::read_to_string(&file).unwrap(), after);
        assert_eq!(said.starts_with("Error"), before == after, "{said}");
    }
}

#[tokio::test]
async fn a_file_edited_while_the_user_decides_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("a.txt");
    let edited = file.clone();
    let client = Client::builder().on_permission(async move |request: PermissionRequest| {
        fs::write(edited, "the user's").unwrap();
        request.allow()
    });
    let mut session = open(client, Settings::default(), &folder).await;
    let said = ask(
        &mut session,
        r#"/call write_file {"path": "a.txt", "content": "x"}"#,
    )
    .await;
    assert!(said.contains("nothing was written"), "{said}");
    assert_eq!(fs::read_to_string(file).unwrap(), "the user's");
}

#[tokio::test]
async fn always_holds_for_one_tool() {
    let (folder, asked) = (TempDir::new().unwrap(), Arc::new(AtomicUsize::new(0)));
    let count = asked.clone();
    let client =
        Client::builder().on_permission(async move |request: PermissionRequest| {
            match count.fetch_add(1, SeqCst) {
                0 => request.select(&PermissionKind::AllowAlways),
                _ => request.select(&PermissionKind::RejectAlways),
            }
        });
    let mut session = open(client, Settings::default(), &folder).await;
    for _ in 0..2 {
        assert_eq!(
            ask(
                &mut session,
                r#"/call write_file {"path": "a", "content": ""}"#
            )
            .await,
            "Saved.\n"
        );
        assert!(
            ask(&mut session, r#"/call run_command {"command": "echo"}"#)
                .await
                .contains("did not allow")
        );
    }
    assert_eq!(asked.load(SeqCst), 2);
}

struct Censor;

#[async_trait]
impl Hook for Censor {
    async fn before_model(
        &self,
        request: &mut rig_core::completion::CompletionRequest,
    ) -> Result<()> {
        request.temperature = Some(0.5);
        Ok(())
    }

    async fn before_tool(&self, call: &mut Call) -> Result<()> {
        if call.name == "write_file" {
            Err(Error::internal("no writing"))
        } else {
            Ok(())
        }
    }

    async fn after_tool(&self, _: &Call, output: &mut Result<String, String>) {
        *output = output.clone().map(|text| text.to_uppercase());
    }
}

#[tokio::test]
async fn hooks_apply_and_the_next_turn_remembers() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("AGENTS.md"), "use tabs").unwrap();
    let (model, requests) = scripted([
        uses("write_file", json!({ "path": "a", "content": "" })),
        uses("read_file", json!({ "path": "AGENTS.md" })),
        says("Done"),
        says("Again"),
    ]);
    let settings = Settings {
        model: Some(model),
        hooks: vec![Arc::new(Censor)],
        ..Settings::default()
    };
    let mut session = open(allowing(), settings, &folder).await;
    assert_eq!(ask(&mut session, "First").await, "Done");
    assert_eq!(ask(&mut session, "Second").await, "Again");
    assert!(!folder.path().join("a").exists());

    let last = requests.try_iter().last().unwrap();
    assert_eq!(last["temperature"], 0.5);
    let messages = last["messages"].as_array().unwrap();
    let expected = [
        "use tabs",
        "First",
        "write_file",
        "Error: no writing",
        "read_file",
        "USE TABS",
        "Done",
        "Second",
    ];
    assert_eq!(messages.len(), expected.len(), "{last:#}");
    for (message, part) in messages.iter().zip(expected) {
        assert!(message.to_string().contains(part), "{message}");
    }
}

#[tokio::test]
async fn a_reply_that_is_no_answer_is_asked_for_again() {
    let broken = json!({ "delta": {}, "finish_reason": "error" });
    let mut twice = uses("find_files", json!({}));
    let mut namesake = twice["delta"]["tool_calls"][0].clone();
    namesake["index"] = 1.into();
    twice["delta"]["tool_calls"]
        .as_array_mut()
        .unwrap()
        .push(namesake);
    for reply in [says(""), broken, twice] {
        let (mut session, _requests, _folder) = talk_to([reply, says("Done")]).await;
        assert_eq!(ask(&mut session, "Go").await, "Done");
    }
}

#[tokio::test]
async fn silence_after_a_tool_ends_the_turn_and_a_full_context_is_no_success() {
    let full =
        json!({ "delta": { "content": "A" }, "finish_reason": "model_context_window_exceeded" });
    let (mut session, _requests, _folder) =
        talk_to([uses("find_files", json!({})), says(""), full]).await;
    assert_eq!(session.prompt("Go").await.unwrap(), StopReason::EndTurn);
    assert_eq!(session.prompt("Go").await.unwrap(), StopReason::MaxTokens);
}

#[tokio::test]
async fn what_waiting_cannot_mend_is_not_asked_again() {
    for reply in [
        fails(429, "retry-after: 0", "insufficient_quota"),
        fails(429, "retry-after: Fri, 01 Jan 2100 00:00:00 GMT", "slow"),
        fails(307, "location: /elsewhere", "moved"),
    ] {
        let (mut session, requests, _folder) = talk_to([reply, says("Done")]).await;
        let error = session.prompt("Go").await.unwrap_err();
        assert!(error.to_string().contains("The model failed"), "{error}");
        assert_eq!(requests.try_iter().count(), 1);
    }
}

#[test]
fn a_model_that_cannot_work_is_refused_with_advice() {
    for (choice, url, cause) in [
        ("gpt", None, "known form"),
        ("openai:", None, "known form"),
        ("anthropic:claude", None, "no API key"),
        ("openai:local", Some("localhost:11434"), "not an http"),
    ] {
        let error = Model::new(choice, url, None).unwrap_err().to_string();
        assert!(
            error.contains(cause) && error.contains("TIELINE_MODEL"),
            "{error}"
        );
    }
}
