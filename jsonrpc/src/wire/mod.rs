//! Building blocks for a protocol's wire types: they read leniently, write
//! strictly and keep whatever they do not know.
//!
//! - [`record!`](crate::record) declares a JSON object.
//! - [`open_enum!`](crate::open_enum) declares a set of strings that may grow.
//! - [`tagged_union!`](crate::tagged_union) declares objects told apart by one member.

mod fields;
mod macros;
mod tagged;

pub use fields::{is_default, lenient, lenient_items, null_as_default, present, text};
pub use tagged::{Tagged, deserialize_tagged};

/// A JSON object with arbitrary members.
pub type Object = serde_json::Map<String, serde_json::Value>;
