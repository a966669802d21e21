//! Creating, checking and migrating the file.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::failure;
use crate::{Error, Result, lock, migration};

const MIGRATIONS: &[&str] = &[include_str!("v1.sql")];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"TieL");
/// How long to wait for another process to let go of the file.
const PATIENCE: Duration = Duration::from_secs(5);

const SETTINGS: &str = "
    PRAGMA foreign_keys = ON;
    PRAGMA synchronous = FULL;
    -- On macOS a plain sync leaves the data in the drive's cache.
    PRAGMA fullfsync = ON;
    -- Otherwise the log keeps the size of the largest write.
    PRAGMA journal_size_limit = 8388608;
    -- Parts of records stay out of the temporary folder, which a container may not have.
    PRAGMA temp_store = MEMORY;";

/// A connection for reading and one for writing.
pub(super) fn connections(path: &Path) -> Result<(Connection, Connection)> {
    let explain = |why: &dyn std::fmt::Display| format!("cannot open {path:?}: {why}");
    let open = || {
        // SQLite gives a special meaning to some relative names, such as `:memory:`.
        let path = std::path::absolute(path)
            .and_then(|path| create_private(&path).map(|()| path))
            .map_err(|error| Error::Failed(error.to_string()))?;
        let mut writing = connect(&path).map_err(failure)?;
        migrate(&mut writing)?;
        enter_wal(&writing).map_err(failure)?;
        Ok((connect(&path).map_err(failure)?, writing))
    };
    open().map_err(|error| match error {
        Error::Failed(why) => Error::Failed(explain(&why)),
        Error::Unavailable(why) => Error::Unavailable(explain(&why)),
        other => other,
    })
}

/// Records hold conversations and credentials. On Windows a file has its folder's rights.
fn create_private(path: &Path) -> io::Result<()> {
    // Closing a file drops every lock that this process has on it, so no other
    // thread may go on to open it before then.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = lock(&CREATING);
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path).map(drop) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(32);
    // Otherwise a statement is planned anew whenever a value that might matter is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let db = connection
        .transaction_with_behavior(TransactionBehavior::Immediate)
        .map_err(failure)?;
    let (application, version, objects): (i32, i32, i64) = db
        .query_row(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| row.try_into(),
        )
        .map_err(failure)?;
    if application != APPLICATION_ID && (application, version, objects) != (0, 0, 0) {
        return Err(Error::Failed("it is another program's database".into()));
    }
    let pending = migration::pending(MIGRATIONS, version)?;
    if !pending.is_empty() {
        let marks = format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {};",
            MIGRATIONS.len()
        );
        db.execute_batch(&(pending.concat() + &marks))
            .map_err(failure)?;
    }
    db.commit().map_err(failure)
}

/// This change does not wait for a busy file as other statements do.
fn enter_wal(connection: &Connection) -> rusqlite::Result<()> {
    let start = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && start.elapsed() < PATIENCE =>
            {
                thread::sleep(Duration::from_millis(10));
            }
            entered => return entered,
        }
    }
}
