//! Sessions in a store: a record that sums each one up, and a log of its updates.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tieline_jsonrpc::{Error, Result, json};
use tieline_store::{Events, Key, Query, Record, Store, Write};

use super::outlet::{Sent, Voice};
use super::session::Live;
use super::{Editor, Session, login};
use crate::edge::no_such_session;
use crate::types::{
    Chunk, Content, CurrentMode, Event, ListSessionsParams, Offer, SessionInfo, SessionInfoUpdate,
    SessionPage, SetTitleParams, SetTitleResult, Setup, Update,
};
use crate::{Transcript, lock};

pub(super) const KIND: &str = "acp.session";
const FORMAT: u32 = 1;

/// The value of a session's record.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Summary {
    format: u32,
    pub(super) cwd: PathBuf,
    additional_directories: Vec<PathBuf>,
    pub(super) title: Option<String>,
    is_titled_by_user: bool,
    mode: Option<String>,
    values: BTreeMap<String, Value>,
    saved: Option<Value>,
    #[serde(skip)]
    is_changed: bool,
}

impl Summary {
    pub(super) fn new(setup: &Setup) -> Self {
        Self::default().placed(setup)
    }

    pub(super) fn read(record: &Record) -> Result<Self> {
        let summary: Self = serde_json::from_slice(&record.value)?;
        match summary.format {
            FORMAT => Ok(summary),
            other => Err(Error::internal(format!(
                "the session is stored in format {other}, and this program reads format {FORMAT}"
            ))),
        }
    }

    pub(super) fn placed(self, setup: &Setup) -> Self {
        Self {
            format: FORMAT,
            cwd: setup.cwd.clone(),
            additional_directories: setup.additional_directories.clone(),
            is_changed: true,
            ..self
        }
    }

    /// Puts the summary into a write, and the session at the top of its list.
    pub(super) fn write(&self, write: Write) -> Result<Write> {
        let write = write.value(serde_json::to_vec(self)?);
        Ok(write.group(group(&self.cwd)).rank(now()))
    }

    /// Gives `false` for a title that would replace the user's.
    pub(super) fn follow(&mut self, update: &Update, offer: &Offer) -> bool {
        match update {
            Update::Mode(_) | Update::Config(_) => self.note_choices(offer),
            Update::Info(info) if info.title != Default::default() => {
                if self.is_titled_by_user {
                    return info.title.value() == self.title.as_ref();
                }
                info.title.clone().apply(&mut self.title);
                self.is_changed = true;
            }
            _ => {}
        }
        true
    }

    pub(super) fn note_choices(&mut self, offer: &Offer) {
        let options = offer.config_options.iter();
        let values = options.filter_map(|it| Some((it.id.clone(), it.current_value.clone()?)));
        self.values = values.collect();
        self.mode = offer.mode().map(Into::into);
        self.is_changed = true;
    }

    /// Makes the stored choices again, as far as they are still on offer.
    pub(super) fn restore_choices(&self, offer: &mut Offer) {
        if let Some(mode) = self.mode.as_ref().filter(|mode| offer.has_mode(mode)) {
            offer.apply(&Update::Mode(CurrentMode::new(mode)));
        }
        for (id, value) in &self.values {
            if offer.option(id).is_some_and(|option| option.accepts(value)) {
                offer.set_value(id, value.clone());
            }
        }
    }

    fn rename(&mut self, title: &str) {
        (self.title, self.is_titled_by_user, self.is_changed) = (Some(title.into()), true, true);
    }
}

fn group(cwd: &std::path::Path) -> String {
    let plain: PathBuf = cwd.components().collect();
    plain.to_string_lossy().into_owned()
}

/// In microseconds, so that sessions used one after another are listed in that order.
fn now() -> i64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.map_or(0, |since| since.as_micros() as i64)
}

/// An event of a session's log. A prompt's key comes first, so that a search can skip the rest.
#[derive(Serialize, Deserialize)]
struct Logged<K, E> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<K>,
    event: E,
}

impl Logged<String, Event> {
    /// An update that was too deeply nested for any client must not cost the whole session.
    fn read(entry: &[u8]) -> Option<Self> {
        let skipped = |error: &_| tracing::warn!(%error, "a stored update cannot be read");
        serde_json::from_slice(entry).inspect_err(skipped).ok()
    }
}

/// What has been sent and is not yet stored.
#[derive(Default)]
pub(super) struct Pending {
    events: Events,
    /// The text chunks at the end, which are stored as one.
    run: Option<(Voice, String)>,
    text: String,
    has_timer: bool,
}

impl Pending {
    const RUN_BYTES: usize = 16 << 10;
    /// Past this, senders wait for the store.
    const MAX_BYTES: usize = 1 << 20;
    /// The most that a crash loses.
    const DELAY: Duration = Duration::from_millis(50);

    #[inline]
    pub(super) fn push_text(&mut self, voice: Voice, id: &str, text: &str) {
        let continues = self
            .run
            .as_ref()
            .is_some_and(|run| run.0 == voice && run.1 == id);
        if !continues || self.text.len() >= Self::RUN_BYTES {
            self.end_run();
            self.run = Some((voice, id.to_owned()));
        }
        self.text.push_str(text);
    }

    fn end_run(&mut self) {
        if let Some((voice, id)) = self.run.take() {
            let chunk = Chunk::new(std::mem::take(&mut self.text)).message_id(id);
            self.push(&voice.chunk(chunk).into(), None);
        }
    }

    fn take(&mut self) -> Events {
        self.end_run();
        // A stream that has filled one buffer fills the next, which growing would copy often.
        let is_full = self.events.bytes() > Self::MAX_BYTES;
        let room = usize::from(is_full) * (Self::MAX_BYTES + 4 * Self::RUN_BYTES);
        std::mem::replace(&mut self.events, Events::with_capacity(room))
    }

    fn push(&mut self, event: &Event, key: Option<&str>) {
        self.end_run();
        // What cannot be encoded fails its sender when it is encoded for the client.
        let _ = self
            .events
            .push_with(|out| json::write(out, &Logged { key, event }));
    }
}

/// The voice, message and text of a chunk that holds nothing else.
fn plain_text(event: &Event) -> Option<(Voice, &str, &str)> {
    let (voice, chunk) = match &event.update {
        Update::AgentChunk(chunk) => (Voice::Agent, chunk),
        Update::ThoughtChunk(chunk) => (Voice::Thought, chunk),
        _ => return None,
    };
    let Content::Text(block) = &chunk.content else {
        return None;
    };
    let has_meta = [&event.meta, &chunk.meta, &block.meta]
        .iter()
        .any(|it| it.is_some());
    let has_more =
        block.annotations.is_some() || !chunk.extra.is_empty() || !block.extra.is_empty();
    let id = chunk.message_id.as_deref()?;
    (event.subagent.is_none() && !has_meta && !has_more).then_some((voice, id, &block.text))
}

impl Session {
    /// The session's updates from its beginning, for an agent to rebuild its context from.
    /// Without a [store](super::Server::store) there are none.
    pub async fn history(&self) -> Result<History> {
        self.flush().await?;
        Ok(History {
            store: self.editor().server().store.clone(),
            key: self.shared.key.clone(),
            position: 0,
            end: self.shared.lease.get().map_or(0, |_| u64::MAX),
            ready: VecDeque::new(),
        })
    }

    /// The [history](Self::history), folded.
    pub async fn transcript(&self) -> Result<Transcript> {
        let (mut history, mut transcript) = (self.history().await?, Transcript::new());
        while let Some(event) = history.next().await {
            transcript.apply(event?);
        }
        Ok(transcript)
    }

    /// Stores a value of the agent's own with the session, in place of the last one.
    pub async fn save(&self, value: &(impl Serialize + Sync)) -> Result<()> {
        let value = serde_json::to_value(value)?;
        {
            let summary = &mut self.live().summary;
            (summary.saved, summary.is_changed) = (Some(value), true);
        }
        self.flush().await
    }

    /// What was last [saved](Self::save), before a restart or a fork too.
    pub fn saved<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let saved = self.live().summary.saved.clone();
        Ok(saved.map(T::deserialize).transpose()?)
    }

    pub(super) fn record(
        &self,
        live: &mut Live,
        event: &Event,
        key: Option<&str>,
        sent: &mut Sent,
    ) {
        match event.update {
            _ if !self.editor().server().keeps_history => return,
            Update::Notice(_) | Update::State(_) => return,
            // These are told afresh when the session is opened.
            Update::Commands(_) | Update::Config(_) | Update::Mode(_) | Update::Info(_) => {}
            _ => match plain_text(event) {
                Some((voice, id, text)) => live.pending.push_text(voice, id, text),
                None => live.pending.push(event, key),
            },
        }
        self.note_recorded(&mut live.pending, sent);
    }

    /// Sees to it that what is pending gets stored.
    #[inline]
    pub(super) fn note_recorded(&self, pending: &mut Pending, sent: &mut Sent) {
        if pending.events.bytes() > Pending::MAX_BYTES {
            sent.and(self.flush());
        } else if !std::mem::replace(&mut pending.has_timer, true) {
            let session = self.unscoped();
            self.spawn(async move {
                session
                    .editor()
                    .peer()
                    .runtime()
                    .sleep(Pending::DELAY)
                    .await;
                session.live().pending.has_timer = false;
                if let Err(error) = session.flush().await {
                    tracing::warn!(%error, "a session's history was not stored");
                }
            });
        }
    }

    /// Stores what is pending. After a failure it is pending still.
    pub(super) fn flush(&self) -> BoxFuture<'static, Result<()>> {
        let session = self.unscoped();
        let stored = async move { session.store(|write| write).await };
        if !self.editor().server().keeps_history {
            // The server's own list is in memory, and never waits.
            return Box::pin(stored);
        }
        let stored = self.aside(stored);
        let peer = self.editor().peer().clone();
        Box::pin(async move {
            let patience = peer.limits().call_timeout.unwrap_or(Duration::MAX);
            let late = || Err(Error::overloaded("the store does not answer"));
            let stored = peer.runtime().timeout(patience, stored).await;
            stored.unwrap_or_else(late)
        })
    }

    pub(super) async fn store(&self, amend: fn(Write) -> Write) -> Result<()> {
        let Some(lease) = self.shared.lease.get() else {
            return Ok(());
        };
        let place = self.shared.writing.join();
        place.reached().await;
        let mut write = Write::update(self.shared.key.clone()).rank(now());
        let mut events = {
            let mut live = self.live();
            if std::mem::take(&mut live.summary.is_changed) {
                write = live.summary.write(write)?;
            }
            live.pending.take()
        };
        let Err(error) = lease.write(amend(write.events(events.clone()))).await else {
            return Ok(());
        };
        let mut live = self.live();
        events.extend_from(&live.pending.events, 0);
        (live.pending.events, live.summary.is_changed) = (events, true);
        Err(match error {
            tieline_store::Error::LeaseLost => no_such_session(self.id()),
            error => error.into(),
        })
    }

    /// The id of the message that an earlier prompt with this key added.
    pub(super) async fn message_of(&self, key: Option<&str>) -> Result<Option<String>> {
        let Some(key) = key.filter(|_| self.shared.lease.get().is_some()) else {
            return Ok(None);
        };
        if self.live().keys.is_none() {
            let (mut history, mut keys) = (self.history().await?, HashMap::new());
            while let Some(events) = history.stretch().await? {
                let keyed = events.iter().filter(|it| it.starts_with(br#"{"key""#));
                for Logged { key, event } in keyed.filter_map(Logged::read) {
                    if let Update::UserMessage(message) = event.update {
                        keys.extend(key.map(|key| (key, message.message_id)));
                    }
                }
            }
            self.live().keys.get_or_insert(keys);
        }
        Ok(self
            .live()
            .keys
            .as_ref()
            .and_then(|keys| keys.get(key).cloned()))
    }
}

/// A session's stored updates, read a stretch at a time. Text that was streamed comes joined.
pub struct History {
    store: Store,
    key: Key,
    position: u64,
    end: u64,
    ready: VecDeque<Event>,
}

impl History {
    /// The next update, or `None` at the end.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        if let Err(error) = self.refill().await {
            self.end = 0;
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }

    async fn refill(&mut self) -> Result<()> {
        while self.ready.is_empty()
            && let Some(events) = self.stretch().await?
        {
            let logged = events.iter().filter_map(Logged::read);
            self.ready.extend(logged.map(|it| Event {
                replayed: true,
                ..it.event
            }));
        }
        Ok(())
    }

    async fn stretch(&mut self) -> Result<Option<Events>> {
        if self.position >= self.end {
            return Ok(None);
        }
        let tail = self.store.read(&self.key, self.position).await?;
        (self.position, self.end) = (tail.end(), self.end.min(tail.log_len));
        Ok(Some(tail.events))
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("History").finish_non_exhaustive()
    }
}

pub(super) async fn find(editor: &Editor, session_id: &str) -> Result<Record> {
    let record = editor.server().store.get(&editor.key(session_id)).await?;
    // A fork that is still being copied has no rank.
    let record = record.filter(|record| record.rank.is_some());
    record.ok_or_else(|| no_such_session(session_id))
}

pub(super) async fn list(editor: Editor, params: ListSessionsParams) -> Result<SessionPage> {
    login::require(&editor).await?;
    let cursor = params.cursor.map(|text| text.parse()).transpose();
    let mut query = Query::new(KIND, editor.owner()).after(cursor.map_err(Error::invalid_params)?);
    if let Some(cwd) = params.cwd {
        super::opening::require_absolute(&cwd)?;
        query = query.group(group(&cwd));
    }
    let page = editor.server().store.list(&query).await?;
    let sessions = page.records.iter().filter_map(|record| {
        let skipped = |error: &Error| tracing::warn!(%error, "a session is not listed");
        let summary = Summary::read(record).inspect_err(skipped).ok()?;
        let used = UNIX_EPOCH + Duration::from_micros(record.rank?.try_into().ok()?);
        let mut info = SessionInfo::new(record.key.id(), summary.cwd)
            .additional_directories(summary.additional_directories)
            .updated_at(humantime::format_rfc3339_millis(used).to_string());
        info.title = summary.title;
        Some(info)
    });
    let mut answer = SessionPage::new(sessions.collect::<Vec<_>>());
    answer.next_cursor = page.next.map(|cursor| cursor.to_string());
    Ok(answer)
}

pub(super) async fn set_title(editor: Editor, params: SetTitleParams) -> Result<SetTitleResult> {
    const MAX_CHARS: usize = 512;
    login::require(&editor).await?;
    let title: String = params.title.trim().chars().take(MAX_CHARS).collect();
    if title.is_empty() {
        return Err(Error::invalid_params("`title` must not be blank"));
    }
    let key = editor.key(&params.session_id);
    let open = lock(&editor.server().open).get(&key).cloned();
    if let Some(session) = open {
        session.live().summary.rename(&title);
        session.flush().await?;
        let told = session.send(SessionInfoUpdate::new().title(&title));
        told.detach(&session);
        return Ok(SetTitleResult::new(title));
    }
    loop {
        let record = find(&editor, &params.session_id).await?;
        let mut summary = Summary::read(&record)?;
        summary.rename(&title);
        let write = summary.write(Write::update(key.clone()).if_version(record.version))?;
        match editor.server().store.write(write).await {
            Err(tieline_store::Error::Conflict) => {}
            written => {
                return written
                    .map(|_| SetTitleResult::new(title))
                    .map_err(Error::from);
            }
        }
    }
}
