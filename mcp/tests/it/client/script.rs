//! The server's end of a connection, in the test's hands.

use serde_json::{Value, json};
use tieline_jsonrpc::Transport;
use tieline_mcp::{Client, ClientBuilder, Revision};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split};

pub(crate) const MODERN: Revision = Revision::LATEST;
pub(crate) const LEGACY: Revision = Revision::LATEST_LEGACY;

pub(crate) struct Script(BufReader<DuplexStream>);

pub(crate) fn pair() -> (Transport, Script) {
    let (ours, theirs) = duplex(1 << 20);
    let (read, write) = split(ours);
    (
        Transport::tokio(read, write),
        Script(BufReader::new(theirs)),
    )
}

/// What a server that offers everything answers to either handshake.
pub(crate) fn terms(revision: Revision) -> Value {
    json!({
        "protocolVersion": revision.as_str(),
        "supportedVersions": [revision.as_str()],
        "serverInfo": { "name": "scripted", "version": "1" },
        "capabilities": {
            "tools": { "listChanged": true },
            "prompts": {},
            "resources": { "subscribe": true },
            "logging": {},
            "completions": {},
            "extensions": { "io.modelcontextprotocol/tasks": {}, "io.modelcontextprotocol/skills": {} },
        },
    })
}

pub(crate) fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub(crate) async fn open(builder: ClientBuilder, revision: Revision) -> (Client, Script) {
    let (transport, mut server) = pair();
    let builder = builder.revision(revision);
    let (client, ()) = tokio::join!(builder.over(transport), async {
        if revision.is_modern() {
            server.answer("server/discover", terms(revision)).await;
        } else {
            server.answer("initialize", terms(revision)).await;
            server.expect("notifications/initialized").await;
        }
    });
    (client.unwrap(), server)
}

impl Script {
    pub(crate) async fn read(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        let message = self.read().await;
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub(crate) async fn write(&mut self, line: impl std::fmt::Display) {
        self.0
            .write_all(format!("{line}\n").as_bytes())
            .await
            .unwrap();
    }

    pub(crate) async fn reply(&mut self, request: &Value, result: Value) {
        self.write(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
            .await;
    }

    pub(crate) async fn refuse(&mut self, method: &str, code: i64, data: Value) {
        let (request, error) = (
            self.expect(method).await,
            json!({ "code": code, "message": "no", "data": data }),
        );
        self.write(json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }))
            .await;
    }

    /// Answers the next request, and gives its params.
    pub(crate) async fn answer(&mut self, method: &str, result: Value) -> Value {
        let mut request = self.expect(method).await;
        self.reply(&request, result).await;
        request["params"].take()
    }

    pub(crate) async fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }))
            .await;
    }

    /// Gives the client's whole response.
    pub(crate) async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.write(json!({ "jsonrpc": "2.0", "id": "q", "method": method, "params": params }))
            .await;
        self.read().await
    }
}
