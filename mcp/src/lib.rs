//! The Model Context Protocol, in all five revisions behind one API.
//!
//! With no features on, this crate is only its [`types`].

pub mod types;

pub use types::{Content, Revision};
