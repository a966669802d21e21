//! Limits at their edges. Those of frames and of a call's time are tested with them.

use std::time::Duration;

use serde_json::json;
use tieline_jsonrpc::{
    CallOptions, Context, Endpoint, ErrorKind, Feeder, Framing, Limits, Result, Router, code,
};
use tokio::time::{Instant, sleep};

use crate::support::{Raw, join, pipe, request, router, settle, soon};

#[tokio::test(start_paused = true)]
async fn a_connection_runs_1024_requests_and_the_next_waits() {
    let (client, server) = join(&Endpoint::new(), pipe(), Router::new(), router());
    let _running = Vec::from_iter((0..1023).map(|_| client.call::<_, ()>("hang", ())));
    let start = Instant::now();
    let (last, next) = (client.call("sleep", [3]), client.call("sleep", [1]));
    settle().await;
    assert_eq!(server.running_requests(), 1024);
    assert_eq!((last.await.ok(), next.await.ok()), (Some(3), Some(1)));
    assert_eq!(start.elapsed().as_secs(), 4);
}

#[tokio::test(start_paused = true)]
async fn running_requests_may_fill_their_budget() {
    // Each counts for a few hundred bytes more, for its bookkeeping.
    let message = |method, bytes| request(1, method, json!(["x".repeat(bytes)]));
    let endpoint = Endpoint::new().limits(Limits::default().running_bytes(100_000));
    let [mut first, mut second] =
        [(); 2].map(|()| Raw::serving(endpoint.clone(), Framing::Lines, router()).0);
    first.send(message("hang", 60_000)).await;
    settle().await;
    assert!(second.ask(message("echo", 39_000)).await["result"].is_array());
    let refused = second.ask(message("echo", 40_000)).await;
    assert_eq!(refused["error"]["code"], code::OVERLOADED);
}

#[tokio::test(start_paused = true)]
async fn a_larger_message_than_the_queue_fits_and_the_next_does_not() {
    let (_unread, transport) = Raw::new();
    let peer = Endpoint::new().connect(transport, Router::new()).unwrap();
    peer.try_notify("tick", ["x".repeat(5 << 20)]).unwrap();
    let refusal = peer.try_notify("tick", [0]).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Overloaded);
}

#[tokio::test(start_paused = true)]
async fn no_more_than_4_mib_are_queued_for_a_peer_that_does_not_read() {
    let (_unread, transport) = Raw::new();
    let peer = Endpoint::new().connect(transport, Router::new()).unwrap();
    let text = "x".repeat(64 << 10);
    let fits = |_: &u32| peer.try_notify("tick", [text.clone()]).is_ok();
    let queued = (0..100).take_while(fits).count();
    assert!((16..=65).contains(&queued), "{queued}");
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_borne_for_five_seconds() {
    let flood = async |(): (), context: Context| -> Result<()> {
        for _ in 0..100 {
            context.notify("tick", ["x".repeat(1000)]).await?;
        }
        Ok(())
    };
    let feeding = Router::new().in_order("tick", |_: [String; 1], context| {
        let feeder = context.extension::<Feeder<()>>();
        feeder.unwrap().push((), context.size())
    });
    let endpoint = Endpoint::new().limits(Limits::default().queued_bytes(16 << 10));
    for (pause, is_borne) in [(4900, true), (5100, false)] {
        let server = router().method("flood", flood);
        let (client, _server) = join(&endpoint, pipe(), feeding.clone(), server);
        let (feeder, mut feed) = client.feed::<()>();
        let flooding = client.call_with::<_, ()>("flood", (), CallOptions::new().feed(&feeder));
        client.attach(feeder);
        settle().await;
        let starved = client.call("echo", [1]);
        sleep(Duration::from_millis(pause)).await;
        tokio::spawn(async move { while let Some(Ok(())) = feed.next().await {} });
        assert_eq!(soon(flooding).await.is_ok(), is_borne, "{pause}");
        assert_eq!(starved.await.ok(), Some([1]));
    }
}
