//! Raw frames: how they travel, and the log that rules read them from.

mod frame;
pub(crate) mod http;
mod log;
pub(crate) mod pipe;
pub(crate) mod redact;

pub use frame::Side;
pub(crate) use frame::{Context, Frame, Head, Kind, Record, Syntax};
pub(crate) use log::Log;

/// The most that one frame may hold.
pub(crate) const MAX_FRAME: usize = 32 << 20;
