//! W3C trace context, which HTTP carries in headers, and MCP and ACP in `_meta`.

use tieline_http::RequestInfo;
use tieline_mcp::types::Object;

const NAMES: [&str; 3] = ["traceparent", "tracestate", "baggage"];
/// The most that the `baggage` header may hold.
const MAX_BYTES: usize = 8192;

/// The members of a trace context, each fit to be a header.
#[derive(Clone, Default)]
pub(crate) struct Trace(pub(crate) Vec<(&'static str, String)>);

impl Trace {
    /// What the message itself says goes before what its HTTP request does.
    pub(crate) fn of(meta: Option<&Object>, http: Option<&RequestInfo>) -> Self {
        let meta = meta.filter(|meta| meta.contains_key(NAMES[0]));
        let http = http.filter(|http| http.trace_context().is_some());
        let member = |name| {
            let value = match meta {
                Some(meta) => meta.get(name)?.as_str()?,
                None => http?.header(name)?,
            };
            let is_fit =
                value.len() <= MAX_BYTES && value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
            is_fit.then(|| (name, value.to_owned()))
        };
        Self(NAMES.into_iter().filter_map(member).collect())
    }

    pub(crate) fn into_meta(self) -> Option<Object> {
        let members = self
            .0
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.into()));
        Some(Object::from_iter(members)).filter(|meta| !meta.is_empty())
    }
}
