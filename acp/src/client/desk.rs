//! Takes what an agent sends: updates go to their sessions, and requests to the user's code.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use tieline_jsonrpc::json::Reader;
use tieline_jsonrpc::{
    CancelToken, Context, Decoded, Encode, Error, Reply, Request, Result, Service, excerpt,
};

use super::builder::{Callback, Config};
use super::route::Route;
use crate::edge::{Wire, method, no_such_session};
use crate::lock;
use crate::types::{
    ElicitAction, ElicitMode, ElicitResult, Elicitation, ElicitationComplete, Empty, Event,
    FileText, Offer, PermissionOutcome, PermissionRequest, PermissionResult, ReadFileParams,
    Subject, TerminalCommand, TerminalId, TerminalRef, Update, UpdateParams, WriteFileParams, code,
};
use crate::workspace::{Files, Running, Terminals};

const MAX_TERMINALS: usize = 256;
const MAX_SUBAGENTS: usize = 65_536;

pub(super) struct Desk {
    config: Arc<Config>,
    routes: Mutex<Routes>,
}

#[derive(Default)]
struct Routes {
    /// By the ids of sessions and of their subagents.
    by_id: HashMap<String, Arc<Route>>,
    /// Requests for a session whose id is not known yet.
    unnamed: usize,
    /// The updates that have come meanwhile for unknown ids, and their bytes.
    early: Vec<(UpdateParams, usize)>,
    early_bytes: usize,
}

impl Routes {
    /// Gives the update back if it belongs to no session.
    fn deliver(&mut self, params: UpdateParams, size: usize) -> Option<UpdateParams> {
        let Some(route) = self.by_id.get(&params.session_id).cloned() else {
            return Some(params);
        };
        if let Update::Subagent(child) = &params.update {
            let mut known = route.known();
            if known.subagents.len() < MAX_SUBAGENTS && child.session_id != route.id() {
                let entry = known.subagents.entry(child.session_id.clone()).or_default();
                child.cwd.clone().apply(&mut entry.cwd);
                self.by_id
                    .entry(child.session_id.clone())
                    .or_insert_with(|| route.clone());
            }
        }
        let event = Event {
            subagent: Some(params.session_id).filter(|id| id != route.id()),
            meta: params.meta,
            ..params.update.into()
        };
        route.deliver(event, size);
        None
    }

    /// Gives the route that had the id before.
    fn name(&mut self, id: &str, route: &Arc<Route>) -> Option<Arc<Route>> {
        let _ = route.id.set(id.to_owned());
        let replaced = self.by_id.insert(id.to_owned(), route.clone());
        let replaced = replaced.filter(|replaced| replaced.id() == id)?;
        self.remove(&replaced);
        Some(replaced)
    }

    fn remove(&mut self, route: &Arc<Route>) -> bool {
        let before = self.by_id.len();
        self.by_id.retain(|_, other| !Arc::ptr_eq(other, route));
        self.by_id.len() < before
    }
}

impl Desk {
    pub(super) fn new(config: Arc<Config>) -> Self {
        let routes = Mutex::default();
        Self { config, routes }
    }

    /// Prepares for a session that is about to be asked for.
    pub(super) fn expect(&self, id: Option<&str>, route: &Arc<Route>) {
        let mut routes = lock(&self.routes);
        routes.unnamed += usize::from(id.is_none());
        let replaced = id.and_then(|id| routes.name(id, route));
        drop(routes);
        replaced.into_iter().for_each(|route| route.end());
    }

    /// Gives the id of a new session that nobody waits for any more.
    pub(super) fn opened(
        &self,
        was_named: bool,
        route: &Arc<Route>,
        offer: Result<Offer>,
    ) -> Option<String> {
        let mut routes = lock(&self.routes);
        let offer = offer.and_then(|offer| match &offer.session_id {
            None if !was_named => Err(Error::protocol("the agent's result lacks `sessionId`")),
            _ => Ok(offer),
        });
        let (mut replaced, mut unwanted) = (None, None);
        match offer.as_ref().map(|offer| offer.session_id.as_deref()) {
            Ok(Some(id)) if !was_named && route.feeder.has_ended() => {
                unwanted = Some(id.to_owned())
            }
            Ok(Some(id)) if !was_named => replaced = routes.name(id, route),
            Ok(_) => {}
            Err(_) => _ = routes.remove(route),
        }
        route.opened(offer);
        if !was_named {
            routes.unnamed -= 1;
            routes.early_bytes = 0;
            for (params, size) in std::mem::take(&mut routes.early) {
                if let Some(params) = routes.deliver(params, size).filter(|_| routes.unnamed > 0) {
                    routes.early.push((params, size));
                    routes.early_bytes += size;
                }
            }
        }
        drop(routes);
        replaced.into_iter().for_each(|route| route.end());
        unwanted
    }

    /// Stops routing to a session. Gives its id, if it was still open here.
    pub(super) fn forget(&self, route: &Arc<Route>) -> Option<String> {
        lock(&self.routes)
            .remove(route)
            .then(|| route.id().to_owned())
    }

    fn route(&self, id: &str) -> Result<Arc<Route>> {
        let route = lock(&self.routes).by_id.get(id).cloned();
        route.ok_or_else(|| no_such_session(id))
    }

    fn update(&self, mut request: Request) -> Result<Reply> {
        let Wire::<UpdateParams>(params, _) = request.take_params()?;
        let (size, mut routes) = (request.context.size(), lock(&self.routes));
        let Some(params) = routes.deliver(params, size) else {
            return Ok(Reply::done());
        };
        if routes.unnamed == 0 {
            tracing::debug!("an update is for no open session");
        } else if routes.early_bytes < request.context.peer().limits().queued_bytes {
            routes.early.push((params, size));
            routes.early_bytes += size;
        } else {
            return Err(Error::overloaded(
                "too many updates precede the session's id",
            ));
        }
        Ok(Reply::done())
    }

    /// What withdraws the questions of a session or of a subagent.
    fn questions(route: &Route, session_id: &str) -> CancelToken {
        let known = &mut *route.known();
        let Some(subagent) = known.subagents.get_mut(session_id) else {
            return known.questions.clone();
        };
        subagent.questions.take_if(|token| token.is_cancelled());
        subagent
            .questions
            .get_or_insert_with(|| known.questions.child())
            .clone()
    }

    fn permission(&self, mut request: Request) -> Result<Reply> {
        let mut asked: PermissionRequest = request.take_params()?;
        let route = self.route(&asked.session_id)?;
        if let Some(Subject::ToolCall(it)) = asked
            .subject
            .take_if(|it| matches!(it, Subject::ToolCall(_)))
        {
            asked.tool_call = Some(it.tool_call);
        }
        if asked.title.is_empty() {
            let title = asked.tool_call.as_ref().and_then(|it| it.title.value());
            asked.title = title.cloned().unwrap_or_default();
        }
        let withdrawn = Self::questions(&route, &asked.session_id);
        let own = route.known().on_permission.clone();
        let decide = own.or_else(|| self.config.on_permission.clone());
        let decision = async move {
            PermissionResult::new(match decide {
                Some(decide) => decide(asked).await,
                None => asked.reject(),
            })
        };
        let cancelled = PermissionResult::new(PermissionOutcome::cancelled());
        Ok(question(request.context, withdrawn, decision, cancelled))
    }

    fn elicit(&self, mut request: Request) -> Result<Reply> {
        let asked: Elicitation = request.take_params()?;
        let ask = match asked.mode {
            ElicitMode::Form => self.config.on_form.clone(),
            ElicitMode::Url => self.config.on_visit.clone(),
            _ => None,
        };
        let undeclared = || {
            format!(
                "the client did not declare the mode `{}`",
                excerpt(asked.mode.as_str())
            )
        };
        let ask = ask.ok_or_else(|| Error::invalid_params(undeclared()))?;
        let withdrawn = match &asked.session_id {
            Some(id) => Self::questions(&*self.route(id)?, id),
            None => CancelToken::new(),
        };
        let (answer, cancelled) = (
            async move { ask(asked).await },
            ElicitResult::new(ElicitAction::Cancel),
        );
        Ok(question(request.context, withdrawn, answer, cancelled))
    }

    fn read_file(&self, files: Arc<dyn Files>, mut request: Request) -> Result<Reply> {
        let asked: ReadFileParams = request.take_params()?;
        let route = self.route(&asked.session_id)?;
        Ok(reply(async move {
            files.read(asked, &route.roots).await.map(FileText::new)
        }))
    }

    fn write_file(&self, files: Arc<dyn Files>, mut request: Request) -> Result<Reply> {
        let asked: WriteFileParams = request.take_params()?;
        let route = self.route(&asked.session_id)?;
        Ok(reply(async move {
            files
                .write(asked, &route.roots)
                .await
                .map(|()| Empty::new())
        }))
    }

    fn create_terminal(
        &self,
        terminals: Arc<dyn Terminals>,
        mut request: Request,
    ) -> Result<Reply> {
        let mut command: TerminalCommand = request.take_params()?;
        let id = command.session_id.as_deref();
        let id = id.ok_or_else(|| Error::invalid_params("missing field `sessionId`"))?;
        let route = self.route(id)?;
        let inherited = route
            .known()
            .subagents
            .get(id)
            .and_then(|it| it.cwd.clone());
        command.cwd = command.cwd.or(inherited);
        let has_room = |route: &Route| match route.known().terminals.len() < MAX_TERMINALS {
            _ if route.feeder.has_ended() => Err(no_such_session(route.id())),
            true => Ok(()),
            false => Err(Error::overloaded(format_args!(
                "a session can have {MAX_TERMINALS} terminals"
            ))),
        };
        has_room(&route)?;
        Ok(reply(async move {
            let (running, id) = (
                terminals.start(command, &route.roots).await?,
                crate::new_id(),
            );
            has_room(&route)?;
            route.known().terminals.insert(id.clone(), running.into());
            Ok(TerminalId::new(id))
        }))
    }

    fn with_terminal<R: Encode, Work>(
        &self,
        mut request: Request,
        work: impl FnOnce(Arc<dyn Running>) -> Work,
    ) -> Result<Reply>
    where
        Work: Future<Output = Result<R>> + Send + 'static,
    {
        let TerminalRef {
            session_id,
            terminal_id,
            ..
        } = request.take_params()?;
        let route = self.route(&session_id)?;
        let terminal = match &*request.method {
            method::RELEASE_TERMINAL => route.known().terminals.remove(&terminal_id),
            _ => route.known().terminals.get(&terminal_id).cloned(),
        };
        let unknown = || {
            Error::new(
                code::NOT_FOUND,
                format!("Terminal not found: {}", excerpt(&terminal_id)),
            )
        };
        let work = work(terminal.ok_or_else(unknown)?);
        // A wait has no end of its own, and would keep a dead agent's commands running.
        let agent_left = request.context.peer().input_ended().clone();
        Ok(reply(async move {
            let outcome = agent_left.run_until_cancelled(work).await;
            outcome.unwrap_or_else(|| Err(Error::cancelled()))
        }))
    }

    fn serve(&self, request: Request) -> Result<Reply> {
        let config = &*self.config;
        let elicits = config.on_form.is_some() || config.on_visit.is_some();
        match (&*request.method, &config.files, &config.terminals) {
            (method::UPDATE, ..) if request.is_notification() => self.update(request),
            (name, ..) if config.methods.handles(name) => Ok(config.methods.call(request)),
            (method::CANCEL_REQUEST, ..) if request.is_notification() => Ok(Reply::done()),
            (method::AUTH_UPDATE, ..) => tell(request, &config.on_auth_status, |status| status),
            (method::ELICITED, ..) => {
                tell(request, &config.on_visited, |it: ElicitationComplete| {
                    it.elicitation_id
                })
            }
            _ if request.is_notification() => Ok(config.methods.call(request)),
            #[cfg(feature = "unstable")]
            (crate::tunnel::METHOD, ..) => crate::tunnel::provide(&config.providers, request),
            (method::PERMISSION, ..) => self.permission(request),
            (method::ELICIT, ..) if elicits => self.elicit(request),
            (method::READ_FILE, Some(files), _) => self.read_file(files.clone(), request),
            (method::WRITE_FILE, Some(files), _) if files.is_writable() => {
                self.write_file(files.clone(), request)
            }
            (method::CREATE_TERMINAL, _, Some(terminals)) => {
                self.create_terminal(terminals.clone(), request)
            }
            (method::TERMINAL_OUTPUT, _, Some(_)) => {
                self.with_terminal(request, async |it| it.output().await)
            }
            (method::AWAIT_TERMINAL, _, Some(_)) => {
                self.with_terminal(request, async |it| it.wait().await)
            }
            (method::KILL_TERMINAL | method::RELEASE_TERMINAL, _, Some(_)) => {
                self.with_terminal(request, async |it| it.kill().await.map(|()| Empty::new()))
            }
            _ => Ok(config.methods.call(request)),
        }
    }
}

fn reply<R: Encode>(work: impl Future<Output = Result<R>> + Send + 'static) -> Reply {
    Reply::future(async { work.await?.into_payload() })
}

/// Gives a person's answer, or `cancelled` if either side withdraws the question.
fn question<R: Encode + Send + 'static>(
    context: Context,
    withdrawn: CancelToken,
    answer: impl Future<Output = R> + Send + 'static,
    cancelled: R,
) -> Reply {
    context.finish_on_cancel();
    reply(async move {
        let answer = withdrawn.run_until_cancelled(answer);
        let answer = context.cancel_token().run_until_cancelled(answer);
        let answer = context
            .peer()
            .input_ended()
            .run_until_cancelled(answer)
            .await;
        Ok(answer.flatten().flatten().unwrap_or(cancelled))
    })
}

fn tell<P: DeserializeOwned + 'static, T: Send + 'static>(
    mut request: Request,
    listener: &Option<Callback<T, ()>>,
    news: fn(P) -> T,
) -> Result<Reply> {
    let Some(listener) = listener.clone() else {
        return Ok(Reply::done());
    };
    let news = news(request.take_params()?);
    Ok(reply(async move {
        listener(news).await;
        Ok(Empty::new())
    }))
}

impl Service for Desk {
    fn call(&self, request: Request) -> Reply {
        self.serve(request).unwrap_or_else(Reply::from)
    }

    fn decode(&self, name: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        match name {
            method::UPDATE => Some(Box::new(params.value::<Wire<UpdateParams>>().ok()?)),
            _ => self.config.methods.decode(name, params),
        }
    }

    fn closed(&self, reason: &Error) {
        let routes = std::mem::take(&mut lock(&self.routes).by_id);
        routes.values().for_each(|route| route.end());
        self.config.methods.closed(reason);
    }
}
