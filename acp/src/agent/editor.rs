//! The client of one connection, as the agent sees it.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use tieline_jsonrpc::{Context, Encode, Error, FromContext, Id, MethodName, NoReply, Peer, Result};
use tieline_store::Key;

use super::Session;
use super::server::Config;
use crate::edge::{self, no_such_session};
use crate::lock;
use crate::types::{ClientCapabilities, Implementation, InitializeParams, Version};

/// The client on the other side of a connection. It clones cheaply.
#[derive(Clone)]
pub struct Editor {
    pub(super) connection: Arc<Connection>,
    /// The client's request that is being served, for questions outside a session.
    pub(super) request: Option<Id>,
}

pub(super) struct Connection {
    pub(super) server: Arc<Config>,
    pub(super) peer: Peer,
    pub(super) version: Version,
    pub(super) hello: InitializeParams,
    pub(super) owner: String,
    /// Those that are opening, open or closing.
    pub(super) sessions: Mutex<HashMap<String, Session>>,
    #[cfg(feature = "unstable")]
    pub(super) tunnel: crate::tunnel::InFlight,
}

impl Editor {
    /// The version that the connection speaks.
    pub fn version(&self) -> Version {
        self.connection.version
    }

    /// Who the client says it is.
    pub fn info(&self) -> Option<&Implementation> {
        self.connection.hello.client_info.as_ref()
    }

    /// What it can do.
    pub fn capabilities(&self) -> &ClientCapabilities {
        &self.connection.hello.client_capabilities
    }

    /// Whose sessions it sees. Empty for a local client.
    pub fn owner(&self) -> &str {
        &self.connection.owner
    }

    /// What it declared for an extension, if that is a `T`.
    pub fn declared<T: DeserializeOwned>(&self, extension: &str) -> Option<T> {
        T::deserialize(self.capabilities().meta.as_ref()?.get(extension)?).ok()
    }

    /// Calls a method `_a.dev/…`, if the client declared the extension `a.dev`.
    pub async fn call<P: Encode, R>(&self, method: impl MethodName<P, R>, params: P) -> Result<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        edge::require_extension(self.capabilities().meta.as_ref(), method.as_name())?;
        self.peer().call(method, params).await
    }

    /// Sends a notification `_a.dev/…`, if the client declared the extension `a.dev`.
    pub async fn notify<P: Encode>(
        &self,
        method: impl MethodName<P, NoReply>,
        params: P,
    ) -> Result<()> {
        edge::require_extension(self.capabilities().meta.as_ref(), method.as_name())?;
        self.peer().notify(method, params).await
    }

    /// The connection, for calls with no check at all.
    pub fn peer(&self) -> &Peer {
        &self.connection.peer
    }

    /// One of its open sessions. The error is the one that the protocol asks for.
    pub fn session(&self, id: &str) -> Result<Session> {
        let session = lock(&self.connection.sessions).get(id).cloned();
        let session = session.filter(|session| !session.closing().is_cancelled());
        session.ok_or_else(|| no_such_session(id))
    }

    pub(super) fn server(&self) -> &Config {
        &self.connection.server
    }

    #[cfg(feature = "unstable")]
    pub(crate) fn tunnel(&self) -> &crate::tunnel::InFlight {
        &self.connection.tunnel
    }

    pub(super) fn is_v2(&self) -> bool {
        self.version() > Version::V1
    }

    pub(super) fn key(&self, session_id: &str) -> Key {
        Key::new(super::history::KIND, self.owner(), session_id)
    }

    pub(super) fn sessions(&self) -> Vec<Session> {
        lock(&self.connection.sessions).values().cloned().collect()
    }

    /// The open session that `id` names, or whose subagent it names.
    pub(super) fn family(&self, id: &str) -> Result<Session> {
        self.session(id).or_else(|error| {
            let mut sessions = self.sessions().into_iter();
            sessions.find(|it| it.has_subagent(id)).ok_or(error)
        })
    }
}

impl FromContext for Editor {
    fn from_context(context: &Context) -> Result<Self> {
        let editor = context.extension::<Self>().map(Arc::unwrap_or_clone);
        editor.ok_or_else(|| Error::internal("the request did not come to an ACP server"))
    }
}

impl fmt::Debug for Editor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Editor")
            .field("version", &self.version())
            .field("info", &self.info())
            .finish_non_exhaustive()
    }
}
