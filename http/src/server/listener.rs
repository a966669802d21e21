//! Accepting connections, and shutting down without dropping a request.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, io};

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, Either, select};
use futures_util::stream::FuturesUnordered;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream, ToSocketAddrs, lookup_host};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tower_service::Service;

use super::socket::Socket;
use crate::{BoxError, Bytes, timer_period};

/// How many connections over the limit are told so at once. Further ones are just closed.
const REFUSALS: usize = 256;
/// The most that a connection buffers, and so the limit on a request's headers.
const BUFFER: usize = 64 << 10;
/// Requests open at once on an HTTP/2 connection. A gRPC client makes all its calls on one.
#[cfg(feature = "http2")]
const STREAMS: u32 = 1024;

/// A bound port that serves any tower service: an [`HttpService`](crate::HttpService), or an
/// axum router that holds several.
pub struct Listener {
    listener: TcpListener,
    address: SocketAddr,
    max_connections: u32,
    header_timeout: Duration,
    write_timeout: Duration,
    grace: Duration,
    shutdown: BoxFuture<'static, ()>,
}

/// What the requests of one connection share.
pub(super) struct Connection {
    pub(super) remote: SocketAddr,
    /// Raised when draining begins; its sender goes when connections must end at once.
    pub(super) closing: watch::Receiver<bool>,
    used: AtomicBool,
}

impl Listener {
    /// Binds the first address that `address` resolves to and that is free.
    pub async fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        let mut failure = io::Error::new(io::ErrorKind::InvalidInput, "no address to listen on");
        for address in lookup_host(address).await? {
            match listen(address) {
                Ok(listener) => return Self::from_tcp(listener),
                Err(error) => {
                    failure =
                        io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
                }
            }
        }
        Err(failure)
    }

    /// Uses a socket that is already listening.
    pub fn from_tcp(listener: TcpListener) -> io::Result<Self> {
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            max_connections: 16_384,
            header_timeout: Duration::from_secs(30),
            write_timeout: Duration::from_secs(300),
            grace: Duration::from_secs(30),
            shutdown: Box::pin(std::future::pending()),
        })
    }

    /// The bound address, with the port that the system chose for port 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Sets how many connections may be open. Further ones get a 503. Default: 16,384.
    #[must_use]
    pub fn max_connections(mut self, connections: u32) -> Self {
        // The most that a semaphore holds on a 32-bit target.
        self.max_connections = connections.min(u32::MAX >> 3);
        self
    }

    /// Sets how long a connection may take to send a request's headers, idle time included.
    /// Default: 30 s.
    #[must_use]
    pub fn header_timeout(mut self, timeout: Duration) -> Self {
        self.header_timeout = timer_period(timeout);
        self
    }

    /// Sets how long a client may read nothing while output waits for it. Default: 5 minutes.
    #[must_use]
    pub fn write_timeout(mut self, timeout: Duration) -> Self {
        self.write_timeout = timer_period(timeout);
        self
    }

    /// Sets how long running requests get to finish after shutdown begins. Default: 30 s.
    #[must_use]
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Shuts down when `signal` resolves: the port closes, idle connections and endless
    /// streams end, and running requests are answered.
    #[must_use]
    pub fn shutdown_on(mut self, signal: impl Future + Send + 'static) -> Self {
        self.shutdown = Box::pin(async { _ = signal.await });
        self
    }

    /// Takes back the signal of [`shutdown_on`](Self::shutdown_on), for a server that has
    /// work of its own to wind down first.
    pub fn take_shutdown(&mut self) -> impl Future<Output = ()> + Send + use<> {
        std::mem::replace(&mut self.shutdown, Box::pin(std::future::pending()))
    }

    /// Serves until shutdown is complete. Dropping the future ends all connections at once.
    pub async fn serve<S, B>(mut self, service: S) -> io::Result<()>
    where
        S: Service<http::Request<Incoming>, Response = http::Response<B>, Error = Infallible>,
        S: Clone + Send + 'static,
        S::Future: Send,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let places = Arc::new(Semaphore::new(self.max_connections as usize));
        let refusals = Arc::new(Semaphore::new(REFUSALS));
        let (close, closing) = watch::channel(false);
        while let Either::Right(((stream, remote), _)) =
            select(&mut self.shutdown, pin!(accept(&self.listener))).await
        {
            if let Ok(place) = places.clone().try_acquire_owned() {
                let socket = Socket::new(stream, self.write_timeout, place);
                let connection = Connection {
                    remote,
                    closing: closing.clone(),
                    used: false.into(),
                };
                tokio::spawn(converse(
                    socket,
                    Arc::new(connection),
                    service.clone(),
                    self.header_timeout,
                ));
            } else if let Ok(place) = refusals.clone().try_acquire_owned() {
                tokio::spawn(refuse(
                    Socket::new(stream, self.write_timeout, place),
                    self.max_connections,
                ));
            }
        }
        drop(self.listener);
        close.send_replace(true);
        if timeout(self.grace, places.acquire_many(self.max_connections))
            .await
            .is_err()
        {
            tracing::warn!("closing connections that outlasted the grace period");
        }
        Ok(())
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    // Lets a restarted server have its port back. On Windows it would let others take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    use io::ErrorKind::{ConnectionAborted, ConnectionRefused, ConnectionReset};
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error)
                if matches!(
                    error.kind(),
                    ConnectionAborted | ConnectionRefused | ConnectionReset
                ) => {}
            // Out of descriptors or memory: connections that end will make room.
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
}

async fn refuse(mut socket: Socket, limit: u32) -> io::Result<()> {
    let reason = format!("the server is at its limit of {limit} connections; try again");
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
         content-type: text/plain\r\ncontent-length: {}\r\n\r\n{reason}",
        reason.len()
    );
    // Some clients take an answer that precedes their request for a broken connection.
    _ = timeout(
        Duration::from_secs(1),
        tokio::io::AsyncReadExt::read(&mut socket, &mut [0]),
    )
    .await;
    socket.write_all(response.as_bytes()).await?;
    socket.shutdown().await
}

async fn converse<S, B>(
    socket: Socket,
    connection: Arc<Connection>,
    service: S,
    header_timeout: Duration,
) where
    S: Service<http::Request<Incoming>, Response = http::Response<B>, Error = Infallible>,
    S: Clone + Send + 'static,
    S::Future: Send,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let shared = connection.clone();
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        shared.used.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(shared.clone());
        let mut service = service.clone();
        async move {
            poll_fn(|cx| service.poll_ready(cx)).await?;
            service.call(request).await
        }
    });

    #[cfg(not(feature = "http2"))]
    let conversation = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(header_timeout)
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    #[cfg(feature = "http2")]
    let conversation = {
        let mut builder =
            hyper_util::server::conn::auto::Builder::new(hyper_util::rt::TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(header_timeout)
            .max_buf_size(BUFFER);
        builder
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(header_timeout)
            .max_concurrent_streams(STREAMS)
            .max_header_list_size(BUFFER as u32);
        builder
            .serve_connection_with_upgrades(TokioIo::new(socket), service)
            .into_owned()
    };
    let mut conversation = pin!(conversation);

    let mut closing = connection.closing.clone();
    let drain = async {
        // hyper's own timeout starts only once it knows the HTTP version.
        if timeout(header_timeout, closing.wait_for(|&closing| closing))
            .await
            .is_err()
            && !connection.used.load(Ordering::Relaxed)
        {
            return false;
        }
        closing.wait_for(|&closing| closing).await.is_ok()
    };
    // In a set of its own it is polled only when it was woken, and not with every request.
    let mut drain = FuturesUnordered::from_iter([drain]);
    match select(conversation.as_mut(), drain.next()).await {
        Either::Left((Err(error), _)) => return tracing::debug!(%error, "a connection failed"),
        Either::Right((Some(true), _)) => {}
        _ => return,
    }
    drop(drain);
    conversation.as_mut().graceful_shutdown();
    select(conversation, pin!(closing.changed())).await;
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener")
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
