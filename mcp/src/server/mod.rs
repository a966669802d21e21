//! The server side: a [`Server`] of plain async functions, or a [`Handler`] of your own.

#[macro_use]
mod catalog;

#[cfg(feature = "sealing")]
mod ask;
mod builder;
mod changes;
mod context;
mod core;
mod dispatch;
mod errors;
mod failure;
mod function;
mod handler;
mod head;
#[cfg(feature = "http-server")]
mod http;
mod listen;
mod output;
mod plain;
#[cfg(feature = "store")]
mod replicas;
mod rounds;
mod schema;
#[cfg(feature = "sealing")]
mod seal;
mod session;
#[cfg(feature = "skills")]
mod skills;
#[cfg(feature = "store")]
mod tasks;

use std::time::Duration;

use tieline_jsonrpc::lock;

#[cfg(feature = "sealing")]
pub use self::ask::{Answer, Rounds};
pub use self::builder::Server;
#[cfg(feature = "skills")]
pub use self::catalog::SkillDef;
pub use self::catalog::{Group, Live, PromptDef, ResourceDef, TemplateDef, ToolDef, Typed};
pub use self::changes::Change;
pub use self::context::Context;
pub use self::errors::{missing_capability, resource_not_found};
pub use self::failure::ToolError;
pub use self::function::{Function, NoArguments};
pub use self::handler::Handler;
#[cfg(feature = "http-server")]
pub use self::http::insufficient_scope;
pub use self::output::IntoOutput;
#[cfg(feature = "store")]
pub use self::tasks::TaskPolicy;

fn millis(duration: Duration) -> u64 {
    /// The greatest integer that every JSON reader holds.
    const SAFE: u128 = (1 << 53) - 1;
    duration.as_millis().min(SAFE) as u64
}

#[cfg(all(
    doctest,
    feature = "http-server",
    feature = "skills",
    feature = "client"
))]
#[doc = include_str!("../../../docs/mcp-server.md")]
#[doc = include_str!("../../../docs/from-rmcp.md")]
struct Manual;
