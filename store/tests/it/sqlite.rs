use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use rusqlite::Connection;
use tempfile::TempDir;
use tieline_store::{Error, Key, Store, Write};

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my store é.db");
    (folder, path)
}

async fn refusal(path: &PathBuf) -> String {
    let error = Store::sqlite(path).await.unwrap_err();
    assert!(!error.is_retryable(), "{error}");
    error.to_string()
}

#[tokio::test]
async fn passes_the_suite() {
    let (_folder, path) = scratch();
    tieline_store::suite::run(async || tieline_store::Sqlite::open(&path).await.unwrap()).await;
}

#[tokio::test]
async fn many_can_create_one_file_together() {
    let (_folder, path) = scratch();
    let url = format!("sqlite:{}", path.display());
    let key = Key::new("kind", "owner", "id");
    for (n, store) in join_all((0..8).map(|_| Store::open(&url)))
        .await
        .into_iter()
        .enumerate()
    {
        let written = store
            .unwrap()
            .write(Write::upsert(key.clone()))
            .await
            .unwrap();
        assert_eq!(written.version, n as u64 + 1);
    }
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777,
        0o600
    );
}

#[tokio::test]
async fn version_1_opens() {
    let (_folder, path) = scratch();
    let fixture = include_str!("../fixtures/sqlite-v1.sql");
    Connection::open(&path)
        .unwrap()
        .execute_batch(fixture)
        .unwrap();
    crate::fixture::check_version_1(&Store::sqlite(&path).await.unwrap()).await;
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let (_folder, path) = scratch();
    Store::sqlite(&path).await.unwrap();
    Connection::open(&path)
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(refusal(&path).await.contains("version 99"));
}

#[tokio::test]
async fn other_files_are_refused_and_left_alone() {
    let (folder, database) = scratch();
    Connection::open(&database)
        .unwrap()
        .execute_batch("CREATE TABLE theirs (x)")
        .unwrap();
    let text = folder.path().join("notes.txt");
    std::fs::write(&text, "some notes\n".repeat(100)).unwrap();
    for (path, cause) in [(database, "another program's"), (text, "not a database")] {
        let before = std::fs::read(&path).unwrap();
        assert!(refusal(&path).await.contains(cause));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
    assert!(
        refusal(&folder.path().join("missing/store.db"))
            .await
            .contains("missing")
    );
}

#[tokio::test]
async fn a_locked_file_is_unavailable_until_it_is_free() {
    let (_folder, path) = scratch();
    let store = Store::sqlite(&path).await.unwrap();
    let write = Write::create(Key::new("kind", "owner", "id"));
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(matches!(
        store.write(write.clone()).await,
        Err(Error::Unavailable(_))
    ));
    assert_eq!(store.get(&write.key).await, Ok(None));
    drop(other);
    assert_eq!(store.write(write).await.unwrap().version, 1);
}

#[tokio::test]
async fn expired_records_leave_no_rows() {
    let (_folder, path) = scratch();
    let store = Store::sqlite(&path).await.unwrap();
    let write = Write::create(Key::new("kind", "owner", "id"))
        .value("v")
        .event(b"e")
        .rank(0);
    store.write(write.expire_in(Duration::ZERO)).await.unwrap();

    let _sweeps_at_once = Store::sqlite(&path).await.unwrap();
    let db = Connection::open(&path).unwrap();
    let rows = ["records", "record_values", "events", "totals"]
        .map(|t| format!("(SELECT count(*) FROM {t})"));
    let sql = format!("SELECT {}", rows.join(" + "));
    let swept = async {
        while db.query_row(&sql, [], |row| row.get::<_, i64>(0)).unwrap() > 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), swept)
        .await
        .unwrap();
}

#[tokio::test]
async fn the_log_shrinks_after_a_large_write() {
    let (_folder, path) = scratch();
    let store = Store::sqlite(&path).await.unwrap();
    for (id, bytes) in [("large", 12 << 20), ("small", 1)] {
        let write = Write::create(Key::new("kind", "owner", id)).value(vec![1; bytes]);
        store.write(write).await.unwrap();
    }
    let log = path.with_extension("db-wal").metadata().unwrap();
    assert!(log.len() <= 8 << 20, "{}", log.len());
}
