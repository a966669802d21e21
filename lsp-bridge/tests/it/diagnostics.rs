use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tieline_lsp_bridge::{Answer, Config, Diagnostic, State};

use crate::fake::{Act, Link, Project, TWO_FILES, range};

const PUBLISH: &str = "textDocument/publishDiagnostics";

/// A server without pull, which calls `push` with the right report for each new text.
fn pushing(files: &[(&str, &str)], push: impl Fn(&Link, Value) + Send + Sync + 'static) -> Project {
    Project::scripted(files, move |link, method, _, mut answer| {
        match method {
            "initialize" => answer["capabilities"]["diagnosticProvider"] = Value::Null,
            "textDocument/didOpen" | "textDocument/didChange" => push(link, answer.take()),
            _ => {}
        }
        Act::Answer(answer)
    })
}

fn lines(answer: Answer<Vec<Diagnostic>>) -> (Vec<u32>, State) {
    (
        answer
            .value
            .iter()
            .map(|problem| problem.location.line)
            .collect(),
        answer.state,
    )
}

#[tokio::test]
async fn versions_only_rise_and_answers_follow_the_latest_text() {
    for project in [
        Project::new(TWO_FILES),
        pushing(TWO_FILES, |link, report| link.notify(PUBLISH, report)),
    ] {
        let workspace = project.open();
        for round in 1..=3 {
            project.write("a.toy", format!("{}def work BAD\n", "\n".repeat(round)));
            let line = match round {
                1 => {
                    workspace.outline("a.toy").await.unwrap().value[0]
                        .location
                        .line
                }
                2 => {
                    workspace.definition("work").await.unwrap().value[0]
                        .location
                        .line
                }
                _ => {
                    workspace.find_symbol("work").await.unwrap().value[0]
                        .location
                        .line
                }
            };
            assert_eq!(line as usize, round + 1);
            assert_eq!(
                lines(workspace.diagnostics("a.toy").await.unwrap()),
                (vec![line], State::Complete)
            );
        }
        let versions: Vec<_> = project
            .log()
            .iter()
            .filter_map(|message| message["params"]["textDocument"]["version"].as_i64())
            .collect();
        assert!(
            versions.len() >= 3 && versions.is_sorted_by(|a, b| a < b),
            "{versions:?}"
        );
    }
}

#[tokio::test]
async fn a_first_empty_push_is_not_the_answer() {
    let project = pushing(&[("a.toy", "BAD")], |link, mut report| {
        report["version"].take();
        link.notify(PUBLISH, json!({ "uri": report["uri"], "diagnostics": [] }));
        link.notify(PUBLISH, report);
    });
    let workspace = project.open();
    assert_eq!(
        lines(workspace.diagnostics("a.toy").await.unwrap()),
        (vec![1], State::Complete)
    );
    project.write("a.toy", "fine");
    assert!(
        matches!(lines(workspace.diagnostics("a.toy").await.unwrap()), (lines, State::Unconfirmed(_)) if lines.is_empty())
    );
}

#[tokio::test]
async fn silence_and_old_versions_are_not_clean() {
    let stale = |link: &Link, report: Value| {
        link.notify(
            PUBLISH,
            json!({ "uri": report["uri"], "version": 0, "diagnostics": [] }),
        )
    };
    for project in [pushing(TWO_FILES, |_, _| {}), pushing(TWO_FILES, stale)] {
        let workspace = project.open_with(
            Config::empty()
                .server(project.server())
                .index_timeout(Duration::from_secs(1)),
        );
        assert!(matches!(
            workspace.diagnostics("a.toy").await.unwrap().state,
            State::Unconfirmed(_)
        ));
    }
}

#[tokio::test]
async fn a_change_elsewhere_makes_the_server_look_again() {
    // Here an error in `b` shows only in `a`, and only when `a` is sent.
    let broken = Mutex::new(false);
    let project = pushing(TWO_FILES, move |link, mut report| {
        if report["uri"].as_str().unwrap().ends_with("b.toy") {
            *broken.lock() = report["diagnostics"] != json!([]);
        } else if *broken.lock() {
            report["diagnostics"] = json!([{ "range": range(1, 0, 4), "message": "b is broken" }]);
        }
        link.notify(PUBLISH, report);
    });
    let workspace = project.open();
    assert_eq!(
        lines(workspace.diagnostics("a.toy").await.unwrap()),
        (vec![], State::Complete)
    );
    project.write("b.toy", "BAD");
    assert_eq!(
        lines(workspace.diagnostics("a.toy").await.unwrap()),
        (vec![2], State::Complete)
    );
}

#[tokio::test]
async fn the_whole_project_is_checked_or_said_not_to_be() {
    let project = Project::new(&[("a.toy", "BAD"), ("b.toy", "\nBAD")]);
    assert_eq!(
        lines(project.open().all_diagnostics().await.unwrap()),
        (vec![1, 2], State::Complete)
    );
    (0..200).for_each(|n| project.write(&format!("{n}.toy"), ""));
    let state = project.open().all_diagnostics().await.unwrap().state;
    assert!(
        state.to_string().contains("200 latest changed of 202"),
        "{state}"
    );
}

#[tokio::test]
async fn a_save_has_its_text_if_the_server_asks_for_that() {
    for includes in [true, false] {
        let project = Project::scripted(&[("a.toy", "def a")], move |_, method, _, mut answer| {
            if method == "initialize" {
                let sync =
                    json!({ "openClose": true, "change": 1, "save": { "includeText": includes } });
                answer["capabilities"]["textDocumentSync"] = sync;
            }
            Act::Answer(answer)
        });
        let workspace = project.open();
        workspace.outline("a.toy").await.unwrap();
        project.write("a.toy", "def b");
        workspace.outline("a.toy").await.unwrap();
        let saved = &project.received("textDocument/didSave")[0]["params"];
        assert_eq!(saved["text"], json!(includes.then_some("def b")));
    }
}
