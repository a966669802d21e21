//! Passing the servers' changes on, through their restarts.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, OnceLock};

use tieline_mcp::client::{self, Changes};
use tieline_mcp::server::Change;
use tieline_mcp::types::SubscriptionFilter;
use tieline_mcp::{Client, Host, Live};
use tokio::task::JoinSet;

use super::forward::passed_on;
use crate::{Error, ErrorKind, Result, lock};

/// For each server. A resource stays watched for as long as the gateway runs, and at a
/// modern server each takes one of the 1,024 requests that may run, which calls need too.
const MAX_WATCHED: usize = 512;

pub(super) struct Watchers {
    host: Host,
    live: OnceLock<Live>,
    /// The URIs, by server. One server's watches take turns, so that each finds those before it.
    watched: HashMap<String, tokio::sync::Mutex<HashSet<String>>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Watchers {
    pub(super) fn new(host: Host) -> Self {
        let (live, tasks) = Default::default();
        let servers = host.servers().into_iter();
        let watched = servers
            .map(|(name, _)| (name, Default::default()))
            .collect();
        Self {
            host,
            live,
            watched,
            tasks,
        }
    }

    pub(super) fn start(&self, live: Live) {
        let (host, mut tasks) = (self.host.clone(), lock(&self.tasks));
        for (server, _) in host.servers() {
            tasks.spawn(relay(host.clone(), server, live.clone(), None, None));
        }
        let (mut changed, announcer) = (Box::pin(host.changed()), live.clone());
        tasks.spawn(async move {
            loop {
                changed.await;
                changed = Box::pin(host.changed());
                announcer.announce(Change::Tools);
            }
        });
        let _ = self.live.set(live);
    }

    pub(super) async fn watch(&self, server: String, uri: String) -> Result<()> {
        let Some((live, watched)) = self.live.get().zip(self.watched.get(&server)) else {
            return Ok(());
        };
        let mut watched = watched.lock().await;
        if watched.contains(&uri) {
            return Ok(());
        }
        if watched.len() >= MAX_WATCHED {
            return Err(Error::overloaded(format_args!(
                "the limit is {MAX_WATCHED} watched resources of one server"
            )));
        }
        let client = self.host.client(&server).await.map_err(passed_on)?;
        let changes = match client.listen(filter(&client, Some(&uri))).await {
            Ok(changes)
                if !changes
                    .granted()
                    .resource_subscriptions
                    .iter()
                    .flatten()
                    .any(|it| *it == uri) =>
            {
                return Err(Error::invalid_params(
                    "this resource's server will not watch it",
                ));
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return Err(Error::invalid_params(
                    "this resource's server reports no changes",
                ));
            }
            changes => changes.map_err(passed_on)?,
        };
        watched.insert(uri.clone());
        let open = Some((client, changes));
        lock(&self.tasks).spawn(relay(
            self.host.clone(),
            server,
            live.clone(),
            Some(uri),
            open,
        ));
        Ok(())
    }
}

/// One resource, or else the lists of prompts and resources.
fn filter(client: &Client, uri: Option<&String>) -> SubscriptionFilter {
    let (offered, mut filter) = (&client.server().capabilities, SubscriptionFilter::new());
    if let Some(uri) = uri {
        return filter.resource_subscriptions([uri.clone()]);
    }
    filter.prompts_list_changed = offered
        .prompts
        .as_ref()
        .and_then(|it| it.list_changed)
        .filter(|it| *it);
    filter.resources_list_changed = offered
        .resources
        .as_ref()
        .and_then(|it| it.list_changed)
        .filter(|it| *it);
    filter
}

async fn relay(
    host: Host,
    server: String,
    live: Live,
    uri: Option<String>,
    mut open: Option<(Client, Changes)>,
) {
    let announce_all = || match &uri {
        Some(uri) => live.announce(Change::Resource(uri.clone())),
        None => [Change::Prompts, Change::Resources]
            .into_iter()
            .for_each(|change| live.announce(change)),
    };
    loop {
        let (client, mut changes) = match open.take() {
            Some((client, changes)) => (client, Some(changes)),
            None => {
                let client = running(&host, &server).await;
                let wanted = Some(filter(&client, uri.as_ref()))
                    .filter(|it| *it != SubscriptionFilter::new());
                let listening =
                    futures_util::future::OptionFuture::from(wanted.map(|it| client.listen(it)));
                let changes = listening.await.and_then(Result::ok);
                announce_all();
                (client, changes)
            }
        };
        while let Some(changes) = &mut changes
            && let Some(change) = changes.next().await
        {
            match change {
                client::Change::Prompts => live.announce(Change::Prompts),
                client::Change::Resources => live.announce(Change::Resources),
                client::Change::Resource(uri) => live.announce(Change::Resource(uri)),
                _ => {}
            }
        }
        client.closed().await;
        announce_all();
    }
}

async fn running(host: &Host, server: &str) -> Client {
    loop {
        let changed = host.changed();
        match host
            .clients()
            .into_iter()
            .find(|(name, client)| name == server && !client.is_closed())
        {
            Some((_, client)) => return client,
            None => changed.await,
        }
    }
}
