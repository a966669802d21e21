//! The protocols that the gateway speaks to its callers.

mod a2a;
mod acp;
pub(crate) mod relay;
mod tool;
