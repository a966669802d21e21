//! Many requests at once, and long headers.

use futures_util::future::join_all;
use tieline_http::{HttpService, ServerOptions};

use crate::support::{echo, listener, rest, send_raw};

async fn start() -> std::net::SocketAddr {
    let listener = listener().await;
    let address = listener.local_addr();
    tokio::spawn(listener.serve(HttpService::new(echo, ServerOptions::new())));
    address
}

async fn post(address: std::net::SocketAddr, padding: usize, body: &str) -> String {
    let (padding, length) = ("x".repeat(padding), body.len());
    let request = format!(
        "POST / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\nx-padding: {padding}\r\n\
         content-length: {length}\r\n\r\n{body}"
    );
    rest(send_raw(address, &request).await).await
}

/// The sizes lie on both sides of where a head and a body stop being joined.
#[tokio::test]
async fn requests_that_arrive_together_get_their_own_answers() {
    let address = start().await;
    let bodies: Vec<_> = (1800..2100).map(|size| format!("{size:size$}")).collect();
    for bodies in bodies.chunks(50) {
        let answers = join_all(bodies.iter().map(|body| post(address, 0, body))).await;
        for (answer, body) in answers.iter().zip(bodies) {
            assert_eq!(answer.split_once("\r\n\r\n").unwrap().1, body);
        }
    }
}

#[tokio::test]
async fn headers_may_take_64_kib() {
    let address = start().await;
    let below = post(address, (64 << 10) - 200, "").await;
    assert!(below.starts_with("HTTP/1.1 200"), "{below}");
    let above = post(address, 128 << 10, "").await;
    assert!(above.starts_with("HTTP/1.1 431"), "{above}");
}
