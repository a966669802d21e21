//! Where HTTP requests arrive, and what their bindings share.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tieline_http::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use tieline_http::http::{HeaderValue, Method, StatusCode};
use tieline_http::{AuthError, Request, RequestInfo, Response};
use tieline_jsonrpc::{Endpoint, Extensions, Payload, code};

use super::engine::{Call, Engine};
use super::rpc::Versions;
use super::send::Updates;
use super::{race, rest};
use crate::binding::{EXTENSIONS_HEADER, MEDIA_TYPE, VERSION_HEADER, is_version};
use crate::error::{UNAUTHENTICATED, undecodable};
use crate::types::{CARD_PATH, Operation, StreamResponse, VERSION};
use crate::{Error, Reason, Result, legacy};

/// Where versions before 0.3 kept the card, and some clients still look.
const OLD_CARD_PATH: &str = "/.well-known/agent.json";

pub(super) struct Front {
    pub(super) engine: Arc<Engine>,
    pub(super) endpoint: Endpoint,
    pub(super) versions: Versions,
    /// The path of the public URL, which a proxy may or may not remove.
    pub(super) prefix: String,
    #[cfg(feature = "communication")]
    pub(super) manifest: Option<super::communication::Manifest>,
}

/// The version of the protocol that a request names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Version {
    Unstated,
    Legacy,
    Current,
    /// The Agent Communication Protocol, where every answer is a task.
    Communication,
    Other,
}

impl Version {
    fn of(request: &RequestInfo) -> Self {
        let in_query = || {
            let mut pairs = form_urlencoded::parse(request.uri().query()?.as_bytes());
            pairs.find_map(|(name, value)| {
                name.eq_ignore_ascii_case(VERSION_HEADER).then_some(value)
            })
        };
        let stated = request
            .header(VERSION_HEADER)
            .map(Cow::from)
            .or_else(in_query);
        match stated.as_deref().unwrap_or_default() {
            "" => Self::Unstated,
            version if is_version(version, VERSION) => Self::Current,
            version if is_version(version, legacy::VERSION) => Self::Legacy,
            _ => Self::Other,
        }
    }
}

impl tieline_http::Endpoint for Front {
    async fn handle(&self, request: Request) -> Response {
        let path = self.local_path(request.path());
        if let Some(card) = self.card(path, &request) {
            return card;
        }
        #[cfg(feature = "communication")]
        if let Some(manifest) = &self.manifest
            && super::communication::Manifest::covers(path)
        {
            let call = self.call(&request, Version::Communication);
            return Box::pin(self.serve_communication(manifest, path, &request, &call)).await;
        }
        let call = self.call(&request, Version::of(&request));
        let mut response = if matches!(path, "" | "/") {
            self.serve_rpc(&request, &call).await
        } else {
            // Boxed, so that JSON-RPC does not pay for the size of this future.
            Box::pin(self.serve_by_path(path, &request, &call)).await
        };
        if !call.extensions.is_empty()
            && let Ok(active) = HeaderValue::try_from(call.extensions.join(", "))
        {
            let name = if call.is_legacy() {
                legacy::EXTENSIONS_HEADER
            } else {
                EXTENSIONS_HEADER
            };
            response.headers_mut().insert(name, active);
        }
        response
    }

    fn is_public(&self, method: &Method, path: &str) -> bool {
        self.card_tenant(method, self.local_path(path)).is_some()
    }
}

impl Front {
    async fn serve_by_path(&self, path: &str, request: &Request, call: &Arc<Call>) -> Response {
        #[cfg(feature = "grpc")]
        if let Some(method) = request.path().strip_prefix(crate::binding::GRPC_SERVICE) {
            return self.serve_grpc(method, request, call).await;
        }
        self.serve_rest(path, request, call).await
    }

    fn local_path<'a>(&self, path: &'a str) -> &'a str {
        let local = path.strip_prefix(&self.prefix);
        local
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .unwrap_or(path)
    }

    /// Whose card a request asks for: the server's own, or a listed tenant's.
    fn card_tenant(&self, method: &Method, path: &str) -> Option<Option<&str>> {
        if !matches!(*method, Method::GET | Method::HEAD) {
            return None;
        }
        let base = path
            .strip_suffix(CARD_PATH)
            .or_else(|| path.strip_suffix(OLD_CARD_PATH))?;
        let Some(tenant) = base.strip_prefix('/').map(rest::unescape) else {
            return Some(None);
        };
        self.engine
            .tenants
            .iter()
            .find(|it| **it == tenant)
            .map(|it| Some(&**it))
    }

    fn card(&self, path: &str, request: &Request) -> Option<Response> {
        let tenant = self.card_tenant(request.method(), path)?;
        let dual = Version::of(request) != Version::Current;
        self.engine.cards.serve(tenant, dual, request)
    }

    fn call(&self, request: &Request, version: Version) -> Arc<Call> {
        let cards = [&self.engine.card]
            .into_iter()
            .chain(&self.engine.extended_card);
        let mut extensions = Vec::new();
        for declared in cards.flat_map(|card| &card.capabilities.extensions) {
            let names = [EXTENSIONS_HEADER, legacy::EXTENSIONS_HEADER];
            let lines = names
                .into_iter()
                .flat_map(|name| request.headers().get_all(name));
            let mut asked = lines.flat_map(|line| line.to_str().unwrap_or_default().split(','));
            if asked.any(|uri| uri.trim() == declared.uri) && !extensions.contains(&declared.uri) {
                extensions.push(declared.uri.clone());
            }
        }
        Arc::new(Call::new(request, version, extensions))
    }

    /// What a request's handlers and middleware find in their context.
    pub(super) fn extensions(call: &Arc<Call>) -> Extensions {
        let mut extensions = call.http.to_extensions();
        extensions.insert_shared(call.clone());
        extensions
    }

    /// Runs an operation that came on a binding other than JSON-RPC.
    pub(super) async fn perform(
        &self,
        operation: Operation,
        params: Payload,
        call: &Arc<Call>,
    ) -> Result<Payload> {
        let (service, extensions) = (&*self.versions.operations, Self::extensions(call));
        self.endpoint
            .dispatch(service, operation.name(), params, extensions)
            .await
    }

    /// All the events of an operation that streams, given its `first`.
    pub(super) fn events(&self, first: Payload, call: &Call, request: &Request) -> Updates {
        let first = first.decode::<StreamResponse>().map_err(Error::internal);
        let rest = self
            .rest(call, request)
            .unwrap_or_else(|| stream::empty().boxed());
        stream::iter([first]).chain(rest).boxed()
    }

    /// The events after the first. They end early if the server does, so that the
    /// caller can subscribe again elsewhere.
    pub(super) fn rest(&self, call: &Call, request: &Request) -> Option<Updates> {
        let rest = call.replace_rest(None)?;
        let (engine, unmounted) = (self.engine.clone(), request.closing());
        let end = async move {
            race(unmounted, engine.closing.cancelled()).await;
            if engine.closing.is_cancelled() {
                engine.farewell().await;
            }
        };
        Some(rest.take_until(end).boxed())
    }
}

/// Refuses a body that is declared as anything but JSON.
pub(super) fn expect_json(request: &Request) -> Result<()> {
    let is_json =
        request.has_content_type("application/json") || request.has_content_type(MEDIA_TYPE);
    if is_json || request.body().is_empty() || !request.headers().contains_key(CONTENT_TYPE) {
        return Ok(());
    }
    Err(Reason::ContentTypeNotSupported
        .error("the request's Content-Type must be application/json"))
}

/// Decodes a request's body, in which nothing stands for an empty object.
pub(super) fn read_body<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T> {
    let text =
        crate::binding::text(body).map_err(|_| Error::parse_error("the body is not UTF-8"))?;
    tieline_jsonrpc::json::decode(if text.trim().is_empty() { "{}" } else { text })
        .map_err(undecodable)
}

/// Gives an error the status and headers that HTTP has for it, on any binding.
pub(super) fn advise(code: i64, request: &Request, response: &mut Response) {
    let (status, name, value) = match code {
        code::OVERLOADED => (
            StatusCode::SERVICE_UNAVAILABLE,
            RETRY_AFTER,
            Some(HeaderValue::from(1)),
        ),
        UNAUTHENTICATED => {
            let challenge = request
                .challenge(&AuthError::Missing)
                .headers_mut()
                .remove(WWW_AUTHENTICATE);
            (StatusCode::UNAUTHORIZED, WWW_AUTHENTICATE, challenge)
        }
        _ => return,
    };
    *response.status_mut() = status;
    response
        .headers_mut()
        .extend(value.map(|value| (name, value)));
}
