//! Tests of the public API. The behaviour suite, which needs a program to start, is in
//! `interop/acp`.

mod agent;
mod cases;
mod client;
mod executor;
mod history;
mod limits;
mod raw;
mod remote;
mod spec;
mod types;
mod workspace;
