//! A small coding agent, to read and to copy. Start with `core.rs`.
//!
//! | File | Job |
//! |---|---|
//! | `core.rs` | The tool-calling loop, which knows no protocol |
//! | `model.rs` | The model's API, with retries |
//! | `acp.rs` | Sessions, and the one mapping from the core's events to ACP |
//! | `context.rs` | The model's context, from the stored conversation |
//! | `commands.rs` | Slash commands |
//! | `tools/` | Files, commands, MCP servers, language servers and A2A agents |
//! | `telemetry.rs` | Logs and traces |

mod acp;
mod commands;
mod context;
mod core;
mod model;
pub mod telemetry;
mod tools;

use std::fmt;
use std::sync::Arc;

use tieline_acp::Store;
use tieline_acp::workspace::{LocalFiles, LocalTerminals};

pub use self::core::{Call, Hook};
pub use self::model::Model;

/// The name that the agent gives its peers.
pub const NAME: &str = "tieline-agent";

/// What the agent works with.
pub struct Settings {
    /// Without one, only slash commands work.
    pub model: Option<Model>,
    /// The most calls to the model in one turn.
    pub max_steps: usize,
    /// The most bytes of one tool result that the model gets at a time.
    pub result_bytes: usize,
    /// MCP servers for every session, beside those that the editor names.
    pub mcp_servers: Vec<tieline_mcp::ServerConfig>,
    /// The language servers to choose from.
    pub language_servers: tieline_lsp_bridge::Config,
    /// The A2A agents to delegate to: a name, then a URL.
    pub agents: Vec<(String, String)>,
    /// What runs around each call to the model or a tool, in this order.
    pub hooks: Vec<Arc<dyn Hook>>,
}

impl Settings {
    /// The agent as an ACP server, which keeps its conversations in `store`.
    pub fn into_server(self, store: Store) -> tieline_acp::Server {
        tieline_acp::Server::new(NAME, env!("CARGO_PKG_VERSION"), acp::Coder::new(self))
            .store(store)
            .images()
            .embedded_context()
            .mcp_servers()
            .files(LocalFiles::new())
            .terminals(LocalTerminals::new())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            max_steps: 50,
            result_bytes: 40_000,
            mcp_servers: Vec::new(),
            language_servers: Default::default(),
            agents: Vec::new(),
            hooks: Vec::new(),
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
