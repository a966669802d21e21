//! The error codes that ACP adds to JSON-RPC's.

/// The user has to log in first.
pub const AUTH_REQUIRED: i64 = -32000;
/// There is no such session, file or terminal.
pub const NOT_FOUND: i64 = -32002;
/// The two sides have no version in common.
pub const UNSUPPORTED_VERSION: i64 = -32022;
