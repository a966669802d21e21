//! Default limits, just below and just above. Those of keys are in `jwt`.

use std::future::pending;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tieline_http::{
    Body, Bytes, Event, HttpErrorKind, HttpService, Request, Response, ServerOptions, response,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::support::*;

const GET: &str = "GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";
const MESSAGE: usize = 32 << 20;

#[tokio::test]
async fn headers_have_30_seconds() {
    let (clock, listener) = (Clock::stop(), listener().await);
    let address = listener.local_addr();
    tokio::spawn(listener.serve(HttpService::new(echo, ServerOptions::new())));
    let (start, end) = GET.split_at(20);
    let (mut early, late) = (
        send_raw(address, start).await,
        send_raw(address, start).await,
    );
    clock.advance(29).await;
    early.write_all(end.as_bytes()).await.unwrap();
    assert!(rest(early).await.starts_with("HTTP/1.1 200"));
    clock.advance(2).await;
    assert_eq!(rest(late).await, "");
}

#[tokio::test]
async fn a_client_may_read_nothing_for_5_minutes() {
    let (clock, listener) = (Clock::stop(), listener().await);
    let address = listener.local_addr();
    let large = async |_: Request| Response::new(vec![0; MESSAGE].into());
    tokio::spawn(listener.serve(HttpService::new(large, ServerOptions::new())));
    for (seconds, is_whole) in [(299, true), (301, false)] {
        let (mut stream, mut read) = (send_raw(address, GET).await, Vec::new());
        stream.readable().await.unwrap();
        // The buffers of both sides take a moment to fill.
        for _ in 0..10 {
            clock.advance(0).await;
        }
        clock.advance(seconds).await;
        _ = soon(stream.read_to_end(&mut read)).await;
        assert_eq!(read.len() > MESSAGE, is_whole, "{seconds}");
    }
}

#[tokio::test]
async fn a_shutdown_waits_30_seconds_for_requests() {
    let (clock, (stop, stopped)) = (Clock::stop(), oneshot::channel::<()>());
    let listener = listener().await.shutdown_on(stopped);
    let address = listener.local_addr();
    let endless = async |_: Request| Response::new(Body::stream(stream::pending()));
    let server = tokio::spawn(listener.serve(HttpService::new(endless, ServerOptions::new())));
    let running = send_raw(address, GET).await;
    running.readable().await.unwrap();
    stop.send(()).unwrap();
    clock.advance(29).await;
    assert!(!server.is_finished());
    clock.advance(2).await;
    assert!(server.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_body_must_keep_up_with_8_kib_a_second() {
    let service = HttpService::new(echo, ServerOptions::new());
    for (bytes, status) in [(8 << 10, 200), (7 << 10, 408)] {
        let chunks = stream::repeat(Bytes::from(vec![0; bytes])).take(300);
        let chunks = chunks.then(async |chunk| {
            sleep(Duration::from_secs(1)).await;
            chunk
        });
        let response = call(&service, head("POST", "/", &[]), Body::stream(chunks)).await;
        assert_eq!(response.status(), status);
    }
}

#[tokio::test]
async fn running_requests_may_hold_256_mib() {
    let endless = async |request: Request| request.events(stream::pending());
    let service = HttpService::new(endless, ServerOptions::new());
    let post = async |body: Bytes| call(&service, head("POST", "/", &[]), body).await;
    let (body, mut running) = (Bytes::from(vec![0; MESSAGE]), Vec::new());
    for _ in 0..8 {
        running.push(post(body.clone()).await);
    }
    assert!(running.iter().all(|response| response.status() == 200));
    assert_eq!(post("x".into()).await.status(), 503);
}

#[tokio::test]
async fn a_response_and_an_event_may_have_32_mib() {
    let url = serve(async |request: Request| {
        let body = vec![b'x'; request.uri().query().unwrap().parse().unwrap()];
        match request.path() {
            "/events" => request.events(stream::iter([Event::new(body)])),
            _ => Response::new(Body::stream(stream::iter([body.into()]))),
        }
    })
    .await;
    for bytes in [MESSAGE, MESSAGE + 1] {
        let get = async |path| fetch(options(), &format!("{url}/{path}?{bytes}")).await;
        let event = get("events").await.unwrap().events().next().await.unwrap();
        for read in [
            get("").await.unwrap().bytes().await,
            event.map(|it| it.data),
        ] {
            match read {
                Ok(read) => assert_eq!((read.len(), bytes), (MESSAGE, MESSAGE)),
                Err(error) => {
                    assert!(bytes > MESSAGE && error.to_string().contains("max_response"));
                }
            }
        }
    }
}

#[tokio::test]
async fn ten_redirects_are_followed() {
    let url = serve(async |request: Request| {
        let Some(left) = request.path()[1..].parse::<u8>().unwrap().checked_sub(1) else {
            return response::empty(StatusCode::OK);
        };
        let mut response = response::empty(StatusCode::FOUND);
        (response.headers_mut()).insert("location", u16::from(left).into());
        response
    })
    .await;
    for (redirects, status) in [(10, 200), (11, 302)] {
        let response = fetch(options(), &format!("{url}/{redirects}")).await;
        assert_eq!(response.unwrap().status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn connecting_has_30_seconds() {
    let (start, never) = (Instant::now(), options().resolver(|_| pending()));
    let error = fetch(never, "http://slow.test").await.unwrap_err();
    assert_eq!(error.kind(), HttpErrorKind::Connect, "{error}");
    assert_eq!(start.elapsed().as_secs(), 30);
}

#[tokio::test]
async fn headers_may_have_100_fields() {
    let listener = listener().await;
    let address = listener.local_addr();
    tokio::spawn(listener.serve(HttpService::new(echo, ServerOptions::new())));
    for (more, status) in [(98, "200"), (99, "431")] {
        let request = GET.replacen("host", &("x: x\r\n".repeat(more) + "host"), 1);
        let response = rest(send_raw(address, &request).await).await;
        assert_eq!(&response[9..12], status);
    }
}
