//! The JSON-RPC binding, in versions 1.0 and 0.3.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tieline_http::http::header::{ACCEPT, CONTENT_TYPE};
use tieline_http::http::{HeaderMap, Method};
use tieline_jsonrpc::{Direction, ErrorObject};

use super::link::{Answers, Link, Wire, decode};
use crate::binding::to_json;
use crate::legacy::To;
use crate::types::Operation;
use crate::{Error, Result};

#[derive(Serialize)]
struct Request<'a, P> {
    jsonrpc: &'static str,
    id: u64,
    method: &'a str,
    params: &'a P,
}

/// HTTP pairs it with its request, so its id has nothing to add.
#[derive(Deserialize)]
struct Response<R> {
    result: Option<R>,
    error: Option<ErrorObject>,
}

impl Link {
    /// The future holds no borrow of the params, so they need not be `Sync`.
    pub(super) fn rpc<'a, P: Serialize, R: DeserializeOwned + Send + 'static>(
        &'a self,
        method: &str,
        params: &P,
        streams: bool,
        headers: &HeaderMap,
    ) -> futures_util::future::BoxFuture<'a, Result<Answers<R>>> {
        let id = self.ids.fetch_add(1, Relaxed);
        let body = to_json(&Request {
            jsonrpc: "2.0",
            id,
            method,
            params,
        });
        let (tap, deletes) = (
            self.tap.clone(),
            method == Operation::DeletePushConfig.name(),
        );
        let show = move |direction, frame: &[u8]| {
            tap.iter().for_each(|tap| tap.show(direction, frame));
        };
        show(Direction::Sent, &body);
        let request = (self.request(Method::POST, self.url.clone(), headers))
            .header(CONTENT_TYPE, "application/json")
            .header(
                ACCEPT,
                if streams {
                    "text/event-stream, application/json"
                } else {
                    "application/json"
                },
            );
        Box::pin(self.exchange(request.body(body), move |frame| {
            show(Direction::Received, frame);
            match decode(frame)? {
                Response {
                    error: Some(error), ..
                } => Err(error.into()),
                Response {
                    result: Some(result),
                    ..
                } => Ok(result),
                // Servers write a deletion's result as null, as `{}`, or not at all.
                _ => decode(if deletes { b"{}" } else { b"null" }),
            }
        }))
    }

    pub(super) async fn legacy_rpc<R: Wire>(
        &self,
        operation: Operation,
        params: &impl Wire,
        headers: &HeaderMap,
    ) -> Result<Answers<R>> {
        let method = operation
            .legacy_name()
            .ok_or_else(|| Error::unsupported(operation.name()))?;
        let mut params = json!(params);
        To::Legacy.params(operation, &mut params);
        let results = self
            .rpc(method, &params, operation.streams(), headers)
            .await?;
        let upgrade = move |result: Result<Value>| {
            let mut result = result?;
            To::Current.result(operation, &mut result);
            decode(&to_json(&result))
        };
        Ok(results.map(upgrade).boxed())
    }
}
