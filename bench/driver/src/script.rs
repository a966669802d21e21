//! The requests of each protocol, with the handshakes that come before them.

use std::iter::once;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::check::{Expected, Response};
use crate::inputs::{Order, items, sentence, source_text};
use crate::link::{Link, Requests, Traffic};

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";
pub const A2A_HEADERS: &str = "a2a-version: 1.0\r\n";
pub const INITIALIZED: &[u8] = br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// Stands for the request's number in a template.
const NUMBER: u64 = 918_273_645_546_372_819;

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Modern,
    Legacy,
}

#[derive(Clone, Copy)]
pub enum McpCall {
    Echo,
    EchoSource { size: usize },
    Sum { items: usize },
    ListTools { count: usize },
    Read { size: usize },
}

#[derive(Clone, Copy)]
pub enum Call {
    Mcp(McpCall, Era),
    Prompt { chunks: usize },
    SendMessage,
    SendStreamingMessage,
    Echo,
}

impl Call {
    /// How many operations one request stands for.
    pub fn operations(self) -> usize {
        match self {
            Self::Prompt { chunks } => chunks,
            _ => 1,
        }
    }

    /// Enough different requests that no branch predictor learns them, fewer if they are large.
    fn variants(self) -> usize {
        match self {
            Self::Mcp(McpCall::EchoSource { .. }, _) => 1,
            Self::Mcp(McpCall::Sum { .. }, _) => 8,
            _ => 251,
        }
    }

    /// The headers, method and params of one request, and what must come back.
    fn draw(self, session: &Value, rng: &mut Rng) -> (String, &'static str, Value, Expected) {
        let text = sentence(rng);
        let message = json!({"message": {
            "messageId": format!("6f1c2a9e-message-{NUMBER}"),
            "role": "ROLE_USER",
            "parts": [{"text": text}],
        }});
        let a2a = |method, expected| (A2A_HEADERS.to_owned(), method, message, expected);
        match self {
            Self::Mcp(call, era) => {
                let (method, mut params, expected) = call.draw(rng);
                let headers = match era {
                    Era::Modern => make_modern(method, &mut params),
                    Era::Legacy => legacy_headers(session.as_str()),
                };
                (headers, method, params, expected)
            }
            Self::Prompt { chunks } => {
                let prompt = json!([{"type": "text", "text": chunks.to_string()}]);
                let params = json!({"sessionId": session, "prompt": prompt});
                let expected = Expected::Chunks(chunks);
                (String::new(), "session/prompt", params, expected)
            }
            Self::SendMessage => a2a("SendMessage", Expected::Task(text)),
            Self::SendStreamingMessage => a2a("SendStreamingMessage", Expected::TaskEvents(text)),
            Self::Echo => {
                let params = json!({"text": text});
                (String::new(), "echo", params, Expected::Text(text))
            }
        }
    }

    /// Makes the handshake that the call needs, and returns the session's id or null.
    fn open(self, link: &mut dyn Link) -> Result<Value> {
        match self {
            Self::Mcp(_, Era::Legacy) => {
                let (result, session) = call(link, "", &initialize())?;
                ensure!(result["protocolVersion"] == LEGACY, "initialize: {result}");
                link.notify(&legacy_headers(session.as_deref()), INITIALIZED)?;
                Ok(session.into())
            }
            Self::Prompt { .. } => {
                let hello = json!({"protocolVersion": 1, "clientCapabilities": {}});
                call(link, "", &request(0, "initialize", hello))?;
                let setup = json!({"cwd": "/", "mcpServers": []});
                let (mut result, _) = call(link, "", &request(1, "session/new", setup))?;
                Ok(result["sessionId"].take())
            }
            _ => Ok(Value::Null),
        }
    }
}

impl McpCall {
    fn draw(self, rng: &mut Rng) -> (&'static str, Value, Expected) {
        let tool = |name: &str, arguments: Value, expected| {
            let params = json!({"name": name, "arguments": arguments});
            ("tools/call", params, expected)
        };
        let echo = |text: String| tool("echo", json!({"text": text}), Expected::ToolText(text));
        match self {
            Self::Echo => echo(sentence(rng)),
            Self::EchoSource { size } => echo(source_text(rng, size)),
            Self::Sum { items: count } => {
                let items = items(rng, count);
                let total = items.iter().filter_map(|item| item["price"].as_f64()).sum();
                let expected = Expected::Sum { count, total };
                tool("sum", json!({"items": items}), expected)
            }
            Self::ListTools { count } => ("tools/list", json!({}), Expected::Tools(count)),
            Self::Read { size } => {
                let params = json!({"uri": format!("bytes://{size}")});
                ("resources/read", params, Expected::Blob(size))
            }
        }
    }
}

/// Adds the `_meta` of a stateless MCP request, and returns the headers that mirror it.
fn make_modern(method: &str, params: &mut Value) -> String {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": identity(),
    });
    let name = header(
        "mcp-name",
        params["name"].as_str().or(params["uri"].as_str()),
    );
    format!("mcp-protocol-version: {MODERN}\r\nmcp-method: {method}\r\n{name}")
}

pub fn legacy_headers(session: Option<&str>) -> String {
    let session = header("mcp-session-id", session);
    format!("mcp-protocol-version: {LEGACY}\r\n{session}")
}

fn header(name: &str, value: Option<&str>) -> String {
    value.map_or_else(String::new, |value| format!("{name}: {value}\r\n"))
}

pub fn identity() -> Value {
    json!({"name": "bench", "version": "1.0.0"})
}

pub fn initialize() -> Value {
    let params = json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": identity()});
    request(0, "initialize", params)
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

/// Makes one call, and returns its result and its `Mcp-Session-Id` header.
pub fn call(
    link: &mut dyn Link,
    headers: &str,
    request: &Value,
) -> Result<(Value, Option<String>)> {
    let requests = Requests::new(link, once((headers, request.to_string().into_bytes())));
    let traffic = link.exchange(&requests)?;
    let reply = &traffic.replies[0];
    let messages = traffic.messages(reply);
    let response = Response::parse(messages.last().context("an empty reply")?)?;
    Ok((response.result()?, reply.session.clone()))
}

/// A request that is encoded but for its number.
struct Template {
    headers: String,
    pieces: Vec<String>,
    expected: Expected,
}

/// An endless, numbered series of one kind of request.
pub struct Script {
    templates: Vec<Template>,
    /// The ids of the latest batch.
    ids: std::ops::Range<usize>,
}

impl Script {
    /// Makes the handshake, if the call needs one.
    pub fn open(link: &mut dyn Link, call: Call, order: Order) -> Result<Self> {
        Ok(Self::new(call, order, &call.open(link)?))
    }

    pub fn new(call: Call, order: Order, session: &Value) -> Self {
        let mut rng = Rng::with_seed(7);
        let template = |_| {
            let (headers, method, params, expected) = call.draw(session, &mut rng);
            let text = order.encode(&request(NUMBER, method, params), &mut rng);
            Template {
                headers,
                pieces: text.split(&NUMBER.to_string()).map(Into::into).collect(),
                expected,
            }
        };
        Self {
            templates: (0..call.variants()).map(template).collect(),
            // Handshakes use the ids below.
            ids: 2..2,
        }
    }

    fn template(&self, id: usize) -> &Template {
        &self.templates[id % self.templates.len()]
    }

    /// The next `count` requests.
    pub fn batch(&mut self, link: &dyn Link, count: usize) -> Requests {
        self.ids = self.ids.end..self.ids.end + count;
        let requests = self.ids.clone().map(|id| {
            let template = self.template(id);
            let body = template.pieces.join(&id.to_string());
            (template.headers.as_str(), body.into_bytes())
        });
        Requests::new(link, requests)
    }

    /// Checks that each request of the latest batch got its one right reply, and
    /// returns their latencies.
    pub fn check(&self, traffic: &Traffic) -> Result<Vec<Duration>> {
        let mut latencies = vec![None; self.ids.len()];
        for reply in &traffic.replies {
            let messages = traffic.messages(reply);
            let (last, streamed) = messages.split_last().context("an empty reply")?;
            let response = Response::parse(last)?;
            let id = response.id;
            let index = id.wrapping_sub(self.ids.start);
            let sent = traffic.sent.get(index);
            let sent = sent.with_context(|| format!("a reply to {id}, which was not asked"))?;
            let earlier = latencies[index].replace(reply.at - *sent);
            ensure!(earlier.is_none(), "two replies to {id}");
            self.template(id).expected.check(streamed, &response)?;
        }
        let latencies: Option<_> = latencies.into_iter().collect();
        latencies.context("a request got no reply")
    }

    /// Sends the next `count` requests and checks their replies.
    pub fn play(&mut self, link: &mut dyn Link, count: usize) -> Result<()> {
        let requests = self.batch(link, count);
        self.check(&link.exchange(&requests)?).map(drop)
    }
}
