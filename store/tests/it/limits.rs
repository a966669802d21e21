//! Default limits, just below and just above. A key's is in the suite.

use std::time::Duration;

use tieline_store::{Error, Events, Key, Memory, Query, Store, Write};
use tokio::time::{Instant, sleep};

fn key(id: impl ToString) -> Key {
    Key::new("kind", "owner", &id.to_string())
}

/// Writes 256 MiB that do not compress, and reads them back.
pub(crate) async fn check_the_largest_write(store: &Store) {
    let mut state = 1_u64;
    let noise = Vec::from_iter((0..1 << 20).map(|_| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 56) as u8
    }));
    let write = Write::create(key("large")).value(noise.repeat(256));
    store.write(write).await.unwrap();
    let mut read = store.get(&key("large")).await;
    // A loaded machine can take longer over it than a read is given.
    for _ in 0..10 {
        if matches!(read, Err(Error::Unavailable(_))) {
            read = store.get(&key("large")).await;
        }
    }
    let value = read.unwrap().unwrap().value;
    assert!(value.len() == Write::MAX_BYTES && value.ends_with(&noise));
    let refusal = store.write(Write::create(key(1)).value(value).group("g"));
    assert!(refusal.await.unwrap_err().to_string().contains("268435456"));
}

#[tokio::test]
async fn a_write_may_have_256_mib() {
    check_the_largest_write(&Store::new(Memory::new().max_bytes(1 << 30))).await;
}

#[tokio::test]
#[ignore = "writes 512 MiB to the disk"]
async fn a_write_to_sqlite_may_have_256_mib() {
    let folder = tempfile::tempdir().unwrap();
    check_the_largest_write(&Store::sqlite(folder.path().join("db")).await.unwrap()).await;
}

#[tokio::test]
async fn live_records_may_take_seven_eighths_of_256_mib() {
    let store = Store::memory();
    let create = async |id, mib: usize| {
        let write = Write::create(key(id)).value(vec![0; mib << 20]);
        store.write(write).await.map(drop)
    };
    assert_eq!(create(0, 223).await, Ok(()));
    assert!(matches!(create(1, 2).await, Err(Error::Full(_))));
    let grow = async |mib: usize| {
        let write = Write::update(key(0)).event(&vec![0; mib << 20]);
        store.write(write).await.map(drop)
    };
    assert!(matches!(grow(34).await, Err(Error::Full(_))));
    assert_eq!(grow(32).await, Ok(()));
}

#[tokio::test]
async fn a_page_has_at_most_1000_records() {
    let store = Store::memory();
    for n in 0..1001 {
        store.write(Write::create(key(n)).rank(n)).await.unwrap();
    }
    for (asked, given) in [(999, 999), (1000, 1000), (1001, 1000)] {
        let page = store.list(&Query::new("kind", "owner").limit(asked)).await;
        let page = page.unwrap();
        assert!(page.records.len() == given && page.next.is_some());
    }
}

#[tokio::test]
async fn a_subscriber_may_fall_1024_messages_behind() {
    for (behind, first) in [(1024, Ok(())), (1025, Err(Error::Trimmed))] {
        let store = Store::memory();
        let mut subscriber = store.subscribe("topic").await.unwrap();
        for _ in 0..behind {
            store.publish("topic", b"message").await.unwrap();
        }
        assert_eq!(subscriber.next().await.map(|_: Option<Events>| ()), first);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_lasts_10_seconds_past_its_last_renewal() {
    let (store, start) = (Store::memory(), Instant::now());
    drop(store.acquire(Write::create(key(0))).await.unwrap());
    for (millis, is_leased) in [(9900, true), (10_100, false)] {
        sleep(Duration::from_millis(millis) - start.elapsed()).await;
        assert_eq!(store.get(&key(0)).await.unwrap().unwrap().leased, is_leased);
    }
}
