//! The `tieline` command, run as a user runs it.

use std::process::Command;

use serde_json::Value;
use tieline_conformance::{Protocol, Stage};

const TIELINE: &str = env!("CARGO_BIN_EXE_tieline");

/// The exit code, the output and the errors. In `line`, `@` is the stage: a URL, or else a command.
fn tieline(stage: &Stage, line: &str) -> (i32, String, String) {
    let relay = [
        TIELINE.to_owned(),
        "relay".to_owned(),
        stage
            .address()
            .map(|address| address.to_string())
            .unwrap_or_default(),
    ];
    let mut command = Command::new(TIELINE);
    for (index, word) in line.split(' ').enumerate() {
        match word {
            "@" if line.split(' ').take(index).any(|word| word == "--") => command.args(&relay),
            "@" => command.arg(stage.url().unwrap()),
            "tieline" => command.arg(TIELINE),
            word => command.arg(word),
        };
    }
    let home = tempfile::tempdir().unwrap();
    let output = command.env("XDG_STATE_HOME", home.path()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn succeeds(stage: &Stage, line: &str) -> String {
    let (code, output, errors) = tieline(stage, line);
    assert_eq!(code, 0, "{line}: {output}{errors}");
    output
}

#[test]
fn check_reports_in_each_format() {
    let stage = Stage::start(Protocol::Mcp).unwrap();
    let check = |format| {
        succeeds(
            &stage,
            &format!("check mcp --revision 2025-11-25 --skip jsonrpc --format {format} -- @"),
        )
    };
    let report: Value = check("json").parse().unwrap();
    let ping = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["id"] == "mcp.ping.answered")
        .unwrap();
    assert_eq!(
        (&ping["level"], &ping["status"]),
        (&"MUST".into(), &"pass".into())
    );
    assert!(
        check("junit")
            .contains("<testcase classname=\"mcp.ping\" name=\"mcp.ping.answered\"></testcase>")
    );
    assert!(check("html").contains("<title>MCP: tieline-stage"));
    assert!(check("text").contains(" passed, 0 failed, 0 warned, "));
    assert!(succeeds(&stage, "check acp --list --only acp.cancel").starts_with("acp.cancel."));
}

#[test]
fn what_cannot_be_done_exits_with_2() {
    let stage = Stage::start(Protocol::Mcp).unwrap();
    for line in [
        "check mcp",
        "check mcp -- tieline --version",
        "check mcp @ -H secret",
        "call mcp @",
        "list lsp @",
        "trace show missing.jsonl",
    ] {
        let (code, output, errors) = tieline(&stage, line);
        assert!(
            code == 2 && !format!("{output}{errors}").contains("secret"),
            "{line}: {code} {output}{errors}"
        );
    }
}

#[test]
fn mcp_is_listed_and_called() {
    let stage = Stage::start(Protocol::Mcp).unwrap();
    let listed = succeeds(&stage, "list mcp @");
    assert!(
        listed.contains("  add(a: number, b: number)\n      Adds two numbers\n")
            && listed.contains("  greet(name)\n"),
        "{listed}"
    );
    assert_eq!(
        succeeds(&stage, "list mcp --json -- @")
            .parse::<Value>()
            .unwrap()["tools"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert_eq!(succeeds(&stage, "call mcp @ echo text=12"), "12\n");
    assert_eq!(
        succeeds(&stage, "call mcp echo text=\x1b[2J -- @"),
        "\\u{1b}[2J\n"
    );
    assert_eq!(
        succeeds(&stage, "call mcp --json add {\"a\":1,\"b\":2} -- @")
            .parse::<Value>()
            .unwrap()["structuredContent"]["sum"],
        3.0
    );
    assert_eq!(
        succeeds(&stage, "call mcp @ --prompt greet name=7"),
        "user: Greet 7.\n"
    );
    assert_eq!(
        succeeds(&stage, "call mcp @ --resource stage://people/ada"),
        "ada\n"
    );
    assert_eq!(tieline(&stage, "call mcp @ add a=1").0, 1);
    assert_eq!(tieline(&stage, "call mcp @ missing").0, 1);
}

#[test]
fn acp_is_prompted_and_permission_is_not_assumed() {
    let stage = Stage::start(Protocol::Acp).unwrap();
    assert!(succeeds(&stage, "list acp -- @").starts_with("tieline-stage"));
    let (code, output, errors) = tieline(&stage, "call acp take the tour -- @");
    assert_eq!((code, &*output), (0, "take the tour\n"));
    assert!(errors.contains("Refused: Look for a file"), "{errors}");
    assert!(
        succeeds(&stage, "call acp --json echo -- @").ends_with("{\"stopReason\":\"end_turn\"}\n")
    );
}

#[test]
fn a2a_is_messaged_and_a_task_is_continued() {
    let stage = Stage::start(Protocol::A2a).unwrap();
    assert!(succeeds(&stage, "list a2a @").contains("Skills (1)\n  echo (Echo)"));
    let (code, output, errors) = tieline(&stage, "call a2a @ ask");
    assert_eq!((code, &*output), (0, "What should I echo?\n"));
    let task = errors.trim().rsplit(' ').next().unwrap();
    assert_eq!(
        succeeds(&stage, &format!("call a2a @ --task {task} this")),
        "this\n"
    );
}

#[test]
fn a_client_is_judged() {
    let stage = Stage::start(Protocol::Mcp).unwrap();
    for client in [
        "mcp --client -- tieline call mcp {url} echo text=a",
        "acp --client -- tieline call acp tour -- {command}",
        "a2a --client -- tieline list a2a",
    ] {
        let (code, output, errors) = tieline(&stage, &format!("check {client}"));
        assert!(
            code == 0 && output.contains(" 0 failed, 0 warned"),
            "{output}{errors}"
        );
    }
    assert_eq!(
        tieline(&stage, "check mcp --client -- tieline --version").0,
        2
    );
}

#[test]
fn stdio_is_traced_and_shown() {
    let (stage, folder) = (
        Stage::start(Protocol::Mcp).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let file = folder.path().join("trace.jsonl").display().to_string();
    assert_eq!(
        succeeds(
            &stage,
            &format!("call mcp echo text=hi -- tieline trace -o {file} -- @")
        ),
        "hi\n"
    );
    let shown = succeeds(&stage, &format!("trace show {file}"));
    assert!(
        shown.contains("tieline → tieline-stage  tools/call echo")
            && shown.contains("Failures: 0."),
        "{shown}"
    );
    assert_eq!(
        tieline(
            &stage,
            &format!("trace -o {file} -- tieline no-such-command")
        )
        .0,
        2
    );
}
