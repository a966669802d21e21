//! The tower service that checks a request and hands it to an [`Endpoint`].

mod body;
mod cohort;
mod guard;
mod listener;
mod options;
mod read;
mod request;
pub mod response;
mod rpc;
mod socket;
mod sse;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::{Context, Poll};
use std::{fmt, io};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{Method, StatusCode};
use tokio::net::ToSocketAddrs;
use tokio::sync::watch;

pub use body::Body;
pub use listener::Listener;
pub use options::ServerOptions;
pub use request::Request;
pub use rpc::JsonRpc;

use self::cohort::{Cohort, step_aside};
use self::listener::Connection;
use self::read::{Lease, read_body};
use crate::auth::bearer_challenge;
use crate::{Auth, AuthError, Caller, RequestInfo};

/// What an [`Endpoint`] answers.
pub type Response = http::Response<Body>;

/// The part of a server that knows its protocol. An async closure that takes a [`Request`] is one.
pub trait Endpoint: Send + Sync + 'static {
    /// Answers a request. The future is dropped if the client goes away.
    fn handle(&self, request: Request) -> impl Future<Output = Response> + Send;

    /// Whether this route is served without authentication. None is by default.
    fn is_public(&self, method: &Method, path: &str) -> bool {
        _ = (method, path);
        false
    }
}

impl<F, Fut> Endpoint for F
where
    F: FnOnce(Request) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Response> + Send,
{
    fn handle(&self, request: Request) -> impl Future<Output = Response> + Send {
        self.clone()(request)
    }
}

trait DynEndpoint: Send + Sync {
    fn handle(&self, request: Request) -> BoxFuture<'_, Response>;
    fn is_public(&self, method: &Method, path: &str) -> bool;
}

impl<E: Endpoint> DynEndpoint for E {
    fn handle(&self, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(Endpoint::handle(self, request))
    }

    fn is_public(&self, method: &Method, path: &str) -> bool {
        Endpoint::is_public(self, method, path)
    }
}

/// An [`Endpoint`] behind the checks and limits of its [`ServerOptions`].
///
/// It is a tower service, so it also mounts in axum. A [`Caller`] that a layer in front of it
/// put into the request's extensions counts as authenticated.
#[derive(Clone)]
pub struct HttpService(Arc<Shared>);

#[derive(Clone)]
struct Shared {
    endpoint: Arc<dyn DynEndpoint>,
    options: ServerOptions,
    path: Option<String>,
    held: Arc<AtomicUsize>,
    cohort: Arc<Cohort>,
    closing: watch::Sender<bool>,
}

impl HttpService {
    /// Serves `endpoint` at every path.
    pub fn new(endpoint: impl Endpoint, options: ServerOptions) -> Self {
        let (held, cohort, closing) = Default::default();
        Self(Arc::new(Shared {
            endpoint: Arc::new(endpoint),
            options,
            path: None,
            held,
            cohort,
            closing,
        }))
    }

    /// Serves the endpoint at `path` only, with or without a final slash.
    #[must_use]
    pub fn at(mut self, path: impl AsRef<str>) -> Self {
        Arc::make_mut(&mut self.0).path = Some(path.as_ref().trim_matches('/').to_owned());
        self
    }

    /// Listens on `address` until the future is dropped. [`Listener`] offers more control.
    pub async fn serve(self, address: impl ToSocketAddrs) -> io::Result<()> {
        Listener::bind(address).await?.serve(self).await
    }

    /// Ends the streams that have no end of their own, so that another server that this one
    /// is mounted in can shut down. A [`Listener`] does so by itself.
    pub fn close(&self) {
        self.0.closing.send_replace(true);
    }
}

impl<B> tower_service::Service<http::Request<B>> for HttpService
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let server = self.0.clone();
        let (mut head, body) = request.into_parts();
        Box::pin(async move {
            let origin = match server.options.guard.check(&head) {
                Ok(origin) => origin,
                Err(reason) => return Ok(response::text(StatusCode::FORBIDDEN, reason)),
            };
            let mut response = 'answer: {
                if let Some(response) = server.answer_itself(&head, origin.is_some()) {
                    break 'answer response;
                }
                let mut caller = head.extensions.get::<Caller>().cloned();
                if let Some(auth) = &server.options.auth {
                    auth.conceal(&mut head.headers);
                    if caller.is_none() && !server.endpoint.is_public(&head.method, head.uri.path())
                    {
                        match auth.authenticate(&head.headers).await {
                            Ok(found) => caller = found,
                            Err(error) => break 'answer refusal(Some(auth), &error),
                        }
                    }
                }
                let mut lease = Lease::new(server.held.clone());
                let body = match read_body(body, &mut lease, &server.options).await {
                    Ok(body) => body,
                    Err(unread) => break 'answer unread.into(),
                };
                let remote = head
                    .extensions
                    .get::<Arc<Connection>>()
                    .map(|connection| connection.remote);
                let info = RequestInfo::new(head, caller, remote);
                let has_company = server.cohort.gather().await;
                let mut response = server
                    .endpoint
                    .handle(Request {
                        info,
                        body,
                        server: server.clone(),
                    })
                    .await;
                if has_company {
                    step_aside().await;
                }
                response.body_mut().hold(lease);
                response
            };
            if let Some(origin) = origin {
                guard::share_with(origin, response.headers_mut());
            }
            Ok(response)
        })
    }
}

impl Shared {
    /// Preflights, resource metadata and unknown paths need neither a caller nor the endpoint.
    fn answer_itself(&self, head: &Parts, cross_origin: bool) -> Option<Response> {
        if cross_origin && let Some(response) = guard::preflight(head) {
            return Some(response);
        }
        let path = head.uri.path();
        let metadata = self.options.auth.as_ref().and_then(Auth::resource_metadata);
        if let Some(metadata) = metadata.filter(|metadata| metadata.is_at(path)) {
            return Some(match head.method {
                Method::GET | Method::HEAD => response::json(StatusCode::OK, metadata.to_json()),
                _ => response::method_not_allowed("GET"),
            });
        }
        let served = self
            .path
            .as_deref()
            .filter(|&served| served != path.trim_matches('/'))?;
        Some(response::text(
            StatusCode::NOT_FOUND,
            format!("not found; this server is at /{served}"),
        ))
    }
}

fn refusal(auth: Option<&Auth>, error: &AuthError) -> Response {
    if let AuthError::Unavailable(reason) = error {
        tracing::warn!(reason, "cannot check a token");
        return response::unavailable(error.to_string());
    }
    let mut response = response::text(error.status(), error.to_string());
    let challenge = auth.map_or_else(
        || bearer_challenge(error, &[], None),
        |auth| auth.challenge(error),
    );
    response
        .headers_mut()
        .extend(challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
    response
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService")
            .field("path", &self.0.path)
            .field("options", &self.0.options)
            .finish_non_exhaustive()
    }
}
