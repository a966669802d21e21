//! Keeps one server running, and its tools known.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use tieline_http::HttpError;
use tieline_jsonrpc::{CancelToken, Error, Result};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::{HostBuilder, ServerConfig, ServerState, names};
use crate::Client;
use crate::types::{SubscriptionFilter, Tool, Visibility};

/// A server that ran this long has earned a fresh set of restarts.
const HEALTHY: Duration = Duration::from_secs(60);

/// What the host knows of one server.
pub(super) struct Slot {
    pub(super) name: String,
    pub(super) prefix: String,
    pub(super) state: ServerState,
    pub(super) client: Option<Client>,
    /// Each tool under its qualified name, after the name that its server knows.
    pub(super) tools: Vec<(String, Tool)>,
    /// The place in `tools` of each qualified name.
    places: HashMap<String, usize>,
    pub(super) restart: Arc<Notify>,
}

impl Slot {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            prefix: names::prefix(name),
            state: ServerState::Starting,
            client: None,
            tools: Vec::new(),
            places: HashMap::new(),
            restart: Arc::default(),
        }
    }

    /// Leaves out the tools that are meant for an app alone, and repeated names.
    pub(super) fn set_tools(&mut self, tools: Vec<Tool>) {
        let for_model = |tool: &Tool| {
            let visibility = tool.ui().and_then(|ui| ui.visibility);
            visibility.is_none_or(|to| to.contains(&Visibility::Model))
        };
        (self.tools, self.places) = Default::default();
        for mut tool in tools.into_iter().filter(for_model) {
            let qualified = names::qualified(&self.prefix, &tool.name);
            if let Entry::Vacant(place) = self.places.entry(qualified.clone()) {
                place.insert(self.tools.len());
                let original = std::mem::replace(&mut tool.name, qualified);
                self.tools.push((original, tool));
            }
        }
    }

    pub(super) fn tool(&self, qualified: &str) -> Option<&(String, Tool)> {
        self.tools.get(*self.places.get(qualified)?)
    }
}

pub(super) struct Supervisor {
    pub(super) server: ServerConfig,
    pub(super) settings: Arc<HostBuilder>,
    pub(super) slots: watch::Sender<Vec<Slot>>,
    pub(super) index: usize,
}

impl Supervisor {
    pub(super) async fn run(self, stop: CancelToken) {
        let restart = self.slots.borrow()[self.index].restart.clone();
        loop {
            let (working, asked) = (pin!(self.keep_alive()), pin!(restart.notified()));
            if stop
                .run_until_cancelled(select(working, asked))
                .await
                .is_none()
            {
                return self
                    .stop(ServerState::Failed(Error::closed("the host is closed")))
                    .await;
            }
            self.stop(ServerState::Starting).await;
        }
    }

    /// Never returns: a server that has failed for good waits to be restarted by hand.
    async fn keep_alive(&self) {
        let mut backoff = self.settings.restart.clone();
        let mut has_run = false;
        loop {
            let began = Instant::now();
            let reason = match self.server.connect(&self.settings).await {
                Ok(client) => self.follow(&client, &mut has_run).await,
                Err(reason) => reason,
            };
            if has_run && began.elapsed() >= HEALTHY {
                backoff.reset();
            }
            // A server that never ran is set up wrongly, unless the network is to blame.
            let is_passing = reason
                .cause::<HttpError>()
                .is_some_and(HttpError::is_transient);
            let may_retry = self.server.is_owned() && (has_run || is_passing);
            tracing::warn!(server = self.server.name(), %reason, "an MCP server is down");
            let Some(delay) = backoff.next_delay().filter(|_| may_retry) else {
                self.stop(ServerState::Failed(reason)).await;
                return std::future::pending().await;
            };
            self.stop(ServerState::Restarting(reason)).await;
            sleep(delay).await;
        }
    }

    /// Publishes the server's tools at each change, and gives the reason when it ends.
    async fn follow(&self, client: &Client, has_run: &mut bool) -> Error {
        let listing = async {
            let offered = client.server().capabilities.tools.clone();
            // Listening comes first, so that no change falls between the two.
            let mut changes = None;
            if offered
                .as_ref()
                .is_some_and(|tools| tools.list_changed == Some(true))
            {
                let listening = client
                    .listen(SubscriptionFilter::new().tools_list_changed(true))
                    .await;
                changes = listening
                    .inspect_err(|error| tracing::warn!(%error, "tool changes will go unseen"))
                    .ok();
            }
            self.publish(client, list_tools(client).await?);
            *has_run = true;
            while let Some(changes) = &mut changes
                && changes.next().await.is_some()
            {
                match list_tools(client).await {
                    Ok(tools) => self.publish(client, tools),
                    Err(error) => tracing::warn!(%error, "the changed tools could not be listed"),
                }
            }
            Ok(())
        };
        match select(pin!(listing), pin!(client.closed())).await {
            Either::Left((Ok(()), closed)) => closed.await,
            Either::Left((Err(reason), _)) | Either::Right((reason, _)) => reason,
        }
    }

    fn publish(&self, client: &Client, tools: Vec<Tool>) {
        self.slots.send_modify(|slots| {
            let slot = &mut slots[self.index];
            (slot.state, slot.client) = (ServerState::Ready, Some(client.clone()));
            slot.set_tools(tools);
        });
    }

    /// The tools stay on offer unless the server is gone for good.
    async fn stop(&self, state: ServerState) {
        let mut client = None;
        self.slots.send_modify(|slots| {
            let slot = &mut slots[self.index];
            if matches!(state, ServerState::Failed(_)) {
                slot.set_tools(Vec::new());
            }
            (slot.state, client) = (state, slot.client.take());
        });
        if let Some(client) = client.filter(|_| self.server.is_owned()) {
            client.close().await;
        }
    }
}

/// A server without tools is no failure: it may offer resources or prompts.
pub(super) async fn list_tools(client: &Client) -> Result<Vec<Tool>> {
    match client.server().capabilities.tools {
        Some(_) => client.list_tools().await,
        None => Ok(Vec::new()),
    }
}
