//! Edits that apply wholly or not at all.

mod plan;
mod splice;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use plan::{Planner, files_of};

use crate::root::Root;
use crate::text::Text;

/// Planned changes to files. Nothing is written before [`Workspace::apply`](crate::Workspace::apply).
#[derive(Clone, Debug)]
pub struct Edit {
    root: Root,
    changes: Vec<Change>,
    pub(crate) withheld: Option<String>,
}

/// One file before and after; `None` where it does not exist.
#[derive(Clone, Debug)]
struct Change {
    path: PathBuf,
    before: Option<Arc<Text>>,
    after: Option<Arc<Text>>,
    /// The file whose permissions and owner the result takes.
    origin: PathBuf,
}

impl Edit {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The files that it changes, creates or deletes, relative to the root.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.changes
            .iter()
            .map(|change| self.root.relative(&change.path))
    }

    /// What the server asked for beyond these changes, and is not done.
    pub fn withheld(&self) -> Option<&str> {
        self.withheld.as_deref()
    }

    /// The changes as a unified diff.
    pub fn diff(&self) -> String {
        let mut diff = String::new();
        for (Change { before, after, .. }, file) in self.changes.iter().zip(self.files()) {
            let [(old_name, old), (new_name, new)] =
                [("a", before), ("b", after)].map(|(side, text)| match text {
                    Some(text) => (format!("{side}/{}", file.display()), text.content()),
                    None => ("/dev/null".into(), ""),
                });
            let lines = similar::TextDiff::configure()
                .timeout(Duration::from_secs(1))
                .diff_lines(old, new);
            diff += &format!(
                "--- {old_name}\n+++ {new_name}\n{}",
                lines.unified_diff().context_radius(1)
            );
        }
        diff
    }
}
