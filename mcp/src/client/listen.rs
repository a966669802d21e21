//! Changes at the server, in both eras.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::future::{Either, select};
use futures_util::task::AtomicWaker;
use futures_util::{Stream, StreamExt};
use serde::de::IgnoredAny;
use tieline_http::Backoff;
use tieline_jsonrpc::{Call, CallOptions, CancelToken, Error, Result};

use super::call::Options;
use super::request::Request;
use super::tasks::is_passing;
use super::{Client, lock};
use crate::types::{ListenParams, SubscriptionFilter, UriParams, covers, method};

/// Beyond this many unread changes, a listener is told that everything has changed.
const MAX_UNREAD: usize = 1024;
/// A subscription that lasted this long has earned a fresh set of attempts.
const HEALTHY: Duration = Duration::from_secs(10);

/// Something that is no longer as it was last read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The lists of resources and their templates.
    Resources,
    /// The resource with this URI.
    Resource(String),
    /// The task with this id.
    Task(String),
}

/// The changes that [`Client::listen`] asked for. Dropping it ends the subscription.
///
/// Unread changes of the same thing merge, so a slow reader holds nothing up.
/// After a break in the subscription, everything in it is reported as changed.
pub struct Changes {
    client: Client,
    listener: Arc<Listener>,
    granted: SubscriptionFilter,
}

pub(super) struct Listener {
    pub(super) filter: SubscriptionFilter,
    pub(super) state: Mutex<Subscription>,
    reader: AtomicWaker,
    ended: CancelToken,
}

#[derive(Default)]
pub(super) struct Subscription {
    /// The id of the modern request that is open.
    pub(super) id: Option<i64>,
    pub(super) acknowledge: Option<oneshot::Sender<SubscriptionFilter>>,
    unread: VecDeque<Change>,
}

impl Listener {
    pub(super) fn uris(&self) -> &[String] {
        self.filter
            .resource_subscriptions
            .as_deref()
            .unwrap_or_default()
    }

    fn everything(&self) -> impl Iterator<Item = Change> {
        let lists = [Change::Tools, Change::Prompts, Change::Resources];
        let tasks = self
            .filter
            .task_ids
            .iter()
            .flatten()
            .cloned()
            .map(Change::Task);
        let uris = self.uris().iter().cloned().map(Change::Resource);
        lists
            .into_iter()
            .filter(|list| self.wants(list))
            .chain(uris)
            .chain(tasks)
    }

    pub(super) fn wants(&self, change: &Change) -> bool {
        match change {
            Change::Tools => self.filter.tools_list_changed == Some(true),
            Change::Prompts => self.filter.prompts_list_changed == Some(true),
            Change::Resources => self.filter.resources_list_changed == Some(true),
            // A server may name a part of what was subscribed to.
            Change::Resource(uri) => self.uris().iter().any(|it| covers(it, uri)),
            Change::Task(id) => self.filter.task_ids.iter().flatten().any(|it| it == id),
        }
    }

    pub(super) fn push(&self, change: Change) {
        let unread = &mut lock(&self.state).unread;
        if unread.len() >= MAX_UNREAD + self.uris().len() {
            *unread = self.everything().collect();
        } else if !unread.contains(&change) {
            unread.push_back(change);
        }
        self.reader.wake();
    }

    pub(super) fn push_everything(&self) {
        self.everything().for_each(|change| self.push(change));
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
        self.reader.wake();
    }
}

impl Client {
    /// Starts listening. No change is missed once this has returned.
    pub async fn listen(&self, filter: SubscriptionFilter) -> Result<Changes> {
        self.require_all(&filter)?;
        let (state, reader, ended) = Default::default();
        let listener = Arc::new(Listener {
            filter,
            state,
            reader,
            ended,
        });
        lock(&self.0.inbox.listeners).push(listener.clone());
        let mut changes = Changes {
            granted: listener.filter.clone(),
            client: self.clone(),
            listener: listener.clone(),
        };
        if self.is_closed() {
            return Err(self.closed().await);
        }
        if !self.revision().is_modern() {
            for uri in listener.uris() {
                self.request::<IgnoredAny>(method::SUBSCRIBE.name, UriParams::new(uri))
                    .await?;
            }
            return Ok(changes);
        }
        let (client, open) = (self.clone(), self.subscribe(&listener).await?);
        changes.granted = open.1;
        self.peer().runtime().spawn(async move {
            listener
                .ended
                .run_until_cancelled(client.keep_listening(&listener, open.0))
                .await;
            listener.end();
        });
        Ok(changes)
    }

    fn require_all(&self, filter: &SubscriptionFilter) -> Result<()> {
        let offered = &self.server().capabilities;
        let resources = offered.resources.as_ref();
        let has_uris = filter
            .resource_subscriptions
            .as_ref()
            .map(|uris| !uris.is_empty());
        let needs = [
            (
                "tools.listChanged",
                filter.tools_list_changed,
                offered.tools.as_ref().and_then(|it| it.list_changed),
            ),
            (
                "prompts.listChanged",
                filter.prompts_list_changed,
                offered.prompts.as_ref().and_then(|it| it.list_changed),
            ),
            (
                "resources.listChanged",
                filter.resources_list_changed,
                resources.and_then(|it| it.list_changed),
            ),
            (
                "resources.subscribe",
                has_uris,
                resources.and_then(|it| it.subscribe),
            ),
        ];
        let missing = needs
            .iter()
            .find(|(_, wanted, has)| *wanted == Some(true) && *has != Some(true));
        missing.map_or(Ok(()), |(name, ..)| Err(Error::unsupported(name)))
    }

    /// Opens a modern subscription, and waits until the server has taken it up.
    async fn subscribe(
        &self,
        listener: &Listener,
    ) -> Result<(Call<IgnoredAny>, SubscriptionFilter)> {
        let request = Request::new(
            method::LISTEN.name,
            &ListenParams::new(listener.filter.clone()),
        )?;
        let (id, (acknowledge, acknowledged)) = (self.peer().next_id(), oneshot::channel());
        {
            let mut state = lock(&listener.state);
            (state.id, state.acknowledge) = (Some(id), Some(acknowledge));
        }
        let call = self.dispatch(id, &request, &Options::default(), CallOptions::new());
        match select(acknowledged, call).await {
            Either::Left((granted, call)) => {
                self.peer().set_timeout(id, None);
                Ok((call, granted.unwrap_or_default()))
            }
            Either::Right((Err(error), _)) => Err(error),
            Either::Right(_) => Err(Error::protocol(
                "the server ended the subscription before it began",
            )),
        }
    }

    /// Subscribes again whenever the server or the network ends the subscription.
    async fn keep_listening(&self, listener: &Listener, mut open: Call<IgnoredAny>) {
        let (runtime, mut backoff) = (self.peer().runtime(), Backoff::default());
        loop {
            let began = runtime.now();
            let _ = open.await;
            if runtime.now() - began >= HEALTHY {
                backoff.reset();
            }
            open = loop {
                let Some(delay) = backoff.next_delay() else {
                    return tracing::warn!("a subscription keeps ending, and is given up");
                };
                runtime.sleep(delay).await;
                match self.subscribe(listener).await {
                    Ok((open, _)) => break open,
                    Err(error) if is_passing(&error) => {}
                    Err(error) => return tracing::debug!(%error, "a subscription has ended"),
                }
            };
            self.clear_cache();
            listener.push_everything();
        }
    }
}

impl Changes {
    /// The part of the filter that the server took up. A modern one may leave some out.
    pub fn granted(&self) -> &SubscriptionFilter {
        &self.granted
    }

    /// The next change, or `None` when the connection or the subscription is over for good.
    pub async fn next(&mut self) -> Option<Change> {
        StreamExt::next(self).await
    }
}

impl Stream for Changes {
    type Item = Change;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Change>> {
        self.listener.reader.register(cx.waker());
        let has_ended = self.listener.ended.is_cancelled();
        match lock(&self.listener.state).unread.pop_front() {
            None if !has_ended => Poll::Pending,
            change => Poll::Ready(change),
        }
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        self.listener.end();
        let mut listeners = lock(&self.client.0.inbox.listeners);
        listeners.retain(|other| !Arc::ptr_eq(other, &self.listener));
        if self.client.revision().is_modern() {
            return;
        }
        let is_unwatched =
            |uri: &&String| !listeners.iter().any(|other| other.uris().contains(uri));
        for uri in self.listener.uris().iter().filter(is_unwatched) {
            // Sent here and now, so that it cannot overtake a later subscription.
            let peer = self.client.peer().downgrade();
            let call: Call<IgnoredAny> = peer.call(method::UNSUBSCRIBE.name, UriParams::new(uri));
            peer.runtime().spawn(async { drop(call.await) });
        }
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes")
            .field("filter", &self.listener.filter)
            .finish_non_exhaustive()
    }
}
