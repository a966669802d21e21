//! The protocols that an agent behind the gateway can speak.

mod a2a;
mod acp;
mod permission;
mod prompt;

pub(crate) use a2a::Remote;
pub use acp::Acp;
pub(crate) use acp::Pool;
