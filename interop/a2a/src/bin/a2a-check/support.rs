//! A fixture agent as a child process, and a webhook that remembers.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tieline_a2a::http::Listener;
use tieline_a2a::types::{SendMessageRequest, StreamResponse, Task, TaskPushNotificationConfig};
use tieline_a2a::{Client, Error, PushReceiver, Result, TaskState};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

pub(crate) struct Fixture {
    pub(crate) child: Child,
    pub(crate) url: String,
}

impl Fixture {
    pub(crate) async fn start(address: &str, store: &str, lease_ms: u32) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?.with_file_name("a2a-fixture-agent"))
            .args([
                address,
                "--store",
                store,
                "--lease-ms",
                &lease_ms.to_string(),
            ])
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let url = lines
            .next_line()
            .await?
            .ok_or_else(|| Error::internal("the fixture did not start"))?;
        Ok(Self { child, url })
    }

    pub(crate) fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches('/')
    }

    pub(crate) fn pid(&self) -> String {
        self.child.id().expect("it is running").to_string()
    }
}

/// The last state that was pushed for each task.
#[derive(Clone)]
pub(crate) struct Inbox {
    pub(crate) webhook: TaskPushNotificationConfig,
    states: Arc<Mutex<HashMap<String, TaskState>>>,
}

impl Inbox {
    pub(crate) async fn open() -> Result<Self> {
        let (listener, receiver) = (Listener::bind(ANY_PORT).await?, PushReceiver::new("secret"));
        let inbox = Self {
            webhook: receiver.webhook(format!("http://{}/", listener.local_addr())),
            states: Arc::default(),
        };
        let states = inbox.states.clone();
        tokio::spawn(
            listener.serve(receiver.into_service(async move |event: StreamResponse| {
                let news = event.task_id().zip(event.status());
                states
                    .lock()
                    .unwrap()
                    .extend(news.map(|(id, status)| (id.to_owned(), status.state.clone())));
                Ok(())
            })),
        );
        Ok(inbox)
    }

    pub(crate) async fn hears(&self, task: &str, state: &TaskState) {
        soon(async {
            while self.states.lock().unwrap().get(task) != Some(state) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await;
    }
}

pub(crate) async fn task_of(
    client: &Client,
    request: impl Into<SendMessageRequest>,
) -> Result<Task> {
    client
        .send(request)
        .await?
        .into_task()
        .ok_or_else(|| Error::protocol("the answer is not a task"))
}

/// The text of the fixture's first `count` chunks.
pub(crate) fn chunks(count: usize) -> String {
    (0..count).map(|index| format!("{index} ")).collect()
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work)
        .await
        .expect("it never happened")
}
