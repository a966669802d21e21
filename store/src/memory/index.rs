//! The orders in which records are listed.

use std::collections::BTreeMap;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::heap;
use super::records::Slot;
use crate::key::hash;
use crate::{Cursor, Key, Query};

/// A record's share of B-tree nodes, which ascending inserts leave half full.
const PLACE_COST: usize = 48;
/// The smallest tree, with its share of the vector that holds it.
const TREE_COST: usize = 384;
/// A group's share of its table, which may be under half full.
const GROUP_COST: usize = 64;

/// Where a record stands in listings.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub(super) cursor: Cursor,
    pub(super) state: u8,
}

/// Every listed record, by kind and owner.
#[derive(Default)]
pub(super) struct Index {
    shelves: HashTable<Shelf>,
    /// The bytes that the index takes.
    pub(super) cost: usize,
}

struct Shelf {
    /// The kind and the owner, as the key of any record that they have had.
    scope: Key,
    all: Trees,
    /// Records of the empty group are indexed here too.
    groups: HashTable<(u64, Group)>,
}

/// Many groups hold one record, and a tree each would double their cost.
enum Group {
    One(Slot),
    Many(Box<Trees>),
}

/// A tree for each state, so that filtering and counting by state read nothing else.
#[derive(Default)]
struct Trees(Vec<(u8, BTreeMap<Cursor, Slot>)>);

/// Finds the group and place of an indexed record.
pub(super) trait Lookup {
    fn group(&self, slot: Slot) -> &str;
    fn place(&self, slot: Slot) -> Option<Place>;
}

impl Index {
    /// The most that one insert adds for a key of this length.
    pub(super) fn most_per_insert(key: &Key) -> usize {
        shelf_cost(key) + GROUP_COST + 3 * (TREE_COST + PLACE_COST)
    }

    /// Adds the record in `slot`, if it has a place.
    pub(super) fn insert(&mut self, key: &Key, slot: Slot, records: &impl Lookup) {
        let Some(place) = records.place(slot) else {
            return;
        };
        let Self { shelves, cost } = self;
        let shelf = shelves
            .entry(
                scope_hash(key),
                |s| s.holds(key.kind(), key.owner()),
                |s| scope_hash(&s.scope),
            )
            .or_insert_with(|| {
                *cost += shelf_cost(key);
                Shelf {
                    scope: key.clone(),
                    all: Trees::default(),
                    groups: HashTable::new(),
                }
            })
            .into_mut();
        shelf.all.insert(place, slot, cost);

        let name = records.group(slot);
        let code = hash(name);
        match shelf
            .groups
            .entry(code, is_named(code, name, records), |(code, _)| *code)
        {
            Entry::Vacant(vacant) => {
                *cost += GROUP_COST;
                vacant.insert((code, Group::One(slot)));
            }
            Entry::Occupied(mut occupied) => {
                let group = &mut occupied.get_mut().1;
                if let Group::One(first) = *group {
                    *group = Group::Many(Box::new(Trees::of(first, records, cost)));
                }
                if let Group::Many(trees) = group {
                    trees.insert(place, slot, cost);
                }
            }
        }
    }

    /// Removes the record in `slot`, which must be as it was when inserted.
    pub(super) fn remove(&mut self, key: &Key, slot: Slot, records: &impl Lookup) {
        let Some(place) = records.place(slot) else {
            return;
        };
        let Self { shelves, cost } = self;
        let Ok(mut entry) =
            shelves.find_entry(scope_hash(key), |s| s.holds(key.kind(), key.owner()))
        else {
            return;
        };
        let shelf = entry.get_mut();
        let name = records.group(slot);
        let code = hash(name);
        if let Ok(mut group) = shelf.groups.find_entry(code, is_named(code, name, records)) {
            let emptied = match &mut group.get_mut().1 {
                Group::One(_) => true,
                Group::Many(trees) => trees.remove(place, cost),
            };
            if emptied {
                *cost -= GROUP_COST;
                group.remove();
                if shelf.groups.len() < shelf.groups.capacity() / 8 {
                    shelf.groups.shrink_to_fit(|(code, _)| *code);
                }
            }
        }
        if shelf.all.remove(place, cost) {
            *cost -= shelf_cost(&entry.remove().0.scope);
        }
    }

    /// The first `limit + 1` matches, and how many there are if that is asked.
    pub(super) fn find(
        &self,
        query: &Query,
        records: &impl Lookup,
    ) -> (Vec<(Cursor, Slot)>, Option<u64>) {
        let (kind, owner) = (query.kind.as_str(), query.owner.as_str());
        let Some(shelf) = self
            .shelves
            .find(hash((kind, owner)), |s| s.holds(kind, owner))
        else {
            return Trees::default().find(query);
        };
        let Some(name) = query.group.as_deref() else {
            return shelf.all.find(query);
        };
        let code = hash(name);
        match shelf.groups.find(code, is_named(code, name, records)) {
            None => Trees::default().find(query),
            Some((_, Group::One(slot))) => Trees::of(*slot, records, &mut 0).find(query),
            Some((_, Group::Many(trees))) => trees.find(query),
        }
    }
}

fn scope_hash(key: &Key) -> u64 {
    hash((key.kind(), key.owner()))
}

fn shelf_cost(scope: &Key) -> usize {
    2 * size_of::<Shelf>() + heap(16 + scope.len()) + GROUP_COST
}

/// A group's name is not kept twice: any of its records has it.
fn is_named(code: u64, name: &str, records: &impl Lookup) -> impl Fn(&(u64, Group)) -> bool {
    move |(other, group)| {
        let member = || match group {
            Group::One(slot) => Some(*slot),
            Group::Many(trees) => trees.0.iter().find_map(|it| it.1.values().next().copied()),
        };
        *other == code && member().is_some_and(|slot| records.group(slot) == name)
    }
}

impl Shelf {
    fn holds(&self, kind: &str, owner: &str) -> bool {
        self.scope.kind() == kind && self.scope.owner() == owner
    }
}

impl Trees {
    fn of(slot: Slot, records: &impl Lookup, cost: &mut usize) -> Self {
        let mut trees = Self::default();
        if let Some(place) = records.place(slot) {
            trees.insert(place, slot, cost);
        }
        trees
    }

    fn insert(&mut self, place: Place, slot: Slot, cost: &mut usize) {
        *cost += PLACE_COST;
        if let Some((_, tree)) = self.0.iter_mut().find(|(state, _)| *state == place.state) {
            tree.insert(place.cursor, slot);
        } else {
            *cost += TREE_COST;
            let mut tree = BTreeMap::new();
            tree.insert(place.cursor, slot);
            self.0.push((place.state, tree));
        }
    }

    /// Says whether nothing is left.
    fn remove(&mut self, place: Place, cost: &mut usize) -> bool {
        if let Some((_, tree)) = self.0.iter_mut().find(|(state, _)| *state == place.state) {
            tree.remove(&place.cursor);
            *cost -= PLACE_COST;
        }
        // An empty tree stays while others do, as the next record will pass through its state.
        let is_empty = self.0.iter().all(|(_, tree)| tree.is_empty());
        if is_empty {
            *cost -= TREE_COST * std::mem::take(&mut self.0).len();
        }
        is_empty
    }

    fn find(&self, query: &Query) -> (Vec<(Cursor, Slot)>, Option<u64>) {
        let trees = self
            .0
            .iter()
            .filter(|(state, _)| query.state.is_none_or(|wanted| wanted == *state))
            .map(|(_, tree)| tree);
        let oldest = Cursor::new(query.since, i64::MIN);
        let window = oldest..query.after.unwrap_or(Cursor::START).max(oldest);
        let mut found: Vec<_> = trees
            .clone()
            .flat_map(|tree| tree.range(window.clone()).rev().take(query.limit + 1))
            .map(|(cursor, slot)| (*cursor, *slot))
            .collect();
        found.sort_unstable_by(|a, b| b.cmp(a));
        found.truncate(query.limit + 1);

        let count = |tree: &BTreeMap<Cursor, Slot>| match tree.first_key_value() {
            Some((first, _)) if *first < oldest => tree.range(oldest..).count() as u64,
            _ => tree.len() as u64,
        };
        (found, query.with_total.then(|| trees.map(count).sum()))
    }
}
