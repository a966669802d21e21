//! Chooses between a plain reply and a stream, and gives errors their status.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tieline_http::http::StatusCode;
use tieline_http::{AuthError, Request, RequestInfo, Response, response};
use tieline_jsonrpc::code::{INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR};
use tieline_jsonrpc::{Error, Exchange, Frame, FrameKind};

use super::access::INSUFFICIENT_SCOPE;
use crate::types::code::{HEADER_MISMATCH, MISSING_CLIENT_CAPABILITY, UNSUPPORTED_VERSION};

pub(super) const EVENTS: &str = "text/event-stream";

/// After this much silence the reply becomes a stream, whose keep-alives hold proxies open.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) enum Opening {
    /// The reply, unless the body asked for none.
    Whole(Option<Frame>),
    /// The first frame, unless the handler is still silent.
    Stream(Option<Frame>),
}

/// Waits until the form of the response is known. A client that takes no
/// stream gets only the reply, and `skipped` sees what came before.
pub(super) async fn opening(
    exchange: &mut Exchange,
    mut first: Option<Frame>,
    request: &RequestInfo,
    skipped: impl Fn(&Frame),
) -> Opening {
    loop {
        let ready = first
            .take()
            .map(Some)
            .or_else(|| exchange.next().now_or_never());
        let frame = match ready {
            Some(frame) => frame,
            None if !request.accepts(EVENTS) => exchange.next().await,
            None => match tokio::time::timeout(PATIENCE, exchange.next()).await {
                Ok(frame) => frame,
                Err(_) => return Opening::Stream(None),
            },
        };
        match frame {
            Some(frame) if !frame.is_reply() && request.accepts(EVENTS) => {
                return Opening::Stream(Some(frame));
            }
            Some(frame) if !frame.is_reply() => skipped(&frame),
            reply => return Opening::Whole(reply),
        }
    }
}

pub(super) fn whole(reply: Option<Frame>, request: &Request, is_modern: bool) -> Response {
    let Some(frame) = reply else {
        return response::empty(StatusCode::ACCEPTED);
    };
    let FrameKind::Error(code) = frame.kind() else {
        return response::json(StatusCode::OK, frame.into_bytes());
    };
    let data = || {
        serde_json::from_slice::<Value>(frame.as_bytes()).unwrap_or_default()["error"]["data"]
            .take()
    };
    let status = match code {
        INSUFFICIENT_SCOPE => {
            let scopes = serde_json::from_value(data()["scopes"].take()).unwrap_or_default();
            let mut response = request.challenge(&AuthError::InsufficientScope(scopes));
            if request.caller().is_none() {
                *response.status_mut() = StatusCode::UNAUTHORIZED;
            }
            return response;
        }
        PARSE_ERROR | INVALID_REQUEST | HEADER_MISMATCH | UNSUPPORTED_VERSION => {
            StatusCode::BAD_REQUEST
        }
        MISSING_CLIENT_CAPABILITY if is_modern => StatusCode::BAD_REQUEST,
        INVALID_PARAMS if is_modern && data()["member"] == "_meta" => StatusCode::BAD_REQUEST,
        METHOD_NOT_FOUND if is_modern => StatusCode::NOT_FOUND,
        _ => StatusCode::OK,
    };
    response::json(status, frame.into_bytes())
}

/// An error that belongs to no request.
pub(super) fn refusal(status: StatusCode, error: Error) -> Response {
    response::json(
        status,
        json!({ "jsonrpc": "2.0", "error": error.into_reply() }).to_string(),
    )
}

pub(super) fn needs_events() -> Response {
    let error = Error::invalid_request(format_args!("`Accept` must list {EVENTS}"));
    refusal(StatusCode::NOT_ACCEPTABLE, error)
}

pub(super) fn unknown_session() -> Response {
    refusal(
        StatusCode::NOT_FOUND,
        Error::invalid_request("the session is unknown or has expired"),
    )
}

pub(super) fn owner(request: &RequestInfo) -> &str {
    request.caller().map_or("", |caller| caller.owner())
}
