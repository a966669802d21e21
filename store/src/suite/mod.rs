//! The tests that every [`Backend`] must pass.
//!
//! ```no_run
//! # use tieline_store::Memory as Mine;
//! # async fn test() {
//! tieline_store::suite::run(async || Mine::new()).await;
//! # }
//! ```

mod leases;
mod listing;
mod logs;
mod records;

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::{Backend, Events, Key, Record, Store, Write, Written};

/// Only a case that would otherwise hang takes this long.
const DEADLINE: Duration = Duration::from_secs(120);
/// No lease lapses and nothing polls in this time, so only hints can wake a case.
const LONG: Duration = Duration::from_secs(36_000);
const SHORT: Duration = Duration::from_millis(200);

/// Runs every case on tokio, printing its name, and panics at the first failure.
///
/// `open` is called several times. If the back end [is shared](Backend::is_shared),
/// each must reach the same records, as a replica would. The cases leave
/// records behind, of kinds that begin with `suite.`.
pub async fn run<B: Backend>(open: impl AsyncFn() -> B) {
    let run = RandomState::new().hash_one(());
    let kind = |case| {
        println!("{case}");
        format!("suite.{run:x}.{case}")
    };
    let pair = async |term| {
        let a = Store::builder().lease_term(term).build(open().await);
        let b = if a.is_shared() {
            Store::builder().lease_term(term).build(open().await)
        } else {
            a.clone()
        };
        (a, b)
    };
    macro_rules! cases {
        ($term:expr; $($module:ident::$case:ident),* $(,)?) => {
            let (a, b) = pair($term).await;
            $(
                let case = Case { a: a.clone(), b: b.clone(), kind: kind(stringify!($case)) };
                tokio::time::timeout(DEADLINE, Box::pin($module::$case(&case)))
                    .await
                    .expect(concat!(stringify!($case), " timed out"));
            )*
        };
    }
    cases! {
        LONG;
        records::a_write_changes_only_what_it_sets,
        records::a_refused_write_changes_nothing,
        records::keys_are_exact_and_scoped,
        records::one_of_racing_writers_wins,
        records::deleted_and_expired_records_are_absent,
        records::watchers_hear_of_changes,
        logs::a_log_reads_from_any_position,
        logs::a_long_log_reads_and_forks_in_stretches,
        logs::followers_see_racing_appends_once_in_order,
        logs::trimming_is_reported,
        logs::topics_reach_every_replica,
        listing::pages_match_a_model,
        listing::a_cursor_outlives_its_record,
        leases::a_stale_holder_is_told_and_cannot_write,
        leases::a_retried_write_applies_once,
        leases::renewal_moves_the_due_time,
    }
    cases! {
        SHORT;
        leases::each_orphan_is_finished_once,
        leases::delayed_work_falls_due,
    }
    cases! { LONG; leases::draining_waits_for_work }
    cases! { LONG; leases::draining_hands_over_what_remains }
}

/// Two replicas, and a kind of record that no other case uses.
struct Case {
    a: Store,
    b: Store,
    kind: String,
}

impl Case {
    fn key(&self, id: impl ToString) -> Key {
        Key::new(&self.kind, "owner", &id.to_string())
    }

    fn replica(&self, n: usize) -> &Store {
        [&self.a, &self.b][n % 2]
    }

    /// Writes through one replica.
    async fn put(&self, write: Write) -> Written {
        self.a.write(write).await.unwrap()
    }

    /// Reads through the other.
    async fn record(&self, key: &Key) -> Record {
        self.b
            .get(key)
            .await
            .unwrap()
            .expect("the record should exist")
    }

    async fn log(&self, key: &Key) -> Events {
        self.b.read(key, 0).await.unwrap().events
    }
}

fn events<const N: usize>(texts: [&str; N]) -> Events {
    texts.into_iter().collect()
}
