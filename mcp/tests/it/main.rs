//! Tests of the public API.

mod types;
