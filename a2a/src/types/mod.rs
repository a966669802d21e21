//! The wire types of A2A 1.0.
//!
//! They read whatever ProtoJSON allows (snake_case names, numeric enums, quoted
//! integers, `null` for unset), write its plain form, and keep unknown members.

#[macro_use]
mod macros;

mod assembly;
mod card;
mod id;
pub(crate) mod json;
mod operation;
pub(crate) mod part;
#[cfg(feature = "grpc")]
pub(crate) mod protobuf;
mod requests;
mod security;
mod task;
mod timestamp;

pub use assembly::Assembly;
pub use card::*;
#[cfg(feature = "server")]
pub(crate) use id::id_at;
pub use id::new_id;
pub use operation::Operation;
#[cfg(all(feature = "client", feature = "grpc"))]
pub(crate) use part::BASE64;
pub use part::{IntoParts, Part, PartContent};
#[cfg(feature = "grpc")]
pub use protobuf::{Malformed, Protobuf};
pub use requests::*;
pub use security::*;
pub use task::*;
pub use tieline_jsonrpc::wire::Object;
pub use timestamp::{InvalidTimestamp, Timestamp};
