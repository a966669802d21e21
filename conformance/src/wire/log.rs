//! The frames of one connection, with each response tied to its request.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Context, Frame, Head, Kind, Record, Side, Syntax};
use crate::suites::Suite;

/// What a live target may send on one connection before it counts as a flood.
const MAX_FRAMES: usize = 50_000;
const MAX_BYTES: usize = 128 << 20;

pub(crate) struct Log {
    suite: &'static Suite,
    state: Mutex<State>,
    grown: Condvar,
}

#[derive(Default)]
struct State {
    frames: Vec<Arc<Frame>>,
    bytes: usize,
    flooded: bool,
    context: Context,
    /// The latest request with each id, answered or not.
    requests: HashMap<(Side, String), Arc<Frame>>,
    exchanges: HashMap<u64, (Arc<Frame>, Option<Arc<Head>>)>,
}

impl Log {
    pub(crate) fn new(suite: &'static Suite, revision: &'static str) -> Arc<Self> {
        let mut state = State::default();
        state.context.revision = revision;
        Arc::new(Self {
            suite,
            state: Mutex::new(state),
            grown: Condvar::new(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        tieline_jsonrpc::lock(&self.state)
    }

    pub(crate) fn frames(&self) -> Vec<Arc<Frame>> {
        self.since(0)
    }

    pub(crate) fn since(&self, index: usize) -> Vec<Arc<Frame>> {
        let state = self.state();
        state.frames.get(index..).unwrap_or_default().to_vec()
    }

    pub(crate) fn len(&self) -> usize {
        self.state().frames.len()
    }

    pub(crate) fn context(&self) -> Context {
        self.state().context.clone()
    }

    /// The frame at `index`, once there is one.
    pub(crate) fn wait(&self, index: usize, deadline: Instant) -> Option<Arc<Frame>> {
        let patience = deadline.saturating_duration_since(Instant::now());
        let absent = |state: &mut State| state.frames.len() <= index;
        let waited = self
            .grown
            .wait_timeout_while(self.state(), patience, absent);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.frames.get(index).cloned()
    }

    /// Adds what a live peer sent. False tells the reader to stop, as the peer floods.
    pub(crate) fn admit(&self, record: Record) -> bool {
        let mut state = self.state();
        if state.frames.len() < MAX_FRAMES && state.bytes < MAX_BYTES {
            drop(state);
            self.push(record);
            return true;
        }
        if !std::mem::replace(&mut state.flooded, true) {
            drop(state);
            let why = format!("it sent over {MAX_FRAMES} frames or {MAX_BYTES} bytes");
            self.push(Record::new(record.from, Kind::End, why.as_bytes()));
        }
        false
    }

    /// Adds a record. A batch becomes a frame for each member, and the first is returned.
    pub(crate) fn push(&self, record: Record) -> Arc<Frame> {
        let (syntax, mut json) = Syntax::read(&record.text);
        if syntax == Syntax::Broken && record.exchange.is_some() {
            // The text of an HTTP refusal may quote a message, but it is none.
            json = Value::Null;
        }
        let members = json.as_array().filter(|all| all.len() <= MAX_FRAMES);
        let members: Vec<&RawValue> = members
            .and_then(|_| serde_json::from_str(&record.text).ok())
            .unwrap_or_default();
        let mut state = self.state();
        let first = state.frames.len();
        state.bytes += record.text.len();
        if members.is_empty() {
            state.add(self.suite, record, (syntax, json), false);
        } else {
            let template = Record {
                text: String::new(),
                ..record.clone()
            };
            for member in members {
                let mut part = template.clone();
                part.text = member.get().to_owned();
                state.add(self.suite, part, Syntax::read(member.get()), true);
            }
        }
        self.grown.notify_all();
        state.frames[first].clone()
    }
}

impl State {
    fn add(&mut self, suite: &Suite, record: Record, read: (Syntax, Value), batched: bool) {
        let mut frame = Frame {
            index: self.frames.len(),
            rpc: record.kind == Kind::Message,
            record,
            syntax: read.0,
            json: read.1,
            batched,
            ..Frame::default()
        };
        match (frame.exchange, frame.from) {
            (Some(_), Side::Client) => place_request(suite, &mut frame),
            (Some(exchange), Side::Server) => self.place_response(exchange, &mut frame),
            (None, _) => {}
        }
        let id = frame.id().map(Value::to_string);
        if let Some(method) = frame.json["method"].as_str() {
            frame.method = method.to_owned();
        } else if frame.is_response() {
            let by_id = || self.requests.get(&(frame.from.other(), id.clone()?));
            let carrier = frame.carrier.as_ref();
            let by_exchange = carrier.filter(|sent| !sent.batched && !sent.method.is_empty());
            frame.request = by_exchange.or_else(by_id).cloned();
        }
        let cause = frame.request.as_ref().or(frame.carrier.as_ref());
        if let Some(cause) = cause.filter(|_| !frame.is_call()) {
            frame.method = cause.method.clone();
        }
        let mut context = self.context.clone();
        if let Some(cause) = cause {
            context.revision = cause.context.revision;
            context.client = cause.context.client.clone();
        }
        (suite.observe)(&frame, &mut context);
        if !frame.is_provoked() {
            self.context = context.clone();
        }
        frame.context = context;

        let key = id.filter(|_| frame.is_request()).map(|id| (frame.from, id));
        frame.namesake = key
            .as_ref()
            .and_then(|key| Some(self.requests.get(key)?.index));
        let frame = Arc::new(frame);
        if let Some(key) = key {
            self.requests.insert(key, frame.clone());
        }
        if let (Some(exchange), Side::Client) = (frame.exchange, frame.from) {
            let entry = self.exchanges.entry(exchange);
            entry.or_insert_with(|| (frame.clone(), None));
        }
        self.frames.push(frame);
    }

    fn place_response(&mut self, exchange: u64, frame: &mut Frame) {
        let Some((carrier, head)) = self.exchanges.get_mut(&exchange) else {
            return;
        };
        if frame.kind == Kind::Head {
            head.clone_from(&frame.head);
        }
        frame.record.head = head.clone();
        frame.carrier = Some(carrier.clone());
        let is_stream = head.as_ref().is_some_and(|head| head.is_stream());
        let is_rest = !carrier.rpc && !carrier.method.is_empty();
        let is_payload = frame.rpc && !frame.text.is_empty();
        let expected = match is_stream {
            true => frame.event.is_none(),
            false => carrier.is_request() && frame.status() == Some(200),
        };
        frame.rpc = is_payload && !is_rest && (expected || frame.json.get("jsonrpc").is_some());
        if is_rest && is_payload && frame.syntax == Syntax::Json {
            let body = frame.json.take();
            frame.json = match body.get("error") {
                Some(error) => json!({"error": error}),
                None if frame.status() >= Some(300) => json!({"error": body}),
                None => json!({"result": body}),
            };
        }
    }
}

fn place_request(suite: &Suite, frame: &mut Frame) {
    let has = |key| frame.json.get(key).is_some();
    let is_rpc = has("jsonrpc") || has("method");
    let route = frame.head.as_deref().and_then(suite.route);
    frame.rpc = route.is_none() && (is_rpc || frame.odd && !frame.text.is_empty());
    if let Some(method) = route {
        frame.json = json!({"method": method, "params": frame.json.take()});
    }
}
