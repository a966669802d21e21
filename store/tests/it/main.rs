//! Tests of the store through its public API.

mod executor;
mod fixture;
mod input;
mod limits;
mod memory;
mod postgres;
mod sqlite;
