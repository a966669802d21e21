//! These need the server that `interop/postgres/run` starts.

use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use tieline_store::{Error, Key, Postgres, Query, Store, Write};
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, NoTls};

const DEADLINE: Duration = Duration::from_secs(120);

fn key(id: impl ToString) -> Key {
    Key::new("kind", "owner", &id.to_string())
}

fn setting(name: &str) -> String {
    std::env::var(name).expect("run this through interop/postgres/run")
}

async fn admin(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn execute(url: &str, sql: &str) {
    admin(url).await.batch_execute(sql).await.unwrap();
}

/// Makes an empty database and gives its URL.
async fn database(name: &str) -> String {
    let server = setting("POSTGRES_URL");
    execute(&server, &format!("CREATE DATABASE {name}")).await;
    format!("{}/{name}", server.rsplit_once('/').unwrap().0)
}

/// Calls a function of `interop/postgres/server.sh`.
async fn control(function: &'static str) {
    let run = move || {
        std::process::Command::new("bash")
            .args(["-c", function])
            .status()
    };
    assert!(
        tokio::task::spawn_blocking(run)
            .await
            .unwrap()
            .unwrap()
            .success()
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn passes_the_suite() {
    let url = database("suite").await;
    tieline_store::suite::run(async || Postgres::connect(&url).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn many_can_create_the_schema_together() {
    let url = database("together").await;
    let stores = join_all((0..12).map(|_| Store::open(&url))).await;
    for (store, version) in stores.into_iter().zip(1..) {
        let written = store.unwrap().write(Write::upsert(key(0))).await.unwrap();
        assert_eq!(written.version, version);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn version_1_opens() {
    let url = database("fixture").await;
    execute(&url, include_str!("../fixtures/postgres-v1.sql")).await;
    crate::fixture::check_version_1(&Store::open(&url).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_schema_is_refused() {
    let url = database("newer").await;
    Store::open(&url).await.unwrap();
    execute(&url, "UPDATE tieline_schema SET version = 99").await;
    let error = Store::open(&url).await.unwrap_err();
    assert!(error.to_string().contains("version 99") && !error.is_retryable());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_password_is_final_and_not_quoted() {
    let url = setting("POSTGRES_URL").replace("throwaway", "hunter2");
    let error = Store::open(&url).await.unwrap_err();
    let message = error.to_string();
    assert!(!error.is_retryable(), "{message}");
    assert!(message.contains("password") && !message.contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_checks_the_authority_and_the_name() {
    let url = database("tls").await;
    let trusting = format!("{url}?sslrootcert={}/ca.pem", setting("POSTGRES_DIR"));
    let _store = Store::open(&trusting).await.unwrap();
    let sql = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
               WHERE datname = 'tls' AND application_name = 'tieline'";
    let encrypted = admin(&url).await.query_one(sql, &[]).await.unwrap();
    assert!(encrypted.get::<_, bool>(0));

    for url in [
        format!("{url}?sslmode=require"),
        trusting.replace("localhost", "127.0.0.1"),
    ] {
        let error = Store::open(&url).await.unwrap_err();
        assert!(error.to_string().contains("certificate"), "{error}");
        assert!(!error.is_retryable(), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_missed_notification_loses_nothing() {
    let url = database("missed").await;
    let term = Duration::from_millis(500);
    let store = Store::builder().lease_term(term).open(&url).await.unwrap();
    store.write(Write::create(key(0))).await.unwrap();
    let mut follower = store.follow(&key(0), 0);
    assert!(timeout(term * 2, follower.next()).await.is_err());
    execute(&url, "UPDATE tieline_records SET finished = true").await;
    assert_eq!(timeout(DEADLINE, follower.next()).await, Ok(Ok(None)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn work_waits_out_a_crash_of_the_server() {
    let url = database("crash").await;
    let (a, b) = (
        Store::open(&url).await.unwrap(),
        Store::open(&url).await.unwrap(),
    );
    let (lease, _) = a.acquire(Write::create(key(0))).await.unwrap();
    let mut outage = pin!(futures::future::maybe_done(async {
        control("stop_postgres").await;
        for refused in [
            b.write(Write::create(key(1))).await.err(),
            b.get(&key(0)).await.err(),
        ] {
            assert!(
                matches!(refused, Some(Error::Unavailable(_))),
                "{refused:?}"
            );
        }
        control("resume_postgres").await;
    }));
    let write = async {
        let mut count = 0_u32;
        // Writes go on through the crash, so that one may be cut off after its commit.
        while outage.as_mut().output_mut().is_none() {
            let event = Write::update(key(0)).event(&count.to_le_bytes());
            let mut writing = pin!(lease.write(event));
            tokio::select! {
                written = &mut writing => written,
                () = &mut outage => writing.await,
            }
            .unwrap();
            count += 1;
        }
        lease
            .write(Write::update(key(0)).finished(true).release())
            .await
            .unwrap();
        count
    };
    let follow = async {
        let (mut follower, mut count) = (b.follow(&key(0), 0), 0_u32);
        while let Some(events) = follower.next().await.unwrap() {
            for event in events.iter() {
                assert_eq!(event, count.to_le_bytes());
                count += 1;
            }
        }
        count
    };
    let both = timeout(DEADLINE, async { tokio::join!(write, follow) });
    let (written, followed) = both.await.unwrap();
    assert_eq!(written, followed);
    assert_eq!(b.get(&key(1)).await, Ok(None));
    b.list(&Query::new("kind", "owner")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn expired_records_leave_no_rows() {
    let url = database("expired").await;
    let write = Write::create(key(0))
        .event(b"e")
        .rank(0)
        .expire_in(Duration::ZERO);
    Store::open(&url).await.unwrap().write(write).await.unwrap();
    let _sweeps_at_once = Store::open(&url).await.unwrap();
    let db = admin(&url).await;
    let sql = "SELECT FROM tieline_records UNION ALL SELECT FROM tieline_events
               UNION ALL SELECT FROM tieline_totals";
    let swept = async {
        while !db.query(sql, &[]).await.unwrap().is_empty() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(DEADLINE, swept).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn totals_stay_exact_while_they_are_folded() {
    let url = database("totals").await;
    let (store, db) = (&Store::open(&url).await.unwrap(), admin(&url).await);
    let writers = join_all((0..8).map(async |writer| {
        for n in 0..50 {
            let key = key(writer * 50 + n);
            store
                .write(Write::create(key.clone()).rank(n))
                .await
                .unwrap();
            store
                .write(Write::update(key.clone()).state(1))
                .await
                .unwrap();
            if n % 2 == 0 {
                store.delete(&key).await.unwrap();
            }
        }
    }));
    let folder = async {
        loop {
            db.batch_execute("SELECT tieline_fold_totals()")
                .await
                .unwrap();
        }
    };
    tokio::select! {
        _ = writers => {}
        () = folder => {}
    }
    let all = Query::new("kind", "owner").with_total();
    for (query, total) in [
        (all.clone().state(0), 0),
        (all.clone().state(1), 200),
        (all, 200),
    ] {
        assert_eq!(store.list(&query).await.unwrap().total, Some(total));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_stricter_default_isolation_fails_no_write() {
    let url = database("strict").await;
    let strict = "ALTER DATABASE strict SET default_transaction_isolation = serializable";
    execute(&url, strict).await;
    let store = Store::open(&url).await.unwrap();
    for written in join_all((0..200).map(|_| store.write(Write::upsert(key(0))))).await {
        written.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lock_is_waited_for_and_then_given_up_on_the_server_too() {
    let url = database("locked").await;
    let (store, db) = (Store::open(&url).await.unwrap(), admin(&url).await);
    let lock = "BEGIN; LOCK tieline_records IN EXCLUSIVE MODE";
    db.batch_execute(lock).await.unwrap();
    let unlock = db.batch_execute("SELECT pg_sleep(2); COMMIT");
    let (written, unlocked) = tokio::join!(store.write(Write::create(key(0))), unlock);
    assert!(written.is_ok() && unlocked.is_ok());

    db.batch_execute(lock).await.unwrap();
    let refused = store.write(Write::create(key(1))).await;
    assert!(matches!(refused, Err(Error::Unavailable(_))), "{refused:?}");
    db.batch_execute("COMMIT; SELECT pg_sleep(1)")
        .await
        .unwrap();
    assert_eq!(store.get(&key(1)).await, Ok(None), "it went on waiting");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_may_have_256_mib() {
    let store = Store::open(&database("large").await).await.unwrap();
    crate::limits::check_the_largest_write(&store).await;
}
