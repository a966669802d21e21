//! Tests of the public API. Their servers listen on loopback.

mod access;
mod cards;
mod communication;
mod engine;
mod following;
mod grpc;
mod intents;
mod limits;
mod listener;
mod operations;
mod push;
mod replicas;
mod spec;
mod support;
mod types;
mod wire;
