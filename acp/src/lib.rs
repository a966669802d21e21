//! The Agent Client Protocol, v1 and the v2 preview behind one API.

pub mod types;
