use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use http::header::{ACCEPT, AsHeaderName, CONTENT_TYPE};
use http::request::Parts;
use http::{Extensions, HeaderMap, Method, Uri};

use crate::Caller;

/// What a handler can know about the HTTP request it serves. Cheap to clone.
#[derive(Clone)]
pub struct RequestInfo(Arc<Inner>);

struct Inner {
    head: Parts,
    caller: Option<Caller>,
    remote: Option<SocketAddr>,
}

impl RequestInfo {
    /// Describes a request. Servers do this themselves; tests of handlers can too.
    pub fn new(head: Parts, caller: Option<Caller>, remote: Option<SocketAddr>) -> Self {
        Self(Arc::new(Inner {
            head,
            caller,
            remote,
        }))
    }

    /// The HTTP method.
    pub fn method(&self) -> &Method {
        &self.0.head.method
    }

    /// The request's target.
    pub fn uri(&self) -> &Uri {
        &self.0.head.uri
    }

    /// The target's path.
    pub fn path(&self) -> &str {
        self.uri().path()
    }

    /// All headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.head.headers
    }

    /// The first header of that name, if it is visible ASCII.
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        header(self.headers(), name)
    }

    /// What tower layers attached to the request.
    pub fn extensions(&self) -> &Extensions {
        &self.0.head.extensions
    }

    /// Who sent the request, if the server authenticates.
    pub fn caller(&self) -> Option<&Caller> {
        self.0.caller.as_ref()
    }

    /// The other end of the connection, when served by this crate's listener.
    pub fn remote_addr(&self) -> Option<SocketAddr> {
        self.0.remote
    }

    /// The W3C trace context, if `traceparent` is well formed.
    pub fn trace_context(&self) -> Option<TraceContext<'_>> {
        let traceparent = self
            .header("traceparent")
            .filter(|value| is_traceparent(value))?;
        let (tracestate, baggage) = (self.header("tracestate"), self.header("baggage"));
        Some(TraceContext {
            traceparent,
            tracestate,
            baggage,
        })
    }

    /// Whether the body is declared as `media_type`, parameters aside.
    pub fn has_content_type(&self, media_type: &str) -> bool {
        has_content_type(self.headers(), media_type)
    }

    /// Whether the client takes `media_type`. One that sends no `Accept` takes anything.
    pub fn accepts(&self, media_type: &str) -> bool {
        let lines = self.headers().get_all(ACCEPT);
        let family = media_type.split('/').next().unwrap_or_default();
        let closest = lines
            .iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(','))
            .filter_map(|range| {
                let mut parts = range.split(';').map(str::trim);
                let name = parts.next()?;
                let closeness = match name.strip_suffix("/*") {
                    Some("*") => 0,
                    Some(prefix) if prefix.eq_ignore_ascii_case(family) => 1,
                    None if name.eq_ignore_ascii_case(media_type) => 2,
                    _ => return None,
                };
                let weight =
                    parts.find_map(|part| part.strip_prefix(['q', 'Q'])?.strip_prefix('='));
                Some((
                    closeness,
                    weight.is_none_or(|weight| weight.parse() != Ok(0f32)),
                ))
            })
            .max();
        closest.map_or_else(|| lines.iter().next().is_none(), |(_, wanted)| wanted)
    }
}

// Header values and the query can hold credentials.
impl fmt::Debug for RequestInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestInfo")
            .field("method", self.method())
            .field("path", &self.path())
            .field("caller", &self.caller())
            .finish_non_exhaustive()
    }
}

/// The W3C trace headers of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceContext<'a> {
    /// The `traceparent` header.
    pub traceparent: &'a str,
    /// The `tracestate` header.
    pub tracestate: Option<&'a str>,
    /// The `baggage` header.
    pub baggage: Option<&'a str>,
}

fn is_traceparent(value: &str) -> bool {
    let hex = |part: &str, len| {
        part.len() == len && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    let id = |part: &str, len| hex(part, len) && part.bytes().any(|b| b != b'0');
    match value.splitn(5, '-').collect::<Vec<_>>()[..] {
        ["ff", ..] | ["00", _, _, _, _] => false,
        [version, trace, parent, flags, ..] => {
            hex(version, 2) && id(trace, 32) && id(parent, 16) && hex(flags, 2)
        }
        _ => false,
    }
}

pub(crate) fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn has_content_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.as_bytes().split(|&b| b == b';').next())
        .is_some_and(|name| {
            name.trim_ascii()
                .eq_ignore_ascii_case(media_type.as_bytes())
        })
}
