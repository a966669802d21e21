//! The pool, the schema, and what the driver's errors mean.

use std::error::Error as _;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::config::Settings;
use crate::{Error, Result, migration};

const MIGRATIONS: &[&str] = &[include_str!("v1.sql")];
/// The advisory lock under which replicas take turns to migrate.
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"Tieline!");
/// How long to wait for a connection, and then for a statement.
const PATIENCE: Duration = Duration::from_secs(10);

/// The statements rely on seeing what was committed while they waited for a lock, whatever the
/// database's default. And the server must give up on a lock before we do: it would not notice
/// our leaving, and each abandoned wait would keep one of its connections.
const SESSION: &str =
    "SET default_transaction_isolation = 'read committed'; SET lock_timeout = '8s'";

pub(super) type Params<'a> = [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub(super) struct Database(Pool);

impl Database {
    pub(super) async fn open(settings: &Settings) -> Result<Self> {
        let manager = Manager::new(settings.config.clone(), settings.tls.clone());
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async { (client.batch_execute(SESSION).await).map_err(HookError::Backend) })
        });
        let pool = Pool::builder(manager).max_size(settings.pool_size);
        let pool = pool.post_create(set_up).build();
        let database = Self(pool.map_err(|error| Error::Failed(error.to_string()))?);
        database.migrate().await?;
        Ok(database)
    }

    async fn migrate(&self) -> Result<()> {
        let mut client = self.client().await?;
        let db = client.transaction().await.map_err(failure)?;
        db.batch_execute("SET LOCAL lock_timeout = 0")
            .await
            .map_err(failure)?;
        db.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK])
            .await
            .map_err(failure)?;
        let installed = db
            .query_one("SELECT to_regclass('tieline_schema') IS NOT NULL", &[])
            .await;
        let mut version = 0;
        if installed.and_then(|row| row.try_get(0)).map_err(failure)? {
            let row = db
                .query_one("SELECT version FROM tieline_schema", &[])
                .await;
            version = row.and_then(|row| row.try_get(0)).map_err(failure)?;
        }
        let pending = migration::pending(MIGRATIONS, version)?;
        if !pending.is_empty() {
            let mark = format!("UPDATE tieline_schema SET version = {};", MIGRATIONS.len());
            db.batch_execute(&(pending.concat() + &mark))
                .await
                .map_err(failure)?;
        }
        db.commit().await.map_err(failure)
    }

    pub(super) async fn query(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        self.query_sending(0, sql, params).await
    }

    /// Allows a second more for each MiB of `bytes`, or a large write could never be confirmed.
    pub(super) async fn query_sending(
        &self,
        bytes: usize,
        sql: &str,
        params: &Params<'_>,
    ) -> Result<Vec<Row>> {
        let client = self.client().await?;
        let patience = PATIENCE + Duration::from_secs(bytes as u64 >> 20);
        let rows = within(patience, async {
            client
                .query(&client.prepare_cached(sql).await?, params)
                .await
        })
        .await;
        if let Err(Error::Unavailable(_)) = rows {
            // It may be stuck, or lead to a server that is no longer the primary.
            drop(Object::take(client));
        }
        rows
    }

    async fn client(&self) -> Result<Object> {
        timeout(PATIENCE, self.0.get())
            .await
            .map_err(|_| late("no connection", PATIENCE))?
            .map_err(|error| match error {
                PoolError::Backend(error)
                | PoolError::PostCreateHook(HookError::Backend(error)) => failure(error),
                other => Error::Unavailable(other.to_string()),
            })
    }
}

pub(super) async fn patiently<T>(
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    within(PATIENCE, call).await
}

async fn within<T>(
    patience: Duration,
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    timeout(patience, call)
        .await
        .map_err(|_| late("no answer", patience))?
        .map_err(failure)
}

fn late(what: &str, waited: Duration) -> Error {
    Error::Unavailable(format!("{what} from PostgreSQL in {} s", waited.as_secs()))
}

pub(super) fn failure(error: tokio_postgres::Error) -> Error {
    // The detail of a server's error can quote a row, so only its message is used.
    if let Some(error) = error.as_db_error() {
        let code = error.code().code();
        let kind = match (code, code.get(..2)) {
            ("53100", _) => Error::Full,
            // Read-only after a failover; a lock timeout; then the classes of
            // connection, rollback, resources, shutdown and I/O.
            ("25006" | "55P03", _) | (_, Some("08" | "40" | "53" | "57" | "58")) => {
                Error::Unavailable
            }
            _ => Error::Failed,
        };
        return kind(format!("{} (SQLSTATE {code})", error.message()));
    }
    match error.source() {
        Some(cause) if is_outage(cause) => Error::Unavailable(format!("{error}: {cause}")),
        Some(cause) => Error::Failed(format!("{error}: {cause}")),
        None => Error::Unavailable(error.to_string()),
    }
}

/// A refused certificate also comes as an I/O error, but waiting will not cure it.
fn is_outage(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() != std::io::ErrorKind::InvalidData)
}
