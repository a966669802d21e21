use std::collections::HashMap;

/// What is known of recently used ids. A session has no end, so old ones are forgotten.
pub(crate) struct Memo<V> {
    recent: HashMap<String, V>,
    older: HashMap<String, V>,
}

impl<V: Default> Memo<V> {
    /// An id outlasts at least this many others.
    const SPAN: usize = 2048;

    pub(crate) fn get(&self, id: &str) -> Option<&V> {
        self.recent.get(id).or_else(|| self.older.get(id))
    }

    /// The entry for `id`, and whether it is new.
    pub(crate) fn entry(&mut self, id: &str) -> (&mut V, bool) {
        let known = self.recent.remove_entry(id);
        let known = known.or_else(|| self.older.remove_entry(id));
        if self.recent.len() >= Self::SPAN {
            self.older = std::mem::take(&mut self.recent);
        }
        let is_new = known.is_none();
        let (id, value) = known.unwrap_or_else(|| (id.to_owned(), V::default()));
        (self.recent.entry(id).or_insert(value), is_new)
    }
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self {
            recent: HashMap::new(),
            older: HashMap::new(),
        }
    }
}
