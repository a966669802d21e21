use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tieline_a2a::http::http::{self, HeaderMap};
use tieline_a2a::http::{AddressFilter, Backoff, Body, ClientOptions, HttpService, Listener};
use tieline_a2a::types::{self, StreamResponse};
use tieline_a2a::{
    Agent, AgentCard, Binding, Client, ClientBuilder, Error, Message, Outcome, Reason, Result,
    Running, Server, Task,
};
use tieline_a2a::{Push, PushReceiver, Store};
use tokio::sync::{mpsc, oneshot};
use tower_service::Service;

pub(crate) fn card() -> AgentCard {
    AgentCard::new("test", "Follows a script", "1.0.0")
}

/// Does what the text says, and otherwise echoes the message.
pub(crate) async fn script(message: Message, task: Task) -> Result<Outcome> {
    match &*message.text() {
        "ask" => return Ok(Outcome::input_required("Which one?")),
        "reply" => return Ok(Outcome::reply("at once")),
        "boom" => panic!("asked to"),
        "hold" => std::future::pending().await,
        "count" => {
            let mut numbers = task.stream("numbers");
            numbers.push("1").await?;
            task.flush().await?;
            numbers.finish("2").await?;
        }
        _ => task.artifact("echo", message.parts).await?,
    }
    Ok(Outcome::Completed)
}

pub(crate) fn server() -> Server {
    Server::new(card(), script)
}

pub(crate) async fn start(server: Server) -> Running {
    server.bind("127.0.0.1:0").await.unwrap()
}

pub(crate) async fn connect(server: &Running) -> Client {
    Client::connect(server.url()).await.unwrap()
}

pub(crate) async fn serve(agent: impl Agent) -> (Running, Client) {
    let server = start(Server::new(card(), agent)).await;
    let client = connect(&server).await;
    (server, client)
}

/// A client on each binding of 1.0.
pub(crate) async fn on_bindings(settings: ClientBuilder, server: &Running) -> Vec<Client> {
    let mut clients = Vec::new();
    for binding in Binding::ALL {
        let client = settings
            .clone()
            .binding(binding)
            .connect(server.url())
            .await
            .unwrap();
        assert_eq!(client.interface().binding(), Some(binding));
        clients.push(client);
    }
    clients
}

/// Those, and one in 0.3.
pub(crate) async fn on_all(settings: ClientBuilder, server: &Running) -> Vec<Client> {
    let mut clients = on_bindings(settings.clone(), server).await;
    clients.push(settings.version("0.3").connect(server.url()).await.unwrap());
    clients
}

pub(crate) async fn task_of(
    client: &Client,
    request: impl Into<types::SendMessageRequest>,
) -> types::Task {
    soon(client.send(request))
        .await
        .unwrap()
        .into_task()
        .unwrap()
}

/// Begins a task without waiting for it.
pub(crate) async fn begin(client: &Client, text: &str) -> types::Task {
    task_of(
        client,
        types::SendMessageRequest::from(text).return_immediately(),
    )
    .await
}

#[track_caller]
pub(crate) fn reason<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Option<Reason> {
    Reason::of(&outcome.unwrap_err())
}

/// A chunk's text, or else the state that an event reports.
pub(crate) fn gist(event: &StreamResponse) -> String {
    match event {
        StreamResponse::Task(task) => format!("task:{}", task.text()),
        StreamResponse::Message(message) => format!("message:{}", message.text()),
        StreamResponse::ArtifactUpdate(update) => update.artifact.text(),
        _ => event.status().unwrap().state.as_str()["TASK_STATE_".len()..].to_owned(),
    }
}

pub(crate) async fn gists(
    events: impl futures_util::Stream<Item = Result<StreamResponse>>,
) -> Vec<String> {
    use futures_util::StreamExt;
    soon(events.map(|event| gist(&event.unwrap())).collect()).await
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work)
        .await
        .expect("it never happened")
}

/// An agent that appends each text that the test releases, and completes at `end`.
pub(crate) fn gated() -> (mpsc::Sender<&'static str>, impl Agent) {
    let (release, gate) = mpsc::channel(16);
    let gate = Arc::new(tokio::sync::Mutex::new(gate));
    let agent = async move |_: Message, task: Task| {
        let (mut gate, mut output) = (gate.lock().await, task.stream("output"));
        while let Some(text) = gate.recv().await.filter(|text| *text != "end") {
            output.push(text).await?;
        }
        Ok(Outcome::Completed)
    };
    (release, agent)
}

/// Reads a task until `holds`.
pub(crate) async fn until(
    client: &Client,
    id: &str,
    holds: impl Fn(&types::Task) -> bool,
) -> types::Task {
    soon(async {
        loop {
            match client.get_task(id).await.unwrap() {
                task if holds(&task) => return task,
                _ => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    })
    .await
}

/// A request as it is written, with no client of ours in between.
pub(crate) async fn raw(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, HeaderMap, Value) {
    let http = ClientOptions::new().build().unwrap();
    let request = http
        .request(method.parse().unwrap(), url)
        .body(body.to_owned());
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, *value)
    });
    let response = soon(http.send(request)).await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let body = response.bytes().await.unwrap();
    (
        status,
        headers,
        serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into()),
    )
}

pub(crate) const CURRENT: (&str, &str) = ("a2a-version", "1.0");

/// A JSON-RPC call with no socket, for tests on a paused clock.
pub(crate) async fn call(service: &HttpService, method: &str, params: Value) -> Value {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
    let request = http::Request::post("/")
        .header("host", "localhost")
        .header(CURRENT.0, CURRENT.1);
    let response = service
        .clone()
        .call(request.body(Body::from(body)).unwrap())
        .await
        .unwrap();
    let body = axum::body::to_bytes(axum::body::Body::new(response.into_body()), usize::MAX);
    serde_json::from_slice(&body.await.unwrap()).unwrap()
}

/// A server on a runtime of its own, which a test can end as a crash would.
pub(crate) struct Mortal {
    pub(crate) url: String,
    die: oneshot::Sender<()>,
    thread: std::thread::JoinHandle<()>,
}

impl Mortal {
    pub(crate) async fn start(server: impl Future<Output = Server> + Send + 'static) -> Self {
        let ((die, death), (started, url)) = (oneshot::channel(), oneshot::channel());
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            let running = runtime.block_on(async { start(server.await).await });
            started.send(running.url().to_owned()).unwrap();
            runtime.block_on(death).ok();
        });
        Self {
            url: url.await.unwrap(),
            die,
            thread,
        }
    }

    pub(crate) fn kill(self) {
        drop(self.die);
        self.thread.join().unwrap();
    }
}

/// A store in a SQLite file, as another process would open it.
pub(crate) fn sqlite(
    dir: &tempfile::TempDir,
    lease: Duration,
) -> impl Future<Output = Store> + Send + use<> {
    let url = format!("sqlite:{}", dir.path().join("tasks.db").display());
    async move { Store::builder().lease_term(lease).open(&url).await.unwrap() }
}

pub(crate) const SHORT_LEASE: Duration = Duration::from_millis(200);

/// A webhook on loopback, and the notifications that reach it.
pub(crate) async fn webhook() -> (
    types::TaskPushNotificationConfig,
    mpsc::Receiver<StreamResponse>,
) {
    let (listener, receiver) = (
        Listener::bind("127.0.0.1:0").await.unwrap(),
        PushReceiver::new("secret"),
    );
    let config = receiver.webhook(format!("http://{}/hook", listener.local_addr()));
    let (sender, events) = mpsc::channel(1024);
    let receive = async move |event| sender.send(event).await.map_err(|_| Error::cancelled());
    tokio::spawn(listener.serve(receiver.into_service(receive)));
    (config, events)
}

/// The notifications up to a task's end.
pub(crate) async fn pushed(events: &mut mpsc::Receiver<StreamResponse>) -> Vec<String> {
    let mut gists = Vec::new();
    loop {
        let event = soon(events.recv()).await.unwrap();
        gists.push(gist(&event));
        if event
            .status()
            .is_some_and(|status| status.state.is_terminal())
        {
            return gists;
        }
    }
}

pub(crate) fn local_push() -> Push {
    let quickly = Backoff::new(Duration::from_millis(5), Duration::from_millis(20));
    Push::new()
        .address_filter(AddressFilter::public().allow_loopback())
        .retries(quickly)
}
