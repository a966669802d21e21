//! Recording and showing traffic.

use std::io::{self, Cursor};

use serde_json::{Value, json};
use tieline_conformance::trace::{Recorder, Timeline};
use tieline_conformance::{Protocol, Stage};

use crate::runs::Shared;

/// What the server's side passes on, and the recording.
fn record(bytes: &[u8]) -> (Vec<u8>, Vec<Value>) {
    let (recording, mut passed) = (Shared::default(), Vec::new());
    Recorder::new(recording.clone(), "server")
        .between((io::empty(), &mut passed), (bytes, io::sink()));
    let lines = recording
        .text()
        .lines()
        .map(|line| line.parse::<Value>().unwrap())
        .collect::<Vec<_>>();
    (
        passed,
        lines
            .into_iter()
            .filter(|line| line["kind"] == "message")
            .collect(),
    )
}

fn show(recordings: &[&str]) -> Timeline {
    let mut timeline = Timeline::default();
    recordings
        .iter()
        .for_each(|recording| timeline.read(Cursor::new(recording)).unwrap());
    timeline
}

#[test]
fn bytes_pass_unchanged() {
    let large = format!("{{\"text\":\"{}\"}}\n", "é".repeat(100_000));
    let lines = [
        b"\xEF\xBB\xBF{ \"id\" : 1.50 }\r\n\n\xFFnoise\n",
        large.as_bytes(),
        b"{\"b\":1,\"a\":2}",
    ]
    .concat();
    let (passed, recorded) = record(&lines);
    assert_eq!(passed, lines);
    assert_eq!(
        (
            recorded.len(),
            &recorded[1]["notUtf8"],
            &recorded[3]["message"]
        ),
        (4, &json!(true), &json!({"a": 2, "b": 1}))
    );

    let headed = b"Content-Length: 8\r\n\r\n{\"a\":\n1}Content-Length: 2\r\n\r\n{}";
    let (passed, recorded) = record(headed);
    assert_eq!((&passed[..], recorded.len()), (&headed[..], 2));
}

#[test]
fn credentials_are_passed_on_but_not_recorded() {
    let message = json!({
        "mcpServers": [{"env": [{"name": "KEY", "value": "secret-1"}], "headers": {"X-Custom": "secret-2"}, "args": ["--api-key=secret-3", "--token", "secret-4"]}],
        "access_token": "secret-5", "authentication": {"credentials": "secret-6"},
        "text": "curl -H 'Authorization: Bearer secret-7abc' https://me:secret-8@host/?token=secret-9",
        "progressToken": "kept", "inputSchema": {"properties": {"password": {"type": "string"}}},
    });
    let (passed, recorded) = record(format!("{message}\nAPI_KEY=secret-0\n").as_bytes());
    assert_eq!(
        String::from_utf8(passed)
            .unwrap()
            .matches("secret-")
            .count(),
        10
    );
    assert!(
        !json!(recorded).to_string().contains("secret-"),
        "{recorded:?}"
    );
    let kept = &recorded[0]["message"];
    assert_eq!(
        (&kept["progressToken"], &kept["inputSchema"]),
        (&message["progressToken"], &message["inputSchema"])
    );
    assert_eq!(kept["mcpServers"][0]["env"][0]["name"], "KEY");
}

#[tokio::test(flavor = "multi_thread")]
async fn http_is_recorded_and_a_sound_conversation_breaks_no_rule() {
    let (stage, recording) = (Stage::start(Protocol::Mcp).unwrap(), Shared::default());
    let listener = tieline_http::Listener::bind("127.0.0.1:0").await.unwrap();
    let (url, server) = (
        format!("http://{}/mcp?api_key=secret-in-url", listener.local_addr()),
        stage.url().unwrap().to_owned(),
    );
    let recorder = Recorder::new(recording.clone(), "server");
    tokio::spawn(async move { recorder.proxy(listener, &server).await });
    for revision in ["2026-07-28", "2025-11-25", "2025-11-25"] {
        let builder = tieline_mcp::Client::builder()
            .revision(tieline_mcp::Revision::parse(revision).unwrap())
            .bearer("secret-in-header");
        let client = builder.connect(&url).await.unwrap();
        let echoed = client
            .call_tool("echo", json!({"text": "secret-in-header"}))
            .await
            .unwrap();
        assert_eq!(echoed.text(), "secret-in-header");
        client.close().await;
    }
    assert!(
        !recording.text().contains("secret-in"),
        "{}",
        recording.text()
    );
    let shown = show(&[&recording.text()]).to_text(false, false);
    assert_eq!(shown.matches("result of tools/call").count(), 3, "{shown}");
    assert!(shown.ends_with("Failures: 0. Warnings: 0.\n"), "{shown}");
}

#[test]
fn recordings_share_a_timeline() {
    let line = |time: u64, link, from, message| {
        format!(
            "{}\n",
            json!({"time": time * 1000, "link": link, "from": from, "kind": "message", "message": message})
        )
    };
    let hello =
        |params| json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    let info = |name| json!({"name": name, "version": "1"});
    let editor = line(
        0,
        "a#1",
        "client",
        hello(json!({"protocolVersion": 1, "clientInfo": info("editor")})),
    ) + &line(
        30,
        "a#1",
        "server",
        json!({"jsonrpc": "2.0", "id": 0, "result": {"protocolVersion": 1, "agentInfo": info("agent")}}),
    ) + "{\"time\":";
    let agent = line(
        10,
        "tools#2",
        "client",
        hello(
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info("agent")}),
        ),
    ) + &line(
        20,
        "tools#2",
        "server",
        json!({"id": 0, "error": {"code": 1, "message": "\u{1b}[2J\n<b>"}}),
    );
    let timeline = show(&[
        &editor,
        &format!("\u{FEFF}{}\r\n", agent.replace('\n', "\r\n")),
    ]);
    let expected = "    0.000  editor → agent  initialize
    0.010  agent → tools   initialize
    0.020  agent ← tools   error 1 \\u{1b}[2J\\n<b>  10.0 ms
           FAIL jsonrpc.message.version: `jsonrpc` is null
    0.030  editor ← agent  result of initialize  30.0 ms

Frames: 4. Failures: 1. Warnings: 0.
";
    assert_eq!(timeline.to_text(false, false), expected);
    assert!(timeline.to_html().contains("&lt;b&gt;"));
    let error = Timeline::default()
        .read(Cursor::new("hello\n"))
        .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("line 1 is not part of a recording")
    );
}

#[test]
fn credentials_are_found_in_json_that_a_tree_would_not_hold() {
    let deep = format!(
        "{}{{\"env\":{{\"A\":\"secret-1\"}}}}{}",
        "[".repeat(200),
        "]".repeat(200)
    );
    for message in [
        r#"{"token":"secret-1","token":null}"#,
        r#"{"text":"cut \ud83d {\"token\":\"secret-1\"}","env":{"A":"secret-2"}}"#,
        "\u{FEFF}{\"env\":{\"A\":\"secret-1\"}}",
        r#"{"env":{"A":"secret-1"},"cut":"#,
        r#"{"url":"https://host/?key=a?token=secret-1"}"#,
        r#"{"env":[{"value":"secret-1","name":"A"},{"name":"secret-2"}]}"#,
        &deep,
    ] {
        let recording = Shared::default();
        Recorder::new(recording.clone(), "server")
            .between((io::empty(), io::sink()), (message.as_bytes(), io::sink()));
        let text = recording.text();
        assert!(
            text.contains("[redacted]") && !text.contains("secret-"),
            "{text}"
        );
    }
}

#[test]
fn masking_changes_nothing_but_the_credential() {
    let message = r#"{"z": 1.50, "id":12345678901234567890123, "token": "a", "text":"Basic usage\u00e9", "cmd":"x Bearer abc123 y"}"#;
    let recording = Shared::default();
    Recorder::new(recording.clone(), "server")
        .between((io::empty(), io::sink()), (message.as_bytes(), io::sink()));
    let expected = message
        .replace("\"a\"", "\"[redacted]\"")
        .replace("abc123", "[redacted]");
    assert!(recording.text().contains(&expected), "{}", recording.text());
}

#[test]
fn a_recording_goes_on_after_a_line_that_was_cut_short() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.jsonl");
    std::fs::write(&path, b"{\"time\":1,\"link\":\"\xC3").unwrap();
    let message = &b"{\"jsonrpc\":\"2.0\",\"method\":\"later\"}\n"[..];
    Recorder::open(&path, "server")
        .unwrap()
        .between((io::empty(), io::sink()), (message, io::sink()));
    let mut timeline = Timeline::default();
    timeline.read(&std::fs::read(path).unwrap()[..]).unwrap();
    assert!(timeline.to_text(false, false).contains("later"));
}
