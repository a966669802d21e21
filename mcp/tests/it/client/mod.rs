//! The client and the host, mostly against servers that are scripted frame by frame.

mod calls;
mod changes;
mod config;
mod handshake;
mod host;
mod http;
mod limits;
mod oauth;
mod output;
mod questions;
mod script;
mod site;
mod skills;
mod spec;
mod tasks;
