//! One thing that crossed the wire, as it was sent and as it is understood.

use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tieline_http::http::HeaderMap;

/// An end of a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The host, editor or caller.
    #[default]
    Client,
    /// The server or agent.
    Server,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// A line, a body or an event.
    #[default]
    Message,
    /// The start of an HTTP response.
    Head,
    /// The end of a stream or of an HTTP response. Its text says what went wrong, if anything.
    End,
}

/// The start of an HTTP request, which has a verb and a URL, or of a response.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Head {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) verb: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(String, String)>,
}

impl Head {
    pub(crate) fn request(verb: &str, url: &str, headers: &HeaderMap) -> Self {
        let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
        let pairs = headers.iter();
        Self {
            verb: verb.to_owned(),
            url: url.to_owned(),
            status: None,
            headers: pairs
                .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
                .collect(),
        }
    }

    pub(crate) fn response(status: u16, headers: &HeaderMap) -> Self {
        Self {
            status: Some(status),
            ..Self::request("", "", headers)
        }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }

    /// The content type, without its parameters.
    pub(crate) fn media_type(&self) -> String {
        let value = self.header("content-type").unwrap_or_default();
        let essence = value.split(';').next().unwrap_or_default();
        essence.trim().to_ascii_lowercase()
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.media_type() == "text/event-stream"
    }
}

/// What was seen, before any interpretation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    /// Microseconds since 1970.
    pub(crate) time: u64,
    pub(crate) from: Side,
    pub(crate) kind: Kind,
    /// Ties an HTTP request to the parts of its response.
    pub(crate) exchange: Option<u64>,
    pub(crate) head: Option<Arc<Head>>,
    pub(crate) event: Option<String>,
    pub(crate) event_id: Option<String>,
    pub(crate) text: String,
    pub(crate) not_utf8: bool,
    /// Sent by a probe that breaks a rule on purpose.
    pub(crate) odd: bool,
}

impl Record {
    pub(crate) fn now() -> u64 {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_micros() as u64
    }

    pub(crate) fn new(from: Side, kind: Kind, bytes: &[u8]) -> Self {
        Self::owning(from, kind, bytes.to_vec())
    }

    pub(crate) fn owning(from: Side, kind: Kind, bytes: Vec<u8>) -> Self {
        let text = String::from_utf8(bytes);
        Self {
            time: Self::now(),
            from,
            kind,
            not_utf8: text.is_err(),
            text: text.unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned()),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Syntax {
    Json,
    /// JSON that cannot be decoded here, such as very deep nesting. It is never judged.
    Opaque,
    #[default]
    Broken,
}

impl Syntax {
    /// Also finds a message behind stray output, so that the noise costs one check only.
    pub(super) fn read(text: &str) -> (Self, Value) {
        match serde_json::from_str(text) {
            Ok(json) => (Self::Json, json),
            Err(_) if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
                (Self::Opaque, Value::Null)
            }
            Err(_) => {
                let rest = text.find('{').and_then(|at| text[at..].parse().ok());
                let message = rest.filter(|json: &Value| json.get("jsonrpc").is_some());
                (Self::Broken, message.unwrap_or_default())
            }
        }
    }
}

/// What the two sides had agreed when a frame was sent. Null stands for unknown.
#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    pub(crate) revision: &'static str,
    /// The server's introduction: a handshake result or a card.
    pub(crate) server: Arc<Value>,
    /// The client's capabilities.
    pub(crate) client: Arc<Value>,
}

/// A record in its place in a conversation.
#[derive(Debug, Default)]
pub(crate) struct Frame {
    pub(crate) record: Record,
    pub(crate) index: usize,
    pub(crate) syntax: Syntax,
    /// The message. A REST body is put under `params`, `result` or `error`.
    pub(crate) json: Value,
    /// Its own method, or that of the request that it answers.
    pub(crate) method: String,
    pub(crate) request: Option<Arc<Frame>>,
    /// The HTTP request in whose response it came.
    pub(crate) carrier: Option<Arc<Frame>>,
    pub(crate) context: Context,
    /// Whether it stands where a JSON-RPC message belongs.
    pub(crate) rpc: bool,
    pub(crate) batched: bool,
    /// For a request, the last one from its sender with the same id.
    pub(crate) namesake: Option<usize>,
}

impl Deref for Frame {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl Frame {
    pub(crate) fn id(&self) -> Option<&Value> {
        self.json.get("id")
    }

    pub(crate) fn is_call(&self) -> bool {
        self.json.get("method").is_some()
    }

    pub(crate) fn is_request(&self) -> bool {
        self.is_call() && self.id().is_some()
    }

    pub(crate) fn is_response(&self) -> bool {
        let has = |key| self.json.get(key).is_some();
        !self.is_call() && (has("result") || has("error") || has("id"))
    }

    pub(crate) fn answers(&self, request: &Frame) -> bool {
        self.request
            .as_ref()
            .is_some_and(|asked| asked.index == request.index)
    }

    /// Whether it is part of the HTTP response to `request`.
    pub(crate) fn rides(&self, request: &Frame) -> bool {
        self.carrier
            .as_ref()
            .is_some_and(|carrier| carrier.exchange == request.exchange)
    }

    /// Its own parameters, or those of the request that it answers.
    pub(crate) fn params(&self) -> &Value {
        &self.request.as_deref().unwrap_or(self).json["params"]
    }

    pub(crate) fn result(&self) -> &Value {
        &self.json["result"]
    }

    pub(crate) fn code(&self) -> Option<i64> {
        self.json["error"]["code"].as_i64()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.as_ref()?.header(name)
    }

    pub(crate) fn status(&self) -> Option<u16> {
        self.head.as_ref()?.status
    }

    pub(crate) fn revision(&self) -> &'static str {
        self.context.revision
    }

    /// The name that its sender gives itself in it, in any of the protocols.
    pub(crate) fn introduction(&self) -> Option<&str> {
        let body = if self.is_call() {
            self.params()
        } else {
            self.result()
        };
        let keys = ["clientInfo", "serverInfo", "agentInfo", "info"];
        let in_meta = |key| body["_meta"].get(format!("io.modelcontextprotocol/{key}"));
        let info = || {
            keys.iter()
                .find_map(|key| body.get(key).or_else(|| in_meta(key)))
        };
        Some(body).filter(|_| self.method == "card").or_else(info)?["name"].as_str()
    }

    /// Whether it is, or was provoked by, a frame that breaks a rule on purpose.
    pub(crate) fn is_provoked(&self) -> bool {
        let causes = self.request.iter().chain(&self.carrier);
        self.odd || causes.into_iter().any(|cause| cause.odd)
    }
}
