//! Tests of `tieline-http` through its public API, against servers on loopback that they start.

mod address;
mod auth;
mod client;
mod crowd;
mod events;
mod jwt;
mod limits;
mod listener;
mod rpc;
mod service;
mod support;
mod websocket;
