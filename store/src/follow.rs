//! Waiting for changes: to a record, to its log, or to a topic.

use std::sync::Arc;

use crate::flag::Flag;
use crate::{Error, Events, Key, Result, Store, Write, lock};

const TOPIC_KIND: &str = "store.topic";
const TOPIC_BACKLOG: u64 = 1024;

/// Wakes its task when a record may have changed. Made by [`Store::watch`].
#[derive(Debug)]
pub struct Watch {
    store: Store,
    key: Key,
    changed: Arc<Flag>,
}

/// Reads a log in order, with no gap or repeat, whichever replica writes it.
/// Made by [`Store::follow`] and [`Store::subscribe`].
#[derive(Debug)]
pub struct Follower {
    watch: Watch,
    position: u64,
    /// The last read reached the end of the log, so the next one can wait for a change.
    caught_up: bool,
}

impl Store {
    /// Starts watching a record, which need not exist. Read it afterwards, so
    /// that no change falls between the two.
    pub fn watch(&self, key: &Key) -> Watch {
        let changed = Arc::<Flag>::default();
        self.enlist(|tables| {
            let watcher = (key.clone(), changed.clone());
            tables
                .watchers
                .insert_unique(key.hash_code(), watcher, |(key, _)| key.hash_code());
        });
        Watch {
            store: self.clone(),
            key: key.clone(),
            changed,
        }
    }

    /// Follows a record's log from the event after the first `after`.
    pub fn follow(&self, key: &Key, after: u64) -> Follower {
        Follower {
            watch: self.watch(key),
            position: after,
            caught_up: false,
        }
    }

    /// Sends a message to the subscribers of a topic on every replica, this one included.
    ///
    /// A topic is a record that lasts, so use a few fixed names.
    pub async fn publish(&self, topic: &str, message: &[u8]) -> Result<()> {
        let write = Write::upsert(topic_key(topic))
            .event(message)
            .keep_last(TOPIC_BACKLOG);
        self.write(write).await.map(drop)
    }

    /// Follows the messages published from now on. The newest 1,024 are kept
    /// for a subscriber that lags.
    pub async fn subscribe(&self, topic: &str) -> Result<Follower> {
        let key = topic_key(topic);
        let written = self.write(Write::upsert(key.clone())).await?;
        Ok(self.follow(&key, written.log_len))
    }
}

fn topic_key(topic: &str) -> Key {
    Key::new(TOPIC_KIND, "", topic)
}

impl Watch {
    /// Waits until the record may have changed since the watch began or this
    /// last returned. It also returns once in each lease term. Cancel-safe.
    pub async fn changed(&mut self) {
        self.changed.raised().await;
        self.changed.lower();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let watchers = &mut lock(&self.store.0.local.tables).watchers;
        let is_mine = |(_, flag): &(Key, Arc<Flag>)| Arc::ptr_eq(flag, &self.changed);
        if let Ok(entry) = watchers.find_entry(self.key.hash_code(), is_mine) {
            entry.remove();
        }
    }
}

impl Follower {
    /// Waits for the next events, through any outage of the database. Returns
    /// `None` when the record is finished and all are read. Cancel-safe.
    ///
    /// Fails with [`Error::NotFound`] if the record is gone, and with
    /// [`Error::Trimmed`] if unread events were dropped; the next call then
    /// goes on from the oldest that is kept.
    pub async fn next(&mut self) -> Result<Option<Events>> {
        loop {
            if self.caught_up {
                self.watch.changed().await;
                self.caught_up = false;
            }
            let Watch { store, key, .. } = &self.watch;
            let tail = match store.0.backend.read(key, self.position).await {
                Err(Error::Unavailable(_)) => {
                    store.tick().await;
                    continue;
                }
                read => read?,
            };
            if tail.start > self.position {
                self.position = tail.start;
                return Err(Error::Trimmed);
            }
            self.position = tail.end();
            self.caught_up = self.position >= tail.log_len && !tail.finished;
            if !tail.events.is_empty() {
                return Ok(Some(tail.events));
            }
            if tail.start < tail.log_len {
                return Err(Error::Failed("events are missing from a log".into()));
            }
            if tail.finished {
                return Ok(None);
            }
        }
    }

    /// How many events of the log precede the next one that this will return.
    pub fn position(&self) -> u64 {
        self.position
    }
}
