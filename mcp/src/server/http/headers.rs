//! The rules that tie a request's headers to its body.

use std::borrow::Cow;
use std::fmt::Display;

use serde_json::Value;
use tieline_http::RequestInfo;
use tieline_http::http::header::{AsHeaderName, HeaderName};
use tieline_jsonrpc::{Error, Result};

use crate::server::context::Inner;
use crate::server::dispatch::Carrier;
use crate::server::head::Head;
use crate::server::{Context, errors};
use crate::types::headers::{self, MirroredParam};
use crate::types::{Revision, code};

// Parsed once, not at each look-up.
pub(super) static PROTOCOL_VERSION: HeaderName = HeaderName::from_static(headers::PROTOCOL_VERSION);
pub(super) static SESSION_ID: HeaderName = HeaderName::from_static(headers::SESSION_ID);
pub(super) static METHOD: HeaderName = HeaderName::from_static(headers::METHOD);
static NAME: HeaderName = HeaderName::from_static(headers::NAME);

pub(in crate::server) fn check(request: &Inner, head: &Head) -> Result<()> {
    let declared = head
        .meta
        .as_ref()
        .and_then(|meta| meta.protocol_version.as_deref());
    let is_legacy = |version| Revision::parse(version).is_some_and(|it| !it.is_modern());
    let speaks_modern = || request.core.revisions.iter().any(|it| it.is_modern());
    match request.carrier {
        Carrier::Stateless if request.rpc.id().is_some() => {}
        Carrier::Session if declared.is_some_and(|it| !is_legacy(it) && speaks_modern()) => {
            return Err(mismatch(&PROTOCOL_VERSION));
        }
        _ => return Ok(()),
    }
    let Some(http) = request.rpc.extension::<RequestInfo>() else {
        return Ok(());
    };
    let version = value(&http, &PROTOCOL_VERSION)?;
    let is_served = |version: &str| {
        request
            .core
            .revisions
            .iter()
            .any(|it| it.as_str() == version)
    };
    match (declared, version.as_deref()) {
        (Some(_), version) if declared != version => return Err(mismatch(&PROTOCOL_VERSION)),
        (_, Some(version)) if !is_served(version) => {
            return Err(errors::unsupported_version(
                version,
                request.core.modern_versions(),
            ));
        }
        // What is missing from the body is reported first.
        (None, _) => return Ok(()),
        _ => {}
    }
    if value(&http, &METHOD)?.as_deref() != Some(&request.method) {
        return Err(mismatch(&METHOD));
    }
    if head.subject().is_some() && value(&http, &NAME)?.as_deref() != head.subject() {
        return Err(mismatch(&NAME));
    }
    Ok(())
}

impl Context {
    /// Checks the `Mcp-Param-*` headers of a modern HTTP request against its
    /// arguments. A server does so for its own tools; a [`Handler`](crate::Handler) does it for its.
    pub fn check_mirrored(&self, mirrored: &[MirroredParam], arguments: &str) -> Result<()> {
        let applies = !mirrored.is_empty() && self.0.carrier == Carrier::Stateless;
        let Some(http) = applies.then(|| self.http()).flatten() else {
            return Ok(());
        };
        let arguments: Value = serde_json::from_str(arguments).map_err(Error::invalid_params)?;
        mirrored.iter().try_for_each(|param| {
            let agrees = param.agrees(value(&http, &param.header)?.as_deref(), &arguments);
            if agrees {
                Ok(())
            } else {
                Err(mismatch(&param.header))
            }
        })
    }
}

/// The decoded value of a header. Of two, a gateway might have routed by the other.
fn value<'a>(
    http: &'a RequestInfo,
    name: impl AsHeaderName + Display + Copy,
) -> Result<Option<Cow<'a, str>>> {
    let mut values = http.headers().get_all(name).iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    let decoded = headers::decode(value.as_bytes()).filter(|_| values.next().is_none());
    decoded.map(Some).ok_or_else(|| mismatch(name))
}

fn mismatch(name: impl Display) -> Error {
    let message = format!("The header `{name}` is missing, malformed or at odds with the body");
    Error::new(code::HEADER_MISMATCH, message)
}
