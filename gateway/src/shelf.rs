//! Things that are kept between uses, up to a number and for a while.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Error, Result, lock};

/// What is in use stays. Of the rest, the longest idle makes room.
pub(crate) struct Shelf<T> {
    entries: Arc<Mutex<HashMap<String, Arc<Entry<T>>>>>,
    capacity: usize,
    /// What the entries are, in the plural.
    what: &'static str,
    idle: Duration,
    sweeper: std::sync::Once,
}

struct Entry<T> {
    value: T,
    returned: Mutex<Instant>,
}

/// Keeps an entry in use.
pub(crate) struct Lent<T>(Arc<Entry<T>>);

impl<T: Send + Sync + 'static> Shelf<T> {
    pub(crate) fn new(capacity: usize, idle: Duration, what: &'static str) -> Self {
        Self {
            entries: Arc::default(),
            capacity,
            what,
            idle,
            sweeper: std::sync::Once::new(),
        }
    }

    pub(crate) fn lend(&self, key: &str, make: impl FnOnce() -> T) -> Result<Lent<T>> {
        self.sweeper.call_once(|| self.start_sweeping());
        let mut entries = lock(&self.entries);
        if let Some(entry) = entries.get(key) {
            return Ok(Lent(entry.clone()));
        }
        let mut _evicted = None;
        if entries.len() >= self.capacity {
            let idle = entries
                .iter()
                .filter_map(|(key, entry)| Some((idle_since(entry)?, key)));
            let full =
                || Error::overloaded(format_args!("the limit is {} {}", self.capacity, self.what));
            let oldest = idle.min().ok_or_else(full)?.1.clone();
            _evicted = entries.remove(&oldest);
        }
        let entry = Arc::new(Entry {
            value: make(),
            returned: Mutex::new(Instant::now()),
        });
        entries.insert(key.to_owned(), entry.clone());
        drop(entries);
        Ok(Lent(entry))
    }

    pub(crate) fn remove(&self, key: &str) -> Option<Lent<T>> {
        lock(&self.entries).remove(key).map(Lent)
    }

    pub(crate) fn drain(&self) -> Vec<Lent<T>> {
        lock(&self.entries)
            .drain()
            .map(|(_, entry)| Lent(entry))
            .collect()
    }

    fn start_sweeping(&self) {
        let (entries, idle) = (Arc::downgrade(&self.entries), self.idle);
        let interval = (idle / 4).clamp(Duration::from_millis(10), Duration::from_secs(60));
        tokio::spawn(async move {
            loop {
                sleep(interval).await;
                let Some(entries) = entries.upgrade() else {
                    return;
                };
                let is_stale =
                    |entry: &_| idle_since(entry).is_some_and(|since| since.elapsed() >= idle);
                let _stale: Vec<_> = lock(&entries)
                    .extract_if(|_, entry| is_stale(entry))
                    .collect();
            }
        });
    }
}

fn idle_since<T>(entry: &Arc<Entry<T>>) -> Option<Instant> {
    (Arc::strong_count(entry) == 1).then(|| *lock(&entry.returned))
}

impl<T> Deref for Lent<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        *lock(&self.0.returned) = Instant::now();
    }
}
