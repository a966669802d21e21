//! Which protocol a request is in: by its path, and at the root by its headers and method.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tieline_a2a::types::Operation;
use tieline_http::{Body, Bytes, HttpService, Request, Response, ServerOptions, http, response};
use tieline_jsonrpc::Router;
use tieline_mcp::types::headers;
use tower_service::Service;

const MCP_PATH: &str = "/mcp";
pub(crate) const A2A_PATH: &str = "/a2a";
const RPC_PATH: &str = "/rpc";
const MCP_FAMILIES: [&str; 12] = [
    "completion",
    "elicitation",
    "initialize",
    "logging",
    "notifications",
    "ping",
    "prompts",
    "resources",
    "server",
    "skills",
    "subscriptions",
    "tools",
];

pub(crate) struct Protocols {
    pub(crate) mcp: Option<HttpService>,
    pub(crate) a2a: Option<HttpService>,
    pub(crate) rpc: HttpService,
    pub(crate) methods: Router,
}

#[derive(Clone)]
pub(crate) struct Routes {
    protocols: Arc<Protocols>,
    /// Checks the caller and reads the body, which is what tells the protocol there.
    root: HttpService,
    /// The path of the public URL, which a reverse proxy may or may not remove.
    prefix: Arc<str>,
}

impl Routes {
    pub(crate) fn new(protocols: Protocols, options: ServerOptions, prefix: &str) -> Self {
        let protocols = Arc::new(protocols);
        let shared = protocols.clone();
        let root = HttpService::new(
            async move |request: Request| shared.serve_root(&request).await,
            options,
        );
        Self {
            protocols,
            root,
            prefix: prefix.into(),
        }
    }
}

impl<B> Service<http::Request<B>> for Routes
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: http::Request<B>) -> Self::Future {
        let path = request.uri().path();
        let local = below(path, &self.prefix).unwrap_or(path);
        let (service, own_path) = match local.trim_end_matches('/') {
            MCP_PATH => (self.protocols.mcp.as_ref(), local),
            RPC_PATH => (Some(&self.protocols.rpc), local),
            "" => (None, local),
            _ if self.protocols.a2a.is_none() => (None, local),
            _ => (
                self.protocols.a2a.as_ref(),
                below(local, A2A_PATH).unwrap_or(local),
            ),
        };
        if let Some(uri) = (own_path != path)
            .then(|| at_path(request.uri(), own_path))
            .flatten()
        {
            *request.uri_mut() = uri;
        }
        service.unwrap_or(&self.root).clone().call(request)
    }
}

fn below<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    match path.strip_prefix(prefix)? {
        "" => Some("/"),
        rest => rest.starts_with('/').then_some(rest),
    }
}

fn at_path(uri: &http::Uri, path: &str) -> Option<http::Uri> {
    let target = uri
        .query()
        .map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(target.parse().ok()?);
    http::Uri::from_parts(parts).ok()
}

#[derive(Default, Deserialize)]
struct Head {
    #[serde(default)]
    method: String,
    #[serde(default, deserialize_with = "names_task")]
    params: bool,
}

/// Whether params have `taskId`, as those of MCP's `tasks/get` do and those of A2A's do not.
fn names_task<'de, D: serde::Deserializer<'de>>(params: D) -> Result<bool, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        task_id: Option<IgnoredAny>,
    }
    let raw = <&serde_json::value::RawValue>::deserialize(params)?.get();
    Ok(raw.starts_with('{')
        && serde_json::from_str(raw).is_ok_and(|it: Params| it.task_id.is_some()))
}

impl Protocols {
    async fn serve_root(&self, request: &Request) -> Response {
        let info = request.info();
        if info.path() != "/" {
            return response::text(http::StatusCode::NOT_FOUND, "not found");
        }
        let mut forwarded = http::Request::new(Body::from(request.body().clone()));
        *forwarded.method_mut() = info.method().clone();
        *forwarded.uri_mut() = info.uri().clone();
        *forwarded.headers_mut() = info.headers().clone();
        *forwarded.extensions_mut() = info.extensions().clone();
        if let Some(caller) = info.caller() {
            forwarded.extensions_mut().insert(caller.clone());
        }
        let Ok(response) = self
            .choose(request)
            .unwrap_or(&self.rpc)
            .clone()
            .call(forwarded)
            .await;
        response
    }

    fn choose(&self, request: &Request) -> Option<&HttpService> {
        let has = |name: &str| request.info().headers().contains_key(name);
        if [
            headers::PROTOCOL_VERSION,
            headers::SESSION_ID,
            headers::METHOD,
        ]
        .into_iter()
        .any(has)
        {
            return self.mcp.as_ref();
        }
        if has("a2a-version") {
            return self.a2a.as_ref();
        }
        let body = request
            .body()
            .strip_prefix(b"\xEF\xBB\xBF")
            .unwrap_or(request.body());
        let head = match body.trim_ascii_start().first() {
            Some(b'[') => serde_json::from_slice(body)
                .ok()
                .and_then(|batch: Vec<Head>| batch.into_iter().next()),
            _ => serde_json::from_slice(body).ok(),
        };
        let Head {
            method,
            params: names_task,
        } = head.unwrap_or_default();
        let is_a2a = Operation::named(&method)
            .or(Operation::legacy_named(&method))
            .is_some();
        match &*method {
            _ if self.methods.handles(&method) => None,
            "tasks/get" | "tasks/cancel" | "tasks/update" if names_task => self.mcp.as_ref(),
            _ if is_a2a => self.a2a.as_ref(),
            _ if method
                .split('/')
                .next()
                .is_some_and(|family| MCP_FAMILIES.contains(&family)) =>
            {
                self.mcp.as_ref()
            }
            _ => None,
        }
    }
}
