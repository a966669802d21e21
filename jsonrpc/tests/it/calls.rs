//! How calls and connections end.

use std::time::Duration;

use serde_json::{Value, json};
use tieline_jsonrpc::{
    CallOptions, CancelToken, Context, Dialect, Endpoint, Error, ErrorKind, Framing, Peer, Router,
    Transport,
};
use tokio::time::{Instant, sleep};

use crate::support::{Raw, join, notification, pipe, request, router, soon, values, watched};

fn client() -> (Peer, Raw) {
    let (raw, transport) = Raw::new();
    (Peer::over(transport).unwrap(), raw)
}

#[tokio::test]
async fn dropping_a_call_cancels_it_at_the_peer() {
    for ends in [pipe(), Transport::pair()] {
        let (router, mut started) = watched();
        let (client, _server) = join(&Endpoint::new(), ends, Router::new(), router);
        let call = client.call::<_, ()>("watch", ());
        let token = started.recv().await.unwrap();
        assert!(!token.is_cancelled());
        drop(call);
        soon(token.cancelled()).await;
    }
}

#[tokio::test]
async fn a_dialect_decides_whether_a_cancelled_request_is_answered() {
    for answers in [true, false] {
        let endpoint = Endpoint::new().dialect(Dialect::PLAIN.answers_cancelled(answers));
        let mut raw = Raw::serving(endpoint, Framing::Lines, router()).0;
        raw.send(request("a", "hang", json!([]))).await;
        raw.send(notification("$/cancelRequest", json!({"id": "a"})))
            .await;
        assert_eq!(raw.finish().await.lines().count(), usize::from(answers));
    }
}

#[tokio::test]
async fn a_handler_can_finish_by_itself_after_a_cancel() {
    let tidy = async |(): (), context: Context| {
        context.finish_on_cancel();
        context.cancel_token().cancelled().await;
        tokio::task::yield_now().await;
        "tidied"
    };
    let server = Router::new().method("tidy", tidy);
    let (client, _server) = join(&Endpoint::new(), pipe(), Router::new(), server);
    let call = client.call::<_, String>("tidy", ());
    call.request_cancel();
    assert_eq!(call.await.unwrap(), "tidied");
}

#[tokio::test(start_paused = true)]
async fn a_call_times_out_after_a_minute_without_progress_and_is_cancelled() {
    let (peer, mut raw) = client();
    let (start, call) = (Instant::now(), peer.call::<_, ()>("slow", ()));
    let id = raw.next().await["id"].clone();
    sleep(Duration::from_secs(50)).await;
    peer.note_progress(call.id().unwrap());
    let error = call.await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert!(error.message().contains("slow"));
    assert_eq!(start.elapsed().as_secs(), 110);
    let cancel = notification("$/cancelRequest", json!({"id": id}));
    assert_eq!(raw.next().await, cancel);
}

#[tokio::test(start_paused = true)]
async fn a_call_can_have_its_own_timeout_or_none() {
    let (client, _server) = join(&Endpoint::new(), pipe(), Router::new(), router());
    let call = |timeout| client.call_with("sleep", [500], CallOptions::new().timeout(timeout));
    let (patient, hasty) = (call(None), call(Some(Duration::from_secs(1))));
    assert_eq!(hasty.await.unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(patient.await.ok(), Some(500));
}

#[tokio::test(start_paused = true)]
async fn a_closed_connection_fails_every_call_at_once() {
    let (peer, raw) = client();
    let calls = [(); 3].map(|()| peer.call::<_, ()>("m", ()));
    let start = Instant::now();
    drop(raw);
    for call in calls {
        assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Closed);
    }
    let late = peer.call::<_, ()>("m", ()).await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn at_the_end_of_input_requests_get_thirty_seconds() {
    let subscribe = async |(): (), peer: Peer| peer.input_ended().cancelled().await;
    let router = router().method("subscribe", subscribe);
    let (mut raw, served) = Raw::serving(Endpoint::new(), Framing::Lines, router);
    raw.send(request(1, "sleep", json!([29]))).await;
    raw.send(request(2, "sleep", json!([31]))).await;
    raw.send(request(3, "subscribe", json!([]))).await;
    let replies = values(&raw.finish().await);
    assert_eq!(Vec::from_iter(replies.iter().map(|r| &r["id"])), [3, 1]);
    served.await.unwrap().unwrap();
}

#[tokio::test]
async fn dropping_the_last_handle_closes_the_connection_and_cancels_its_requests() {
    let (router, mut started) = watched();
    let (client, server) = join(&Endpoint::new(), pipe(), Router::new(), router);
    let call = client.call::<_, ()>("watch", ());
    let token = started.recv().await.unwrap();
    drop(server);
    soon(token.cancelled()).await;
    assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Closed);
}

#[tokio::test]
async fn an_error_tells_the_peers_refusal_from_its_malformed_response() {
    let (peer, mut raw) = client();
    let cases = [
        (
            r#","error":{"code":7,"message":"no","data":null}"#,
            ErrorKind::Peer,
        ),
        (r#","result":"text""#, ErrorKind::Protocol),
        (r#","error":"no""#, ErrorKind::Protocol),
        (
            r#","result":1,"error":{"code":7,"message":"no"}"#,
            ErrorKind::Protocol,
        ),
        (r#","result":[1,"#, ErrorKind::Protocol),
        ("", ErrorKind::Protocol),
    ];
    for (members, kind) in cases {
        let call = peer.call::<_, u8>("m", ());
        let id = &raw.next().await["id"];
        raw.send(format!(r#"{{"jsonrpc":"2.0","id":{id}{members}}}"#))
            .await;
        let error = call.await.unwrap_err();
        assert_eq!(error.kind(), kind, "{members}");
        if kind == ErrorKind::Peer {
            assert_eq!((error.code(), error.data()), (7, Some(&Value::Null)));
        }
    }
}

#[tokio::test]
async fn a_batch_is_one_frame_and_its_replies_find_their_calls() {
    let (peer, mut raw) = client();
    let mut batch = peer.batch();
    let calls = [batch.call::<_, u8>("a", ()), batch.call("b", [1])];
    batch.notify("c", ()).unwrap();
    batch.send().await.unwrap();
    let sent = raw.next().await;
    assert_eq!(sent[2], json!({"jsonrpc": "2.0", "method": "c"}));
    let reply = |at: usize| json!({"jsonrpc": "2.0", "id": sent[at]["id"], "result": at});
    raw.send(json!([reply(1), reply(0)])).await;
    for (expected, call) in (0..).zip(calls) {
        assert_eq!(call.await.ok(), Some(expected));
    }
}

#[test]
fn an_error_cannot_steer_a_terminal() {
    let shown = Error::new(1, "\u{1b}[2Jgone").to_string();
    assert_eq!(shown, "\\u{1b}[2Jgone");
}

#[tokio::test]
async fn a_token_cancels_its_children_and_not_its_parent() {
    let parent = CancelToken::new();
    let (first, second) = (parent.child(), parent.child());
    first.cancel();
    assert!(!parent.is_cancelled() && !second.is_cancelled());
    parent.cancel();
    soon(second.cancelled()).await;
    assert!(parent.child().is_cancelled());
}
