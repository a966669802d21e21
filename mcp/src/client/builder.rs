//! The settings of a client, and the ways to open one.

use std::borrow::BorrowMut;
use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use tieline_jsonrpc::{
    Dialect, Endpoint, ErrorKind, Limits, Middleware, Result, Router, Runtime, Service, Tap,
    Transport, UnreadableId, json,
};

use super::handler::{Callbacks, callback};
use super::handshake::Handshake;
use super::inbox::{Inbox, Receiver};
use super::{Client, ClientHandler};
use crate::Revision;
use crate::types::{
    Adapt, ClientCapabilities, CreateMessageParams, CreateMessageResult, ElicitParams,
    ElicitResult, Implementation, Object, RequestMeta, Root, TASKS_EXTENSION, method,
};

/// A stray line on a server's output is logged, and gets no answer.
const DIALECT: Dialect = Dialect::PLAIN
    .null_ids(false)
    .cancel(method::CANCELLED.name, "requestId")
    .answers_cancelled(false)
    .unreadable_id(UnreadableId::Silent);

/// The settings of a [`Client`]. One value can open any number of them.
///
/// The client declares what it has been given a way to answer, and nothing else.
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    pub(super) identity: Implementation,
    pub(super) revision: Option<Revision>,
    pub(super) probe_timeout: Duration,
    pub(super) max_rounds: usize,
    pub(super) checks_output: bool,
    pub(super) endpoint: Endpoint,
    pub(super) router: Router,
    #[cfg(feature = "http-client")]
    pub(crate) http: super::http::Settings,
    extensions: Object,
    callbacks: Callbacks,
    handler: Option<Arc<dyn ClientHandler>>,
    middleware: Vec<Middleware>,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self {
            identity: Implementation::new("tieline", env!("CARGO_PKG_VERSION")),
            revision: None,
            probe_timeout: Duration::from_secs(10),
            max_rounds: 32,
            checks_output: cfg!(feature = "validation"),
            endpoint: Endpoint::new().dialect(DIALECT),
            router: Router::new(),
            #[cfg(feature = "http-client")]
            http: Default::default(),
            extensions: Object::new(),
            callbacks: Callbacks::default(),
            handler: None,
            middleware: Vec::new(),
        }
    }
}

impl ClientBuilder {
    /// Sets the name and version that servers are told.
    pub fn info(self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.identity(Implementation::new(name, version))
    }

    /// Sets all that servers are told of this program.
    pub fn identity(self, identity: Implementation) -> Self {
        Self { identity, ..self }
    }

    /// Asks for `revision` without probing. A legacy server may still answer
    /// with another legacy revision, which [`Client::revision`] then gives.
    pub fn revision(self, revision: Revision) -> Self {
        Self {
            revision: Some(revision),
            ..self
        }
    }

    /// Sets how long a server on a byte stream may stay wholly silent before it
    /// is taken for a legacy one. Default: 10 s.
    pub fn probe_timeout(self, probe_timeout: Duration) -> Self {
        Self {
            probe_timeout,
            ..self
        }
    }

    /// Sets how often one call may be sent, as its server asks for input. Default: 32.
    pub fn max_rounds(self, max_rounds: usize) -> Self {
        Self { max_rounds, ..self }
    }

    /// Passes a tool's structured result on without checking it against the
    /// tool's output schema, as suits a proxy or a server whose schemas are wrong.
    pub fn skip_output_check(self) -> Self {
        Self {
            checks_output: false,
            ..self
        }
    }

    /// Has the user fill in the forms that a server sends.
    pub fn on_form<F, Fut>(mut self, ask: F) -> Self
    where
        F: FnOnce(ElicitParams) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<ElicitResult>> + Send + 'static,
    {
        self.callbacks.form = Some(callback(ask));
        self
    }

    /// Asks the user to visit the URLs that a server names. Never open one without consent.
    pub fn on_visit<F, Fut>(mut self, ask: F) -> Self
    where
        F: FnOnce(ElicitParams) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<ElicitResult>> + Send + 'static,
    {
        self.callbacks.visit = Some(callback(ask));
        self
    }

    /// Has a model write the messages that a server asks for.
    pub fn on_sampling<F, Fut>(mut self, sample: F) -> Self
    where
        F: FnOnce(CreateMessageParams) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<CreateMessageResult>> + Send + 'static,
    {
        self.callbacks.sampling = Some(callback(sample));
        self
    }

    /// Declares that the function of [`on_sampling`](Self::on_sampling) lets the model use tools.
    pub fn sampling_tools(mut self) -> Self {
        self.callbacks.sampling_tools = true;
        self
    }

    /// Names the folders that servers may work in.
    pub fn roots(self, roots: impl IntoIterator<Item = Root>) -> Self {
        let roots = Vec::from_iter(roots);
        self.on_roots(async move || Ok(roots))
    }

    /// Names folders that can change. See [`Client::roots_changed`].
    pub fn on_roots<F, Fut>(mut self, roots: F) -> Self
    where
        F: FnOnce() -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<Root>>> + Send + 'static,
    {
        self.callbacks.roots = Some(callback(|()| roots()));
        self
    }

    /// Answers all questions with `handler`, in place of the `on_…` functions.
    pub fn handler(self, handler: impl ClientHandler) -> Self {
        Self {
            handler: Some(Arc::new(handler)),
            ..self
        }
    }

    /// Declares an extension, with its settings.
    pub fn declare(mut self, id: impl Into<String>, settings: Object) -> Self {
        self.extensions.insert(id.into(), settings.into());
        self
    }

    /// Serves the requests and notifications of extensions.
    pub fn methods(self, router: Router) -> Self {
        Self {
            router: self.router.merge(router),
            ..self
        }
    }

    /// Puts a [`Middleware`] around the requests and notifications that a server sends.
    pub fn middleware(mut self, middleware: impl Into<Middleware>) -> Self {
        self.middleware.push(middleware.into());
        self
    }

    /// Sets the limits, among them the timeout of calls.
    pub fn limits(self, limits: Limits) -> Self {
        Self {
            endpoint: self.endpoint.limits(limits),
            ..self
        }
    }

    /// Shows every frame to a [`Tap`].
    pub fn tap(self, tap: impl Into<Tap>) -> Self {
        Self {
            endpoint: self.endpoint.tap(tap),
            ..self
        }
    }

    /// Runs connections on `runtime`.
    pub fn runtime(self, runtime: Runtime) -> Self {
        Self {
            endpoint: self.endpoint.runtime(runtime),
            ..self
        }
    }

    /// Starts a server as a child process, which ends with the client. An old
    /// server that the probe kills or stalls is started a second time.
    pub async fn spawn(&self, mut command: impl BorrowMut<Command>) -> Result<Client> {
        let can_restart = self.revision.is_none();
        let transport = Transport::spawn(command.borrow_mut())?;
        let handshake = self.handshake(transport, Inbox::new(self, None)?, can_restart)?;
        let first = handshake.peer.clone();
        match handshake.run(self.first_revision()).await {
            Err(error)
                if can_restart
                    && matches!(error.kind(), ErrorKind::Closed | ErrorKind::Timeout) =>
            {
                tracing::debug!(%error, "starting the server again, without the probe");
                // The second must not find the first's port or lock taken.
                first.close().await;
                let transport = Transport::spawn(command.borrow_mut())?;
                self.handshake(transport, Inbox::new(self, None)?, false)?
                    .run(Revision::LATEST_LEGACY)
                    .await
            }
            outcome => outcome,
        }
    }

    /// Talks to the server at the other end of `transport`.
    pub async fn over(&self, transport: Transport) -> Result<Client> {
        self.handshake(transport, Inbox::new(self, None)?, false)?
            .run(self.first_revision())
            .await
    }

    pub(super) fn handshake(
        &self,
        transport: Transport,
        inbox: Arc<Inbox>,
        can_restart: bool,
    ) -> Result<Handshake> {
        let receiver: Arc<dyn Service> = Arc::new(Receiver(inbox.clone()));
        let service = self
            .middleware
            .iter()
            .fold(receiver, |inner, around| around.wrap(inner));
        Ok(Handshake {
            peer: self.endpoint.connect(transport, service)?,
            inbox,
            can_restart,
        })
    }

    pub(super) fn first_revision(&self) -> Revision {
        self.revision.unwrap_or(Revision::LATEST)
    }

    pub(super) fn answerer(&self) -> &dyn ClientHandler {
        self.handler.as_deref().unwrap_or(&self.callbacks)
    }

    /// Adds to a handler's capabilities what the client has in any case.
    pub(super) fn declared(
        &self,
        mut declared: ClientCapabilities,
        revision: Revision,
    ) -> ClientCapabilities {
        if !self.extensions.is_empty() {
            declared
                .extensions
                .get_or_insert_default()
                .extend(self.extensions.clone());
        }
        if revision.is_modern() {
            declared = declared.with_extension(TASKS_EXTENSION, Object::new());
            declared
                .roots
                .iter_mut()
                .for_each(|roots| roots.list_changed = None);
        }
        declared.adapt(revision);
        declared
    }

    pub(super) fn meta(&self, able: ClientCapabilities, revision: Revision) -> RequestMeta {
        RequestMeta::new()
            .protocol_version(revision)
            .client_capabilities(self.declared(able, revision))
            .client_info(self.identity.clone())
    }

    /// The members of [`meta`](Self::meta) for a request in `revision`, each followed by a comma.
    pub(super) fn stamp(&self, able: ClientCapabilities, revision: Revision) -> Result<Vec<u8>> {
        let mut stamp = Vec::new();
        if revision.is_modern() {
            json::write(&mut stamp, &self.meta(able, revision))?;
            stamp.remove(0);
            stamp.pop();
            stamp.push(b',');
        }
        Ok(stamp)
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("name", &self.identity.name)
            .field("revision", &self.revision)
            .finish_non_exhaustive()
    }
}
