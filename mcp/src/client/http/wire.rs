//! A connection's frames, each as a POST.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_channel::mpsc;
use futures_util::future::{Either, select};
use futures_util::{SinkExt, StreamExt};
use tieline_http::http::Method;
use tieline_http::http::header::{ACCEPT, CONTENT_TYPE};
use tieline_http::reqwest::RequestBuilder;
use tieline_http::{Bytes, ClientResponse, HttpError, Url};
use tieline_jsonrpc::{Error, Frame, FrameKind, Id, Incoming, Peer, Result, Transport};
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::remote::{Attendance, Remote, error_in};
use super::session::{Session, has_expired};
use super::streams::OldStream;
use crate::client::inbox::Inbox;
use crate::client::lock;
use crate::client::request::Envelope;
use crate::types::{headers, method};

/// How long a message that nothing waits for may take.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the last messages of a closed connection may take.
const FAREWELL: Duration = Duration::from_secs(2);
/// How often a request that found no connection is tried again.
const CONNECT_RETRIES: usize = 4;
/// A longer response is not read a second time.
const MAX_REFUSAL: usize = 4096;

pub(super) struct Wire {
    pub(super) remote: Arc<Remote>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) peer: Peer,
    pub(super) session: watch::Sender<Arc<Session>>,
    /// The request that opens a session.
    pub(super) initialize: OnceLock<Bytes>,
    /// Held while an expired session is replaced.
    pub(super) renewing: Mutex<()>,
    /// Where HTTP+SSE takes messages.
    mailbox: Option<Url>,
    incoming: mpsc::Sender<Incoming>,
    slots: Semaphore,
}

/// A message, and the headers that it needs.
pub(super) struct Post {
    pub(super) body: Bytes,
    pub(super) method: Option<String>,
    pub(super) envelope: Option<Arc<Envelope>>,
}

impl From<Frame> for Post {
    fn from(frame: Frame) -> Self {
        let (method, envelope) = (frame.method().map(str::to_owned), frame.extension());
        Self {
            body: frame.into_bytes().into(),
            method,
            envelope,
        }
    }
}

/// Restarts a call's clock when dropped.
struct Stopped(Peer, i64, Option<Duration>);

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.set_timeout(self.1, self.2);
    }
}

impl Wire {
    /// The transport, and what sets it going once it has a connection.
    pub(super) fn transport(
        remote: Arc<Remote>,
        inbox: Arc<Inbox>,
        old: Option<OldStream>,
    ) -> (Transport, impl FnOnce(Peer)) {
        let ((incoming, arrivals), (outgoing, frames)) = (mpsc::channel(0), mpsc::channel(0));
        let start = move |peer: Peer| {
            let wire = Self {
                session: watch::Sender::new(Arc::default()),
                initialize: OnceLock::new(),
                renewing: Mutex::new(()),
                mailbox: old.as_ref().map(|old| old.mailbox.clone()),
                slots: Semaphore::new(peer.limits().running_requests.min(Semaphore::MAX_PERMITS)),
                remote,
                inbox,
                peer,
                incoming,
            };
            tokio::spawn(Arc::new(wire).pump(frames, old));
        };
        (
            Transport::frames(arrivals, outgoing.sink_map_err(Error::transport)),
            start,
        )
    }

    async fn pump(self: Arc<Self>, mut frames: mpsc::Receiver<Frame>, old: Option<OldStream>) {
        let (mut tasks, mut farewells) = (JoinSet::new(), JoinSet::new());
        let mut calls: HashMap<i64, AbortHandle> = HashMap::new();
        if let Some(old) = old {
            let wire = self.clone();
            tasks.spawn(async move {
                wire.follow_old(old).await;
                None
            });
        }
        while let Some(frame) = frames.next().await {
            while let Some(ended) = tasks.try_join_next() {
                ended.ok().flatten().and_then(|id| calls.remove(&id));
            }
            while farewells.try_join_next().is_some() {}
            let (wire, id) = (self.clone(), frame.id().and_then(Id::as_i64));
            match (frame.kind(), id) {
                (FrameKind::Request, Some(id)) => {
                    let call = async move {
                        wire.call(id, frame.into()).await;
                        Some(id)
                    };
                    calls.insert(id, tasks.spawn(call));
                }
                // A modern request is cancelled by closing its connection.
                (FrameKind::Cancel, _) => {
                    id.and_then(|id| calls.remove(&id))
                        .inspect(|call| call.abort());
                    if !self.is_modern() {
                        farewells.spawn(async move { wire.tell(frame.into()).await });
                    }
                }
                (FrameKind::Batch, _) => {
                    for id in frame.calls().iter().filter_map(Id::as_i64) {
                        self.peer
                            .fail_call(id, Error::unsupported("batches on HTTP"));
                    }
                }
                // What follows must not overtake these.
                _ => {
                    let is_ready = frame.method() == Some(method::INITIALIZED.name);
                    self.tell(frame.into()).await;
                    if is_ready && self.mailbox.is_none() {
                        tasks.spawn(async move {
                            wire.listen().await;
                            None
                        });
                        self.current().await_listening().await;
                    }
                }
            }
        }
        tasks.shutdown().await;
        let _ = timeout(FAREWELL, async {
            farewells.join_all().await;
            self.end_session().await;
        })
        .await;
    }

    async fn call(&self, id: i64, post: Post) {
        let _slot = self.slots.acquire().await;
        if let Err(error) = self.exchange(id, &post).await {
            self.deliver(Incoming::Failed(id.into(), error)).await;
        }
    }

    async fn exchange(&self, id: i64, post: &Post) -> Result<()> {
        let usual = self.peer.limits().call_timeout;
        let attend = || -> Box<dyn Send> {
            self.peer.set_timeout(id, None);
            let timeout = post
                .envelope
                .as_ref()
                .map_or(usual, |envelope| envelope.timeout);
            Box::new(Stopped(self.peer.clone(), id, timeout))
        };
        let mut session = self.current();
        let response = match self.post(post, &session, Some(&attend)).await {
            Err(error) if has_expired(&session, &error) => {
                session = Box::pin(self.renew(&session, Some(&attend))).await?;
                session.await_listening().await;
                self.post(post, &session, Some(&attend)).await?
            }
            response => response?,
        };
        if self.mailbox.is_some() {
            return Ok(());
        }
        if post.method.as_deref() == Some(method::INITIALIZE.name) {
            let _ = self.initialize.set(post.body.clone());
            session = Session::of(&response);
            self.session.send_replace(session.clone());
        }
        let answer = self.read_answer(response, id, &session).await?;
        let refusal = (answer.len() <= MAX_REFUSAL).then(|| error_in(&answer));
        self.deliver(answer.into()).await;
        // This reaches the call only if the response did not, for its id was null or another's.
        Err(refusal
            .flatten()
            .unwrap_or_else(|| Error::protocol("the response does not have the request's id")))
    }

    async fn tell(&self, post: Post) {
        let session = self.current();
        let closed = pin!(async {
            self.peer.closed().await;
            sleep(FAREWELL).await;
        });
        match timeout(
            PATIENCE,
            select(pin!(self.post(&post, &session, None)), closed),
        )
        .await
        {
            Ok(Either::Left((Ok(_), _))) => {}
            Ok(Either::Left((Err(error), _))) => {
                tracing::warn!(%error, method = post.method, "a message was not delivered")
            }
            _ => tracing::warn!(method = post.method, "a message was not accepted in time"),
        }
    }

    pub(super) async fn post(
        &self,
        post: &Post,
        session: &Session,
        attendance: Option<Attendance<'_>>,
    ) -> Result<ClientResponse> {
        let mut backoff = self.inbox.settings.http.backoff.clone();
        // During the handshake, a server that is not there is reported at once.
        let is_settled = post.envelope.is_some();
        let mut delays = std::iter::from_fn(|| backoff.next_delay().filter(|_| is_settled))
            .take(CONNECT_RETRIES);
        loop {
            let mut request = (self.request(Method::POST, session))
                .header(CONTENT_TYPE, "application/json")
                .header(ACCEPT, "application/json, text/event-stream");
            if let Some(method) = post.method.as_ref().filter(|_| self.is_modern()) {
                request = request.header(headers::METHOD, &*headers::encode(method));
            }
            for (name, value) in post.envelope.iter().flat_map(|envelope| &envelope.headers) {
                request = request.header(name, &*headers::encode(value));
            }
            let error = match self
                .remote
                .send(request.body(post.body.clone()), attendance)
                .await
            {
                Err(error)
                    if error
                        .cause()
                        .is_some_and(|it: &HttpError| it.never_sent() && it.is_transient()) =>
                {
                    error
                }
                outcome => return outcome,
            };
            sleep(delays.next().ok_or(error)?).await;
        }
    }

    pub(super) fn request(&self, method: Method, session: &Session) -> RequestBuilder {
        let url = self.mailbox.as_ref().unwrap_or(&self.remote.url);
        let mut request = self.remote.http.request(method, url.clone());
        if let Some(revision) = *lock(&self.inbox.revision) {
            request = request.header(headers::PROTOCOL_VERSION, revision.as_str());
        }
        match &session.id {
            Some(id) => request.header(headers::SESSION_ID, id),
            None => request,
        }
    }

    pub(super) async fn deliver(&self, arrival: Incoming) {
        let _ = self.incoming.clone().send(arrival).await;
    }

    pub(super) fn current(&self) -> Arc<Session> {
        self.session.borrow().clone()
    }

    pub(super) fn is_modern(&self) -> bool {
        lock(&self.inbox.revision).is_some_and(|revision| revision.is_modern())
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.inbox
            .http_ended
            .iter()
            .for_each(|ended| ended.cancel());
    }
}
