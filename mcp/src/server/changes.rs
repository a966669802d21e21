//! Changes to what a server offers, and who hears of them.
//!
//! Changes go into one short log that every listener reads at its own pace. So
//! announcing never waits, and a listener that stalls holds no memory.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tieline_jsonrpc::CancelToken;

use super::lock;
use crate::types::{SubscriptionFilter, covers, method};

const BACKLOG: usize = 1024;

/// Something that listening clients should hear of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources or of their templates.
    Resources,
    /// The contents of the resource with this URI.
    Resource(String),
    /// Any of these may have changed.
    Anything,
}

/// Where a change was announced.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Here,
    #[cfg(feature = "store")]
    Replica,
}

#[derive(Default)]
pub(super) struct Hub(Mutex<Log>);

#[derive(Default)]
struct Log {
    recent: VecDeque<(Change, Origin)>,
    /// How many changes there have ever been.
    end: u64,
    /// Fires at the next change.
    grown: CancelToken,
}

impl Hub {
    pub(super) fn announce(&self, change: Change, origin: Origin) {
        let mut log = lock(&self.0);
        if log.recent.len() == BACKLOG {
            log.recent.pop_front();
        }
        log.recent.push_back((change, origin));
        log.end += 1;
        let grown = std::mem::take(&mut log.grown);
        drop(log);
        grown.cancel();
    }

    /// Hears of the changes from now on.
    pub(super) fn listen(self: &Arc<Self>) -> Listener {
        Listener {
            position: lock(&self.0).end,
            hub: self.clone(),
        }
    }
}

pub(super) struct Listener {
    hub: Arc<Hub>,
    pub(super) position: u64,
}

impl Listener {
    /// Waits for changes, and gives each once. Cancel-safe.
    pub(super) async fn next(&mut self) -> BTreeSet<Change> {
        self.next_from(|_| true).await
    }

    pub(super) async fn next_from(&mut self, wanted: fn(Origin) -> bool) -> BTreeSet<Change> {
        loop {
            let grown = {
                let log = lock(&self.hub.0);
                let unread = log
                    .end
                    .wrapping_sub(std::mem::replace(&mut self.position, log.end));
                let Some(first) = (log.recent.len() as u64).checked_sub(unread) else {
                    return [Change::Anything].into();
                };
                let unread = log.recent.range(first as usize..).filter(|it| wanted(it.1));
                let changes: BTreeSet<_> = unread.map(|it| it.0.clone()).collect();
                if !changes.is_empty() {
                    return changes;
                }
                log.grown.cancelled()
            };
            grown.await;
        }
    }
}

/// The method and params of each notification that `filter` asks for among `changes`.
pub(super) fn notifications(
    filter: &SubscriptionFilter,
    changes: &BTreeSet<Change>,
) -> Vec<(&'static str, Value)> {
    let anything = changes.contains(&Change::Anything);
    let lists = [
        (
            filter.tools_list_changed,
            Change::Tools,
            method::TOOLS_CHANGED.name,
        ),
        (
            filter.prompts_list_changed,
            Change::Prompts,
            method::PROMPTS_CHANGED.name,
        ),
        (
            filter.resources_list_changed,
            Change::Resources,
            method::RESOURCES_CHANGED.name,
        ),
    ];
    let lists = lists
        .into_iter()
        .filter(|(wanted, list, _)| *wanted == Some(true) && (anything || changes.contains(list)))
        .map(|(.., method)| (method, json!({})));

    let watched = filter.resource_subscriptions.as_deref().unwrap_or_default();
    let changed = changes.iter().filter_map(|change| match change {
        Change::Resource(uri) if watched.iter().any(|it| covers(it, uri)) => Some(uri),
        _ => None,
    });
    let uris: BTreeSet<_> = changed.chain(watched.iter().filter(|_| anything)).collect();
    let updates = uris
        .into_iter()
        .map(|uri| (method::RESOURCE_UPDATED.name, json!({ "uri": uri })));
    lists.chain(updates).collect()
}
