//! Keeps the server's documents in step with the disk.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use super::{Session, about, symbols};
use crate::disk::Event;
use crate::error::{Result, WorkspaceError};
use crate::root;
use crate::text::Text;

/// How many documents stay open between queries.
const MAX_OPEN: usize = 256;

pub(super) struct Documents {
    pub(super) open: HashMap<PathBuf, Document>,
    /// One counter for all documents, so a version rises even across a close.
    version: i32,
    /// Files that stay open because a server loads a project only for an open file.
    seeds: Vec<PathBuf>,
    /// When the server last heard of a change to any file.
    pub(super) changed_at: Instant,
    /// When it was last sent a document.
    pub(super) sent_at: Instant,
}

pub(super) struct Document {
    pub(super) text: Arc<Text>,
    pub(super) version: i32,
    pub(super) sent_at: Instant,
    used_at: Instant,
    /// Whether the server has found symbols in this very text.
    pub(super) had_symbols: bool,
    /// Its version rose with no change, which a server may not think worth a push.
    pub(super) is_touched: bool,
}

impl Documents {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            open: HashMap::new(),
            version: 0,
            seeds: Vec::new(),
            changed_at: now,
            sent_at: now,
        }
    }

    /// A few open files, those known to have symbols first.
    pub(super) fn witnesses(&self) -> Vec<(PathBuf, bool)> {
        let mut open: Vec<_> = self.open.iter().collect();
        open.sort_by_key(|(_, document)| {
            (
                !document.had_symbols,
                document.text.body().trim().is_empty(),
            )
        });
        open.into_iter()
            .take(4)
            .map(|(file, document)| (file.clone(), document.had_symbols))
            .collect()
    }

    /// The open files, most recently used first.
    fn by_use(&self) -> Vec<PathBuf> {
        let mut open: Vec<_> = self.open.iter().collect();
        open.sort_by_cached_key(|(file, document)| {
            std::cmp::Reverse((self.seeds.contains(file), document.used_at))
        });
        open.into_iter().map(|(file, _)| file.clone()).collect()
    }
}

impl Session {
    /// Opens files for the server to find its projects by.
    pub(crate) async fn seed(&self, files: Vec<PathBuf>) -> Result<()> {
        for file in &files {
            self.open_if_readable(file).await?;
        }
        self.documents.lock().seeds = files;
        Ok(())
    }

    /// Tells the server of `events`, and of any open file whose content differs from the disk.
    pub(crate) async fn sync(&self, events: &BTreeMap<PathBuf, Event>) -> Result<()> {
        let mut changed = Vec::new();
        let open = self.documents.lock().by_use();
        for (rank, file) in open.into_iter().enumerate() {
            let kept = self.seen(&file).filter(|_| rank < MAX_OPEN);
            match kept.map(|(_, text)| text.reread(&file)) {
                Some(Ok(None)) => {}
                Some(Ok(Some(text))) => {
                    self.send(&file, Arc::new(text)).await?;
                    changed.push(file);
                }
                _ => self.close(&file).await?,
            }
        }
        if !events.is_empty() {
            let changes = events
                .iter()
                .map(|(file, &event)| json!({ "uri": root::uri(file), "type": event as u8 }));
            self.notify(
                "workspace/didChangeWatchedFiles",
                json!({ "changes": changes.collect::<Vec<_>>() }),
            )
            .await?;
        }
        // Servers get round to a watched file's event in their own time, but see an open document at once.
        for file in events.keys().filter(|file| self.config.serves(file)) {
            if self.seen(file).is_none() && self.open_if_readable(file).await?.is_some() {
                changed.push(file.clone());
            }
        }
        if !(changed.is_empty() && events.is_empty()) {
            self.documents.lock().changed_at = Instant::now();
        }
        for file in &changed {
            if self.client.supports("textDocument/didSave") {
                let mut params = about(file);
                let options = &self.client.capabilities()["textDocumentSync"]["save"];
                if let Some((_, text)) = self.seen(file).filter(|_| options["includeText"] == true)
                {
                    params["text"] = text.for_server().into();
                }
                self.notify("textDocument/didSave", params).await?;
            }
            // An outline cannot come back before the new text has been parsed.
            if self.client.supports(symbols::OUTLINE) {
                match self.raw_outline(file).await {
                    Ok(_) | Err(WorkspaceError::Failed { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// The text of a file, which the server then has open.
    pub(super) async fn open(&self, file: &Path) -> Result<Arc<Text>> {
        if let Some(document) = self.documents.lock().open.get_mut(file) {
            document.used_at = Instant::now();
            return Ok(document.text.clone());
        }
        let text =
            Arc::new(Text::read(file).map_err(WorkspaceError::io(self.root.relative(file)))?);
        self.send(file, text.clone()).await?;
        Ok(text)
    }

    pub(super) async fn open_if_readable(&self, file: &Path) -> Result<Option<Arc<Text>>> {
        match self.open(file).await {
            Err(WorkspaceError::Io { .. }) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Opens those of `files` that are not open. True if there were any, in
    /// which case an answer about them was not about our text and must be asked again.
    pub(super) async fn open_more(&self, files: impl IntoIterator<Item = PathBuf>) -> Result<bool> {
        let mut opened = false;
        for file in files {
            if self.seen(&file).is_none() && self.config.serves(&file) {
                opened |= self.open_if_readable(&file).await?.is_some();
            }
        }
        Ok(opened)
    }

    pub(super) async fn close(&self, file: &Path) -> Result<()> {
        self.notify("textDocument/didClose", about(file)).await?;
        self.documents.lock().open.remove(file);
        Ok(())
    }

    /// The version and text that the server holds of an open file.
    pub(super) fn seen(&self, file: &Path) -> Option<(i32, Arc<Text>)> {
        self.documents
            .lock()
            .open
            .get(file)
            .map(|document| (document.version, document.text.clone()))
    }

    /// The text that positions in `file` refer to, or `None` if it is gone.
    pub(super) fn text(&self, file: &Path) -> Option<Arc<Text>> {
        match self
            .seen(file)
            .map_or_else(|| Text::read(file).map(Arc::new), |seen| Ok(seen.1))
        {
            Ok(text) => Some(text),
            Err(error) => {
                if error.kind() != io::ErrorKind::NotFound {
                    self.doubt(format!(
                        "found something in {}, which is left out: {error}",
                        self.root.relative(file).display()
                    ));
                }
                None
            }
        }
    }

    /// Gives an open file a new version of the same text, so that no cache can answer for it.
    pub(super) async fn touch(&self, file: &Path) -> Result<()> {
        let Some((_, text)) = self.seen(file) else {
            return Ok(());
        };
        let version = self.transmit(file, &text).await?;
        if let Some(document) = self.documents.lock().open.get_mut(file) {
            (document.version, document.is_touched) = (version, true);
        }
        Ok(())
    }

    /// Records the text only once it is sent, so that a cancelled query leaves both sides agreeing.
    async fn send(&self, file: &Path, text: Arc<Text>) -> Result<()> {
        let sent_at = Instant::now();
        let version = self.transmit(file, &text).await?;
        let document = Document {
            text,
            version,
            sent_at,
            used_at: sent_at,
            had_symbols: false,
            is_touched: false,
        };
        let mut documents = self.documents.lock();
        documents.sent_at = sent_at;
        documents.open.insert(file.into(), document);
        Ok(())
    }

    /// Opens or changes a document at the server, and gives its version.
    async fn transmit(&self, file: &Path, text: &Text) -> Result<i32> {
        let version = self.documents.lock().version + 1;
        let mut params = json!({ "textDocument": { "uri": root::uri(file), "version": version } });
        let method = if self.seen(file).is_some() {
            params["contentChanges"] = json!([{ "text": text.for_server() }]);
            "textDocument/didChange"
        } else {
            params["textDocument"]["languageId"] = self.config.language_of(file).into();
            params["textDocument"]["text"] = text.for_server().into();
            "textDocument/didOpen"
        };
        self.notify(method, params).await?;
        self.documents.lock().version = version;
        Ok(version)
    }
}
