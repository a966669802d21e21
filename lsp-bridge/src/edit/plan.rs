//! Plays a server's workspace edit in memory.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types as lsp;

use super::splice::splice;
use super::{Change, Edit};
use crate::error::{Result, WorkspaceError};
use crate::root::{self, Root};
use crate::text::{Encoding, Text};

/// Both forms of a workspace edit as one list.
fn steps(edit: lsp::WorkspaceEdit) -> Vec<lsp::DocumentChange> {
    let from_map = |(uri, edits): (lsp::Uri, Vec<lsp::TextEdit>)| {
        lsp::DocumentChange::TextDocumentEdit(lsp::TextDocumentEdit {
            text_document: lsp::OptionalVersionedTextDocumentIdentifier {
                version: None,
                text_document_identifier: lsp::TextDocumentIdentifier { uri },
            },
            edits: edits.into_iter().map(lsp::Edit::TextEdit).collect(),
        })
    };
    let listed = edit.document_changes.filter(|steps| !steps.is_empty());
    listed.unwrap_or_else(|| edit.changes.into_iter().flatten().map(from_map).collect())
}

/// The existing files whose text an edit changes.
pub(crate) fn files_of(edit: &lsp::WorkspaceEdit) -> Vec<PathBuf> {
    let file = |step| match step {
        lsp::DocumentChange::TextDocumentEdit(edit) => {
            root::file_of(&edit.text_document.text_document_identifier.uri)
        }
        _ => None,
    };
    steps(edit.clone()).into_iter().filter_map(file).collect()
}

/// Gives the version and text of a file that the server has open.
type Seen<'a> = dyn Fn(&Path) -> Option<(i32, Arc<Text>)> + 'a;

/// Turns workspace edits into an [`Edit`].
pub(crate) struct Planner<'a> {
    root: &'a Root,
    encoding: Encoding,
    seen: &'a Seen<'a>,
    changes: BTreeMap<PathBuf, Change>,
    /// How each file was first spelled, and its edits, to notice a second name for it.
    first: BTreeMap<PathBuf, (Option<PathBuf>, Vec<lsp::TextEdit>)>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(root: &'a Root, encoding: Encoding, seen: &'a Seen<'a>) -> Self {
        Self {
            root,
            encoding,
            seen,
            changes: BTreeMap::new(),
            first: BTreeMap::new(),
        }
    }

    pub(crate) fn add(&mut self, edit: lsp::WorkspaceEdit) -> Result<()> {
        steps(edit).into_iter().try_for_each(|step| self.step(step))
    }

    pub(crate) fn finish(self) -> Edit {
        let changes = self
            .changes
            .into_values()
            .filter(|change| change.before != change.after)
            .collect();
        Edit {
            root: self.root.clone(),
            changes,
            withheld: None,
        }
    }

    fn step(&mut self, step: lsp::DocumentChange) -> Result<()> {
        match step {
            lsp::DocumentChange::TextDocumentEdit(edit) => self.edit(edit)?,
            lsp::DocumentChange::CreateFile(create) => {
                let (overwrite, ignore) = create
                    .options
                    .map_or((None, None), |o| (o.overwrite, o.ignore_if_exists));
                if self.is_free(&create.uri, overwrite, ignore)? {
                    self.file(&create.uri)?.after = Some(Arc::new(Text::new(String::new())));
                }
            }
            lsp::DocumentChange::RenameFile(rename) => {
                let (overwrite, ignore) = rename
                    .options
                    .map_or((None, None), |o| (o.overwrite, o.ignore_if_exists));
                if self.is_free(&rename.new_uri, overwrite, ignore)? {
                    let text = self.take(&rename.old_uri)?;
                    let origin = self.file(&rename.old_uri)?.origin.clone();
                    let target = self.file(&rename.new_uri)?;
                    (target.after, target.origin) = (Some(text), origin);
                }
            }
            lsp::DocumentChange::DeleteFile(delete) => {
                let optional = delete.options.and_then(|o| o.ignore_if_not_exists) == Some(true);
                if !optional || self.file(&delete.uri)?.after.is_some() {
                    self.take(&delete.uri)?;
                }
            }
        }
        Ok(())
    }

    fn edit(&mut self, edit: lsp::TextDocumentEdit) -> Result<()> {
        let uri = &edit.text_document.text_document_identifier.uri;
        let path = self.file(uri)?.path.clone();
        if let (Some(planned), Some((version, _))) =
            (edit.text_document.version, (self.seen)(&path))
            && planned != version
        {
            return Err(WorkspaceError::Changed {
                file: self.root.relative(&path).into(),
            });
        }
        let plain = |edit| match edit {
            lsp::Edit::TextEdit(edit) => Ok(edit),
            lsp::Edit::AnnotatedTextEdit(edit) => Ok(edit.text_edit),
            lsp::Edit::SnippetTextEdit(_) => Err(self.refuse(uri, "would get a snippet")),
        };
        let edits = edit
            .edits
            .into_iter()
            .map(plain)
            .collect::<Result<Vec<_>>>()?;

        // A server that takes a link for a second file edits both.
        let spelling = root::path_of(uri);
        let (first, first_edits) = self
            .first
            .entry(path)
            .or_insert_with(|| (spelling.clone(), edits.clone()));
        if *first != spelling {
            return match *first_edits == edits {
                true => Ok(()),
                false => Err(self.refuse(uri, "is edited differently under another name")),
            };
        }
        let text = self
            .file(uri)?
            .after
            .clone()
            .ok_or_else(|| self.refuse(uri, "does not exist"))?;
        let content = splice(&text, &edits, self.encoding).map_err(|why| self.refuse(uri, why))?;
        self.file(uri)?.after = Some(Arc::new(Text::new(content)));
        Ok(())
    }

    /// Whether a file may be put at `uri`; false if the step is to be skipped.
    fn is_free(
        &mut self,
        uri: &lsp::Uri,
        overwrite: Option<bool>,
        ignore: Option<bool>,
    ) -> Result<bool> {
        match (self.file(uri)?.after.is_some(), overwrite, ignore) {
            (false, ..) | (_, Some(true), _) => Ok(true),
            (_, _, Some(true)) => Ok(false),
            _ => Err(self.refuse(uri, "already exists")),
        }
    }

    /// Removes a file and returns its text.
    fn take(&mut self, uri: &lsp::Uri) -> Result<Arc<Text>> {
        if root::path_of(uri).is_some_and(|path| path.is_symlink()) {
            return Err(self.refuse(uri, "is a link, which is not moved or deleted"));
        }
        self.file(uri)?
            .after
            .take()
            .ok_or_else(|| self.refuse(uri, "does not exist"))
    }

    fn file(&mut self, uri: &lsp::Uri) -> Result<&mut Change> {
        let path = self
            .root
            .resolve(&root::path_of(uri).ok_or_else(|| self.refuse(uri, "is not a file"))?)?;
        let before = match self.changes.get(&path) {
            Some(change) => change.before.clone(),
            None if path.is_dir() => {
                return Err(self.refuse(uri, "is a folder, which is not moved or deleted"));
            }
            None => match (self.seen)(&path)
                .map_or_else(|| Text::read(&path).map(Arc::new), |seen| Ok(seen.1))
            {
                Ok(text) if text.is_lossy() => return Err(self.refuse(uri, "is not UTF-8")),
                Ok(text) => Some(text),
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                Err(error) => return Err(WorkspaceError::io(self.root.relative(&path))(error)),
            },
        };
        let unchanged = Change {
            path: path.clone(),
            after: before.clone(),
            before,
            origin: path.clone(),
        };
        Ok(self.changes.entry(path).or_insert(unchanged))
    }

    fn refuse(&self, uri: &lsp::Uri, why: &str) -> WorkspaceError {
        let path = root::path_of(uri).unwrap_or_else(|| uri.to_string().into());
        WorkspaceError::bad_edit(format!("{} {why}", self.root.relative(&path).display()))
    }
}
