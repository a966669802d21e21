//! The server, as a client sees it on the wire.

mod tools;
mod wire;
