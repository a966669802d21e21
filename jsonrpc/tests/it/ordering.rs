//! What happens before what.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tieline_jsonrpc::{
    CallOptions, Context, Dialect, Endpoint, Extensions, Framing, Limits, Next, Payload, Peer,
    Request, Result, Router, Runtime, Transport,
};

use crate::support::{Raw, join, notification, pipe, request, router, settle, soon, values};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_one_request_changes_holds_for_the_next() {
    let is_open = Arc::new(AtomicBool::new(false));
    let seen = is_open.clone();
    let router = Router::new()
        .in_order("set", move |[to]: [bool; 1], _| {
            is_open.store(to, Ordering::SeqCst);
        })
        .in_order("get", move |(): (), _| seen.load(Ordering::SeqCst))
        .middleware(async |request: Request, next: Next| next.run(request).await);
    let (client, _server) = join(&Endpoint::new(), pipe(), Router::new(), router);
    let calls = (0..300).map(|n| {
        let set = client.call::<_, ()>("set", [n % 2 == 0]);
        (n, set, client.call::<_, bool>("get", ()))
    });
    for (n, set, get) in calls.collect::<Vec<_>>() {
        set.await.unwrap();
        assert_eq!(get.await.unwrap(), n % 2 == 0);
    }
}

#[tokio::test(start_paused = true)]
async fn handlers_run_concurrently() {
    let mut raw = Raw::to(router());
    for seconds in [3, 1, 2] {
        raw.send(request(seconds, "sleep", json!([seconds]))).await;
    }
    for seconds in [1, 2, 3] {
        assert_eq!(raw.next().await["id"], seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn notifications_are_handled_in_order_and_none_is_dropped() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let router = Router::new().notification("note", async move |[n]: [u64; 1]| {
        tokio::time::sleep(Duration::from_millis(n % 3)).await;
        log.lock().unwrap().push(n);
    });
    let endpoint = Endpoint::new().limits(Limits::default().queued_bytes(4096));
    let mut raw = Raw::serving(endpoint, Framing::Lines, router).0;
    for n in 0..3000 {
        raw.send(notification("note", json!([n]))).await;
    }
    raw.finish().await;
    assert_eq!(*seen.lock().unwrap(), Vec::from_iter(0..3000));
}

#[tokio::test]
async fn any_handler_may_await_its_peer() {
    let countdown = Router::new().method("down", async |[n]: [u8; 1], peer: Peer| -> Result<u8> {
        Ok(match n {
            0 => 0,
            _ => 1 + peer.call::<_, u8>("down", [n - 1]).await?,
        })
    });
    let relay = countdown
        .clone()
        .notification("start", async |(): (), peer: Peer| -> Result<()> {
            let depth: u8 = peer.call("down", [20]).await?;
            peer.notify("done", [depth]).await
        });
    for ends in [pipe(), Transport::pair()] {
        let (done, mut heard) = tokio::sync::mpsc::channel(1);
        let listener =
            (countdown.clone()).in_order("done", move |[n]: [u8; 1], _| done.try_send(n));
        let (client, _server) = join(&Endpoint::new(), ends, listener, relay.clone());
        client.notify("start", ()).await.unwrap();
        assert_eq!(soon(heard.recv()).await, Some(20));
    }
}

/// The first handler blocks its thread until a later request has been answered.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_blocking_handler_does_not_hold_up_other_requests() {
    let barrier = Arc::new(Barrier::new(2));
    let inside = barrier.clone();
    let router = router().method("block", async move || inside.wait().is_leader());
    let mut raw = Raw::to(router);
    for _ in 0..5 {
        let [block, echo] = [(1, "block"), (2, "echo")].map(|(id, m)| request(id, m, json!([])));
        assert_eq!(raw.ask(format!("{block}\n{echo}")).await["id"], 2);
        raw.assert_idle().await;
        barrier.wait();
        assert_eq!(raw.next().await["id"], 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nor_does_work_that_blocks_after_its_reply() {
    let barrier = Arc::new(Barrier::new(2));
    let inside = barrier.clone();
    let block = async move |(): (), context: Context| {
        context.after_reply(async move { _ = inside.wait() });
    };
    let mut raw = Raw::to(router().method("block", block));
    assert_eq!(raw.ask(request(1, "block", json!([]))).await["id"], 1);
    raw.assert_idle().await;
    barrier.wait();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nor_does_such_work_without_a_connection() {
    let (release, released) = std::sync::mpsc::sync_channel(0);
    let released = Arc::new(Mutex::new(released));
    let block = async move |(): (), context: Context| {
        context.after_reply(async move {
            tokio::time::sleep(Duration::from_millis(20)).await;
            _ = released
                .lock()
                .unwrap()
                .recv_timeout(Duration::from_secs(60));
        });
    };
    let (endpoint, router) = (Endpoint::new(), router().method("block", block));
    let reply = endpoint.dispatch(&router, "block", Payload::NULL, Extensions::new());
    reply.await.unwrap();
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert!(release.send(()).is_ok(), "the timer waited for the work");
}

/// The timer's worker runs the task, and nobody would be left to watch the next timer.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nor_does_a_watched_task() {
    let (release, released) = std::sync::mpsc::sync_channel(0);
    Runtime::current().unwrap().spawn_watched(async move {
        tokio::time::sleep(Duration::from_millis(20)).await;
        _ = released.recv_timeout(Duration::from_secs(60));
    });
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert!(release.send(()).is_ok(), "the timer waited for the task");
}

#[tokio::test]
async fn requests_that_need_not_wait_are_answered_in_turn_whatever_lies_between() {
    let mut raw = Raw::to(router());
    let [one, two] = [1, 2].map(|id| request(id, "echo", json!([id])));
    let cancel = notification("$/cancelRequest", json!({ "id": 2 }));
    let lines = format!("{one}\n{one}\n{two}\n{cancel}\n{one}\nnonsense\n{two}");
    let mut results = vec![raw.ask(lines).await["result"].take()];
    for _ in 0..5 {
        results.push(raw.next().await["result"].take());
    }
    assert_eq!(json!(results), json!([[1], [1], [2], [1], null, [2]]));
}

#[tokio::test]
async fn a_handler_sends_before_its_reply_and_right_after_it() {
    let work = async |(): (), context: Context| -> Result<()> {
        let peer = context.peer().clone();
        context.after_reply(async move { peer.notify("after", ()).await.unwrap() });
        context.notify("before", ()).await
    };
    let mut raw = Raw::to(Router::new().method("work", work));
    raw.send(request(1, "work", json!([]))).await;
    let expected = [
        json!({"jsonrpc": "2.0", "method": "before"}),
        json!({"jsonrpc": "2.0", "id": 1, "result": null}),
        json!({"jsonrpc": "2.0", "method": "after"}),
    ];
    assert_eq!(values(&raw.finish().await), expected);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn notifications_are_in_the_feed_before_the_call_resolves() {
    let count = async |[to]: [u32; 1], context: Context| -> Result<()> {
        for n in 0..to {
            context.notify("tick", [n]).await?;
        }
        Ok(())
    };
    let tick = |[n]: [u32; 1], context: &Context| {
        let feeder = context.extension::<tieline_jsonrpc::Feeder<u32>>();
        feeder.unwrap().push(n, context.size())
    };
    for ends in [pipe(), Transport::pair()] {
        let (listener, counter) = (
            Router::new().in_order("tick", tick),
            Router::new().method("count", count),
        );
        let (client, _server) = join(&Endpoint::new(), ends, listener, counter);
        let (feeder, mut feed) = client.feed::<u32>();
        let options = CallOptions::new().feed(&feeder);
        client.attach(feeder);
        let () = client.call_with("count", [500], options).await.unwrap();
        let ticks = std::iter::from_fn(|| feed.try_next()).map(Result::unwrap);
        assert!(ticks.eq(0..500));

        drop(feed);
        let () = client.call("count", [50_000]).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_wait_for_a_slow_notification_handler() {
    let work = async |(): (), context: Context| context.notify("hang", ()).await;
    let server = Router::new().method("work", work);
    let (client, _server) = join(&Endpoint::new(), pipe(), router(), server);
    assert_eq!(client.call::<_, ()>("work", ()).await.ok(), Some(()));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_passes_requests_that_wait_for_room() {
    let stops = Arc::new(Mutex::new(0));
    let counter = stops.clone();
    let router = router().in_order("stop", move |(): (), _| *counter.lock().unwrap() += 1);
    let endpoint = Endpoint::new()
        .limits(Limits::default().running_requests(1))
        .dialect(Dialect::PLAIN.interrupts(&["stop"]));
    let mut raw = Raw::serving(endpoint, Framing::Lines, router).0;
    for (id, method) in [(1, "hang"), (2, "hang"), (3, "echo")] {
        raw.send(request(id, method, json!([]))).await;
    }
    raw.send(notification("stop", Value::Null)).await;
    settle().await;
    assert_eq!(*stops.lock().unwrap(), 1);

    for id in [2, 1] {
        let cancel = notification("$/cancelRequest", json!({"id": id}));
        let reply = raw.ask(cancel).await;
        assert_eq!(
            json!([reply["id"], reply["error"]["code"]]),
            json!([id, -32800])
        );
    }
    assert_eq!(raw.next().await["id"], 3);
}
