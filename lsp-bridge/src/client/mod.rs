//! An LSP client: the handshake, raw requests, and answers to what a server asks.

mod capabilities;
mod signals;

use std::borrow::BorrowMut;
use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tieline_jsonrpc::{
    Borrowed, CallOptions, Dialect, Endpoint, Error, Framing, Limits, Peer, Reply, Request, Result,
    Service, Tap, Transport, UnreadableId,
};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::sync::watch;

use self::signals::Profile;
pub(crate) use self::signals::{Signals, items};
use crate::root;
use crate::text::Encoding;

/// How long a server gets for each step of shutting down.
const FAREWELL: Duration = Duration::from_secs(1);

type Listener = dyn Fn(&str, &Value) + Send + Sync;

/// An initialized connection to one language server, for raw requests.
///
/// It answers the server's own requests, and declines `workspace/applyEdit`.
/// Documents are the caller's to open; a [`Workspace`](crate::Workspace) does that by itself.
/// Dropping the client ends a spawned server and its descendants.
pub struct Client {
    peer: Peer,
    capabilities: Value,
    signals: watch::Sender<Signals>,
    timeout: Duration,
}

/// The options of a [`Client`].
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    pub(crate) profile: Profile,
    initialization_options: Value,
    timeout: Duration,
    endpoint: Endpoint,
    listener: Option<Arc<Listener>>,
}

impl Client {
    /// Sets options before connecting.
    pub fn builder() -> ClientBuilder {
        ClientBuilder {
            profile: Profile {
                root: ".".into(),
                ..Profile::default()
            },
            initialization_options: Value::Null,
            timeout: Duration::from_secs(60),
            endpoint: Endpoint::new().dialect(
                Dialect::PLAIN
                    .batches(false)
                    .unreadable_id(UnreadableId::Silent),
            ),
            listener: None,
        }
    }

    /// Starts a server for the current folder, and speaks to it over standard input and output.
    pub async fn spawn(command: impl BorrowMut<Command>) -> Result<Self> {
        Self::builder().spawn(command).await
    }

    /// Connects over TCP to a server, for the current folder.
    pub async fn connect(address: impl ToSocketAddrs) -> Result<Self> {
        Self::builder().connect(address).await
    }

    /// Speaks to a server over `transport`, for the current folder.
    pub async fn over(transport: Transport) -> Result<Self> {
        Self::builder().over(transport).await
    }

    /// The capabilities that the server declared in the handshake, as it sent them.
    pub fn capabilities(&self) -> &Value {
        &self.capabilities
    }

    /// The unit of the columns that the server reads and writes.
    pub fn encoding(&self) -> Encoding {
        capabilities::encoding(&self.capabilities)
    }

    /// False if `method` needs a capability that the server has neither declared nor registered.
    pub fn supports(&self, method: &str) -> bool {
        self.declares(&self.signals.borrow(), method)
    }

    /// As [`supports`](Self::supports), for a caller that has borrowed the signals.
    pub(crate) fn declares(&self, signals: &Signals, method: &str) -> bool {
        capabilities::declares(&self.capabilities, method) || signals.registered(method)
    }

    pub(crate) fn signals(&self) -> &watch::Sender<Signals> {
        &self.signals
    }

    /// Sends a request. Dropping the future cancels it at the server.
    pub async fn request<R: DeserializeOwned + Send + Sync + 'static>(
        &self,
        method: &str,
        params: &(impl Serialize + Sync),
    ) -> Result<R> {
        if !self.supports(method) {
            return Err(Error::unsupported(method));
        }
        self.peer
            .call_with(
                method.to_owned(),
                Borrowed(params),
                CallOptions::new().timeout(self.timeout),
            )
            .await
    }

    /// Sends a notification, and waits if the server is slow to read.
    pub async fn notify(&self, method: &str, params: &(impl Serialize + Sync)) -> Result<()> {
        let sent = tokio::time::timeout(
            self.timeout,
            self.peer.notify(method.to_owned(), Borrowed(params)),
        )
        .await;
        sent.unwrap_or_else(|_| Err(Error::timeout("the server does not read its input")))
    }

    /// Whether no request can be answered any more.
    pub fn is_closed(&self) -> bool {
        self.peer.is_closed()
    }

    /// Waits until the connection has ended, and gives the reason.
    pub async fn closed(&self) -> Error {
        self.peer.closed().await
    }

    /// Sends `shutdown` and `exit`, then ends a spawned server that is still there.
    pub async fn close(&self) {
        let _: Result<Value> = self
            .peer
            .call_with(
                "shutdown",
                (),
                CallOptions::new().timeout(FAREWELL).no_cancel(),
            )
            .await;
        let _ = self.peer.try_notify("exit", ());
        let _ = tokio::time::timeout(FAREWELL, self.closed()).await;
        if let Some(process) = self.peer.process() {
            process.terminate();
        }
        let _ = tokio::time::timeout(FAREWELL * 3, self.peer.close()).await;
    }
}

impl ClientBuilder {
    /// Sets the project's folder.
    pub fn root(mut self, root: impl Into<PathBuf>) -> Self {
        self.profile.root = root.into();
        self
    }

    /// Sets the `initializationOptions`.
    pub fn initialization_options(self, initialization_options: Value) -> Self {
        Self {
            initialization_options,
            ..self
        }
    }

    /// Sets what `workspace/configuration` is answered from.
    pub fn settings(mut self, settings: Value) -> Self {
        self.profile.settings = settings;
        self
    }

    /// Sets how long a request may take. The default is 60 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets the connection's limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self {
            endpoint: self.endpoint.limits(limits),
            ..self
        }
    }

    /// Shows every frame to `tap`.
    pub fn tap(self, tap: impl Into<Tap>) -> Self {
        Self {
            endpoint: self.endpoint.tap(tap),
            ..self
        }
    }

    /// Shows `listener` the method and params of each notification, in order. It must not block.
    pub fn on_notification(self, listener: impl Fn(&str, &Value) + Send + Sync + 'static) -> Self {
        Self {
            listener: Some(Arc::new(listener)),
            ..self
        }
    }

    /// Starts a server, and speaks to it over standard input and output.
    pub async fn spawn(self, command: impl BorrowMut<Command>) -> Result<Client> {
        self.over(Transport::spawn(command)?).await
    }

    /// Connects to a server over TCP.
    pub async fn connect(self, address: impl ToSocketAddrs) -> Result<Client> {
        let stream = tokio::time::timeout(self.timeout, TcpStream::connect(address)).await;
        let stream =
            stream.map_err(|_| Error::timeout("the server does not accept the connection"))?;
        // A server elsewhere would look for our process among its own, and exit.
        self.initialize(Transport::tcp(stream.map_err(Error::transport)?)?, None)
            .await
    }

    /// Speaks to a server over `transport`.
    pub async fn over(self, transport: Transport) -> Result<Client> {
        self.initialize(transport, Some(std::process::id())).await
    }

    async fn initialize(mut self, transport: Transport, process: Option<u32>) -> Result<Client> {
        let root = &mut self.profile.root;
        *root = dunce::canonicalize(&root)
            .map_err(|error| Error::transport(error).context(root.display()))?;
        let mut params = json!({
            "processId": process,
            "clientInfo": { "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") },
            "rootUri": root::uri(root),
            "workspaceFolders": self.profile.folders(),
            "capabilities": capabilities::offered(),
        });
        if !self.initialization_options.is_null() {
            params["initializationOptions"] = self.initialization_options;
        }
        let signals = watch::Sender::new(Signals::new(self.profile));
        let responder = Responder {
            signals: signals.clone(),
            listener: self.listener,
        };
        let peer = self
            .endpoint
            .connect(transport.framing(Framing::ContentLength), responder)?;
        let result: Value = peer
            .call_with(
                "initialize",
                params,
                CallOptions::new().timeout(self.timeout).no_cancel(),
            )
            .await?;
        let client = Client {
            peer,
            capabilities: result["capabilities"].clone(),
            signals,
            timeout: self.timeout,
        };
        client.notify("initialized", &json!({})).await?;
        Ok(client)
    }
}

/// Serves the server. It never waits, so a signal takes effect before any reply that follows it.
struct Responder {
    signals: watch::Sender<Signals>,
    listener: Option<Arc<Listener>>,
}

impl Service for Responder {
    fn call(&self, mut request: Request) -> Reply {
        let params: Value = match request.take_params() {
            Ok(params) => params,
            Err(error) => return error.into(),
        };
        let method = &request.method;
        if request.is_notification() {
            self.signals
                .send_modify(|signals| signals.observe(method, &params));
            self.listener
                .iter()
                .for_each(|listener| listener(method, &params));
            return Reply::done();
        }
        let mut answer = None;
        self.signals
            .send_modify(|signals| answer = signals.answer(method, params));
        Reply::ready(answer.ok_or_else(|| Error::method_not_found(method)))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("encoding", &self.encoding())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("root", &self.profile.root)
            .finish_non_exhaustive()
    }
}
