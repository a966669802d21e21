//! Calling an agent, on whichever binding its card offers.

mod builder;
mod follow;
#[cfg(feature = "grpc")]
mod grpc;
mod link;
mod reach;
mod rest;
mod rpc;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tieline_http::Secret;
use tieline_http::http::{HeaderMap, HeaderName, HeaderValue};

pub use builder::ClientBuilder;
pub use follow::Following;

use self::builder::Source;
use self::link::{Link, Params, Wire};
use crate::binding::EXTENSIONS_HEADER;
use crate::error::internal;
use crate::types::*;
use crate::{Error, Result};

/// An agent, reached through one interface of its card. Clones are cheap.
///
/// Dropping a call or a stream leaves its task running; [`cancel`](Self::cancel) ends it.
#[derive(Clone)]
pub struct Client {
    link: Arc<Link>,
    source: Arc<Source>,
    headers: HeaderMap,
}

impl Client {
    /// Reads the card of the agent at `url`, and picks the first interface that it can use.
    /// The URL is the agent's base, or that of the card itself.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url).await
    }

    /// Begins a client with credentials or other settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// The agent's card.
    pub fn card(&self) -> &AgentCard {
        &self.source.card
    }

    /// The interface of the card that is in use.
    pub fn interface(&self) -> &AgentInterface {
        &self.link.interface
    }

    /// A client that also sends this header, such as one call's `traceparent`.
    pub fn with_header(&self, name: &str, value: impl Into<Secret>) -> Result<Self> {
        let forbidden = || internal("a header holds a character that HTTP forbids");
        let name = HeaderName::try_from(name).map_err(|_| forbidden())?;
        let mut value = HeaderValue::from_str(value.into().expose()).map_err(|_| forbidden())?;
        value.set_sensitive(true);
        let mut client = self.clone();
        client.headers.insert(name, value);
        Ok(client)
    }

    /// A client that also asks for an extension, which the card must declare.
    pub fn with_extension(&self, uri: &str) -> Result<Self> {
        self.card()
            .find_extension(uri)
            .ok_or_else(|| Error::unsupported(uri))?;
        let name = if self.link.legacy {
            crate::legacy::EXTENSIONS_HEADER
        } else {
            EXTENSIONS_HEADER
        };
        match self.headers.get(name).and_then(|asked| asked.to_str().ok()) {
            Some(asked) if asked.split(',').any(|it| it == uri) => Ok(self.clone()),
            Some(asked) => self.with_header(name, format!("{asked},{uri}")),
            None => self.with_header(name, uri),
        }
    }

    /// Sends a message and follows its task until that ends or asks for something,
    /// through dropped connections and restarts. See [`start`](Self::start).
    pub async fn run(&self, request: impl Into<SendMessageRequest>) -> Result<SendMessageResponse> {
        self.start(request).await?.finish().await
    }

    /// `SendMessage`: waits on one connection until the task stops, unless the request says otherwise.
    pub async fn send(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse> {
        self.one(Operation::SendMessage, self.check(request.into())?)
            .await
    }

    /// `SendStreamingMessage`: the events as one connection brings them.
    pub async fn stream(&self, request: impl Into<SendMessageRequest>) -> Result<Updates> {
        self.many(Operation::SendStreamingMessage, self.check(request.into())?)
            .await
    }

    /// `SubscribeToTask`: a snapshot of a task that has not ended, and then its events.
    pub async fn subscribe(&self, task: impl Into<SubscribeToTaskRequest>) -> Result<Updates> {
        self.many(Operation::SubscribeToTask, task.into()).await
    }

    /// `GetTask`.
    pub async fn get_task(&self, task: impl Into<GetTaskRequest>) -> Result<Task> {
        self.one(Operation::GetTask, task.into())
            .await
            .and_then(identified)
    }

    /// `CancelTask`.
    pub async fn cancel(&self, task: impl Into<CancelTaskRequest>) -> Result<Task> {
        self.one(Operation::CancelTask, task.into())
            .await
            .and_then(identified)
    }

    /// `ListTasks`: one page.
    pub async fn list_tasks(&self, request: ListTasksRequest) -> Result<ListTasksResponse> {
        self.one(Operation::ListTasks, request).await
    }

    /// The tasks of every page, from the one that `request` names.
    pub fn tasks(&self, request: ListTasksRequest) -> BoxStream<'static, Result<Task>> {
        let pages = stream::try_unfold(Some((self.clone(), request)), |next| async move {
            let Some((client, request)) = next else {
                return Ok(None);
            };
            let page = client.list_tasks(request.clone()).await?;
            let token = Some(page.next_page_token).filter(|token| !token.is_empty());
            if token.is_some() && token == request.page_token {
                return Err(Error::protocol("the agent gave the same page token twice"));
            }
            let next = token.map(|token| (client, request.page_token(token)));
            Ok(Some((stream::iter(page.tasks).map(Ok), next)))
        });
        pages.try_flatten().boxed()
    }

    /// `CreateTaskPushNotificationConfig`.
    pub async fn create_webhook(
        &self,
        task_id: &str,
        webhook: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig> {
        self.one(Operation::CreatePushConfig, webhook.task_id(task_id))
            .await
    }

    /// `GetTaskPushNotificationConfig`.
    pub async fn get_webhook(&self, task_id: &str, id: &str) -> Result<TaskPushNotificationConfig> {
        self.one(
            Operation::GetPushConfig,
            TaskPushNotificationConfigRequest::new(task_id, id),
        )
        .await
    }

    /// `ListTaskPushNotificationConfigs`: one page. A task's id converts into the request.
    pub async fn list_webhooks(
        &self,
        request: impl Into<ListTaskPushNotificationConfigsRequest>,
    ) -> Result<ListTaskPushNotificationConfigsResponse> {
        self.one(Operation::ListPushConfigs, request.into()).await
    }

    /// `DeleteTaskPushNotificationConfig`.
    pub async fn delete_webhook(&self, task_id: &str, id: &str) -> Result<()> {
        let request = TaskPushNotificationConfigRequest::new(task_id, id);
        self.one(Operation::DeletePushConfig, request)
            .await
            .map(|_: Empty| ())
    }

    /// `GetExtendedAgentCard`. It is verified as the public card was.
    pub async fn extended_card(&self) -> Result<AgentCard> {
        let card = self
            .one(
                Operation::GetExtendedCard,
                GetExtendedAgentCardRequest::new(),
            )
            .await?;
        self.source.settings.verify(&card).map(|()| card)
    }

    /// Calls any JSON-RPC method, such as an extension's, with no check and no translation.
    pub async fn call<R>(&self, method: &str, params: impl Serialize) -> Result<R>
    where
        R: DeserializeOwned + Send + 'static,
    {
        if self.link.binding != Binding::JsonRpc {
            return Err(internal("raw calls need a client on the JSON-RPC binding"));
        }
        let answers = self.link.rpc(method, &params, false, &self.headers);
        self.link
            .timed(async { link::first(answers.await?).await })
            .await
    }

    fn check(&self, request: SendMessageRequest) -> Result<SendMessageRequest> {
        if request
            .configuration
            .task_push_notification_config
            .is_some()
        {
            self.permit(Operation::CreatePushConfig)?;
        }
        Ok(request)
    }

    fn permit(&self, operation: Operation) -> Result<()> {
        match self.card().capabilities.lacks(operation) {
            Some(capability) => Err(Error::unsupported(capability)),
            None => Ok(()),
        }
    }

    async fn one<R: Wire>(&self, operation: Operation, params: impl Params) -> Result<R> {
        self.permit(operation)?;
        let answers = self.link.open(operation, params, &self.headers);
        let answer = async { link::first(answers.await?).await };
        match operation {
            // An agent's work takes as long as it takes.
            Operation::SendMessage => answer.await,
            _ => self.link.timed(answer).await,
        }
        .map_err(link::advise)
    }

    /// Waits for the first event, so that a refusal is this call's error on every binding.
    async fn many(&self, operation: Operation, params: impl Params) -> Result<Updates> {
        self.permit(operation)?;
        let opened = async {
            let mut events = self.link.open(operation, params, &self.headers).await?;
            let first = link::first(&mut events).await?;
            Ok(Updates(stream::iter([Ok(first)]).chain(events).boxed()))
        };
        match operation {
            Operation::SendStreamingMessage => opened.await,
            _ => self.link.timed(opened).await,
        }
        .map_err(link::advise)
    }
}

/// ProtoJSON reads any object as a task, so only its id shows that it is one.
fn identified(task: Task) -> Result<Task> {
    match &*task.id {
        "" => Err(link::malformed("it is not a task")),
        _ => Ok(task),
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("agent", &self.card().name)
            .field("binding", &self.link.binding)
            .finish_non_exhaustive()
    }
}

/// The events that one connection brings. [`Following`] outlasts connections.
#[must_use = "a stream does nothing unless it is read"]
pub struct Updates(BoxStream<'static, Result<StreamResponse>>);

impl Updates {
    /// The next event, or `None` when the stream has ended. Cancel-safe.
    pub async fn next(&mut self) -> Option<Result<StreamResponse>> {
        self.0.next().await
    }
}

impl Stream for Updates {
    type Item = Result<StreamResponse>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates").finish_non_exhaustive()
    }
}
