//! The back end that keeps records in PostgreSQL.

mod config;
mod database;
mod notify;
mod statements;

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;

use self::config::Settings;
use self::database::Database;
use self::notify::Notifier;
use crate::{Backend, Error, Hints, Key, Page, Query, Record, Result, Tail, Write, Written};

/// Keeps records in PostgreSQL, which any number of replicas may share.
///
/// Each operation is one statement, and a listing with a total is two. Lost
/// connections are made again as they are needed.
pub struct Postgres {
    database: Database,
    notifier: Notifier,
}

impl Postgres {
    /// Connects, and creates the tables or brings them up to date if need be.
    ///
    /// `url` is a `postgres://` URL. A host other than this one is reached over
    /// TLS with a verified certificate, unless `sslmode` says otherwise.
    /// `sslrootcert` names a PEM file of authorities to trust instead of the
    /// system's, and `pool_size` replaces the default of 16 connections.
    /// Without a password in the URL, `PGPASSWORD` is used.
    pub async fn connect(url: &str) -> Result<Self> {
        let settings = Settings::parse(url)?;
        let database = Database::open(&settings).await?;
        let notifier = Notifier::start(settings, database.clone());
        Ok(Self { database, notifier })
    }
}

#[async_trait]
impl Backend for Postgres {
    fn attach(&self, hints: Hints) {
        self.notifier.attach(hints);
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.database.get(key).await
    }

    async fn write(&self, write: &Write) -> Result<Written> {
        let (database, notifier) = (self.database.clone(), self.notifier.clone());
        let write = write.clone();
        // A statement that was sent commits even if its caller has gone, and must be announced.
        let task = tokio::spawn(async move {
            database
                .write(&write)
                .await
                .inspect(|_| notifier.announce(&write))
        });
        task.await
            .map_err(|_| Error::Unavailable("the runtime is shutting down".into()))?
    }

    async fn read(&self, key: &Key, after: u64) -> Result<Tail> {
        self.database.read(key, after).await
    }

    async fn list(&self, query: &Query) -> Result<Page> {
        self.database.list(query).await
    }

    async fn renew(&self, leases: &[(Key, u64)], term: Duration) -> Result<Vec<bool>> {
        self.database.renew(leases, term).await
    }

    async fn due(&self, kind: &str, limit: usize) -> Result<Vec<Record>> {
        self.database.due(kind, limit).await
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").finish_non_exhaustive()
    }
}
