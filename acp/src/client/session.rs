//! An open session, as the client sees it.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use futures_util::future::poll_fn;
use serde_json::Value;
use tieline_jsonrpc::{CallOptions, Encode, Error, Payload, Result};

use super::Client;
use super::builder::callback;
use super::link::{Attached, Open, typed};
use super::route::Item;
use super::turn::{Reading, Turn};
use crate::edge::{Wire, method, require, v2};
use crate::lock;
use crate::types::{
    ConfigOptions, CurrentMode, Empty, Event, Offer, PermissionOutcome, PermissionRequest, Prompt,
    SessionRef, SetConfigParams, SetModeParams, Setup, TerminalRef, ToolCallRef, Update, Version,
};

/// A conversation with an agent, and the reader of its updates. It has all the methods of
/// its [`Handle`]. The session closes when it and its handles are dropped.
#[derive(Debug)]
pub struct Session(pub(super) Handle);

/// Controls a [`Session`] from anywhere, while a turn is being read too. It clones cheaply.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    client: Client,
    id: String,
    setup: Setup,
    attached: Mutex<Arc<Attached>>,
    /// Whether it was closed. Held while it is resumed on a new connection.
    is_closed: futures_util::lock::Mutex<bool>,
}

impl Session {
    pub(super) fn new(client: Client, setup: Setup, attached: Arc<Attached>) -> Self {
        Self(Handle(Arc::new(Shared {
            client,
            id: attached.route.id().to_owned(),
            setup,
            attached: Mutex::new(attached),
            is_closed: false.into(),
        })))
    }

    /// Sends a message: text, a content block or a list of blocks.
    pub fn prompt(&mut self, prompt: impl Into<Prompt>) -> Turn<'_> {
        Turn::new(&self.0, prompt.into())
    }

    /// The next update outside a turn, or `None` once the session or its connection has
    /// ended. Those that are not read here come first in the next turn.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        let attached = self.0.current();
        loop {
            match poll_fn(|cx| lock(&attached.feed).poll_next_unpin(cx)).await? {
                Ok(Item::Event(event)) => return Some(Ok(event)),
                Ok(Item::End(_)) => {}
                Err(error) => return Some(Err(error)),
            }
        }
    }

    /// A handle for other tasks.
    pub fn handle(&self) -> Handle {
        self.0.clone()
    }

    /// Cancels the session's work, and waits until the agent has let go of it.
    pub async fn close(self) -> Result<()> {
        *self.0.0.is_closed.lock().await = true;
        self.0.current().close().await
    }
}

impl Deref for Session {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.0
    }
}

impl Handle {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The client that it belongs to.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// The modes, settings and commands, as the agent last gave them.
    pub fn offer(&self) -> Offer {
        self.current().route.known().offer.clone()
    }

    /// Answers this session's requests for permission, in place of the client's own callback.
    pub fn on_permission<Work>(
        &self,
        decide: impl FnOnce(PermissionRequest) -> Work + Clone + Send + Sync + 'static,
    ) where
        Work: Future<Output = PermissionOutcome> + Send + 'static,
    {
        let decide = callback(decide);
        let replaced = self.current().route.known().on_permission.replace(decide);
        drop(replaced);
    }

    /// Asks the agent to stop, and answers its open questions as cancelled. The turn's
    /// last updates and its end still follow.
    pub fn cancel(&self) {
        let attached = self.current();
        send_cancel(&attached, self.id());
        attached.route.withdraw_questions();
    }

    /// Asks the agent to stop one subagent that offers it.
    pub fn cancel_subagent(&self, session_id: &str) {
        let attached = self.current();
        send_cancel(&attached, session_id);
        let mut known = attached.route.known();
        let subagent = known.subagents.get_mut(session_id);
        let questions = subagent.and_then(|subagent| subagent.questions.take());
        questions.into_iter().for_each(|token| token.cancel());
    }

    /// Asks a v2 agent to stop one tool call that offers it.
    pub async fn cancel_tool_call(&self, id: impl Into<String>) -> Result<()> {
        self.stop(method::CANCEL_TOOL_CALL, ToolCallRef::new(self.id(), id))
            .await
    }

    /// Asks a v2 agent to stop one of its terminals that offers it.
    pub async fn cancel_terminal(&self, id: impl Into<String>) -> Result<()> {
        self.stop(method::CANCEL_TERMINAL, TerminalRef::new(self.id(), id))
            .await
    }

    /// Switches to one of the offered modes.
    pub async fn set_mode(&self, mode_id: impl Into<String>) -> Result<()> {
        let (attached, mode_id) = (self.attached().await?, mode_id.into());
        let offer = attached.route.known().offer.clone();
        if attached.link.version() > Version::V1 || offer.modes.is_none() {
            let option = v2::mode_option(&offer.config_options);
            let option = option.ok_or_else(|| Error::unsupported("modes"))?;
            return self.set_config(&option.id, mode_id).await;
        }
        let (route, params) = (
            attached.route.clone(),
            SetModeParams::new(self.id(), &mode_id),
        );
        let options = CallOptions::new().on_reply(move |outcome: &Result<Payload>| {
            if outcome.is_ok() {
                route
                    .known()
                    .offer
                    .apply(&Update::Mode(CurrentMode::new(mode_id)));
            }
        });
        let call = attached
            .link
            .peer
            .call_with::<_, Empty>(method::SET_MODE, params, options);
        call.await.map(drop)
    }

    /// Gives a setting the id of one of its choices, or a boolean.
    pub async fn set_config(
        &self,
        config_id: impl Into<String>,
        value: impl Into<Value>,
    ) -> Result<()> {
        let attached = self.attached().await?;
        let (route, link) = (attached.route.clone(), &attached.link);
        require(
            !route.known().offer.config_options.is_empty(),
            "configOptions",
        )?;
        let mut params = SetConfigParams::new(self.id(), config_id, value);
        params.kind = match params.value {
            Value::Bool(_) => Some("boolean".into()),
            _ => link.pick(None, Some("id".into())),
        };
        let options = CallOptions::new().on_reply(move |outcome| {
            if let Ok(Wire::<ConfigOptions>(now, _)) = typed(outcome) {
                let offer = &mut route.known().offer;
                offer.config_options = now.config_options;
                route.derive_modes(offer);
            }
        });
        let call =
            link.peer
                .call_with::<_, Wire<ConfigOptions>>(method::SET_CONFIG, params, options);
        call.await.map(drop)
    }

    async fn stop(&self, name: &str, params: impl Encode) -> Result<()> {
        let link = &self.current().link;
        require(link.version() > Version::V1, name)?;
        link.peer.call::<_, Empty>(name, params).await.map(drop)
    }

    fn current(&self) -> Arc<Attached> {
        lock(&self.0.attached).clone()
    }

    /// The session on the client's connection, resumed if that is a new one.
    pub(super) async fn attached(&self) -> Result<Arc<Attached>> {
        let is_closed = self.0.is_closed.lock().await;
        if *is_closed {
            return Err(Error::closed("the session is closed"));
        }
        let (old, link) = (self.current(), self.client().link().await?);
        if Arc::ptr_eq(&old.link, &link) {
            return Ok(old);
        }
        let how = match link.can().session_capabilities.resume {
            Some(_) => Open::Resume,
            None => Open::Load,
        };
        let new = link.attach(how, self.0.setup.clone().session_id(self.id()))?;
        let on_permission = old.route.known().on_permission.clone();
        new.route.known().on_permission = on_permission;
        let mut reading = Reading::of(new.clone());
        poll_fn(|cx| reading.poll_end(cx)).await?;
        *lock(&self.0.attached) = new.clone();
        Ok(new)
    }
}

fn send_cancel(attached: &Attached, session_id: &str) {
    let peer = &attached.link.peer;
    let sent = peer.notify(method::CANCEL, SessionRef::new(session_id));
    peer.runtime().spawn(async { _ = sent.await });
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}
