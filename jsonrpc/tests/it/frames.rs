//! Bad frames, ids, framing and the limits on one message.

use serde_json::{Value, json};
use tieline_jsonrpc::{Dialect, Endpoint, Framing, Limits, UnreadableId};

use crate::support::{Raw, request, router, values};

fn limited(limits: Limits, framing: Framing) -> Raw {
    Raw::serving(Endpoint::new().limits(limits), framing, router()).0
}

#[tokio::test]
async fn a_bad_frame_gets_its_error_under_its_id_and_costs_nothing_else() {
    let cases: [(&[u8], Value, i64); 12] = [
        (b"hello", json!(null), -32700),
        (
            br#"{"jsonrpc":"2.0","id":1,"method":"echo","params":[1,}"#,
            json!(1),
            -32700,
        ),
        (
            br#"{"jsonrpc":"2.0","id":"a","method":"echo"} x"#,
            json!("a"),
            -32700,
        ),
        (
            b"{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"\xff\"}",
            json!(2),
            -32700,
        ),
        (br#"{"id":3,"method":"echo"}"#, json!(3), -32600),
        (
            br#"{"jsonrpc":"1.0","id":4,"method":"echo"}"#,
            json!(4),
            -32600,
        ),
        (
            br#"{"jsonrpc":"2.0","id":{},"method":"echo"}"#,
            json!(null),
            -32600,
        ),
        (
            br#"{"jsonrpc":"2.0","id":5,"method":"echo","params":7}"#,
            json!(5),
            -32600,
        ),
        (
            br#"{"jsonrpc":"2.0","id":6,"method":"echo","method":"boom"}"#,
            json!(6),
            -32600,
        ),
        (
            br#"{"jsonrpc":"2.0","id":7,"id":8,"method":"echo"}"#,
            json!(null),
            -32600,
        ),
        (br#"{"jsonrpc":"2.0","id":9}"#, json!(9), -32600),
        (
            br#"{"jsonrpc":"2.0","method":"sleep","params":["x"],"id":10}"#,
            json!(10),
            -32602,
        ),
    ];
    let mut raw = Raw::to(router());
    for (frame, id, code) in cases {
        raw.write([frame, b"\n"].concat()).await;
        let reply = raw.next().await;
        let found = (reply.get("id"), &reply["error"]["code"]);
        assert_eq!(found, (Some(&id), &json!(code)), "{reply}");
        raw.assert_idle().await;
    }
}

#[tokio::test]
async fn an_error_quotes_only_an_excerpt() {
    let (mut raw, long) = (Raw::to(router()), "x".repeat(100_000));
    for message in [
        request(1, &long, json!([])),
        request(1, "sleep", json!([long])),
    ] {
        raw.send(message).await;
        assert!(raw.line().await.len() < 400);
    }
}

#[tokio::test]
async fn input_as_people_really_write_it_is_accepted() {
    let mut raw = Raw::to(router());
    let ask = |id| format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"echo","params":null}}"#);
    raw.write(format!("\u{feff}{}\r\n\r\n \n{}", ask(1), ask(2)))
        .await;
    let expected = [1, 2].map(|id| json!({"jsonrpc": "2.0", "id": id, "result": null}));
    assert_eq!(values(&raw.finish().await), expected);
}

#[tokio::test]
async fn ids_come_back_exactly_as_sent() {
    let mut raw = Raw::to(router());
    let huge = "123456789012345678901234567890";
    for id in [
        "0",
        "-0",
        "-7",
        "1.0",
        "1e3",
        huge,
        r#""1""#,
        r#""\u00e9""#,
        r#""""#,
        "null",
    ] {
        raw.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"echo"}}"#))
            .await;
        let expected = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":null}}"#);
        assert_eq!(raw.line().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_id_is_refused_and_the_first_request_goes_on() {
    let mut raw = Raw::to(router());
    raw.send(request(1, "sleep", json!([5]))).await;
    let second = raw.ask(request(1, "echo", json!([]))).await;
    assert_eq!(second["error"]["code"], -32600);
    assert_eq!(raw.next().await["result"], 5);
    assert_eq!(
        raw.ask(request(1, "echo", json!([2]))).await["result"][0],
        2
    );
}

#[tokio::test]
async fn a_panic_is_an_internal_error_that_tells_the_peer_nothing() {
    let mut raw = Raw::to(router());
    let reply = raw.ask(request(1, "boom", json!([]))).await;
    let expected = json!({"code": -32603, "message": "Internal error"});
    assert_eq!(reply["error"], expected);
    raw.assert_idle().await;
}

#[tokio::test]
async fn a_message_may_be_as_long_as_the_limit_and_no_longer() {
    const LIMIT: usize = 50_000;
    let mut raw = limited(Limits::default().message_bytes(LIMIT), Framing::Lines);
    let id_first = (
        r#"{"jsonrpc":"2.0","id":1,"method":"echo","pad":""#,
        r#""}"#,
    );
    let id_last = (
        r#"{"jsonrpc":"2.0","method":"echo","pad":""#,
        r#"","id":1}"#,
    );
    for (head, tail) in [id_first, id_last] {
        for length in [LIMIT, LIMIT + 1, 40 * LIMIT] {
            let pad = "x".repeat(length - head.len() - tail.len());
            let reply = raw.ask(format!("{head}{pad}{tail}")).await;
            assert_eq!(reply["id"], 1);
            let refused = reply["error"]["data"]["limit"] == "message_bytes";
            assert_eq!(refused, length > LIMIT, "{length}: {reply}");
            raw.assert_idle().await;
        }
    }
}

#[tokio::test]
async fn a_result_over_the_limit_becomes_an_error_that_names_it() {
    let router = router().method("long", async || "x".repeat(2000));
    let endpoint = Endpoint::new().limits(Limits::default().message_bytes(1000));
    let mut raw = Raw::serving(endpoint, Framing::Lines, router).0;
    let reply = raw.ask(request(1, "long", json!([]))).await;
    assert!(reply["error"]["message"].to_string().contains("1000"));
    raw.assert_idle().await;
}

#[tokio::test]
async fn nesting_is_decoded_up_to_127_levels() {
    let mut raw = Raw::to(router());
    for (depth, is_served) in [(127, true), (128, false), (100_000, false)] {
        let params = "[".repeat(depth) + &"]".repeat(depth);
        raw.send(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"echo","params":{params}}}"#
        ))
        .await;
        let reply = raw.line().await;
        assert!(reply.starts_with(r#"{"jsonrpc":"2.0","id":1,"#));
        assert_eq!(reply.contains("result"), is_served, "{depth}");
    }
}

#[tokio::test]
async fn a_batch_may_have_as_many_members_as_requests_may_run() {
    let mut raw = limited(Limits::default().running_requests(4), Framing::Lines);
    let batch = |size| Value::from_iter((0..size).map(|id| request(id, "echo", json!([]))));
    assert_eq!(raw.ask(batch(4)).await.as_array().unwrap().len(), 4);
    let refused = raw.ask(batch(5)).await;
    assert!(
        refused["error"]["message"]
            .to_string()
            .contains("at most 4")
    );
}

#[tokio::test]
async fn a_dialect_decides_on_batches_null_ids_and_unreadable_ids() {
    let strict = Dialect::PLAIN.batches(false).null_ids(false);
    let serve = |unreadable| {
        let endpoint = Endpoint::new().dialect(strict.unreadable_id(unreadable));
        Raw::serving(endpoint, Framing::Lines, router()).0
    };
    let mut raw = serve(UnreadableId::Omit);
    let batch = json!([request(1, "echo", json!([]))]);
    for message in [batch, request((), "echo", json!([]))] {
        let reply = raw.ask(message).await;
        assert_eq!(reply["error"]["code"], -32600);
        assert_eq!(reply.get("id"), None);
    }
    let mut raw = serve(UnreadableId::Silent);
    raw.send("Listening on port 3000").await;
    raw.assert_idle().await;
}

#[tokio::test]
async fn content_length_framing_survives_stray_lines_and_long_bodies() {
    let mut raw = limited(Limits::default().message_bytes(500), Framing::ContentLength);
    let frame = |id, text: &str| {
        let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"echo","params":["{text}"]}}"#);
        let length = body.len();
        format!("content-length: {length}\r\nContent-Type: text/plain\r\n\r\n{body}")
    };
    raw.write(frame(1, "é")).await;
    raw.write("starting up\n").await;
    raw.write(frame(2, &"x".repeat(5000))).await;
    raw.write(frame(3, "")).await;

    let output = raw.finish().await;
    let replies = output.split("Content-Length: ").skip(1).map(|frame| {
        let (length, body) = frame.split_once("\r\n\r\n").unwrap();
        assert_eq!(length.parse(), Ok(body.len()));
        let reply: Value = serde_json::from_str(body).unwrap();
        (reply["id"].as_i64(), reply["error"]["code"].as_i64())
    });
    let expected = [
        (Some(1), None),
        (None, Some(-32700)),
        (Some(2), Some(-32600)),
        (Some(3), None),
    ];
    assert_eq!(replies.collect::<Vec<_>>(), expected);
}
