//! Language servers as a typed API and as MCP tools.
//!
//! ```no_run
//! use tieline_lsp_bridge::Workspace;
//!
//! # #[tokio::main] async fn main() -> Result<(), tieline_lsp_bridge::WorkspaceError> {
//! let workspace = Workspace::open(".")?;
//! let found = workspace.references("Session::send").await?;
//! println!("{} uses ({})", found.value.uses.len(), found.state);
//!
//! let plan = workspace.rename("Session::send", "submit").await?;
//! workspace.apply(&plan).await?;
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | ask about code and edit it | [`Workspace`], whose every [`Answer`] has a [`State`] |
//! | offer that to a model | [`Workspace::tools`] or [`Workspace::server`] |
//! | add a language server | [`Config`] and [`ServerConfig`] |
//! | speak LSP yourself | [`Client`] |

mod answer;
mod client;
mod config;
mod disk;
mod edit;
mod error;
mod name;
mod root;
mod session;
mod text;
mod tools;
mod workspace;

pub use answer::{
    Answer, Call, Calls, Candidate, CodeAction, Completion, Definition, Diagnostic, Location,
    Phase, References, ServerStatus, Severity, State, Symbol,
};
pub use client::{Client, ClientBuilder};
pub use config::{Config, Readiness, ServerConfig};
pub use edit::Edit;
pub use error::WorkspaceError;
pub use name::Target;
pub use text::Encoding;
pub use tieline_jsonrpc as rpc;
pub use tieline_jsonrpc::{Direction, Error, ErrorKind, Limits, Result, Transport};
pub use tieline_mcp as mcp;
pub use workspace::Workspace;

#[cfg(doctest)]
#[doc = include_str!("../../docs/lsp-bridge.md")]
struct Manual;
