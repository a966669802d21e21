//! A server's settings.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tieline_http::{Auth, HttpService, Listener, ServerOptions};
use tieline_jsonrpc::{Dialect, Endpoint, Middleware, Router, Runtime, Service, Tap};
use tieline_store::Store;
use tokio::net::ToSocketAddrs;

use super::card::{Cards, Offer, Sign, public_url};
use super::engine::Engine;
use super::front::Front;
use super::rpc::{Operations, Versions};
use super::slots::Slots;
use super::tasks::Tasks;
use super::webhooks::Poster;
use super::{Agent, Running};
use crate::error::internal;
use crate::types::AgentCard;
use crate::{CancelToken, Error, Limits, Result};

/// An [`Agent`], its card, and how they are served.
///
/// The card's interfaces, capabilities and security schemes follow from these settings.
#[must_use]
pub struct Server {
    card: AgentCard,
    agent: Box<dyn Agent>,
    store: Store,
    options: ServerOptions,
    auth: Option<Auth>,
    limits: Option<Limits>,
    public_url: Option<String>,
    grpc_address: Option<String>,
    extended_card: Option<AgentCard>,
    signers: Vec<Sign>,
    tenants: Vec<String>,
    poster: Option<Result<Arc<dyn Poster>>>,
    methods: Router,
    middleware: Vec<Middleware>,
    tap: Option<Tap>,
    legacy: bool,
    assume_current: bool,
    #[cfg(feature = "communication")]
    communication: bool,
    interruptible: bool,
    reruns: u32,
    patience: Duration,
    retention: Option<Duration>,
    grace: Duration,
    max_turns: usize,
    max_webhooks: usize,
}

impl Server {
    /// Serves `agent` with its tasks in memory, to anyone who can reach it.
    pub fn new(card: AgentCard, agent: impl Agent) -> Self {
        Self {
            card,
            agent: Box::new(agent),
            store: Store::memory(),
            options: ServerOptions::new(),
            auth: None,
            limits: None,
            public_url: None,
            grpc_address: None,
            extended_card: None,
            signers: Vec::new(),
            tenants: Vec::new(),
            poster: None,
            methods: Router::new(),
            middleware: Vec::new(),
            tap: None,
            legacy: true,
            assume_current: false,
            #[cfg(feature = "communication")]
            communication: false,
            interruptible: false,
            reruns: 0,
            patience: Duration::from_secs(24 * 3600),
            retention: None,
            grace: Duration::from_secs(30),
            max_turns: 16_384,
            max_webhooks: 16_384,
        }
    }

    /// Keeps tasks in `store`. Servers that share a store are replicas of one
    /// agent, so different agents need different stores.
    pub fn store(mut self, store: Store) -> Self {
        self.store = store;
        self
    }

    /// Sets the allowed hosts and origins, and the limits of HTTP.
    pub fn http(mut self, options: ServerOptions) -> Self {
        self.options = options;
        self
    }

    /// Authenticates every request but the card's. Each caller then sees only its own tasks.
    pub fn auth(mut self, auth: Auth) -> Self {
        self.auth = Some(auth);
        self
    }

    /// Sets the size of a message, and the bytes that running requests may hold.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Some(limits);
        self
    }

    /// Sets the URL that the card tells callers to use, and allows its host. It is
    /// needed behind a proxy, on a wildcard address and inside another server.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.public_url = Some(url.into());
        self
    }

    /// Sets the `host:port` that the card gives for gRPC. With a
    /// [`public_url`](Self::public_url) and without this, the card offers no gRPC.
    #[cfg(feature = "grpc")]
    pub fn grpc_address(mut self, address: impl Into<String>) -> Self {
        self.grpc_address = Some(address.into());
        self
    }

    /// Gives authenticated callers a fuller card.
    pub fn extended_card(mut self, card: AgentCard) -> Self {
        self.extended_card = Some(card);
        self
    }

    /// Signs the cards. Call it once for each key.
    #[cfg(feature = "signing")]
    pub fn sign(mut self, signer: crate::signing::CardSigner) -> Self {
        self.signers.push(Box::new(move |card| signer.sign(card)));
        self
    }

    /// Serves only these tenants, and each one's card under `/TENANT`. By default
    /// any tenant may be named. A tenant is a name space; it proves no identity.
    pub fn tenants(mut self, tenants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tenants.extend(tenants.into_iter().map(Into::into));
        self
    }

    /// Posts tasks' events to the webhooks that callers register.
    #[cfg(feature = "client")]
    pub fn push(mut self, push: super::Push) -> Self {
        self.poster = Some(push.build().map(|poster| Arc::new(poster) as _));
        self
    }

    /// Answers further JSON-RPC methods, as extensions define them.
    #[track_caller]
    pub fn methods(mut self, methods: Router) -> Self {
        self.methods = self.methods.merge(methods);
        self
    }

    /// Puts a [`Middleware`] around every operation, and around the middleware added
    /// so far. It sees the methods and params of 1.0, whatever the binding and version.
    pub fn middleware(mut self, middleware: impl Into<Middleware>) -> Self {
        self.middleware.push(middleware.into());
        self
    }

    /// Shows every JSON-RPC frame to `tap`, those of streams included.
    pub fn tap(mut self, tap: impl Into<Tap>) -> Self {
        self.tap = Some(tap.into());
        self
    }

    /// Sets whether version 0.3 is served over JSON-RPC. It is by default.
    pub fn legacy(mut self, legacy: bool) -> Self {
        self.legacy = legacy;
        self
    }

    /// Serves 1.0 operations that come without `A2A-Version`, which the protocol reads as 0.3.
    pub fn assume_current_version(mut self) -> Self {
        self.assume_current = true;
        self
    }

    /// Also serves the REST API of the Agent Communication Protocol, at `/ping`, `/agents`,
    /// `/runs`, `/sessions` and `/resources`. No tenant can then have one of those names.
    #[cfg(feature = "communication")]
    pub fn communication(mut self) -> Self {
        self.communication = true;
        self
    }

    /// Lets a message for a working task replace the running turn. By default it is refused.
    pub fn interruptible(mut self) -> Self {
        self.interruptible = true;
        self
    }

    /// Declares that a turn is safe to repeat: one whose server died is run
    /// again, up to `times`, before its task fails.
    pub fn reruns(mut self, times: u32) -> Self {
        self.reruns = times;
        self
    }

    /// Sets how long a task waits for its caller before it fails. Default: 24 hours.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Removes a task this long after its end. By default it stays while the store has room.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.retention = Some(retention);
        self
    }

    /// Sets how long a shutdown waits for running turns. Default: 30 s.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Sets how many turns this server runs at once. Default: 16,384.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.max_turns = turns;
        self
    }

    /// Sets how many webhooks of unfinished tasks this server posts to. Default: 16,384.
    pub fn max_webhooks(mut self, webhooks: usize) -> Self {
        self.max_webhooks = webhooks;
        self
    }

    /// Serves every binding on `address` until the future is dropped.
    pub async fn serve_http(self, address: impl ToSocketAddrs) -> Result<()> {
        let listener = Listener::bind(address).await;
        self.serve_on(listener.map_err(Error::transport)?).await
    }

    /// Serves every binding on `listener` until it has shut down, and its running
    /// turns have ended or been handed over.
    pub async fn serve_on(self, mut listener: Listener) -> Result<()> {
        let signal = listener.take_shutdown();
        self.listen(listener)?.serve_until(signal).await
    }

    /// Starts serving on `address` in the background.
    pub async fn bind(self, address: impl ToSocketAddrs) -> Result<Running> {
        self.listen(Listener::bind(address).await.map_err(Error::transport)?)
    }

    /// Starts serving on `listener` in the background. The handle shuts it down, in place
    /// of the listener's own signal.
    pub fn listen(self, listener: Listener) -> Result<Running> {
        Ok(self.build(Some(listener.local_addr()))?.listen(listener))
    }

    /// Starts the engine with no listener, for another server to mount
    /// [`Running::service`]. It needs a [`public_url`](Self::public_url).
    pub fn start(self) -> Result<Running> {
        self.build(None)
    }

    /// A tower service to mount in axum: [`start`](Self::start) without the means to drain.
    pub fn into_service(self) -> Result<HttpService> {
        Ok(self.start()?.service())
    }

    fn build(mut self, bound: Option<SocketAddr>) -> Result<Running> {
        let runtime = Runtime::current()?;
        let url = match (self.public_url, bound) {
            (Some(url), _) => url,
            (None, Some(address)) => {
                if cfg!(feature = "grpc") {
                    self.grpc_address.get_or_insert_with(|| address.to_string());
                }
                format!("http://{address}/")
            }
            (None, None) => return Err(internal("the agent's card needs a URL: set `public_url`")),
        };
        let prefix = public_url(&url)?.path().trim_end_matches('/').to_owned();

        let mut options = self.options.allow_host(&url);
        if let Some(address) = &self.grpc_address {
            options = options.allow_host(format!(
                "http://{}",
                address.rsplit('/').next().unwrap_or_default()
            ));
        }
        if let Some(auth) = self.auth {
            options = options.auth(auth);
        }
        let mut endpoint = Endpoint::new().dialect(Dialect::PLAIN.batches(false).no_cancel());
        if let Some(limits) = self.limits {
            options = options
                .max_body(limits.message_bytes)
                .max_held_bytes(limits.running_bytes);
            endpoint = endpoint.limits(limits);
        }
        if let Some(tap) = self.tap {
            endpoint = endpoint.tap(tap);
        }

        let poster = self.poster.transpose()?;
        let offer = Offer {
            url: &url,
            grpc: self.grpc_address,
            legacy: self.legacy,
            push: poster.is_some(),
            extended: self.extended_card.is_some(),
            auth: options.authentication(),
        };
        for card in [&mut self.card].into_iter().chain(&mut self.extended_card) {
            self.agent.describe(card);
            offer.complete(card);
        }
        let extended = self.extended_card.as_ref();
        let engine = Engine {
            cards: Cards::new(&self.card, extended, &self.tenants, &self.signers)?,
            agent: self.agent,
            runtime,
            card: self.card,
            extended_card: self.extended_card,
            tasks: Tasks {
                store: self.store,
                patience: self.patience,
                retention: self.retention,
            },
            tenants: self.tenants,
            interruptible: self.interruptible,
            reruns: self.reruns,
            turns: Slots::new(self.max_turns, "running turns"),
            webhooks: Slots::new(self.max_webhooks, "webhooks"),
            poster,
            closing: CancelToken::new(),
            quiet: CancelToken::new(),
        }
        .start();

        let operations: Arc<dyn Service> = Arc::new(Operations {
            engine: engine.clone(),
            methods: self.methods,
        });
        let wrap = |inner, middleware: &Middleware| middleware.wrap(inner);
        let front = Front {
            engine: engine.clone(),
            endpoint,
            versions: Versions {
                operations: self.middleware.iter().fold(operations, wrap),
                legacy: self.legacy,
                assume_current: self.assume_current,
            },
            prefix,
            #[cfg(feature = "communication")]
            manifest: self
                .communication
                .then(|| super::communication::Manifest::new(&engine.card, &url)),
        };
        let service = HttpService::new(front, options);
        Ok(Running::new(engine, service, url, self.grace))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.card.name)
            .finish_non_exhaustive()
    }
}
