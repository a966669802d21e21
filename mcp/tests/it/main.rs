//! Tests of the public API.

#[cfg(all(feature = "client", feature = "tokio"))]
mod client;
#[cfg(all(feature = "server", feature = "sealing", feature = "validation"))]
mod server;
mod types;
