use std::future::pending;
use std::time::Duration;

use serde_json::{Value, json};
use tieline_jsonrpc::{CancelToken, Endpoint, Framing, Peer, Router, Service, Transport};
use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split,
};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

pub(crate) const PIPE: usize = 16 << 10;

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(Duration::from_secs(600), work).await;
    outcome.expect("it never happened")
}

/// On a paused clock, this returns once every other task is waiting.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub(crate) fn router() -> Router {
    async fn boom() {
        panic!("the secret is 42");
    }
    Router::new()
        .method("echo", async |params: Value| params)
        .method("boom", boom)
        .method("hang", pending::<()>)
        .method("sleep", async |[seconds]: [u64; 1]| {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            seconds
        })
}

/// A router whose `watch` never ends, and the token of each call to it.
pub(crate) fn watched() -> (Router, mpsc::Receiver<CancelToken>) {
    let (tokens, started) = mpsc::channel(64);
    let watch = async move |(): (), token: CancelToken| {
        tokens.send(token).await.unwrap();
        pending::<()>().await;
    };
    (router().method("watch", watch), started)
}

pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

fn over(stream: DuplexStream) -> Transport {
    let (read, write) = split(stream);
    Transport::tokio(read, write)
}

/// The two ends of a small pipe.
pub(crate) fn pipe() -> (Transport, Transport) {
    let (left, right) = duplex(PIPE);
    (over(left), over(right))
}

/// Connects two services over `ends`.
pub(crate) fn join(
    endpoint: &Endpoint,
    ends: (Transport, Transport),
    left: impl Service,
    right: impl Service,
) -> (Peer, Peer) {
    let left = endpoint.connect(ends.0, left).unwrap();
    (left, endpoint.connect(ends.1, right).unwrap())
}

/// A peer that writes and reads raw bytes.
pub(crate) struct Raw(pub(crate) BufReader<DuplexStream>);

impl Raw {
    pub(crate) fn new() -> (Self, Transport) {
        let (ours, theirs) = duplex(PIPE);
        (Self(BufReader::new(ours)), over(theirs))
    }

    pub(crate) fn to(service: impl Service) -> Self {
        Self::serving(Endpoint::new(), Framing::Lines, service).0
    }

    pub(crate) fn serving(
        endpoint: Endpoint,
        framing: Framing,
        service: impl Service,
    ) -> (Self, JoinHandle<tieline_jsonrpc::Result<()>>) {
        let (raw, transport) = Self::new();
        let serve = async move { endpoint.serve(transport.framing(framing), service).await };
        (raw, tokio::spawn(serve))
    }

    pub(crate) async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        soon(self.0.write_all(bytes.as_ref())).await.unwrap();
    }

    pub(crate) async fn send(&mut self, message: impl std::fmt::Display) {
        self.write(format!("{message}\n")).await;
    }

    pub(crate) async fn line(&mut self) -> String {
        let mut line = String::new();
        soon(self.0.read_line(&mut line)).await.unwrap();
        line.trim_end().to_owned()
    }

    pub(crate) async fn next(&mut self) -> Value {
        serde_json::from_str(&self.line().await).unwrap()
    }

    pub(crate) async fn ask(&mut self, message: impl std::fmt::Display) -> Value {
        self.send(message).await;
        self.next().await
    }

    /// Ends the input, and gives all that is still to be read.
    pub(crate) async fn finish(mut self) -> String {
        self.0.shutdown().await.unwrap();
        let mut rest = String::new();
        soon(self.0.read_to_string(&mut rest)).await.unwrap();
        rest
    }

    /// Checks that nothing is waiting to be read, and that requests are served.
    pub(crate) async fn assert_idle(&mut self) {
        let reply = self.ask(request("idle", "echo", json!([0]))).await;
        assert_eq!(
            reply,
            json!({"jsonrpc": "2.0", "id": "idle", "result": [0]})
        );
    }
}

pub(crate) fn values(lines: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    lines.lines().map(parse).collect()
}
