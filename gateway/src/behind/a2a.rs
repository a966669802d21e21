//! An A2A agent: a context for each conversation, and a task for each turn.

use std::collections::HashMap;

use async_trait::async_trait;
use serde_json::json;
use tieline_a2a::types::{StreamResponse, Task};
use tieline_a2a::{Artifact, Client, Following, Message, Part, Reason, TaskState};
use tieline_mcp::Content;
use tieline_mcp::types::{ElicitParams, ElicitResult, FieldKind, FormField, FormSchema};

use crate::agent::{Behind, End, Fault, Memory, Turn};
use crate::job::{Outlet, Speech, Step};
use crate::{Result, question};

const FIELD: &str = "answer";

pub(crate) struct Remote(pub(crate) Client);

/// Cancels a task that is let go of while it runs.
struct Running {
    client: Client,
    task_id: Option<String>,
}

impl Drop for Running {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) =
            (self.task_id.take(), tokio::runtime::Handle::try_current())
        {
            let client = self.client.clone();
            runtime.spawn(async move { drop(client.cancel(id.as_str()).await) });
        }
    }
}

/// Passes on each part of a task's artifacts once, however often snapshots repeat them.
struct Reader<'a> {
    speech: Speech<'a>,
    /// How many parts of each artifact have been passed on.
    seen: HashMap<String, usize>,
}

impl Reader<'_> {
    async fn say(&mut self, id: &str, parts: impl IntoIterator<Item = Part>) {
        for part in parts {
            self.speech.say(id, part.into()).await;
        }
    }

    async fn artifact(
        &mut self,
        Artifact {
            artifact_id, parts, ..
        }: Artifact,
        is_whole: bool,
    ) {
        let seen = self.seen.entry(artifact_id.clone()).or_default();
        let skipped = if is_whole { *seen } else { 0 };
        *seen += parts.len().saturating_sub(skipped);
        self.say(&artifact_id, parts.into_iter().skip(skipped))
            .await;
    }

    async fn read(&mut self, event: StreamResponse, outlet: &Outlet) {
        let working = event.status().filter(|status| !status.state.is_stopped());
        if let Some(report) = working.and_then(|status| status.message.as_ref()) {
            outlet.send(Step::Status(report.text())).await;
        }
        match event {
            StreamResponse::Message(reply) => self.say(&reply.message_id, reply.parts).await,
            StreamResponse::Task(task) => {
                for artifact in task.artifacts {
                    self.artifact(artifact, true).await;
                }
            }
            StreamResponse::ArtifactUpdate(update) => {
                if !update.append {
                    self.seen.remove(&update.artifact.artifact_id);
                    self.speech.pause();
                }
                self.artifact(update.artifact, false).await;
            }
            _ => {}
        }
    }
}

#[async_trait]
impl Behind for Remote {
    async fn run(&self, turn: Turn, memory: &mut Memory, outlet: &Outlet) -> Result<End> {
        let mut traced = turn.trace.0.into_iter();
        let client = traced.try_fold(self.0.clone(), |client, (name, value)| {
            client.with_header(name, value)
        })?;
        let kept = memory.load().await?.unwrap_or_default();
        let mut reader = Reader {
            speech: Speech::new(outlet),
            seen: HashMap::new(),
        };
        let mut message =
            Message::user(turn.content.into_iter().map(Part::from).collect::<Vec<_>>());
        message.context_id = kept.id;
        if let Some(task) = waiting(&client, kept.waiting).await? {
            reader.seen = task
                .artifacts
                .iter()
                .map(|it| (it.artifact_id.clone(), it.parts.len()))
                .collect();
            message.task_id = Some(task.id);
        }
        let mut context = message.context_id.clone();
        loop {
            let (mut following, mut running) = send(&client, message).await?;
            while let Some(event) = following.next().await.transpose()? {
                let named = match &event {
                    StreamResponse::Message(reply) => reply.context_id.as_ref(),
                    _ => following.task().map(|task| &task.context_id),
                };
                if context.is_none() {
                    context = named.filter(|id| !id.is_empty()).cloned();
                }
                reader.read(event, outlet).await;
            }
            let Some(task) = following.task() else {
                memory.save(context.as_deref(), None).await?;
                return Ok(End::Done);
            };
            let waits = task.state().is_interrupted();
            running.task_id.take_if(|_| !waits);
            memory
                .save(context.as_deref(), waits.then_some(&task.id))
                .await?;
            let word = task.status.message.clone().unwrap_or_default();
            let failed = |fault, otherwise: &str| {
                End::Failed(
                    fault,
                    Some(word.text())
                        .filter(|text| !text.is_empty())
                        .unwrap_or(otherwise.into()),
                )
            };
            match task.state() {
                TaskState::Completed => {
                    reader.say(&word.message_id, word.parts).await;
                    return Ok(End::Done);
                }
                TaskState::Canceled => return Ok(End::Cancelled),
                TaskState::Rejected => return Ok(failed(Fault::Refused, "The agent refused.")),
                _ if !waits => return Ok(failed(Fault::Other, "The agent failed.")),
                _ => {}
            }
            // Credentials do not belong in a form.
            let for_credentials = *task.state() == TaskState::AuthRequired;
            let answer = if for_credentials {
                None
            } else {
                ask(&word, outlet).await
            };
            match answer {
                Some(Some(answer)) => message = task.answer(answer),
                Some(None) => return Ok(End::Cancelled),
                None => {
                    running.task_id = None;
                    let is_form = question::read(&word).is_some();
                    let parts = word
                        .parts
                        .into_iter()
                        .filter(|part| !is_form || part.as_data().is_none());
                    return Ok(End::Waiting {
                        question: parts.map(Content::from).collect(),
                        for_credentials,
                    });
                }
            }
            running.task_id = None;
        }
    }

    fn meaning(&self, code: i64) -> Option<Fault> {
        let reasons = [
            (Reason::TaskNotFound, Fault::NotFound),
            (Reason::ContentTypeNotSupported, Fault::Invalid),
            (Reason::UnsupportedOperation, Fault::Refused),
        ];
        reasons
            .into_iter()
            .find(|(reason, _)| reason.code() == code)
            .map(|(_, fault)| fault)
    }
}

/// The task that the last turn left waiting, if it still does.
async fn waiting(client: &Client, id: Option<String>) -> Result<Option<Task>> {
    let Some(id) = id else { return Ok(None) };
    match client.get_task(id.as_str()).await {
        Err(error) if Reason::of(&error) == Some(Reason::TaskNotFound) => Ok(None),
        task => Ok(Some(task?).filter(|task| task.state().is_interrupted())),
    }
}

/// A task of its own, so that a caller who leaves before the agent has named its task still cancels it.
async fn send(client: &Client, message: Message) -> Result<(Following, Running)> {
    let mut running = Running {
        client: client.clone(),
        task_id: message.task_id.clone(),
    };
    let sending = async move {
        let following = running.client.start(message).await?;
        running.task_id = following.task().map(|task| task.id.clone());
        Ok((following, running))
    };
    tokio::spawn(sending).await?
}

/// `None` if the caller cannot be asked, and `Some(None)` if they decline to go on.
async fn ask(word: &Message, outlet: &Outlet) -> Option<Option<Part>> {
    if let Some(form) = question::read(word) {
        return outlet
            .ask(form)
            .await
            .await
            .ok()
            .map(|answer| Some(Part::data(answer)));
    }
    let text = word
        .parts
        .iter()
        .cloned()
        .map(Content::from)
        .collect::<Vec<_>>();
    let form = FormSchema::default()
        .required_field(FIELD, FormField::new(FieldKind::String).title("Answer"));
    let answer = outlet
        .ask(ElicitParams::form(Content::join_text(&text), form))
        .await
        .await
        .ok()?;
    let answer: ElicitResult = serde_json::from_value(answer).ok()?;
    let values = json!(answer.content.as_ref().filter(|_| answer.is_accepted()));
    Some(values[FIELD].as_str().map(Part::text))
}
