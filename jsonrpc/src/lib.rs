//! A JSON-RPC 2.0 engine: typed handlers, calls in both directions,
//! cancellation, and a bound on every queue.
//!
//! ```
//! use tieline_jsonrpc::{Endpoint, Peer, Router, Transport};
//!
//! # #[tokio::main] async fn main() -> tieline_jsonrpc::Result<()> {
//! let router = Router::new().method("add", async |(a, b): (i64, i64)| a + b);
//!
//! let (ours, theirs) = Transport::pair();
//! let _server = Endpoint::new().connect(theirs, router)?;
//!
//! let sum: i64 = Peer::over(ours)?.call("add", (1, 2)).await?;
//! assert_eq!(sum, 3);
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | answer requests | a [`Router`] of [`Handler`]s, or your own [`Service`] |
//! | call the other side | [`Peer`] |
//! | carry messages | [`Transport`], or a [`Session`] for request and response bodies |
//! | set limits, a dialect, a tap or an executor | [`Endpoint`] |
//! | declare a protocol's types | [`Method`] and [`wire`] |

extern crate self as tieline_jsonrpc;

mod call;
mod cancel;
mod context;
mod dialect;
mod dispatch;
mod endpoint;
mod envelope;
mod error;
mod extensions;
mod feed;
mod frame;
mod handler;
mod id;
pub mod json;
mod limits;
mod link;
mod method;
mod middleware;
mod payload;
mod peer;
mod router;
mod runtime;
mod salvage;
mod service;
mod session;
mod span;
mod transport;
mod unwind;
pub mod wire;

pub use call::{Batch, Call, CallOptions};
pub use cancel::{CancelToken, Cancelled};
pub use context::Context;
pub use dialect::{Dialect, UnreadableId};
pub use endpoint::{Direction, Endpoint, Tap};
pub use error::{BoxError, Error, ErrorKind, ErrorObject, Result, code, excerpt};
pub use extensions::Extensions;
pub use feed::{Feed, Feeder};
pub use frame::{Frame, FrameKind};
pub use handler::{Extension, FromContext, Handler, IntoReply};
pub use id::Id;
pub use limits::Limits;
pub use method::{Method, MethodName, NoReply, Notification};
pub use middleware::{Middleware, Next};
pub use payload::{Borrowed, Decoded, Encode, Payload};
pub use peer::{Peer, Sending};
pub use router::Router;
pub use runtime::{Executor, Runtime};
pub use service::{Reply, Request, Service};
pub use session::{Exchange, Listener, Session};
pub use transport::{Framing, Incoming, Process, ProcessGuard, Transport};
#[doc(hidden)]
pub use unwind::lock;

#[cfg(doctest)]
#[doc = include_str!("../../docs/jsonrpc.md")]
struct Manual;
