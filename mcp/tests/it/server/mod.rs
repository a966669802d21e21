//! The server, as a client sees it on the wire.

mod auth;
mod catalog;
mod changes;
mod http;
mod lifecycle;
mod limits;
mod proxy;
mod replicas;
mod rounds;
mod schemas;
mod sessions;
mod skills;
mod spec;
mod tasks;
mod tools;
mod web;
mod wire;
