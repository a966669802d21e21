//! An HTTP server on loopback that a test scripts, and that remembers what it was sent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tieline_http::http::{HeaderValue, StatusCode};
use tieline_http::{
    Body, Bytes, HttpService, Listener, Request, Response, ServerOptions, Url, response,
};

#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) request: Request,
    pub(crate) body: Value,
    /// The JSON-RPC method, or else the HTTP method and the path.
    pub(crate) what: String,
    /// How many requests of the same `what` came before.
    pub(crate) nth: usize,
    pub(crate) origin: String,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.request.info().header(name)
    }

    /// The fields of the query, or else of the body.
    pub(crate) fn form(&self) -> HashMap<String, String> {
        let body = String::from_utf8_lossy(self.request.body());
        let fields = self.request.info().uri().query().unwrap_or(&body);
        Url::parse(&format!("x:?{fields}"))
            .unwrap()
            .query_pairs()
            .into_owned()
            .collect()
    }

    pub(crate) fn result(&self, result: Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": self.body["id"], "result": result })
    }

    pub(crate) fn reply(&self, result: Value) -> Response {
        json(200, self.result(result))
    }

    pub(crate) fn refuse(&self, status: u16, code: i64) -> Response {
        json(
            status,
            json!({ "jsonrpc": "2.0", "id": null, "error": { "code": code, "message": "no" } }),
        )
    }
}

pub(crate) struct Site {
    pub(crate) url: String,
    log: Arc<Mutex<Vec<Seen>>>,
}

impl Site {
    pub(crate) async fn new(answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let listener = Listener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr());
        let site = Self {
            url: url.clone(),
            log: Arc::default(),
        };
        let (log, answer) = (site.log.clone(), Arc::new(answer));
        let endpoint = async move |request: Request| {
            let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
            let line = format!("{} {}", request.info().method(), request.info().path());
            let what = body["method"].as_str().map_or(line, str::to_owned);
            let mut log = log.lock().unwrap();
            let nth = log.iter().filter(|seen| seen.what == what).count();
            log.push(Seen {
                request,
                body,
                what,
                nth,
                origin: url,
            });
            answer(log.last().unwrap())
        };
        tokio::spawn(listener.serve(HttpService::new(endpoint, ServerOptions::new())));
        site
    }

    pub(crate) fn seen(&self, what: &str) -> Vec<Seen> {
        self.log
            .lock()
            .unwrap()
            .iter()
            .filter(|seen| seen.what == what)
            .cloned()
            .collect()
    }
}

pub(crate) async fn eventually(holds: impl Fn() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

pub(crate) fn status(status: u16) -> Response {
    response::empty(status.try_into().unwrap())
}

pub(crate) fn json(status: u16, body: Value) -> Response {
    response::json(status.try_into().unwrap(), body.to_string())
}

pub(crate) fn with(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

pub(crate) fn events(body: Body) -> Response {
    response::typed(
        StatusCode::OK,
        HeaderValue::from_static("text/event-stream"),
        body,
    )
}

/// A stream that ends after `text`.
pub(crate) fn short(text: impl Into<String>) -> Response {
    events(text.into().into())
}

/// A stream that holds `guard` until its reader leaves.
pub(crate) fn endless(guard: impl Send + 'static) -> Response {
    let beats = stream::unfold(guard, async |guard| {
        tokio::time::sleep(Duration::from_millis(10)).await;
        Some((Bytes::from(":\n\n"), guard))
    });
    events(Body::stream(beats.boxed()))
}
