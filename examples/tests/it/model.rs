//! A model server that gives prepared replies, and keeps the requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::{Value, json};
use tieline_examples::agent::Model;

pub(crate) fn says(text: &str) -> Value {
    json!({ "delta": { "content": text }, "finish_reason": "stop" })
}

pub(crate) fn uses(tool: &str, arguments: Value) -> Value {
    let function = json!({ "name": tool, "arguments": arguments.to_string() });
    json!({ "delta": { "tool_calls": [{ "index": 0, "id": "call_0", "function": function }] }, "finish_reason": "tool_calls" })
}

pub(crate) fn scripted<const N: usize>(replies: [Value; N]) -> (Model, mpsc::Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (keep, requests) = mpsc::sync_channel(N);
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
            let chunk = json!({ "choices": [reply] });
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close";
            write!(
                stream.get_mut(),
                "{head}\r\n\r\ndata: {chunk}\n\ndata: [DONE]\n\n"
            )
            .unwrap();
        }
    });
    (
        Model::new("openai:scripted", Some(&url), None).unwrap(),
        requests,
    )
}
