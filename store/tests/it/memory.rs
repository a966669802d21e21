use std::time::Duration;

use tieline_store::{Error, Key, Memory, Query, Store, Write};
use tokio::time::{sleep, timeout};

fn key(id: impl ToString) -> Key {
    Key::new("task", "owner", &id.to_string())
}

async fn total(store: &Store) -> u64 {
    let page = store.list(&Query::new("task", "owner").with_total()).await;
    page.unwrap().total.unwrap()
}

#[tokio::test]
async fn passes_the_suite() {
    tieline_store::suite::run(async || Memory::new()).await;
}

#[tokio::test]
async fn finished_records_go_oldest_first_and_live_ones_never() {
    let store = Store::new(Memory::new().max_records(100));
    for n in 0..1000 {
        store
            .write(Write::create(key(n)).rank(n).finished(true))
            .await
            .unwrap();
        assert!(total(&store).await <= 100);
    }
    assert_eq!(store.get(&key(899)).await, Ok(None));
    assert!(store.get(&key(900)).await.unwrap().is_some());

    for n in 1000..2000 {
        match store.write(Write::create(key(n)).rank(n)).await {
            Ok(_) => assert!(n < 1100),
            Err(error) => {
                assert!(n >= 1100 && matches!(error, Error::Full(_)) && error.is_retryable())
            }
        }
    }
    assert_eq!(total(&store).await, 100);
    store
        .write(Write::update(key(1050)).finished(true))
        .await
        .unwrap();
    store.write(Write::create(key(2000))).await.unwrap();
    assert_eq!(store.get(&key(1050)).await, Ok(None));
}

#[tokio::test]
async fn a_full_store_lets_work_go_on_and_then_end() {
    let store = Store::new(Memory::new().max_bytes(1 << 20));
    let mut created = 0;
    while store
        .write(Write::create(key(created)).value([0; 10_000]))
        .await
        .is_ok()
    {
        created += 1;
    }
    assert!((80..92).contains(&created), "{created}");

    let append = || store.write(Write::update(key(0)).event(&[0; 1000]));
    let mut appended = 0;
    while append().await.is_ok() {
        appended += 1;
    }
    assert!((100..150).contains(&appended), "{appended}");
    let end = Write::update(key(0)).event(&[0; 2000]).finished(true);
    assert_eq!(store.write(end).await.unwrap().log_len, appended + 1);
    for n in 0..created {
        assert!(store.get(&key(n)).await.unwrap().is_some());
    }
}

#[tokio::test]
async fn a_refused_write_evicts_nothing() {
    let store = Store::new(Memory::new().max_bytes(1 << 20));
    store
        .write(Write::create(key(0)).finished(true))
        .await
        .unwrap();
    let refused = store
        .write(Write::create(key(1)).value(vec![0; 2 << 20]))
        .await;
    assert!(matches!(refused, Err(Error::Full(_))));
    assert!(store.get(&key(0)).await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn silent_work_keeps_its_lease_and_dropped_work_is_recovered() {
    let store = Store::memory();
    let (lease, _) = store.acquire(Write::create(key(0))).await.unwrap();
    let mut orphans = store.orphans("task");
    assert!(
        timeout(Duration::from_secs(1000), orphans.next())
            .await
            .is_err()
    );
    assert!(store.get(&key(0)).await.unwrap().unwrap().leased);

    drop(lease);
    sleep(Duration::from_secs(11)).await;
    assert!(!store.get(&key(0)).await.unwrap().unwrap().leased);
    let (record, lease) = orphans.next().await.unwrap();
    assert_eq!(record.key, key(0));
    lease
        .write(
            Write::update(key(0))
                .event(b"failed")
                .finished(true)
                .release(),
        )
        .await
        .unwrap();

    let mut follower = store.follow(&key(0), 0);
    assert_eq!(
        follower.next().await,
        Ok(Some(["failed"].into_iter().collect()))
    );
    assert_eq!(follower.next().await, Ok(None));
}
