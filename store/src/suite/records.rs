use std::time::Duration;

use futures_util::future::join_all;

use super::{Case, LONG, SHORT, events};
use crate::{Error, Key, Query, Record, Write, Written};

pub(super) async fn a_write_changes_only_what_it_sets(case: &Case) {
    let key = case.key(0);
    assert_eq!(case.b.get(&key).await, Ok(None));
    assert_eq!(
        case.put(Write::create(key.clone())).await,
        Written::new(1, 0)
    );
    assert_eq!(case.record(&key).await, Record::new(key.clone(), 1));

    let all = Write::update(key.clone())
        .value([0, 255])
        .group("g")
        .state(255)
        .rank(-5)
        .finished(true);
    assert_eq!(
        case.put(all.event(b"e").expire_in(Duration::MAX)).await,
        Written::new(2, 1)
    );
    assert_eq!(
        case.put(Write::upsert(key.clone())).await,
        Written::new(3, 1)
    );
    let mut expected = Record {
        value: vec![0, 255],
        group: "g".into(),
        state: 255,
        rank: Some(-5),
        log_len: 1,
        finished: true,
        ..Record::new(key.clone(), 3)
    };
    assert_eq!(case.record(&key).await, expected);

    case.put(
        Write::update(key.clone())
            .value([])
            .group("")
            .state(0)
            .finished(false),
    )
    .await;
    expected = Record {
        rank: Some(-5),
        log_len: 1,
        ..Record::new(key.clone(), 4)
    };
    assert_eq!(case.record(&key).await, expected);
}

pub(super) async fn a_refused_write_changes_nothing(case: &Case) {
    let (key, missing) = (case.key(0), case.key(1));
    case.put(
        Write::create(key.clone())
            .value("kept")
            .event(b"kept")
            .finished(true),
    )
    .await;
    let before = case.record(&key).await;
    for (write, error) in [
        (Write::create(key.clone()), Error::Conflict),
        (Write::update(key.clone()).if_version(2), Error::Conflict),
        (
            Write::update(key.clone()).if_version(u64::MAX),
            Error::Conflict,
        ),
        (
            Write::update(key.clone()).if_version(0).delete(),
            Error::Conflict,
        ),
        (Write::update(key.clone()).if_unfinished(), Error::Conflict),
        (Write::update(missing.clone()), Error::NotFound),
        (
            Write::update(missing.clone()).if_version(0),
            Error::NotFound,
        ),
    ] {
        assert_eq!(
            case.a.write(write.value("lost").event(b"lost")).await,
            Err(error)
        );
    }
    assert_eq!(case.record(&key).await, before);
    assert_eq!(case.log(&key).await, events(["kept"]));
    assert_eq!(case.b.get(&missing).await, Ok(None));
}

pub(super) async fn keys_are_exact_and_scoped(case: &Case) {
    let longest = "\u{1}".repeat(Key::MAX_LEN - case.kind.len());
    let names = [
        ("ab", "c"),
        ("a", "bc"),
        ("AB", "c"),
        ("x\0y", "é\0'"),
        ("x\0z", "é\0'"),
        ("", &longest),
    ];
    // Too long for an index entry, even when compressed.
    let group: String = (0..4000u32)
        .map(|n| format!("{:x}\0", n.wrapping_mul(2_654_435_761)))
        .collect();
    for (owner, id) in names {
        let key = Key::new(&case.kind, owner, id);
        case.put(Write::create(key).value(owner).group(&group).rank(0))
            .await;
    }
    for (owner, id) in names {
        let record = case.record(&Key::new(&case.kind, owner, id)).await;
        assert_eq!(
            (&record.value[..], &record.group),
            (owner.as_bytes(), &group)
        );
        let page = case
            .b
            .list(&Query::new(&case.kind, owner).group(&group).with_total())
            .await
            .unwrap();
        assert_eq!((page.records, page.total), (vec![record], Some(1)));
    }
    assert_eq!(
        case.b.get(&Key::new("suite.other", "ab", "c")).await,
        Ok(None)
    );

    let too_long = Key::new(&case.kind, "x", &longest);
    assert!(matches!(
        case.a.write(Write::create(too_long.clone())).await,
        Err(Error::Invalid(_))
    ));
    assert_eq!(case.a.get(&too_long).await, Ok(None));
    assert_eq!(case.a.delete(&too_long).await, Ok(false));
}

pub(super) async fn one_of_racing_writers_wins(case: &Case) {
    for round in 0..5 {
        let key = case.key(round);
        let update = || Write::update(key.clone());
        let writes = [
            Write::create(key.clone()),
            update().if_version(1),
            update().if_unfinished().finished(true),
        ];
        for write in writes {
            let race = (0..8).map(|n| case.replica(n).write(write.clone().event(b"won")));
            let losers: Vec<_> = join_all(race)
                .await
                .into_iter()
                .filter_map(Result::err)
                .collect();
            assert_eq!(losers, vec![Error::Conflict; 7]);
        }
        assert_eq!(case.log(&key).await.len(), 3);
    }
}

pub(super) async fn deleted_and_expired_records_are_absent(case: &Case) {
    let [deleted, expired, spared] = [0, 1, 2].map(|id| case.key(id));
    for key in [&deleted, &expired, &spared] {
        let write = Write::create(key.clone())
            .value("old")
            .event(b"old")
            .rank(0);
        case.put(write.expire_in(LONG).due_in(Duration::ZERO)).await;
    }
    assert_eq!(case.a.delete(&deleted).await, Ok(true));
    case.put(Write::update(spared.clone()).never_expire()).await;
    case.put(Write::update(expired.clone()).expire_in(SHORT))
        .await;
    while case.b.get(&expired).await.unwrap().is_some() {
        tokio::time::sleep(SHORT).await;
    }

    let rest = vec![case.record(&spared).await];
    for query in [
        Query::new(&case.kind, "owner"),
        Query::new(&case.kind, "owner").since(0),
    ] {
        let page = case.b.list(&query.with_total()).await.unwrap();
        assert_eq!((&page.records, page.total), (&rest, Some(1)));
    }
    assert_eq!(case.b.0.backend.due(&case.kind, 10).await, Ok(rest));
    for key in [deleted, expired] {
        assert_eq!(case.b.get(&key).await, Ok(None));
        assert_eq!(case.b.read(&key, 0).await, Err(Error::NotFound));
        assert_eq!(case.b.delete(&key).await, Ok(false));
        assert_eq!(
            case.put(Write::create(key.clone()).event(b"new")).await,
            Written::new(1, 1)
        );
        assert_eq!(case.record(&key).await.value, b"");
        assert_eq!(case.log(&key).await, events(["new"]));
    }
}

pub(super) async fn watchers_hear_of_changes(case: &Case) {
    let key = case.key("\0\"é");
    for watcher in [&case.a, &case.b] {
        for write in [
            Write::create(key.clone()),
            Write::update(key.clone()).delete(),
        ] {
            let mut watch = watcher.watch(&key);
            case.put(write).await;
            watch.changed().await;
        }
    }
}
