//! WebSocket as a JSON-RPC transport: one message to a text frame.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{Method, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tieline_jsonrpc::{Error, Frame, Incoming, Result, Transport, excerpt, lock};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, Interval, MissedTickBehavior, Sleep, interval_at, sleep};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::{CapacityError, Error as SocketError, ProtocolError};
use tokio_tungstenite::tungstenite::handshake::{client, derive_accept_key, server};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Message, Role, WebSocketConfig};

use crate::{
    Body, Caller, HttpClient, HttpError, HttpErrorKind, Request, Response, parse_url, response,
};

const CLIENT_KEEP_ALIVE: Duration = Duration::from_secs(15);
/// The library queues an answer to every ping, however many a peer leaves unread.
const MAX_UNREAD_PONGS: usize = 1024;

impl Request {
    /// Whether the client asks for a WebSocket.
    pub fn is_websocket(&self) -> bool {
        let wants_socket = |protocol: &str| protocol.eq_ignore_ascii_case("websocket");
        self.method() == Method::GET && self.header(UPGRADE).is_some_and(wants_socket)
    }

    /// Accepts a WebSocket, and runs `serve` on it in a task of its own. Its input ends when the
    /// server begins to shut down, and it closes at its caller's [`expiry`](Caller::expiry).
    /// A request that is no sound handshake gets a 400.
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
        let (closing, expiry) = (self.closing(), self.caller().and_then(Caller::expiry));
        let run = async move {
            let io = TokioIo::new(upgrade.await.map_err(Error::transport)?);
            let (reader, writer) = open(io, Role::Server, limit, keep_alive, expiry).await;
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
        let (reader, writer) = open(io, Role::Client, limit, CLIENT_KEEP_ALIVE, None).await;
        Ok(Transport::frames(reader, writer))
    }
}

trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

struct Socket<T> {
    stream: WebSocketStream<T>,
    expiry: Option<Pin<Box<Sleep>>>,
}

/// One task polls both halves, so the lock is never contended.
type Shared<T> = Arc<Mutex<Socket<T>>>;

struct Reader<T> {
    socket: Shared<T>,
    pings: Interval,
    unread_pongs: usize,
}

struct Writer<T> {
    socket: Shared<T>,
    role: Role,
}

async fn open<T: Io>(
    io: T,
    role: Role,
    limit: usize,
    keep_alive: Duration,
    expiry: Option<SystemTime>,
) -> (Reader<T>, Writer<T>) {
    let config = WebSocketConfig::default()
        .read_buffer_size(16 << 10)
        .max_message_size(Some(limit))
        .max_frame_size(Some(limit));
    let left = expiry.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default());
    let socket = Arc::new(Mutex::new(Socket {
        stream: WebSocketStream::from_raw_socket(io, role, Some(config)).await,
        expiry: left.map(|left| Box::pin(sleep(left))),
    }));
    let mut pings = interval_at(Instant::now() + keep_alive, keep_alive);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let reader = Reader {
        socket: socket.clone(),
        pings,
        unread_pongs: 0,
    };
    (reader, Writer { socket, role })
}

/// The socket, until its token expires. Both halves ask, since either may be the only one polled.
fn unexpired<'a, T: Io>(
    socket: &'a Shared<T>,
    cx: &mut Context<'_>,
) -> Result<MutexGuard<'a, Socket<T>>> {
    let mut socket = lock(socket);
    match socket.expiry.as_mut().map(|timer| timer.as_mut().poll(cx)) {
        Some(Poll::Ready(())) => Err(socket.quit(cx, CloseCode::Policy, "the token has expired")),
        _ => Ok(socket),
    }
}

impl<T: Io> Socket<T> {
    /// Sends a control frame if there is room. A failure shows in the next read.
    fn offer(&mut self, cx: &mut Context<'_>, message: Message) {
        if let Poll::Ready(Ok(())) = self.stream.poll_ready_unpin(cx) {
            _ = self.stream.start_send_unpin(message);
            _ = self.stream.poll_flush_unpin(cx);
        }
    }

    /// Tells the peer why the socket closes.
    fn quit(&mut self, cx: &mut Context<'_>, code: CloseCode, why: &str) -> Error {
        let reason = why.into();
        self.offer(cx, Message::Close(Some(CloseFrame { code, reason })));
        Error::closed(why)
    }
}

impl<T: Io> Reader<T> {
    fn poll_text(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Vec<u8>>>> {
        let mut socket = unexpired(&self.socket, cx)?;
        loop {
            let Poll::Ready(message) = socket.stream.poll_next_unpin(cx) else {
                ready!(self.pings.poll_tick(cx));
                socket.offer(cx, Message::Ping(Default::default()));
                continue;
            };
            return Poll::Ready(match message {
                Some(Ok(text @ Message::Text(_))) => Ok(Some(text.into_data().into())),
                Some(Ok(Message::Ping(_))) => {
                    let is_sent = socket.stream.poll_flush_unpin(cx).is_ready();
                    self.unread_pongs = if is_sent { 0 } else { self.unread_pongs + 1 };
                    if self.unread_pongs <= MAX_UNREAD_PONGS {
                        continue;
                    }
                    Err(Error::closed("the peer sends pings and reads nothing"))
                }
                Some(Ok(Message::Close(Some(CloseFrame { code, reason }))))
                    if !matches!(code, CloseCode::Normal | CloseCode::Away) =>
                {
                    Err(Error::closed(format!(
                        "the peer closed the WebSocket with code {code}: {}",
                        excerpt(&reason)
                    )))
                }
                Some(Ok(_)) => continue,
                None
                | Some(Err(SocketError::Protocol(ProtocolError::ResetWithoutClosingHandshake))) => {
                    Ok(None)
                }
                Some(Err(SocketError::Capacity(CapacityError::MessageTooLong {
                    max_size,
                    ..
                }))) => {
                    let why = format!("a message is over the limit of {max_size} bytes");
                    Err(socket.quit(cx, CloseCode::Size, &why))
                }
                Some(Err(error)) => Err(Error::transport(error)),
            });
        }
    }
}

impl<T: Io> Stream for Reader<T> {
    type Item = Incoming;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Incoming>> {
        Poll::Ready(match ready!(self.get_mut().poll_text(cx)) {
            Ok(text) => text.map(Incoming::from),
            Err(error) => Some(Incoming::Lost(error)),
        })
    }
}

impl<T: Io> Sink<Frame> for Writer<T> {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let ready = unexpired(&self.socket, cx)?.stream.poll_ready_unpin(cx);
        ready.map_err(Error::transport)
    }

    fn start_send(self: Pin<&mut Self>, frame: Frame) -> Result<()> {
        let text = Message::text(frame.into_string());
        let sent = lock(&self.socket).stream.start_send_unpin(text);
        sent.map_err(Error::transport)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let flushed = unexpired(&self.socket, cx)?.stream.poll_flush_unpin(cx);
        flushed.map_err(Error::transport)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let stream = &mut unexpired(&self.socket, cx)?.stream;
        ready!(stream.poll_close_unpin(cx)).map_err(Error::transport)?;
        // The listener's sockets linger, so that a client that is still sending learns why.
        if self.role == Role::Server {
            _ = ready!(Pin::new(stream.get_mut()).poll_shutdown(cx));
        }
        Poll::Ready(Ok(()))
    }
}
