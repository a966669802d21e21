//! The REST API of the Agent Communication Protocol, as one more binding.
//!
//! A run is a task, a session is a context, and each output message is an artifact.

mod events;
mod wire;

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tieline_http::http::{Method, StatusCode};
use tieline_http::{Event, Request, Response, response};
use tieline_jsonrpc::{Payload, code};

use self::events::Narrator;
use self::wire::{Create, Mode, Resume};
use super::engine::Call;
use super::front::{Front, advise, expect_json, read_body};
use super::stored::Ids;
use crate::binding::to_json;
use crate::error::{Class, invalid};
use crate::types::{
    self, AgentCard, CancelTaskRequest, GetTaskRequest, ListTasksRequest, ListTasksResponse,
    Operation, SendMessageRequest, SendMessageResponse,
};
use crate::{Error, Reason, Result};

/// The agent as this protocol sees it.
pub(super) struct Manifest {
    /// A DNS label.
    name: Arc<str>,
    document: Value,
    /// Where the messages of a session's history are read.
    resources: String,
}

impl Manifest {
    pub(super) fn new(card: &AgentCard, url: &str) -> Self {
        let words = card
            .name
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let mut label = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        label.truncate(63);
        let name = Some(label.trim_end_matches('-'))
            .filter(|it| !it.is_empty())
            .unwrap_or("agent");
        let skills = card
            .skills
            .iter()
            .map(|it| json!({ "name": it.name, "description": it.description }));
        let inputs = card.skills.iter().flat_map(|it| &it.input_modes);
        let outputs = card.skills.iter().flat_map(|it| &it.output_modes);
        let document = json!({
            "name": name,
            "description": card.description,
            "input_content_types": card.default_input_modes.iter().chain(inputs).collect::<Vec<_>>(),
            "output_content_types": card.default_output_modes.iter().chain(outputs).collect::<Vec<_>>(),
            "metadata": { "capabilities": skills.collect::<Value>() },
        });
        Self {
            name: name.into(),
            document,
            resources: format!("{}/resources/", url.trim_end_matches('/')),
        }
    }

    /// Whether a path is one of this protocol's.
    pub(super) fn covers(path: &str) -> bool {
        let first = path.split('/').nth(1).unwrap_or_default();
        matches!(first, "ping" | "agents" | "runs" | "sessions" | "resources")
    }
}

struct Exchange<'a> {
    front: &'a Front,
    manifest: &'a Manifest,
    request: &'a Request,
    call: &'a Arc<Call>,
}

impl Front {
    pub(super) async fn serve_communication(
        &self,
        manifest: &Manifest,
        path: &str,
        request: &Request,
        call: &Arc<Call>,
    ) -> Response {
        let exchange = Exchange {
            front: self,
            manifest,
            request,
            call,
        };
        exchange.route(path).await.unwrap_or_else(|error| {
            let code = error.code();
            let status = match (Reason::with_code(code), Class::of(code).http) {
                (Some(Reason::TaskNotCancelable | Reason::UnsupportedOperation), _) => {
                    StatusCode::FORBIDDEN
                }
                (_, 404 | 501) => StatusCode::NOT_FOUND,
                (_, 400) => StatusCode::UNPROCESSABLE_ENTITY,
                _ => StatusCode::INTERNAL_SERVER_ERROR,
            };
            let mut response = response::json(status, to_json(&wire::error(error)));
            advise(code, request, &mut response);
            response
        })
    }
}

fn missing(what: &str) -> Error {
    Error::new(code::METHOD_NOT_FOUND, format!("there is no such {what}"))
}

impl Exchange<'_> {
    async fn route(&self, path: &str) -> Result<Response> {
        let segments: Vec<_> = path.trim_matches('/').splitn(4, '/').collect();
        let Manifest { name, document, .. } = self.manifest;
        let body = match (self.request.method(), &segments[..]) {
            (&Method::POST, ["runs"]) => return self.create(self.read()?).await,
            (&Method::POST, ["runs", id]) => return self.resume(id, self.read()?).await,
            (&Method::POST, ["runs", id, "cancel"]) => {
                let task = self
                    .perform(Operation::CancelTask, CancelTaskRequest::new(*id))
                    .await?;
                return Ok(self.answer(StatusCode::ACCEPTED, &task));
            }
            (&Method::GET, ["runs", id]) => wire::run(name, &self.task(id).await?),
            (&Method::GET, ["runs", id, "events"]) => json!({ "events": self.events(id).await? }),
            (&Method::GET, ["sessions", id]) => {
                json!({ "id": id, "history": self.history(id).await? })
            }
            (&Method::GET, ["resources", id]) => self.resource(id).await?,
            (&Method::GET, ["ping"]) => json!({}),
            (&Method::GET, ["agents"]) => json!({ "agents": [document] }),
            (&Method::GET, ["agents", wanted]) if **wanted == **name => document.clone(),
            (&Method::GET, ["agents", _]) => return Err(missing("agent")),
            _ => return Err(missing("route")),
        };
        Ok(response::json(StatusCode::OK, to_json(&body)))
    }

    fn read<T: DeserializeOwned>(&self) -> Result<T> {
        expect_json(self.request).and_then(|()| read_body(self.request.body()))
    }

    async fn perform<R>(
        &self,
        operation: Operation,
        params: impl serde::Serialize + Send + Sync + 'static,
    ) -> Result<R>
    where
        R: DeserializeOwned + 'static,
    {
        Ok(self
            .front
            .perform(operation, Payload::new(params), self.call)
            .await?
            .decode()?)
    }

    async fn task(&self, id: &str) -> Result<types::Task> {
        self.perform(Operation::GetTask, GetTaskRequest::new(id))
            .await
    }

    fn answer(&self, status: StatusCode, task: &types::Task) -> Response {
        let mut response = response::json(status, to_json(&wire::run(&self.manifest.name, task)));
        response
            .headers_mut()
            .extend(task.id.parse().map(|id| (RUN_ID, id)));
        response
    }

    async fn create(&self, run: Create) -> Result<Response> {
        if run.agent_name != *self.manifest.name {
            return Err(missing("agent"));
        }
        let mut session_id = run.session_id;
        if let Some(session) = run.session {
            if *session_id.get_or_insert_with(|| session.id.clone()) != session.id {
                return Err(invalid("session.id", "differs from `session_id`"));
            } else if !session
                .history
                .iter()
                .all(|url| url.starts_with(&self.manifest.resources))
            {
                return Err(invalid(
                    "session.history",
                    "is held by another server, and this one fetches no URLs",
                ));
            }
        }
        if session_id.as_deref().is_some_and(|id| !wire::is_uuid(id)) {
            return Err(invalid("session_id", "must be a UUID"));
        }
        let mut message = wire::join("input", run.input)?;
        message.context_id = session_id;
        self.send(message, run.mode).await
    }

    async fn resume(&self, id: &str, resume: Resume) -> Result<Response> {
        let message = wire::join("await_resume.message", vec![resume.await_resume.message])?;
        self.send(message.task_id(id), resume.mode).await
    }

    async fn send(&self, message: types::Message, mode: Mode) -> Result<Response> {
        let mut narrator = Narrator::new(self.manifest.name.clone(), message.task_id.is_none());
        let request = SendMessageRequest::new(message);
        let (request, status) = match mode {
            Mode::Sync => (request, StatusCode::OK),
            Mode::Async => (request.return_immediately(), StatusCode::ACCEPTED),
            Mode::Stream => {
                let first = self
                    .front
                    .perform(
                        Operation::SendStreamingMessage,
                        Payload::new(request),
                        self.call,
                    )
                    .await?;
                let updates = self.front.events(first, self.call, self.request);
                let events = updates.flat_map(move |update| stream::iter(narrator.tell(update)));
                return Ok(self
                    .request
                    .events(events.map(|event| Event::new(to_json(&event)))));
            }
        };
        let answer: SendMessageResponse = self.perform(Operation::SendMessage, request).await?;
        Ok(self.answer(status, answer.task().ok_or_else(|| missing("run"))?))
    }

    async fn events(&self, id: &str) -> Result<Vec<Value>> {
        // No operation reads a log, so middleware decides on this as on reading the task.
        let ids = Ids::of(&self.task(id).await?);
        let engine = &self.front.engine;
        let record = engine
            .tasks
            .record(&engine.key(None, self.call, ("run_id", id))?)
            .await?;
        let (mut narrator, mut events) =
            (Narrator::new(self.manifest.name.clone(), true), Vec::new());
        let tell = |entry: super::stored::Entry| {
            events.extend(narrator.tell(Ok(entry.into_replayed(&ids, events.is_empty()))))
        };
        engine.tasks.replay(&record, true, tell).await?;
        Ok(events)
    }

    /// The URLs of a session's messages, oldest first.
    async fn history(&self, id: &str) -> Result<Vec<String>> {
        let mut request = ListTasksRequest::new()
            .context_id(id)
            .history_length(i32::MAX)
            .include_artifacts(true);
        let mut urls = Vec::new();
        loop {
            let page: ListTasksResponse =
                self.perform(Operation::ListTasks, request.clone()).await?;
            for task in &page.tasks {
                let places = wire::transcript(&self.manifest.name, task)
                    .into_iter()
                    .rev();
                urls.extend(
                    places.map(|(place, _)| {
                        format!("{}{}.{place}", self.manifest.resources, task.id)
                    }),
                );
            }
            if page.next_page_token.is_empty() {
                break;
            }
            request.page_token = Some(page.next_page_token);
        }
        urls.reverse();
        Some(urls)
            .filter(|urls| !urls.is_empty())
            .ok_or_else(|| missing("session"))
    }

    async fn resource(&self, id: &str) -> Result<Value> {
        let (run, wanted) = id.split_once('.').ok_or_else(|| missing("resource"))?;
        let mut messages =
            wire::transcript(&self.manifest.name, &self.task(run).await?).into_iter();
        messages
            .find_map(|(place, message)| (place == wanted).then_some(message))
            .ok_or_else(|| missing("resource"))
    }
}

const RUN_ID: tieline_http::http::HeaderName =
    tieline_http::http::HeaderName::from_static("run-id");
