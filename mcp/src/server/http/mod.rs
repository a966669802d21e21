//! One HTTP endpoint for every revision.

mod access;
pub(super) mod headers;
mod legacy;
mod pair;
mod reply;
mod sessions;
mod streams;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use tieline_http::http::{Method, StatusCode};
use tieline_http::{
    Auth, Event, HttpService, Listener, Request, Response, ServerOptions, response,
};
use tieline_jsonrpc::{Error, Result, Service};
use tokio::net::ToSocketAddrs;

pub use self::access::insufficient_scope;
use self::headers::{METHOD, PROTOCOL_VERSION};
use self::reply::{EVENTS, Opening, refusal};
use self::sessions::Sessions;
use super::Server;
use super::core::Core;
use super::dispatch::{Carrier, Dispatcher};
use crate::types::{Revision, method};

#[derive(Clone)]
pub(super) struct Settings {
    options: Option<ServerOptions>,
    auth: Option<Auth>,
    has_pair: bool,
    max_sessions: usize,
    session_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            options: None,
            auth: None,
            has_pair: false,
            max_sessions: 10_000,
            session_timeout: Duration::from_secs(30 * 60),
        }
    }
}

impl Server {
    /// Sets the hosts and origins that may reach the server, and its HTTP limits.
    pub fn http(self, options: ServerOptions) -> Self {
        self.change(|core| core.http.options = Some(options))
    }

    /// Authenticates every HTTP request. Sessions, tasks and sealed state then belong to their caller.
    pub fn auth(self, auth: Auth) -> Self {
        self.change(|core| core.http.auth = Some(auth))
    }

    /// Also serves the HTTP+SSE transport of 2024-11-05, at the same address.
    pub fn http_sse(self) -> Self {
        self.change(|core| core.http.has_pair = true)
    }

    /// Sets how many legacy HTTP sessions this process holds. At the limit the
    /// one that has been idle longest goes. Default: 10,000.
    pub fn max_sessions(self, sessions: usize) -> Self {
        self.change(|core| core.http.max_sessions = sessions)
    }

    /// Sets how long a legacy HTTP session may be idle. Default: 30 minutes.
    pub fn session_timeout(self, timeout: Duration) -> Self {
        let timeout = timeout.clamp(Duration::from_millis(10), Duration::from_secs(365 * 86_400));
        self.change(|core| core.http.session_timeout = timeout)
    }

    /// A tower service that answers at any path, to mount in axum or to give to a [`Listener`].
    pub fn into_service(self) -> HttpService {
        let (core, settings) = (&self.0, self.0.http.clone());
        let default = || ServerOptions::new().max_body(core.endpoint.get_limits().message_bytes);
        let options = settings.options.unwrap_or_else(default);
        let endpoint = Http {
            core: core.clone(),
            stateless: Dispatcher::service(core, Arc::default(), Carrier::Stateless),
            sessions: OnceLock::new(),
            pairs: Arc::default(),
        };
        // Outside a runtime this fails, and the first request does it.
        endpoint.sessions().ok();
        HttpService::new(
            endpoint,
            settings.auth.into_iter().fold(options, ServerOptions::auth),
        )
    }

    /// Serves at `/mcp` on `address` until the future is dropped.
    pub async fn serve_http(self, address: impl ToSocketAddrs) -> Result<()> {
        self.serve_on(Listener::bind(address).await.map_err(Error::transport)?)
            .await
    }

    /// Serves at `/mcp` until `listener` has [shut down](Listener::shutdown_on).
    /// Running tasks then get the [closing grace](tieline_jsonrpc::Limits::closing_grace),
    /// and those that outlast it are left to other replicas.
    pub async fn serve_on(self, listener: Listener) -> Result<()> {
        let core = self.0.clone();
        listener
            .serve(self.into_service().at("/mcp"))
            .await
            .map_err(Error::transport)?;
        core.store()
            .drain(core.endpoint.get_limits().closing_grace)
            .await;
        Ok(())
    }
}

struct Http {
    core: Arc<Core>,
    stateless: Arc<dyn Service>,
    sessions: OnceLock<Arc<Sessions>>,
    pairs: Arc<pair::Pairs>,
}

impl tieline_http::Endpoint for Http {
    async fn handle(&self, request: Request) -> Response {
        self.route(&request)
            .await
            .unwrap_or_else(|error| match error.is_retryable() {
                true => response::unavailable(error.message()),
                false => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
            })
    }
}

impl Http {
    /// The first use starts the background work.
    fn sessions(&self) -> Result<&Arc<Sessions>> {
        if let Some(sessions) = self.sessions.get() {
            return Ok(sessions);
        }
        self.core.start()?;
        let sessions = Sessions::start(&self.core)?;
        Ok(self.sessions.get_or_init(|| sessions))
    }

    async fn route(&self, request: &Request) -> Result<Response> {
        let (sessions, revisions) = (self.sessions()?, &self.core.revisions);
        let is_post = request.method() == Method::POST;
        // A page can post other types to any origin without asking first.
        if is_post && !request.has_content_type("application/json") {
            let error = Error::invalid_request("the body must be of type application/json");
            return Ok(refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
        }
        let version = request.header(&PROTOCOL_VERSION);
        let named = version.map(|it| revisions.iter().find(|known| known.as_str() == it));
        let is_legacy = match named {
            Some(revision) => revision.is_some_and(|it| !it.is_modern()),
            None => revisions.iter().any(|it| !it.is_modern()),
        };
        if self.core.http.has_pair && is_legacy && pair::is_meant(request) {
            Box::pin(self.pairs.handle(&self.core, request)).await
        } else if is_legacy {
            legacy::handle(sessions, request).await
        } else if !revisions.iter().any(|it| it.is_modern()) {
            Ok(refusal(
                StatusCode::BAD_REQUEST,
                Error::invalid_request("unsupported protocol version"),
            ))
        } else if is_post {
            self.answer_alone(request).await
        } else if version.is_some_and(|it| Revision::parse(it).is_none()) {
            Ok(refusal(
                StatusCode::BAD_REQUEST,
                Error::invalid_request("unsupported protocol version"),
            ))
        } else {
            Ok(response::method_not_allowed("POST"))
        }
    }

    /// A modern request. It is cancelled when its connection ends.
    async fn answer_alone(&self, request: &Request) -> Result<Response> {
        let mut extensions = request.to_extensions();
        if request.header(&METHOD) == Some(method::LISTEN.name) {
            if !request.accepts(EVENTS) {
                return Ok(reply::needs_events());
            }
            extensions.insert(request.clone());
        }
        let mut exchange =
            self.core
                .endpoint
                .exchange(&*self.stateless, request.body(), extensions)?;
        let opening = match exchange.next().now_or_never().flatten() {
            Some(frame) if frame.is_reply() => Opening::Whole(Some(frame)),
            // Boxed, so that the future of every other request stays small.
            first => Box::pin(reply::opening(&mut exchange, first, request, |_| {})).await,
        };
        Ok(match opening {
            Opening::Whole(frame) => reply::whole(frame, request, true),
            Opening::Stream(first) => request.events(
                stream::iter(first)
                    .chain(exchange)
                    .map(|it| Event::new(it.into_bytes())),
            ),
        })
    }
}
