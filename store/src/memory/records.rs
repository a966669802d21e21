//! The records of the memory back end, their timers and their bound.

use std::collections::BTreeSet;

use hashbrown::HashTable;
use slab::Slab;

use super::heap;
use super::index::{Index, Lookup, Place};
use super::log::Log;
use crate::head::{Head, NEVER, Time, Verdict};
use crate::{Cursor, Error, Key, Page, Query, Record, Result, Tail, Write, Written};

pub(super) type Slot = u32;

const NONE: Slot = Slot::MAX;

/// The most records that slots can number, with one spare for a write that will evict.
pub(super) const MOST: usize = NONE as usize - 1;

/// An entry, and its share of the table of keys.
const ENTRY_COST: usize = size_of::<Entry>() + 20;
/// An entry's share of a set of timers.
const TIMER_COST: usize = 36;
/// A write that finishes a record may add this much to a full store, so that
/// work can always be ended with a reason. The record can then be evicted.
const LAST_WORDS: usize = 4 << 10;

pub(super) struct Records {
    pub(super) max_bytes: usize,
    pub(super) max_records: usize,
    entries: Slab<Entry>,
    /// Slots by key, each with half of the key's hash so that growing reads no entry.
    slots: HashTable<(u32, Slot)>,
    index: Index,
    due: BTreeSet<(Time, Slot)>,
    expiries: BTreeSet<(Time, Slot)>,
    /// The ends of the list of finished records.
    oldest: Slot,
    newest: Slot,
    live_count: usize,
    live_bytes: usize,
    finished_bytes: usize,
    serial: i64,
}

struct Entry {
    key: Key,
    head: Head,
    serial: i64,
    group: Box<str>,
    value: Box<[u8]>,
    log: Log,
    older: Slot,
    newer: Slot,
}

impl Records {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            max_records: MOST,
            entries: Slab::new(),
            slots: HashTable::new(),
            index: Index::default(),
            due: BTreeSet::new(),
            expiries: BTreeSet::new(),
            oldest: NONE,
            newest: NONE,
            live_count: 0,
            live_bytes: 0,
            finished_bytes: 0,
            serial: 0,
        }
    }

    pub(super) fn get(&self, key: &Key, now: Time) -> Option<Record> {
        Some(self.entry(self.find(key)?).record(now))
    }

    pub(super) fn read(&self, key: &Key, after: u64) -> Result<Tail> {
        let entry = self.entry(self.find(key).ok_or(Error::NotFound)?);
        let mut tail = entry.head.tail(after);
        entry.log.fill(&mut tail);
        Ok(tail)
    }

    pub(super) fn list(&self, query: &Query, now: Time) -> Page {
        let (found, total) = self.index.find(query, &self.entries);
        let matches = found
            .into_iter()
            .map(|(cursor, slot)| (cursor, self.entry(slot).record(now)));
        Page::new(matches.collect(), query.limit, total)
    }

    pub(super) fn due(&self, kind: &str, limit: usize, now: Time) -> Vec<Record> {
        self.due
            .range(..=(now, NONE))
            .map(|(_, slot)| self.entry(*slot))
            .filter(|entry| entry.key.kind() == kind)
            .take(limit)
            .map(|entry| entry.record(now))
            .collect()
    }

    pub(super) fn renew(&mut self, key: &Key, token: u64, until: Time) -> bool {
        let Some(slot) = self.find(key) else {
            return false;
        };
        let head = &mut self.entries[slot as usize].head;
        if head.token == token {
            reschedule(&mut self.due, slot, head.due, until);
            head.due = until;
        }
        head.token == token
    }

    pub(super) fn expire(&mut self, now: Time) {
        while let Some(&(_, slot)) = self.expiries.first().filter(|(time, _)| *time <= now) {
            self.remove(slot);
        }
    }

    pub(super) fn write(&mut self, write: &Write, now: Time) -> Result<Written> {
        let slot = self.find(&write.key);
        let entry = slot.map(|slot| self.entry(slot));
        let head = match Head::judge(entry.map(|entry| &entry.head), write, now)? {
            Verdict::Apply(head) => head,
            Verdict::Repeat(written) => return Ok(written),
        };
        if write.delete {
            slot.into_iter().for_each(|slot| self.remove(slot));
            return Ok(head.written());
        }
        self.admit(entry, write, &head)?;
        let slot = match slot {
            Some(slot) => {
                self.discharge(slot);
                slot
            }
            None => self.insert_blank(&write.key),
        };
        self.change(slot, write, head);
        self.charge(slot);
        while self.is_over() && self.oldest != NONE && self.oldest != slot {
            self.remove(self.oldest);
        }
        Ok(head.written())
    }

    /// Refuses a write for which evicting every finished record would not make room.
    fn admit(&self, entry: Option<&Entry>, write: &Write, head: &Head) -> Result<()> {
        let was_live = entry.is_some_and(|entry| !entry.head.finished);
        if !was_live && self.live_count >= self.max_records {
            return Err(Error::Full(format!(
                "all of its {} records are live",
                self.max_records
            )));
        }
        let (needed, limit) = match entry {
            None => {
                let overhead = ENTRY_COST + write.key.len() + Index::most_per_insert(&write.key);
                (
                    overhead + write.bytes(),
                    self.max_bytes - self.max_bytes / 8,
                )
            }
            Some(entry) => {
                let replaced = write.value.as_ref().map_or(0, |_| entry.value.len())
                    + write.group.as_ref().map_or(0, |_| entry.group.len());
                let growth = write.bytes().saturating_sub(replaced);
                let is_last = was_live && head.finished && growth <= LAST_WORDS;
                if is_last || (growth == 0 && (was_live || head.finished)) {
                    return Ok(());
                }
                (
                    growth + if was_live { 0 } else { entry.cost() },
                    self.max_bytes,
                )
            }
        };
        // The index is counted by its average, since evictions shrink it too.
        let live_index = self.index.cost / self.entries.len().max(1) * self.live_count;
        if self.live_bytes + live_index + needed > limit {
            let bound = self.max_bytes;
            return Err(Error::Full(format!(
                "live records leave no room within its {bound} bytes"
            )));
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.live_bytes + self.finished_bytes + self.index.cost > self.max_bytes
            || self.entries.len() > self.max_records
    }

    fn insert_blank(&mut self, key: &Key) -> Slot {
        self.serial += 1;
        let slot = self.entries.insert(Entry {
            key: key.clone(),
            head: Head::BLANK,
            serial: self.serial,
            group: Box::default(),
            value: Box::default(),
            log: Log::default(),
            older: NONE,
            newer: NONE,
        }) as Slot;
        let half = key.hash_code() as u32;
        self.slots
            .insert_unique(spread(half), (half, slot), |(half, _)| spread(*half));
        slot
    }

    fn change(&mut self, slot: Slot, write: &Write, head: Head) {
        let entry = self.entry(slot);
        let old = entry.head;
        let group = write
            .group
            .as_deref()
            .filter(|group| **group != *entry.group);
        let moves = group.is_some() || (old.rank, old.state) != (head.rank, head.state);
        if moves {
            self.index.remove(&write.key, slot, &self.entries);
        }
        let entry = &mut self.entries[slot as usize];
        entry.head = head;
        if let Some(group) = group {
            entry.group = group.into();
        }
        if let Some(value) = write.value.as_deref() {
            entry.value = value.into();
        }
        entry.log.append(old.log_len, &write.events);
        if head.trimmed > old.trimmed {
            entry.log.trim(head.trimmed, head.log_len);
        }
        if head.finished {
            entry.log.shrink();
        }
        if moves {
            self.index.insert(&write.key, slot, &self.entries);
        }
        reschedule(&mut self.due, slot, old.due, head.due);
        reschedule(&mut self.expiries, slot, old.expires, head.expires);
    }

    fn remove(&mut self, slot: Slot) {
        self.discharge(slot);
        self.index
            .remove(&self.entries[slot as usize].key, slot, &self.entries);
        let Entry { key, head, .. } = self.entries.remove(slot as usize);
        reschedule(&mut self.due, slot, head.due, NEVER);
        reschedule(&mut self.expiries, slot, head.expires, NEVER);
        if let Ok(found) = self
            .slots
            .find_entry(spread(key.hash_code() as u32), |(_, s)| *s == slot)
        {
            found.remove();
        }
    }

    /// Counts an entry, and queues it for eviction if it is finished.
    fn charge(&mut self, slot: Slot) {
        let entry = self.entry(slot);
        if entry.head.finished {
            self.finished_bytes += entry.cost();
            self.link(self.newest, slot);
            self.link(slot, NONE);
        } else {
            self.live_bytes += entry.cost();
            self.live_count += 1;
        }
    }

    /// Undoes [`charge`](Self::charge).
    fn discharge(&mut self, slot: Slot) {
        let entry = self.entry(slot);
        let Entry { older, newer, .. } = *entry;
        if entry.head.finished {
            self.finished_bytes -= entry.cost();
            self.link(older, newer);
        } else {
            self.live_bytes -= entry.cost();
            self.live_count -= 1;
        }
    }

    /// Makes two finished records neighbours.
    fn link(&mut self, older: Slot, newer: Slot) {
        match older {
            NONE => self.oldest = newer,
            _ => self.entries[older as usize].newer = newer,
        }
        match newer {
            NONE => self.newest = older,
            _ => self.entries[newer as usize].older = older,
        }
    }

    fn find(&self, key: &Key) -> Option<Slot> {
        let half = key.hash_code() as u32;
        let is_it = |(other, slot): &(u32, Slot)| *other == half && self.entry(*slot).key == *key;
        self.slots.find(spread(half), is_it).map(|(_, slot)| *slot)
    }

    fn entry(&self, slot: Slot) -> &Entry {
        &self.entries[slot as usize]
    }
}

/// The table takes bits from both ends of a hash.
fn spread(half: u32) -> u64 {
    u64::from(half) << 32 | u64::from(half)
}

fn reschedule(timers: &mut BTreeSet<(Time, Slot)>, slot: Slot, from: Time, to: Time) {
    if from != to && from != NEVER {
        timers.remove(&(from, slot));
    }
    if from != to && to != NEVER {
        timers.insert((to, slot));
    }
}

impl Entry {
    fn record(&self, now: Time) -> Record {
        self.head.record(
            self.key.clone(),
            self.group.to_string(),
            self.value.to_vec(),
            now,
        )
    }

    fn cost(&self) -> usize {
        let timers = usize::from(self.head.due != NEVER) + usize::from(self.head.expires != NEVER);
        ENTRY_COST
            + timers * TIMER_COST
            + heap(2 * size_of::<usize>() + self.key.len())
            + heap(self.group.len())
            + heap(self.value.len())
            + self.log.cost()
    }
}

impl Lookup for Slab<Entry> {
    fn group(&self, slot: Slot) -> &str {
        &self[slot as usize].group
    }

    fn place(&self, slot: Slot) -> Option<Place> {
        let Entry { head, serial, .. } = &self[slot as usize];
        Some(Place {
            cursor: Cursor::new(head.rank?, *serial),
            state: head.state,
        })
    }
}
