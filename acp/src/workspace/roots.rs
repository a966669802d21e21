use std::io;
use std::path::{Component, Path, PathBuf};

use tieline_jsonrpc::{Error, Result, code, excerpt};

use crate::types::{self, Setup};

/// The directories that a session may work in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roots(Vec<PathBuf>);

impl Roots {
    /// These directories, the first of which is the working directory.
    pub fn new(directories: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        Self(directories.into_iter().map(Into::into).collect())
    }

    /// The directories, as they were given.
    pub fn iter(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|root| &**root)
    }

    /// Gives an absolute `path` with its `..` and links resolved, or refuses it if it
    /// leads outside. It need not exist. This asks the file system, and so may block.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let path = path.as_ref();
        let refused = |why| Error::invalid_params(format_args!("{} {why}", quoted(path)));
        if !path.is_absolute() {
            return Err(refused("is not an absolute path"));
        }
        let mut roots = self.iter().filter_map(|root| root.canonicalize().ok());
        // One answer for every failure, so that it says nothing of what lies outside.
        real(path)
            .filter(|real| roots.any(|root| real.starts_with(root)))
            .ok_or_else(|| refused("does not lead to a place inside the allowed directories"))
    }
}

impl From<&Setup> for Roots {
    fn from(setup: &Setup) -> Self {
        Self::new(setup.roots())
    }
}

/// A link whose target is missing has no real path: writing to it could land anywhere.
fn real(path: &Path) -> Option<PathBuf> {
    // Without a trailing separator, which would make the system follow such a link.
    let path: PathBuf = path.components().collect();
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
    let missing = path.strip_prefix(existing).ok()?.components();
    let mut real = existing.canonicalize().ok()?;
    for name in missing {
        real.push(matches!(name, Component::Normal(_)).then_some(name)?);
    }
    Some(real)
}

pub(super) fn quoted(path: &Path) -> String {
    format!("`{}`", excerpt(&path.to_string_lossy()))
}

/// An answer that tells the agent what went wrong with a path inside its roots.
pub(super) fn failure(path: &Path, error: &io::Error) -> Error {
    let code = match error.kind() {
        io::ErrorKind::NotFound => types::code::NOT_FOUND,
        _ => code::INTERNAL_ERROR,
    };
    Error::new(code, format!("{}: {error}", quoted(path)))
}
