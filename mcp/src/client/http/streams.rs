//! Event streams: a request's own, a session's side stream, and that of HTTP+SSE.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tieline_http::http::Method;
use tieline_http::http::header::ACCEPT;
use tieline_http::{Backoff, ClientResponse, EventStream, HttpError, HttpErrorKind, Url};
use tieline_jsonrpc::json::{DecodeError, Reader};
use tieline_jsonrpc::{Error, Extensions, Incoming, Result};
use tokio::time::{Instant, sleep, timeout};

use super::remote::Remote;
use super::session::{Session, has_expired};
use super::wire::Wire;
use crate::client::inbox::During;
use crate::client::tasks::is_passing;

const EVENT_STREAM: &str = "text/event-stream";
/// A stream that lasted this long did not end because resuming it fails.
const HEALTHY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);
/// How long an answered stream may take to end, which keeps its connection usable.
const DRAIN: Duration = Duration::from_secs(1);

/// Where a stream has got to, over all its connections.
struct Position {
    last_event_id: Option<String>,
    retry: Duration,
    backoff: Backoff,
}

impl Position {
    /// Waits before the next attempt. `false` when it is time to give up.
    async fn pause(&mut self) -> bool {
        let Some(delay) = self.backoff.next_delay() else {
            return false;
        };
        sleep(delay.max(self.retry)).await;
        true
    }
}

impl Wire {
    /// The response to the request `id`. What precedes it is delivered.
    pub(super) async fn read_answer(
        &self,
        response: ClientResponse,
        id: i64,
        session: &Session,
    ) -> Result<Vec<u8>> {
        if !response.is_event_stream() {
            let status = response.status();
            let body = Vec::from(response.bytes().await?);
            return match is_response(&body) {
                true => Ok(body),
                false => Err(Error::protocol(format!(
                    "the server answered {status}, but not with a JSON-RPC response"
                ))),
            };
        }
        let (mut events, mut position) = (response.events(), self.position());
        loop {
            let mut reason = match self.read(&mut events, Some(id), &mut position).await {
                Ok(Some(answer)) => {
                    tokio::spawn(timeout(DRAIN, events.count()));
                    return Ok(answer);
                }
                Ok(None) => HttpError::new(
                    HttpErrorKind::Interrupted,
                    "the stream ended before the response",
                )
                .into(),
                Err(error) => error,
            };
            events = loop {
                let can_resume = position.last_event_id.is_some() && !self.is_modern();
                if !can_resume || !is_passing(&reason) || !position.pause().await {
                    return Err(reason);
                }
                match self.get(session, &position).await {
                    Ok(events) => break events,
                    Err(error) => reason = error.context("cannot resume the stream"),
                }
            };
        }
    }

    /// Delivers what belongs to no request, until the server refuses or keeps failing.
    pub(super) async fn follow_side(&self, session: &Arc<Session>) {
        let (mut position, mut has_opened) = (self.position(), false);
        let reason = loop {
            let opened = self.get(session, &position).await;
            session.listening.cancel();
            let outcome = match opened {
                Ok(mut events) => {
                    if std::mem::replace(&mut has_opened, true) && position.last_event_id.is_none()
                    {
                        self.inbox.missed();
                    }
                    self.read(&mut events, None, &mut position).await.map(drop)
                }
                Err(error) if has_opened && has_expired(session, &error) => {
                    match self.renew(session, None).await {
                        Ok(_) => return,
                        Err(error) => Err(error),
                    }
                }
                // The stream cannot be resumed, but a new one may open.
                Err(error) if !is_passing(&error) && position.last_event_id.take().is_some() => {
                    Ok(())
                }
                Err(error) => Err(error),
            };
            match outcome {
                Err(error) if !is_passing(&error) => break error,
                _ if position.pause().await => {}
                _ => break Error::transport("it keeps ending"),
            }
        };
        if has_opened {
            tracing::warn!(%reason, "the server's stream of notifications is given up");
            self.inbox.end_listeners();
        } else {
            tracing::debug!(%reason, "the server has no stream of notifications");
        }
    }

    /// The session of HTTP+SSE ends with its stream.
    pub(super) async fn follow_old(&self, mut old: OldStream) {
        let ended = self.read(&mut old.events, None, &mut self.position()).await;
        let reason = ended
            .err()
            .unwrap_or_else(|| Error::transport("the server ended its stream"));
        self.deliver(Incoming::Lost(reason)).await;
    }

    /// Delivers messages until the stream ends, or holds the response to `call`.
    async fn read(
        &self,
        events: &mut EventStream,
        call: Option<i64>,
        position: &mut Position,
    ) -> Result<Option<Vec<u8>>> {
        let (began, mut extensions) = (Instant::now(), Extensions::new());
        call.into_iter()
            .for_each(|id| extensions.insert(During(id)));
        let outcome = loop {
            match events.next().await {
                Some(Ok(event)) if event.name.is_some() || event.data.trim_ascii().is_empty() => {}
                Some(Ok(event)) if call.is_some() && is_response(&event.data) => {
                    return Ok(Some(event.data.into()));
                }
                Some(Ok(event)) => {
                    position.backoff.reset();
                    self.deliver(Incoming::Message(event.data.into(), extensions.clone()))
                        .await;
                }
                Some(Err(error)) => break Err(error.into()),
                None => break Ok(None),
            }
        };
        let moved_to = events
            .last_event_id()
            .filter(|id| Some(*id) != position.last_event_id.as_deref());
        if moved_to.is_some() || began.elapsed() >= HEALTHY {
            position.backoff.reset();
        }
        position.last_event_id = moved_to
            .map(str::to_owned)
            .or(position.last_event_id.take());
        position.retry = events.retry().unwrap_or(position.retry).min(LONGEST_RETRY);
        outcome
    }

    async fn get(&self, session: &Session, position: &Position) -> Result<EventStream> {
        let mut request = self
            .request(Method::GET, session)
            .header(ACCEPT, EVENT_STREAM);
        if let Some(id) = &position.last_event_id {
            request = request.header("last-event-id", id.as_bytes());
        }
        events_of(self.remote.send(request, None).await?)
    }

    fn position(&self) -> Position {
        Position {
            last_event_id: None,
            retry: Duration::ZERO,
            backoff: self.inbox.settings.http.backoff.clone(),
        }
    }
}

/// The one stream of HTTP+SSE.
pub(super) struct OldStream {
    /// Where the server takes messages.
    pub(super) mailbox: Url,
    events: EventStream,
}

impl OldStream {
    pub(super) async fn open(remote: &Remote) -> Result<Self> {
        let patience = remote
            .endpoint
            .get_limits()
            .call_timeout
            .unwrap_or(Duration::MAX);
        let request = remote
            .http
            .get(remote.url.clone())
            .header(ACCEPT, EVENT_STREAM);
        // The clock stops for good if a person has to sign in.
        let (attended, late) = (tokio::sync::Notify::new(), || {
            Error::timeout("the server names no endpoint")
        });
        let attend = || -> Box<dyn Send> {
            attended.notify_one();
            Box::new(())
        };
        let mut sending = std::pin::pin!(remote.send(request, Some(&attend)));
        let response = match timeout(patience, &mut sending).await {
            Ok(response) => response?,
            Err(_) if futures_util::FutureExt::now_or_never(attended.notified()).is_some() => {
                sending.await?
            }
            Err(_) => return Err(late()),
        };
        let base = response.url().clone();
        let mut events = events_of(response)?;
        let first = timeout(patience, events.next())
            .await
            .map_err(|_| late())?
            .transpose()?;
        let named = first.filter(|event| event.name.as_deref() == Some("endpoint"));
        let mailbox = named.and_then(|event| base.join(str::from_utf8(&event.data).ok()?).ok());
        match mailbox {
            // Credentials go there.
            Some(mailbox) if mailbox.origin() == remote.url.origin() => {
                Ok(Self { mailbox, events })
            }
            Some(_) => Err(Error::protocol(
                "the server names an endpoint on another origin",
            )),
            None => Err(Error::protocol(
                "the stream does not begin with an `endpoint` event",
            )),
        }
    }
}

fn events_of(response: ClientResponse) -> Result<EventStream> {
    match response.is_event_stream() {
        true => Ok(response.events()),
        false => Err(Error::protocol(
            "the server did not answer with an event stream",
        )),
    }
}

/// Whether `message` is a response, or a batch with one. It is read only as far as it takes.
fn is_response(message: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(message) else {
        return false;
    };
    let (mut reader, mut found) = (Reader::new(text.trim_start_matches('\u{feff}')), false);
    let is_batch = reader.peek() == Some(b'[');
    let mut look = |reader: &mut Reader<'_>| {
        reader.object(|key, reader| {
            found = matches!(key, "result" | "error");
            match found || (key == "method" && !is_batch) {
                true => Err(DecodeError::new("that settles it")),
                false => reader.raw().map(drop),
            }
        })
    };
    let _ = if is_batch {
        reader.array(look)
    } else {
        look(&mut reader)
    };
    found
}
