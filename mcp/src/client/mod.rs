//! The client: one API for a server of any revision, on any transport.
//!
//! ```no_run
//! use std::process::Command;
//! use serde_json::json;
//!
//! # async fn run() -> tieline_jsonrpc::Result<()> {
//! let server = tieline_mcp::Client::spawn(Command::new("calc")).await?;
//! let sum: f64 = server.call("add", json!({ "a": 1, "b": 2 })).await?;
//! # Ok(()) }
//! ```

mod builder;
mod cache;
mod call;
mod handler;
mod handshake;
#[cfg(feature = "http-client")]
pub(crate) mod http;
mod inbox;
mod listen;
mod lists;
#[cfg(feature = "oauth")]
pub mod oauth;
mod output;
mod request;
mod rounds;
#[cfg(feature = "skills")]
mod skills;
mod tasks;
mod tools;

use std::borrow::BorrowMut;
use std::collections::BTreeMap;
use std::fmt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tieline_jsonrpc::{Error, Feed, Peer, Result, Transport, json, lock};

pub use builder::ClientBuilder;
pub use call::{Call, Event};
pub use handler::ClientHandler;
pub use listen::{Change, Changes};
pub use tasks::{Started, Task};
pub use tools::ToolError;

use self::inbox::Inbox;
use self::request::Request;
use crate::Revision;
use crate::types::{
    Adapt, ClientCapabilities, CompleteParams, CompleteResult, Completion, CompletionArgument,
    CompletionContext, GetPromptParams, GetPromptResult, Implementation, LogLevel, LogParams,
    Object, Prompt, ReadResourceParams, ReadResourceResult, Reference, Resource, ResourceTemplate,
    ServerCapabilities, SetLevelParams, method,
};

#[cfg(all(doctest, feature = "host", feature = "oauth"))]
#[doc = include_str!("../../../docs/mcp-client.md")]
struct Manual;

/// A connection to one server. It clones cheaply, and closes when the last
/// clone and the last call are dropped.
#[derive(Clone)]
pub struct Client(Arc<Connection>);

struct Connection {
    peer: Peer,
    inbox: Arc<Inbox>,
    revision: Revision,
    server: ServerInfo,
    /// The members of `_meta` that every request has, encoded once.
    stamp: Vec<u8>,
    /// The same for the capabilities that a call's own handler last had.
    handler_stamp: Mutex<Option<(ClientCapabilities, Vec<u8>)>>,
    tools: tools::Known,
}

/// What a server said of itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Its name and version, which a modern server may leave out.
    pub identity: Option<Implementation>,
    /// What it offers.
    pub capabilities: ServerCapabilities,
    /// How to use it, for a model to read.
    pub instructions: Option<String>,
}

impl Client {
    /// Starts a server as a child process. See [`ClientBuilder::spawn`].
    pub async fn spawn(command: impl BorrowMut<Command>) -> Result<Self> {
        Self::builder().spawn(command).await
    }

    /// Talks to the server at the other end of `transport`.
    pub async fn over(transport: Transport) -> Result<Self> {
        Self::builder().over(transport).await
    }

    /// Begins a client with settings of your own.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// The revision that both sides speak.
    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    /// What the server said of itself.
    pub fn server(&self) -> &ServerInfo {
        &self.0.server
    }

    /// Every resource, from all pages.
    pub fn list_resources(&self) -> Call<Vec<Resource>> {
        let offered = self.require("resources", |it| it.resources.is_some());
        self.list(offered, method::LIST_RESOURCES.name, "resources")
    }

    /// Every resource template, from all pages.
    pub fn list_resource_templates(&self) -> Call<Vec<ResourceTemplate>> {
        let offered = self.require("resources", |it| it.resources.is_some());
        self.list(
            offered,
            method::LIST_RESOURCE_TEMPLATES.name,
            "resourceTemplates",
        )
    }

    /// Reads a resource, from the cache for as long as the server allows that.
    pub fn read_resource(&self, uri: impl Into<String>) -> Call<ReadResourceResult> {
        let params = ReadResourceParams::new(uri);
        self.begin(async move |client, options| {
            client.require("resources", |it| it.resources.is_some())?;
            let mut request = Request::new(method::READ_RESOURCE.name, &params)?;
            let key = (method::READ_RESOURCE.name, Some(params.uri));
            let asked = match client.0.inbox.cached(&key) {
                Ok(cached) => return Ok(json::decode(&cached)?),
                Err(asked) => asked,
            };
            let result: ReadResourceResult = client.finish(&mut request, &options).await?;
            if let Some(ttl_ms @ 1..) = result.ttl_ms.filter(|_| !request.is_repeat()) {
                client
                    .0
                    .inbox
                    .store(key, &serde_json::to_string(&result)?, asked, ttl_ms);
            }
            Ok(result)
        })
    }

    /// Every prompt, from all pages.
    pub fn list_prompts(&self) -> Call<Vec<Prompt>> {
        let offered = self.require("prompts", |it| it.prompts.is_some());
        self.list(offered, method::LIST_PROMPTS.name, "prompts")
    }

    /// Fills in a prompt. `arguments` is a struct, a map or `()`. A value that
    /// is not a string is sent as its JSON text.
    pub fn get_prompt(&self, name: &str, arguments: impl Serialize) -> Call<GetPromptResult> {
        let request = strings(arguments).and_then(|arguments| {
            let mut params = GetPromptParams::new(name);
            params.arguments = arguments;
            Request::new(method::GET_PROMPT.name, &params)
        });
        self.begin(async move |client, options| {
            client.require("prompts", |it| it.prompts.is_some())?;
            client.finish(&mut request?, &options).await
        })
    }

    /// Suggests values for the `argument` of a prompt or template, of which
    /// `typed` has been typed. `others` has the arguments already filled in, or is `()`.
    pub fn complete(
        &self,
        reference: Reference,
        argument: &str,
        typed: &str,
        others: impl Serialize,
    ) -> Call<Completion> {
        let request = strings(others).and_then(|others| {
            let mut params =
                CompleteParams::new(reference, CompletionArgument::new(argument, typed));
            params.context = others.map(|others| CompletionContext::new().arguments(others));
            params.adapt(self.revision());
            Request::new(method::COMPLETE.name, &params)
        });
        self.begin(async move |client, options| {
            // The first revision has the method, but no capability for it.
            if client.revision() > Revision::V2024_11_05 {
                client.require("completions", |it| it.completions.is_some())?;
            }
            let result: CompleteResult = client.send(&request?, &options).await?;
            Ok(result.completion)
        })
    }

    /// Asks for the log messages of `level` and above, which [`logs`](Self::logs) gives.
    pub async fn set_log_level(&self, level: LogLevel) -> Result<()> {
        self.require("logging", |it| it.logging.is_some())?;
        if !self.revision().is_modern() {
            let params = SetLevelParams::new(level.clone());
            self.request::<IgnoredAny>(method::SET_LEVEL.name, params)
                .await?;
        }
        *lock(&self.0.inbox.log_level) = Some(level);
        Ok(())
    }

    /// The server's log messages from now on. With no such stream they go to `tracing`.
    pub fn logs(&self) -> Feed<LogParams> {
        let (feeder, feed) = self.0.peer.feed();
        lock(&self.0.inbox.logs).push(feeder);
        feed
    }

    /// Checks that the server answers.
    pub async fn ping(&self) -> Result<()> {
        let method = match self.revision().is_modern() {
            true => method::DISCOVER.name,
            false => method::PING.name,
        };
        self.request::<IgnoredAny>(method, ()).await.map(drop)
    }

    /// Tells a legacy server that the roots have changed. A modern one asks each time.
    pub async fn roots_changed(&self) -> Result<()> {
        if self.revision().is_modern() {
            return Ok(());
        }
        self.0.peer.notify(method::ROOTS_CHANGED.name, ()).await
    }

    /// Sends any request, with the `_meta` and headers that the revision asks
    /// for, and gives the first result as it comes. No capability is checked.
    pub fn request<R>(&self, method: &str, params: impl Serialize) -> Call<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        let request = Request::new(method.to_owned(), &params);
        self.begin(async move |client, options| client.send(&request?, &options).await)
    }

    /// Forgets the results that the server said stay fresh.
    pub fn clear_cache(&self) {
        self.0.inbox.clear_cache();
    }

    /// The connection underneath, for notifications of your own and the child process.
    pub fn peer(&self) -> &Peer {
        &self.0.peer
    }

    /// Whether no call can be answered any more.
    pub fn is_closed(&self) -> bool {
        self.0.peer.is_closed()
    }

    /// Waits until the connection is over, and gives the reason.
    pub async fn closed(&self) -> Error {
        self.0.peer.closed().await
    }

    /// Ends the connection, and waits until its child process or session is gone.
    pub async fn close(&self) {
        self.0.peer.close().await;
        if let Some(ended) = &self.0.inbox.http_ended {
            ended.cancelled().await;
        }
    }

    fn require(&self, name: &str, has: impl FnOnce(&ServerCapabilities) -> bool) -> Result<()> {
        match has(&self.0.server.capabilities) {
            true => Ok(()),
            false => Err(Error::unsupported(name)),
        }
    }

    fn begin<T, Fut>(
        &self,
        work: impl FnOnce(Self, call::Options) -> Fut + Send + 'static,
    ) -> Call<T>
    where
        Fut: Future<Output = Result<T>> + Send + 'static,
    {
        let client = self.clone();
        Call::new(move |options| work(client, options))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field(
                "server",
                &self.server().identity.as_ref().map(|it| &it.name),
            )
            .field("revision", &self.revision())
            .finish_non_exhaustive()
    }
}

fn strings(arguments: impl Serialize) -> Result<Option<BTreeMap<String, String>>> {
    let arguments: Option<Object> = serde_json::from_value(serde_json::to_value(arguments)?)
        .map_err(|_| request::not_an_object("arguments"))?;
    let text = |(name, value)| match value {
        Value::Null => None,
        Value::String(text) => Some((name, text)),
        other => Some((name, other.to_string())),
    };
    Ok(arguments.map(|arguments| arguments.into_iter().filter_map(text).collect()))
}
