//! The one way out for a session's updates: to the history and to the client.

use std::fmt;
use std::pin::Pin;
use std::task::{self, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tieline_jsonrpc::{CancelToken, Encode, Error, Payload, Result, json};

use super::Session;
use super::session::Live;
use crate::edge::{Wire, method};
use crate::types::{
    Activity, BackgroundWork, Change, Chunk, Controls, Event, State, Update, UpdateParams, Version,
};

/// The future of an update, which has its place in the order already. It waits while the
/// client or the store is behind, and dropping it then takes the update back.
#[must_use = "an update that has to wait for room is taken back unless this is awaited"]
pub struct Sent(Result<Option<BoxFuture<'static, Result<()>>>>);

impl Sent {
    pub(super) const DONE: Self = Self(Ok(None));

    /// Adds something to wait for, which costs nothing if it is ready.
    #[inline]
    pub(super) fn and(
        &mut self,
        mut next: impl Future<Output = Result<()>> + Send + Unpin + 'static,
    ) {
        match ((&mut next).now_or_never(), &mut self.0) {
            (Some(Ok(())), _) | (_, Err(_)) => {}
            (Some(Err(error)), _) => self.0 = Err(error),
            (None, Ok(waiting)) => {
                *waiting = Some(match waiting.take() {
                    Some(first) => Box::pin(async { first.await.and(next.await) }),
                    None => Box::pin(next),
                });
            }
        }
    }

    /// Leaves it to finish by itself.
    pub(super) fn detach(self, session: &Session) {
        if let Ok(Some(waiting)) = self.0 {
            session.spawn(waiting.map(drop));
        }
    }
}

impl Future for Sent {
    type Output = Result<()>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<()>> {
        if let Ok(Some(waiting)) = &mut self.0 {
            self.0 = task::ready!(waiting.poll_unpin(cx)).map(|()| None);
        }
        Poll::Ready(std::mem::replace(&mut self.0, Ok(None)).map(drop))
    }
}

impl fmt::Debug for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sent").finish_non_exhaustive()
    }
}

/// Updates that wait for the response that opens the session, or for a replay to end.
pub(super) struct Hold {
    events: Vec<Event>,
    /// Whoever sends is then in the way of the response, and so cannot wait for it.
    pub(super) is_opening: bool,
    released: CancelToken,
}

impl Hold {
    const MAX_EVENTS: usize = 4096;

    pub(super) fn opening() -> Self {
        Self {
            is_opening: true,
            ..Self::replaying()
        }
    }

    pub(super) fn replaying() -> Self {
        Self {
            events: Vec::new(),
            is_opening: false,
            released: CancelToken::new(),
        }
    }

    fn push(&mut self, event: Event) -> Sent {
        if self.events.len() == Self::MAX_EVENTS {
            return Sent(Err(Error::overloaded(format_args!(
                "at most {} updates can wait for a session to open",
                Self::MAX_EVENTS
            ))));
        }
        self.events.push(event);
        let mut sent = Sent::DONE;
        if !self.is_opening {
            sent.and(self.released.cancelled().map(Ok));
        }
        sent
    }
}

/// Whose message a chunk is part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Voice {
    User,
    Agent,
    Thought,
    Session,
}

impl Voice {
    pub(super) fn chunk(self, chunk: Chunk) -> Update {
        match self {
            Self::User => Update::UserChunk(chunk),
            Self::Agent => Update::AgentChunk(chunk),
            Self::Thought => Update::ThoughtChunk(chunk),
            Self::Session => Update::SessionMessageChunk(chunk),
        }
    }

    fn of(update: &mut Update) -> Option<(Self, &mut Chunk)> {
        match update {
            Update::UserChunk(chunk) => Some((Self::User, chunk)),
            Update::AgentChunk(chunk) => Some((Self::Agent, chunk)),
            Update::ThoughtChunk(chunk) => Some((Self::Thought, chunk)),
            Update::SessionMessageChunk(chunk) => Some((Self::Session, chunk)),
            _ => None,
        }
    }
}

/// A message that is being streamed.
pub(super) struct Streaming {
    voice: Voice,
    id: String,
    /// The params of its chunks, up to their text. Empty until one needs it.
    head: Vec<u8>,
}

impl Streaming {
    fn new(voice: Voice) -> Self {
        Self {
            voice,
            id: crate::new_id(),
            head: Vec::new(),
        }
    }

    /// v1 has no use for an id that the agent did not give.
    fn wire_id(&self, version: Version) -> Option<&str> {
        (version > Version::V1 || self.voice == Voice::Session).then_some(&self.id)
    }

    fn write_head(&mut self, session: &Session) {
        let mut head = br#"{"sessionId":"#.to_vec();
        json::write_str(&mut head, session.id());
        head.extend(br#","update":{"sessionUpdate":"#);
        json::write_str(&mut head, self.voice.chunk(Chunk::new("")).tag());
        if let Some(id) = self.wire_id(session.editor().version()) {
            head.extend(br#","messageId":"#);
            json::write_str(&mut head, id);
        }
        head.extend(br#","content":{"type":"text","text":"#);
        self.head = head;
    }
}

/// A chunk of text that goes into the output without a typed value being made.
struct TextChunk<'a> {
    session: &'a Session,
    message: &'a Streaming,
    text: &'a str,
}

impl Encode for TextChunk<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&self.message.head);
        json::write_str(out, self.text);
        out.extend_from_slice(b"}}}");
        Ok(())
    }

    fn into_payload(self) -> Result<Payload> {
        let version = self.session.editor().version();
        let mut chunk = Chunk::new(self.text);
        chunk.message_id = self.message.wire_id(version).map(Into::into);
        let params = UpdateParams::new(self.session.id(), self.message.voice.chunk(chunk));
        Ok(Payload::new(Wire(params, version)))
    }
}

impl Session {
    /// Streams more of the answer. Text joins one message until something else is shown.
    #[inline]
    pub fn say(&self, text: impl AsRef<str>) -> Sent {
        self.stream(Voice::Agent, text.as_ref())
    }

    /// Streams more of the agent's reasoning.
    #[inline]
    pub fn think(&self, text: impl AsRef<str>) -> Sent {
        self.stream(Voice::Thought, text.as_ref())
    }

    /// Sends any update: a tool call, a plan, usage, the commands and so on.
    ///
    /// It is translated for the client's version, or withheld if the client cannot show it.
    /// The session's own state is the server's to report, and is ignored here.
    pub fn send(&self, event: impl Into<Event>) -> Sent {
        let mut event = event.into();
        if event.subagent.is_none() {
            event.subagent = self.subagent().map(Into::into);
        }
        match (&event.update, &event.subagent) {
            (Update::ReplayComplete(_), _) | (Update::State(_), None) => return Sent::DONE,
            _ => {}
        }
        let mut live = self.live();
        if let Err(error) = self.may_send(&live) {
            return Sent(Err(error));
        }
        if let Some(scope) = &self.scope {
            scope.follow(&event);
        }
        self.emit(&mut live, event)
    }

    /// Lists all the work that goes on outside turns. A cancel leaves it running.
    pub fn set_background(&self, work: impl IntoIterator<Item = BackgroundWork>) -> Sent {
        let work = work.into_iter().collect();
        let mut live = self.live();
        live.state.background = Some(work);
        let state = live.state.clone();
        self.emit(&mut live, state.into())
    }

    /// Fires when the user stops the tool call or the terminal with this id, which they
    /// can on v2 once it has been sent with [`Controls::cancellable`]. Report its end then.
    pub fn stop_token(&self, id: &str) -> CancelToken {
        let live = self.live();
        let token = live.tool_stops.get(id).or(live.terminal_stops.get(id));
        token.cloned().unwrap_or_default()
    }

    fn stream(&self, voice: Voice, text: &str) -> Sent {
        let mut guard = self.live();
        if guard.hold.is_some() || self.subagent().is_some() {
            drop(guard);
            return self.send(voice.chunk(Chunk::new(text)));
        }
        if let Err(error) = self.may_send(&guard) {
            return Sent(Err(error));
        }
        let live = &mut *guard;
        let message = match &mut live.streaming {
            Some(message) if message.voice == voice => message,
            other => other.insert(Streaming::new(voice)),
        };
        if message.head.is_empty() {
            message.write_head(self);
        }
        let chunk = TextChunk {
            session: self,
            message,
            text,
        };
        let mut sent = Sent::DONE;
        sent.and(self.editor().peer().notify(method::UPDATE, chunk));
        if self.editor().server().keeps_history && sent.0.is_ok() {
            live.pending.push_text(voice, &message.id, text);
            self.note_recorded(&mut live.pending, &mut sent);
        }
        sent
    }

    #[inline]
    pub(super) fn may_send(&self, live: &Live) -> Result<()> {
        match &self.scope {
            _ if live.is_shut => Err(Error::closed("the session is closed")),
            Some(scope) => scope.may_send(),
            None => Ok(()),
        }
    }

    pub(super) fn emit(&self, live: &mut Live, mut event: Event) -> Sent {
        live.follow_controls(&event.update);
        if let Some(hold) = &mut live.hold {
            return hold.push(event);
        }
        let keeps_id = live.name_message(&mut event, self.editor().version());
        if event.subagent.is_none() {
            live.offer.apply(&event.update);
            if !live.summary.follow(&event.update, &live.offer) {
                return Sent::DONE;
            }
        }
        let mut sent = Sent::DONE;
        self.record(live, &event, None, &mut sent);
        if !keeps_id && let Some((_, chunk)) = Voice::of(&mut event.update) {
            chunk.message_id = None;
        }
        self.show(live, event, &mut sent);
        sent
    }

    /// Sends an update to the client alone.
    pub(super) fn show(&self, live: &mut Live, event: Event, sent: &mut Sent) {
        if live.is_shut {
            return;
        }
        let editor = self.editor();
        live.translator.update(event, &live.offer, &mut |event| {
            let id = event.subagent.unwrap_or_else(|| self.id().to_owned());
            let mut params = UpdateParams::new(id, event.update);
            params.meta = event.meta;
            let params = Wire(params, editor.version());
            sent.and(editor.peer().notify(method::UPDATE, params));
        });
    }

    pub(super) fn set_state(&self, live: &mut Live, mut state: State) -> Sent {
        state.background = live.state.background.take();
        live.state = state.clone();
        match self.editor().is_v2() {
            true => self.emit(live, state.into()),
            false => Sent::DONE,
        }
    }

    pub(super) fn set_activity(&self, live: &mut Live, activity: Activity) {
        self.set_state(live, State::new(activity)).detach(self);
    }

    /// Sends what was held.
    pub(super) fn release(&self) {
        let mut live = self.live();
        let Some(hold) = live.hold.take() else { return };
        for event in hold.events {
            self.emit(&mut live, event).detach(self);
        }
        hold.released.cancel();
    }

    /// Runs `step` once nothing is held.
    pub(super) async fn when_released<T>(&self, step: impl FnOnce(&mut Live) -> T) -> T {
        loop {
            let released = {
                let mut live = self.live();
                match &live.hold {
                    Some(hold) => hold.released.cancelled(),
                    None => return step(&mut live),
                }
            };
            released.await;
        }
    }
}

impl Live {
    /// Gives a chunk without an id that of the message being streamed, and ends that
    /// message if something else is shown. Gives whether the client needs the id.
    fn name_message(&mut self, event: &mut Event, version: Version) -> bool {
        let is_new_entry = matches!(
            event.update,
            Update::ToolCall(_)
                | Update::UserMessage(_)
                | Update::AgentMessage(_)
                | Update::Thought(_)
                | Update::SessionMessage(_)
                | Update::Compaction(_)
        );
        let mut current = match &event.subagent {
            Some(id) => self.delegated.remove(id),
            None => self.streaming.take(),
        };
        let mut keeps_id = true;
        match Voice::of(&mut event.update) {
            Some((voice, chunk)) if chunk.message_id.is_none() => {
                current.take_if(|message| message.voice != voice);
                let message = current.get_or_insert_with(|| Streaming::new(voice));
                chunk.message_id = Some(message.id.clone());
                keeps_id = message.wire_id(version).is_some();
            }
            None if !is_new_entry => {}
            _ => current = None,
        }
        match &event.subagent {
            Some(id) => self.delegated.extend(current.map(|it| (id.clone(), it))),
            None => self.streaming = current,
        }
        keeps_id
    }

    fn follow_controls(&mut self, update: &Update) {
        let offers = |controls: &Controls| controls.cancel.is_some();
        let changed = |controls: &Change<Controls>| match controls {
            Change::Keep => None,
            controls => Some(controls.value().is_some_and(offers)),
        };
        let (stops, id, is_offered, is_over) = match update {
            Update::ToolCall(call) => {
                let is_offered = call.capabilities.as_ref().map(offers);
                (
                    &mut self.tool_stops,
                    &call.id,
                    is_offered,
                    call.status.is_final(),
                )
            }
            Update::ToolCallUpdate(call) => {
                let is_over = call.status.value().is_some_and(|it| it.is_final());
                (
                    &mut self.tool_stops,
                    &call.id,
                    changed(&call.capabilities),
                    is_over,
                )
            }
            Update::Terminal(it) => {
                let (stops, is_over) = (&mut self.terminal_stops, it.exit_status.value().is_some());
                (stops, &it.terminal_id, changed(&it.capabilities), is_over)
            }
            Update::Subagent(subagent) => {
                self.subagents.entry(&subagent.session_id);
                return;
            }
            _ => return,
        };
        if is_over || is_offered == Some(false) {
            stops.remove(id);
        } else if is_offered == Some(true) {
            stops.entry(id.clone()).or_default();
        }
    }
}
