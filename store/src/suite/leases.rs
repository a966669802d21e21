use std::time::Duration;

use futures_util::future::{join, join_all};

use super::{Case, LONG, SHORT, events};
use crate::{Error, Fence, LeaseChange, Write, Written};

pub(super) async fn a_stale_holder_is_told_and_cannot_write(case: &Case) {
    for way in 0..6 {
        let key = case.key(way);
        let update = || Write::update(key.clone());
        let (lease, _) = case.a.acquire(Write::create(key.clone())).await.unwrap();
        let other = case.replica(way);
        other
            .write(update().value("this ends no lease"))
            .await
            .unwrap();
        assert_eq!(
            other.acquire(update().if_unleased()).await.unwrap_err(),
            Error::Conflict
        );
        lease.write(update().event(b"fresh")).await.unwrap();
        assert!(case.record(&key).await.leased && !lease.is_lost());

        let mut successor = None;
        match way / 2 {
            0 => drop(other.write(update().release()).await.unwrap()),
            1 => successor = Some(other.acquire(update()).await.unwrap().0),
            _ => {
                other.delete(&key).await.unwrap();
                other
                    .write(Write::create(key.clone()).event(b"fresh"))
                    .await
                    .unwrap();
            }
        }
        if way % 2 == 1 {
            lease.lost().await;
        }
        assert_eq!(
            lease.write(update().event(b"stale")).await,
            Err(Error::LeaseLost)
        );
        assert_eq!(case.log(&key).await, events(["fresh"]));
        if let Some(successor) = successor {
            successor.write(update().release()).await.unwrap();
            assert!(!successor.is_lost());
            assert_eq!(successor.write(update()).await, Err(Error::LeaseLost));
        }
        assert!(!case.record(&key).await.leased);
    }
}

async fn acquire_as(case: &Case, id: u32, token: u64, term: Duration) {
    let mut write = Write::create(case.key(id));
    write.lease = LeaseChange::Acquire { token, term };
    case.put(write).await;
}

pub(super) async fn a_retried_write_applies_once(case: &Case) {
    let key = case.key(0);
    acquire_as(case, 0, 10, LONG).await;
    let fenced = |token, stamp| {
        let mut write = Write::update(key.clone()).event(b"event");
        write.fence = Some(Fence { token, stamp });
        write
    };
    assert_eq!(
        case.put(fenced(10, 12).if_version(1)).await,
        Written::new(2, 1)
    );
    assert_eq!(
        case.put(fenced(10, 12).if_version(1)).await,
        Written::new(2, 1)
    );
    assert_eq!(case.a.write(fenced(10, 11)).await, Err(Error::LeaseLost));
    assert_eq!(case.a.write(fenced(9, 13)).await, Err(Error::LeaseLost));
    assert_eq!(case.put(fenced(10, 13).release()).await, Written::new(3, 2));
    assert_eq!(case.put(fenced(10, 13).release()).await, Written::new(3, 2));
    assert_eq!(case.log(&key).await.len(), 2);
}

pub(super) async fn renewal_moves_the_due_time(case: &Case) {
    let backend = &case.b.0.backend;
    let due = async |limit| backend.due(&case.kind, limit).await.unwrap();
    for id in 0..2 {
        acquire_as(case, id, 7, Duration::ZERO).await;
    }
    assert_eq!((due(1).await.len(), due(10).await.len()), (1, 2));

    let leases = [(case.key(1), 8), (case.key(0), 7), (case.key(2), 7)];
    assert_eq!(
        backend.renew(&leases, LONG).await,
        Ok(vec![false, true, false])
    );
    assert_eq!(due(10).await, [case.record(&case.key(1)).await]);
    let renewed = case.record(&case.key(0)).await;
    assert_eq!((renewed.version, renewed.leased), (1, true));

    backend.renew(&leases, Duration::ZERO).await.unwrap();
    assert_eq!(due(10).await.len(), 2);
    assert_eq!(backend.renew(&[], LONG).await, Ok(vec![]));
}

pub(super) async fn each_orphan_is_finished_once(case: &Case) {
    const COUNT: usize = 80;
    for id in 0..COUNT {
        drop(case.a.acquire(Write::create(case.key(id))).await.unwrap());
    }
    let recover = async |n| {
        let mut orphans = case.replica(n).orphans(&case.kind);
        while let Some((record, lease)) = orphans.next().await {
            let end = Write::update(record.key)
                .if_version(record.version)
                .event(b"failed");
            let ended = lease.write(end.finished(true).release()).await;
            // On a slow machine, so short a lease can pass to the other replica.
            assert!(matches!(ended, Ok(_) | Err(Error::LeaseLost)), "{ended:?}");
        }
    };
    let all_finished = async {
        for id in 0..COUNT {
            let mut follower = case.b.follow(&case.key(id), 0);
            while follower.next().await.unwrap().is_some() {}
        }
    };
    futures_util::future::select(join_all((0..2).map(recover)), Box::pin(all_finished)).await;
    for id in 0..COUNT {
        assert_eq!(case.log(&case.key(id)).await, events(["failed"]));
    }
}

pub(super) async fn delayed_work_falls_due(case: &Case) {
    case.put(Write::create(case.key("later")).due_in(LONG))
        .await;
    case.put(Write::create(case.key("never")).due_in(Duration::ZERO))
        .await;
    case.put(Write::update(case.key("never")).release()).await;
    case.put(Write::create(case.key("soon")).value("job").due_in(SHORT))
        .await;
    assert!(!case.record(&case.key("later")).await.leased);

    let (record, _lease) = case.b.orphans(&case.kind).next().await.unwrap();
    assert_eq!(
        (record.key, &record.value[..], record.version),
        (case.key("soon"), &b"job"[..], 2)
    );
}

pub(super) async fn draining_waits_for_work(case: &Case) {
    let (lease, _) = case.a.acquire(Write::create(case.key(0))).await.unwrap();
    let mut orphans = case.a.orphans(&case.kind);
    let work = async {
        assert!(orphans.next().await.is_none());
        lease
            .write(Write::update(case.key(0)).release())
            .await
            .unwrap();
    };
    assert_eq!(join(work, case.a.drain(LONG)).await.1, 0);
}

pub(super) async fn draining_hands_over_what_remains(case: &Case) {
    let (lease, _) = case.a.acquire(Write::create(case.key(0))).await.unwrap();
    assert_eq!(case.a.drain(Duration::ZERO).await, 1);
    assert_eq!(
        lease.write(Write::update(case.key(0))).await,
        Err(Error::LeaseLost)
    );
    assert_eq!(case.b.0.backend.due(&case.kind, 10).await.unwrap().len(), 1);
}
