//! What a server sends of its own accord, and where that goes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tieline_jsonrpc::{
    CancelToken, Context, Error, Feeder, Peer, Reply, Request, Result, Runtime, Service,
};

use super::cache::{Cache, Key};
use super::listen::Listener;
use super::{Change, ClientBuilder, ClientHandler, handler, lock};
use crate::Revision;
use crate::types::{
    AcknowledgedParams, CancelledParams, InputRequest, LogLevel, LogParams, Notice,
    NotificationMeta, Object, ProgressParams, ResourceUpdatedParams, TaskResult, method,
};

/// The state that a connection's calls share with what comes in.
pub(super) struct Inbox {
    pub(super) settings: ClientBuilder,
    /// The revision being spoken or probed for. `None` during `initialize`.
    pub(super) revision: Mutex<Option<Revision>>,
    pub(super) log_level: Mutex<Option<LogLevel>>,
    pub(super) logs: Mutex<Vec<Feeder<LogParams>>>,
    pub(super) listeners: Mutex<Vec<Arc<Listener>>>,
    pub(super) cache: Mutex<Cache>,
    /// On HTTP, fires when the transport has said its last.
    pub(super) http_ended: Option<CancelToken>,
    routes: Mutex<HashMap<i64, Route>>,
    takes_questions: bool,
    runtime: Runtime,
}

/// Where what belongs to one running call goes.
pub(super) struct Route {
    progress: Option<Feeder<ProgressParams>>,
    handler: Option<Arc<dyn ClientHandler>>,
    timeout: Option<Duration>,
    open_questions: usize,
}

/// Attached to a message that came on the stream of the call with this id.
pub(super) struct During(pub(super) i64);

impl Route {
    pub(super) fn new(
        progress: Option<Feeder<ProgressParams>>,
        handler: Option<Arc<dyn ClientHandler>>,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            progress,
            handler,
            timeout,
            open_questions: 0,
        }
    }
}

/// Keeps a call's route.
pub(super) struct Routed<'a>(&'a Inbox, i64);

impl Drop for Routed<'_> {
    fn drop(&mut self) {
        let _route = lock(&self.0.routes).remove(&self.1);
    }
}

/// Stops the clocks of the calls that may be waiting for an answer.
struct Pause(Arc<Inbox>, Peer, Vec<i64>);

impl Drop for Pause {
    fn drop(&mut self) {
        let mut routes = lock(&self.0.routes);
        for id in &self.2 {
            let Some(route) = routes.get_mut(id) else {
                continue;
            };
            route.open_questions -= 1;
            if route.open_questions == 0 {
                self.1.set_timeout(*id, route.timeout);
            }
        }
    }
}

impl Inbox {
    pub(super) fn new(
        settings: &ClientBuilder,
        http_ended: Option<CancelToken>,
    ) -> Result<Arc<Self>> {
        let (revision, log_level, logs, listeners, cache, routes) = Default::default();
        Ok(Arc::new(Self {
            takes_questions: settings.answerer().capabilities() != Default::default(),
            runtime: settings.endpoint.get_runtime()?,
            settings: settings.clone(),
            revision,
            log_level,
            logs,
            listeners,
            cache,
            http_ended,
            routes,
        }))
    }

    pub(super) fn is_http(&self) -> bool {
        self.http_ended.is_some()
    }

    pub(super) fn takes_questions(&self) -> bool {
        self.takes_questions
    }

    pub(super) fn route(&self, id: i64, route: Route) -> Routed<'_> {
        lock(&self.routes).insert(id, route);
        Routed(self, id)
    }

    /// The fresh result under `key`, or else what [`store`](Self::store) needs.
    pub(super) fn cached(&self, key: &Key) -> Result<Arc<str>, u64> {
        let cache = lock(&self.cache);
        cache.get(key, self.runtime.now()).ok_or(cache.generation())
    }

    pub(super) fn store(&self, key: Key, json: &str, asked: u64, ttl_ms: u64) {
        lock(&self.cache).put(
            key,
            json,
            asked,
            self.runtime.now(),
            Duration::from_millis(ttl_ms),
        );
    }

    /// The URIs that some listener watches.
    #[cfg(feature = "http-client")]
    pub(super) fn watched(&self) -> std::collections::BTreeSet<String> {
        lock(&self.listeners)
            .iter()
            .flat_map(|listener| listener.uris().to_vec())
            .collect()
    }

    pub(super) fn clear_cache(&self) {
        lock(&self.cache).invalidate(|_| true);
    }

    /// Notes that anything may have changed without a notification.
    #[cfg(feature = "http-client")]
    pub(super) fn missed(&self) {
        self.clear_cache();
        lock(&self.listeners)
            .iter()
            .for_each(|listener| listener.push_everything());
    }

    pub(super) fn end_listeners(&self) {
        lock(&self.listeners)
            .iter()
            .for_each(|listener| listener.end());
    }

    fn question(self: &Arc<Self>, question: InputRequest, context: &Context) -> Reply {
        let during = context.extension::<During>().map(|during| during.0);
        let mut routes = lock(&self.routes);
        let (mut askers, mut handler) = (Vec::new(), None);
        for (id, route) in routes
            .iter_mut()
            .filter(|(id, _)| during.is_none_or(|it| it == **id))
        {
            route.open_questions += 1;
            context.peer().set_timeout(*id, None);
            askers.push(*id);
            handler.clone_from(&route.handler);
        }
        drop(routes);
        let handler = handler.filter(|_| askers.len() == 1);
        let pause = Pause(self.clone(), context.peer().downgrade(), askers);
        let revision = lock(&self.revision).unwrap_or(Revision::LATEST_LEGACY);
        Reply::future(async move {
            let pause = pause;
            let handler = handler.as_deref().unwrap_or(pause.0.settings.answerer());
            let answer = handler::answer(handler, question, revision).await?;
            Ok(tieline_jsonrpc::Payload::new(answer))
        })
    }

    fn progress(&self, report: ProgressParams, context: &Context) {
        let Some(id) = number(&report.progress_token) else {
            return;
        };
        context.peer().note_progress(id);
        let feeder = lock(&self.routes)
            .get(&id)
            .and_then(|route| route.progress.clone());
        if let Some(feeder) = feeder {
            feeder.push(report, context.size());
        }
    }

    fn log(&self, message: LogParams, context: &Context) {
        let mut logs = lock(&self.logs);
        logs.retain(|feeder| feeder.push(message.clone(), context.size()));
        if logs.is_empty() {
            let LogParams {
                level,
                logger,
                data,
                ..
            } = message;
            tracing::info!(target: "tieline::mcp_log", level = level.as_str(), logger, "{data}");
        }
    }

    fn changed(&self, change: Change, meta: Option<NotificationMeta>) {
        lock(&self.cache).invalidate(|(method, subject)| match &change {
            Change::Tools => *method == method::LIST_TOOLS.name,
            Change::Prompts => *method == method::LIST_PROMPTS.name,
            Change::Resources => method.starts_with("resources/") || method.starts_with("skills/"),
            Change::Resource(uri) => subject.as_ref().is_some_and(|read| uri.starts_with(read)),
            Change::Task(_) => false,
        });
        let subscription = meta.and_then(|meta| number(&meta.subscription_id?));
        for listener in lock(&self.listeners).iter() {
            let is_addressed = match subscription {
                Some(id) => lock(&listener.state).id == Some(id),
                None => listener.wants(&change),
            };
            if is_addressed {
                listener.push(change.clone());
            }
        }
    }

    fn listener(&self, id: Option<&Value>) -> Option<(i64, Arc<Listener>)> {
        let (id, listeners) = (number(id?)?, lock(&self.listeners));
        let listener = listeners
            .iter()
            .find(|listener| lock(&listener.state).id == Some(id))?;
        Some((id, listener.clone()))
    }

    fn receive(self: &Arc<Self>, mut request: Request) -> Result<Reply> {
        let context = request.context.clone();
        let list = |change, request: &mut Request| {
            let notice: Option<Notice> = request.take_params().ok();
            self.changed(change, notice.and_then(|notice| notice.meta));
        };
        match &*request.method {
            name if name == method::PING.name => return Ok(Reply::ready(Ok(Object::new()))),
            name if name == method::ELICIT.name => {
                return Ok(self.question(InputRequest::Elicit(request.take_params()?), &context));
            }
            name if name == method::CREATE_MESSAGE.name => {
                let question = InputRequest::CreateMessage(request.take_params()?);
                return Ok(self.question(question, &context));
            }
            name if name == method::LIST_ROOTS.name => {
                return Ok(self.question(InputRequest::list_roots(), &context));
            }
            name if name == method::PROGRESS.name => {
                self.progress(request.take_params()?, &context)
            }
            name if name == method::LOG.name => self.log(request.take_params()?, &context),
            name if name == method::TOOLS_CHANGED.name => list(Change::Tools, &mut request),
            name if name == method::PROMPTS_CHANGED.name => list(Change::Prompts, &mut request),
            name if name == method::RESOURCES_CHANGED.name => list(Change::Resources, &mut request),
            name if name == method::RESOURCE_UPDATED.name => {
                let ResourceUpdatedParams { uri, meta, .. } = request.take_params()?;
                self.changed(Change::Resource(uri), meta);
            }
            name if name == method::TASK_CHANGED.name => {
                let TaskResult { task_id, .. } = request.take_params()?;
                self.changed(Change::Task(task_id), None);
            }
            name if name == method::ACKNOWLEDGED.name => {
                let AcknowledgedParams {
                    notifications,
                    meta,
                    ..
                } = request.take_params()?;
                let listener = self.listener(meta.and_then(|meta| meta.subscription_id).as_ref());
                if let Some(waiting) =
                    listener.and_then(|(_, it)| lock(&it.state).acknowledge.take())
                {
                    let _ = waiting.send(notifications);
                }
            }
            // A modern server may end a subscription this way.
            name if name == method::CANCELLED.name => {
                let CancelledParams { request_id, .. } = request.take_params()?;
                if let Some((id, _)) = self.listener(Some(&request_id)) {
                    context.peer().fail_call(id, Error::cancelled());
                }
            }
            _ => return Ok(self.settings.router.call(request)),
        }
        Ok(Reply::done())
    }
}

/// The client's side of the connection.
pub(super) struct Receiver(pub(super) Arc<Inbox>);

impl Service for Receiver {
    fn call(&self, request: Request) -> Reply {
        self.0.receive(request).unwrap_or_else(Reply::from)
    }

    fn closed(&self, _: &Error) {
        self.0.end_listeners();
        lock(&self.0.logs).clear();
    }
}

/// Some servers turn the numbers that they quote into strings.
fn number(id: &Value) -> Option<i64> {
    id.as_i64().or_else(|| id.as_str()?.parse().ok())
}
