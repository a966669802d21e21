//! Tests of the store through its public API.

mod executor;
mod input;
mod memory;
#[cfg(feature = "sqlite")]
mod sqlite;
