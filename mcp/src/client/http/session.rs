//! Legacy sessions: replacing one that has expired, and ending one.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, join, select};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tieline_http::http::{HeaderValue, Method};
use tieline_http::{Bytes, ClientResponse};
use tieline_jsonrpc::{CancelToken, Error, Incoming, Result};
use tokio::time::timeout;

use super::remote::Attendance;
use super::status;
use super::wire::{Post, Wire};
use crate::client::lock;
use crate::types::{SetLevelParams, UriParams, headers, method};

/// Some servers hold a stream's headers back until its first event.
const LISTENING_WITHIN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Session {
    pub(super) id: Option<HeaderValue>,
    /// Fires when the first attempt at the side stream has had its answer.
    pub(super) listening: CancelToken,
}

impl Session {
    pub(super) fn of(response: &ClientResponse) -> Arc<Self> {
        let mut id = response.headers().get(headers::SESSION_ID).cloned();
        id.iter_mut().for_each(|id| id.set_sensitive(true));
        Arc::new(Self {
            id,
            listening: CancelToken::new(),
        })
    }

    /// A server may drop what it has to say until the side stream is open.
    pub(super) async fn await_listening(&self) {
        let _ = timeout(LISTENING_WITHIN, self.listening.cancelled()).await;
    }
}

/// The rule is 404, but servers that follow the TypeScript SDK's examples answer 400.
pub(super) fn has_expired(session: &Session, error: &Error) -> bool {
    session.id.is_some()
        && match status(error) {
            Some(400) => error
                .message()
                .to_ascii_lowercase()
                .contains("valid session"),
            status => status == Some(404),
        }
}

impl Wire {
    /// Opens a session in place of `expired`, once however many requests find it so.
    pub(super) async fn renew(
        &self,
        expired: &Arc<Session>,
        attendance: Option<Attendance<'_>>,
    ) -> Result<Arc<Session>> {
        let _turn = self.renewing.lock().await;
        let current = self.current();
        let Some(body) = self
            .initialize
            .get()
            .filter(|_| Arc::ptr_eq(&current, expired))
        else {
            return Ok(current);
        };
        let post = |body: Bytes| Post {
            body,
            method: None,
            envelope: None,
        };
        let id = serde_json::from_slice::<Value>(body)?["id"]
            .as_i64()
            .unwrap_or_default();
        let response = self
            .post(&post(body.clone()), &Session::default(), attendance)
            .await?;
        let session = Session::of(&response);
        let answer: Value =
            serde_json::from_slice(&self.read_answer(response, id, &session).await?)?;
        let revision = lock(&self.inbox.revision).map(String::from);
        if answer["result"]["protocolVersion"].as_str() != revision.as_deref() {
            let error =
                Error::closed("the session has expired, and the server refuses another like it");
            self.deliver(Incoming::Lost(error.clone())).await;
            return Err(error);
        }
        let ready = json!({ "jsonrpc": "2.0", "method": method::INITIALIZED.name });
        self.post(&post(ready.to_string().into()), &session, attendance)
            .await?;
        self.session.send_replace(session.clone());
        Ok(session)
    }

    /// Keeps the side stream of each session open.
    pub(super) async fn listen(&self) {
        let (mut sessions, mut is_first) = (self.session.subscribe(), true);
        loop {
            let (session, is_renewed) = (
                sessions.borrow_and_update().clone(),
                !std::mem::take(&mut is_first),
            );
            let restoring = async {
                if is_renewed {
                    session.await_listening().await;
                    self.restore().await;
                }
            };
            let serving = pin!(join(self.follow_side(&session), restoring));
            if let Either::Left((_, replaced)) = select(serving, pin!(sessions.changed())).await {
                let _ = replaced.await;
            }
        }
    }

    /// Asks a new session for what the old one was asked.
    async fn restore(&self) {
        let level = lock(&self.inbox.log_level).clone();
        let level = level.map(|level| {
            self.peer
                .call(method::SET_LEVEL.name, SetLevelParams::new(level))
        });
        let subscribe = |uri| self.peer.call(method::SUBSCRIBE.name, UriParams::new(uri));
        let calls: Vec<_> = level
            .into_iter()
            .chain(self.inbox.watched().into_iter().map(subscribe))
            .collect();
        for call in calls {
            let outcome: Result<IgnoredAny> = call.await;
            if let Err(error) = outcome {
                tracing::warn!(%error, "a new session lacks a setting of the old one");
            }
        }
        self.inbox.missed();
    }

    pub(super) async fn end_session(&self) {
        let session = self.current();
        if session.id.is_some() {
            let _ = self
                .remote
                .send(self.request(Method::DELETE, &session), None)
                .await;
        }
    }
}
