//! WebSocket as a JSON-RPC transport: one message to a text frame.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{Method, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tieline_jsonrpc::{Error, Frame, Incoming, Result, Transport};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::{Error as SocketError, ProtocolError};
use tokio_tungstenite::tungstenite::handshake::{client, derive_accept_key, server};
use tokio_tungstenite::tungstenite::protocol::{Message, Role, WebSocketConfig};

use crate::{Body, HttpClient, HttpError, HttpErrorKind, Request, Response, parse_url, response};

const CLIENT_KEEP_ALIVE: Duration = Duration::from_secs(15);

impl Request {
    /// Whether the client asks for a WebSocket.
    pub fn is_websocket(&self) -> bool {
        let wants_socket = |protocol: &str| protocol.eq_ignore_ascii_case("websocket");
        self.method() == Method::GET && self.header(UPGRADE).is_some_and(wants_socket)
    }

    /// Accepts a WebSocket, and runs `serve` on it in a task of its own. Its input ends when the
    /// server begins to shut down. A request that is no sound handshake gets a 400.
    pub fn websocket<Fut>(&self, serve: impl FnOnce(Transport) -> Fut + Send + 'static) -> Response
    where
        Fut: Future<Output = Result<()>> + Send,
    {
        let mut handshake = http::Request::new(());
        *handshake.method_mut() = self.method().clone();
        *handshake.headers_mut() = self.headers().clone();
        let accepted = match server::create_response_with_body(&handshake, Body::empty) {
            Ok(accepted) => accepted,
            Err(error) => return response::text(StatusCode::BAD_REQUEST, error.to_string()),
        };
        let Some(upgrade) = self.extensions().get::<OnUpgrade>().cloned() else {
            let reason = "this connection cannot be upgraded; use HTTP/1.1";
            return response::text(StatusCode::BAD_REQUEST, reason);
        };
        let (limit, keep_alive) = (self.options().max_body, self.options().keep_alive);
        let closing = self.closing();
        let run = async move {
            let io = TokioIo::new(upgrade.await.map_err(Error::transport)?);
            let (reader, writer) = open(io, Role::Server, limit, keep_alive).await;
            serve(Transport::frames(reader.take_until(closing), writer)).await
        };
        tokio::spawn(async move {
            if let Err(error) = run.await {
                tracing::debug!(%error, "a WebSocket failed");
            }
        });
        accepted
    }
}

impl HttpClient {
    /// Opens a WebSocket to a `ws`, `wss`, `http` or `https` URL, under this client's options.
    pub async fn websocket(&self, url: &str) -> Result<Transport, HttpError> {
        let url = match url.strip_prefix("ws") {
            Some(rest) => parse_url(&format!("http{rest}"))?,
            None => parse_url(url)?,
        };
        let key = client::generate_key();
        let request = (self.get(url.clone()))
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, &key);
        let response = self.send(request).await?;
        let refused = || {
            let reason = "the server did not accept a WebSocket";
            HttpError::new(HttpErrorKind::Malformed, reason).at(&url)
        };
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.error_for_status().await?;
            return Err(refused());
        }
        if response.header(SEC_WEBSOCKET_ACCEPT) != Some(&derive_accept_key(key.as_bytes())) {
            return Err(refused());
        }
        let io = response.response.upgrade().await?;
        let limit = self.options().max_response;
        let (reader, writer) = open(io, Role::Client, limit, CLIENT_KEEP_ALIVE).await;
        Ok(Transport::frames(reader, writer))
    }
}

trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// One task polls both halves, so the lock is never contended.
struct Socket<T>(Arc<Mutex<WebSocketStream<T>>>);

struct Reader<T> {
    socket: Socket<T>,
    silence: Interval,
}

async fn open<T: Io>(
    io: T,
    role: Role,
    limit: usize,
    keep_alive: Duration,
) -> (Reader<T>, Socket<T>) {
    let config = WebSocketConfig::default()
        .read_buffer_size(16 << 10)
        .max_message_size(Some(limit))
        .max_frame_size(Some(limit));
    let stream = WebSocketStream::from_raw_socket(io, role, Some(config)).await;
    let stream = Arc::new(Mutex::new(stream));
    let mut silence = interval_at(Instant::now() + keep_alive, keep_alive);
    silence.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let socket = Socket(stream.clone());
    (Reader { socket, silence }, Socket(stream))
}

impl<T> Socket<T> {
    fn lock(&self) -> MutexGuard<'_, WebSocketStream<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Io> Stream for Reader<T> {
    type Item = Incoming;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Incoming>> {
        let Self { socket, silence } = self.get_mut();
        let mut socket = socket.lock();
        loop {
            let Poll::Ready(message) = socket.poll_next_unpin(cx) else {
                ready!(silence.poll_tick(cx));
                // A failure here shows in the next read.
                if let Poll::Ready(Ok(())) = socket.poll_ready_unpin(cx) {
                    _ = socket.start_send_unpin(Message::Ping(Default::default()));
                    _ = socket.poll_flush_unpin(cx);
                }
                continue;
            };
            return Poll::Ready(match message {
                Some(Ok(text @ Message::Text(_))) => Some(Vec::from(text.into_data()).into()),
                Some(Ok(_)) => continue,
                None
                | Some(Err(SocketError::Protocol(ProtocolError::ResetWithoutClosingHandshake))) => {
                    None
                }
                Some(Err(error)) => Some(Incoming::Lost(Error::transport(error))),
            });
        }
    }
}

impl<T: Io> Sink<Frame> for Socket<T> {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.lock().poll_ready_unpin(cx).map_err(Error::transport)
    }

    fn start_send(self: Pin<&mut Self>, frame: Frame) -> Result<()> {
        let text = Message::text(frame.into_string());
        self.lock().start_send_unpin(text).map_err(Error::transport)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.lock().poll_flush_unpin(cx).map_err(Error::transport)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.lock().poll_close_unpin(cx).map_err(Error::transport)
    }
}
