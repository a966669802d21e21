//! Callers note all that a server acknowledges while it is killed again and again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::TryStreamExt;
use tieline_a2a::types::{ListTasksRequest, SendMessageRequest, StreamResponse, Task};
use tieline_a2a::{Binding, Client, ErrorKind, Result, TaskState};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::{ANY_PORT, Fixture, Inbox, soon, task_of};

const CALLERS: usize = 9;
const LEASE_MS: u32 = 500;

/// What callers were told about one task.
#[derive(Default)]
struct Told {
    events: usize,
    text: String,
    state: TaskState,
    has_webhook: bool,
}

#[derive(Clone)]
struct Ledger {
    told: Arc<Mutex<HashMap<String, Told>>>,
    inbox: Inbox,
}

pub(crate) async fn check(store: &str, kills: u32, seed: u64) -> Result<()> {
    let mut rng = Rng::with_seed(seed);
    let ledger = Ledger {
        told: Arc::default(),
        inbox: Inbox::open().await?,
    };
    let mut server = Fixture::start(ANY_PORT, store, LEASE_MS).await?;
    let mut clients = Vec::new();
    for binding in Binding::ALL {
        clients.push(
            Client::builder()
                .binding(binding)
                .connect(&server.url)
                .await?,
        );
    }
    for _ in 0..kills {
        let mut callers = JoinSet::new();
        for client in clients.iter().cycle().take(CALLERS) {
            callers.spawn(
                ledger
                    .clone()
                    .call_until_refused(client.clone(), rng.fork()),
            );
        }
        sleep(Duration::from_millis(rng.u64(..800))).await;
        server.child.kill().await?;
        callers.join_all().await;
        server = Fixture::start(server.address(), store, LEASE_MS).await?;
    }
    ledger.audit(&clients[0], kills).await
}

impl Ledger {
    async fn call_until_refused(self, client: Client, mut rng: Rng) {
        let error = loop {
            if let Err(error) = self.call(&client, &mut rng).await {
                break error;
            }
        };
        assert_ne!(error.kind(), ErrorKind::Protocol, "{error}");
    }

    async fn call(&self, client: &Client, rng: &mut Rng) -> Result<()> {
        let chunks = format!("chunks {} {}", rng.u32(1..40), rng.u32(..4));
        let has_webhook = rng.u8(..4) == 0;
        let request = |text: &str| match has_webhook {
            true => SendMessageRequest::from(text).push_to(self.inbox.webhook.clone()),
            false => text.into(),
        };
        let note = |task: Task| {
            self.note(&task.clone().into(), has_webhook);
            task
        };
        match rng.u8(..5) {
            0 => drop(note(task_of(client, request(&chunks)).await?)),
            1 => {
                let asked = note(task_of(client, request("ask")).await?);
                if rng.bool() {
                    self.told
                        .lock()
                        .unwrap()
                        .entry(asked.id.clone())
                        .or_default()
                        .state = TaskState::Working;
                    note(task_of(client, asked.answer(chunks)).await?);
                }
            }
            2 => {
                let held =
                    note(task_of(client, request("sleep 600000").return_immediately()).await?);
                note(client.cancel(&held.id).await?);
            }
            _ => {
                let mut events = client.stream(request(&chunks)).await?;
                while let Some(event) = events.try_next().await? {
                    self.note(&event, has_webhook);
                }
            }
        }
        Ok(())
    }

    fn note(&self, event: &StreamResponse, has_webhook: bool) {
        let mut all = self.told.lock().unwrap();
        let told = all
            .entry(event.task_id().expect("an event of a task").to_owned())
            .or_default();
        (told.events, told.has_webhook) = (told.events + 1, has_webhook);
        match event {
            StreamResponse::Task(task) => told.text = output(task),
            StreamResponse::ArtifactUpdate(update) => told.text += &update.artifact.text(),
            _ => {}
        }
        if let Some(status) = event.status() {
            told.state = status.state.clone();
        }
    }

    async fn audit(self, client: &Client, kills: u32) -> Result<()> {
        let working = ListTasksRequest::new().status(TaskState::Working);
        soon(async {
            while client.list_tasks(working.clone()).await?.total_size > 0 {
                sleep(Duration::from_millis(100)).await;
            }
            Result::<()>::Ok(())
        })
        .await?;
        let told = std::mem::take(&mut *self.told.lock().unwrap());
        let (mut failed, mut answered, mut pushed) = (0, 0, 0);
        for (id, told) in &told {
            let mut task = client.get_task(id).await?;
            assert!(
                output(&task).starts_with(&told.text),
                "task {id} lost output"
            );
            assert!(
                !told.state.is_stopped() || task.state() == &told.state,
                "task {id} changed its state"
            );
            if task.state() == &TaskState::InputRequired {
                task = task_of(client, task.answer("yes")).await?;
                assert_eq!(task.state(), &TaskState::Completed);
                answered += 1;
            }
            assert!(task.state().is_terminal(), "task {id} is stranded");
            if task.state() == &TaskState::Failed {
                assert!(
                    task.status.message.is_some(),
                    "task {id} failed without a reason"
                );
                failed += 1;
            }
            if told.has_webhook {
                self.inbox.hears(id, task.state()).await;
                pushed += 1;
            }
        }
        let (tasks, events) = (
            told.len(),
            told.values().map(|told| told.events).sum::<usize>(),
        );
        assert!(failed > 0, "no kill met a running task");
        println!("ok: {kills} kills; {events} acknowledged events of {tasks} tasks are all there");
        println!(
            "    {failed} tasks failed with their server, {answered} were answered afterwards"
        );
        println!("    all {pushed} webhooks heard their task's end");
        Ok(())
    }
}

fn output(task: &Task) -> String {
    task.artifacts
        .iter()
        .map(|artifact| artifact.text())
        .collect()
}
