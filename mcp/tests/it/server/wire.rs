//! A client that writes and reads plain lines.

use std::time::Duration;

use serde_json::{Value, json};
use tieline_mcp::{CancelToken, Context, Revision, Server, ToolDef, Transport};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};

pub(super) const MODERN: Revision = Revision::V2026_07_28;
pub(super) const LEGACY: Revision = Revision::V2025_11_25;

pub(super) fn server() -> Server {
    Server::new("test", "1.0.0")
}

pub(super) async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work)
        .await
        .expect("an answer in time")
}

pub(super) fn able() -> Value {
    json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {}, "roots": {} })
}

pub(super) fn hello(revision: Revision, capabilities: &Value) -> Value {
    let client = json!({ "name": "wire", "version": "1" });
    json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": client })
}

/// Adds what a modern request must say.
pub(super) fn with_meta(mut params: Value, capabilities: &Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(MODERN);
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
    params
}

pub(super) fn text(result: &Value) -> &str {
    result["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no text in {result}"))
}

pub(super) struct Wire {
    pub(super) input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    pub(super) revision: Revision,
    pub(super) capabilities: Value,
    /// The result of `initialize` or of `server/discover`.
    pub(super) greeting: Value,
    /// The notifications that came before replies.
    pub(super) heard: Vec<Value>,
    sent: u64,
}

impl Wire {
    /// A connection on which nothing has been said.
    pub(super) fn silent(server: &Server) -> Self {
        let ((input, read), (output, write)) =
            (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
        tokio::spawn(server.serve(Transport::tokio(read, write)));
        let output = BufReader::new(output).lines();
        let (greeting, heard, sent) = Default::default();
        Self {
            input,
            output,
            revision: LEGACY,
            capabilities: able(),
            greeting,
            heard,
            sent,
        }
    }

    pub(super) async fn open(server: &Server, revision: Revision) -> Self {
        Self::open_with(server, revision, able()).await
    }

    pub(super) async fn open_with(
        server: &Server,
        revision: Revision,
        capabilities: Value,
    ) -> Self {
        let mut wire = Self {
            revision,
            capabilities,
            ..Self::silent(server)
        };
        if revision.is_modern() {
            wire.greeting = wire.result("server/discover", json!({})).await;
        } else {
            wire.greeting = wire
                .result("initialize", hello(revision, &wire.capabilities))
                .await;
            wire.notify("notifications/initialized", json!({})).await;
        }
        wire
    }

    pub(super) async fn write(&mut self, line: impl ToString) {
        self.input
            .write_all(format!("{}\n", line.to_string()).as_bytes())
            .await
            .unwrap();
    }

    pub(super) async fn read_line(&mut self) -> Option<String> {
        patiently(self.output.next_line()).await.unwrap()
    }

    pub(super) async fn read(&mut self) -> Value {
        serde_json::from_str(&self.read_line().await.expect("a message")).unwrap()
    }

    pub(super) async fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }))
            .await;
    }

    /// Sends a request, and gives its id.
    pub(super) async fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision.is_modern() {
            params = with_meta(params, &self.capabilities);
        }
        self.sent += 1;
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }),
        )
        .await;
        self.sent
    }

    /// The next message that is no notification.
    pub(super) async fn next(&mut self) -> Value {
        loop {
            match self.read().await {
                message if message.get("id").is_some() => return message,
                notification => self.heard.push(notification),
            }
        }
    }

    pub(super) async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        let reply = self.next().await;
        assert_eq!(reply["id"], id, "{reply}");
        reply
    }

    pub(super) async fn result(&mut self, method: &str, params: Value) -> Value {
        let reply = self.request(method, params).await;
        reply
            .get("result")
            .unwrap_or_else(|| panic!("{method}: {reply}"))
            .clone()
    }

    pub(super) async fn error(&mut self, method: &str, params: Value) -> Value {
        let reply = self.request(method, params).await;
        reply
            .get("error")
            .unwrap_or_else(|| panic!("{method}: {reply}"))
            .clone()
    }

    pub(super) async fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.result(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        )
        .await
    }

    pub(super) async fn tools(&mut self) -> Value {
        self.result("tools/list", json!({})).await["tools"].take()
    }
}

pub(super) fn accept(content: Value) -> Value {
    json!({ "action": "accept", "content": content })
}

pub(super) fn with_tasks() -> Value {
    let mut capabilities = able();
    capabilities["extensions"] = json!({ "io.modelcontextprotocol/tasks": {} });
    capabilities
}

/// A tool, `hold`, that waits until it is let go, and shows what became of it.
#[derive(Clone, Default)]
pub(super) struct Gate {
    pub(super) entered: CancelToken,
    pub(super) opened: CancelToken,
    pub(super) dropped: CancelToken,
    pub(super) passed: CancelToken,
}

impl Gate {
    pub(super) async fn pass(self) -> &'static str {
        struct OnDrop(CancelToken);

        impl Drop for OnDrop {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }

        let _held = OnDrop(self.dropped);
        self.entered.cancel();
        self.opened.cancelled().await;
        self.passed.cancel();
        "passed"
    }

    pub(super) fn tool(&self) -> ToolDef {
        let gate = self.clone();
        ToolDef::new("hold", "Waits", async move |context: Context| {
            context.progress_with(1.0, None, "waiting").await.ok();
            gate.pass().await
        })
    }
}

pub(super) async fn fired(token: &CancelToken) {
    patiently(token.cancelled()).await;
}
