//! The records in `tests/fixtures`, which every later release must read.

use tieline_store::{Error, Key, Query, Store, Write};

fn key(id: &str) -> Key {
    Key::new("job", "zoë", id)
}

pub(crate) async fn check_version_1(store: &Store) {
    let done = store.get(&key("done")).await.unwrap().unwrap();
    assert_eq!(done.value, b"\x00\xffresult");
    assert_eq!((done.version, done.log_len, done.finished), (2, 3, true));
    assert_eq!((&*done.group, done.state, done.rank), ("chat", 3, Some(20)));
    let log = store.read(&key("done"), 1).await.unwrap().events;
    assert_eq!(log, ["", "three"].into_iter().collect());

    assert_eq!(store.read(&key("trimmed"), 1).await, Err(Error::Trimmed));
    let kept = store.read(&key("trimmed"), 2).await.unwrap().events;
    assert_eq!(kept, ["c"].into_iter().collect());
    assert_eq!(store.get(&key("expired")).await, Ok(None));

    let (orphan, lease) = store.orphans("job").next().await.unwrap();
    assert_eq!(orphan.key, key("running"));
    let end = Write::update(orphan.key).event(b"failed").state(3);
    assert_eq!(lease.write(end.release()).await.unwrap().log_len, 2);

    let new = Write::create(key("new")).state(3).rank(20);
    store.write(new).await.unwrap();
    let query = Query::new("job", "zoë").state(3).with_total();
    let page = store.list(&query).await.unwrap();
    let ids: Vec<_> = page.records.iter().map(|record| record.key.id()).collect();
    assert_eq!((ids, page.total), (vec!["new", "done", "running"], Some(3)));
}
