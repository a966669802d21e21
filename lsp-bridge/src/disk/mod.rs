//! Knows the project's files, and finds out which have changed.

#[cfg_attr(target_os = "linux", path = "inotify.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unwatched.rs")]
mod watcher;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use watcher::Watcher;

/// A folder with one of these is a virtual environment or a cache.
const FOREIGN_MARKS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

/// What happened to a file, numbered as LSP does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Created = 1,
    Changed = 2,
    Deleted = 3,
}

/// The files under a root, without links and hidden or ignored files.
///
/// A watcher only says where to look. Without one, or when it has lost
/// events, every refresh looks everywhere.
pub(crate) struct Tree {
    root: PathBuf,
    files: BTreeMap<PathBuf, Stamp>,
    watcher: Option<Watcher>,
}

impl Tree {
    /// A tree that knows no files until its first [`scan`](Self::scan).
    pub(crate) fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            files: BTreeMap::new(),
            watcher: Watcher::new(),
        }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    /// The files at or under a path.
    pub(crate) fn files_under<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let from = self
            .files
            .range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from.map(|(file, _)| file.as_path())
            .take_while(move |file| file.starts_with(path))
    }

    pub(crate) fn modified(&self, file: &Path) -> Option<SystemTime> {
        self.files.get(file)?.identity.1
    }

    /// The changes that were made before this call and not yet reported.
    pub(crate) fn refresh(&mut self) -> Vec<(PathBuf, Event)> {
        match self.watcher.as_mut().and_then(Watcher::drain) {
            Some(touched) if touched.is_empty() => Vec::new(),
            Some(touched) => self.compare(touched.into_iter().map(scope).collect()),
            None => self.scan(),
        }
    }

    /// As [`refresh`](Self::refresh), without trusting the watcher.
    pub(crate) fn scan(&mut self) -> Vec<(PathBuf, Event)> {
        self.watcher.as_mut().and_then(Watcher::drain);
        self.compare([self.root.clone()].into())
    }

    /// Compares what is at or under each of `scopes` with what was there.
    fn compare(&mut self, scopes: BTreeSet<PathBuf>) -> Vec<(PathBuf, Event)> {
        let mut gone: HashSet<_> = scopes
            .iter()
            .flat_map(|scope| self.files_under(scope))
            .map(PathBuf::from)
            .collect();
        // A walk lists every folder on its way, which a file that was there before can do without.
        let (mut known, mut unknown) = (Vec::new(), BTreeSet::new());
        for scope in scopes {
            match scope.symlink_metadata() {
                Ok(now) if now.is_file() && gone.contains(&scope) => known.push((scope, now)),
                Ok(_) => _ = unknown.insert(scope),
                Err(_) => {}
            }
        }
        known.retain(|(file, _)| !file.ancestors().any(|folder| unknown.contains(folder)));
        let walked = (!unknown.is_empty()).then(|| walk(&self.root, unknown));
        let walked = walked.into_iter().flatten().filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some((entry.into_path(), metadata))
        });
        let mut events = Vec::new();
        for (path, metadata) in known.into_iter().chain(walked) {
            if metadata.is_dir() {
                self.watcher.take_if(|watcher| !watcher.watch(&path));
            } else if metadata.is_file() {
                gone.remove(&path);
                let stamp = Stamp::new(&path, &metadata);
                match self.files.insert(path.clone(), stamp) {
                    None => events.push((path, Event::Created)),
                    Some(old) if !old.holds(&stamp, &path) => events.push((path, Event::Changed)),
                    Some(_) => {}
                }
            }
        }
        for path in gone {
            self.files.remove(&path);
            events.push((path, Event::Deleted));
        }
        events
    }
}

/// What a change to `path` can affect.
fn scope(mut path: PathBuf) -> PathBuf {
    let mut marks = [".gitignore", ".ignore"].iter().chain(&FOREIGN_MARKS);
    if marks.any(|mark| path.ends_with(mark)) {
        path.pop();
    }
    path
}

/// Walks down to and through `scopes`. It starts at the root to meet every ignore file on the way.
fn walk(root: &Path, scopes: BTreeSet<PathBuf>) -> impl Iterator<Item = ignore::DirEntry> + use<> {
    let everything = scopes.contains(root);
    let in_scope = move |path: &Path| {
        let mut from = scopes.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from.next().is_some_and(|scope| scope.starts_with(path))
            || path.ancestors().any(|path| scopes.contains(path))
    };
    let is_foreign = |entry: &ignore::DirEntry| {
        entry.file_type().is_some_and(|kind| kind.is_dir())
            && (["node_modules", "__pycache__"]
                .iter()
                .any(|name| entry.file_name() == *name)
                || FOREIGN_MARKS
                    .iter()
                    .any(|mark| entry.path().join(mark).exists()))
    };
    ignore::WalkBuilder::new(root)
        .parents(false)
        .git_global(false)
        .require_git(false)
        .filter_entry(move |entry| (everything || in_scope(entry.path())) && !is_foreign(entry))
        .build()
        .flatten()
}

/// Tells one state of a file from another.
#[derive(Clone, Copy)]
struct Stamp {
    identity: (u64, Option<SystemTime>, [i64; 3]),
    /// Kept for a file so new that a second write could leave its times the same.
    content: Option<u64>,
}

impl Stamp {
    fn new(path: &Path, metadata: &Metadata) -> Self {
        const COARSEST_CLOCK: Duration = Duration::from_secs(2);
        const MAX_HASHED: u64 = 1 << 20;
        #[cfg(unix)]
        let inode = {
            use std::os::unix::fs::MetadataExt;
            [
                metadata.ino() as i64,
                metadata.ctime(),
                metadata.ctime_nsec(),
            ]
        };
        #[cfg(not(unix))]
        let inode = [0; 3];
        let modified = metadata.modified().ok();
        let fresh = modified
            .and_then(|time| time.elapsed().ok())
            .is_some_and(|age| age < COARSEST_CLOCK);
        let content = (fresh && metadata.len() <= MAX_HASHED).then(|| hash(path));
        Self {
            identity: (metadata.len(), modified, inode),
            content,
        }
    }

    fn holds(&self, now: &Self, path: &Path) -> bool {
        self.identity == now.identity
            && self
                .content
                .is_none_or(|old| old == now.content.unwrap_or_else(|| hash(path)))
    }
}

fn hash(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(path).unwrap_or_default());
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_are_seen_at_once_with_and_without_a_watcher() {
        for watched in [true, false] {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path();
            let write = |name: &str, content: &str| {
                fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
                fs::write(root.join(name), content).unwrap();
            };
            write(".gitignore", "out/\n");
            write("a/one", "1");
            let mut tree = Tree::new(root);
            tree.watcher.take_if(|_| !watched);
            assert_eq!(tree.scan().len(), 1);
            let mut events = || {
                let show = |(path, event): (PathBuf, _)| {
                    format!("{event:?} {}", path.strip_prefix(root).unwrap().display())
                };
                let mut events: Vec<_> = tree.refresh().into_iter().map(show).collect();
                events.sort();
                events.join(", ").replace('\\', "/")
            };
            assert_eq!(events(), "");

            write("a/one", "2");
            for name in ["a/b/two", "out/x", "node_modules/x", ".git/x"] {
                write(name, "");
            }
            assert_eq!(events(), "Changed a/one, Created a/b/two");

            fs::rename(root.join("a/b"), root.join("c")).unwrap();
            assert_eq!(events(), "Created c/two, Deleted a/b/two");
            write("c/two", "2");
            assert_eq!(events(), "Changed c/two");

            write(".gitignore", "c/\n");
            assert_eq!(events(), "Created out/x, Deleted c/two");

            write("out/x", "changed");
            write("out/pyvenv.cfg", "");
            assert_eq!(events(), "Deleted out/x");

            // As editors save.
            write("a/one~", "3");
            fs::rename(root.join("a/one~"), root.join("a/one")).unwrap();
            assert_eq!(events(), "Changed a/one");
        }
    }
}
