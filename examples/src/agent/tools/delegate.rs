//! Handing work to other agents over A2A.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use tieline_a2a::{Client, Error, Following, Message, Result, TaskState};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};
use tracing::Instrument;

use super::{action, failure};
use crate::agent::core::{Action, Call, Detail, Effect, Event, Frontend};
use crate::agent::telemetry;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Delegate {
    agent: String,
    /// All that the agent needs to know: it does not see this conversation
    message: String,
    /// The task whose question this message answers
    task_id: Option<String>,
}

pub(super) struct Agents {
    known: Vec<Known>,
    /// Read-locked by each task that runs or is being cancelled.
    busy: Arc<RwLock<()>>,
}

struct Known {
    name: String,
    url: String,
    about: String,
}

impl Agents {
    /// Reads each agent's card, and gives the reasons why any could not be read.
    pub(super) async fn meet(agents: &[(String, String)]) -> (Self, Vec<String>) {
        let clients = join_all(agents.iter().map(|(_, url)| connect(url))).await;
        let (mut known, mut problems) = (Vec::new(), Vec::new());
        for ((name, url), client) in agents.iter().cloned().zip(clients) {
            let client = client
                .inspect_err(|error| problems.push(format!("The agent {name} is down: {error}")));
            let about = client
                .map(|client| client.card().description.clone())
                .unwrap_or_default();
            known.push(Known { name, url, about });
        }
        (
            Self {
                known,
                busy: Arc::default(),
            },
            problems,
        )
    }

    /// Lets cancels go out before the process ends.
    pub(super) async fn settle(&self) {
        _ = tokio::time::timeout(Duration::from_secs(5), self.busy.write()).await;
    }

    pub(super) fn description(&self) -> Option<String> {
        let list: Vec<_> = self
            .known
            .iter()
            .map(|agent| format!("{} ({:.500})", agent.name, agent.about))
            .collect();
        (!list.is_empty())
            .then(|| format!("Hands work to one of these agents: {}", list.join("; ")))
    }

    pub(super) fn delegate<'a>(
        &'a self,
        Delegate {
            agent,
            message,
            task_id,
        }: Delegate,
        call: &'a Call,
        frontend: &'a dyn Frontend,
    ) -> Result<Action<'a>> {
        let known = self.known.iter().find(|known| known.name == agent);
        let known = known.ok_or_else(|| {
            failure(format!(
                "there is no agent `{agent}`; the user can add one with --agent NAME=URL"
            ))
        })?;
        let preview = Some(Detail::Text(message.clone()));
        let work = async move {
            let client = connect(&known.url).await?;
            let client = telemetry::context().try_fold(client, |client, (name, value)| {
                client.with_header(&name, value)
            })?;
            let message = match task_id.filter(|id| !id.is_empty()) {
                Some(id) => client.get_task(&*id).await?.answer(message),
                None => Message::user(message),
            };
            let busy = Some(self.busy.clone().read_owned().await);
            // Spawned, so that a task whose id comes after a cancel is still cancelled.
            let starting = async move {
                let following = client.start(message).await?;
                Result::<_>::Ok(Remote {
                    client,
                    following,
                    busy,
                })
            };
            let mut remote = tokio::spawn(starting.in_current_span()).await??;
            let mut last = String::new();
            while let Some(update) = remote.following.next().await {
                match update? {
                    tieline_a2a::types::StreamResponse::Message(reply) => last = reply.text(),
                    update => {
                        if let Some(said) =
                            update.status().and_then(|status| status.message.as_ref())
                        {
                            frontend
                                .show(Event::Progress(call, Detail::Text(said.text())))
                                .await?;
                        }
                    }
                }
            }
            remote.busy = None;
            remote.following.task().map_or(Ok(last), outcome)
        };
        Ok(Action {
            preview,
            ..action(format!("Delegate to {agent}"), Effect::Other, work)
        })
    }
}

async fn connect(url: &str) -> Result<Client> {
    let connected = tokio::time::timeout(Duration::from_secs(10), Client::connect(url)).await;
    connected.map_err(|_| Error::timeout("its card did not come in 10 s"))?
}

fn outcome(task: &tieline_a2a::types::Task) -> Result<String> {
    let said = task
        .status
        .message
        .as_ref()
        .map(Message::text)
        .unwrap_or_default();
    match task.state() {
        TaskState::Completed => Ok(task.text()),
        TaskState::InputRequired => Ok(format!(
            "The agent asks: {said}\nTo answer, delegate again with task_id \"{}\".",
            task.id
        )),
        state => Err(failure(format!(
            "the task stopped in the state {state:?}: {said}"
        ))),
    }
}

/// Cancels the task if its turn is cancelled: in A2A, hanging up leaves it running.
struct Remote {
    client: Client,
    following: Following,
    /// Absent once the task has stopped.
    busy: Option<OwnedRwLockReadGuard<()>>,
}

impl Drop for Remote {
    fn drop(&mut self) {
        if let (Some(busy), Some(task)) = (self.busy.take(), self.following.task()) {
            let (client, id) = (self.client.clone(), task.id.clone());
            tokio::spawn(async move {
                if let Err(error) = client.cancel(&*id).await {
                    tracing::warn!(%error, "could not cancel a delegated task");
                }
                drop(busy);
            });
        }
    }
}
