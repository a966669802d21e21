//! The store behind a server, and the work that keeps its replicas in step.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tieline_jsonrpc::{CancelToken, Result, Runtime};
use tieline_store::{Key, Memory, Store};

use super::changes::{Change, Hub, Listener, Origin};
use super::core::Core;
use super::seal::random_id;
use super::{Server, tasks};

const RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Storage {
    store: OnceLock<Store>,
    is_started: AtomicBool,
    /// Ends the background work with the server.
    stopped: CancelToken,
}

impl Clone for Storage {
    fn clone(&self) -> Self {
        let (is_started, stopped) = Default::default();
        Self {
            store: self.store.clone(),
            is_started,
            stopped,
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.stopped.cancel();
    }
}

impl Server {
    /// Keeps tasks in `store`, in place of memory. If other processes can reach
    /// it, servers of the same name on it are replicas of one another: they
    /// share tasks, legacy HTTP sessions, changes and the key that seals state.
    pub fn store(self, store: Store) -> Self {
        self.change(|core| core.storage.store = store.into())
    }

    /// Sets how many tasks may run in this process. Default: 16,384.
    pub fn max_tasks(self, tasks: usize) -> Self {
        self.change(|core| core.tasks.limit = tasks)
    }
}

impl Core {
    pub(super) fn store(&self) -> &Store {
        self.storage.store.get_or_init(|| {
            let runtime = self.endpoint.get_runtime().into_iter();
            runtime
                .fold(Store::builder(), |store, it| store.runtime(it))
                .build(Memory::new())
        })
    }

    pub(super) fn shared_store(&self) -> Option<&Store> {
        self.storage.store.get().filter(|store| store.is_shared())
    }

    /// Servers of different names can use one store.
    pub(super) fn kind(&self, what: &str) -> String {
        format!("mcp.{what}/{}", self.info.name)
    }

    pub(super) fn key(&self, what: &str, owner: &str, id: &str) -> Key {
        Key::new(&self.kind(what), owner, id)
    }

    /// Runs `work` for as long as the server exists.
    pub(super) fn in_background(&self, runtime: &Runtime, work: impl Future + Send + 'static) {
        let stopped = self.storage.stopped.clone();
        runtime.spawn(async move { _ = stopped.run_until_cancelled(work).await });
    }

    /// Starts the background work, unless that is done.
    pub(super) fn start(self: &Arc<Self>) -> Result<()> {
        let runtime = self.endpoint.get_runtime()?;
        let Some(store) = self.shared_store() else {
            return Ok(());
        };
        if self.storage.is_started.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let (hub, store) = (self.catalog.hub(), store.clone());
        let topic = Topic {
            store,
            name: self.kind("changes"),
            replica: random_id()?,
            runtime: runtime.clone(),
        };
        self.in_background(&runtime, topic.clone().publish(hub.listen()));
        self.in_background(&runtime, topic.subscribe(hub.clone()));
        self.in_background(&runtime, tasks::recover(self));
        Ok(())
    }
}

#[derive(Clone)]
struct Topic {
    store: Store,
    name: String,
    replica: String,
    runtime: Runtime,
}

#[derive(Serialize, Deserialize)]
struct News {
    replica: String,
    changes: BTreeSet<Change>,
}

impl Topic {
    async fn publish(self, mut local: Listener) -> Result<()> {
        loop {
            let changes = local.next_from(|origin| origin == Origin::Here).await;
            let news = serde_json::to_vec(&News {
                replica: self.replica.clone(),
                changes,
            })?;
            while let Err(error) = self.store.publish(&self.name, &news).await {
                tracing::warn!(%error, "a change has not reached the other replicas yet");
                self.runtime.sleep(RETRY).await;
            }
        }
    }

    async fn subscribe(self, hub: Arc<Hub>) {
        let mut has_gap = false;
        loop {
            if let Ok(mut follower) = self.store.subscribe(&self.name).await {
                if has_gap {
                    hub.announce(Change::Anything, Origin::Replica);
                }
                while let Ok(Some(events)) = follower.next().await {
                    let news = events
                        .iter()
                        .filter_map(|it| serde_json::from_slice::<News>(it).ok());
                    let changes = news
                        .filter(|it| it.replica != self.replica)
                        .flat_map(|it| it.changes);
                    changes.for_each(|change| hub.announce(change, Origin::Replica));
                }
            }
            has_gap = true;
            self.runtime.sleep(RETRY).await;
        }
    }
}
