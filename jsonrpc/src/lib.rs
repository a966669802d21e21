//! A JSON-RPC 2.0 engine.

extern crate self as tieline_jsonrpc;

pub mod wire;
