use std::collections::VecDeque;

use super::heap;
use crate::{Events, Tail};

/// Bounds both the copying on an append and the search for a position.
const CHUNK_BYTES: usize = 8 << 10;

/// A log in chunks. Most logs are short, and cost one allocation.
#[derive(Default)]
pub(super) struct Log {
    newest: Events,
    older: Option<Box<Older>>,
}

#[derive(Default)]
struct Older {
    /// Each with the position at which it ends.
    chunks: VecDeque<(u64, Events)>,
    cost: usize,
}

impl Log {
    /// Appends to a log that is `len` events long.
    pub(super) fn append(&mut self, len: u64, events: &Events) {
        if events.is_empty() {
            return;
        }
        if !self.newest.is_empty() && self.newest.bytes() + events.bytes() > CHUNK_BYTES {
            self.shrink();
            let older = self.older.get_or_insert_default();
            older.cost += cost(&self.newest);
            older
                .chunks
                .push_back((len, std::mem::take(&mut self.newest)));
        }
        self.newest.extend_from(events, 0);
    }

    /// Frees the chunks that end within the first `trimmed` of `len` events.
    pub(super) fn trim(&mut self, trimmed: u64, len: u64) {
        if trimmed == len {
            *self = Self::default();
        } else if let Some(older) = &mut self.older {
            while let Some((_, chunk)) = older.chunks.pop_front_if(|(end, _)| *end <= trimmed) {
                older.cost -= cost(&chunk);
            }
        }
    }

    pub(super) fn shrink(&mut self) {
        self.newest.packed.shrink_to_fit();
    }

    pub(super) fn fill(&self, tail: &mut Tail) {
        if tail.start >= tail.log_len {
            return;
        }
        if let Some(older) = &self.older {
            let first = older.chunks.partition_point(|(end, _)| *end <= tail.start);
            for (end, chunk) in older.chunks.range(first..) {
                tail.add(*end, chunk);
                if tail.is_full() {
                    return;
                }
            }
        }
        tail.add(tail.log_len, &self.newest);
    }

    pub(super) fn cost(&self) -> usize {
        let older = self.older.as_ref().map_or(0, |older| {
            heap(size_of::<Older>())
                + heap(older.chunks.capacity() * size_of::<(u64, Events)>())
                + older.cost
        });
        older + cost(&self.newest)
    }
}

fn cost(chunk: &Events) -> usize {
    heap(chunk.packed.capacity())
}
