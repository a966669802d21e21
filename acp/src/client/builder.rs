//! What a client offers its agent.

use std::borrow::BorrowMut;
use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tieline_jsonrpc::{
    Endpoint, Error, Limits, Middleware, Result, Router, Runtime, Tap, Transport, UnreadableId,
};

use super::Client;
use super::link::Link;
use crate::edge;
use crate::types::{
    AuthStatus, ClientCapabilities, ElicitResult, Elicitation, ElicitationCapabilities, Empty,
    FileCapabilities, Implementation, InitializeParams, Object, PermissionOutcome,
    PermissionRequest, Version,
};
use crate::workspace::{Files, Terminals};

pub(super) type Callback<In, Out> = Arc<dyn Fn(In) -> BoxFuture<'static, Out> + Send + Sync>;
pub(super) type Dial = Callback<(), Result<Transport>>;

pub(super) fn callback<In, Out, Work>(
    function: impl FnOnce(In) -> Work + Clone + Send + Sync + 'static,
) -> Callback<In, Out>
where
    Work: Future<Output = Out> + Send + 'static,
{
    Arc::new(move |input| Box::pin(function.clone()(input)))
}

/// Settings for a [`Client`]. The capabilities that it declares follow from them.
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder(pub(super) Config);

#[derive(Clone)]
pub(super) struct Config {
    pub(super) endpoint: Endpoint,
    pub(super) max_version: Version,
    pub(super) reconnect_for: Duration,
    pub(super) on_permission: Option<Callback<PermissionRequest, PermissionOutcome>>,
    pub(super) on_form: Option<Callback<Elicitation, ElicitResult>>,
    pub(super) on_visit: Option<Callback<Elicitation, ElicitResult>>,
    pub(super) on_visited: Option<Callback<String, ()>>,
    pub(super) on_auth_status: Option<Callback<AuthStatus, ()>>,
    pub(super) files: Option<Arc<dyn Files>>,
    pub(super) terminals: Option<Arc<dyn Terminals>>,
    pub(super) methods: Router,
    pub(super) middleware: Vec<Middleware>,
    #[cfg(feature = "unstable")]
    pub(super) http: tieline_http::ClientOptions,
    #[cfg(feature = "unstable")]
    pub(super) providers: std::collections::HashMap<String, crate::tunnel::Provider>,
    info: Implementation,
    logs_in_by_terminal: bool,
    declared: Object,
}

impl ClientBuilder {
    pub(super) fn new() -> Self {
        // An agent's stray output is no request, and gets no answer.
        let dialect = edge::dialect(Version::V1).unreadable_id(UnreadableId::Silent);
        Self(Config {
            endpoint: Endpoint::new().dialect(dialect),
            max_version: Version::V1,
            reconnect_for: Duration::from_secs(30),
            on_permission: None,
            on_form: None,
            on_visit: None,
            on_visited: None,
            on_auth_status: None,
            files: None,
            terminals: None,
            methods: Router::new(),
            middleware: Vec::new(),
            #[cfg(feature = "unstable")]
            http: tieline_http::ClientOptions::new(),
            #[cfg(feature = "unstable")]
            providers: Default::default(),
            info: Implementation::new("tieline", env!("CARGO_PKG_VERSION")),
            logs_in_by_terminal: false,
            declared: Object::new(),
        })
    }

    /// Says who the client is.
    pub fn info(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.0.info = Implementation::new(name, version);
        self
    }

    /// Sets the highest version to ask for. The default is v1; [`Version::V2`] opts into
    /// the preview, and still works with an agent that has only v1.
    pub fn max_version(mut self, version: Version) -> Self {
        self.0.max_version = version.clamp(Version::V1, Version::V2);
        self
    }

    /// Answers requests for permission, which are otherwise rejected. If the turn is
    /// cancelled first, the future is dropped and the agent hears "cancelled".
    pub fn on_permission<Work>(
        mut self,
        decide: impl FnOnce(PermissionRequest) -> Work + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Work: Future<Output = PermissionOutcome> + Send + 'static,
    {
        self.0.on_permission = Some(callback(decide));
        self
    }

    /// Has the user fill in the agent's forms.
    pub fn on_form<Work>(
        mut self,
        ask: impl FnOnce(Elicitation) -> Work + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Work: Future<Output = ElicitResult> + Send + 'static,
    {
        self.0.on_form = Some(callback(ask));
        self
    }

    /// Asks the user whether to visit a page that the agent names.
    pub fn on_visit<Work>(
        mut self,
        ask: impl FnOnce(Elicitation) -> Work + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Work: Future<Output = ElicitResult> + Send + 'static,
    {
        self.0.on_visit = Some(callback(ask));
        self
    }

    /// Learns, by the question's id, that a visit has had its effect.
    pub fn on_visited<Work>(
        mut self,
        learn: impl FnOnce(String) -> Work + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Work: Future<Output = ()> + Send + 'static,
    {
        self.0.on_visited = Some(callback(learn));
        self
    }

    /// Learns of changes to the agent's login.
    pub fn on_auth_status<Work>(
        mut self,
        learn: impl FnOnce(AuthStatus) -> Work + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Work: Future<Output = ()> + Send + 'static,
    {
        self.0.on_auth_status = Some(callback(learn));
        self
    }

    /// Says that the program can run the agent in a terminal for the user to log in there.
    pub fn terminal_login(mut self) -> Self {
        self.0.logs_in_by_terminal = true;
        self
    }

    /// Lets a v1 agent read and write files, such as [`LocalFiles`](crate::workspace::LocalFiles).
    pub fn files(mut self, files: impl Files) -> Self {
        self.0.files = Some(Arc::new(files));
        self
    }

    /// Lets a v1 agent run commands, such as in [`LocalTerminals`](crate::workspace::LocalTerminals).
    pub fn terminals(mut self, terminals: impl Terminals) -> Self {
        self.0.terminals = Some(Arc::new(terminals));
        self
    }

    /// Serves further methods. One named `_a.dev/run` declares the extension `a.dev`.
    #[track_caller]
    pub fn methods(mut self, methods: Router) -> Self {
        for name in methods.methods().filter_map(edge::extension_of) {
            self.0.declared.entry(name).or_insert(json!({}));
        }
        self.0.methods = self.0.methods.merge(methods);
        self
    }

    /// Declares an extension, in the `_meta` of the capabilities.
    pub fn declare(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.declared.insert(name.into(), value.into());
        self
    }

    /// Sets how long a call tries to restore a lost connection. The default is 30 s.
    pub fn reconnect_for(mut self, duration: Duration) -> Self {
        self.0.reconnect_for = duration;
        self
    }

    /// Sets the limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.endpoint = self.0.endpoint.limits(limits);
        self
    }

    /// Puts a [`Middleware`] around every request and notification from the agent.
    pub fn middleware(mut self, middleware: impl Into<Middleware>) -> Self {
        self.0.middleware.push(middleware.into());
        self
    }

    /// Shows every frame to a [`Tap`].
    pub fn tap(mut self, tap: impl Into<Tap>) -> Self {
        self.0.endpoint = self.0.endpoint.tap(tap);
        self
    }

    /// Runs the connection on `runtime`.
    pub fn runtime(mut self, runtime: Runtime) -> Self {
        self.0.endpoint = self.0.endpoint.runtime(runtime);
        self
    }

    /// Starts an agent as a child process, and shakes hands with it.
    pub async fn spawn(self, mut command: impl BorrowMut<Command>) -> Result<Client> {
        let config = Arc::new(self.0);
        let start = || std::future::ready(Transport::spawn(command.borrow_mut()));
        let link = Link::open(&config, start).await?;
        Ok(Client::new(config, link, None))
    }

    /// Shakes hands with the agent at the other end of `transport`.
    pub async fn over(self, transport: Transport) -> Result<Client> {
        let (config, mut transport) = (Arc::new(self.0), Some(transport));
        let spent = || Error::protocol("the agent took neither version's handshake");
        let take = || std::future::ready(transport.take().ok_or_else(spent));
        let link = Link::open(&config, take).await?;
        Ok(Client::new(config, link, None))
    }

    /// Connects through `dial`, and again whenever a call finds the connection lost.
    /// Sessions are then resumed as they are next used. A turn that was running fails.
    pub async fn dial<Work>(
        self,
        dial: impl FnOnce() -> Work + Clone + Send + Sync + 'static,
    ) -> Result<Client>
    where
        Work: Future<Output = Result<Transport>> + Send + 'static,
    {
        let (config, dial) = (Arc::new(self.0), callback(|()| dial()));
        let link = Link::open(&config, || dial(())).await?;
        Ok(Client::new(config, link, Some(dial)))
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").finish_non_exhaustive()
    }
}

impl Config {
    pub(super) fn hello(&self, version: Version) -> InitializeParams {
        let mut can = ClientCapabilities::new();
        if version == Version::V1 {
            let files = FileCapabilities::new()
                .read_text_file(self.files.is_some())
                .write_text_file(self.files.as_ref().is_some_and(|it| it.is_writable()));
            can = can
                .showing_everything()
                .fs(files)
                .terminal(self.terminals.is_some());
        }
        if self.on_form.is_some() || self.on_visit.is_some() {
            can.elicitation = Some(ElicitationCapabilities {
                form: self.on_form.as_ref().map(|_| Empty::new()),
                url: self.on_visit.as_ref().map(|_| Empty::new()),
                ..ElicitationCapabilities::new()
            });
        }
        can.auth.terminal = self.logs_in_by_terminal;
        can.meta = (!self.declared.is_empty()).then(|| self.declared.clone());
        InitializeParams::new(version)
            .client_info(self.info.clone())
            .client_capabilities(can)
    }
}
