//! Admits each message: finds its revision, and routes it.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tieline_jsonrpc::json::{self, Reader};
use tieline_jsonrpc::{Decoded, Error, Payload, Reply, Request, Result, Service};

use super::catalog::{Listed, Shelf, Shelves};
use super::context::Inner;
use super::core::Core;

use super::head::Head;
use super::rounds::converse;
use super::session::{self, Session, Terms};
use super::{Context, errors, listen, plain};
use crate::types::{
    Adapt, CallToolParams, DiscoverResult, EmptyResult, InitializeParams, InitializeResult,
    LogLevel, Outcome, RequestMeta, Revision, ServerCapabilities, ServerResult, SetLevelParams,
    UriParams,
};

/// How messages reach a dispatcher.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Carrier {
    /// A connection, on which either era may be spoken.
    Connection,
    /// HTTP requests that each stand alone.
    #[cfg(feature = "http-server")]
    Stateless,
    /// The HTTP requests of one legacy session.
    #[cfg(feature = "http-server")]
    Session,
}

pub(super) struct Dispatcher {
    core: Arc<Core>,
    session: Arc<Session>,
    carrier: Carrier,
}

impl Dispatcher {
    /// A dispatcher inside the server's middleware.
    pub(super) fn service(
        core: &Arc<Core>,
        session: Arc<Session>,
        carrier: Carrier,
    ) -> Arc<dyn Service> {
        let dispatcher = Arc::new(Self {
            core: core.clone(),
            session,
            carrier,
        });
        core.middleware
            .iter()
            .fold(dispatcher, |service, around| around.wrap(service))
    }

    fn admit(&self, request: Request) -> Result<Reply> {
        let mut head = Head::of(&request.method, &request.params, &self.core.catalog)?;
        let mut inner = Inner::new(request, self.core.clone());
        let is_notification = inner.rpc.id().is_none();
        #[cfg(feature = "http-server")]
        {
            inner.carrier = self.carrier;
            super::http::headers::check(&inner, &head)?;
        }
        inner.revision = match self.modern_revision(head.meta.as_deref(), is_notification)? {
            Some(revision) => revision,
            None => {
                inner.terms = self.session.terms();
                let settled = inner.terms.as_ref().map(|terms| terms.revision);
                settled.map_or_else(|| self.without_terms(&inner.method, is_notification), Ok)?
            }
        };
        let call = head.take_call();
        (inner.meta, inner.is_continued) = (head.meta, head.is_continued);
        let context = Context(Arc::new(inner));
        match head.start {
            _ if is_notification => Ok(notified(context)),
            Some(start) if !head.is_continued => Ok(plain::call(start, context)),
            _ => self.route(call, context),
        }
    }

    /// The revision of a request that stands alone.
    fn modern_revision(
        &self,
        meta: Option<&RequestMeta>,
        is_notification: bool,
    ) -> Result<Option<Revision>> {
        let speaks_modern = self.core.revisions.first().is_some_and(|it| it.is_modern());
        let declared = meta.and_then(|meta| Some((meta, meta.protocol_version.as_deref()?)));
        let Some((meta, version)) = declared.filter(|_| speaks_modern) else {
            return Ok(None);
        };
        let revision = match self.core.revisions.iter().find(|it| it.as_str() == version) {
            Some(revision) if revision.is_modern() => *revision,
            Some(_) if self.session.terms().is_some() => return Ok(None),
            _ => {
                return Err(errors::unsupported_version(
                    version,
                    self.core.modern_versions(),
                ));
            }
        };
        if meta.client_capabilities.is_none() && !is_notification {
            return Err(errors::bad_meta(
                "`io.modelcontextprotocol/clientCapabilities` is missing",
            ));
        }
        meta.log_level.iter().try_for_each(check_level)?;
        Ok(Some(revision))
    }

    /// The revision of a message that names none and has no session, if it may be served.
    fn without_terms(&self, method: &str, is_notification: bool) -> Result<Revision> {
        let is_allowed = match self.carrier {
            Carrier::Connection => is_notification || matches!(method, "initialize" | "ping"),
            #[cfg(feature = "http-server")]
            Carrier::Session => method == "initialize",
            #[cfg(feature = "http-server")]
            Carrier::Stateless if is_notification => return Ok(Revision::LATEST),
            #[cfg(feature = "http-server")]
            Carrier::Stateless => false,
        };
        match self.core.modern_versions().is_empty() {
            _ if is_allowed => Ok(Revision::LATEST_LEGACY),
            true if method == "server/discover" => Err(Error::method_not_found(method)),
            true => Err(Error::invalid_request("`initialize` must come first")),
            false => Err(errors::bad_meta(
                "`io.modelcontextprotocol/protocolVersion` is missing, and the request belongs to no session",
            )),
        }
    }

    #[inline(never)]
    fn route(&self, call: Option<CallToolParams>, context: Context) -> Result<Reply> {
        let is_modern = context.revision().is_modern();
        let is_first_page = !context.0.is_continued && self.core.handler.is_none();

        let request = context.clone();
        let method = &*request.0.method;
        if !self.offers(method) {
            return Err(Error::method_not_found(method));
        }
        macro_rules! answer {
            ($name:ident) => {
                answer(context, |params, context| async move {
                    context.core().$name(params, context.clone()).await
                })
            };
        }
        macro_rules! in_rounds {
            ($name:ident, $params:expr) => {
                Reply::future(async move {
                    let attempt = |params| context.core().$name(params, context.clone());
                    conclude(converse(&context, None, $params, attempt).await, &context)
                })
            };
        }
        Ok(match method {
            "tools/list" if is_first_page => first_page(|it| &it.tools, &context),
            "prompts/list" if is_first_page => first_page(|it| &it.prompts, &context),
            "resources/list" if is_first_page => first_page(|it| &it.resources, &context),
            "resources/templates/list" if is_first_page => first_page(|it| &it.templates, &context),
            "tools/list" => answer!(list_tools),
            "prompts/list" => answer!(list_prompts),
            "resources/list" => answer!(list_resources),
            "resources/templates/list" => answer!(list_resource_templates),
            "completion/complete" => answer!(complete),
            "tools/call" => in_rounds!(call_tool, call),
            "prompts/get" => in_rounds!(get_prompt, None),
            "resources/read" => in_rounds!(read_resource, None),
            "server/discover" if is_modern => Reply::ready(Ok(self.discover(context.revision()))),
            "subscriptions/listen" if is_modern => listen::begin(context)?,
            "initialize" if !is_modern => Reply::ready(self.initialize(&context)),
            "ping" if !is_modern => Reply::ready(Ok(EmptyResult::new())),
            "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" if !is_modern => {
                // Unless it has to wait, it holds for the very next message.
                let mut reply = Reply::future(change_terms(self.session.clone(), context));
                (&mut reply).now_or_never().map_or(reply, Reply::ready)
            }
            "server/discover"
            | "subscriptions/listen"
            | "initialize"
            | "ping"
            | "logging/setLevel"
            | "resources/subscribe"
            | "resources/unsubscribe" => Error::method_not_found(method).into(),
            _ => Reply::future(other(context)),
        })
    }

    /// Whether the capability that `method` belongs to, if any, is declared.
    fn offers(&self, method: &str) -> bool {
        let has: fn(&ServerCapabilities) -> bool = match method {
            "tools/list" | "tools/call" => |it| it.tools.is_some(),
            "prompts/list" | "prompts/get" => |it| it.prompts.is_some(),
            "resources/list" | "resources/templates/list" | "resources/read" => {
                |it| it.resources.is_some()
            }
            "resources/subscribe" | "resources/unsubscribe" => |it| {
                it.resources
                    .as_ref()
                    .is_some_and(|it| it.subscribe == Some(true))
            },
            "completion/complete" => |it| it.completions.is_some(),
            _ => return true,
        };
        let is_own = has(&self.core.catalog.read().capabilities);
        is_own || has(&self.core.capabilities())
    }

    fn discover(&self, revision: Revision) -> DiscoverResult {
        let core = &self.core;
        let mut result = DiscoverResult::new(core.modern_versions(), core.capabilities());
        result.instructions.clone_from(&core.instructions);
        let mut result = core.finish(core.with_cache_hints(result), revision);
        result.meta.get_or_insert_default().server_info = Some(core.info.clone());
        result
    }

    fn initialize(&self, context: &Context) -> Result<InitializeResult> {
        let (core, params) = (&self.core, context.params::<InitializeParams>()?);
        let mut legacy = core.revisions.iter().filter(|it| !it.is_modern());
        let asked = legacy
            .clone()
            .find(|it| it.as_str() == params.protocol_version);
        let Some(&revision) = asked.or(legacy.next()) else {
            return Err(errors::unsupported_version(
                &params.protocol_version,
                core.modern_versions(),
            ));
        };
        let terms = Terms::new(revision, params);
        #[cfg(feature = "http-server")]
        if self.carrier == Carrier::Session {
            terms.check_size()?;
            if context.0.terms.is_some() {
                return Err(Error::invalid_request("the session is already initialized"));
            }
        }
        context.rpc().peer().set_dialect(session::dialect(revision));
        if self.session.set(terms) && self.carrier == Carrier::Connection {
            listen::forward_to_session(context, self.session.clone());
        }
        let mut result = InitializeResult::new(revision, core.capabilities(), (*core.info).clone());
        result.instructions.clone_from(&core.instructions);
        result.adapt(revision);
        Ok(result)
    }
}

impl Service for Dispatcher {
    fn call(&self, request: Request) -> Reply {
        self.admit(request).unwrap_or_else(Reply::from)
    }

    fn decode(&self, method: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        Head::decode(method, params, &self.core.catalog)
    }
}

#[inline(never)]
fn notified(context: Context) -> Reply {
    match &*context.0.method {
        "notifications/initialized" | "notifications/cancelled" => Reply::done(),
        _ => Reply::future(other(context)),
    }
}

pub(super) fn conclude<R>(outcome: Result<Outcome<R>>, context: &Context) -> Result<Payload>
where
    R: Adapt + ServerResult + Serialize + Send + Sync + 'static,
{
    let (core, revision) = (context.core(), context.revision());
    let mut outcome = outcome.map_err(|error| errors::adapt(error, revision))?;
    outcome.adapt(revision);
    match &mut outcome {
        Outcome::Complete(result) => core.sign(result, revision),
        Outcome::InputRequired(result) => core.sign(&mut **result, revision),
        Outcome::Task(result) => core.sign(&mut **result, revision),
    }
    Ok(Payload::new(outcome))
}

fn answer<P, R, F>(context: Context, work: impl FnOnce(P, Context) -> F + Send + 'static) -> Reply
where
    P: DeserializeOwned,
    R: Adapt + ServerResult + Serialize + Send + Sync + 'static,
    F: Future<Output = Result<R>> + Send,
{
    Reply::future(async move {
        let work = work(context.params()?, context.clone());
        let result = work
            .await
            .map_err(|error| errors::adapt(error, context.revision()))?;
        Ok(Payload::new(
            context.core().finish(result, context.revision()),
        ))
    })
}

fn first_page<T: Listed>(shelf: fn(&Shelves) -> &Shelf<T>, context: &Context) -> Reply
where
    T::Page: Adapt + Serialize,
{
    let (core, revision) = (context.core(), context.revision());
    let shelves = core.catalog.read();
    let encode = || {
        let page = core.with_cache_hints(shelf(&shelves).page(None, core.page_size)?);
        Ok(serde_json::to_string(&core.finish(page, revision))?.into())
    };
    Reply::ready(
        shelf(&shelves)
            .first_page(revision, encode)
            .map(Payload::encoded),
    )
}

async fn change_terms(session: Arc<Session>, context: Context) -> Result<Payload> {
    let method = &context.0.method;
    if method == "logging/setLevel" {
        let SetLevelParams { level, .. } = context.params()?;
        check_level(&level)?;
        let set = |terms: &mut Terms| {
            terms.log_level = level.clone();
            Ok(())
        };
        session.change(set).await?;
    } else if method == "resources/subscribe" {
        let UriParams { uri, .. } = context.params()?;
        context
            .core()
            .watch_resource(uri.clone(), context.clone())
            .await?;
        session.change(|terms| terms.watch(&uri)).await?;
    } else {
        let UriParams { uri, .. } = context.params()?;
        let forget = |terms: &mut Terms| {
            terms.watched.retain(|it| *it != uri);
            Ok(())
        };
        session.change(forget).await?;
    }
    Ok(Payload::new(EmptyResult::new()))
}

fn check_level(level: &LogLevel) -> Result<()> {
    match level {
        LogLevel::Unknown(name) => Err(errors::unknown("log level", name)),
        _ => Ok(()),
    }
}

/// A method that MCP's core does not define.
async fn other(context: Context) -> Result<Payload> {
    let (method, is_request) = (&context.0.method, context.rpc().id().is_some());
    let own = match &**method {
        #[cfg(feature = "store")]
        "tasks/get" | "tasks/update" | "tasks/cancel" if is_request => {
            super::tasks::answer(&context).await?
        }
        #[cfg(feature = "skills")]
        "skills/list" | "skills/get" | "resources/directory/read" => {
            super::skills::answer(&context)?
        }
        _ => None,
    };
    if let Some(result) = own {
        return Ok(result);
    }
    let params = context.0.params.try_clone()?;
    let result = context
        .core()
        .other(method.clone(), params, context.clone())
        .await;
    let result = result.map_err(|error| errors::adapt(error, context.revision()))?;
    if is_request {
        with_common_members(&result, &context)
    } else {
        Ok(result)
    }
}

/// Adds what every result has and this one lacks, and leaves the rest of its text alone.
fn with_common_members(result: &Payload, context: &Context) -> Result<Payload> {
    let json = result.json()?;
    let json = if json == "null" { "{}" } else { &json };
    let mut common = context
        .core()
        .finish(EmptyResult::new(), context.revision());
    let mut is_empty = true;
    let read = Reader::new(json).object(|key, reader| {
        common.result_type.take_if(|_| key == "resultType");
        common.meta.take_if(|_| key == "_meta");
        is_empty = false;
        reader.raw().map(drop)
    });
    read.map_err(|_| Error::internal("a result must be an object"))?;
    let mut out = Vec::new();
    json::write(&mut out, &common)?;
    out.pop();
    if out.len() > 1 && !is_empty {
        out.push(b',');
    }
    json::write_raw(&mut out, &json.trim_start()[1..]);
    Ok(Payload::encoded(String::from_utf8(out)?.into()))
}
