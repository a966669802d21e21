//! The Model Context Protocol, in all five revisions behind one API.
//!
//! With no features on, this crate is only its [`types`].

mod budget;
#[cfg(feature = "client")]
pub mod client;
pub mod types;

pub use budget::Budget;
#[cfg(feature = "client")]
pub use client::{Client, ClientBuilder};
pub use tieline_jsonrpc::{CancelToken, Error, Limits, Result};
pub use types::{Content, Revision};
