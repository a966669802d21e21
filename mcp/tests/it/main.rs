//! Tests of the public API.

#[cfg(all(feature = "client", feature = "tokio"))]
mod client;
mod types;
