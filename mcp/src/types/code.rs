//! The error codes that MCP adds to those of JSON-RPC.

/// A legacy server has no such resource. A modern one says "invalid params".
pub const RESOURCE_NOT_FOUND: i64 = -32002;
/// An HTTP header is missing, malformed or at odds with the body.
pub const HEADER_MISMATCH: i64 = -32020;
/// The request needs a capability that the client did not declare.
pub const MISSING_CLIENT_CAPABILITY: i64 = -32021;
/// The server does not speak the requested revision.
pub const UNSUPPORTED_VERSION: i64 = -32022;
/// In 2025-11-25 only: the user must visit a URL before the request can succeed.
pub const URL_ELICITATION_REQUIRED: i64 = -32042;
