//! The messages of MCP, in one model that covers every revision.
//!
//! Types read leniently and keep what they do not know in `extra`. [`Adapt`]
//! brings a value into the shape of one revision before it is sent.

#[macro_use]
mod macros;

mod adapt;
mod apps;
mod completion;
mod content;
mod elicitation;
mod events;
mod input;
mod json;
mod lifecycle;
mod meta;
mod prompts;
mod resources;
mod revision;
mod sampling;
mod skills;
mod tasks;
mod tools;

pub mod code;
pub mod headers;
pub mod method;

pub use adapt::Adapt;
pub use apps::*;
pub use completion::*;
pub use content::*;
pub use elicitation::*;
pub use events::*;
pub use input::*;
pub use json::RawJson;
pub use lifecycle::*;
pub use meta::*;
pub use prompts::*;
pub use resources::*;
pub use revision::Revision;
pub use sampling::*;
pub use skills::*;
pub use tasks::*;
pub use tieline_jsonrpc::wire::Object;
pub use tools::*;
