//! Servers that share a store, die, restart and drain.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tieline_a2a::store::{self, Backend, Key, Memory, Write};
use tieline_a2a::types::SendMessageRequest;
use tieline_a2a::{Client, Message, Outcome, Server, Store, Task, TaskState};
use tokio::sync::Notify;

use crate::support::*;

const LONG_LEASE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn replicas_do_not_overwrite_each_other() {
    let (dir, stopped) = (tempfile::tempdir().unwrap(), Arc::new(Notify::new()));
    let stop = stopped.clone();
    let agent = async move |message: Message, task: Task| {
        task.artifact("said", message.text()).await?;
        if message.text() == "hold" {
            let answer = task.ask("go on?").await?;
            task.artifact("heard", answer.text()).await?;
            task.cancel_token().cancelled().await;
            stop.notify_one();
        }
        Ok(Outcome::input_required("more?"))
    };
    let replica = async || {
        start(Server::new(card(), agent.clone()).store(sqlite(&dir, LONG_LEASE).await)).await
    };
    let servers = (replica().await, replica().await);
    let (a, b) = (connect(&servers.0).await, connect(&servers.1).await);

    let task = task_of(&a, "1").await;
    task_of(&b, task.answer("2")).await;
    assert_eq!(task_of(&a, task.answer("3")).await.text(), "1\n2\n3");

    let held = task_of(&a, "hold").await;
    let watching = b.subscribe(&held.id).await.unwrap();
    b.send(SendMessageRequest::from(held.answer("yes")).return_immediately())
        .await
        .unwrap();
    until(&b, &held.id, |task| task.artifacts.len() == 2).await;
    b.cancel(&held.id).await.unwrap();
    assert_eq!(
        gists(watching).await,
        ["task:hold", "WORKING", "yes", "CANCELED"]
    );
    soon(stopped.notified()).await;
}

#[tokio::test]
async fn a_restart_fails_running_tasks_and_keeps_waiting_ones() {
    let agent = async |message: Message, task: Task| match &*message.text() {
        "ask in place" => task.ask("?").await.map(|_| Outcome::Completed),
        _ => script(message, task).await,
    };
    let (dir, (webhook, mut events)) = (tempfile::tempdir().unwrap(), webhook().await);
    let server = || {
        sqlite(&dir, SHORT_LEASE)
            .map(move |store| Server::new(card(), agent).store(store).push(local_push()))
    };
    let first = Mortal::start(server()).await;
    let client = Client::connect(&first.url).await.unwrap();
    let working = task_of(
        &client,
        SendMessageRequest::from("hold")
            .return_immediately()
            .push_to(webhook),
    )
    .await;
    let waiting = [
        task_of(&client, "ask").await,
        task_of(&client, "ask in place").await,
    ];
    first.kill();
    tokio::time::sleep(2 * SHORT_LEASE).await;

    let second = start(server().await).await;
    let client = connect(&second).await;
    let failed = soon(client.follow(&working.id).await.unwrap().finish())
        .await
        .unwrap();
    assert_eq!(failed.task().unwrap().state(), &TaskState::Failed);
    assert_eq!(
        failed.text(),
        "the server that was working on the task stopped"
    );
    assert_eq!(pushed(&mut events).await.last().unwrap(), "FAILED");
    for task in waiting {
        assert_eq!(task_of(&client, task.answer("yes")).await.text(), "yes");
    }
}

#[tokio::test]
async fn an_answer_that_a_dead_turn_never_heard_begins_a_new_one() {
    let agent = async |message: Message, task: Task| match &*message.text() {
        "go" => task.ask("?").await.map(|_| Outcome::Completed),
        _ => script(message, task).await,
    };
    let dir = tempfile::tempdir().unwrap();
    let server =
        |lease| sqlite(&dir, lease).map(move |store| Server::new(card(), agent).store(store));
    let first = Mortal::start(server(Duration::from_secs(3))).await;
    let asked = task_of(&Client::connect(&first.url).await.unwrap(), "go").await;
    first.kill();
    // The dead server's lease has not lapsed yet.
    let second = start(server(SHORT_LEASE).await).await;
    assert_eq!(
        task_of(&connect(&second).await, asked.answer("yes"))
            .await
            .text(),
        "yes"
    );
}

#[tokio::test]
async fn a_turn_that_is_safe_to_repeat_is_run_again_up_to_its_limit() {
    let agent = async |message: Message, task: Task| {
        task.artifact("run", format!("{}{}", message.text(), task.reruns()))
            .await?;
        std::future::pending().await
    };
    let dir = tempfile::tempdir().unwrap();
    let server = || {
        sqlite(&dir, SHORT_LEASE)
            .map(move |store| Server::new(card(), agent).store(store).reruns(1))
    };
    let mut id = None;
    for (output, state) in [
        ("a0", TaskState::Working),
        ("a0\na1", TaskState::Working),
        ("a0\na1", TaskState::Failed),
    ] {
        let server = Mortal::start(server()).await;
        let client = Client::connect(&server.url).await.unwrap();
        if id.is_none() {
            id = Some(begin(&client, "a").await.id);
        }
        until(&client, id.as_ref().unwrap(), |task| {
            task.text() == output && task.state() == &state
        })
        .await;
        server.kill();
    }
}

#[tokio::test]
async fn shutdown_waits_for_running_turns_and_their_callers() {
    let (release, agent) = gated();
    let server = start(Server::new(card(), agent)).await;
    let (client, service) = (connect(&server).await, server.service());
    let stream = client.stream("go").await.unwrap();
    let mut shutdown = Box::pin(server.shutdown());
    assert!((&mut shutdown).now_or_never().is_none());
    let refused = call(
        &service,
        "SendMessage",
        json!({ "message": Message::user("more") }),
    )
    .await;
    assert_eq!(refused["error"]["code"], -31000);

    release
        .send("1")
        .await
        .and(release.send("end").await)
        .unwrap();
    let (events, stopped) = tokio::join!(gists(stream), soon(shutdown));
    assert_eq!(events, ["task:", "1", "COMPLETED"]);
    stopped.unwrap();
}

#[tokio::test]
async fn what_outlasts_the_grace_is_handed_over_at_once() {
    let dir = tempfile::tempdir().unwrap();
    let first = server().store(sqlite(&dir, Duration::from_secs(3600)).await);
    let first = start(first.grace(Duration::ZERO)).await;
    let second = start(server().store(sqlite(&dir, SHORT_LEASE).await)).await;
    let client = connect(&first).await;
    let held = begin(&client, "hold").await;
    let parked = client
        .subscribe(&task_of(&client, "ask").await.id)
        .await
        .unwrap();
    let (events, stopped) = tokio::join!(gists(parked), soon(first.shutdown()));
    assert_eq!(events, ["task:Which one?"]);
    stopped.unwrap();
    until(&connect(&second).await, &held.id, |task| {
        task.state() == &TaskState::Failed
    })
    .await;
}

/// Memory that can be made unreachable.
struct Remote(Memory, Arc<AtomicBool>);

impl Remote {
    fn reach(&self) -> store::Result<&Memory> {
        match self.1.load(SeqCst) {
            true => Err(store::Error::Unavailable("postgres://secret".into())),
            false => Ok(&self.0),
        }
    }
}

#[tieline_a2a::async_trait]
impl Backend for Remote {
    fn attach(&self, hints: store::Hints) {
        self.0.attach(hints);
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn get(&self, key: &Key) -> store::Result<Option<store::Record>> {
        self.reach()?.get(key).await
    }

    async fn write(&self, write: &Write) -> store::Result<store::Written> {
        self.reach()?.write(write).await
    }

    async fn read(&self, key: &Key, after: u64) -> store::Result<store::Tail> {
        self.reach()?.read(key, after).await
    }

    async fn list(&self, query: &store::Query) -> store::Result<store::Page> {
        self.reach()?.list(query).await
    }

    async fn renew(&self, leases: &[(Key, u64)], term: Duration) -> store::Result<Vec<bool>> {
        self.reach()?.renew(leases, term).await
    }

    async fn due(&self, kind: &str, limit: usize) -> store::Result<Vec<store::Record>> {
        self.reach()?.due(kind, limit).await
    }
}

#[tokio::test]
async fn while_the_store_is_away_nothing_is_acknowledged_and_then_work_goes_on() {
    let (away, (release, agent)) = (Arc::new(AtomicBool::new(false)), gated());
    let store = Store::builder()
        .lease_term(SHORT_LEASE)
        .build(Remote(Memory::new(), away.clone()));
    let server = start(Server::new(card(), agent).store(store)).await;
    let mut stream = connect(&server).await.stream("go").await.unwrap();
    let id = stream
        .next()
        .await
        .unwrap()
        .unwrap()
        .task_id()
        .unwrap()
        .to_owned();

    away.store(true, SeqCst);
    release
        .send("1")
        .await
        .and(release.send("end").await)
        .unwrap();
    for client in on_all(Client::builder(), &server).await {
        for error in [
            client.send("more").await.unwrap_err(),
            client.cancel(&id).await.unwrap_err(),
        ] {
            assert!(
                error.is_retryable() && !error.message().contains("secret"),
                "{error}"
            );
        }
    }
    assert!(
        tokio::time::timeout(2 * SHORT_LEASE, stream.next())
            .await
            .is_err()
    );
    away.store(false, SeqCst);
    assert_eq!(gists(stream).await, ["1", "COMPLETED"]);
}

/// Every release must read what the first one stored.
#[tokio::test]
async fn stored_format_1_is_read() {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/stored-v1.json")).unwrap();
    let (store, (webhook, mut events)) = (Store::memory(), webhook().await);
    for record in fixture["records"].as_array().unwrap() {
        let text = |name: &str| record[name].as_str().unwrap();
        let value = record["value"]
            .to_string()
            .replace("http://webhook.invalid/", &webhook.url);
        let log = record["log"]
            .as_array()
            .unwrap()
            .iter()
            .map(Value::to_string);
        let write = Write::create(Key::new(text("kind"), "", text("id")))
            .group(text("group"))
            .rank(1);
        let write = write.value(value).events(log.collect());
        let is_webhook = text("kind") == "a2a.webhook";
        store
            .write(if is_webhook {
                write.due_in(Duration::ZERO)
            } else {
                write
            })
            .await
            .unwrap();
    }
    let server = start(server().store(store).push(local_push())).await;
    let client = connect(&server).await;
    let task = client.get_task("task-1").await.unwrap();
    assert_eq!(json!(task), fixture["task"]);
    client.send(task.answer("yes")).await.unwrap();
    assert_eq!(
        pushed(&mut events).await,
        ["INPUT_REQUIRED", "WORKING", "yes", "COMPLETED"]
    );
}
