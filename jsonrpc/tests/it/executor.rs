//! The engine with no tokio runtime around it.

use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::BoxFuture;
use tieline_jsonrpc::{
    CallOptions, Endpoint, ErrorKind, Executor, Peer, Router, Runtime, Transport,
};

use crate::support::{join, router};

/// A thread for each task and each timer.
pub(crate) struct Threads;

impl Executor for Threads {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        thread::spawn(|| block_on(task));
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let (ring, rung) = oneshot::channel();
        thread::spawn(move || {
            thread::sleep(duration);
            ring.send(())
        });
        rung.map(drop).boxed()
    }
}

#[test]
fn calls_and_timeouts_work_on_another_executor() {
    let endpoint = Endpoint::new().runtime(Runtime::new(Threads));
    let (client, _server) = join(&endpoint, Transport::pair(), Router::new(), router());
    assert_eq!(block_on(client.call("echo", [1])).ok(), Some([1]));
    let hasty = CallOptions::new().timeout(Duration::from_millis(1));
    let late = block_on(client.call_with::<_, ()>("hang", (), hasty));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn without_an_executor_the_error_says_what_to_do() {
    let error = Peer::over(Transport::pair().0).unwrap_err();
    assert!(error.message().contains("`Runtime`"), "{error}");
}
