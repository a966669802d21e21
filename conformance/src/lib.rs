//! Judges any implementation of MCP, ACP, A2A, LSP or JSON-RPC by the frames that it sends.
//!
//! ```no_run
//! use std::process::Command;
//! use tieline_conformance::{Checker, Protocol};
//!
//! Checker::new(Protocol::Mcp, Command::new("my-server")).run().assert_passed();
//! ```
//!
//! | To | Use |
//! |---|---|
//! | check a server or an agent | [`Checker`] |
//! | check a client | [`Stage`] |
//! | read the verdicts | [`Report`] |
//! | record and show traffic | [`trace`] |

#[cfg(doctest)]
#[doc = include_str!("../../docs/conformance.md")]
struct Manual;

mod check;
mod checker;
mod report;
mod select;
mod session;
mod shape;
mod stage;
mod suites;
mod tally;
mod target;
mod text;
pub mod trace;
mod wire;

pub use check::{Check, Level};
pub use checker::{Checker, Selection};
pub use report::{Baseline, Excerpt, Finding, Outcome, Report, Status};
pub use stage::Stage;
pub use suites::Protocol;
pub use target::Target;
pub use text::printable;
pub use wire::Side;

/// A runtime for the HTTP side of otherwise blocking work.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).enable_all().build()
}
