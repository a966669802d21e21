//! The JSON-RPC binding, in versions 1.0 and 0.3.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use tieline_http::http::{Method, StatusCode};
use tieline_http::{Event, Response, response};
use tieline_jsonrpc::json::Reader;
use tieline_jsonrpc::{
    Decoded, Direction, ErrorObject, FrameKind, Id, Payload, Reply, Request, Router, Service,
};

use super::engine::{Call, Engine};
use super::front::{Front, Version, advise, expect_json};
use crate::error::{internal, undecodable};
use crate::legacy::To;
use crate::types::{Operation, SendMessageRequest, StreamResponse};
use crate::{Reason, Result};

/// The engine as a service, with the user's own methods beside it.
pub(super) struct Operations {
    pub(super) engine: Arc<Engine>,
    pub(super) methods: Router,
}

fn call_of(request: &Request) -> Result<Arc<Call>> {
    request
        .context
        .extension()
        .ok_or_else(|| internal("a request came without its binding"))
}

impl Service for Operations {
    fn call(&self, request: Request) -> Reply {
        let Some(operation) = Operation::named(&request.method) else {
            return self.methods.call(request);
        };
        match call_of(&request) {
            Ok(call) => self.engine.clone().perform(operation, request.params, call),
            Err(error) => error.into(),
        }
    }

    fn decode(&self, method: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        match Operation::named(method) {
            Some(Operation::SendMessage | Operation::SendStreamingMessage) => {
                Some(Box::new(params.value::<SendMessageRequest>().ok()?))
            }
            _ => self.methods.decode(method, params),
        }
    }
}

/// Checks a request's version, and translates 0.3 for what lies inside.
pub(super) struct Versions {
    pub(super) operations: Arc<dyn Service>,
    pub(super) legacy: bool,
    pub(super) assume_current: bool,
}

impl Versions {
    pub(super) fn expect_current(&self, version: Version) -> Result<()> {
        let why = match version {
            Version::Current => return Ok(()),
            Version::Unstated if self.assume_current => return Ok(()),
            Version::Unstated => {
                "this operation needs the header `A2A-Version: 1.0`; without it a request is of version 0.3"
            }
            _ if self.legacy => {
                "`A2A-Version` must be 1.0, or 0.3 with the JSON-RPC methods of that version"
            }
            _ => "`A2A-Version` must be 1.0",
        };
        Err(Reason::VersionNotSupported.error(why))
    }

    fn admit(&self, mut request: Request) -> Result<Reply> {
        let call = call_of(&request)?;
        let old = match call.version {
            Version::Unstated | Version::Legacy => Operation::legacy_named(&request.method),
            _ => None,
        };
        let Some(operation) = old else {
            if call.version == Version::Other || Operation::named(&request.method).is_some() {
                self.expect_current(call.version)?;
            }
            return Ok(self.operations.call(request));
        };
        if !self.legacy {
            self.expect_current(Version::Legacy)?;
        }
        call.mark_legacy();
        let mut params: Value = request.params.peek().map_err(undecodable)?;
        To::Current.params(operation, &mut params);
        (request.method, request.params) = (operation.name().to_owned(), Payload::new(params));
        let reply = self.operations.call(request);
        Ok(Reply::future(async move {
            let mut result: Value = reply.await?.decode()?;
            To::Legacy.result(operation, &mut result);
            Ok(Payload::new(result))
        }))
    }
}

impl Service for Versions {
    fn call(&self, request: Request) -> Reply {
        self.admit(request).unwrap_or_else(Reply::from)
    }

    fn decode(&self, method: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        self.operations.decode(method, params)
    }
}

impl Front {
    pub(super) async fn serve_rpc(
        &self,
        request: &tieline_http::Request,
        call: &Arc<Call>,
    ) -> Response {
        if request.method() != Method::POST {
            return response::method_not_allowed("POST");
        }
        let submit = |()| {
            self.endpoint
                .exchange(&self.versions, request.body(), Self::extensions(call))
        };
        let mut exchange = match expect_json(request).and_then(submit) {
            Ok(exchange) => exchange,
            Err(error) => {
                return response::json(StatusCode::OK, frame(&Id::NULL, Err::<(), _>(error)));
            }
        };
        let first = loop {
            match exchange.next().await {
                Some(frame) if frame.is_reply() => break frame,
                Some(_) => {}
                None => return response::empty(StatusCode::NO_CONTENT),
            }
        };
        if let FrameKind::Error(code) = first.kind() {
            let mut response = response::json(StatusCode::OK, first.into_bytes());
            advise(code, request, &mut response);
            return response;
        }
        let Some(rest) = self.rest(call, request) else {
            return response::json(StatusCode::OK, first.into_bytes());
        };
        let id = first.id().cloned().unwrap_or(Id::NULL);
        let (legacy, tap) = (call.is_legacy(), self.endpoint.get_tap().cloned());
        let rest = rest.map(move |event| {
            let frame = if legacy {
                frame(&id, event.map(downgrade))
            } else {
                frame(&id, event)
            };
            if let Some(tap) = &tap {
                tap.show(Direction::Sent, &frame);
            }
            frame
        });
        request.events(
            stream::iter([first.into_bytes()])
                .chain(rest)
                .map(Event::new),
        )
    }
}

fn downgrade(event: StreamResponse) -> Value {
    let mut event = json!(event);
    To::Legacy.event(&mut event);
    event
}

/// A response outside the engine's one reply to a request.
fn frame<T: Serialize>(id: &Id, outcome: Result<T>) -> Vec<u8> {
    #[derive(Serialize)]
    struct Frame<'a, T> {
        jsonrpc: &'static str,
        id: &'a Id,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<T>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<ErrorObject>,
    }
    let (result, error) = match outcome {
        Ok(result) => (Some(result), None),
        Err(error) => (None, Some(error.into_reply())),
    };
    crate::binding::to_json(&Frame {
        jsonrpc: "2.0",
        id,
        result,
        error,
    })
}
