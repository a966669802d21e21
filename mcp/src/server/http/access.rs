//! What a handler knows of its HTTP request, and the scopes that it may demand.

use serde_json::json;
use tieline_http::{Caller, RequestInfo};
use tieline_jsonrpc::{Error, FromContext, Result};

use super::streams::RELEASE;
use crate::server::Context;
use crate::server::dispatch::Carrier;
use crate::types::Revision;

/// Lies outside the ranges that JSON-RPC and MCP reserve.
pub(super) const INSUFFICIENT_SCOPE: i64 = -31403;

/// Answers that the request needs all of `scopes`. Over HTTP the client gets
/// the challenge that makes it ask its user for them, unless the reply has begun to stream.
pub fn insufficient_scope(scopes: impl IntoIterator<Item = impl Into<String>>) -> Error {
    let scopes: Vec<String> = scopes.into_iter().map(Into::into).collect();
    let message = format!("The request needs the scopes: {}", scopes.join(" "));
    Error::new(INSUFFICIENT_SCOPE, message).with_data(json!({ "scopes": scopes }))
}

impl Context {
    /// The headers, address and trace context of the request, if it came over HTTP.
    pub fn http(&self) -> Option<RequestInfo> {
        self.rpc().extension::<RequestInfo>().as_deref().cloned()
    }

    /// Who sent the request, if the server authenticates.
    pub fn caller(&self) -> Option<Caller> {
        Caller::from_context(self).ok()
    }

    /// Fails with [`insufficient_scope`] unless the caller has all of `scopes`.
    /// A client on stdio or in process has every scope.
    pub fn require_scopes(&self, scopes: &[impl AsRef<str>]) -> Result<()> {
        let mut scopes = scopes.iter().map(AsRef::as_ref);
        let needed = scopes.clone();
        let is_allowed = match self.caller() {
            Some(caller) => scopes.all(|scope| caller.has_scope(scope)),
            None => self.http().is_none() || scopes.next().is_none(),
        };
        if is_allowed {
            Ok(())
        } else {
            Err(insufficient_scope(needed))
        }
    }

    /// Closes the request's connection while the work goes on, and has the client
    /// come back for the rest. Only 2025-11-25 over HTTP allows that; elsewhere this does nothing.
    pub async fn release_connection(&self) -> Result<()> {
        if self.0.carrier == Carrier::Session && self.revision() == Revision::V2025_11_25 {
            self.rpc().notify(RELEASE, ()).await?;
        }
        Ok(())
    }
}
