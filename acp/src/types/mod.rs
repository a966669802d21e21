//! The messages of ACP, in one model that covers v1 and the v2 preview.
//!
//! Types read either version's spelling, degrade malformed optional members as
//! the schemas ask, and keep what they do not know in `extra`. On their own
//! they write v1; a connection translates them for the version it speaks.

#[macro_use]
mod macros;

mod auth;
mod change;
pub mod code;
mod config;
mod diff;
mod elicitation;
mod initialize;
mod mcp;
mod permission;
mod plan;
mod prompt;
mod secret;
mod session;
mod state;
mod tool_call;
mod update;
mod workspace;

pub use auth::*;
pub use change::Change;
pub use config::*;
pub use diff::*;
pub use elicitation::*;
pub use initialize::*;
pub use mcp::*;
pub use permission::*;
pub use plan::*;
pub use prompt::*;
pub use secret::Secret;
pub use session::*;
pub use state::*;
pub use tieline_jsonrpc::wire::Object;
pub use tieline_mcp::types::{
    Content, ElicitAction, ElicitMode, ElicitResult, FieldKind, FormField, FormSchema,
    Implementation, ResourceContents,
};
pub use tool_call::*;
pub use update::*;
pub use workspace::*;

message! {
    /// Params or a result with nothing to say, and the mark of a capability.
    pub struct Empty {}
}
