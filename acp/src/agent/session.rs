//! An open session, as the agent sees it.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tieline_jsonrpc::{CancelToken, Extensions, Id};
use tieline_store::{Key, Lease};

use super::Editor;
use super::history::{Pending, Summary};
use super::line::Line;
use super::outlet::{Hold, Streaming};
use super::turn::Scope;
use crate::edge::{Memo, Translator};
use crate::lock;
use crate::types::{Activity, Offer, Setup, State};
use crate::workspace::Roots;

/// A conversation with one client. It clones cheaply.
///
/// What is sent through a [`Turn`](super::Turn) belongs to that turn. Through this
/// handle an agent can send at any time until the session closes.
#[derive(Clone)]
pub struct Session {
    pub(super) shared: Arc<Shared>,
    /// The turn whose handle this is.
    pub(super) scope: Option<Arc<Scope>>,
}

/// How a session came to be open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// It is new.
    New,
    /// It was loaded or resumed.
    Resumed,
    /// It is a copy of the session that [`Setup::session_id`] names.
    Forked,
}

pub(super) struct Shared {
    pub(super) key: Key,
    pub(super) editor: Editor,
    pub(super) setup: Setup,
    origin: Origin,
    /// The request that opens it, under which it asks questions until then.
    pub(super) opened_by: Option<Id>,
    pub(super) live: Mutex<Live>,
    /// Opening, replays and changes of settings, which later prompts wait for.
    pub(super) settings: Line,
    pub(super) turns: Line,
    /// Set once the session is stored, and this connection's to write.
    pub(super) lease: OnceLock<Lease>,
    pub(super) writing: Line,
    /// Whether [`Agent::open`](super::Agent::open) has succeeded.
    pub(super) is_prepared: AtomicBool,
    pub(super) closing: CancelToken,
    pub(super) closed: CancelToken,
    #[cfg(feature = "host")]
    pub(super) host: Mutex<Option<super::host::Starting>>,
    attached: Mutex<Extensions>,
}

/// What changes. Updates are queued under its lock, so that the client and the
/// history get them in one order.
pub(super) struct Live {
    pub(super) offer: Offer,
    pub(super) state: State,
    /// Cancels the turns that run or wait now, and no later one.
    pub(super) work: CancelToken,
    pub(super) open_questions: usize,
    pub(super) hold: Option<Hold>,
    pub(super) is_shut: bool,
    pub(super) translator: Translator,
    /// The message that chunks without an id are added to, and those of subagents.
    pub(super) streaming: Option<Streaming>,
    pub(super) delegated: HashMap<String, Streaming>,
    /// What the user can stop one by one.
    pub(super) tool_stops: HashMap<String, CancelToken>,
    pub(super) terminal_stops: HashMap<String, CancelToken>,
    pub(super) subagents: Memo<CancelToken>,
    pub(super) summary: Summary,
    pub(super) pending: Pending,
    /// The ids of messages by their idempotency keys, once they have been looked up.
    pub(super) keys: Option<HashMap<String, String>>,
}

impl Session {
    pub(super) fn new(editor: &Editor, id: &str, setup: Setup, origin: Origin) -> Self {
        let live = Live {
            offer: Offer::new(),
            state: State::new(Activity::Idle),
            work: editor.peer().input_ended().child(),
            open_questions: 0,
            hold: Some(Hold::opening()),
            is_shut: false,
            translator: Translator::new(editor.version(), editor.capabilities()),
            streaming: None,
            delegated: HashMap::new(),
            tool_stops: HashMap::new(),
            terminal_stops: HashMap::new(),
            subagents: Memo::default(),
            summary: Summary::new(&setup),
            pending: Pending::default(),
            keys: None,
        };
        let mut editor = editor.clone();
        let shared = Arc::new(Shared {
            key: editor.key(id),
            opened_by: editor.request.take(),
            editor,
            setup,
            origin,
            live: Mutex::new(live),
            settings: Line::default(),
            turns: Line::default(),
            lease: OnceLock::new(),
            writing: Line::default(),
            is_prepared: AtomicBool::new(false),
            closing: CancelToken::new(),
            closed: CancelToken::new(),
            #[cfg(feature = "host")]
            host: Mutex::default(),
            attached: Mutex::default(),
        });
        Self {
            shared,
            scope: None,
        }
    }

    /// The session's id.
    pub fn id(&self) -> &str {
        self.shared.key.id()
    }

    /// The working directory.
    pub fn cwd(&self) -> &Path {
        &self.shared.setup.cwd
    }

    /// The working directory and any further ones.
    pub fn roots(&self) -> Roots {
        self.setup().into()
    }

    /// All that the client said when it opened the session.
    pub fn setup(&self) -> &Setup {
        &self.shared.setup
    }

    /// How the session came to be open.
    pub fn origin(&self) -> Origin {
        self.shared.origin
    }

    /// The client.
    pub fn editor(&self) -> &Editor {
        &self.shared.editor
    }

    /// The modes, settings and commands as they are now.
    pub fn offer(&self) -> Offer {
        self.live().offer.clone()
    }

    /// Fires when the session begins to close. Background work stops then.
    pub fn closing(&self) -> &CancelToken {
        &self.shared.closing
    }

    /// Keeps `value` until the session has closed, in place of any other of its type.
    pub fn attach<T: Any + Send + Sync>(&self, value: T) {
        let mut attached = lock(&self.shared.attached);
        // Its destructor must not run under the lock.
        let replaced = attached.get::<T>();
        attached.insert(value);
        drop((attached, replaced));
    }

    /// The `T` that was attached.
    pub fn extension<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        lock(&self.shared.attached).get()
    }

    pub(super) fn detach_all(&self) {
        let attached = std::mem::take(&mut *lock(&self.shared.attached));
        drop(attached);
    }

    #[inline]
    pub(super) fn live(&self) -> MutexGuard<'_, Live> {
        lock(&self.shared.live)
    }

    pub(crate) fn unscoped(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            scope: None,
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    pub(super) fn has_subagent(&self, id: &str) -> bool {
        self.live().subagents.get(id).is_some()
    }

    /// The subagent that speaks through this handle.
    pub(super) fn subagent(&self) -> Option<&str> {
        self.scope.as_ref()?.subagent.as_deref()
    }

    /// The session that the client knows this handle's requests by.
    pub(super) fn wire_id(&self) -> &str {
        let is_shown = |_: &&str| self.editor().capabilities().subagents.is_some();
        self.subagent().filter(is_shown).unwrap_or(self.id())
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.editor().peer().runtime().spawn_watched(task);
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id())
            .field("cwd", &self.cwd())
            .finish_non_exhaustive()
    }
}
