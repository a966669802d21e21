//! Legacy sessions over HTTP.

use std::time::Duration;

use serde_json::json;
use tieline_mcp::server::Change;
use tieline_mcp::{Context, Result, Revision};

use super::rounds::{ada, hotel};
use super::web::Web;
use super::wire::{Gate, LEGACY, fired, hello, server, text};

async fn ping(web: &Web) -> u16 {
    web.request("ping", json!({})).await.status
}

#[tokio::test]
async fn a_session_is_needed_and_can_be_ended() {
    let web = Web::new(&server());
    assert_eq!(ping(&web).await, 400);
    assert_eq!(ping(&web.with("mcp-session-id", "s1")).await, 404);
    let session = web.session(LEGACY).await;
    assert_eq!(ping(&session).await, 200);
    assert_eq!(ping(&session.with("mcp-protocol-version", "")).await, 200);
    assert_eq!(
        ping(&session.with("mcp-protocol-version", "1999-01-01")).await,
        400
    );
    assert_eq!(
        session.request("absent", json!({})).await.refusal().await,
        (200, -32601)
    );
    assert_eq!(
        session
            .request("initialize", hello(LEGACY, &json!({})))
            .await
            .status,
        400
    );
    assert_eq!(session.delete().await.status, 200);
    assert_eq!(ping(&session).await, 404);
}

#[tokio::test]
async fn a_session_stays_small() {
    let capabilities = json!({ "experimental": { "x": "x".repeat(10_000) } });
    let answer = Web::new(&server())
        .request("initialize", hello(LEGACY, &capabilities))
        .await;
    assert!(!answer.headers.contains_key("mcp-session-id"));
    assert!(
        answer.json().await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("8192")
    );
}

#[tokio::test]
async fn a_batch_is_served_in_2025_03_26() {
    let (web, batch) = (
        Web::new(&server()),
        json!([1, 2].map(|id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }))),
    );
    let replies = web
        .session(Revision::V2025_03_26)
        .await
        .post(&batch)
        .await
        .json()
        .await;
    assert_eq!(replies.as_array().unwrap().len(), 2);
    assert_eq!(web.session(LEGACY).await.post(&batch).await.status, 400);
}

#[tokio::test(start_paused = true)]
async fn idle_sessions_expire_and_one_with_a_stream_does_not() {
    let web = Web::new(&server());
    let mut abandoned = Vec::new();
    for _ in 0..1000 {
        abandoned.push(web.session(LEGACY).await);
    }
    let (listening, active) = (web.session(LEGACY).await, web.session(LEGACY).await);
    let _stream = listening.get().await;
    for _ in 0..2 {
        tokio::time::sleep(Duration::from_secs(20 * 60)).await;
        assert_eq!(ping(&active).await, 200);
    }
    assert_eq!(ping(&listening).await, 200);
    for session in &abandoned {
        assert_eq!(ping(session).await, 404);
    }
}

#[tokio::test(start_paused = true)]
async fn at_the_limit_the_longest_idle_goes() {
    let web = Web::new(&server().max_sessions(2));
    let (first, second) = (web.session(LEGACY).await, web.session(LEGACY).await);
    tokio::time::sleep(Duration::from_secs(1)).await;
    ping(&first).await;
    let third = web.session(LEGACY).await;
    assert_eq!(
        [ping(&first).await, ping(&second).await, ping(&third).await],
        [200, 404, 200]
    );

    let _streams = (first.get().await, third.get().await);
    assert_eq!(
        web.request("initialize", hello(LEGACY, &json!({})))
            .await
            .status,
        503
    );
}

#[tokio::test]
async fn questions_travel_on_the_calls_stream() {
    let session = Web::new(&hotel().0).session(LEGACY).await;
    let mut stream = session.call("book").await;
    for _ in 0..2 {
        session.answer(&stream.event().await, ada()).await;
    }
    assert_eq!(
        text(&stream.event().await["result"]),
        "Ada 36 secret-room-0 true"
    );
    let error = session
        .with("accept", "application/json")
        .call("book")
        .await
        .json()
        .await;
    assert!(
        error["error"]["message"]
            .as_str()
            .unwrap()
            .contains("text/event-stream")
    );
}

#[tokio::test]
async fn a_lost_connection_does_not_cancel_and_its_stream_resumes() {
    let gate = Gate::default();
    let web = Web::new(&server().mount(gate.tool()));
    let session = web.session(LEGACY).await;
    let mut stream = session.call_loudly("hold").await;
    stream.event().await;
    let id = stream.last_id.clone();
    drop(stream);
    gate.opened.cancel();

    assert_eq!(
        web.session(LEGACY)
            .await
            .with("last-event-id", &id)
            .get()
            .await
            .status,
        400
    );
    let mut rest = session.with("last-event-id", &id).get().await;
    assert_eq!(text(&rest.event().await["result"]), "passed");
    assert_eq!(rest.data().await, None);
    for impossible in [&*rest.last_id, "3-9", "x", "s-"] {
        assert_eq!(
            session.with("last-event-id", impossible).get().await.status,
            400
        );
    }
}

#[tokio::test]
async fn a_connection_lost_before_any_reply_does_not_cancel() {
    let gate = Gate::default();
    let session = Web::new(&server().mount(gate.tool())).session(LEGACY).await;
    gate.entered.run_until_cancelled(session.call("hold")).await;
    tokio::task::yield_now().await;
    gate.opened.cancel();
    fired(&gate.passed).await;
}

#[tokio::test]
async fn a_cancel_or_a_delete_stops_a_request() {
    for deletes in [false, true] {
        let gate = Gate::default();
        let session = Web::new(&server().mount(gate.tool())).session(LEGACY).await;
        let mut stream = session.call_loudly("hold").await;
        stream.event().await;
        if deletes {
            _ = session.delete().await
        } else {
            session.cancel().await
        }
        fired(&gate.dropped).await;
        assert_eq!(stream.data().await, None);
    }
}

#[tokio::test]
async fn a_slow_reader_loses_nothing() {
    let chatter = async |context: Context| -> Result<()> {
        for n in 0..5000 {
            context.progress(n.into(), None).await?;
        }
        Ok(())
    };
    let session = Web::new(&server().tool("chatter", "", chatter))
        .session(LEGACY)
        .await;
    let mut stream = session.call_loudly("chatter").await;
    for n in 0..5000 {
        assert_eq!(stream.event().await["params"]["progress"], f64::from(n));
    }
    assert!(stream.event().await["result"].is_object());
}

#[tokio::test]
async fn the_sessions_stream_misses_no_change_and_is_not_evicted() {
    let server = server();
    let live = server.live();
    let session = Web::new(&server).session(LEGACY).await;
    live.announce(Change::Tools);
    let mut stream = session.get().await;
    assert_eq!(session.get().await.status, 409);
    assert_eq!(
        stream.event().await["method"],
        "notifications/tools/list_changed"
    );

    let id = stream.last_id.clone();
    live.announce(Change::Prompts);
    stream.event().await;
    drop(stream);
    let mut stream = session.with("last-event-id", &id).get().await;
    assert_eq!(
        stream.event().await["method"],
        "notifications/prompts/list_changed"
    );
    session.delete().await;
    assert_eq!(stream.data().await, None);
}
