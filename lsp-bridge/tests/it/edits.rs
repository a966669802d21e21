use serde_json::{Value, json};
use tieline_lsp_bridge::{Workspace, WorkspaceError};

use crate::fake::{Act, Project, TWO_FILES, eventually, range, sibling};

async fn rename(workspace: &Workspace) -> Result<(), WorkspaceError> {
    workspace
        .apply(&workspace.rename("work", "toil").await?)
        .await
}

/// A server that answers a rename in the `documentChanges` form, followed by `more`.
fn with_steps(files: &[(&str, &str)], more: fn(&Value) -> Vec<Value>) -> Project {
    Project::scripted(files, move |_, method, params, answer| {
        let Some(changes) = answer["changes"]
            .as_object()
            .filter(|_| method == "textDocument/rename")
        else {
            return Act::Answer(answer);
        };
        let steps = changes.iter().map(|(uri, edits)| json!({ "textDocument": { "uri": uri, "version": null }, "edits": edits }));
        Act::Answer(json!({ "documentChanges": steps.chain(more(params)).collect::<Vec<_>>() }))
    })
}

fn insertion(uri: String, version: Option<i32>) -> Value {
    json!({ "textDocument": { "uri": uri, "version": version }, "edits": [{ "range": range(0, 0, 0), "newText": "new\n" }] })
}

#[tokio::test]
async fn both_forms_of_an_edit_change_only_the_names() {
    let files = [
        ("a.toy", "😀 def work\r\nwork"),
        ("b.toy", "\u{feff}é work\r😀 work \n\r\n"),
    ];
    for project in [Project::new(&files), with_steps(&files, |_| Vec::new())] {
        let workspace = project.open();
        let plan = workspace.rename("work", "toil").await.unwrap();
        assert!(
            plan.value
                .diff()
                .starts_with("--- a/a.toy\n+++ b/a.toy\n@@ -1,2 +1,2 @@\n-😀 def work\r\n")
        );
        assert_eq!(project.read("a.toy"), files[0].1);
        workspace.apply(&plan).await.unwrap();
        for (name, content) in files {
            assert_eq!(project.read(name), content.replace("work", "toil"));
        }
        assert_eq!(
            workspace.references("toil").await.unwrap().value.uses.len(),
            3
        );
    }
}

#[tokio::test]
async fn a_rename_is_planned_on_the_text_on_disk() {
    let project = Project::new(TWO_FILES);
    let workspace = project.open();
    workspace.references("work").await.unwrap();
    project.write("a.toy", "keep this\ndef work\n");
    project.write("b.toy", "keep\nwork\n");
    rename(&workspace).await.unwrap();
    assert_eq!(
        [project.read("a.toy"), project.read("b.toy")],
        ["keep this\ndef toil\n", "keep\ntoil\n"]
    );
}

#[tokio::test]
async fn a_file_that_changes_after_the_plan_stops_all_writing() {
    let project = Project::new(TWO_FILES);
    let workspace = project.open();
    let plan = workspace.rename("work", "toil").await.unwrap();
    project.write("b.toy", "play\n");
    assert!(matches!(
        workspace.apply(&plan).await,
        Err(WorkspaceError::Changed { .. })
    ));
    assert_eq!(
        [project.read("a.toy"), project.read("b.toy")],
        [TWO_FILES[0].1, "play\n"]
    );
    assert_eq!(project.root.read_dir().unwrap().count(), 2);
}

#[tokio::test]
async fn one_bad_step_refuses_the_whole_edit() {
    type Steps = fn(&Value) -> Vec<Value>;
    let cases: [(Steps, &str); 5] = [
        (
            |params| vec![json!({ "kind": "create", "uri": sibling(params, "../out.toy") })],
            "outside the project",
        ),
        (
            |params| vec![json!({ "kind": "create", "uri": sibling(params, "b.toy") })],
            "already exists",
        ),
        (
            |params| vec![json!({ "kind": "delete", "uri": sibling(params, ".") })],
            "is a folder",
        ),
        (
            |params| vec![insertion(sibling(params, "absent.toy"), None)],
            "does not exist",
        ),
        (
            |params| vec![insertion(sibling(params, "a.toy"), Some(99))],
            "changed after",
        ),
    ];
    for (more, cause) in cases {
        let project = with_steps(TWO_FILES, more);
        let error = rename(&project.open()).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(project.read("a.toy"), TWO_FILES[0].1);
    }
}

#[tokio::test]
async fn a_file_that_is_not_utf8_is_read_but_never_written() {
    let project = Project::new(TWO_FILES);
    project.write("b.toy", b"caf\xe9 work\n");
    let workspace = project.open();
    assert_eq!(
        workspace.references("work").await.unwrap().value.uses.len(),
        2
    );
    assert!(
        rename(&workspace)
            .await
            .unwrap_err()
            .to_string()
            .contains("b.toy is not UTF-8")
    );
    assert!(matches!(
        workspace.rename("work", "two words").await,
        Err(WorkspaceError::Invalid { .. })
    ));
}

#[tokio::test]
async fn files_are_created_moved_and_deleted() {
    let project = with_steps(&[TWO_FILES, &[("old.toy", "")]].concat(), |params| {
        vec![
            json!({ "kind": "rename", "oldUri": sibling(params, "b.toy"), "newUri": sibling(params, "sub/c.toy") }),
            json!({ "kind": "create", "uri": sibling(params, "d.toy") }),
            insertion(sibling(params, "d.toy"), None),
            json!({ "kind": "delete", "uri": sibling(params, "old.toy") }),
        ]
    });
    rename(&project.open()).await.unwrap();
    assert_eq!(
        [project.read("sub/c.toy"), project.read("d.toy")],
        ["toil\n", "new\n"]
    );
    assert!(!project.root.join("b.toy").exists() && !project.root.join("old.toy").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn modes_and_links_survive_and_no_link_leads_a_write_outside() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let project = Project::new(TWO_FILES);
    let [file, alias, out] = ["b.toy", "alias.toy", "out.toy"].map(|name| project.root.join(name));
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o751)).unwrap();
    symlink("b.toy", &alias).unwrap();
    project.write("../outside.toy", "work");
    symlink("../outside.toy", &out).unwrap();
    assert!(matches!(
        rename(&project.open()).await,
        Err(WorkspaceError::OutsideRoot { .. })
    ));
    assert_eq!(
        [project.read("out.toy"), project.read("b.toy")],
        ["work", "work\n"]
    );

    std::fs::remove_file(out).unwrap();
    rename(&project.open()).await.unwrap();
    assert_eq!(
        (project.read("alias.toy"), alias.is_symlink()),
        ("toil\n".into(), true)
    );
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o751);
}

#[tokio::test]
async fn code_actions_apply_as_edits_resolved_edits_and_commands() {
    let project = Project::scripted(
        &[("a.toy", "fine\r\nBAD\r\n")],
        |link, method, params, answer| {
            let edit = |uri: &Value| json!({ "documentChanges": [insertion(uri.as_str().unwrap().into(), None)] });
            let uri = &params["textDocument"]["uri"];
            Act::Answer(match method {
                "textDocument/codeAction"
                    if params["context"]["diagnostics"][0]["message"] == "bad" =>
                {
                    json!([
                        { "title": "Fix", "kind": "quickfix", "edit": edit(uri), "command": { "title": "", "command": "after" } },
                        { "title": "Fix", "data": uri },
                        { "title": "Run", "command": "fix", "arguments": [uri] },
                        { "title": "Off", "disabled": { "reason": "no" } },
                    ])
                }
                "codeAction/resolve" => json!({ "title": "Fix", "edit": edit(&params["data"]) }),
                "workspace/executeCommand" => {
                    link.send(json!({ "id": "e", "method": "workspace/applyEdit", "params": { "edit": edit(&params["arguments"][0]) } }));
                    Value::Null
                }
                _ => answer,
            })
        },
    );
    let workspace = project.open();
    assert!(
        workspace
            .code_actions("a.toy", 1)
            .await
            .unwrap()
            .value
            .is_empty()
    );
    let actions = workspace.code_actions("a.toy", 2).await.unwrap().value;
    assert_eq!(
        actions
            .iter()
            .map(|action| &action.title)
            .collect::<Vec<_>>(),
        ["Fix", "Fix (2)", "Run"]
    );
    for (line, action) in (2..).zip(actions) {
        let plan = workspace
            .code_action("a.toy", line, &action.title)
            .await
            .unwrap();
        assert_eq!(plan.value.withheld().is_some(), action.title == "Fix");
        workspace.apply(&plan).await.unwrap();
    }
    assert_eq!(
        project.read("a.toy"),
        "new\r\nnew\r\nnew\r\nfine\r\nBAD\r\n"
    );
}

#[tokio::test]
async fn formatting_is_an_edit_like_any_other() {
    let project = Project::scripted(
        &[("a.toy", "a  b\r\n")],
        |_, method, _, answer| match method {
            "textDocument/formatting" => {
                Act::Answer(json!([{ "range": range(0, 1, 3), "newText": "\n" }]))
            }
            _ => Act::Answer(answer),
        },
    );
    let workspace = project.open();
    workspace
        .apply(&workspace.format("a.toy").await.unwrap())
        .await
        .unwrap();
    assert_eq!(project.read("a.toy"), "a\r\nb\r\n");
}

#[tokio::test]
async fn after_a_dropped_command_edits_are_declined_again() {
    let project = Project::scripted(TWO_FILES, |link, method, _, answer| match method {
        "textDocument/codeAction" => Act::Answer(json!([{ "title": "Run", "command": "fix" }])),
        "workspace/executeCommand" => Act::Ignore,
        "textDocument/hover" => {
            let params = json!({ "edit": {} });
            link.send(json!({ "id": "e", "method": "workspace/applyEdit", "params": params }));
            Act::Answer(answer)
        }
        _ => Act::Answer(answer),
    });
    let workspace = project.open();
    tokio::select! {
        _ = workspace.code_action("a.toy", 1, "Run") => panic!("it has no answer"),
        () = eventually(|| !project.received("workspace/executeCommand").is_empty()) => {}
    }
    workspace.hover("work").await.unwrap();
    let reply = || project.log().into_iter().find(|it| it["id"] == "e");
    eventually(|| reply().is_some()).await;
    assert_eq!(reply().unwrap()["result"]["applied"], false);
}
