//! Every queue is bounded, and a full one never hangs a connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tieline_jsonrpc::{
    CallOptions, Context, Endpoint, ErrorKind, Feeder, Framing, Limits, Peer, Result, Router,
    Transport, code,
};
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

use crate::support::{PIPE, Raw, join, pipe, request, router, settle, soon, watched};

const QUEUE: usize = 64 << 10;

fn small() -> Endpoint {
    Endpoint::new().limits(Limits::default().queued_bytes(QUEUE).running_requests(8))
}

/// A router whose `stream` sends that many ticks of 100 bytes, and how many it has sent.
fn streaming() -> (Router, Arc<AtomicUsize>) {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let stream = async move |[count]: [usize; 1], context: Context| -> Result<()> {
        for n in 0..count {
            context.notify("tick", (n, "x".repeat(100))).await?;
            counter.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    };
    (router().method("stream", stream), sent)
}

fn feeding() -> Router {
    Router::new().in_order("tick", |(n, _): (usize, String), context| {
        let feeder = context.extension::<Feeder<usize>>();
        feeder.unwrap().push(n, context.size())
    })
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_never_reads_is_no_longer_read_and_loses_nothing() {
    let mut raw = Raw::serving(small(), Framing::Lines, router()).0;
    let (mut sent, mut bytes) = (0, 0);
    let rest = loop {
        let line = format!("{}\n", request(sent, "echo", json!(["x".repeat(100)])));
        let mut rest = line.as_bytes();
        sent += 1;
        let write = timeout(Duration::from_secs(3600), raw.0.write_all_buf(&mut rest));
        if write.await.is_err() {
            break rest.to_vec();
        }
        bytes += line.len();
        assert!(bytes < 2 * QUEUE + 4 * PIPE, "the input is not bounded");
    };
    for id in 0..sent {
        if id == sent - 1 {
            raw.write(&rest).await;
        }
        let reply = raw.next().await;
        assert!(reply["id"] == id && reply["result"].is_array(), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn sending_waits_for_a_reader_that_stalls() {
    let (router, sent) = streaming();
    let mut raw = Raw::serving(small(), Framing::Lines, router).0;
    raw.send(request(1, "stream", json!([5000]))).await;
    sleep(Duration::from_secs(3600)).await;
    assert!(sent.load(Ordering::Relaxed) * 100 < QUEUE + PIPE);
    for n in 0..5000 {
        assert_eq!(raw.next().await["params"][0], n);
    }
    assert_eq!(raw.next().await["result"], Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_slow_feed_slows_the_peer_and_is_no_timeout() {
    for ends in [pipe(), Transport::pair()] {
        let (router, sent) = streaming();
        let (client, _server) = join(&small(), ends, feeding(), router);
        let (feeder, mut feed) = client.feed::<usize>();
        let call = client.call_with("stream", [5000], CallOptions::new().feed(&feeder));
        client.attach(feeder);
        sleep(Duration::from_secs(3600)).await;
        assert!(sent.load(Ordering::Relaxed) < 1000);
        for n in 0..5000 {
            assert_eq!(feed.next().await.unwrap().unwrap(), n);
        }
        assert_eq!(call.await.ok(), Some(()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unread_feed_that_starves_another_call_fails_as_overloaded() {
    let (client, _server) = join(&small(), pipe(), feeding(), streaming().0);
    let (feeder, mut feed) = client.feed::<usize>();
    let stream = client.call_with::<_, ()>("stream", [5000], CallOptions::new().feed(&feeder));
    client.attach(feeder);
    settle().await;
    assert_eq!(client.call("echo", [1]).await.ok(), Some([1]));
    assert_eq!(stream.await.unwrap_err().kind(), ErrorKind::Overloaded);
    assert!(feed.next().await.unwrap().unwrap_err().is_retryable());
}

#[tokio::test(start_paused = true)]
async fn requests_past_the_limit_wait_their_turn() {
    let (router, mut started) = watched();
    let (client, server) = join(&small(), pipe(), Router::new(), router);
    let mut calls = Vec::from_iter((0..9).map(|_| client.call::<_, ()>("watch", ())));
    settle().await;
    assert_eq!((started.len(), server.running_requests()), (8, 8));
    drop(calls.remove(0));
    settle().await;
    assert_eq!((started.len(), server.running_requests()), (9, 8));
    assert!(started.recv().await.unwrap().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_full_side_that_awaits_a_reply_reads_on_and_refuses_the_excess() {
    let ask = async |(): (), peer: Peer| peer.call::<_, u8>("question", ()).await;
    let mut raw = Raw::serving(small(), Framing::Lines, router().method("ask", ask)).0;
    let question = raw.ask(request("ask", "ask", json!([]))).await;
    for id in 0..10 {
        raw.send(request(id, "hang", json!([]))).await;
    }
    for id in 7..10 {
        let reply = raw.next().await;
        assert!(reply["id"] == id && reply["error"]["code"] == code::OVERLOADED);
    }
    let answer = json!({"jsonrpc": "2.0", "id": question["id"], "result": 4});
    assert_eq!(raw.ask(answer).await["result"], 4);
}

#[tokio::test(start_paused = true)]
async fn running_requests_share_one_budget_of_bytes_over_all_connections() {
    let endpoint = Endpoint::new().limits(Limits::default().running_bytes(10_000));
    let [mut first, mut second] =
        [(); 2].map(|()| Raw::serving(endpoint.clone(), Framing::Lines, router()).0);
    let large = |method| request(1, method, json!(["x".repeat(6000)]));
    first.send(large("hang")).await;
    settle().await;
    let refused = second.ask(large("echo")).await;
    assert_eq!(refused["error"]["code"], code::OVERLOADED);
    second.assert_idle().await;
    first.finish().await;
    assert!(second.ask(large("echo")).await["result"].is_array());
}

#[tokio::test(start_paused = true)]
async fn try_notify_fails_instead_of_waiting() {
    let (_unread, transport) = Raw::new();
    let peer = small().connect(transport, Router::new()).unwrap();
    let refusal = (0..QUEUE).find_map(|n| peer.try_notify("tick", [n]).err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::Overloaded);
}

#[tokio::test(start_paused = true)]
async fn two_peers_that_flood_each_other_never_hang() {
    let bounce = async |text: [String; 1], peer: Peer| peer.call::<_, Value>("echo", text).await;
    let router = router().method("bounce", bounce);
    for ends in [pipe(), Transport::pair()] {
        let (left, right) = join(&small(), ends, router.clone(), router.clone());
        let flood = |peer: &Peer| {
            let patient = || CallOptions::new().timeout(None);
            let call = |_| peer.call_with::<_, Value>("bounce", ["x".repeat(2000)], patient());
            join_all((0..2000).map(call).collect::<Vec<_>>())
        };
        let (ours, theirs) = soon(futures::future::join(flood(&left), flood(&right))).await;
        for outcome in ours.into_iter().chain(theirs) {
            assert!(outcome.as_ref().err().is_none_or(|error| {
                error.is_retryable() || error.code() == code::INTERNAL_ERROR
            }));
        }
        sleep(Duration::from_secs(60)).await;
        assert_eq!(left.call("bounce", ["a"]).await.ok(), Some(json!(["a"])));
        assert_eq!(right.call("bounce", ["a"]).await.ok(), Some(json!(["a"])));
    }
}
