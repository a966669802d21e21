//! The HTTP+SSE transport of 2024-11-05: a GET opens the stream that carries
//! every answer, and its first event names the address to post to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_channel::mpsc;
use futures_util::{SinkExt, StreamExt, stream};
use tieline_http::http::{Method, StatusCode};
use tieline_http::{Event, Request, Response, response};
use tieline_jsonrpc::{Error, Frame, Incoming, Result, Transport};
use tieline_store::{Key, Store, Write};

use super::headers::SESSION_ID;
use super::reply::{self, EVENTS, owner, unknown_session};
use crate::server::core::Core;
use crate::server::dispatch::{Carrier, Dispatcher};
use crate::server::lock;
use crate::server::seal::random_id;

const PARAMETER: &str = "sessionId=";
/// How many posted messages the replica with the stream may lag behind.
const INBOX: u64 = 1024;

type Inbox = tokio::sync::mpsc::Sender<Incoming>;

/// The open streams. With a shared store, each has a log there instead, which any replica can post to.
#[derive(Default)]
pub(super) struct Pairs(Mutex<HashMap<Key, Inbox>>);

pub(super) fn is_meant(request: &Request) -> bool {
    request.header(&SESSION_ID).is_none()
        && (request.method() == Method::GET || session_id(request).is_some())
}

fn session_id(request: &Request) -> Option<&str> {
    request
        .uri()
        .query()?
        .split('&')
        .find_map(|pair| pair.strip_prefix(PARAMETER))
}

impl Pairs {
    pub(super) async fn handle(
        self: &Arc<Self>,
        core: &Arc<Core>,
        request: &Request,
    ) -> Result<Response> {
        let key = |id: &str| core.key("pair", owner(request), id);
        match (request.method().clone(), session_id(request)) {
            (Method::GET, _) if !request.accepts(EVENTS) => Ok(reply::needs_events()),
            (Method::GET, _) => self.open(core, key(&random_id()?), request).await,
            (Method::POST, Some(id)) => Ok(match self.post(core, key(id), request).await? {
                true => response::empty(StatusCode::ACCEPTED),
                false => unknown_session(),
            }),
            _ => Ok(response::method_not_allowed("GET, POST")),
        }
    }

    async fn open(
        self: &Arc<Self>,
        core: &Arc<Core>,
        key: Key,
        request: &Request,
    ) -> Result<Response> {
        let (inbox, mut posted) = tokio::sync::mpsc::channel(1);
        let (outbox, frames) = mpsc::channel::<Frame>(0);
        let incoming = stream::poll_fn(move |cx| posted.poll_recv(cx));
        let transport = Transport::frames(incoming, outbox.sink_map_err(Error::transport));
        let peer = core.endpoint.connect(
            transport,
            Dispatcher::service(core, Arc::default(), Carrier::Connection),
        )?;
        match core.shared_store() {
            Some(store) => {
                let lifetime = core.http.session_timeout;
                store
                    .write(Write::create(key.clone()).expire_in(lifetime))
                    .await?;
                tokio::spawn(take_posted(
                    store.clone(),
                    key.clone(),
                    lifetime,
                    request.clone(),
                    inbox,
                ));
            }
            None => _ = lock(&self.0).insert(key.clone(), inbox),
        }
        // A relative address stays right behind a proxy and under any mount point.
        let endpoint = Event::new(format!("?{PARAMETER}{}", key.id())).name("endpoint");
        let open = (peer, Registered(self.clone(), key));
        let events = frames.map(move |frame| {
            _ = &open;
            Event::new(frame.into_bytes()).name("message")
        });
        Ok(request.events(
            stream::iter([endpoint])
                .chain(events)
                .take_until(request.closing()),
        ))
    }

    /// Says whether the stream is there.
    async fn post(&self, core: &Core, key: Key, request: &Request) -> Result<bool> {
        if let Some(store) = core.shared_store() {
            return match store
                .write(Write::update(key).event(request.body()).keep_last(INBOX))
                .await
            {
                Err(tieline_store::Error::NotFound) => Ok(false),
                written => Ok(written.map(|_| true)?),
            };
        }
        let Some(inbox) = lock(&self.0).get(&key).cloned() else {
            return Ok(false);
        };
        let message = Incoming::Message(request.body().to_vec(), request.to_extensions());
        Ok(inbox.send(message).await.is_ok())
    }
}

struct Registered(Arc<Pairs>, Key);

impl Drop for Registered {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}

/// Feeds the stream's connection from its log, until either is gone. Handlers see the GET's headers.
async fn take_posted(
    store: Store,
    key: Key,
    lifetime: std::time::Duration,
    get: Request,
    inbox: Inbox,
) {
    let feed = async {
        let mut log = store.follow(&key, 0);
        while let Ok(Some(events)) = log.next().await {
            for message in events.iter() {
                inbox
                    .send(Incoming::Message(message.to_vec(), get.to_extensions()))
                    .await
                    .ok();
            }
        }
    };
    let renew = async {
        while tokio::time::timeout(lifetime / 3, inbox.closed())
            .await
            .is_err()
        {
            store
                .write(Write::update(key.clone()).expire_in(lifetime))
                .await
                .ok();
        }
    };
    futures_util::future::select(Box::pin(feed), Box::pin(renew)).await;
    store.delete(&key).await.ok();
}
