//! Plain JSON-RPC, one body to a POST.

use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::header::ACCEPT;
use http::{Method, StatusCode};
use tieline_jsonrpc::{self as rpc, Error, Exchange, Service};
use tokio::net::ToSocketAddrs;

use super::{Endpoint, HttpService, Request, Response, ServerOptions, response};
use crate::Event;

/// Serves a JSON-RPC [`Service`], such as a router, over HTTP, and with the `websocket` feature
/// over WebSocket too.
#[derive(Clone)]
#[must_use]
pub struct JsonRpc {
    service: Arc<dyn Service>,
    endpoint: rpc::Endpoint,
    options: ServerOptions,
}

impl JsonRpc {
    /// Serves `service` with the default settings.
    pub fn new(service: impl Service) -> Self {
        Self {
            service: Arc::new(service),
            endpoint: rpc::Endpoint::new(),
            options: ServerOptions::new(),
        }
    }

    /// Sets the engine's limits, dialect and tap.
    pub fn endpoint(self, endpoint: rpc::Endpoint) -> Self {
        Self { endpoint, ..self }
    }

    /// Sets who may reach the server, and its HTTP limits.
    pub fn options(self, options: ServerOptions) -> Self {
        Self { options, ..self }
    }

    /// A tower service, to mount in axum or to give to a [`Listener`](super::Listener).
    pub fn into_service(self) -> HttpService {
        let options = self.options.clone();
        HttpService::new(self, options)
    }

    /// Listens on `address` until the future is dropped.
    pub async fn serve_http(self, address: impl ToSocketAddrs) -> rpc::Result<()> {
        let served = self.into_service().serve(address).await;
        served.map_err(Error::transport)
    }

    #[cfg(feature = "websocket")]
    fn upgrade(&self, request: &Request) -> Response {
        let endpoint = self.endpoint.clone().extension(request.info().clone());
        let service = self.service.clone();
        request.websocket(async move |transport| endpoint.serve(transport, service).await)
    }
}

impl Endpoint for JsonRpc {
    async fn handle(&self, request: Request) -> Response {
        #[cfg(feature = "websocket")]
        if request.is_websocket() {
            return self.upgrade(&request);
        }
        if request.method() != Method::POST {
            return response::method_not_allowed("POST");
        }
        // A page can post other types to any origin without asking first.
        if !request.has_content_type("application/json") {
            let reason = "the body must be of type application/json";
            return response::text(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason);
        }
        let extensions = request.to_extensions();
        match (self.endpoint).exchange(&*self.service, request.body(), extensions) {
            Ok(exchange) => answer(&request, exchange).await,
            Err(error) => response::unavailable(error.into_reply().message),
        }
    }
}

async fn answer(request: &Request, mut exchange: Exchange) -> Response {
    while let Some(frame) = exchange.next().await {
        if frame.is_reply() {
            return response::json(StatusCode::OK, frame.into_bytes());
        }
        if asks_for_events(request) {
            let frames = stream::iter([frame]).chain(exchange);
            return request.events(frames.map(|frame| Event::new(frame.into_bytes())));
        }
    }
    response::empty(StatusCode::NO_CONTENT)
}

/// `*/*` is not enough: most JSON-RPC clients send it, and read only JSON.
fn asks_for_events(request: &Request) -> bool {
    const EVENTS: &str = "text/event-stream";
    let accept = request.header(ACCEPT).unwrap_or_default();
    accept.to_ascii_lowercase().contains(EVENTS) && request.accepts(EVENTS)
}

impl fmt::Debug for JsonRpc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonRpc")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
