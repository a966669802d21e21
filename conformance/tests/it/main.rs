//! The tests of the checks and of the command.

mod command;
mod fault;
mod limits;
mod mutations;
mod peers;
mod proxy;
mod runs;
mod trace;
