//! Other systems report changes some time after they happen, which would let
//! a query overtake an edit. There, every refresh scans the tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(super) enum Watcher {}

impl Watcher {
    pub(super) fn new() -> Option<Self> {
        None
    }

    pub(super) fn watch(&mut self, _: &Path) -> bool {
        match *self {}
    }

    pub(super) fn drain(&mut self) -> Option<BTreeSet<PathBuf>> {
        match *self {}
    }
}
