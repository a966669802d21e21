//! What Tieline's protocols share on HTTP: serving, event streams, authorization, a client,
//! and the checks that keep both sides safe by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`Caller`], [`Auth`], [`Secret`], [`RequestInfo`], [`AddressFilter`], [`Backoff`] |
//! | `server` (default) | `JsonRpc`, `HttpService` and `Listener`, on hyper and tower |
//! | `client` (default) | `HttpClient`, on reqwest and rustls |
//! | `http2` | HTTP/2 on both sides, as gRPC needs |
//! | `jwt` | `JwtVerifier` |
//! | `websocket` | WebSocket as a transport, on both sides |

mod address;
mod auth;
mod backoff;
#[cfg(feature = "client")]
mod client;
mod event;
mod extract;
mod info;
mod secret;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "websocket")]
mod websocket;

pub use bytes::Bytes;
pub use http;
pub use ipnet::IpNet;
#[cfg(feature = "client")]
pub use {reqwest, url::Url};

pub use address::{AddressFilter, AddressKind, AddressRefused};
#[cfg(feature = "jwt")]
pub use auth::JwtVerifier;
pub use auth::{Auth, AuthError, Caller, ResourceMetadata, Verifier};
pub use backoff::Backoff;
#[cfg(feature = "client")]
pub use client::{
    ClientOptions, ClientResponse, EventStream, HttpClient, HttpError, HttpErrorKind, Redirects,
    is_loopback, parse_url,
};
pub use event::Event;
pub use info::{RequestInfo, TraceContext};
pub use secret::Secret;
#[cfg(feature = "server")]
pub use server::{
    Body, Endpoint, HttpService, JsonRpc, Listener, Request, Response, ServerOptions, response,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/http.md")]
struct Manual;

/// The default size limit of a request, a response and an event.
#[cfg(any(feature = "server", feature = "client"))]
const MAX_MESSAGE: usize = 32 << 20;

#[cfg(feature = "server")]
type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Keeps a setting within what timers take: zero would spin, and `Duration::MAX` overflow.
#[cfg(any(feature = "server", feature = "client"))]
fn timer_period(period: std::time::Duration) -> std::time::Duration {
    use std::time::Duration;
    period.clamp(Duration::from_millis(1), Duration::from_secs(365 * 86_400))
}
