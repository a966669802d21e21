//! Seeded property tests of whole connections.

use std::time::Duration;

use futures::future::join_all;
use futures::{TryStreamExt, stream};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tieline_jsonrpc::{CallOptions, Endpoint, Framing, Limits, Peer, Result, Router, Transport};
use tokio::io::AsyncReadExt;
use tokio::time::sleep;

use crate::support::{Raw, join, pipe, request, router, soon};

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2027),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn any_json() -> impl Strategy<Value = Value> {
    let text = || prop::collection::vec(any::<char>(), 0..40).prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|n| Value::from(f64::from(n) / 8.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn framings() -> impl Strategy<Value = Framing> {
    prop_oneof![Just(Framing::Lines), Just(Framing::ContentLength)]
}

fn run<T>(work: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build();
    runtime.unwrap().block_on(work)
}

/// What a server writes when it reads `input` in pieces of these sizes.
async fn output(mut input: &[u8], sizes: &[usize], framing: Framing) -> Vec<u8> {
    let pieces = sizes.iter().cycle().map_while(|&size| {
        let piece = input.split_off(..size.min(input.len()))?;
        (!piece.is_empty()).then(|| Ok(piece.to_vec()))
    });
    let read = stream::iter(pieces.collect::<Vec<_>>()).into_async_read();
    let (write, mut written) = tokio::io::duplex(1 << 20);
    let transport = Transport::tokio(Compat(read), write).framing(framing);
    router().serve(transport).await.unwrap();
    let mut output = Vec::new();
    written.read_to_end(&mut output).await.unwrap();
    output
}

struct Compat<T>(T);

impl<T: futures::AsyncRead + Unpin> tokio::io::AsyncRead for Compat<T> {
    fn poll_read(
        mut self: std::pin::Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
        space: &mut tokio::io::ReadBuf<'_>,
    ) -> std::task::Poll<std::io::Result<()>> {
        let read = std::pin::Pin::new(&mut self.0).poll_read(cx, space.initialize_unfilled());
        read.map_ok(|count| space.advance(count))
    }
}

#[derive(Clone, Debug)]
enum Step {
    Call { depth: u8, size: usize },
    Cancel,
    Flood { count: usize },
    Wait(u64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        8 => (0..4_u8, 0..6000_usize).prop_map(|(depth, size)| Step::Call { depth, size }),
        2 => Just(Step::Cancel),
        1 => (0..100_usize).prop_map(|count| Step::Flood { count }),
        1 => (0..20_u64).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 0..80)
}

/// Calls back and forth `depth` times, and gives the text's length.
async fn bounce((depth, text): (u8, String), peer: Peer) -> Result<usize> {
    sleep(Duration::from_millis(text.len() as u64 % 5)).await;
    match depth.checked_sub(1) {
        None => Ok(text.len()),
        Some(depth) => peer
            .call_with("bounce", (depth, text), CallOptions::new().timeout(None))
            .await
            .map_err(tieline_jsonrpc::Error::forward),
    }
}

async fn play(peer: &Peer, steps: Vec<Step>) {
    let mut calls = Vec::new();
    for step in steps {
        match step {
            Step::Call { depth, size } => {
                let patient = CallOptions::new().timeout(None);
                let call = peer.call_with::<_, usize>("bounce", (depth, "x".repeat(size)), patient);
                calls.push(async move { (size, call.await) });
            }
            Step::Cancel => drop(calls.pop()),
            Step::Flood { count } => {
                for _ in 0..count {
                    let sent = peer
                        .notify("bounce", (count as u8 % 2, "x".repeat(501)))
                        .await;
                    assert!(sent.err().is_none_or(|error| error.is_retryable()));
                }
            }
            Step::Wait(millis) => sleep(Duration::from_millis(millis)).await,
        }
    }
    for (size, outcome) in join_all(calls).await {
        match outcome {
            Ok(length) => assert_eq!(length, size),
            Err(error) => assert!(error.is_retryable(), "{error}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn envelopes_round_trip(value in any_json(), framing in framings()) {
        let echoed: [Value; 1] = run(async {
            let (left, right) = pipe();
            let ends = (left.framing(framing), right.framing(framing));
            let (client, _server) = join(&Endpoint::new(), ends, Router::new(), router());
            client.call("echo", [value.clone()]).await.unwrap()
        });
        prop_assert_eq!(echoed, [value]);
    }

    #[test]
    fn any_split_of_the_stream_gives_the_same_messages(
        values in prop::collection::vec((any_json(), any::<bool>()), 1..6),
        sizes in prop::collection::vec(1..40_usize, 1..8),
        framing in framings(),
    ) {
        let frames = values.iter().enumerate().map(|(id, (value, is_sound))| {
            let body = request(id, "echo", json!([value])).to_string();
            let body = &body[..body.len() - usize::from(!is_sound)];
            match framing {
                Framing::Lines => format!("{body}\r\n"),
                _ => format!("Content-Length: {}\r\n\r\n{body}", body.len()),
            }
        });
        let input = frames.collect::<String>().into_bytes();
        let whole = run(output(&input, &[usize::MAX], framing));
        let replies = String::from_utf8_lossy(&whole).matches(r#"{"jsonrpc":"2.0""#).count();
        prop_assert_eq!(replies, values.len());
        prop_assert_eq!(run(output(&input, &sizes, framing)), whole);
    }

    #[test]
    fn any_member_order_gives_the_same_reply(
        value in any_json(),
        method in prop::sample::select(&["echo", "sleep", "missing"]),
        order in Just([0, 1, 2, 3, 4]).prop_shuffle(),
    ) {
        let members = [
            r#""jsonrpc":"2.0""#.to_owned(),
            r#""id":"a""#.to_owned(),
            format!(r#""method":"{method}""#),
            format!(r#""params":[{value},0]"#),
            format!(r#""other":{value}"#),
        ];
        let reply = |order: [usize; 5]| run(async {
            let frame = format!("{{{}}}", order.map(|at| &*members[at]).join(","));
            Raw::to(router()).ask(frame).await
        });
        prop_assert_eq!(reply(order), reply([0, 1, 2, 3, 4]));
    }

    #[test]
    fn peers_that_call_cancel_and_flood_each_other_end_with_one_outcome_a_call(
        (ours, theirs) in (steps(), steps()),
        running in 1..12_usize,
        queue in 2000..40_000_usize,
        in_process: bool,
    ) {
        run(async {
            let limits = Limits::default().running_requests(running).queued_bytes(queue);
            let limits = limits.stall_grace(Duration::from_millis(50));
            let ends = if in_process { Transport::pair() } else { pipe() };
            let router = Router::new().method("bounce", bounce);
            let (left, right) = join(&Endpoint::new().limits(limits), ends, router.clone(), router);
            soon(futures::future::join(play(&left, ours), play(&right, theirs))).await;
            sleep(Duration::from_secs(3600)).await;
            for peer in [left.clone(), right.clone()] {
                assert_eq!(peer.running_requests(), 0);
                assert_eq!(peer.call("bounce", (0, "abc")).await.ok(), Some(3));
            }
        });
    }
}
