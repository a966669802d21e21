//! Plain JSON-RPC, one body to a POST.

use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::header::ACCEPT;
use http::{Method, StatusCode};
use tieline_jsonrpc::{self as rpc, Error, Exchange, Service};
use tokio::net::ToSocketAddrs;

use super::{Endpoint, HttpService, Listener, Request, Response, ServerOptions, response};
use crate::{Auth, Event};

/// Serves a JSON-RPC [`Service`], such as a router, over HTTP, and with the `websocket` feature
/// over WebSocket too.
#[derive(Clone)]
#[must_use]
pub struct JsonRpc {
    service: Arc<dyn Service>,
    endpoint: rpc::Endpoint,
    options: ServerOptions,
    auth: Option<Auth>,
}

impl JsonRpc {
    /// Serves `service` with the default settings.
    pub fn new(service: impl Service) -> Self {
        Self {
            service: Arc::new(service),
            endpoint: rpc::Endpoint::new(),
            options: ServerOptions::new(),
            auth: None,
        }
    }

    /// Sets the engine's limits, dialect and tap.
    pub fn endpoint(self, endpoint: rpc::Endpoint) -> Self {
        Self { endpoint, ..self }
    }

    /// Sets who may reach the server, and its HTTP limits.
    pub fn http(self, options: ServerOptions) -> Self {
        Self { options, ..self }
    }

    /// Authenticates every request.
    pub fn auth(self, auth: Auth) -> Self {
        let auth = Some(auth);
        Self { auth, ..self }
    }

    /// A tower service, to mount in axum or to give to a [`Listener`].
    pub fn into_service(self) -> HttpService {
        let auth = self.auth.clone().into_iter();
        let options = auth.fold(self.options.clone(), ServerOptions::auth);
        HttpService::new(self, options)
    }

    /// Listens on `address` until the future is dropped.
    pub async fn serve_http(self, address: impl ToSocketAddrs) -> rpc::Result<()> {
        let listener = Listener::bind(address).await;
        self.serve_on(listener.map_err(Error::transport)?).await
    }

    /// Serves on `listener` until it has shut down.
    pub async fn serve_on(self, listener: Listener) -> rpc::Result<()> {
        let served = listener.serve(self.into_service()).await;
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
