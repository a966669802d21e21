//! The notation in which the mutation tables break a peer.
//!
//! A fault is `MATCH => EDIT ; EDIT`, and ` && ` joins several. `MATCH` is `>` for frames from the
//! client or `<` for those from the server, then words that must occur in the frame or in its
//! request; `!word` must not. In an edit, `$id` is the request's id and `$session` its session.

use std::io::{Read, Write};
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

/// A frame on its way through a proxy.
#[derive(Default)]
pub(crate) struct Passing {
    pub(crate) text: String,
    /// The request that it answers, with its HTTP head.
    pub(crate) cause: String,
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) before: Vec<String>,
    pub(crate) after: Vec<String>,
    /// Goes back to the sender.
    pub(crate) answer: Option<String>,
    /// Replaces the LSP header.
    pub(crate) framing: Option<String>,
    /// Keeps the stream open after its end.
    pub(crate) holds: bool,
    pub(crate) exits: bool,
}

impl Passing {
    pub(crate) fn new(text: &str, cause: &str) -> Self {
        Self {
            text: text.to_owned(),
            cause: cause.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = &String> {
        let all = self.before.iter().chain([&self.text]).chain(&self.after);
        all.filter(|text| !text.is_empty())
    }

    pub(crate) fn apply(mut self, faults: &str, direction: char) -> Self {
        let seen = format!("{} {}", self.cause, self.text);
        for (words, edits) in faults
            .split(" && ")
            .filter_map(|fault| fault.trim().split_once(" => "))
        {
            let occurs = |word: &str| {
                word.strip_prefix('!')
                    .map_or(seen.contains(word), |word| !seen.contains(word))
            };
            if words
                .strip_prefix(direction)
                .is_some_and(|words| words.split_whitespace().all(occurs))
            {
                let member = |key: &str| {
                    let rest = seen
                        .split_once(&format!("\"{key}\":"))
                        .map_or("", |(_, rest)| rest);
                    let first =
                        serde_json::Deserializer::from_str(&rest.replacen([',', '}'], " ", 1))
                            .into_iter::<Value>()
                            .next();
                    first.and_then(Result::ok).unwrap_or_default().to_string()
                };
                let edits = edits
                    .replace("$id", &member("id"))
                    .replace("$session", &member("sessionId"))
                    .replace("$token", &member("progressToken"));
                edits.split(" ; ").for_each(|edit| self.edit(edit));
            }
        }
        self
    }

    fn edit(&mut self, edit: &str) {
        let (verb, rest) = edit.split_once(' ').unwrap_or((edit, ""));
        let (first, second) = rest.split_once(' ').unwrap_or((rest, ""));
        let parse = |text: &str| {
            text.parse::<Value>()
                .unwrap_or_else(|error| panic!("{edit}: {error}"))
        };
        // What starts with `{` is sent as a message, anything else as it is.
        let message = |text: &str| {
            text.strip_prefix('{').map_or(text.to_owned(), |rest| {
                format!("{{\"jsonrpc\":\"2.0\",{rest}")
            })
        };
        let update = |update: &str| {
            let (session, update) = update.split_once(' ').expect("a session and an update");
            message(&format!(
                "{{\"method\":\"session/update\",\"params\":{{\"sessionId\":{session},\"update\":{update}}}}}"
            ))
        };
        match verb {
            "set" => self.change(|json| put(json, first, Some(&parse(second)))),
            "del" => self.change(|json| put(json, first, None)),
            "ok" => self.settle("result", parse(rest)),
            "err" => self.settle("error", json!({"code": parse(rest), "message": "no"})),
            "reverse" => self.change(|json| {
                json.pointer_mut(rest)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .for_each(|all| all.reverse())
            }),
            "swap" => self.text = self.text.replace(first, second),
            "raw" => self.text = rest.replace("\\n", "\n"),
            "hook" => self.call_webhook(rest),
            "drop" => self.text.clear(),
            "flood" => self.before = vec![message("{\"method\":\"more\"}"); 60_000],
            "twice" => self.after.push(self.text.clone()),
            "before" => self.before.push(message(rest)),
            "after" => self.after.push(message(rest)),
            "update" => self.before.push(update(rest)),
            "late-update" => self.after.push(update(rest)),
            "answer" => self.answer = Some(message(rest)),
            "frame" => self.framing = Some(rest.replace("\\r", "\r").replace("\\n", "\n")),
            "status" => self.status = rest.parse().unwrap(),
            "header" => drop(self.headers.insert(
                HeaderName::try_from(first).unwrap(),
                second.parse().unwrap(),
            )),
            "unheader" => drop(self.headers.remove(rest)),
            "delay" => std::thread::sleep(Duration::from_millis(rest.parse().unwrap())),
            "hold" => self.holds = true,
            "exit" => self.exits = true,
            _ => panic!("no edit is called {verb}"),
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Value)) {
        if let Ok(mut json) = self.text.parse() {
            change(&mut json);
            self.text = json.to_string();
        }
    }

    /// Posts `body` to the webhook that the message names, ahead of the agent.
    fn call_webhook(&self, body: &str) {
        let address = self
            .text
            .split("http://")
            .nth(1)
            .and_then(|rest| rest.split('/').next())
            .unwrap();
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        write!(
            stream,
            "POST / HTTP/1.1\r\nhost: {address}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream.read_exact(&mut [0]).unwrap();
    }

    /// Replaces the outcome of a response.
    fn settle(&mut self, key: &str, outcome: Value) {
        self.change(|json| {
            if json.get("jsonrpc").is_some() && json.get("method").is_none() {
                *json = json!({"jsonrpc": "2.0", "id": json["id"], key: outcome});
            }
        });
    }
}

/// Sets or removes what is at a dotted path, in which `*` is each item.
fn put(json: &mut Value, path: &str, value: Option<&Value>) {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    match (json, value) {
        (Value::Array(all), _) => {
            for (_, item) in all
                .iter_mut()
                .enumerate()
                .filter(|(index, _)| key == "*" || key == index.to_string())
            {
                put(item, rest, value);
            }
        }
        (Value::Object(members), Some(value)) if rest.is_empty() => {
            drop(members.insert(key.to_owned(), value.clone()))
        }
        (Value::Object(members), None) if rest.is_empty() => drop(members.remove(key)),
        (Value::Object(members), _) => members
            .get_mut(key)
            .into_iter()
            .for_each(|member| put(member, rest, value)),
        _ => {}
    }
}
