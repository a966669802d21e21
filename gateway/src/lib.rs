//! Serves one protocol as another, with streaming, cancellation, questions,
//! errors and trace context carried across.
//!
//! ```no_run
//! use std::process::Command;
//! use tieline_gateway::{Acp, Agent, Gateway};
//!
//! # async fn run() -> tieline_gateway::Result<()> {
//! let agent = Agent::acp(Acp::command(|| Command::new("my-agent"))).await?;
//! Gateway::new().agent(agent).serve_http("127.0.0.1:8000").await
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | serve an ACP or A2A agent as A2A, as an MCP tool or as ACP | [`Agent`] |
//! | serve many MCP servers as one | [`Proxy`] |
//! | serve those and plain JSON-RPC on one listener | [`Gateway`] |

mod agent;
mod behind;
mod front;
mod gateway;
mod job;
mod proxy;
mod question;
mod routes;
mod shelf;
mod trace;

use tieline_jsonrpc::lock;

pub use agent::Agent;
pub use behind::Acp;
pub use gateway::{Gateway, Running};
pub use proxy::Proxy;
pub use tieline_http::{self as http, Auth};
pub use tieline_jsonrpc::{self as rpc, Error, ErrorKind, Result, Router};
pub use tieline_mcp::{self as mcp, ServerConfig};
pub use tieline_store::Store;

#[cfg(doctest)]
#[doc = include_str!("../../docs/gateway.md")]
struct Manual;

/// An id that nobody can guess.
fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
