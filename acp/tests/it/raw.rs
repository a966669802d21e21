//! A peer that writes and reads lines itself.

use std::time::Duration;

use serde_json::{Value, json};
use tieline_acp::client::{ClientBuilder, Session};
use tieline_acp::{Agent, Client, Prompt, Server, StopReason, Transport, Turn};
use tokio::io::{
    AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, ReadHalf, WriteHalf,
};

pub(crate) const CWD: &str = if cfg!(windows) { r"C:\w" } else { "/w" };

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let patience = Duration::from_secs(60);
    tokio::time::timeout(patience, work)
        .await
        .expect("the test hangs")
}

pub(crate) fn server(agent: impl Agent) -> Server {
    Server::new("test", "1", agent)
}

pub(crate) fn parrot() -> Server {
    server(async |prompt: Prompt, turn: Turn| {
        turn.say(prompt.text()).await.map(|()| StopReason::EndTurn)
    })
}

pub(crate) fn prompt(session: &str, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

pub(crate) fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
}

pub(crate) fn update(update: Value) -> Value {
    let params = json!({"sessionId": "s", "update": update});
    json!({"jsonrpc": "2.0", "method": "session/update", "params": params})
}

pub(crate) fn result(request: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

pub(crate) struct Raw {
    input: Lines<BufReader<ReadHalf<DuplexStream>>>,
    output: WriteHalf<DuplexStream>,
}

impl Raw {
    pub(crate) fn pair() -> (Self, Transport) {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let ((input, output), (read, write)) = (tokio::io::split(ours), tokio::io::split(theirs));
        let input = BufReader::new(input).lines();
        (Self { input, output }, Transport::tokio(read, write))
    }

    /// A client of `server` that has not yet said a word.
    pub(crate) fn silent(server: Server) -> Self {
        let (raw, transport) = Self::pair();
        tokio::spawn(server.serve(transport));
        raw
    }

    /// A client of `server` with no capabilities.
    pub(crate) async fn client(server: Server, version: u16) -> Self {
        let mut raw = Self::silent(server);
        let hello = json!({"protocolVersion": version, "info": {"name": "raw", "version": "1"}});
        raw.call("initialize", hello).await;
        raw
    }

    pub(crate) async fn new_session(&mut self) -> String {
        let opened = self
            .call("session/new", json!({"cwd": CWD, "mcpServers": []}))
            .await;
        opened["result"]["sessionId"].as_str().unwrap().to_owned()
    }

    /// An agent that has shaken hands with our client.
    pub(crate) async fn agent(builder: ClientBuilder, version: u16) -> (Self, Client) {
        let (mut raw, transport) = Self::pair();
        let hello = json!({
            "protocolVersion": version,
            "agentCapabilities": {"loadSession": true},
            "capabilities": {"session": {}},
        });
        let builder = builder.max_version(tieline_acp::Version(version));
        let (client, _) = tokio::join!(builder.over(transport), raw.answer(hello));
        (raw, client.unwrap())
    }

    /// An agent on which our client has opened the session `s`.
    pub(crate) async fn session(builder: ClientBuilder, version: u16) -> (Self, Session) {
        let (mut raw, client) = Self::agent(builder, version).await;
        let (session, _) = tokio::join!(
            client.new_session(CWD),
            raw.answer(json!({"sessionId": "s"}))
        );
        (raw, session.unwrap())
    }

    pub(crate) async fn write(&mut self, text: &str) {
        self.output.write_all(text.as_bytes()).await.unwrap();
    }

    /// Sends the messages in one write.
    pub(crate) async fn send(&mut self, messages: impl IntoIterator<Item = Value>) {
        let lines: String = messages.into_iter().map(|it| format!("{it}\n")).collect();
        self.write(&lines).await;
    }

    pub(crate) async fn request(&mut self, id: i64, method: &str, params: Value) {
        self.send([json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})])
            .await;
    }

    pub(crate) async fn notify(&mut self, method: &str, params: Value) {
        self.send([json!({"jsonrpc": "2.0", "method": method, "params": params})])
            .await;
    }

    /// Gives the response, which must be the next message.
    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(99, method, params).await;
        let response = self.read().await;
        assert_eq!(
            (&response["id"], &response["method"]),
            (&99.into(), &Value::Null),
            "{response}"
        );
        response
    }

    /// Answers the next request, and gives it.
    pub(crate) async fn answer(&mut self, answer: Value) -> Value {
        let request = self.read().await;
        self.send([result(&request, answer)]).await;
        request
    }

    pub(crate) async fn try_read(&mut self) -> Option<Value> {
        let line = soon(self.input.next_line()).await.unwrap()?;
        Some(serde_json::from_str(&line).unwrap())
    }

    pub(crate) async fn read(&mut self) -> Value {
        self.try_read().await.expect("the connection has ended")
    }

    /// The next `count` messages, each in a word or two.
    pub(crate) async fn gist(&mut self, count: usize) -> Vec<String> {
        let mut gists = Vec::new();
        for _ in 0..count {
            let message = self.read().await;
            let (update, id) = (&message["params"]["update"], &message["id"]);
            let words = match message["method"].as_str() {
                Some("session/update") => {
                    let members = ["sessionUpdate", "state", "stopReason", "status"];
                    members
                        .map(|it| &update[it])
                        .into_iter()
                        .chain([&update["content"]["text"]])
                        .collect()
                }
                Some(_) => vec![&message["method"]],
                None => vec![
                    id,
                    &message["result"]["stopReason"],
                    &message["error"]["code"],
                ],
            };
            let words = words.into_iter().filter(|it| !it.is_null());
            let words: Vec<_> = words.map(|it| it.to_string().replace('"', "")).collect();
            gists.push(words.join(" "));
        }
        gists
    }

    pub(crate) async fn hang_up(&mut self) {
        self.output.shutdown().await.unwrap();
    }
}
