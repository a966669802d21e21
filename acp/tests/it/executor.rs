//! Both sides with no tokio runtime.

use std::time::Duration;

use futures::executor::block_on;
use futures::future::{BoxFuture, FutureExt};
use futures_channel::oneshot;
use tieline_acp::{Client, Runtime, Version};

use crate::raw::{CWD, parrot};

/// A thread for each task and each timer.
struct Threads;

impl tieline_acp::Executor for Threads {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        std::thread::spawn(|| block_on(task));
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let (ring, rung) = oneshot::channel::<()>();
        std::thread::spawn(move || (std::thread::sleep(duration), ring));
        rung.map(drop).boxed()
    }
}

#[test]
fn a_turn_runs_on_another_executor() {
    let runtime = Runtime::new(Threads);
    let transport = parrot().runtime(runtime.clone()).in_process().unwrap();
    let builder = Client::builder().runtime(runtime).max_version(Version::V2);
    block_on(async {
        let client = builder.over(transport).await.unwrap();
        let mut session = client.new_session(CWD).await.unwrap();
        assert_eq!(session.prompt("hi").text().await.unwrap(), "hi");
        session.close().await.unwrap();
    });
}
