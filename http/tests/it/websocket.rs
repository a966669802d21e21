//! How a WebSocket ends, and what it holds until then.

use std::time::{Duration, SystemTime};

use tieline_http::{
    Auth, Caller, ClientOptions, HttpService, JsonRpc, Request, Secret, ServerOptions,
};
use tieline_jsonrpc::{Context, Endpoint, Error, Limits, Peer, Result, Router};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Clock, listener, options, send_raw, serve, serve_with, soon};

fn unlimited() -> Endpoint {
    Endpoint::new().limits(Limits::default().message_bytes(usize::MAX))
}

fn router() -> Router {
    let flood = async |(): (), context: Context| -> Result<()> {
        loop {
            context.notify("tick", ["x".repeat(1 << 16)]).await?;
        }
    };
    Router::new()
        .method("length", async |(text,): (String,)| text.len())
        .method("text", async |(length,): (usize,)| "x".repeat(length))
        .method("flood", flood)
}

async fn connect(options: ClientOptions, url: &str) -> Peer {
    let transport = options.build().unwrap().websocket(url).await.unwrap();
    unlimited().connect(transport, Router::new()).unwrap()
}

async fn open_raw(url: &str) -> TcpStream {
    let handshake = "GET / HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer a\r\n\
        connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n\
        sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
    let mut stream = send_raw(url["http://".len()..].parse().unwrap(), handshake).await;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    assert!(head.starts_with(b"HTTP/1.1 101"));
    stream
}

/// A client's frame of under 126 bytes, masked with zeros.
fn frame(opcode: u8, payload: &[u8]) -> Vec<u8> {
    let head = [0x80 | opcode, 0x80 | payload.len() as u8, 0, 0, 0, 0];
    [&head, payload].concat()
}

fn hour_long_tokens() -> ServerOptions {
    ServerOptions::new().auth(Auth::bearer(async |_: Secret| {
        Ok(Caller::new("ada").with_expiry(SystemTime::now() + Duration::from_secs(3600)))
    }))
}

/// Serves one socket, and reports when that has ended.
async fn serve_one(options: ServerOptions) -> (String, tokio::sync::mpsc::Receiver<()>) {
    let (report, ended) = tokio::sync::mpsc::channel(1);
    let endpoint = async move |request: Request| {
        request.websocket(async move |transport| {
            _ = Endpoint::new().serve(transport, router()).await;
            report.send(()).await.map_err(Error::internal)
        })
    };
    let listener = listener().await.write_timeout(Duration::MAX);
    let url = format!("http://{}", listener.local_addr());
    tokio::spawn(listener.serve(HttpService::new(endpoint, options)));
    (url, ended)
}

#[tokio::test]
async fn it_closes_when_its_token_expires() {
    let clock = Clock::stop();
    let url = serve_with(JsonRpc::new(router()), hour_long_tokens()).await;
    let peer = connect(options().bearer("a"), &url).await;
    clock.advance(3000).await;
    assert_eq!(peer.call("length", ["ab"]).await.ok(), Some(2));
    clock.advance(601).await;
    let reason = soon(peer.closed()).await;
    assert!(
        reason.message().contains("1008: the token has expired"),
        "{reason}"
    );
}

#[tokio::test]
async fn a_client_that_reads_nothing_does_not_outlast_its_token() {
    let clock = Clock::stop();
    let (url, mut ended) = serve_one(hour_long_tokens()).await;
    let mut stream = open_raw(&url).await;
    let flood = frame(1, br#"{"jsonrpc":"2.0","id":1,"method":"flood"}"#);
    stream.write_all(&flood).await.unwrap();
    clock.advance(3000).await;
    assert!(ended.is_empty());
    clock.advance(601).await;
    clock.advance(31).await;
    soon(ended.recv()).await.unwrap();
}

#[tokio::test]
async fn unread_answers_to_pings_do_not_pile_up() {
    let (url, mut ended) = serve_one(ServerOptions::new()).await;
    let (mut stream, pings) = (open_raw(&url).await, frame(9, &[0; 125]).repeat(1000));
    let flood = async {
        for _ in 0..1000 {
            if stream.write_all(&pings).await.is_err() {
                return std::future::pending().await;
            }
        }
        panic!("the server took 125 MB of pings");
    };
    tokio::select! {
        () = flood => {}
        _ = soon(ended.recv()) => {}
    }
}

#[tokio::test]
async fn it_is_pinged_every_15_seconds() {
    let clock = Clock::stop();
    let mut stream = open_raw(&serve(JsonRpc::new(router())).await).await;
    clock.advance(14).await;
    assert!(stream.try_read(&mut [0]).is_err());
    clock.advance(2).await;
    assert_eq!(soon(stream.read_u8()).await.unwrap(), 0x89);
}

#[tokio::test]
async fn a_message_may_have_32_mib_each_way() {
    const MESSAGE: usize = 32 << 20;
    let url = serve(JsonRpc::new(router()).endpoint(unlimited())).await;
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"length","params":[""]}"#.len();
    let reply = r#"{"jsonrpc":"2.0","id":1,"result":""}"#.len();
    for bytes in [MESSAGE, MESSAGE + 1] {
        let (up, down) = (
            connect(options(), &url).await,
            connect(options(), &url).await,
        );
        let sent = soon(up.call::<_, usize>("length", ["x".repeat(bytes - call)])).await;
        let got = soon(down.call::<_, String>("text", [bytes - reply])).await;
        for error in [sent.err(), got.err()] {
            let names_limit = error
                .as_ref()
                .map(|it| it.message().contains("33554432 bytes"));
            assert_eq!(names_limit, (bytes > MESSAGE).then_some(true), "{error:?}");
        }
    }
}
