use std::net::SocketAddr;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tieline_http::{
    Body, Bytes, Endpoint, HttpService, Listener, Request, ServerOptions, response,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::support::{echo, fetch, listener, options, rest, send_raw, soon};

const GET: &str = "GET / HTTP/1.1\r\nhost: localhost\r\n\r\n";
const GET_AND_CLOSE: &str = "GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";

fn start(
    listener: Listener,
    endpoint: impl Endpoint,
) -> (SocketAddr, JoinHandle<std::io::Result<()>>) {
    (
        listener.local_addr(),
        tokio::spawn(listener.serve(HttpService::new(endpoint, ServerOptions::new()))),
    )
}

/// A connection on which a response has begun.
async fn answered(address: SocketAddr, request: &str) -> TcpStream {
    let mut stream = send_raw(address, request).await;
    let mut status = [0; 12];
    soon(stream.read_exact(&mut status)).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    stream
}

/// An endpoint that streams at `/events`, and elsewhere answers once the test lets it.
fn held() -> (impl Endpoint, mpsc::Receiver<oneshot::Sender<()>>) {
    let (started, calls) = mpsc::channel(1);
    let endpoint = async move |request: Request| {
        if request.path() == "/events" {
            return request.events(stream::pending().take_until(request.closing()));
        }
        let (release, released) = oneshot::channel();
        started.send(release).await.unwrap();
        released.await.unwrap();
        response::text(StatusCode::OK, "done")
    };
    (endpoint, calls)
}

#[tokio::test]
async fn a_connection_over_the_limit_is_told_so_and_room_comes_back() {
    let (address, _) = start(listener().await.max_connections(2), echo);
    let (first, _second) = (answered(address, GET).await, answered(address, GET).await);
    let refusal = rest(send_raw(address, GET).await).await;
    assert!(
        refusal.starts_with("HTTP/1.1 503") && refusal.contains("limit of 2 connections"),
        "{refusal}"
    );
    drop(first);
    soon(async {
        while !rest(send_raw(address, GET_AND_CLOSE).await)
            .await
            .starts_with("HTTP/1.1 200")
        {}
    })
    .await;
}

#[tokio::test]
async fn slow_headers_end_the_connection() {
    let (address, _) = start(
        listener().await.header_timeout(Duration::from_millis(50)),
        echo,
    );
    for start in [
        "",
        "P",
        "GET / HTTP/1.1\r\nhost: loc",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    ] {
        let mut stream = send_raw(address, start).await;
        _ = soon(stream.read_to_end(&mut Vec::new())).await;
    }
}

#[tokio::test]
async fn a_slow_handler_outlives_the_header_timeout() {
    let (endpoint, mut calls) = held();
    let (address, _) = start(
        listener().await.header_timeout(Duration::from_secs(20)),
        endpoint,
    );
    let stream = send_raw(address, GET_AND_CLOSE).await;
    let release = calls.recv().await.unwrap();
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(100)).await;
    tokio::time::resume();
    release.send(()).unwrap();
    assert!(rest(stream).await.ends_with("done"));
}

#[tokio::test]
async fn an_oversized_body_is_refused_at_once_and_the_refusal_survives_the_upload() {
    let (address, _) = start(listener().await, echo);
    let post = |length: usize| {
        format!("POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")
    };
    let mut stream = send_raw(address, &post((32 << 20) + 1)).await;
    soon(stream.readable()).await.unwrap();
    stream.write_all(&[b'x'; 1 << 20]).await.unwrap();
    assert!(rest(stream).await.starts_with("HTTP/1.1 413"));
    answered(address, &(post(32 << 20) + &"x".repeat(32 << 20))).await;
}

#[tokio::test]
async fn a_disconnect_drops_the_handler() {
    let (endpoint, mut calls) = held();
    let stream = send_raw(start(listener().await, endpoint).0, GET).await;
    let mut release = calls.recv().await.unwrap();
    drop(stream);
    soon(release.closed()).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_dropped() {
    let (alive, mut ended) = mpsc::channel::<()>(1);
    let weak = alive.downgrade();
    let flood = async move |_: Request| {
        let alive = weak.upgrade();
        http::Response::new(Body::stream(stream::repeat_with(move || {
            let _held = &alive;
            Bytes::from_static(&[0; 1 << 16])
        })))
    };
    let (address, _) = start(
        listener().await.write_timeout(Duration::from_millis(50)),
        flood,
    );
    let _stream = answered(address, GET).await;
    drop(alive);
    assert_eq!(soon(ended.recv()).await, None);
}

#[tokio::test]
async fn shutdown_answers_running_requests_and_ends_streams() {
    let ((endpoint, mut calls), (stop, stopped)) = (held(), oneshot::channel::<()>());
    let (address, server) = start(
        listener().await.grace(Duration::MAX).shutdown_on(stopped),
        endpoint,
    );
    let idle = send_raw(address, "").await;
    let events = answered(address, &GET.replace("/ ", "/events ")).await;
    let running = send_raw(address, GET).await;
    let release = calls.recv().await.unwrap();

    stop.send(()).unwrap();
    assert!(rest(events).await.ends_with("0\r\n\r\n"));
    assert_eq!(rest(idle).await, "");
    assert!(!server.is_finished());
    release.send(()).unwrap();
    assert!(rest(running).await.ends_with("done"));
    soon(server).await.unwrap().unwrap();
}

#[tokio::test]
async fn requests_end_with_the_grace_period_or_the_server() {
    for graceful in [true, false] {
        let ((endpoint, mut calls), (stop, stopped)) = (held(), oneshot::channel::<()>());
        let (address, server) = start(
            listener().await.grace(Duration::ZERO).shutdown_on(stopped),
            endpoint,
        );
        let _stream = send_raw(address, GET).await;
        let mut release = calls.recv().await.unwrap();
        if graceful {
            stop.send(()).unwrap()
        } else {
            server.abort()
        }
        soon(release.closed()).await;
    }
}

#[tokio::test]
async fn a_taken_port_is_named() {
    let first = listener().await;
    let error = Listener::bind(first.local_addr()).await.unwrap_err();
    assert!(error.to_string().contains(&first.local_addr().to_string()));
}

#[tokio::test]
async fn http2_is_served_on_the_same_port() {
    let (address, _) = start(listener().await, echo);
    let response = fetch(options().http2_only(), &format!("http://{address}"))
        .await
        .unwrap()
        .into_http();
    assert_eq!(
        (response.status(), response.version()),
        (StatusCode::OK, http::Version::HTTP_2)
    );
}

#[tokio::test]
async fn a_service_mounts_in_axum() {
    let remote = async |request: Request| {
        response::text(
            StatusCode::OK,
            request.remote_addr().unwrap().ip().to_string(),
        )
    };
    let app =
        axum::Router::new().route_service("/who", HttpService::new(remote, ServerOptions::new()));
    let listener = listener().await;
    let url = format!("http://{}/who", listener.local_addr());
    tokio::spawn(listener.serve(app));
    assert_eq!(
        fetch(options(), &url).await.unwrap().bytes().await.unwrap(),
        "127.0.0.1"
    );
}
