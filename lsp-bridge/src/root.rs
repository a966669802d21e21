//! The project's folder, and conversion between paths and URIs.

use std::io;
use std::path::{Component, Path, PathBuf};

use url::Url;

use crate::error::{Result, WorkspaceError};

/// The canonical path of the project. Files are keyed by canonical path too,
/// since servers spell one URI in several ways.
#[derive(Clone, Debug)]
pub(crate) struct Root(PathBuf);

impl Root {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let root = dunce::canonicalize(path).and_then(|root| root.read_dir().map(|_| root));
        root.map(Self).map_err(WorkspaceError::io(path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn contains(&self, canonical: &Path) -> bool {
        canonical.starts_with(&self.0)
    }

    /// The canonical form of a path, which need not exist but must lead to a place inside the root.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let resolved =
            canonical(&self.0.join(path)).map_err(WorkspaceError::io(self.relative(path)))?;
        if !self.contains(&resolved) {
            return Err(WorkspaceError::OutsideRoot {
                file: self.relative(path).into(),
            });
        }
        Ok(resolved)
    }

    /// The path as results show it: relative, unless it is outside the root.
    pub(crate) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.0).unwrap_or(path)
    }
}

/// Resolves the links of a path whose last components may not exist yet.
fn canonical(path: &Path) -> io::Result<PathBuf> {
    let error = match dunce::canonicalize(path) {
        Ok(path) => return Ok(path),
        Err(error) => error,
    };
    let absent = error.kind() == io::ErrorKind::NotFound && !path.is_symlink();
    match (path.parent(), path.components().next_back()) {
        (Some(parent), Some(Component::Normal(name))) if absent => {
            Ok(canonical(parent)?.join(name))
        }
        _ => Err(error),
    }
}

/// The URI of an absolute path.
pub(crate) fn uri(path: &Path) -> String {
    let url = Url::from_file_path(path)
        .map(String::from)
        .unwrap_or_default();
    // URLs allow these in a path, but URIs do not.
    ['[', ']', '^', '|']
        .into_iter()
        .fold(url, |url, c| url.replace(c, &format!("%{:02X}", c as u8)))
}

/// The path that a `file:` URI names.
pub(crate) fn path_of(uri: &impl ToString) -> Option<PathBuf> {
    Url::parse(&uri.to_string())
        .ok()
        .filter(|url| url.scheme() == "file")?
        .to_file_path()
        .ok()
}

/// The canonical path of the existing file that a URI names.
pub(crate) fn file_of(uri: &impl ToString) -> Option<PathBuf> {
    dunce::canonicalize(path_of(uri)?).ok()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn uris_are_escaped_and_read_in_either_spelling() {
        let path = Path::new("/a b/[é]#%.rs");
        assert_eq!(uri(path), "file:///a%20b/%5B%C3%A9%5D%23%25.rs");
        assert_eq!(path_of(&uri(path)).unwrap(), path);
        assert_eq!(path_of(&"file:///a%20b/[é]%23%25.rs").unwrap(), path);
        assert_eq!(path_of(&"untitled:/a"), None);
    }

    #[test]
    fn paths_cannot_leave_the_root() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(outside.path(), inside.path().join("out")).unwrap();
        std::os::unix::fs::symlink(outside.path().join("x"), inside.path().join("dangling"))
            .unwrap();
        let root = Root::new(inside.path()).unwrap();
        for path in ["../x", "out/x", "out/new/x", "dangling", "new/../../x"] {
            assert!(root.resolve(Path::new(path)).is_err(), "{path}");
        }
        assert_eq!(
            root.resolve(Path::new("./new/x")).unwrap(),
            root.path().join("new/x")
        );
    }
}
