//! Tests of the public API.

mod a2a_behind;
mod acp_behind;
mod agents;
mod limits;
mod listener;
mod processes;
mod proxy;
