//! Plain JSON-RPC as a transport: one POST for each message.

use std::collections::HashMap;
use std::time::Duration;

use futures_channel::mpsc;
use futures_util::{SinkExt, StreamExt, sink};
use http::header::{ACCEPT, CONTENT_TYPE};
use tieline_jsonrpc::{Error, Frame, FrameKind, Id, Incoming, Result, Transport};
use tokio::task::{AbortHandle, JoinSet};
use url::Url;

use super::{HttpClient, HttpError, parse_url};

/// How long a notification may hold up the messages behind it.
const NOTIFICATION_TIMEOUT: Duration = Duration::from_secs(30);

impl HttpClient {
    /// A JSON-RPC transport that posts each message to `url`.
    ///
    /// Calls run concurrently, and one that is dropped has its request closed. A notification is
    /// delivered before the next message is sent; its failure goes to the log.
    pub fn transport(&self, url: &str) -> Result<Transport, HttpError> {
        let (replies, incoming) = mpsc::channel(0);
        let outgoing = Outgoing {
            poster: Poster {
                client: self.clone(),
                url: parse_url(url)?,
                replies,
            },
            posts: JoinSet::new(),
            by_call: HashMap::new(),
        };
        let outgoing = sink::unfold(outgoing, async |mut outgoing: Outgoing, frame| {
            outgoing.send(frame).await;
            Ok(outgoing)
        });
        Ok(Transport::frames(incoming, outgoing))
    }
}

struct Outgoing {
    poster: Poster,
    posts: JoinSet<Option<Id>>,
    by_call: HashMap<Id, AbortHandle>,
}

impl Outgoing {
    async fn send(&mut self, frame: Frame) {
        while let Some(ended) = self.posts.try_join_next() {
            if let Ok(Some(id)) = ended {
                self.by_call.remove(&id);
            }
        }
        let id = frame.id().cloned();
        if frame.kind() == FrameKind::Cancel {
            let post = id.and_then(|id| self.by_call.remove(&id));
            post.iter().for_each(AbortHandle::abort);
        } else if frame.calls().is_empty() {
            let post = self.poster.post(frame.into_bytes());
            let outcome = tokio::time::timeout(NOTIFICATION_TIMEOUT, post).await;
            if let Err(error) = outcome.map_err(Error::transport).flatten() {
                tracing::warn!(%error, "a notification was not delivered");
            }
        } else {
            let post = self.posts.spawn(self.poster.clone().call(frame));
            self.by_call.extend(id.map(|id| (id, post)));
        }
    }
}

#[derive(Clone)]
struct Poster {
    client: HttpClient,
    url: Url,
    replies: mpsc::Sender<Incoming>,
}

impl Poster {
    async fn call(mut self, frame: Frame) -> Option<Id> {
        let (id, calls) = (frame.id().cloned(), frame.calls().to_vec());
        let failure = self.post(frame.into_bytes()).await.err();
        // This reaches only the calls that the response left unanswered.
        for call in calls {
            let unanswered = || Error::protocol("the server's response holds no reply to the call");
            let error = failure.clone().unwrap_or_else(unanswered);
            self.deliver(Incoming::Failed(call, error)).await;
        }
        id
    }

    async fn post(&mut self, body: Vec<u8>) -> Result<()> {
        let request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream");
        let response = self.client.send(request.body(body)).await?;
        // Many servers give a JSON-RPC error a status of its own.
        let may_hold_reply = matches!(response.status().as_u16(), 400 | 404 | 500)
            && response.has_content_type("application/json");
        if may_hold_reply && let Some(error) = response.status_error() {
            self.deliver(Vec::from(response.bytes().await?).into())
                .await;
            return Err(error.into());
        }
        let response = response.error_for_status().await?;
        if !response.is_event_stream() {
            self.deliver(Vec::from(response.bytes().await?).into())
                .await;
            return Ok(());
        }
        let mut events = response.events();
        while let Some(event) = events.next().await {
            self.deliver(Vec::from(event?.data).into()).await;
        }
        Ok(())
    }

    async fn deliver(&mut self, incoming: Incoming) {
        if !matches!(&incoming, Incoming::Message(body, _) if body.is_empty()) {
            _ = self.replies.send(incoming).await;
        }
    }
}
