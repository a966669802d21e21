//! Where registrations and tokens are kept.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tieline_http::Secret;
use tieline_jsonrpc::{Error, Result, lock};

use super::proof::digest;

/// Keeps one secret text per server, say in the system's keychain. A store
/// belongs to one person: give each user of a service their own.
#[async_trait]
pub trait CredentialStore: Send + Sync + 'static {
    /// What was saved for `server`.
    async fn load(&self, server: &str) -> Result<Option<Secret>>;

    /// Replaces what was saved for `server`.
    async fn save(&self, server: &str, credentials: Secret) -> Result<()>;

    /// Forgets `server`, so that the next client signs in again.
    async fn remove(&self, server: &str) -> Result<()>;

    /// Keeps the store's other users from refreshing `server`'s token until the
    /// guard is dropped. A refresh token is often good for one use, so a store
    /// that several clients share should implement this.
    async fn lock(&self, _server: &str) -> Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }
}

/// Keeps credentials until the process ends. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<String, Slot>>>);

#[derive(Debug, Default)]
struct Slot {
    credentials: Option<Secret>,
    lock: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl CredentialStore for MemoryStore {
    async fn load(&self, server: &str) -> Result<Option<Secret>> {
        Ok(lock(&self.0)
            .get(server)
            .and_then(|slot| slot.credentials.clone()))
    }

    async fn save(&self, server: &str, credentials: Secret) -> Result<()> {
        lock(&self.0)
            .entry(server.to_owned())
            .or_default()
            .credentials = Some(credentials);
        Ok(())
    }

    async fn remove(&self, server: &str) -> Result<()> {
        lock(&self.0).remove(server);
        Ok(())
    }

    async fn lock(&self, server: &str) -> Result<Box<dyn Send>> {
        let turn = lock(&self.0)
            .entry(server.to_owned())
            .or_default()
            .lock
            .clone();
        Ok(Box::new(turn.lock_owned().await))
    }
}

/// Keeps credentials in a folder that processes may share, one file per server.
///
/// On Unix only the owner can read the files. On Windows they take the
/// folder's permissions, so choose one inside the user's profile.
#[derive(Clone, Debug)]
pub struct FileStore {
    folder: PathBuf,
}

impl FileStore {
    /// Uses `folder`, which is created when first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
        }
    }

    /// Runs `work` on the server's file, away from the executor's threads.
    async fn with_file<T: Send + 'static>(
        &self,
        server: &str,
        work: impl FnOnce(&Self, PathBuf) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (this, path) = (
            self.clone(),
            self.folder.join(format!("{}.json", digest(server))),
        );
        let outcome = tokio::task::spawn_blocking(move || work(&this, path)).await?;
        outcome.map_err(|error| Error::from(error).context(self.folder.display()))
    }

    fn create_folder(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)
    }
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[async_trait]
impl CredentialStore for FileStore {
    async fn load(&self, server: &str) -> Result<Option<Secret>> {
        let text = self.with_file(server, |_, path| if_present(fs::read_to_string(path)));
        Ok(text.await?.map(Secret::from))
    }

    async fn save(&self, server: &str, credentials: Secret) -> Result<()> {
        let write = move |this: &Self, path| {
            this.create_folder()?;
            let mut file = tempfile::NamedTempFile::new_in(&this.folder)?;
            file.write_all(credentials.expose().as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            Ok(())
        };
        self.with_file(server, write).await
    }

    async fn remove(&self, server: &str) -> Result<()> {
        self.with_file(server, |_, path| if_present(fs::remove_file(path)))
            .await
            .map(drop)
    }

    async fn lock(&self, server: &str) -> Result<Box<dyn Send>> {
        let lock = |this: &Self, path: PathBuf| {
            this.create_folder()?;
            let file = fs::File::create(path.with_extension("lock"))?;
            file.lock().map(|()| file)
        };
        Ok(Box::new(self.with_file(server, lock).await?))
    }
}
