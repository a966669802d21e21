//! The event streams of a legacy session, and their resumption.
//!
//! An event's id is `STREAM-POSITION`. The events of a request's stream are
//! kept in a log. The session's own stream needs none, as its position is one
//! among the server's changes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use serde::Deserialize;
use serde_json::json;
use tieline_http::http::StatusCode;
use tieline_http::{Bytes, Event, Request, Response};
use tieline_jsonrpc::{Error, Exchange, Frame, Id, Result, code};
use tieline_store::{Key, Lease, Orphans, Store, Write};
use tokio::sync::mpsc;

use super::reply::refusal;
use super::sessions::{Entry, Held, Sessions};
use crate::server::changes::{Change, notifications};
use crate::server::listen::everything;
use crate::server::seal::random;
use crate::types::Revision;

pub(super) const KIND: &str = "stream";
/// Stands among a request's frames where its connection is to close. It is never sent.
pub(super) const RELEASE: &str = "$/release";

/// Begins the name of a session's own stream.
const OWN: char = 's';
const KEPT_EVENTS: u64 = 1024;
const KEPT_AFTER_END: Duration = Duration::from_secs(5 * 60);
const RECONNECT: Duration = Duration::from_millis(500);

/// Sends the frames of one request to its connection, and to a log for when that is lost.
pub(super) struct Recorder {
    store: Store,
    key: Key,
    name: String,
    is_primed: bool,
}

impl Recorder {
    pub(super) fn new(sessions: &Sessions, session: &Entry) -> Result<Self> {
        let name = format!("{:x}", u64::from_le_bytes(random()?));
        let (store, key) = (sessions.replay.clone(), key(sessions, session, &name));
        Ok(Self {
            store,
            key,
            name,
            is_primed: is_primed(session),
        })
    }

    /// The events, and the work that makes them.
    pub(super) fn record(
        self,
        first: Option<Frame>,
        rest: Exchange,
        body: Bytes,
    ) -> (BoxStream<'static, Event>, impl Future<Output = ()>) {
        let (sender, mut receiver) = mpsc::channel(1);
        let events = stream::poll_fn(move |cx| receiver.poll_recv(cx)).flat_map(stream::iter);
        (
            events.boxed(),
            self.run(stream::iter(first).chain(rest), body, sender),
        )
    }

    async fn run(
        self,
        frames: impl Stream<Item = Frame> + Unpin,
        body: Bytes,
        connection: mpsc::Sender<Vec<Event>>,
    ) {
        let create = Write::create(self.key.clone()).value(last_resort(&body));
        drop(body);
        let mut log = self
            .store
            .acquire(create)
            .await
            .ok()
            .map(|(lease, _)| lease);
        if self.is_primed && log.is_some() {
            connection
                .send(vec![priming(format!("{}-0", self.name))])
                .await
                .ok();
        }
        let (mut connection, mut position) = (Some(connection), 0);
        let mut frames = frames.ready_chunks(64);
        while let Some(mut frames) = frames.next().await {
            let is_released = frames
                .extract_if(.., |it| it.method() == Some(RELEASE))
                .count()
                > 0;
            let is_last = frames.last().is_some_and(Frame::is_reply);
            let write = Write::update(self.key.clone())
                .events(frames.iter().map(Frame::as_bytes).collect());
            let is_logged = self
                .append(&mut log, if is_last { ending(write) } else { write })
                .await;
            log.take_if(|_| is_last);
            let events = frames.into_iter().map(|frame| {
                position += 1;
                let event = Event::new(frame.into_bytes());
                if is_logged {
                    event.id(format!("{}-{position}", self.name))
                } else {
                    event
                }
            });
            let events = events.collect();
            if let Some(connection) = &connection {
                connection.send(events).await.ok();
            }
            connection.take_if(|_| is_released && is_logged);
        }
        self.append(&mut log, ending(Write::update(self.key.clone())))
            .await;
    }

    /// A log that lacks an event is worse than none, so a failure removes it.
    async fn append(&self, log: &mut Option<Lease>, write: Write) -> bool {
        let Some(lease) = log else { return false };
        let Err(error) = lease.write(write.keep_last(KEPT_EVENTS)).await else {
            return true;
        };
        tracing::warn!(%error, "a stream can no longer be resumed");
        lease
            .write(Write::update(self.key.clone()).delete())
            .await
            .ok();
        *log = None;
        false
    }
}

fn ending(write: Write) -> Write {
    write.finished(true).release().expire_in(KEPT_AFTER_END)
}

/// The reply that another replica adds to the stream if this process dies.
fn last_resort(body: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Call {
        id: Id,
    }

    let error = Error::new(
        code::INTERNAL_ERROR,
        "The server that ran the request has stopped",
    );
    let reply = |Call { id }| {
        json!({ "jsonrpc": "2.0", "id": id, "error": error.into_reply() }).to_string()
    };
    serde_json::from_slice(body).map(reply).unwrap_or_default()
}

/// Ends the streams of replicas that have died.
pub(super) async fn recover(mut orphans: Orphans) {
    while let Some((record, lease)) = orphans.next().await {
        let reply = Some(&record.value).filter(|it| !it.is_empty());
        let write = Write::update(record.key.clone()).events(reply.into_iter().collect());
        lease.write(ending(write)).await.ok();
    }
}

/// Streams `events`, and holds the session while the client reads.
pub(super) fn respond(
    request: &Request,
    session: Held,
    events: impl Stream<Item = Event> + Send + 'static,
) -> Response {
    request.events(events.inspect(move |_| _ = &session))
}

pub(super) async fn get(
    sessions: &Arc<Sessions>,
    session: Held,
    request: &Request,
) -> Result<Response> {
    let Some(last) = request.header("last-event-id").filter(|it| !it.is_empty()) else {
        let position = session.heard.load(Relaxed);
        return Ok(own_stream(sessions, session, request, position));
    };
    let parsed = last
        .split_once('-')
        .and_then(|(name, position)| Some((name, position.parse().ok()?)));
    let Some((name, position)) = parsed else {
        return Ok(cannot_resume());
    };
    match name
        .strip_prefix(OWN)
        .map(|replica| u64::from_str_radix(replica, 16))
    {
        Some(Ok(replica)) if replica == sessions.replica => {
            Ok(own_stream(sessions, session, request, position))
        }
        // What the client missed on another replica is unknown, so it hears that anything may have changed.
        Some(Ok(_)) => Ok(own_stream(sessions, session, request, u64::MAX / 2)),
        Some(Err(_)) => Ok(cannot_resume()),
        None => resume(sessions, session, request, name.to_owned(), position).await,
    }
}

async fn resume(
    sessions: &Sessions,
    session: Held,
    request: &Request,
    name: String,
    after: u64,
) -> Result<Response> {
    let key = key(sessions, &session, &name);
    match sessions.replay.read(&key, after).await {
        Ok(tail) if after < tail.log_len || (after == tail.log_len && !tail.finished) => {}
        Err(error) if error.is_retryable() => return Err(error.into()),
        _ => return Ok(cannot_resume()),
    }
    let events = stream::unfold(
        (sessions.replay.follow(&key, after), name),
        |(mut log, name)| async move {
            let positions = log.position() + 1..;
            let events = log.next().await.ok()??;
            let event = |(data, position)| {
                Event::new(Bytes::copy_from_slice(data)).id(format!("{name}-{position}"))
            };
            let events: Vec<_> = events.iter().zip(positions).map(event).collect();
            Some((stream::iter(events), (log, name)))
        },
    );
    Ok(respond(request, session, events.flatten()))
}

/// The changes, and whatever else belongs to no request.
fn own_stream(
    sessions: &Arc<Sessions>,
    session: Held,
    request: &Request,
    position: u64,
) -> Response {
    let Some(frames) = session.engine.listen() else {
        return refusal(
            StatusCode::CONFLICT,
            Error::invalid_request("the session already has a stream"),
        );
    };
    let (replica, ended) = (
        sessions.replica,
        session.engine.peer().input_ended().cancelled(),
    );
    let id = move |position| format!("{OWN}{replica:x}-{position}");
    let first = is_primed(&session).then(|| priming(id(position)));
    let mut changes = sessions.core.catalog.hub().listen();
    changes.position = position;
    let changes = stream::unfold(
        (changes, session, sessions.clone()),
        move |(mut changes, session, sessions)| async move {
            let changed = changes.next().await;
            if changed
                .iter()
                .any(|it| matches!(it, Change::Resource(_) | Change::Anything))
            {
                session.state.refresh().await.ok();
            }
            let filter = everything(
                &sessions.core.capabilities(),
                session.state.terms()?.watched.clone(),
            );
            let event = |(method, params)| {
                Event::new(
                    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string(),
                )
            };
            let mut events: Vec<_> = notifications(&filter, &changed)
                .into_iter()
                .map(event)
                .collect();
            if let Some(last) = events.last_mut() {
                last.id = Some(id(changes.position));
            }
            session.heard.store(changes.position, Relaxed);
            Some((stream::iter(events), (changes, session, sessions)))
        },
    );
    let events = stream::select(
        changes.flatten(),
        frames.map(|it| Event::new(it.into_bytes())),
    );
    request.events(
        stream::iter(first)
            .chain(events)
            .take_until(ended)
            .take_until(request.closing()),
    )
}

fn key(sessions: &Sessions, session: &Entry, name: &str) -> Key {
    sessions
        .core
        .key(KIND, &session.owner, &format!("{:032x}.{name}", session.id))
}

/// Clients of earlier revisions take an event without data for a broken message.
fn is_primed(session: &Entry) -> bool {
    session
        .state
        .terms()
        .is_some_and(|terms| terms.revision >= Revision::V2025_11_25)
}

fn priming(id: String) -> Event {
    Event::new("").id(id).retry(RECONNECT)
}

fn cannot_resume() -> Response {
    refusal(
        StatusCode::BAD_REQUEST,
        Error::invalid_request("no stream goes on from this `Last-Event-ID`"),
    )
}
