//! The connection that probes use. It is replaced when the target hangs, crashes or floods.

mod message;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tieline_http::http::{HeaderValue, Method};
use tieline_http::{HttpClient, is_loopback, parse_url};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

pub(crate) use self::message::{Outgoing, Reply};
use crate::Checker;
use crate::check::{Miss, Verdict, need};
use crate::suites::{Suite, Variant};
use crate::wire::pipe::Pipe;
use crate::wire::{Frame, Kind, Log, Record, Side, Syntax, http};

/// How long an answer may trail those to later requests before it counts as missing.
const GRACE: Duration = Duration::from_millis(40);

pub(crate) struct Session {
    pub(crate) plan: Arc<Checker>,
    pub(crate) suite: &'static Suite,
    pub(crate) variant: Variant,
    pub(crate) runtime: Handle,
    pub(crate) log: Arc<Log>,
    /// The logs of all connections so far, the current one last.
    pub(crate) logs: Vec<Arc<Log>>,
    /// Where messages are posted.
    pub(crate) url: String,
    /// What probes have learnt on this connection.
    pub(crate) notes: HashMap<&'static str, Verdict<Value>>,
    /// Whether the connection is past its handshake, and fit for the next probe.
    pub(crate) is_ready: bool,
    /// Whether responses arrive on a stream of their own, not in the HTTP response.
    pub(crate) has_side_stream: bool,
    /// The method whose requests the probe answers itself.
    pub(crate) held: Option<&'static str>,
    pub(crate) timeouts_in_a_row: u32,
    http: HttpClient,
    pipe: Option<Pipe>,
    fetches: HashMap<u64, AbortHandle>,
    /// The calls that hung or crashed the target, which are not made again.
    fatal: HashSet<String>,
    /// How many frames have been looked at for requests to answer.
    served: usize,
    counter: u64,
    scratch: Option<tempfile::TempDir>,
}

impl Session {
    pub(crate) fn new(
        plan: Arc<Checker>,
        variant: Variant,
        http: HttpClient,
        runtime: Handle,
    ) -> Self {
        let suite = plan.protocol.suite();
        Self {
            plan,
            suite,
            variant,
            runtime,
            http,
            log: Log::new(suite, variant.revision),
            logs: Vec::new(),
            url: String::new(),
            notes: HashMap::new(),
            is_ready: false,
            has_side_stream: false,
            held: None,
            timeouts_in_a_row: 0,
            pipe: None,
            fetches: HashMap::new(),
            fatal: HashSet::new(),
            served: 0,
            counter: 0,
            scratch: None,
        }
    }

    pub(crate) fn revision(&self) -> &'static str {
        self.variant.revision
    }

    pub(crate) fn is_http(&self) -> bool {
        self.plan.target.url().is_some()
    }

    /// The server's introduction: its handshake result or its card.
    pub(crate) fn server(&self) -> Arc<Value> {
        self.log.context().server
    }

    /// Starts afresh, without a handshake.
    pub(crate) fn connect(&mut self) -> Verdict {
        self.disconnect();
        self.log = Log::new(self.suite, self.revision());
        self.logs.push(self.log.clone());
        self.notes.clear();
        (self.served, self.has_side_stream) = (0, false);
        self.url = self.plan.target.url().unwrap_or_default().to_owned();
        if !self.is_http() {
            let pipe = Pipe::open(&self.plan.target, self.suite.framing, self.log.clone());
            self.pipe = Some(pipe.map_err(|error| Miss::Skip(error.to_string()))?);
        }
        Ok(())
    }

    /// Makes sure of a connection that is past its handshake.
    pub(crate) fn prepare(&mut self) -> Verdict {
        let has_ended = |frame: &Arc<Frame>| frame.kind == Kind::End && frame.exchange.is_none();
        self.held = None;
        if !self.is_ready || self.log.since(self.served).iter().any(has_ended) {
            self.connect()?;
            (self.suite.open)(self)?;
            self.is_ready = true;
        }
        Ok(())
    }

    /// Only one process runs at a time, since a server may hold a port or a lock.
    pub(crate) fn disconnect(&mut self) {
        if std::mem::take(&mut self.is_ready) {
            (self.suite.close)(self);
        }
        self.fetches.drain().for_each(|(_, fetch)| fetch.abort());
        let pipe = self.pipe.take();
        if let Some(process) = pipe.as_ref().and_then(Pipe::process) {
            process.terminate();
            self.runtime.block_on(process.wait());
        }
    }

    /// Closes the target's input.
    pub(crate) fn hang_up(&mut self) {
        self.is_ready = false;
        self.pipe.iter_mut().for_each(Pipe::close_input);
    }

    /// Waits for the target to end. Streams that stand in for a process have no exit code.
    pub(crate) fn exit_code(&mut self) -> Verdict<Option<i32>> {
        self.is_ready = false;
        let patience = self.plan.timeout / 2;
        let late = || Miss::Fail(format!("it still runs after {patience:?}"));
        if let Some(process) = self.pipe.as_ref().and_then(Pipe::process) {
            let exit = async { tokio::time::timeout(patience, process.wait()).await };
            let status = self.runtime.block_on(exit).map_err(|_| late())?;
            return Ok(status.and_then(|status| status.code()));
        }
        let end = self.watch(0, patience, |frame| frame.kind == Kind::End)?;
        end.map(|_| None).ok_or_else(late)
    }

    /// Computes a value once per connection. Only the first check to ask is charged with a fault.
    pub(crate) fn once(
        &mut self,
        key: &'static str,
        make: impl FnOnce(&mut Self) -> Verdict<Value>,
    ) -> Verdict<Value> {
        if let Some(known) = self.notes.get(key) {
            return known.clone().map_err(Miss::excuse);
        }
        let made = make(self);
        self.notes.insert(key, made.clone());
        made
    }

    /// What a handshake or an earlier probe noted, or null.
    pub(crate) fn note(&self, key: &str) -> &Value {
        match self.notes.get(key) {
            Some(Ok(value)) => value,
            _ => &Value::Null,
        }
    }

    /// An empty directory that lasts as long as the session.
    pub(crate) fn scratch(&mut self) -> Verdict<String> {
        self.scratch = self.scratch.take().or_else(|| tempfile::tempdir().ok());
        let directory = need!(self.scratch.as_ref(), "no temporary directory can be made");
        Ok(directory.path().display().to_string())
    }

    pub(crate) fn next_id(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    /// A request as the protocol wants it. Null parameters are left out.
    pub(crate) fn request(&mut self, method: &str, params: Value) -> Outgoing {
        let id = self.next_id();
        self.compose(
            json!({"jsonrpc": "2.0", "id": id, "method": method}),
            params,
        )
    }

    pub(crate) fn notification(&self, method: &str, params: Value) -> Outgoing {
        self.compose(json!({"jsonrpc": "2.0", "method": method}), params)
    }

    fn compose(&self, mut message: Value, params: Value) -> Outgoing {
        if !params.is_null() {
            message["params"] = params;
        }
        (self.suite.dress)(self, message)
    }

    /// A request that changes nothing and that every target answers, if only with an error.
    pub(crate) fn harmless(&mut self) -> Outgoing {
        let (method, params) = (self.suite.harmless)(self.revision());
        self.request(method, params)
    }

    pub(crate) fn send(&mut self, outgoing: Outgoing) -> Arc<Frame> {
        let body = outgoing.body();
        let mut record = Record::new(Side::Client, Kind::Message, &body);
        record.odd = outgoing.odd;
        if let Some(pipe) = &self.pipe {
            let frame = self.log.push(record);
            pipe.write(self.suite.framing.wrap(&body));
            return frame;
        }
        let Outgoing {
            head, anonymous, ..
        } = outgoing;
        let verb = Method::from_bytes(head.verb.as_bytes()).unwrap_or_default();
        let mut request = self.http.request(verb, &head.url).body(body);
        let is_trusted = !anonymous && self.is_home(&head.url);
        for (name, value) in self.plan.headers.iter().filter(|_| is_trusted) {
            if let (None, Ok(mut value)) = (head.header(name), HeaderValue::from_str(value)) {
                value.set_sensitive(true);
                request = request.header(name, value);
            }
        }
        for (name, value) in &head.headers {
            request = request.header(name, value);
        }
        let exchange = self.next_id();
        (record.exchange, record.head) = (Some(exchange), Some(Arc::new(head)));
        let frame = self.log.push(record);
        let fetch = http::fetch(self.http.clone(), request, exchange, self.log.clone());
        self.fetches
            .insert(exchange, self.runtime.spawn(fetch).abort_handle());
        frame
    }

    /// Whether `url` is on the host that the user named. Nothing else is contacted.
    pub(crate) fn is_home(&self, url: &str) -> bool {
        let home = parse_url(self.plan.target.url().unwrap_or_default());
        let (Ok(home), Ok(url)) = (home, parse_url(url)) else {
            return false;
        };
        let is_as_secure = url.scheme() == home.scheme() || url.scheme() == "https";
        url.host() == home.host() && is_as_secure || is_loopback(&url) && is_loopback(&home)
    }

    /// Writes bytes without framing them. `frames` are the messages that they complete.
    pub(crate) fn write(&mut self, bytes: &[u8], frames: &[&Outgoing]) -> Vec<Arc<Frame>> {
        let record = |sent: &&Outgoing| Record::new(Side::Client, Kind::Message, &sent.body());
        let logged = frames
            .iter()
            .map(record)
            .map(|record| self.log.push(record));
        let logged = logged.collect();
        self.pipe.iter().for_each(|pipe| pipe.write(bytes.to_vec()));
        logged
    }

    /// Drops the HTTP connection that carries `sent`.
    pub(crate) fn abandon(&mut self, sent: &Frame) {
        let fetch = sent
            .exchange
            .and_then(|exchange| self.fetches.remove(&exchange));
        fetch.iter().for_each(AbortHandle::abort);
    }

    /// The first frame from the target, at `start` or later, that is `wanted`, if one comes in time.
    pub(crate) fn watch(
        &mut self,
        start: usize,
        patience: Duration,
        mut wanted: impl FnMut(&Frame) -> bool,
    ) -> Verdict<Option<Arc<Frame>>> {
        let deadline = Instant::now() + patience;
        let mut index = start.min(self.served);
        while let Some(frame) = self.log.wait(index, deadline) {
            index += 1;
            let is_new = index > self.served;
            self.served = self.served.max(index);
            if frame.from == Side::Client {
                continue;
            }
            if is_new && frame.is_request() && self.held != Some(&frame.method) {
                self.respond(&frame, (self.suite.answer)(&frame));
            }
            let has_ended = frame.kind == Kind::End && frame.exchange.is_none();
            self.is_ready &= !has_ended;
            if frame.index >= start && wanted(&frame) {
                return Ok(Some(frame));
            }
            need!(
                !(is_new && frame.syntax == Syntax::Opaque),
                "a frame is too deep to decode"
            );
            if has_ended {
                return Err(self.ended(&frame));
            }
        }
        Ok(None)
    }

    fn ended(&self, end: &Frame) -> Miss {
        let errors = self.pipe.as_ref().map(Pipe::errors).unwrap_or_default();
        match (end.text.as_str(), errors.as_str()) {
            ("", "") => Miss::Fail("it closed its output".to_owned()),
            ("", errors) => Miss::Fail(format!(
                "it closed its output; its standard error ends with: {errors}"
            )),
            (fault, _) => Miss::Skip(format!("the connection was given up: {fault}")),
        }
    }

    /// Answers a request from the target, with a result or else as an unknown method.
    pub(crate) fn respond(&mut self, request: &Frame, result: Option<Value>) {
        let mut response = json!({"jsonrpc": "2.0", "id": request.id()});
        match result {
            Some(result) => response["result"] = result,
            None => response["error"] = json!({"code": -32601, "message": "Method not found"}),
        }
        self.send((self.suite.dress)(self, response));
    }

    /// Like [`watch`](Self::watch), but silence is a failure.
    pub(crate) fn expect(
        &mut self,
        start: usize,
        what: &str,
        wanted: impl FnMut(&Frame) -> bool,
    ) -> Verdict<Arc<Frame>> {
        self.expect_within(start, self.plan.timeout, what, wanted)
    }

    pub(crate) fn expect_within(
        &mut self,
        start: usize,
        patience: Duration,
        what: &str,
        wanted: impl FnMut(&Frame) -> bool,
    ) -> Verdict<Arc<Frame>> {
        let Some(frame) = self.watch(start, patience, wanted)? else {
            self.is_ready = false;
            self.timeouts_in_a_row += 1;
            return Err(Miss::Fail(format!("no {what} within {patience:?}")));
        };
        Ok(frame)
    }

    /// How long real work may take: a tool, a turn or a task.
    pub(crate) fn work_time(&self) -> Duration {
        self.plan.timeout * 6
    }

    pub(crate) fn reply(&mut self, sent: &Frame) -> Verdict<Reply> {
        self.reply_within(sent, self.plan.timeout)
    }

    pub(crate) fn reply_within(&mut self, sent: &Frame, patience: Duration) -> Verdict<Reply> {
        let waits_elsewhere = self.has_side_stream && sent.is_request();
        let mut is_resumable = false;
        let last = self.expect_within(sent.index, patience, "answer", |frame| {
            let is_over =
                frame.kind == Kind::End && !(waits_elsewhere && frame.status() == Some(202));
            let is_body = frame.kind == Kind::Message && frame.event.is_none() && !frame.is_call();
            is_resumable |= frame.rides(sent) && frame.event_id.is_some();
            frame.answers(sent)
                || frame.rides(sent) && (is_over || is_body && frame.json.is_object())
        })?;
        let status = last.status().unwrap_or(0);
        need!(
            status != 429,
            "the server limits the rate of requests (HTTP 429)"
        );
        need!(
            sent.odd || !matches!(status, 401 | 403),
            "it wants authorization (HTTP {status}); pass --header"
        );
        let is_message = last.kind == Kind::Message;
        need!(
            is_message || last.text.is_empty(),
            "the request did not get through: {}",
            last.text
        );
        need!(
            is_message || !is_resumable,
            "the server put the answer off until the stream is resumed"
        );
        Ok(Reply {
            head: last.head.clone(),
            frame: is_message.then_some(last),
        })
    }

    pub(crate) fn exchange(&mut self, outgoing: Outgoing) -> Verdict<Reply> {
        let sent = self.send(outgoing);
        self.reply(&sent)
    }

    pub(crate) fn call(&mut self, method: &str, params: Value) -> Verdict<Reply> {
        let key = format!("{method} {params}");
        need!(
            !self.fatal.contains(&key),
            "{method} went unanswered in an earlier check"
        );
        let (request, was_ready) = (self.request(method, params), self.is_ready);
        let reply = self.exchange(request);
        if reply.is_err() && was_ready && !self.is_ready {
            self.fatal.insert(key);
        }
        reply
    }

    /// The result of a call that a check only builds on.
    pub(crate) fn fetch(&mut self, method: &str, params: Value) -> Verdict<Value> {
        let result = self.call(method, params).and_then(|reply| reply.result());
        result.map_err(|miss| Miss::Skip(format!("{method}: {}", miss.reason())))
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value) -> Verdict<Reply> {
        let sent = self.send(self.notification(method, params));
        match self.is_http() {
            true => self.reply(&sent),
            false => Ok(Reply::default()),
        }
    }

    /// Makes a round trip, after which the target has read all that went before.
    pub(crate) fn fence(&mut self) -> Verdict<Reply> {
        let (method, params) = (self.suite.harmless)(self.revision());
        self.call(method, params)
    }

    /// What a harmless request gets, for probes that vary one. They are skipped if it gets nothing.
    pub(crate) fn baseline(&mut self) -> Verdict<Value> {
        let ask = |session: &mut Self| Ok(session.fence()?.json().clone());
        let answer = self.once("baseline", ask).map_err(Miss::excuse)?;
        need!(
            answer.is_object(),
            "a harmless request gets no JSON-RPC answer"
        );
        Ok(answer)
    }

    /// Sends something that may rightly or wrongly go unanswered. Later requests show when to
    /// stop waiting, so silence costs no timeout.
    pub(crate) fn provoke(&mut self, outgoing: Outgoing) -> Verdict<Reply> {
        self.baseline()?;
        if self.is_http() && !self.has_side_stream {
            return self.exchange(outgoing.odd());
        }
        let (sent, started) = (self.send(outgoing.odd()), Instant::now());
        let fence = self.harmless();
        let fence = self.send(fence);
        self.reply(&fence)
            .map_err(|miss| Miss::Fail(format!("after this input, {}", miss.reason())))?;
        let grace = GRACE + started.elapsed() * 3;
        let last = self.watch(sent.index, grace, |frame| {
            let is_refusal = frame.rides(&sent) && frame.status() >= Some(400);
            let asked = frame.request.as_ref().map(|request| request.index);
            is_refusal
                || frame.is_response()
                    && asked.is_none_or(|at| (sent.index..fence.index).contains(&at))
        })?;
        Ok(Reply {
            head: last.as_ref().and_then(|last| last.head.clone()),
            frame: last.filter(|last| last.kind == Kind::Message),
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.disconnect();
    }
}
