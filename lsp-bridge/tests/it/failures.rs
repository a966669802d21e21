use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;
use tieline_lsp_bridge::{Config, Phase, ServerConfig, State, Target, WorkspaceError};

use crate::fake::{Act, Project, TWO_FILES};

/// A server that does `act` on its first `times` requests for references.
fn failing(times: u32, act: fn() -> Act) -> Project {
    let asked = AtomicU32::new(0);
    Project::scripted(TWO_FILES, move |_, method, _, answer| match method {
        "textDocument/references" if asked.fetch_add(1, SeqCst) < times => act(),
        _ => Act::Answer(answer),
    })
}

#[tokio::test]
async fn a_missing_server_says_how_to_install_it() {
    let project = Project::new(&[("a.toy", "def work"), ("b.zig", ""), ("c.txt", "")]);
    let absent = ServerConfig::command("zls", ["tieline-absent-server"])
        .extensions(["zig"])
        .install("get zls");
    let alone = project.open_with(Config::empty().server(absent.clone()));
    for error in [
        alone.outline("b.zig").await.unwrap_err(),
        alone.references("work").await.unwrap_err(),
    ] {
        assert!(
            matches!(&error, WorkspaceError::NoServer { advice, .. } if advice.contains("get zls")),
            "{error}"
        );
    }
    assert!(matches!(
        alone.outline("c.txt").await,
        Err(WorkspaceError::NoServer { .. })
    ));
    assert!(matches!(alone.status().await[0].phase, Phase::Missing(_)));

    let mixed = project.open_with(Config::empty().server(absent).server(project.server()));
    assert_eq!(
        mixed.references("work").await.unwrap().state,
        State::Complete
    );
    assert!(
        mixed
            .find_symbol("work")
            .await
            .unwrap()
            .state
            .to_string()
            .contains("get zls")
    );
    assert!(
        mixed
            .references("absent")
            .await
            .unwrap_err()
            .to_string()
            .contains("get zls")
    );
}

#[tokio::test]
async fn a_missing_capability_is_named_without_asking() {
    let project = Project::new(TWO_FILES);
    let error = project.open().implementations("work").await.unwrap_err();
    assert!(
        matches!(&error, WorkspaceError::Unsupported { method, .. } if method == "textDocument/implementation")
    );
    assert!(project.received("textDocument/implementation").is_empty());
}

#[tokio::test]
async fn a_hung_server_times_out_and_is_replaced() {
    let project = failing(2, || Act::Ignore);
    let workspace = project.open_with(
        Config::empty()
            .server(project.server())
            .request_timeout(Duration::from_secs(3)),
    );
    let target = Target::new("work").file("a.toy");
    for _ in 0..2 {
        assert!(matches!(
            workspace.references(target.clone()).await,
            Err(WorkspaceError::Timeout { .. })
        ));
    }
    assert_eq!(
        workspace.references(target).await.unwrap().value.uses.len(),
        2
    );
    assert_eq!(project.received("initialize").len(), 2);
}

#[tokio::test]
async fn one_crash_is_recovered_from_and_content_modified_is_retried() {
    for project in [failing(1, || Act::Crash), failing(2, || Act::Fail(-32801))] {
        let answer = project.open().references("work").await.unwrap();
        assert_eq!(
            (answer.value.uses.len(), answer.state),
            (2, State::Complete)
        );
    }
}

#[tokio::test]
async fn repeated_crashes_are_an_error_and_back_off() {
    let project = failing(u32::MAX, || Act::Crash);
    let workspace = project.open();
    for _ in 0..10 {
        assert!(matches!(
            workspace.references("work").await,
            Err(WorkspaceError::Crashed { .. })
        ));
    }
    assert!(project.received("initialize").len() < 10);
    assert!(matches!(
        workspace.status().await[0].phase,
        Phase::Crashed(_)
    ));
}

#[tokio::test]
async fn a_wrapper_whose_worker_died_is_restarted() {
    let dead = Arc::new(AtomicBool::new(false));
    let (worker_dead, cache_is_stale) = (dead.clone(), AtomicBool::new(false));
    // Like typescript-language-server, it keeps an outline for as long as a version stands.
    let project = Project::scripted(TWO_FILES, move |_, method, _, answer| {
        worker_dead.fetch_and(method != "initialize", SeqCst);
        let is_dead = worker_dead.load(SeqCst);
        let is_cached = method == "textDocument/documentSymbol" && !cache_is_stale.load(SeqCst);
        if method == "textDocument/didChange" || !is_dead {
            cache_is_stale.store(is_dead, SeqCst);
        }
        Act::Answer(if is_dead && !is_cached {
            json!([])
        } else {
            answer
        })
    });
    let workspace = project.open();
    for target in [
        Target::new("work"),
        Target::new("work").file("a.toy"),
        Target::new("work").file("b.toy").line(1),
        Target::new("work"),
    ] {
        let answer = workspace.references(target).await.unwrap();
        assert_eq!(
            (answer.value.uses.len(), answer.state),
            (2, State::Complete)
        );
        workspace.outline("a.toy").await.unwrap();
        dead.store(true, SeqCst);
    }
}

#[tokio::test]
async fn a_server_that_has_only_ever_said_nothing_is_not_believed() {
    let project = Project::scripted(TWO_FILES, |_, method, _, answer| {
        Act::Answer(if method == "initialize" {
            answer
        } else {
            json!(null)
        })
    });
    let workspace = project.open();
    let target = Target::new("work").file("b.toy");
    assert!(
        !workspace
            .find_symbol("work")
            .await
            .unwrap()
            .state
            .is_complete()
    );
    assert!(
        !workspace
            .references(target.clone())
            .await
            .unwrap()
            .state
            .is_complete()
    );
    assert!(workspace.rename(target, "toil").await.is_err());
}

#[tokio::test]
async fn a_malformed_answer_is_an_error() {
    let project = failing(1, || Act::Answer(json!([{ "uri": 7 }])));
    assert!(matches!(
        project.open().references("work").await,
        Err(WorkspaceError::Failed { .. })
    ));
}

#[tokio::test]
async fn a_workspaces_error_converts_to_the_engines() {
    let project = Project::new(TWO_FILES);
    let error = project.open().hover("absent").await.unwrap_err();
    let error = tieline_lsp_bridge::Error::from(error);
    assert!(error.code() == -32602 && error.message().contains("`absent`"));
}
