//! What the schemas do not show about the types.

use serde_json::{from_value, json, to_value};
use tieline_acp::types::*;

#[test]
fn an_unknown_update_is_kept_whole_and_a_malformed_known_one_is_refused() {
    let newer = json!({"sessionUpdate": "future_thing", "n": 1});
    let update: Update = from_value(newer.clone()).unwrap();
    assert!(matches!(update, Update::Unknown(_)));
    assert_eq!(to_value(update).unwrap(), newer);
    assert!(from_value::<Update>(json!({"sessionUpdate": "tool_call"})).is_err());
}

#[test]
fn a_change_has_three_states() {
    let wire = json!({"toolCallId": "t", "title": "new", "content": null});
    let update: ToolCallUpdate = from_value(wire.clone()).unwrap();
    assert_eq!(to_value(&update).unwrap(), wire);

    let mut call = ToolCall::new("t", "old").name("grep").showing("text");
    call.apply(update);
    assert_eq!(call, ToolCall::new("t", "new").name("grep"));
}

#[test]
fn metadata_changes_key_by_key() {
    let meta = |value| from_value::<Object>(value).unwrap();
    let mut usage = Usage::new().meta(meta(json!({"a": 1, "b": 2})));
    usage.merge(Usage::new().meta(meta(json!({"b": null, "c": 3}))));
    assert_eq!(usage.meta, Change::Set(meta(json!({"a": 1, "c": 3}))));
}

#[test]
fn a_bad_mcp_server_fails_the_setup() {
    assert!(from_value::<Setup>(json!({"cwd": "/w", "mcpServers": [{"name": "x"}]})).is_err());
    let setup: Setup = from_value(json!({"cwd": "/w", "mcpServers": null})).unwrap();
    assert_eq!(setup.mcp_servers, Some(vec![]));
}

#[test]
fn debug_shows_no_header_or_variable() {
    let header = NamedValue::new("Authorization", "Bearer hunter2");
    let server = McpServer::Http(RemoteServer::new("x", "https://example.com", [header]));
    assert!(!format!("{server:?}").contains("hunter2"));
    assert!(to_value(server).unwrap().to_string().contains("hunter2"));
}

#[test]
fn a_diff_becomes_a_git_patch() {
    let edit = Diff::new("/w/a.txt", "one\r\n2\r2\n3").old_text("one\r\ntwo\n");
    assert_eq!(
        edit.to_patch(),
        "diff --git /w/a.txt /w/a.txt\n--- /w/a.txt\n+++ /w/a.txt\n\
         @@ -1,2 +1,3 @@\n one\r\n-two\n+2\r2\n+3\n\\ No newline at end of file\n"
    );
    let path = r#""/w/\303\251\n\"""#;
    assert_eq!(
        Diff::new("/w/é\n\"", "x\n").to_patch(),
        format!(
            "diff --git {path} {path}\nnew file mode 100644\n--- /dev/null\n+++ {path}\n\
             @@ -0,0 +1 @@\n+x\n"
        )
    );
}
