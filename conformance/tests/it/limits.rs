//! Each stated limit, from just below and from just above.

use std::io::{self, Write};
use std::time::Duration;

use tieline_conformance::trace::Recorder;
use tieline_conformance::{Checker, Protocol, Selection, Status, Target};

use crate::runs::Shared;

#[test]
fn the_size_of_a_recorded_frame() {
    const LIMIT: usize = 32 << 20;
    for (size, is_recorded) in [(LIMIT, true), (LIMIT + 1, false)] {
        let header = format!("Content-Length: {size}\r\n\r\n");
        for (before, after) in [("", "\r\n{}\n"), (&*header, "Content-Length: 2\r\n\r\n{}")] {
            let frame = format!("{before}[\"{}\"]{after}", "x".repeat(size - 4));
            let (recording, mut passed) = (Shared::default(), Vec::new());
            Recorder::new(recording.clone(), "server")
                .between((io::empty(), &mut passed), (frame.as_bytes(), io::sink()));
            assert!(passed == frame.as_bytes());
            let text = recording.text();
            let tail = &text[text.len().saturating_sub(1000)..];
            assert_eq!(tail.contains(r#""message":{}"#), is_recorded, "{tail}");
            assert_eq!(tail.contains("over 33554432 bytes"), !is_recorded);
        }
    }
}

/// A JSON-RPC server that refuses each request, after `pause` and so many notifications.
fn slow_refuser(pause: Duration, notifications: usize) -> Target {
    Target::streams(move |input, mut output| {
        let input = io::BufReader::new(input);
        let mut notifications = notifications;
        for request in io::BufRead::lines(input).map_while(Result::ok) {
            let id = &request.parse::<serde_json::Value>().unwrap_or_default()["id"];
            let count = std::mem::take(&mut notifications);
            let noise = "{\"jsonrpc\":\"2.0\",\"method\":\"n\"}\n".repeat(count);
            let error = r#"{"code":-32601,"message":"no"}"#;
            std::thread::sleep(pause);
            let answer = format!("{noise}{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{error}}}\n");
            let _ = output.write_all(answer.as_bytes());
        }
    })
}

fn passes(target: Target, timeout: Duration) -> bool {
    const CHECK: &str = "jsonrpc.error.unknown-method";
    let selection = Selection {
        only: vec![CHECK.into()],
        ..Selection::default()
    };
    let checker = Checker::new(Protocol::JsonRpc, target).select(selection);
    let report = checker.timeout(timeout).run();
    report.get(CHECK).unwrap().status == Status::Pass
}

#[test]
fn the_time_for_an_answer() {
    let late = || slow_refuser(Duration::from_millis(500), 0);
    assert!(passes(late(), Duration::from_secs(60)));
    assert!(!passes(late(), Duration::from_millis(50)));
}

#[test]
fn the_frames_of_a_connection() {
    for (frames, is_read) in [(49_990, true), (50_000, false)] {
        let target = slow_refuser(Duration::ZERO, frames);
        assert_eq!(passes(target, Duration::from_secs(120)), is_read);
    }
}
