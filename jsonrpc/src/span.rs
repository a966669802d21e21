//! The one `tracing` convention: a span named `rpc` for each request and
//! notification, with the field names of OpenTelemetry. Params are left out,
//! as they may hold credentials.

use tracing::Span;
use tracing::field::Empty;

use crate::{Id, excerpt};

#[inline]
pub(crate) fn server(method: &str, id: Option<&Id>) -> Span {
    rpc("server", method, id)
}

#[inline]
pub(crate) fn client(method: &str, id: &Id) -> Span {
    rpc("client", method, Some(id))
}

fn rpc(kind: &'static str, method: &str, id: Option<&Id>) -> Span {
    tracing::info_span!(
        "rpc",
        otel.kind = kind,
        otel.name = &*excerpt(method),
        rpc.system.name = "jsonrpc",
        rpc.method = &*excerpt(method),
        jsonrpc.request.id = id.map(|id| excerpt(&id.to_string()).into_owned()),
        "error.type" = Empty,
    )
}
