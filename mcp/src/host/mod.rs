//! Many servers behind one tool list.

mod config;
mod names;
mod server;
mod supervisor;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tieline_http::{AddressFilter, Backoff};
use tieline_jsonrpc::{CancelToken, Error, Result, excerpt, lock};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub use config::{ConfigError, ConfigReader};
pub use server::ServerConfig;
use supervisor::{Slot, Supervisor, list_tools};

use crate::client::Call;
use crate::types::{CallToolResult, RawJson, Tool};
use crate::{Budget, Client, ClientBuilder};

/// Starts servers, keeps them running, and offers their tools under one list.
/// The servers end when the last clone is dropped.
///
/// ```no_run
/// # async fn run() -> tieline_mcp::Result<()> {
/// let host = tieline_mcp::Host::load(".vscode/mcp.json").await?;
/// for tool in host.tools() {
///     println!("{}", tool.name);
/// }
/// let result = host.call_tool("files__read", serde_json::json!({ "path": "a.txt" })).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Host(Arc<Shared>);

struct Shared {
    settings: Arc<HostBuilder>,
    slots: watch::Sender<Vec<Slot>>,
    supervisors: Mutex<Vec<JoinHandle<()>>>,
    stop: CancelToken,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// How one of a [`Host`]'s servers is doing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerState {
    /// It has not answered yet.
    Starting,
    /// It takes calls.
    Ready,
    /// It went down for this reason, and will be tried again.
    Restarting(Error),
    /// It is down for this reason, until [`Host::restart`].
    Failed(Error),
}

impl ServerState {
    /// Why the server is down.
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Restarting(error) | Self::Failed(error) => Some(error),
            Self::Starting | Self::Ready => None,
        }
    }
}

impl Host {
    /// Starts `servers` with the default settings. See [`HostBuilder::start`].
    pub async fn start(servers: impl IntoIterator<Item = ServerConfig>) -> Self {
        Self::builder().start(servers).await
    }

    /// Starts the servers of a configuration file. See [`ConfigReader`].
    pub async fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().load(path).await
    }

    /// Begins a host with settings of your own.
    pub fn builder() -> HostBuilder {
        HostBuilder {
            client: Client::builder(),
            budget: Some(Budget::default()),
            restart: Backoff::default(),
            start_timeout: Duration::from_secs(30),
            filter: None,
            inherit_environment: false,
        }
    }

    /// Every server's tools, as `server__tool`, and after them [`Budget::TOOL`].
    pub fn tools(&self) -> Vec<Tool> {
        let slots = self.0.slots.borrow();
        let tools = slots.iter().flat_map(|slot| slot.tools.iter());
        let mut tools: Vec<_> = tools.map(|(_, tool)| tool.clone()).collect();
        if self.0.settings.budget.is_some() && !tools.is_empty() {
            tools.push(Budget::tool());
        }
        tools
    }

    /// The one of a server's [`tools`](Self::tools) that has this name.
    pub fn tool(&self, name: &str) -> Option<Tool> {
        self.find(name, |_, (_, tool)| tool.clone())
    }

    /// The server that offers the tool `name`, and the name that it has there.
    pub fn origin(&self, name: &str) -> Option<(String, String)> {
        self.find(name, |slot, (original, _)| {
            (slot.name.clone(), original.clone())
        })
    }

    fn find<T>(&self, name: &str, read: impl FnOnce(&Slot, &(String, Tool)) -> T) -> Option<T> {
        let (prefix, _) = name.split_once(names::SEPARATOR)?;
        let slots = self.0.slots.borrow();
        let slot = slots.iter().find(|slot| slot.prefix == prefix)?;
        Some(read(slot, slot.tool(name)?))
    }

    /// Calls one of the [`tools`](Self::tools), and fits its result to the
    /// budget. It waits for a server that is restarting, but a call that a
    /// crash cut short is not made again.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<CallToolResult> {
        let (host, name, arguments) = (self.clone(), name.to_owned(), RawJson::encode(&arguments));
        Call::new(async move |options| {
            let arguments = arguments?;
            let budget = host.0.settings.budget.as_ref();
            if let Some(budget) = budget.filter(|_| name == Budget::TOOL) {
                return Ok(budget.call(&arguments));
            }
            let (server, tool) = host.origin(&name).ok_or_else(|| host.no_tool(&name))?;
            let client = host.client(&server).await?;
            let result = client
                .call_tool(&tool, &arguments)
                .with_options(options)
                .await?;
            Ok(match budget {
                Some(budget) => budget.fit(result),
                None => result,
            })
        })
    }

    /// The client of `server`, for its resources, prompts and the rest. It
    /// waits for one that is starting, at most for the start timeout.
    pub async fn client(&self, server: &str) -> Result<Client> {
        let index = self.index(server)?;
        let is_settled = |slot: &Slot| match &slot.client {
            Some(client) => matches!(slot.state, ServerState::Ready) && !client.is_closed(),
            None => matches!(slot.state, ServerState::Failed(_)),
        };
        if !is_settled(&self.0.slots.borrow()[index]) {
            Box::pin(self.wait(|slots| is_settled(&slots[index]))).await;
        }
        let slot = &self.0.slots.borrow()[index];
        slot.client.clone().ok_or_else(|| unavailable(slot))
    }

    /// The name and client of each server that is up, in the order given.
    pub fn clients(&self) -> Vec<(String, Client)> {
        let slots = self.0.slots.borrow();
        let up = |slot: &Slot| Some((slot.name.clone(), slot.client.clone()?));
        slots.iter().filter_map(up).collect()
    }

    /// Each server's name and state, in the order given.
    pub fn servers(&self) -> Vec<(String, ServerState)> {
        let slots = self.0.slots.borrow();
        slots
            .iter()
            .map(|slot| (slot.name.clone(), slot.state.clone()))
            .collect()
    }

    /// Ends at the first change, from this call on, to a server's state or tools.
    pub fn changed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut slots = self.0.slots.subscribe();
        async move { drop(slots.changed().await) }
    }

    /// Lists the tools again, for the sake of servers that announce no changes.
    /// A server that fails to answer keeps its tools, and the first error is given.
    pub async fn refresh(&self) -> Result<()> {
        let clients: Vec<_> = self
            .0
            .slots
            .borrow()
            .iter()
            .map(|slot| slot.client.clone())
            .collect();
        let lists = clients
            .into_iter()
            .enumerate()
            .map(async |(index, client)| {
                if let Some(client) = client {
                    client.clear_cache();
                    let tools = list_tools(&client).await?;
                    self.0
                        .slots
                        .send_modify(|slots| slots[index].set_tools(tools));
                }
                Ok(())
            });
        join_all(lists).await.into_iter().collect()
    }

    /// Stops `server` if it is running, and starts it afresh.
    pub fn restart(&self, server: &str) -> Result<()> {
        let index = self.index(server)?;
        self.0.slots.send_modify(|slots| {
            slots[index].state = ServerState::Starting;
            slots[index].restart.notify_one();
        });
        Ok(())
    }

    /// Ends every server in an orderly way, and waits for that.
    pub async fn close(&self) {
        self.0.stop.cancel();
        let supervisors = std::mem::take(&mut *lock(&self.0.supervisors));
        join_all(supervisors).await;
    }

    async fn wait(&self, until: impl Fn(&[Slot]) -> bool) {
        let mut slots = self.0.slots.subscribe();
        let _ = timeout(
            self.0.settings.start_timeout,
            slots.wait_for(|slots| until(slots)),
        )
        .await;
    }

    fn index(&self, server: &str) -> Result<usize> {
        let index = self
            .0
            .slots
            .borrow()
            .iter()
            .position(|slot| slot.name == server);
        index.ok_or_else(|| {
            Error::invalid_params(format_args!("unknown server {:?}", excerpt(server)))
        })
    }

    fn no_tool(&self, name: &str) -> Error {
        let prefix = name.split_once(names::SEPARATOR).map(|(prefix, _)| prefix);
        let slots = self.0.slots.borrow();
        match slots
            .iter()
            .find(|slot| Some(&*slot.prefix) == prefix && slot.client.is_none())
        {
            Some(slot) => unavailable(slot),
            None => Error::invalid_params(format_args!("unknown tool {:?}", excerpt(name))),
        }
    }
}

fn unavailable(slot: &Slot) -> Error {
    match slot.state.error() {
        Some(error) => error
            .clone()
            .context(format_args!("the server {:?} is down", slot.name)),
        None => Error::timeout(format!("the server {:?} is still starting", slot.name)),
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.servers()).finish()
    }
}

/// The settings of a [`Host`].
#[derive(Clone, Debug)]
#[must_use]
pub struct HostBuilder {
    client: ClientBuilder,
    budget: Option<Budget>,
    restart: Backoff,
    start_timeout: Duration,
    filter: Option<AddressFilter>,
    inherit_environment: bool,
}

impl HostBuilder {
    /// Sets up the client of every server: its name, its answers to questions,
    /// its limits and its authorization.
    pub fn client(mut self, client: ClientBuilder) -> Self {
        self.client = client;
        self
    }

    /// Sets the budget for results, or with `None` leaves them whole.
    pub fn budget(mut self, budget: impl Into<Option<Budget>>) -> Self {
        self.budget = budget.into();
        self
    }

    /// Sets how often and how soon a crashed server is started again.
    pub fn restart(mut self, backoff: Backoff) -> Self {
        self.restart = backoff;
        self
    }

    /// Sets how long the start, or a call, waits for a server to come up. Default: 30 s.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.start_timeout = timeout;
        self
    }

    /// Limits where the URLs of remote servers may lead.
    pub fn address_filter(mut self, filter: AddressFilter) -> Self {
        self.filter = Some(filter);
        self
    }

    /// Hands programs this process's whole environment, its secrets included.
    /// By default they get only paths, the locale, and proxy and certificate settings.
    pub fn inherit_environment(mut self) -> Self {
        self.inherit_environment = true;
        self
    }

    /// Starts the servers of a configuration file.
    pub async fn load(self, path: impl AsRef<Path>) -> Result<Host> {
        Ok(self.start(ConfigReader::new().read(path)?).await)
    }

    /// Starts `servers` together, and waits until each is up or down, or for
    /// the start timeout. Slower ones join later, and [`Host::servers`] says
    /// why any is missing.
    pub async fn start(self, servers: impl IntoIterator<Item = ServerConfig>) -> Host {
        let servers = Vec::from_iter(servers);
        let slots = watch::Sender::new(
            servers
                .iter()
                .map(|it| Slot::new(it.name()))
                .collect::<Vec<_>>(),
        );
        let (settings, stop) = (Arc::new(self), CancelToken::new());
        let mut taken = std::collections::HashSet::new();
        let mut supervisors = Vec::new();
        for (index, mut server) in servers.into_iter().enumerate() {
            if !taken.insert(names::prefix(server.name())) {
                server = ServerConfig::unusable(
                    server.name(),
                    Error::internal("another server has the same name"),
                );
            }
            let supervisor = Supervisor {
                server,
                settings: settings.clone(),
                slots: slots.clone(),
                index,
            };
            supervisors.push(tokio::spawn(supervisor.run(stop.clone())));
        }
        let host = Host(Arc::new(Shared {
            settings,
            slots,
            supervisors: supervisors.into(),
            stop,
        }));
        host.wait(|slots| {
            !slots
                .iter()
                .any(|slot| matches!(slot.state, ServerState::Starting))
        })
        .await;
        host
    }
}
