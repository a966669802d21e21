//! The Agent Client Protocol, v1 and the v2 preview behind one API.
//!
//! ```
//! use tieline_acp::{Client, Prompt, Server, StopReason, Turn};
//!
//! # #[tokio::main] async fn main() -> tieline_acp::Result<()> {
//! let server = Server::new("parrot", "1.0.0", async |prompt: Prompt, turn: Turn| {
//!     turn.say(prompt.text()).await?;
//!     Ok(StopReason::EndTurn)
//! });
//!
//! // An editor would start the program, which would call `server.serve_stdio()`.
//! let agent = Client::over(server.in_process()?).await?;
//! let mut session = agent.new_session(std::env::current_dir()?).await?;
//! assert_eq!(session.prompt("Hello").text().await?, "Hello");
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | write an agent | [`Agent`], [`Turn`] and [`Server`] |
//! | drive one | [`Client`], then [`client::Session`] and [`client::Turn`] |
//! | show a conversation | [`Transcript`] |
//! | give an agent files and terminals | [`workspace`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokio` (default) | tokio as the executor |
//! | `host` | the MCP servers that a client names, as one connected host |
//! | `sqlite`, `postgres` | those back ends for the [`Store`] |
//! | `unstable` | `host`, forks, MCP over ACP and WebSocket |

pub mod agent;
pub mod client;
mod edge;
pub mod transcript;
#[cfg(feature = "unstable")]
mod tunnel;
pub mod types;
pub mod workspace;

pub use agent::{Agent, Server, Session, Turn};
pub use async_trait::async_trait;
pub use client::{Client, ClientBuilder};
#[cfg(feature = "host")]
pub use tieline_http as http;
pub use tieline_jsonrpc as rpc;
pub use tieline_jsonrpc::{
    CancelToken, Direction, Error, ErrorKind, Executor, Limits, Method, Notification, Result,
    Router, Runtime, Transport,
};
pub use tieline_store::Store;
pub use transcript::Transcript;
pub use types::{Content, Event, Prompt, StopReason, ToolCall, Update, Version};

#[cfg(doctest)]
#[doc = include_str!("../../docs/acp.md")]
struct Manual;

use tieline_jsonrpc::lock;

/// An id that nobody can guess.
fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
