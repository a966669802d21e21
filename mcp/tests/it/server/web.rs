//! An HTTP client that calls the service without a socket.

use axum::body::{Body, BodyDataStream};
use axum::http::{HeaderMap, Request};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tieline_http::HttpService;
use tieline_mcp::types::headers::named_member;
use tieline_mcp::{Revision, Server};
use tower_service::Service;

use super::wire::{MODERN, able, hello, patiently, with_meta, with_tasks};

#[derive(Clone)]
pub(super) struct Web {
    pub(super) service: HttpService,
    headers: Vec<(String, String)>,
    is_modern: bool,
}

pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    body: BodyDataStream,
    unread: String,
    /// The id of the last event read.
    pub(super) last_id: String,
}

impl Web {
    pub(super) fn new(server: &Server) -> Self {
        Self {
            service: server.clone().into_service(),
            headers: Vec::new(),
            is_modern: false,
        }
        .with("content-type", "application/json")
        .with("accept", "application/json, text/event-stream")
    }

    pub(super) fn modern(server: &Server) -> Self {
        Self {
            is_modern: true,
            ..Self::new(server)
        }
        .with("mcp-protocol-version", MODERN.as_str())
    }

    /// The same client with a header set, or removed if `value` is empty.
    pub(super) fn with(&self, name: &str, value: &str) -> Self {
        let mut web = self.clone();
        web.headers.retain(|it| it.0 != name);
        web.headers.push((name.to_owned(), value.to_owned()));
        web
    }

    /// The same client, talking to the server that `other` talks to.
    pub(super) fn at(&self, other: &Self) -> Self {
        Self {
            service: other.service.clone(),
            ..self.clone()
        }
    }

    /// A client inside a new session.
    pub(super) async fn session(&self, revision: Revision) -> Self {
        let answer = self.request("initialize", hello(revision, &able())).await;
        let id = answer.headers["mcp-session-id"].to_str().unwrap();
        self.with("mcp-session-id", id)
            .with("mcp-protocol-version", revision.as_str())
    }

    pub(super) async fn send(&self, method: &str, target: &str, body: String) -> Answer {
        let head = Request::builder()
            .method(method)
            .uri(target)
            .header("host", "localhost");
        let headers = self.headers.iter().filter(|it| !it.1.is_empty());
        let request = headers
            .fold(head, |head, (name, value)| head.header(name, value))
            .body(Body::from(body));
        let (head, body) = self
            .service
            .clone()
            .call(request.unwrap())
            .await
            .unwrap()
            .into_parts();
        let (body, unread, last_id) = (
            Body::new(body).into_data_stream(),
            String::new(),
            String::new(),
        );
        Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            unread,
            last_id,
        }
    }

    pub(super) async fn post(&self, body: impl ToString) -> Answer {
        self.send("POST", "/mcp", body.to_string()).await
    }

    pub(super) async fn get(&self) -> Answer {
        self.send("GET", "/mcp", String::new()).await
    }

    pub(super) async fn delete(&self) -> Answer {
        self.send("DELETE", "/mcp", String::new()).await
    }

    /// Sends a request with the id 1. A modern one gets the headers that were not set.
    pub(super) async fn request(&self, method: &str, mut params: Value) -> Answer {
        let mut web = self.clone();
        if self.is_modern {
            params = with_meta(params, &with_tasks());
            let name = named_member(method)
                .and_then(|it| params[it].as_str())
                .unwrap_or_default();
            for (header, value) in [("mcp-method", method), ("mcp-name", name)] {
                if self.headers.iter().all(|it| it.0 != header) {
                    web = web.with(header, value);
                }
            }
        }
        web.post(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
            .await
    }

    pub(super) async fn result(&self, method: &str, params: Value) -> Value {
        let reply = self.request(method, params).await.json().await;
        reply
            .get("result")
            .unwrap_or_else(|| panic!("{method}: {reply}"))
            .clone()
    }

    pub(super) async fn call(&self, name: &str) -> Answer {
        self.request("tools/call", json!({ "name": name })).await
    }

    /// Calls a tool, and asks for its progress.
    pub(super) async fn call_loudly(&self, name: &str) -> Answer {
        self.request(
            "tools/call",
            json!({ "name": name, "_meta": { "progressToken": 1 } }),
        )
        .await
    }

    pub(super) async fn answer(&self, question: &Value, result: Value) {
        let response = json!({ "jsonrpc": "2.0", "id": question["id"], "result": result });
        assert_eq!(self.post(response).await.status, 202);
    }

    pub(super) async fn cancel(&self) {
        let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
        assert_eq!(self.post(cancel).await.status, 202);
    }

    /// Polls a task until it has `status`.
    pub(super) async fn task_in(&self, task: &Value, status: &str) -> Value {
        patiently(async {
            loop {
                match self
                    .result("tasks/get", json!({ "taskId": task["taskId"] }))
                    .await
                {
                    task if task["status"] == status => return task,
                    task => assert!(
                        ["working", "input_required"]
                            .map(Value::from)
                            .contains(&task["status"]),
                        "{task}"
                    ),
                }
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
        })
        .await
    }
}

impl Answer {
    async fn fill(&mut self) -> Option<()> {
        let chunk = patiently(self.body.next()).await?.unwrap();
        self.unread.push_str(str::from_utf8(&chunk).unwrap());
        Some(())
    }

    pub(super) async fn json(mut self) -> Value {
        while self.fill().await.is_some() {}
        serde_json::from_str(&self.unread)
            .unwrap_or_else(|_| panic!("{}: {}", self.status, self.unread))
    }

    /// The status, and the code of the JSON-RPC error.
    pub(super) async fn refusal(self) -> (u16, i64) {
        (
            self.status,
            self.json().await["error"]["code"]
                .as_i64()
                .expect("an error"),
        )
    }

    /// The data of the next event that has any.
    pub(super) async fn data(&mut self) -> Option<String> {
        assert_eq!(self.headers["content-type"], "text/event-stream");
        loop {
            let Some(end) = self.unread.find("\n\n") else {
                self.fill().await?;
                continue;
            };
            let event: String = self.unread.drain(..end + 2).collect();
            let field = |name| {
                event
                    .lines()
                    .find_map(|line| line.strip_prefix(name))
                    .map(String::from)
            };
            self.last_id = field("id: ").unwrap_or_else(|| self.last_id.clone());
            if let Some(data) = field("data: ").filter(|it| !it.is_empty()) {
                return Some(data);
            }
        }
    }

    pub(super) async fn event(&mut self) -> Value {
        serde_json::from_str(&self.data().await.expect("an event")).unwrap()
    }
}
