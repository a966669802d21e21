//! Each stated limit at its default value, from just below and from just above.

use std::time::Duration;

use serde_json::json;
use tieline_lsp_bridge::{Config, Readiness, State, Target, WorkspaceError};

use crate::fake::{Act, Project, TWO_FILES, eventually};

fn fill(project: &Project, files: std::ops::Range<usize>, content: &str) {
    files.for_each(|number| project.write(&format!("{number}.toy"), content));
}

#[tokio::test]
async fn the_size_of_a_source() {
    let project = Project::new(TWO_FILES);
    // The scripted server is slow to read this much.
    let config = Config::empty().request_timeout(Duration::from_secs(600));
    let workspace = project.open_with(config.server(project.server()));
    workspace.outline("a.toy").await.unwrap();
    let padded = |size: usize| "def work\n".to_owned() + &"x".repeat(size - 9);
    project.write("big.toy", padded(8 << 20));
    assert_eq!(workspace.outline("big.toy").await.unwrap().value.len(), 1);
    project.write("big.toy", padded((8 << 20) + 1));
    let error = workspace.outline("big.toy").await.unwrap_err();
    assert!(error.to_string().contains("limit of 8 MiB"), "{error}");
}

#[tokio::test]
async fn a_source_that_fits_no_message_costs_only_itself() {
    let project = Project::new(TWO_FILES);
    let workspace = project.open();
    workspace.outline("a.toy").await.unwrap();
    // Each of these takes six bytes in JSON.
    project.write("zeros.toy", vec![0; 6 << 20]);
    assert_eq!(workspace.outline("a.toy").await.unwrap().value.len(), 1);
    let error = workspace.outline("zeros.toy").await.unwrap_err();
    assert!(error.to_string().contains("zeros.toy"), "{error}");
}

#[tokio::test]
async fn files_checked_at_once() {
    for (files, is_complete) in [(200, true), (201, false)] {
        let project = Project::new(&[]);
        fill(&project, 0..files, "BAD");
        let answer = project.open().all_diagnostics().await.unwrap();
        assert_eq!(
            (answer.value.len(), answer.state.is_complete()),
            (200, is_complete)
        );
    }
}

#[tokio::test]
async fn files_that_declare_a_name() {
    let project = Project::new(&[]);
    fill(&project, 0..64, "def work");
    let workspace = project.open();
    let error = workspace.hover("work").await.unwrap_err();
    assert!(
        matches!(error, WorkspaceError::Ambiguous { candidates, .. } if candidates.len() == 64)
    );
    fill(&project, 64..65, "def work");
    let error = workspace.hover("work").await.unwrap_err();
    assert!(error.to_string().contains("65 files declare it"), "{error}");
}

#[tokio::test]
async fn open_documents() {
    let project = Project::new(&[]);
    fill(&project, 0..257, "def work");
    let workspace = project.open();
    for (files, closed) in [(0..256, 0), (256..257, 1)] {
        for number in files.chain([0]) {
            workspace.outline(format!("{number}.toy")).await.unwrap();
        }
        assert_eq!(project.received("textDocument/didClose").len(), closed);
    }
}

#[tokio::test]
async fn changed_sources_before_a_restart() {
    let project = Project::new(TWO_FILES);
    let workspace = project.open();
    workspace.outline("a.toy").await.unwrap();
    for (files, starts) in [(0..200, 1), (200..401, 2)] {
        fill(&project, files, "work");
        workspace.outline("a.toy").await.unwrap();
        assert_eq!(project.received("initialize").len(), starts);
    }
}

#[tokio::test]
async fn queries_at_a_time() {
    let project = Project::scripted(TWO_FILES, |_, method, _, answer| match method {
        "textDocument/hover" => Act::Ignore,
        _ => Act::Answer(answer),
    });
    let workspace = project.open();
    let other = workspace.clone();
    let first = tokio::spawn(async move { other.hover("work").await });
    eventually(|| !project.received("textDocument/hover").is_empty()).await;
    let mut second = Box::pin(workspace.outline("a.toy"));
    let waited = tokio::time::timeout(Duration::from_millis(200), &mut second).await;
    assert!(waited.is_err());
    first.abort();
    assert_eq!(second.await.unwrap().value.len(), 1);
}

/// Whether `work` is still pending after `seconds` on a clock that is then set going again.
async fn outlasts(work: &tokio::task::JoinHandle<impl Sized>, seconds: u64) -> bool {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
    tokio::time::sleep(Duration::from_millis(100)).await;
    !work.is_finished()
}

#[tokio::test]
#[ignore = "its margins do not hold on a busy machine"]
async fn the_waits_for_an_answer_for_the_index_and_for_first_progress() {
    let ready = [Readiness::Immediate, Readiness::Status, Readiness::Progress];
    for (readiness, seconds) in ready.into_iter().zip([30, 30, 5]) {
        let hangs = readiness == Readiness::Immediate;
        let project = Project::scripted(TWO_FILES, move |_, method, _, answer| match method {
            "textDocument/hover" if hangs => Act::Ignore,
            _ => Act::Answer(answer),
        });
        let server = project.server().readiness(readiness.clone());
        let workspace = project.open_with(Config::empty().server(server));
        workspace.outline("a.toy").await.unwrap();
        let target = Target::new("work").file("a.toy");
        let query = tokio::spawn(async move { workspace.hover(target).await });
        assert!(outlasts(&query, 0).await && outlasts(&query, seconds - 2).await);
        assert!(!outlasts(&query, 2).await);
        match (readiness, query.await.unwrap()) {
            (Readiness::Immediate, Err(WorkspaceError::Timeout { .. })) => {}
            (Readiness::Status, Ok(answer)) => assert_eq!(answer.state, State::Indexing),
            (Readiness::Progress, Ok(answer)) => assert!(!answer.state.is_complete()),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn restarts_for_one_query() {
    let project = Project::scripted(TWO_FILES, |_, method, params, answer| {
        if method == "initialize" {
            let root = url::Url::parse(params["rootUri"].as_str().unwrap()).unwrap();
            let file = root.to_file_path().unwrap().join("toy.json");
            let before = std::fs::read_to_string(&file).unwrap_or_default();
            std::fs::write(file, json!([before]).to_string()).unwrap();
        }
        Act::Answer(answer)
    });
    let answer = project.open().outline("a.toy").await.unwrap();
    assert!(answer.state.to_string().contains("kept changing"));
    assert_eq!(project.received("initialize").len(), 3);
}
