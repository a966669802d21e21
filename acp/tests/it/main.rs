//! Tests of the public API.

mod spec;
mod types;
