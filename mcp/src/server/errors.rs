//! The refusals that MCP defines.

use serde_json::json;
use tieline_jsonrpc::{Error, ErrorKind, excerpt};

use crate::types::{ClientCapabilities, MissingCapabilities, Revision, UnsupportedVersion, code};

/// Answers that there is no resource at `uri`. Each revision gets its own code.
pub fn resource_not_found(uri: &str) -> Error {
    Error::new(code::RESOURCE_NOT_FOUND, "Resource not found")
        .with_data(json!({ "uri": excerpt(uri) }))
}

/// Answers that the request needs a client that declares `required`.
pub fn missing_capability(required: ClientCapabilities) -> Error {
    let message = format!(
        "The client did not declare the capability {}",
        json!(required)
    );
    Error::new(code::MISSING_CLIENT_CAPABILITY, message)
        .with_data(json!(MissingCapabilities::new(required)))
}

pub(super) fn unknown(kind: &str, name: &str) -> Error {
    Error::invalid_params(format_args!("unknown {kind} `{}`", excerpt(name)))
}

pub(super) fn unsupported_version(requested: &str, supported: Vec<String>) -> Error {
    Error::new(code::UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(json!(
        UnsupportedVersion::new(supported, excerpt(requested))
    ))
}

/// Gives an error the code that `revision` has for it.
pub(super) fn adapt(error: Error, revision: Revision) -> Error {
    let modern_code = match error.code() {
        code::RESOURCE_NOT_FOUND => tieline_jsonrpc::code::INVALID_PARAMS,
        code::URL_ELICITATION_REQUIRED => tieline_jsonrpc::code::INTERNAL_ERROR,
        _ => return error,
    };
    if !revision.is_modern() || error.kind() != ErrorKind::Reply {
        return error;
    }
    let renumbered = Error::new(modern_code, error.message());
    error
        .data()
        .cloned()
        .into_iter()
        .fold(renumbered, Error::with_data)
}

/// The `_meta` of a request is missing or malformed.
pub(super) fn bad_meta(fault: impl std::fmt::Display) -> Error {
    Error::invalid_params(format_args!("in `_meta`, {fault}"))
        .with_data(json!({ "member": "_meta" }))
}
