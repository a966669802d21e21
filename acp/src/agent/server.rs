//! What an agent is served with.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tieline_jsonrpc::{
    Endpoint, Limits, Middleware, Result, Router, Runtime, Service, Tap, Transport,
};
use tieline_store::{Key, Memory, Store};

use super::front::Front;
use super::{Agent, Confinement, Login, Session};
use crate::edge;
use crate::types::{
    AgentCapabilities, Empty, Implementation, InitializeResult, McpCapabilities, Object,
    PromptCapabilities, SessionCapabilities, SystemPromptCapabilities, Version,
};
use crate::workspace::{Files, Terminals};

/// Serves an [`Agent`] to clients of v1 and v2. Clones share their sessions.
///
/// The capabilities that it declares follow from what is set here.
#[derive(Clone)]
#[must_use]
pub struct Server(pub(super) Arc<Config>);

#[derive(Clone)]
pub(super) struct Config {
    pub(super) agent: Arc<dyn Agent>,
    pub(super) endpoint: Endpoint,
    pub(super) max_version: Version,
    pub(super) max_sessions: usize,
    /// Lists the sessions, and with `keeps_history` holds their updates too.
    pub(super) store: Store,
    pub(super) keeps_history: bool,
    pub(super) accepts: PromptCapabilities,
    pub(super) mcp: McpCapabilities,
    pub(super) system_prompt: Option<SystemPromptCapabilities>,
    pub(super) takes_directories: bool,
    pub(super) login: Option<Arc<dyn Login>>,
    pub(super) files: Option<Arc<dyn Files>>,
    pub(super) terminals: Option<Arc<dyn Terminals>>,
    pub(super) confinement: Option<Confinement>,
    pub(super) methods: Router,
    /// The open sessions of all connections.
    pub(super) open: Arc<Mutex<HashMap<Key, Session>>>,
    #[cfg(feature = "unstable")]
    pub(super) http: tieline_http::ServerOptions,
    info: Implementation,
    declared: Object,
    middleware: Vec<Middleware>,
}

impl Server {
    /// Serves `agent` under a name and a version of its own.
    pub fn new(name: impl Into<String>, version: impl Into<String>, agent: impl Agent) -> Self {
        Self(Arc::new(Config {
            agent: Arc::new(agent),
            endpoint: Endpoint::new().dialect(edge::dialect(Version::V1)),
            max_version: Version::V2,
            max_sessions: 1024,
            store: Store::memory(),
            keeps_history: false,
            accepts: PromptCapabilities::new(),
            mcp: McpCapabilities::new(),
            system_prompt: None,
            takes_directories: false,
            login: None,
            files: None,
            terminals: None,
            confinement: None,
            methods: Router::new(),
            open: Arc::default(),
            #[cfg(feature = "unstable")]
            http: tieline_http::ServerOptions::new(),
            info: Implementation::new(name, version),
            declared: Object::new(),
            middleware: Vec::new(),
        }))
    }

    /// Sets the name that people see.
    pub fn title(self, title: impl Into<String>) -> Self {
        self.change(|config| config.info.title = Some(title.into()))
    }

    /// Records every session's history, so that clients can list, load, resume, fork,
    /// rename and delete sessions, after a crash too.
    pub fn store(self, store: Store) -> Self {
        self.change(|config| (config.store, config.keeps_history) = (store, true))
    }

    /// Takes pictures in prompts. Without this, such a prompt is refused.
    pub fn images(self) -> Self {
        self.change(|config| config.accepts.image = true)
    }

    /// Takes sounds in prompts.
    pub fn audio(self) -> Self {
        self.change(|config| config.accepts.audio = true)
    }

    /// Takes resources with their contents in prompts.
    pub fn embedded_context(self) -> Self {
        self.change(|config| config.accepts.embedded_context = true)
    }

    /// Takes roots besides the working directory: see [`Session::roots`].
    pub fn additional_directories(self) -> Self {
        self.change(|config| config.takes_directories = true)
    }

    /// Takes instructions from the client, which are in [`Session::setup`].
    pub fn system_prompt(self, modes: SystemPromptCapabilities) -> Self {
        self.change(|config| config.system_prompt = Some(modes))
    }

    /// Declares the kinds of MCP server that the agent connects to by means of its own.
    pub fn mcp_transports(self, kinds: McpCapabilities) -> Self {
        self.change(|config| config.mcp = kinds)
    }

    /// Has users log in before they open a session.
    pub fn login(self, login: impl Login) -> Self {
        self.change(|config| config.login = Some(Arc::new(login)))
    }

    /// Reads and writes through `files` where the editor does not, as on v2 none does.
    pub fn files(self, files: impl Files) -> Self {
        self.change(|config| config.files = Some(Arc::new(files)))
    }

    /// Runs commands through `terminals` where the editor does not, as on v2 none does.
    pub fn terminals(self, terminals: impl Terminals) -> Self {
        self.change(|config| config.terminals = Some(Arc::new(terminals)))
    }

    /// Limits the directories and the MCP servers that clients can name, on every transport.
    pub fn confine(self, confinement: Confinement) -> Self {
        self.change(|config| config.confinement = Some(confinement))
    }

    /// Serves further methods. One named `_a.dev/run` declares the extension `a.dev`.
    /// Handlers can take an [`Editor`](super::Editor).
    #[track_caller]
    pub fn methods(mut self, methods: Router) -> Self {
        let config = Arc::make_mut(&mut self.0);
        for name in methods.methods().filter_map(edge::extension_of) {
            config.declared.entry(name).or_insert(json!({}));
        }
        config.methods = config.methods.clone().merge(methods);
        self
    }

    /// Declares an extension, in the `_meta` of the capabilities.
    pub fn declare(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.change(|config| _ = config.declared.insert(name.into(), value.into()))
    }

    /// Sets the highest version to speak. The default is the v2 preview.
    pub fn max_version(self, version: Version) -> Self {
        self.change(|config| config.max_version = version.clamp(Version::V1, Version::V2))
    }

    /// Sets how many sessions one connection can have open. The default is 1,024.
    pub fn max_sessions(self, count: usize) -> Self {
        self.change(|config| config.max_sessions = count)
    }

    /// Sets the limits.
    pub fn limits(self, limits: Limits) -> Self {
        self.change(|config| config.endpoint = config.endpoint.clone().limits(limits))
    }

    /// Puts a [`Middleware`] around every request and notification.
    pub fn middleware(self, middleware: impl Into<Middleware>) -> Self {
        self.change(|config| config.middleware.push(middleware.into()))
    }

    /// Shows every frame to a [`Tap`].
    pub fn tap(self, tap: impl Into<Tap>) -> Self {
        self.change(|config| config.endpoint = config.endpoint.clone().tap(tap))
    }

    /// Runs connections on `runtime`.
    pub fn runtime(self, runtime: Runtime) -> Self {
        self.change(|config| {
            config.endpoint = config.endpoint.clone().runtime(runtime.clone());
            if !config.keeps_history {
                config.store = Store::builder().runtime(runtime).build(Memory::new());
            }
        })
    }

    /// Serves standard input and output, until the input ends.
    pub async fn serve_stdio(self) -> Result<()> {
        self.serve(Transport::stdio()?).await
    }

    /// Serves one connection, until it has ended and its sessions are closed.
    ///
    /// The client is trusted as a local one is. On a socket, [`confine`](Self::confine) it.
    pub async fn serve(self, transport: Transport) -> Result<()> {
        self.serve_as(transport, String::new()).await
    }

    /// Serves a connection in the background, and gives the end for a
    /// [`Client`](crate::Client). Messages cross it as typed values.
    pub fn in_process(&self) -> Result<Transport> {
        let (ours, theirs) = Transport::pair();
        let server = self.clone();
        let runtime = self.0.endpoint.get_runtime()?;
        runtime.spawn(async move { _ = server.serve(ours).await });
        Ok(theirs)
    }

    /// Serves a client who sees only the stored sessions of `owner`.
    pub async fn serve_as(self, transport: Transport, owner: impl Into<String>) -> Result<()> {
        let front = Arc::new(Front::new(self.0.clone(), owner.into()));
        let wrap = |inner, middleware: &Middleware| middleware.wrap(inner);
        let service = front.clone() as Arc<dyn Service>;
        let service = self.0.middleware.iter().fold(service, wrap);
        let served = self.0.endpoint.serve(transport, service).await;
        front.drained().await;
        served
    }

    pub(super) fn change(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.0.info.name)
            .finish_non_exhaustive()
    }
}

impl Config {
    /// The answer to `initialize`, with every way to log in.
    pub(super) fn hello(&self, version: Version) -> InitializeResult {
        let mark = |is_offered: bool| is_offered.then(Empty::new);
        let is_v2 = version > Version::V1;
        let sessions = SessionCapabilities {
            close: mark(true),
            // v2 has no sessions without these two. They then reach only this process's.
            list: mark(self.keeps_history || is_v2),
            resume: mark(self.keeps_history || is_v2),
            delete: mark(self.keeps_history),
            title: mark(self.keeps_history),
            fork: mark(self.keeps_history && cfg!(feature = "unstable")),
            additional_directories: mark(self.takes_directories),
            system_prompt: self.system_prompt.clone(),
            ..SessionCapabilities::new()
        };
        let mcp = McpCapabilities {
            stdio: self.mcp.stdio.filter(|_| is_v2),
            sse: self.mcp.sse && !is_v2,
            ..self.mcp.clone()
        };
        let mut capabilities = AgentCapabilities::new()
            .load_session(self.keeps_history || is_v2)
            .prompt_capabilities(self.accepts.clone())
            .mcp_capabilities(mcp)
            .session_capabilities(sessions);
        capabilities.auth.status = mark(self.login.is_some());
        capabilities.auth.logout = mark(self.login.is_some());
        capabilities.meta = (!self.declared.is_empty()).then(|| self.declared.clone());
        InitializeResult::new(version)
            .agent_info(self.info.clone())
            .agent_capabilities(capabilities)
            .auth_methods(self.login.as_ref().map_or(Vec::new(), |it| it.methods()))
    }
}
