//! Tests of the public API.

#[cfg(all(
    feature = "host",
    feature = "oauth",
    feature = "server",
    feature = "skills"
))]
mod client;
#[cfg(all(feature = "client", feature = "store"))]
mod executor;
#[cfg(all(feature = "http-server", feature = "validation"))]
mod server;
mod types;
