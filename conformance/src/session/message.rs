//! What a probe sends, and what it gets back.

use std::sync::Arc;

use serde_json::Value;

use crate::check::{Miss, Verdict, ensure};
use crate::select::brief;
use crate::wire::{Frame, Head};

/// A frame about to be sent. On stdio only its body is used.
#[derive(Clone, Default)]
pub(crate) struct Outgoing {
    pub(super) head: Head,
    pub(super) json: Value,
    pub(super) bytes: Option<Vec<u8>>,
    pub(super) odd: bool,
    pub(super) anonymous: bool,
}

impl Outgoing {
    pub(crate) fn new(verb: &str, url: &str) -> Self {
        let mut outgoing = Self::default();
        outgoing.head.verb = verb.to_owned();
        outgoing.at(url)
    }

    pub(crate) fn at(mut self, url: &str) -> Self {
        self.head.url = url.to_owned();
        self
    }

    pub(crate) fn json(mut self, json: Value) -> Self {
        self.json = json;
        self.header("content-type", "application/json")
    }

    pub(crate) fn message(&self) -> &Value {
        &self.json
    }

    pub(crate) fn header(self, name: &str, value: &str) -> Self {
        let mut outgoing = self.without(name);
        outgoing.head.headers.push((name.into(), value.into()));
        outgoing
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.head.headers.retain(|(key, _)| key != name);
        self
    }

    /// Marks it as wrong on purpose, so that only the probe judges the answer's content.
    pub(crate) fn odd(mut self) -> Self {
        self.odd = true;
        self
    }

    /// Leaves out the user's headers.
    pub(crate) fn anonymous(mut self) -> Self {
        self.anonymous = true;
        self.odd()
    }

    /// Replaces a member of the message.
    pub(crate) fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.json[key] = value.into();
        self
    }

    /// Removes the member `key` of the object at `pointer`.
    pub(crate) fn unset(mut self, pointer: &str, key: &str) -> Self {
        if let Some(Value::Object(members)) = self.json.pointer_mut(pointer) {
            members.remove(key);
        }
        self
    }

    /// Replaces the body with what `rewrite` makes of its text.
    pub(crate) fn rewrite<T: Into<Vec<u8>>>(mut self, rewrite: impl FnOnce(String) -> T) -> Self {
        self.bytes = Some(rewrite(self.json.to_string()).into());
        self
    }

    pub(super) fn body(&self) -> Vec<u8> {
        match (&self.bytes, &self.json) {
            (Some(bytes), _) => bytes.clone(),
            (None, Value::Null) => Vec::new(),
            (None, json) => json.to_string().into_bytes(),
        }
    }
}

/// The answer to a frame: a message, an HTTP head, both or neither.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub(crate) head: Option<Arc<Head>>,
    pub(crate) frame: Option<Arc<Frame>>,
}

impl Reply {
    pub(crate) fn json(&self) -> &Value {
        self.frame
            .as_ref()
            .map_or(&Value::Null, |frame| &frame.json)
    }

    pub(crate) fn error(&self) -> &Value {
        &self.json()["error"]
    }

    pub(crate) fn status(&self) -> u16 {
        self.head.as_ref().and_then(|head| head.status).unwrap_or(0)
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.as_ref()?.header(name)
    }

    pub(crate) fn is_refusal(&self) -> bool {
        !self.error().is_null() || self.status() >= 400
    }

    /// What came, in a few words.
    pub(crate) fn describe(&self) -> String {
        let error = self.error();
        match self.json().get("result") {
            _ if !error.is_null() => format!(
                "error {} {}",
                brief(&error["code"]),
                brief(&error["message"])
            ),
            Some(_) => "a result".to_owned(),
            None if self.head.is_some() => format!("HTTP {} without a message", self.status()),
            None => "no answer".to_owned(),
        }
    }

    /// Fails unless there is a result.
    pub(crate) fn result(&self) -> Verdict<Value> {
        let result = self.json().get("result").filter(|_| self.error().is_null());
        let refused = || Miss::Fail(format!("expected a result, got {}", self.describe()));
        result.cloned().ok_or_else(refused)
    }

    pub(crate) fn succeeds(&self) -> Verdict {
        self.result().map(drop)
    }

    pub(crate) fn is_refused(&self) -> Verdict {
        ensure!(
            self.is_refusal(),
            "expected an error, got {}",
            self.describe()
        )
    }

    /// Fails unless there is an error with one of the codes. The first is the preferred one.
    pub(crate) fn has_code(&self, codes: &[i64]) -> Verdict {
        let is_listed = codes.iter().any(|code| self.error()["code"] == *code);
        ensure!(
            is_listed,
            "expected error {}, got {}",
            codes[0],
            self.describe()
        )
    }

    /// Holds on stdio, where there is no status.
    pub(crate) fn has_status(&self, status: u16) -> Verdict {
        let is_right = self.head.is_none() || self.status() == status;
        ensure!(is_right, "expected HTTP {status}, got {}", self.status())
    }
}
