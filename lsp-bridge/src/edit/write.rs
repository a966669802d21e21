//! Puts an [`Edit`] on disk.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Change, Edit};
use crate::error::{Result, WorkspaceError};
use crate::text::Text;

/// A file's new and old content, each ready to be moved into place.
struct Staged<'a> {
    path: &'a Path,
    new: Option<TempPath>,
    old: Option<TempPath>,
}

impl Edit {
    /// Writes everything beside its target first, so that a full disk or a
    /// changed file is found while nothing has been touched.
    pub(crate) fn write(&self) -> Result<()> {
        let mut folders = Vec::new();
        let written = self.stage(&mut folders).and_then(|staged| {
            self.changes
                .iter()
                .try_for_each(|change| self.verify(change))?;
            self.commit(staged)
        });
        if written.is_err() {
            folders
                .iter()
                .rev()
                .for_each(|folder| drop(fs::remove_dir(folder)));
        }
        written
    }

    fn stage(&self, folders: &mut Vec<PathBuf>) -> Result<Vec<Staged<'_>>> {
        let mut staged = Vec::new();
        for change @ Change {
            path,
            before,
            after,
            origin,
        } in &self.changes
        {
            self.verify(change)?;
            let mut copy = |text: Option<&Text>, origin| {
                let copy = text.map(|text| write_beside(path, text, origin, folders));
                copy.transpose()
                    .map_err(WorkspaceError::io(self.root.relative(path)))
            };
            staged.push(Staged {
                path,
                new: copy(after.as_deref(), origin)?,
                old: copy(before.as_deref(), path)?,
            });
        }
        Ok(staged)
    }

    fn verify(&self, Change { path, before, .. }: &Change) -> Result<()> {
        let file = self.root.relative(path);
        let now = match Text::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(WorkspaceError::io(file))?),
        };
        if now.as_ref() != before.as_deref() || self.root.resolve(path)? != *path {
            return Err(WorkspaceError::Changed { file: file.into() });
        }
        if path
            .metadata()
            .is_ok_and(|metadata| metadata.permissions().readonly())
        {
            return Err(WorkspaceError::bad_edit(format!(
                "{} is read-only",
                file.display()
            )));
        }
        Ok(())
    }

    fn commit(&self, staged: Vec<Staged<'_>>) -> Result<()> {
        let mut done: Vec<(&Path, _)> = Vec::new();
        for Staged { path, new, old } in staged {
            if let Err(mut cause) = replace(path, new) {
                for (path, old) in done {
                    if let Err(error) = replace(path, old) {
                        cause = io::Error::other(format!(
                            "{cause}; {} could not be restored: {error}",
                            path.display()
                        ));
                    }
                }
                return Err(WorkspaceError::io(self.root.relative(path))(cause));
            }
            done.push((path, old));
        }
        Ok(())
    }
}

fn replace(path: &Path, content: Option<TempPath>) -> io::Result<()> {
    match content {
        Some(content) => Ok(content.persist(path)?),
        None => fs::remove_file(path),
    }
}

/// Writes `text` to a hidden file beside `path`, with the permissions and owner of `origin`.
fn write_beside(
    path: &Path,
    text: &Text,
    origin: &Path,
    folders: &mut Vec<PathBuf>,
) -> io::Result<TempPath> {
    let folder = path.parent().unwrap_or(path);
    let missing: Vec<_> = folder
        .ancestors()
        .take_while(|folder| !folder.exists())
        .collect();
    for folder in missing.into_iter().rev() {
        fs::create_dir(folder)?;
        folders.push(folder.into());
    }
    // Made as any new file is, so that one without an origin follows the umask.
    let mut file = tempfile::Builder::new()
        .prefix(".tieline")
        .make_in(folder, |path| fs::File::create_new(path))?;
    if let Ok(metadata) = origin.metadata() {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away; others can still keep its group.
            let _ = fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid()))
                .or_else(|_| fchown(file.as_file(), None, Some(metadata.gid())));
        }
        file.as_file().set_permissions(metadata.permissions())?;
    }
    file.write_all(text.content().as_bytes())?;
    // Some file systems report a full disk only now, and after a crash keep a rename without its data.
    file.as_file().sync_data()?;
    Ok(file.into_temp_path())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::root::Root;

    #[test]
    fn a_failure_halfway_restores_what_was_written() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::new(folder.path()).unwrap();
        let text = |content: &str| Some(Arc::new(Text::new(content.into())));
        let changes = [("a", text("old")), ("b", None), ("c", None)].map(|(name, before)| {
            let path = root.path().join(name);
            Change {
                origin: path.clone(),
                path,
                before,
                after: text("new"),
            }
        });
        fs::write(&changes[0].path, "old").unwrap();
        let edit = Edit {
            root,
            changes: changes.into(),
            withheld: None,
        };

        let staged = edit.stage(&mut Vec::new()).unwrap();
        fs::create_dir(folder.path().join("c")).unwrap();
        assert!(edit.commit(staged).is_err());
        assert_eq!(fs::read_to_string(folder.path().join("a")).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
