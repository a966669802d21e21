use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;
use tieline_lsp_bridge::{Config, Readiness, State, Target, WorkspaceError};

use crate::fake::{Act, Link, Project, TWO_FILES, eventually, range, shown};

/// A server that begins indexing only when first asked for references, and finds one of three meanwhile.
fn late_indexer(finishes: bool) -> Project {
    let (begun, done) = (AtomicBool::new(false), Arc::new(AtomicBool::new(false)));
    Project::scripted(
        &[("a.toy", "def work\nwork\n"), ("b.toy", "work work\n")],
        move |link, method, _, answer| {
            if method == "initialized" {
                link.progress("begin");
                link.progress("end");
            }
            if method != "textDocument/references" || done.load(SeqCst) {
                return Act::Answer(answer);
            }
            if !begun.swap(true, SeqCst) {
                link.progress("begin");
            }
            if finishes {
                let (link, done) = (link.clone(), done.clone());
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_millis(800));
                    done.store(true, SeqCst);
                    link.progress("end");
                });
            }
            Act::Answer(json!([answer[0], answer[1]]))
        },
    )
}

#[tokio::test]
async fn an_answer_given_while_indexing_is_asked_again() {
    let project = late_indexer(true);
    let workspace =
        project.open_with(Config::empty().server(project.server().readiness(Readiness::Progress)));
    let answer = workspace.references("work").await.unwrap();
    assert_eq!(
        (answer.value.uses.len(), answer.state),
        (3, State::Complete)
    );
}

#[tokio::test]
async fn at_the_deadline_an_answer_is_marked_and_nothing_is_renamed() {
    let project = late_indexer(false);
    let config = Config::empty().server(project.server().readiness(Readiness::Progress));
    let workspace = project.open_with(config.index_timeout(Duration::from_secs(1)));
    let answer = workspace.references("work").await.unwrap();
    assert_eq!(
        (answer.value.uses.len(), answer.state),
        (1, State::Indexing)
    );
    assert!(matches!(
        workspace.references("absent").await,
        Err(WorkspaceError::NotFound {
            state: State::Indexing,
            ..
        })
    ));

    let plan = workspace.rename("work", "toil").await.unwrap();
    assert!(matches!(
        workspace.apply(&plan).await,
        Err(WorkspaceError::Incomplete { .. })
    ));
    assert_eq!(project.read("b.toy"), "work work\n");
}

#[tokio::test]
async fn each_kind_of_readiness_signal_is_awaited() {
    let signals: [(_, fn(&Link)); 3] = [
        (Readiness::Status, |link| {
            link.notify(
                "experimental/serverStatus",
                json!({ "health": "ok", "quiescent": true }),
            )
        }),
        (Readiness::Log("Found".into()), |link| {
            link.notify(
                "window/logMessage",
                json!({ "type": 3, "message": "Found 2" }),
            )
        }),
        (Readiness::Progress, |link| {
            ["begin", "end"]
                .into_iter()
                .for_each(|kind| link.progress(kind))
        }),
    ];
    for (readiness, signal) in signals {
        let ready = Arc::new(AtomicBool::new(false));
        let project = Project::scripted(TWO_FILES, move |link, method, _, answer| {
            if method == "initialized" {
                let (link, ready) = (link.clone(), ready.clone());
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_millis(700));
                    ready.store(true, SeqCst);
                    signal(&link);
                });
            }
            Act::Answer(if ready.load(SeqCst) || method == "initialize" {
                answer
            } else {
                json!([])
            })
        });
        let workspace =
            project.open_with(Config::empty().server(project.server().readiness(readiness)));
        let answer = workspace.references("work").await.unwrap();
        assert_eq!(
            (answer.value.uses.len(), answer.state),
            (2, State::Complete)
        );
    }
}

#[tokio::test]
async fn a_server_that_never_signals_is_unconfirmed() {
    let project = Project::new(TWO_FILES);
    let workspace =
        project.open_with(Config::empty().server(project.server().readiness(Readiness::Progress)));
    assert!(matches!(
        workspace.references("work").await.unwrap().state,
        State::Unconfirmed(_)
    ));
}

#[tokio::test]
async fn locations_are_the_same_in_every_encoding() {
    let (a, b) = ("é漢😀 def work\n", "\u{feff}😀漢é work\r\n😀\r😀 work");
    for encoding in ["utf-8", "utf-16"] {
        let project = Project::scripted(
            &[("a.toy", a), ("b.toy", b)],
            move |_, method, _, mut answer| {
                match method {
                    "initialize" => answer["capabilities"]["positionEncoding"] = encoding.into(),
                    "textDocument/definition" => answer["range"] = range(0, 3, 3),
                    _ => {}
                }
                Act::Answer(answer)
            },
        );
        let workspace = project.open();
        let uses = workspace.references("work").await.unwrap().value.uses;
        assert_eq!(shown(&uses), ["b.toy:1", "b.toy:3"]);
        assert!(
            uses.iter()
                .all(|found| &b[3..][found.span.clone()] == "work")
        );
        // In both encodings, the scripted definition starts inside a character.
        assert_eq!(
            workspace.definition("work").await.unwrap().value[0].body,
            a.trim()
        );
    }
}

#[tokio::test]
async fn an_ambiguous_name_gives_candidates_that_each_select_one() {
    let project = Project::new(&[(
        "a.toy",
        "def Cat\n def feed\ndef Dog\n def feed\ndef feed\ndef x def x\n",
    )]);
    let workspace = project.open();
    for (target, expected) in [
        (Target::new("feed"), vec!["Cat::feed", "Dog::feed", "feed"]),
        (Target::new("x").file("a.toy").line(6), vec!["x#1", "x#2"]),
    ] {
        let Err(WorkspaceError::Ambiguous { candidates, .. }) =
            workspace.rename(target, "eat").await
        else {
            panic!()
        };
        assert_eq!(
            candidates
                .iter()
                .map(|candidate| &candidate.symbol)
                .collect::<Vec<_>>(),
            expected
        );
        for candidate in candidates {
            let target = Target::new(candidate.symbol)
                .file(&candidate.location.file)
                .line(candidate.location.line);
            assert_eq!(
                workspace.definition(target).await.unwrap().value[0].location,
                candidate.location
            );
        }
    }
    assert_eq!(
        workspace.definition("Dog.feed").await.unwrap().value[0]
            .location
            .line,
        4
    );
    assert_eq!(
        workspace.definition("Dog").await.unwrap().value[0].body,
        "def Dog\n def feed"
    );
    assert_eq!(
        workspace.find_symbol("Cat::feed").await.unwrap().value[0]
            .location
            .line,
        2
    );
    let wrong_owner = workspace
        .hover(Target::new("Cow::feed").file("a.toy"))
        .await;
    assert!(matches!(
        wrong_owner,
        Err(WorkspaceError::NotFound {
            state: State::Complete,
            ..
        })
    ));
}

#[tokio::test]
async fn a_name_is_found_where_it_is_only_used() {
    let project = Project::new(&[("a.toy", "def work\n"), ("b.toy", "work\nwork work\n")]);
    let workspace = project.open();
    for target in [
        Target::new("work").file("b.toy"),
        Target::new("work").file("b.toy").line(2),
    ] {
        assert_eq!(
            workspace.definition(target.clone()).await.unwrap().value[0]
                .location
                .to_string(),
            "a.toy:1"
        );
        assert_eq!(
            workspace.hover(target).await.unwrap().value,
            "work\n\nDocs."
        );
    }
    for line in [0, 9] {
        let error = workspace
            .hover(Target::new("work").file("b.toy").line(line))
            .await
            .unwrap_err();
        assert!(error.to_string().contains("has no line"), "{error}");
    }
}

#[tokio::test]
async fn created_changed_and_deleted_files_count_at_once() {
    let project = Project::new(TWO_FILES);
    let workspace = project.open();
    let uses = async || shown(&workspace.references("work").await.unwrap().value.uses);
    assert_eq!(uses().await, ["a.toy:2", "b.toy:1"]);
    project.write("b.toy", "\nwork\n");
    project.write("new/c.toy", "work\n");
    assert_eq!(uses().await, ["a.toy:2", "b.toy:2", "new/c.toy:1"]);
    std::fs::remove_file(project.root.join("b.toy")).unwrap();
    assert_eq!(uses().await, ["a.toy:2", "new/c.toy:1"]);
    assert_eq!(
        project.received("workspace/didChangeWatchedFiles")[1]["params"]["changes"][0]["type"],
        3
    );
}

#[tokio::test]
async fn a_changed_project_file_or_a_mass_change_restarts_the_server() {
    let project = Project::new(TWO_FILES);
    let workspace = project.open();
    workspace.hover("work").await.unwrap();
    project.write("toy.json", "{}");
    workspace.hover("work").await.unwrap();
    assert_eq!(project.received("initialize").len(), 2);
    (0..300).for_each(|n| project.write(&format!("{n}.toy"), "work"));
    assert_eq!(
        workspace.references("work").await.unwrap().value.uses.len(),
        302
    );
    assert_eq!(project.received("initialize").len(), 3);
}

#[cfg(unix)]
#[tokio::test]
async fn links_do_not_break_a_search() {
    use std::os::unix::fs::symlink;

    let project = Project::new(TWO_FILES);
    project.write("../outside.toy", "def workaround\n");
    for (target, link) in [
        ("nowhere", "dangling.toy"),
        ("../outside.toy", "out.toy"),
        (".", "cycle"),
        ("a.toy", "alias.toy"),
    ] {
        symlink(target, project.root.join(link)).unwrap();
    }
    let linked_root = project.root.with_file_name("link");
    symlink(&project.root, &linked_root).unwrap();
    let workspace = tieline_lsp_bridge::Workspace::with_config(
        linked_root,
        Config::empty().server(project.server()),
    )
    .unwrap();

    let found = workspace.find_symbol("work").await.unwrap().value;
    assert_eq!(
        found
            .iter()
            .map(|symbol| symbol.location.to_string())
            .collect::<Vec<_>>(),
        ["a.toy:1"]
    );
    assert_eq!(
        shown(&workspace.references("work").await.unwrap().value.uses),
        ["a.toy:2", "b.toy:1"]
    );
    assert!(matches!(
        workspace.outline("out.toy").await,
        Err(WorkspaceError::OutsideRoot { .. })
    ));
}

#[tokio::test]
async fn a_search_costs_the_same_however_many_files_there_are() {
    let mut messages = Vec::new();
    for files in [20, 2000] {
        let project = Project::new(&[]);
        (0..files).for_each(|n| project.write(&format!("{n}.toy"), format!("def f{n}x\n")));
        let workspace = project.open();
        assert_eq!(workspace.find_symbol("f17x").await.unwrap().value.len(), 1);
        assert_eq!(workspace.definition("f17x").await.unwrap().value.len(), 1);
        messages.push(project.log().len());
    }
    assert_eq!(messages[0], messages[1]);
}

#[tokio::test]
async fn a_dropped_query_is_cancelled_at_the_server() {
    let project = Project::scripted(TWO_FILES, |_, method, _, answer| match method {
        "workspace/symbol" => Act::Ignore,
        _ => Act::Answer(answer),
    });
    let workspace = project.open();
    tokio::select! {
        _ = workspace.find_symbol("work") => panic!("nothing answers"),
        () = eventually(|| !project.received("workspace/symbol").is_empty()) => {}
    }
    eventually(|| !project.received("$/cancelRequest").is_empty()).await;
    assert_eq!(
        project.received("$/cancelRequest")[0]["params"]["id"],
        project.received("workspace/symbol")[0]["id"]
    );
    assert_eq!(workspace.outline("a.toy").await.unwrap().value.len(), 1);
}

#[tokio::test]
async fn files_go_to_the_server_for_their_language() {
    let project = Project::new(&[
        ("a.toy", "def work\ndef both\n"),
        ("b.other", "def rest\ndef both\n"),
    ]);
    let other = Project::scripted(&[], |_, _, _, answer| Act::Answer(answer));
    let address = format!("127.0.0.1:{}", other.port);
    let second = tieline_lsp_bridge::ServerConfig::tcp("other", address)
        .extensions(["other"])
        .readiness(Readiness::Immediate);
    let workspace = project.open_with(Config::empty().server(project.server()).server(second));
    assert_eq!(
        workspace.definition("rest").await.unwrap().value[0]
            .location
            .to_string(),
        "b.other:1"
    );
    assert_eq!(
        workspace.definition("work").await.unwrap().value[0]
            .location
            .to_string(),
        "a.toy:1"
    );
    assert!(matches!(
        workspace.hover("both").await,
        Err(WorkspaceError::Ambiguous { .. })
    ));
    assert_eq!(other.received("textDocument/didOpen").len(), 1);
}

#[tokio::test]
async fn completion_is_asked_after_the_given_text() {
    let project = Project::scripted(
        &[("a.toy", "😀 cat.fe end")],
        |_, method, params, answer| match method {
            "textDocument/completion" if params["position"]["character"] == 9 => {
                Act::Answer(json!([
                    { "label": "fetch", "sortText": "2" },
                    { "label": "feed()", "sortText": "1", "insertText": "feed", "kind": 2 },
                ]))
            }
            _ => Act::Answer(answer),
        },
    );
    let offered = project
        .open()
        .completion("a.toy", 1, "cat.fe")
        .await
        .unwrap()
        .value;
    assert_eq!(
        (
            &*offered[0].text,
            offered[0].kind.as_deref(),
            &*offered[1].text
        ),
        ("feed", Some("method"), "fetch")
    );
}
