//! Results that a server said stay fresh for a while.
//!
//! A cache belongs to one client and is emptied when its token changes, so it
//! may hold private results and public ones alike.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_BYTES: usize = 16 << 20;
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);
/// What an entry costs beside its text.
const OVERHEAD: usize = 256;

/// A method, and the cursor or URI that it was called with.
pub(super) type Key = (&'static str, Option<String>);

#[derive(Default)]
pub(super) struct Cache {
    entries: HashMap<Key, Entry>,
    /// The keys, oldest first.
    order: BTreeMap<u64, Key>,
    bytes: usize,
    stored: u64,
    generation: u64,
}

struct Entry {
    json: Arc<str>,
    expires: Instant,
    place: u64,
}

impl Cache {
    pub(super) fn get(&self, key: &Key, now: Instant) -> Option<Arc<str>> {
        let entry = self.entries.get(key).filter(|entry| now < entry.expires)?;
        Some(entry.json.clone())
    }

    /// Changes at each invalidation. A result that was asked for before one may
    /// be stale already, and is not stored.
    pub(super) fn generation(&self) -> u64 {
        self.generation
    }

    pub(super) fn put(
        &mut self,
        key: Key,
        json: &str,
        generation: u64,
        now: Instant,
        ttl: Duration,
    ) {
        self.remove(&key);
        if generation != self.generation || cost(&key, json) > MAX_BYTES / 2 {
            return;
        }
        self.bytes += cost(&key, json);
        while self.bytes > MAX_BYTES
            && let Some((_, oldest)) = self.order.pop_first()
        {
            self.remove(&oldest);
        }
        self.stored += 1;
        self.order.insert(self.stored, key.clone());
        let expires = now + ttl.min(MAX_AGE);
        self.entries.insert(
            key,
            Entry {
                json: json.into(),
                expires,
                place: self.stored,
            },
        );
    }

    pub(super) fn invalidate(&mut self, is_stale: impl Fn(&Key) -> bool) {
        self.generation += 1;
        let stale: Vec<_> = self
            .entries
            .keys()
            .filter(|key| is_stale(key))
            .cloned()
            .collect();
        stale.iter().for_each(|key| self.remove(key));
    }

    fn remove(&mut self, key: &Key) {
        if let Some(entry) = self.entries.remove(key) {
            self.order.remove(&entry.place);
            self.bytes -= cost(key, &entry.json);
        }
    }
}

fn cost(key: &Key, json: &str) -> usize {
    OVERHEAD + 2 * key.1.as_ref().map_or(0, String::len) + json.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn key(number: usize) -> Key {
        ("resources/read", Some(number.to_string()))
    }

    #[test]
    fn the_oldest_entries_make_room() {
        let (mut cache, now, text) = (Cache::default(), Instant::now(), "1".repeat(1 << 20));
        for number in 0..40 {
            cache.put(key(number), &text, 0, now, MINUTE);
        }
        assert!(cache.bytes <= MAX_BYTES);
        assert!(cache.get(&key(0), now).is_none());
        assert!(cache.get(&key(39), now).is_some());
    }

    #[test]
    fn a_result_that_an_invalidation_overtook_is_not_stored() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        let asked = cache.generation();
        cache.invalidate(|_| true);
        cache.put(key(0), "{}", asked, now, MINUTE);
        assert!(cache.get(&key(0), now).is_none());
    }
}
