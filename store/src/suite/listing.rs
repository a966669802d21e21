use super::Case;
use crate::{Key, Query, Record, Store, Write};

const GROUPS: [&str; 4] = ["", "one", "two", "three"];

/// After random writes, every filter gives what sorting and filtering a list gives.
pub(super) async fn pages_match_a_model(case: &Case) {
    let mut seed = 1u64;
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % below
    };
    let mut oldest_first: Vec<Key> = Vec::new();
    for step in 1..=240 {
        let key = Key::new(
            &case.kind,
            ["owner", "owner", "other"][random(3) as usize],
            &random(24).to_string(),
        );
        let mut write = Write::upsert(key.clone());
        write.delete = random(6) == 0;
        write.rank = (random(3) > 0).then(|| random(6) as i64 - 2);
        write.state = (random(2) > 0).then(|| random(3) as u8);
        write.group = (random(2) > 0).then(|| GROUPS[random(4) as usize].into());
        if write.delete {
            oldest_first.retain(|other| *other != key);
        } else if !oldest_first.contains(&key) {
            oldest_first.push(key);
        }
        case.put(write).await;
        if [4, 30, 120, 240].contains(&step) {
            let mut model = Vec::new();
            for key in oldest_first.iter().filter(|key| key.owner() == "owner") {
                model.push(case.record(key).await);
            }
            model.sort_by_key(|record| record.rank);
            model.reverse();
            check_every_filter(case, &model).await;
        }
    }
}

async fn check_every_filter(case: &Case, model: &[Record]) {
    for group in GROUPS.map(Some).into_iter().chain([None]) {
        for (state, since) in [
            (None, i64::MIN),
            (None, 1),
            (Some(0), i64::MIN),
            (Some(2), i64::MIN),
            (Some(1), 0),
        ] {
            let mut query = Query::new(&case.kind, "owner")
                .since(since)
                .limit(3)
                .with_total();
            (query.group, query.state) = (group.map(Into::into), state);
            let mut expected = model.to_vec();
            expected.retain(|record| {
                record.rank.is_some_and(|rank| rank >= since)
                    && group.is_none_or(|group| group == record.group)
                    && state.is_none_or(|state| state == record.state)
            });
            check_pages(&case.b, query, &expected).await;
        }
    }
}

async fn check_pages(store: &Store, mut query: Query, expected: &[Record]) {
    let mut rest = expected;
    loop {
        let page = store.list(&query).await.unwrap();
        let wanted = rest.split_off(..rest.len().min(query.limit)).unwrap();
        assert_eq!(page.records, wanted, "{query:?}");
        assert_eq!(page.total, Some(expected.len() as u64), "{query:?}");
        assert_eq!(page.next.is_some(), !rest.is_empty(), "{query:?}");
        let Some(next) = page.next else { return };
        query.after = Some(next.to_string().parse().unwrap());
    }
}

pub(super) async fn a_cursor_outlives_its_record(case: &Case) {
    for (id, rank) in [i64::MIN, 0, 0, i64::MAX].into_iter().enumerate() {
        case.put(Write::create(case.key(id)).rank(rank)).await;
    }
    let ids = |records: &[Record]| {
        records
            .iter()
            .map(|record| record.key.id())
            .collect::<String>()
    };
    let query = Query::new(&case.kind, "owner").limit(2);
    let first = case.b.list(&query).await.unwrap();
    assert_eq!((ids(&first.records), first.total), ("32".into(), None));

    case.a.delete(&case.key(2)).await.unwrap();
    case.put(Write::create(case.key(4)).rank(0)).await;
    let query = query.after(first.next);
    let second = case.b.list(&query).await.unwrap();
    assert_eq!((ids(&second.records), second.next), ("10".into(), None));
    assert_eq!(case.b.list(&query.since(7)).await.unwrap().records, []);
}
