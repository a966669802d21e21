//! The Agent2Agent protocol: one task engine behind JSON-RPC, HTTP+JSON and gRPC,
//! and a client for all three.
//!
//! ```no_run
//! use tieline_a2a::{AgentCard, Message, Outcome, Server, Task};
//!
//! # async fn serve() -> tieline_a2a::Result<()> {
//! let card = AgentCard::new("echo", "Repeats what it is told", "1.0.0");
//! Server::new(card, async |message: Message, task: Task| {
//!     task.artifact("answer", message.text()).await?;
//!     Ok(Outcome::Completed)
//! })
//! .serve_http("127.0.0.1:8000")
//! .await
//! # }
//! ```
//!
//! ```no_run
//! # async fn call() -> tieline_a2a::Result<()> {
//! let agent = tieline_a2a::Client::connect("http://127.0.0.1:8000").await?;
//! println!("{}", agent.run("hello").await?.text());
//! # Ok(())
//! # }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`types`] |
//! | `server` (default) | `Server`, on JSON-RPC (1.0 and 0.3) and HTTP+JSON; `PushReceiver` |
//! | `client` (default) | `Client`; with `server`, the sending of push notifications |
//! | `grpc` | the gRPC binding on both sides, without protoc |
//! | `signing` | `signing`: signatures on cards |
//! | `jwt` | checking callers' JSON Web Tokens |
//! | `sqlite`, `postgres` | durable stores |
//! | `mcp` | conversions between parts and MCP's content blocks |
//! | `intents` | `intents`: typed, versioned requests |
//! | `communication` | the REST API of the Agent Communication Protocol |

#![cfg_attr(
    not(all(feature = "server", feature = "client", feature = "grpc")),
    allow(dead_code)
)]

#[macro_use]
mod binding;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "mcp")]
mod content;
mod error;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "intents")]
pub mod intents;
mod legacy;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "signing")]
pub mod signing;
pub mod types;

#[cfg(feature = "server")]
pub use async_trait::async_trait;
#[cfg(feature = "client")]
pub use client::{Client, ClientBuilder, Following, Updates};
pub use error::{Reason, invalid as invalid_field};
#[cfg(all(feature = "server", feature = "client"))]
pub use server::Push;
#[cfg(feature = "server")]
pub use server::{Agent, ArtifactStream, Outcome, PushReceiver, Running, Server, Task};
pub use tieline_http as http;
pub use tieline_jsonrpc::{
    self as rpc, CancelToken, Direction, Error, ErrorKind, Limits, Middleware, Next, Payload,
    Request, Result, Router,
};
#[cfg(feature = "server")]
pub use tieline_store::{self as store, Store};
pub use types::{AgentCard, AgentSkill, Artifact, Binding, Message, Part, TaskState};

#[cfg(doctest)]
#[doc = include_str!("../../docs/a2a.md")]
#[doc = include_str!("../../docs/a2a-intents.md")]
struct Manual;
