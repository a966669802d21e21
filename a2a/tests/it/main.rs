//! Tests of the public API, through real sockets on loopback.

mod operations;
mod support;
