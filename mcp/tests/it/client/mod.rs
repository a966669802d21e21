//! The client, against servers that are scripted frame by frame.

mod calls;
mod changes;
mod handshake;
mod questions;
mod script;
mod tasks;
