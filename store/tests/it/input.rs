use tieline_store::{Cursor, Error, Events, Key, Store, Write};

#[tokio::test]
async fn a_wrong_url_is_explained_but_not_quoted() {
    assert!(!Store::open("memory").await.unwrap().is_shared());
    for url in [
        "",
        "mysql://u:hunter2@localhost/d",
        "hunter2",
        "sqlite:",
        "sqlite::memory:",
        "memory:hunter2",
    ] {
        let Err(Error::Invalid(message)) = Store::open(url).await else {
            panic!("{url}")
        };
        assert!(
            message.contains("sqlite:") && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn only_a_cursors_own_text_parses() {
    for cursor in [Cursor::new(-1, 1), Cursor::new(i64::MIN, 0), Cursor::START] {
        assert_eq!(cursor.to_string().parse(), Ok(cursor));
    }
    for text in [
        "",
        "0",
        "é",
        &"g".repeat(32),
        &"0".repeat(33),
        &format!("+{}", "0".repeat(31)),
    ] {
        assert!(text.parse::<Cursor>().is_err(), "{text}");
    }
}

#[test]
fn a_failed_encoding_adds_no_event_and_a_cut_batch_is_refused() {
    let mut events = Events::new();
    for outcome in [Ok(()), Err(()), Ok(())] {
        let pushed = events.push_with(|buffer| {
            buffer.extend(b"event");
            outcome
        });
        assert_eq!(pushed, outcome);
    }
    assert_eq!(events, ["event", "event"].into_iter().collect());
    assert_eq!(
        Events::from_packed(events.as_packed().to_vec()).as_ref(),
        Ok(&events)
    );
    assert!(Events::from_packed(events.as_packed()[..12].to_vec()).is_err());
}

#[tokio::test]
async fn debug_shows_no_stored_data() {
    let store = Store::memory();
    let key = Key::new("kind", "owner", "id");
    let write = Write::create(key.clone()).value([201; 4]).event(&[201; 4]);
    store.write(write.clone()).await.unwrap();
    let shown = format!(
        "{write:?} {:?} {:?}",
        store.get(&key).await,
        store.read(&key, 0).await
    );
    assert!(!shown.contains("201"), "{shown}");
}

#[test]
fn a_peer_learns_only_whether_to_retry() {
    for (kind, retryable) in [
        (Error::Full as fn(_) -> _, true),
        (Error::Unavailable, true),
        (Error::Failed, false),
    ] {
        let error = tieline_jsonrpc::Error::from(kind("db.internal".to_owned()));
        assert_eq!(error.is_retryable(), retryable);
        assert!(error.cause::<Error>().is_some());
        assert!(!error.into_reply().message.contains("db.internal"));
    }
}
