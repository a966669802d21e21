use std::thread;
use std::time::Duration;

use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::{BoxFuture, FutureExt};
use tieline_jsonrpc::Executor;
use tieline_store::{Error, Key, Memory, Runtime, Store, Write};

struct Threads;

impl Executor for Threads {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        thread::spawn(|| block_on(task));
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let (ring, alarm) = oneshot::channel::<()>();
        thread::spawn(move || {
            thread::sleep(duration);
            drop(ring);
        });
        alarm.map(drop).boxed()
    }
}

#[test]
fn work_is_recovered_and_followed_without_tokio() {
    let store = Store::builder()
        .runtime(Runtime::new(Threads))
        .lease_term(Duration::from_millis(100))
        .build(Memory::new());
    let key = Key::new("kind", "owner", "id");
    block_on(async {
        drop(store.acquire(Write::create(key.clone())).await.unwrap());
        let mut follower = store.follow(&key, 0);
        let (_, lease) = store.orphans("kind").next().await.unwrap();
        let last = Write::update(key).event(b"failed").finished(true).release();
        lease.write(last).await.unwrap();
        assert_eq!(
            follower.next().await,
            Ok(Some(["failed"].into_iter().collect()))
        );
        assert_eq!(follower.next().await, Ok(None));
    });
}

#[test]
fn with_no_executor_a_lease_is_refused_before_it_is_stored() {
    let (store, key) = (Store::memory(), Key::new("kind", "owner", "id"));
    let refusal = block_on(store.acquire(Write::create(key.clone()))).unwrap_err();
    assert!(matches!(refusal, Error::Invalid(why) if why.contains("no executor")));
    assert_eq!(block_on(store.get(&key)), Ok(None));
}
