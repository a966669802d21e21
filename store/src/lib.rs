//! Storage for long-running work: versioned records, their event logs, and
//! leases that say who is working on them.
//!
//! A [`Store`] is the handle that programs use. It sits on a [`Backend`], by
//! default [`Memory`], and assumes that other writers share it.

mod backend;
mod error;
mod events;
mod flag;
mod follow;
mod head;
mod keeper;
mod key;
mod lease;
mod local;
mod memory;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod migration;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod recovery;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
#[cfg(feature = "suite")]
pub mod suite;
mod write;

pub use backend::{Backend, Record, Tail};
pub use error::{Error, Result};
pub use events::Events;
pub use follow::{Follower, Watch};
pub use key::Key;
pub use lease::Lease;
pub use local::Hints;
pub use memory::Memory;
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
pub use query::{Cursor, Page, Query};
pub use recovery::Orphans;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;
pub use store::{Builder, Store};
pub use tieline_jsonrpc::Runtime;
pub use write::{Expect, Expiry, Fence, LeaseChange, Write, Written};

use tieline_jsonrpc::lock;

#[cfg(doctest)]
#[doc = include_str!("../../docs/store.md")]
struct Manual;
