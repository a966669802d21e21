use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use http::StatusCode;
use http_body::Body as _;
use tieline_http::{
    Body, ClientOptions, ClientResponse, Endpoint, HttpClient, HttpError, HttpService, Listener,
    Request, Response, ServerOptions, response,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower_service::Service;

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work)
        .await
        .expect("it never happened")
}

/// Answers with the request's body.
pub(crate) async fn echo(request: Request) -> Response {
    response::json(StatusCode::OK, request.body().clone())
}

pub(crate) fn head(method: &str, path: &str, headers: &[(&str, &str)]) -> http::request::Builder {
    let request = http::Request::builder().method(method).uri(path);
    headers.iter().fold(request, |request, &(name, value)| {
        request.header(name, value)
    })
}

/// Calls a service without a socket.
pub(crate) async fn call(
    service: &HttpService,
    head: http::request::Builder,
    body: impl Into<Body>,
) -> Response {
    service
        .clone()
        .call(head.body(body.into()).unwrap())
        .await
        .unwrap()
}

pub(crate) async fn get(service: &HttpService, path: &str, headers: &[(&str, &str)]) -> Response {
    call(service, head("GET", path, headers), "").await
}

pub(crate) async fn chunk(body: &mut Body) -> Option<String> {
    let mut body = pin!(body);
    let frame = poll_fn(|cx| body.as_mut().poll_frame(cx)).await?;
    Some(String::from_utf8(frame.unwrap().into_data().unwrap().into()).unwrap())
}

pub(crate) async fn text(response: Response) -> String {
    let (mut body, mut text) = (response.into_body(), String::new());
    while let Some(chunk) = chunk(&mut body).await {
        text += &chunk;
    }
    text
}

pub(crate) async fn listener() -> Listener {
    Listener::bind("127.0.0.1:0").await.unwrap()
}

/// Serves `endpoint` until the test ends, and gives its URL.
pub(crate) async fn serve_with(endpoint: impl Endpoint, options: ServerOptions) -> String {
    let listener = listener().await;
    let url = format!("http://{}", listener.local_addr());
    tokio::spawn(listener.serve(HttpService::new(endpoint, options)));
    url
}

pub(crate) async fn serve(endpoint: impl Endpoint) -> String {
    serve_with(endpoint, ServerOptions::new()).await
}

/// Client options that ignore the proxies of the machine that runs the tests.
pub(crate) fn options() -> ClientOptions {
    ClientOptions::new().no_proxy()
}

pub(crate) fn client() -> HttpClient {
    options().build().unwrap()
}

pub(crate) async fn fetch(options: ClientOptions, url: &str) -> Result<ClientResponse, HttpError> {
    let client = options.build()?;
    soon(client.send(client.get(url))).await
}

pub(crate) async fn send_raw(address: SocketAddr, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

/// Everything up to the end of the connection.
pub(crate) async fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    soon(stream.read_to_string(&mut text)).await.unwrap();
    text
}

/// A clock that moves only when it is told to, even while sockets are awaited.
pub(crate) struct Clock {
    _hold: std::sync::mpsc::SyncSender<()>,
}

impl Clock {
    pub(crate) fn stop() -> Self {
        tokio::time::pause();
        // A paused clock skips ahead unless a blocking task runs. In the end it does, for `soon`.
        let (_hold, held) = std::sync::mpsc::sync_channel(0);
        tokio::task::spawn_blocking(move || held.recv_timeout(Duration::from_secs(120)));
        Self { _hold }
    }

    /// Moves on, with a moment before and after for the sockets to catch up.
    pub(crate) async fn advance(&self, seconds: u64) {
        let moment = || std::thread::sleep(Duration::from_millis(50));
        tokio::task::spawn_blocking(moment).await.unwrap();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::task::spawn_blocking(moment).await.unwrap();
    }
}
