//! The editor's side: start an agent, open a [`Session`], and read each [`Turn`].

mod builder;
mod desk;
mod link;
#[cfg(feature = "unstable")]
mod remote;
mod route;
mod session;
mod turn;

use std::borrow::BorrowMut;
use std::fmt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use tieline_jsonrpc::{CallOptions, Encode, Error, MethodName, NoReply, Peer, Result, Transport};

pub use builder::ClientBuilder;
pub use session::{Handle, Session};
pub use turn::{Replay, Turn};

use self::builder::{Config, Dial};
use self::link::{Link, Open};
use crate::edge::{self, method, require};
use crate::lock;
use crate::types::{
    AgentCapabilities, AuthMethod, AuthStatus, Empty, Implementation, ListSessionsParams,
    LoginParams, SessionInfo, SessionPage, SessionRef, SetTitleParams, SetTitleResult, Setup,
    Version,
};

/// A connection to an agent. It clones cheaply.
///
/// The connection, and an agent that it started, end when the client, its clones and its
/// sessions are dropped. By default it speaks v1, offers no files or terminals, and
/// rejects every request for permission: [`Client::builder`] changes that.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    config: Arc<Config>,
    link: Mutex<Arc<Link>>,
    /// How to connect again. Held while doing so.
    redial: futures_util::lock::Mutex<Option<Dial>>,
}

impl Client {
    /// Begins a client with other than the default settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::new()
    }

    /// Starts an agent as a child process, and shakes hands with it.
    pub async fn spawn(command: impl BorrowMut<Command>) -> Result<Self> {
        Self::builder().spawn(command).await
    }

    /// Shakes hands with the agent at the other end of `transport`.
    pub async fn over(transport: Transport) -> Result<Self> {
        Self::builder().over(transport).await
    }

    fn new(config: Arc<Config>, link: Link, redial: Option<Dial>) -> Self {
        Self(Arc::new(Inner {
            config,
            link: Mutex::new(Arc::new(link)),
            redial: redial.into(),
        }))
    }

    /// The version that the connection speaks.
    pub fn version(&self) -> Version {
        self.current().version()
    }

    /// Who the agent says it is.
    pub fn info(&self) -> Option<Implementation> {
        self.current().hello.agent_info.clone()
    }

    /// What it can do, in v1's terms whatever the version.
    pub fn capabilities(&self) -> AgentCapabilities {
        self.current().can().clone()
    }

    /// The ways to log in.
    pub fn auth_methods(&self) -> Vec<AuthMethod> {
        self.current().hello.auth_methods.clone()
    }

    /// Opens a new session. An absolute path converts into a [`Setup`].
    pub async fn new_session(&self, setup: impl Into<Setup>) -> Result<Session> {
        self.open(Open::New, setup.into()).await
    }

    /// Opens a stored session, and has the agent replay its history.
    pub fn load_session(&self, id: impl Into<String>, setup: impl Into<Setup>) -> Replay {
        Replay::new(self, Open::Load, setup.into().session_id(id))
    }

    /// Opens a stored session without its history.
    pub async fn resume_session(
        &self,
        id: impl Into<String>,
        setup: impl Into<Setup>,
    ) -> Result<Session> {
        self.open(Open::Resume, setup.into().session_id(id)).await
    }

    /// Opens a copy of a session, with a history of its own from here on.
    #[cfg(feature = "unstable")]
    pub async fn fork_session(
        &self,
        id: impl Into<String>,
        setup: impl Into<Setup>,
    ) -> Result<Session> {
        self.open(Open::Fork, setup.into().session_id(id)).await
    }

    /// All the stored sessions.
    pub async fn sessions(&self) -> Result<Vec<SessionInfo>> {
        let (mut all, mut cursors) = (Vec::new(), std::collections::HashSet::new());
        let mut params = ListSessionsParams::new();
        loop {
            let page = self.list_sessions(params).await?;
            all.extend(page.sessions);
            match page.next_cursor {
                Some(cursor) if cursors.insert(cursor.clone()) => {
                    params = ListSessionsParams::new().cursor(cursor);
                }
                Some(_) => return Err(crate::Error::protocol("the agent's pages go in a circle")),
                None => return Ok(all),
            }
        }
    }

    /// One page of the stored sessions.
    pub async fn list_sessions(&self, params: ListSessionsParams) -> Result<SessionPage> {
        let link = self.link().await?;
        require(
            link.can().session_capabilities.list.is_some(),
            "sessionCapabilities.list",
        )?;
        link.peer.call(method::LIST, params).await
    }

    /// Deletes a stored session, open or not.
    pub async fn delete_session(&self, id: impl Into<String>) -> Result<()> {
        let link = self.link().await?;
        require(
            link.can().session_capabilities.delete.is_some(),
            "sessionCapabilities.delete",
        )?;
        let deleted = link
            .peer
            .call::<_, Empty>(method::DELETE, SessionRef::new(id));
        deleted.await.map(drop)
    }

    /// Renames a stored session, and gives the title as the agent keeps it.
    pub async fn set_title(
        &self,
        id: impl Into<String>,
        title: impl Into<String>,
    ) -> Result<String> {
        let link = self.link().await?;
        require(
            link.can().session_capabilities.title.is_some(),
            "sessionCapabilities.title",
        )?;
        let params = SetTitleParams::new(id, title);
        let stored: SetTitleResult = link.peer.call(method::SET_TITLE, params).await?;
        Ok(stored.title)
    }

    /// Logs in by one of the [methods](Self::auth_methods), for as long as the user takes.
    pub async fn log_in(&self, method_id: impl Into<String>) -> Result<()> {
        let link = self.link().await?;
        require(!link.hello.auth_methods.is_empty(), "authMethods")?;
        let name = link.pick(method::LOGIN_V1, method::LOGIN_V2);
        let (params, options) = (
            LoginParams::new(method_id),
            CallOptions::new().timeout(None),
        );
        link.peer
            .call_with::<_, Empty>(name, params, options)
            .await
            .map(drop)
    }

    /// Logs out.
    pub async fn log_out(&self) -> Result<()> {
        let link = self.link().await?;
        require(link.can().auth.logout.is_some(), "auth.logout")?;
        let name = link.pick(method::LOGOUT_V1, method::LOGOUT_V2);
        link.peer
            .call::<_, Empty>(name, Empty::new())
            .await
            .map(drop)
    }

    /// Whether, and as whom, the agent is logged in.
    pub async fn auth_status(&self) -> Result<AuthStatus> {
        let link = self.link().await?;
        require(link.can().auth.status.is_some(), "auth.status")?;
        link.peer.call(method::AUTH_STATUS, Empty::new()).await
    }

    /// What the agent declared for an extension, if that is a `T`.
    pub fn declared<T: DeserializeOwned>(&self, extension: &str) -> Option<T> {
        T::deserialize(self.current().can().meta.as_ref()?.get(extension)?).ok()
    }

    /// Calls a method `_a.dev/…`, if the agent declared the extension `a.dev`.
    pub async fn call<P: Encode, R>(&self, method: impl MethodName<P, R>, params: P) -> Result<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        let link = self.link().await?;
        edge::require_extension(link.can().meta.as_ref(), method.as_name())?;
        link.peer.call(method, params).await
    }

    /// Sends a notification `_a.dev/…`, if the agent declared the extension `a.dev`.
    pub async fn notify<P: Encode>(
        &self,
        method: impl MethodName<P, NoReply>,
        params: P,
    ) -> Result<()> {
        let link = self.link().await?;
        edge::require_extension(link.can().meta.as_ref(), method.as_name())?;
        link.peer.notify(method, params).await
    }

    /// The connection, for calls with no check at all.
    pub fn peer(&self) -> Peer {
        self.current().peer.clone()
    }

    /// Whether the connection is over. A client that [dials](ClientBuilder::dial) makes a new
    /// one for its next call.
    pub fn is_closed(&self) -> bool {
        self.current().peer.is_closed()
    }

    /// Waits until the present connection is over, and gives the reason.
    pub async fn closed(&self) -> Error {
        self.peer().closed().await
    }

    /// Ends the connection for good, and waits until an agent that it started is gone.
    pub async fn close(&self) {
        self.0.redial.lock().await.take();
        self.peer().close().await;
    }

    async fn open(&self, how: Open, setup: Setup) -> Result<Session> {
        Replay::new(self, how, setup).await
    }

    fn current(&self) -> Arc<Link> {
        lock(&self.0.link).clone()
    }

    /// The connection, made anew if it was lost and can be.
    async fn link(&self) -> Result<Arc<Link>> {
        let link = self.current();
        if !link.peer.is_closed() {
            return Ok(link);
        }
        let redial = self.0.redial.lock().await;
        if let Some(dial) = redial.as_ref().filter(|_| self.current().peer.is_closed()) {
            let link = Link::redial(&self.0.config, dial).await?;
            *lock(&self.0.link) = Arc::new(link);
        }
        Ok(self.current())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("version", &self.version())
            .field("info", &self.info())
            .finish_non_exhaustive()
    }
}
