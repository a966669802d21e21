//! A model server that gives prepared replies, and keeps the requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::{Value, json};
use tempfile::TempDir;
use tieline_acp::client::Session;
use tieline_examples::agent::{Model, Settings};

use crate::agent::{allowing, open};

pub(crate) fn says(text: &str) -> Value {
    json!({ "delta": { "content": text }, "finish_reason": "stop" })
}

pub(crate) fn uses(tool: &str, arguments: Value) -> Value {
    let function = json!({ "name": tool, "arguments": arguments.to_string() });
    json!({ "delta": { "tool_calls": [{ "index": 0, "id": "call_0", "function": function }] }, "finish_reason": "tool_calls" })
}

/// An HTTP error, with one header.
pub(crate) fn fails(status: u16, header: &str, code: &str) -> Value {
    json!({ "status": status, "header": header, "error": { "message": "scripted", "code": code } })
}

/// A session with a model that gives these replies, the model's requests, and the folder.
pub(crate) async fn talk_to(
    replies: impl IntoIterator<Item = Value>,
) -> (Session, mpsc::Receiver<Value>, TempDir) {
    let (folder, (model, requests)) = (TempDir::new().unwrap(), scripted(replies));
    let settings = Settings {
        model: Some(model),
        ..Settings::default()
    };
    (open(allowing(), settings, &folder).await, requests, folder)
}

pub(crate) fn scripted(replies: impl IntoIterator<Item = Value>) -> (Model, mpsc::Receiver<Value>) {
    let replies = Vec::from_iter(replies);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (keep, requests) = mpsc::sync_channel(replies.len());
    std::thread::spawn(move || {
        for reply in replies {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head = (&mut stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty());
            let length = head
                .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                .last();
            let request = serde_json::from_reader((&mut stream).take(length.unwrap()));
            _ = keep.send(request.unwrap());
            let response = match reply["header"].as_str() {
                Some(header) => format!(
                    "{} No\r\n{header}\r\nconnection: close\r\n\r\n{reply}",
                    reply["status"]
                ),
                None => {
                    let head = "200 OK\r\ncontent-type: text/event-stream\r\nconnection: close";
                    let chunk = json!({ "choices": [reply] });
                    format!("{head}\r\n\r\ndata: {chunk}\n\ndata: [DONE]\n\n")
                }
            };
            write!(stream.get_mut(), "HTTP/1.1 {response}").unwrap();
        }
    });
    (
        Model::new("openai:scripted", Some(&url), None).unwrap(),
        requests,
    )
}
