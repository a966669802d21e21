use std::time::Duration;

use tieline_a2a::types::{self, StreamResponse};
use tieline_a2a::{
    Agent, AgentCard, Binding, Client, ClientBuilder, Error, Message, Outcome, Reason, Result,
    Running, Server, Task,
};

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
