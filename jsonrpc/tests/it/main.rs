//! The engine, through its public API.

mod backpressure;
mod calls;
mod executor;
mod frames;
mod handlers;
mod json;
mod limits;
mod ordering;
mod processes;
mod properties;
mod sessions;
mod specification;
mod support;
