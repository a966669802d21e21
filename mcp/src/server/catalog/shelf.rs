//! The entries of one kind, by name and in the order they were added.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use tieline_jsonrpc::Result;

use crate::server::errors::unknown;
use crate::types::{Page, Revision};

/// Something that is listed.
pub(in crate::server) trait Listed {
    type Page: Page;

    /// What tells it from the others of its kind.
    fn key(&self) -> &str;

    fn describe(&self) -> <Self::Page as Page>::Item;
}

pub(in crate::server) struct Shelf<T> {
    by_key: HashMap<String, (u64, Arc<T>)>,
    /// The numbers serve as cursors, which stay right while entries come and go.
    in_order: BTreeMap<u64, Arc<T>>,
    added: u64,
    first_page: [OnceLock<Arc<str>>; Revision::ALL.len()],
}

impl<T: Listed> Shelf<T> {
    pub(in crate::server) fn get(&self, key: &str) -> Option<&Arc<T>> {
        self.by_key.get(key).map(|(_, entry)| entry)
    }

    pub(in crate::server) fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.in_order.values()
    }

    /// Adds an entry, or puts it in the place of the one with its key.
    pub(super) fn insert(&mut self, entry: T) {
        let entry = Arc::new(entry);
        self.added += 1;
        let place = self
            .by_key
            .get(entry.key())
            .map_or(self.added, |(place, _)| *place);
        self.by_key
            .insert(entry.key().to_owned(), (place, entry.clone()));
        self.in_order.insert(place, entry);
        self.forget_pages();
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Arc<T>> {
        let (place, _) = self.by_key.remove(key)?;
        self.forget_pages();
        self.in_order.remove(&place)
    }

    pub(in crate::server) fn page(&self, cursor: Option<&str>, size: usize) -> Result<T::Page> {
        let known = |cursor: &str| cursor.parse().ok().filter(|place| *place <= self.added);
        let from = cursor.map_or(Ok(0), |it| known(it).ok_or_else(|| unknown("cursor", it)))?;
        let mut rest = self.in_order.range(from..);
        let items = rest
            .by_ref()
            .take(size)
            .map(|(_, entry)| entry.describe())
            .collect();
        Ok(Page::from_parts(
            items,
            rest.next().map(|(place, _)| place.to_string()),
        ))
    }

    /// The first page as JSON, which `encode` makes once for each revision.
    pub(in crate::server) fn first_page(
        &self,
        revision: Revision,
        encode: impl FnOnce() -> Result<Arc<str>>,
    ) -> Result<Arc<str>> {
        let slot = &self.first_page[revision as usize];
        match slot.get() {
            Some(page) => Ok(page.clone()),
            None => encode().map(|page| slot.get_or_init(|| page).clone()),
        }
    }

    pub(super) fn forget_pages(&mut self) {
        self.first_page = Default::default();
    }
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        let (by_key, in_order, added, first_page) = Default::default();
        Self {
            by_key,
            in_order,
            added,
            first_page,
        }
    }
}

impl<T> Clone for Shelf<T> {
    fn clone(&self) -> Self {
        let (by_key, in_order) = (self.by_key.clone(), self.in_order.clone());
        Self {
            by_key,
            in_order,
            added: self.added,
            ..Self::default()
        }
    }
}
