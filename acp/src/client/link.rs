//! One connection to an agent, and the sessions that are open on it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tieline_jsonrpc::{
    CallOptions, Error, ErrorKind, Feed, Middleware, Payload, Peer, Result, Service, Transport,
};

use super::builder::{Config, Dial};
use super::desk::Desk;
use super::route::{Item, Route};
use crate::edge::{Wire, method, require};
use crate::lock;
use crate::types::{
    AgentCapabilities, Empty, InitializeResult, McpServer, Offer, ReplayFrom, SessionRef, Setup,
    SystemPromptMode, Version,
};

pub(super) struct Link {
    pub(super) peer: Peer,
    pub(super) hello: InitializeResult,
    desk: Arc<Desk>,
}

/// The ways to open a session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Open {
    New,
    Load,
    Resume,
    #[cfg(feature = "unstable")]
    Fork,
}

impl Link {
    pub(super) async fn open<Work>(
        config: &Arc<Config>,
        mut dial: impl FnMut() -> Work,
    ) -> Result<Self>
    where
        Work: Future<Output = Result<Transport>>,
    {
        let mut version = config.max_version;
        loop {
            let desk = Arc::new(Desk::new(config.clone()));
            let wrap = |inner, middleware: &Middleware| middleware.wrap(inner);
            let service = config
                .middleware
                .iter()
                .fold(desk.clone() as Arc<dyn Service>, wrap);
            let peer = config.endpoint.connect(dial().await?, service)?;
            match shake_hands(&peer, config, version).await {
                Ok(hello) => return Ok(Self { peer, hello, desk }),
                // An older agent may refuse a second `initialize`.
                Err(error) if error.kind() == ErrorKind::Peer && version > Version::V1 => {
                    version = Version::V1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) async fn redial(config: &Arc<Config>, dial: &Dial) -> Result<Self> {
        let runtime = config.endpoint.get_runtime()?;
        let (start, mut pause) = (runtime.now(), Duration::from_millis(50));
        loop {
            match Self::open(config, || dial(())).await {
                Err(error)
                    if may_pass(&error) && runtime.now() - start + pause < config.reconnect_for => {
                }
                opened => return opened,
            }
            runtime.sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    pub(super) fn version(&self) -> Version {
        self.hello.protocol_version
    }

    pub(super) fn can(&self) -> &AgentCapabilities {
        &self.hello.agent_capabilities
    }

    pub(super) fn pick<T>(&self, v1: T, v2: T) -> T {
        if self.version() == Version::V1 {
            v1
        } else {
            v2
        }
    }

    /// Sends a call whose outcome `hook` takes, in its place among the updates.
    pub(super) fn call_hooked<R>(
        &self,
        name: &str,
        params: impl tieline_jsonrpc::Encode,
        options: CallOptions,
        hook: impl FnOnce(Result<R>) + Send + Sync + 'static,
    ) where
        R: DeserializeOwned + Clone + Send + Sync + 'static,
    {
        let options = options.on_reply(|outcome| hook(typed(outcome)));
        let call = self
            .peer
            .downgrade()
            .call_with::<_, R>(name, params, options);
        self.peer.runtime().spawn(async { _ = call.await });
    }

    /// Asks for a session. Its feed holds any replay, and then the outcome.
    pub(super) fn attach(self: &Arc<Self>, how: Open, mut setup: Setup) -> Result<Arc<Attached>> {
        let name = self.method_for(how)?;
        self.check(&setup)?;
        setup.mcp_servers.get_or_insert_default();
        setup.replay_from = self.pick(
            None,
            (how == Open::Load).then(|| ReplayFrom::Start(Empty::new())),
        );
        setup.session_id.take_if(|_| how == Open::New);

        let (feeder, feed) = self.peer.feed();
        let options = CallOptions::new().feed(&feeder);
        let route = Arc::new(Route::new(
            feeder,
            &setup,
            self.version(),
            how == Open::Load,
        ));
        let known = setup.session_id.clone();
        let known = known.filter(|_| matches!(how, Open::Load | Open::Resume));
        self.desk.expect(known.as_deref(), &route);
        let (desk, opening) = (self.desk.clone(), route.clone());
        let (params, peer) = (Wire(setup, self.version()), self.peer.downgrade());
        let can_close = self.can().session_capabilities.close.is_some();
        self.call_hooked(name, params, options, move |offer: Result<Wire<Offer>>| {
            let unwanted = desk.opened(known.is_some(), &opening, offer.map(|offer| offer.0));
            if let Some(id) = unwanted.filter(|_| can_close) {
                let closed = peer.call::<_, Empty>(method::CLOSE, SessionRef::new(id));
                peer.runtime().spawn(async { _ = closed.await });
            }
        });
        Ok(Arc::new(Attached {
            link: self.clone(),
            route,
            feed: Mutex::new(feed),
        }))
    }

    fn method_for(&self, how: Open) -> Result<&'static str> {
        let sessions = &self.can().session_capabilities;
        match how {
            Open::New => {
                require(self.pick(true, self.can().load_session), "session").map(|()| method::NEW)
            }
            Open::Load => require(self.can().load_session, "loadSession")
                .map(|()| self.pick(method::LOAD, method::RESUME)),
            Open::Resume => require(sessions.resume.is_some(), "sessionCapabilities.resume")
                .map(|()| method::RESUME),
            #[cfg(feature = "unstable")]
            Open::Fork => {
                require(sessions.fork.is_some(), "sessionCapabilities.fork").map(|()| method::FORK)
            }
        }
    }

    fn check(&self, setup: &Setup) -> Result<()> {
        if let Some(path) = setup.roots().find(|path| !path.has_root()) {
            return Err(Error::invalid_params(format_args!(
                "`{}` is not an absolute path",
                path.display()
            )));
        }
        let (sessions, mcp) = (
            &self.can().session_capabilities,
            &self.can().mcp_capabilities,
        );
        require(
            setup.additional_directories.is_empty() || sessions.additional_directories.is_some(),
            "sessionCapabilities.additionalDirectories",
        )?;
        if let Some(asked) = &setup.system_prompt {
            let declared = sessions.system_prompt.as_ref();
            require(declared.is_some(), "sessionCapabilities.systemPrompt")?;
            let replaces = declared.and_then(|it| it.mode.as_ref()?.replace.as_ref());
            require(
                asked.mode != SystemPromptMode::Override || replaces.is_some(),
                "sessionCapabilities.systemPrompt.mode.override",
            )?;
        }
        setup.servers().iter().try_for_each(|server| match server {
            McpServer::Stdio(_) => require(self.pick(true, mcp.stdio == Some(true)), "mcp.stdio"),
            McpServer::Http(_) => require(mcp.http, "mcpCapabilities.http"),
            McpServer::Sse(_) => require(mcp.sse, "mcpCapabilities.sse"),
            McpServer::Acp(_) => require(mcp.acp, "mcpCapabilities.acp"),
            McpServer::Unknown(_) => Ok(()),
        })
    }
}

/// Whether connecting again may go better.
fn may_pass(error: &Error) -> bool {
    use ErrorKind::{Closed, Overloaded, Timeout, Transport};
    #[cfg(feature = "unstable")]
    if let Some(cause) = error.cause::<tieline_http::HttpError>() {
        return cause.is_transient();
    }
    matches!(error.kind(), Closed | Overloaded | Timeout | Transport)
}

async fn shake_hands(peer: &Peer, config: &Config, mut asked: Version) -> Result<InitializeResult> {
    loop {
        let hello = Wire(config.hello(asked), asked);
        let answer = peer.call::<_, Wire<InitializeResult>>(method::INITIALIZE, hello);
        match answer.await.map(|answer| answer.0) {
            Ok(hello) if hello.protocol_version == asked => return Ok(hello),
            Ok(hello) if !(Version::V1..asked).contains(&hello.protocol_version) => {
                return Err(Error::protocol(format!(
                    "the agent speaks {}, and this client asked for at most {asked}",
                    hello.protocol_version
                )));
            }
            Err(error) if error.kind() != ErrorKind::Peer || asked == Version::V1 => {
                return Err(error);
            }
            // An agent that has only v1 has not understood v2's capabilities.
            _ => asked = Version::V1,
        }
    }
}

pub(super) fn typed<R: DeserializeOwned + Clone + 'static>(outcome: &Result<Payload>) -> Result<R> {
    let payload = outcome.as_ref().map_err(Error::clone)?;
    let malformed = |cause| Error::protocol(format!("the agent's result is malformed: {cause}"));
    let known = payload.downcast_ref().cloned();
    known.map_or_else(|| payload.peek().map_err(malformed), Ok)
}

/// A session's place on one connection. Dropping it closes the session.
pub(super) struct Attached {
    pub(super) link: Arc<Link>,
    pub(super) route: Arc<Route>,
    pub(super) feed: Mutex<Feed<Item>>,
}

impl Attached {
    /// Stops the session's work, and has the agent let go of it if it can.
    pub(super) fn close(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let id = self.link.desk.forget(&self.route);
        let (peer, is_working) = (self.link.peer.downgrade(), self.route.is_working());
        let can_close = self.link.can().session_capabilities.close.is_some();
        let params = id.map(SessionRef::new);
        let cancel = params.clone().filter(|_| is_working && !can_close);
        let cancel = cancel.map(|params| peer.notify(method::CANCEL, params));
        let close = params.filter(|_| can_close);
        let close = close.map(|params| peer.call::<_, Empty>(method::CLOSE, params));
        self.route.end();
        async move {
            match (cancel, close) {
                (Some(cancel), _) => cancel.await,
                (_, Some(close)) => match close.await {
                    Err(error) if error.code() != crate::types::code::NOT_FOUND => Err(error),
                    _ => Ok(()),
                },
                _ => Ok(()),
            }
        }
    }

    pub(super) fn next_waiting(&self) -> Option<Result<Item>> {
        lock(&self.feed).try_next()
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        let closed = self.close();
        self.link.peer.runtime().spawn(async { _ = closed.await });
    }
}
