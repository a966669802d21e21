//! Host, Origin, CORS and body limits, without sockets.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tieline_http::{Body, Bytes, HttpService, Request, RequestInfo, ServerOptions};
use tokio::time::{Instant, sleep};

use crate::support::{call, echo, get, head, text};

fn service(options: ServerOptions) -> HttpService {
    HttpService::new(echo, options)
}

async fn assert_hosts(service: &HttpService, status: u16, hosts: &str) {
    for host in hosts.split(' ') {
        assert_eq!(
            get(service, "/", &[("host", host)]).await.status(),
            status,
            "{host}"
        );
    }
}

#[tokio::test]
async fn only_local_names_and_addresses_are_served_by_default() {
    let service = service(ServerOptions::new());
    assert_hosts(
        &service,
        200,
        "localhost LOCALHOST.:80 a.localhost 127.0.0.1:1 [::1]:2 10.0.0.5",
    )
    .await;
    assert_hosts(
        &service,
        403,
        "evil.test localhost.evil.test notlocalhost 127.0.0.1.evil.test",
    )
    .await;
    assert_hosts(
        &service,
        403,
        "localhost:80@evil.test evil.test/.localhost [::1]x [evil.test] ",
    )
    .await;
    let twice = [("host", "localhost"), ("host", "evil.test")];
    assert_eq!(get(&service, "/", &twice).await.status(), 403);
    let refusal = get(&service, "http://evil.test/", &[("host", "localhost")]).await;
    assert!(text(refusal).await.contains("allow_host"));
}

#[tokio::test]
async fn allowed_hosts_are_served() {
    let options = ServerOptions::new()
        .allow_host("https://One.test:8443/mcp")
        .allow_host("*.two.test");
    let listed = service(options);
    assert_hosts(
        &listed,
        200,
        "one.test one.test:1 a.two.test a.b.two.test localhost",
    )
    .await;
    assert_hosts(&listed, 403, "a.one.test two.test atwo.test").await;
    assert_hosts(
        &service(ServerOptions::new().allow_host("*")),
        200,
        "any.test",
    )
    .await;
}

#[tokio::test]
async fn pages_of_other_origins_are_refused_unless_allowed() {
    let service = service(ServerOptions::new().allow_origin("https://App.test:443/"));
    let from = async |origin| {
        get(
            &service,
            "/",
            &[("host", "localhost:7"), ("origin", origin)],
        )
        .await
    };
    for origin in [
        "https://evil.test",
        "null",
        "http://localhost:8",
        "http://app.test",
        "https://app.test.evil.test",
    ] {
        let response = from(origin).await;
        assert_eq!(response.status(), 403, "{origin}");
        assert!(
            !response
                .headers()
                .contains_key("access-control-allow-origin")
        );
    }
    assert_eq!(from("http://localhost:7").await.status(), 200);
    let allowed = from("https://app.test").await;
    assert_eq!(allowed.status(), 200);
    assert_eq!(
        allowed.headers()["access-control-allow-origin"],
        "https://app.test"
    );
    assert_eq!(allowed.headers()["access-control-expose-headers"], "*");
    assert_eq!(allowed.headers()["vary"], "origin");
}

#[tokio::test]
async fn a_preflight_needs_no_token_and_a_challenge_is_readable() {
    let service = service(
        ServerOptions::new()
            .allow_origin("*")
            .auth(tieline_http::Auth::token("t")),
    );
    let headers = [
        ("origin", "https://app.test"),
        ("access-control-request-method", "DELETE"),
        (
            "access-control-request-headers",
            "authorization, mcp-param-x",
        ),
    ];
    let response = call(&service, head("OPTIONS", "/", &headers), "").await;
    assert_eq!(response.status(), 204);
    assert_eq!(response.headers()["access-control-allow-methods"], "DELETE");
    assert_eq!(
        response.headers()["access-control-allow-headers"],
        "authorization, mcp-param-x"
    );

    let response = get(&service, "/", &headers[..1]).await;
    assert_eq!(response.status(), 401);
    assert_eq!(
        response.headers()["access-control-allow-origin"],
        "https://app.test"
    );
}

#[tokio::test]
async fn a_service_can_be_held_to_one_path() {
    let service = service(ServerOptions::new()).at("/mcp");
    for (path, status) in [
        ("/mcp", 200),
        ("/mcp/?a=1", 200),
        ("/", 404),
        ("/mcp/x", 404),
    ] {
        assert_eq!(get(&service, path, &[]).await.status(), status, "{path}");
    }
}

fn in_chunks(bytes: usize) -> Body {
    Body::stream(stream::repeat(Bytes::from("x")).take(bytes))
}

#[tokio::test]
async fn a_body_may_reach_the_limit_but_not_pass_it() {
    let service = service(ServerOptions::new().max_body(100));
    for body in ["x".repeat(100).into(), in_chunks(100)] {
        assert_eq!(
            text(call(&service, head("POST", "/", &[]), body).await).await,
            "x".repeat(100)
        );
    }
    for body in [
        "x".repeat(101).into(),
        in_chunks(101),
        in_chunks(usize::MAX),
    ] {
        let response = call(&service, head("POST", "/", &[]), body).await;
        assert_eq!(response.status(), StatusCode::PAYLOAD_TOO_LARGE);
        assert!(text(response).await.contains("100 bytes"));
    }
}

#[tokio::test]
async fn running_requests_share_one_budget() {
    let endless = async |request: Request| request.events(stream::pending());
    let service = HttpService::new(endless, ServerOptions::new().max_held_bytes(100));
    let post = async |bytes| call(&service, head("POST", "/", &[]), in_chunks(bytes)).await;
    let running = post(60).await;
    assert_eq!(post(40).await.status(), 200);
    let refused = post(41).await;
    assert_eq!(refused.status(), 503);
    assert!(refused.headers().contains_key("retry-after"));
    assert!(text(refused).await.contains("100 bytes"));
    drop(running);
    assert_eq!(post(100).await.status(), 200);
    assert_eq!(
        post(101).await.status(),
        413,
        "trying again could never help"
    );
}

#[tokio::test(start_paused = true)]
async fn a_stalled_or_trickling_body_runs_out_of_time_but_a_steady_one_does_not() {
    let service = service(ServerOptions::new());
    let post = async |bytes: usize, pause: u64| {
        let chunks = stream::repeat(Bytes::from(vec![b'x'; bytes]))
            .take(10)
            .then(move |chunk| async move {
                sleep(Duration::from_secs(pause)).await;
                chunk
            });
        let start = Instant::now();
        let status = call(&service, head("POST", "/", &[]), Body::stream(chunks))
            .await
            .status();
        (status.as_u16(), start.elapsed().as_secs())
    };
    assert_eq!(post(1 << 20, 29).await, (200, 290));
    assert_eq!(post(1 << 20, 31).await, (408, 30));
    assert_eq!(post(1, 20).await, (408, 30));
}

fn info(headers: &[(&str, &str)]) -> RequestInfo {
    RequestInfo::new(
        head("GET", "/a?key=hunter2", headers)
            .body(())
            .unwrap()
            .into_parts()
            .0,
        None,
        None,
    )
}

#[test]
fn media_types_are_matched_as_http_defines_them() {
    let accepts = |accept| info(&[("accept", accept)]).accepts("text/event-stream");
    for accept in [
        "*/*",
        "text/*",
        "application/json, Text/Event-Stream;q=0.5",
        "*/*;q=0, text/event-stream",
    ] {
        assert!(accepts(accept), "{accept}");
    }
    for accept in [
        "application/json",
        "image/*",
        "*/*, text/event-stream; q=0.0",
    ] {
        assert!(!accepts(accept), "{accept}");
    }
    assert!(info(&[]).accepts("text/event-stream"));
    assert!(
        info(&[("content-type", "Application/JSON ; charset=utf-8")])
            .has_content_type("application/json")
    );
    assert!(
        !info(&[("content-type", "text/plain; application/json")])
            .has_content_type("application/json")
    );
}

#[test]
fn only_a_well_formed_trace_context_is_handed_on() {
    let good = format!("00-{}-{}-01", "a1".repeat(16), "b2".repeat(8));
    let traced = info(&[("traceparent", &good), ("tracestate", "a=1")]);
    let context = traced.trace_context().unwrap();
    assert_eq!(
        (context.traceparent, context.tracestate, context.baggage),
        (&*good, Some("a=1"), None)
    );
    assert!(
        info(&[("traceparent", &format!("01{}-more", &good[2..]))])
            .trace_context()
            .is_some()
    );
    for bad in [
        good.replace("a1", "00"),
        good.to_uppercase(),
        format!("{good}-x"),
        format!("ff{}", &good[2..]),
        good[1..].into(),
    ] {
        assert!(
            info(&[("traceparent", &bad)]).trace_context().is_none(),
            "{bad}"
        );
    }
    assert!(!format!("{:?}", info(&[("cookie", "hunter2")])).contains("hunter2"));
}
