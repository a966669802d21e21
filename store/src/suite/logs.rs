use futures_util::future::{join, join_all};

use super::{Case, events};
use crate::{Error, Events, Tail, Write};

pub(super) async fn a_log_reads_from_any_position(case: &Case) {
    let key = case.key(0);
    let all = ["a", "", "c\0", "d", "e", "f"];
    for batch in [&all[..3], &all[3..4], &[], &all[4..]] {
        case.put(Write::upsert(key.clone()).events(batch.iter().collect()))
            .await;
    }
    for after in (0..8).chain([u64::MAX]) {
        let tail = case.b.read(&key, after).await.unwrap();
        assert_eq!((tail.start, tail.log_len, tail.finished), (after, 6, false));
        assert_eq!(
            tail.events,
            all.iter().skip(after.min(6) as usize).collect()
        );
    }
}

pub(super) async fn a_long_log_reads_and_forks_in_stretches(case: &Case) {
    let (key, copy) = (case.key(0), case.key(1));
    let event = |n: u64| format!("{n:100}");
    for batch in 0..20 {
        let batch = (batch * 500..(batch + 1) * 500).map(event).collect();
        case.put(Write::upsert(key.clone()).events(batch)).await;
    }
    let write = Write::create(copy.clone())
        .value("copy")
        .event(event(10_000).as_bytes());
    assert_eq!(
        case.a.fork(&key, write.clone()).await.unwrap().log_len,
        10_001
    );
    assert_eq!(case.a.fork(&key, write).await, Err(Error::Conflict));
    assert_eq!(case.record(&copy).await.value, b"copy");
    assert_eq!(case.record(&key).await.log_len, 10_000);

    let mut position = 0;
    while position < 10_001 {
        let tail = case.b.read(&copy, position).await.unwrap();
        assert!(!tail.events.is_empty() && tail.events.bytes() < 3 * Tail::FULL_BYTES);
        assert_eq!(tail.events, (position..tail.end()).map(event).collect());
        position = tail.end();
    }

    assert_eq!(
        case.a.fork(&case.key(2), Write::create(case.key(3))).await,
        Err(Error::NotFound)
    );
    assert_eq!(case.b.get(&case.key(3)).await, Ok(None));
}

pub(super) async fn followers_see_racing_appends_once_in_order(case: &Case) {
    let key = &case.key(0);
    case.put(Write::create(key.clone())).await;
    let follow = async |n| {
        let (mut follower, mut seen) = (case.replica(n).follow(key, 0), Events::new());
        while let Some(events) = follower.next().await.unwrap() {
            seen.extend_from(&events, 0);
        }
        seen
    };
    let append = async |writer: usize| {
        let mut placed = Vec::new();
        for n in 0..20 {
            let event = format!("{writer}.{n}");
            let write = Write::update(key.clone()).event(event.as_bytes());
            placed.push((
                case.replica(writer).write(write).await.unwrap().log_len,
                event,
            ));
        }
        placed
    };
    let write = async {
        let mut placed = join_all((0..4).map(append)).await.concat();
        case.put(Write::update(key.clone()).finished(true)).await;
        placed.sort();
        placed
            .into_iter()
            .map(|(_, event)| event)
            .collect::<Events>()
    };
    let (seen, written) = join(join_all((0..2).map(follow)), write).await;
    assert_eq!(written.len(), 80);
    assert_eq!(seen, [written.clone(), written]);

    let mut late = case.b.follow(key, 80);
    assert_eq!(late.next().await, Ok(None));
    case.a.delete(key).await.unwrap();
    assert_eq!(late.next().await, Err(Error::NotFound));
}

pub(super) async fn trimming_is_reported(case: &Case) {
    let key = case.key(0);
    let large = "x".repeat(20_000);
    case.put(Write::create(key.clone()).events(events([&large, &large])))
        .await;
    case.put(
        Write::update(key.clone())
            .events(events(["c", "d", "e"]))
            .keep_last(2),
    )
    .await;
    case.put(Write::update(key.clone()).keep_last(u64::MAX))
        .await;
    assert_eq!(case.b.read(&key, 2).await, Err(Error::Trimmed));

    let mut follower = case.b.follow(&key, 0);
    assert_eq!(follower.next().await, Err(Error::Trimmed));
    assert_eq!(follower.position(), 3);
    assert_eq!(follower.next().await, Ok(Some(events(["d", "e"]))));

    case.put(Write::update(key.clone()).keep_last(0)).await;
    case.put(Write::update(key.clone()).event(b"f")).await;
    assert_eq!(follower.next().await, Ok(Some(events(["f"]))));
}

pub(super) async fn topics_reach_every_replica(case: &Case) {
    let topic = &case.kind;
    case.a.publish(topic, b"before").await.unwrap();
    let mut subscribers = [
        case.a.subscribe(topic).await.unwrap(),
        case.b.subscribe(topic).await.unwrap(),
    ];
    for (n, message) in ["one", "two"].into_iter().enumerate() {
        let heard = join_all(subscribers.iter_mut().map(|subscriber| subscriber.next()));
        let (heard, sent) = join(heard, case.replica(n).publish(topic, message.as_bytes())).await;
        sent.unwrap();
        assert_eq!(heard, vec![Ok(Some(events([message]))); 2]);
    }
}
