//! One stretch of work: how it is cancelled, and how it ends.

use std::ops::Deref;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures_util::future::{Either, select};
use tieline_jsonrpc::{CancelToken, Error, ErrorKind, Result};

use super::line::Ticket;
use super::{Session, caught};
use crate::lock;
use crate::types::{
    Activity, BackgroundWork, Controls, Event, Failure, State, StopReason, SubagentUpdate,
    ToolCallUpdate, ToolStatus, Update,
};

/// The work on one prompt. It clones cheaply, and has all the methods of its [`Session`].
///
/// What is sent through it reaches the client before the turn ends; afterwards sending fails.
#[derive(Clone, Debug)]
pub struct Turn {
    session: Session,
    scope: Arc<Scope>,
}

#[derive(Debug)]
pub(super) struct Scope {
    pub(super) cancel: CancelToken,
    pub(super) subagent: Option<String>,
    finishes_on_cancel: AtomicBool,
    /// Changes under the session's lock.
    is_over: AtomicBool,
    /// The tool calls that have not ended, each with its subagent.
    open_calls: Mutex<Vec<(String, Option<String>)>>,
}

impl Scope {
    #[inline]
    pub(super) fn may_send(&self) -> Result<()> {
        if self.is_over.load(Relaxed) {
            Err(Error::cancelled().context("the turn is over"))
        } else if self.cancel.is_cancelled() && !self.finishes_on_cancel.load(Relaxed) {
            Err(Error::cancelled())
        } else {
            Ok(())
        }
    }

    pub(super) fn follow(&self, event: &Event) {
        follow_calls(&mut lock(&self.open_calls), event);
    }
}

/// Keeps the list of tool calls that have begun and not ended.
pub(super) fn follow_calls(open: &mut Vec<(String, Option<String>)>, event: &Event) {
    /// Past this many, an agent does not report the end of its calls at all.
    const MOST: usize = 1024;
    let (id, status) = match &event.update {
        Update::ToolCall(call) => (&call.id, Some(&call.status)),
        Update::ToolCallUpdate(call) => (&call.id, call.status.value()),
        _ => return,
    };
    let Some(status) = status else { return };
    open.retain(|(other, subagent)| (other, subagent) != (id, &event.subagent));
    if !status.is_final() && open.len() < MOST {
        open.push((id.clone(), event.subagent.clone()));
    }
}

/// The update that ends a tool call on the agent's behalf.
pub(super) fn ended_call((id, subagent): (String, Option<String>), status: ToolStatus) -> Event {
    Event {
        subagent,
        ..ToolCallUpdate::new(id).status(status).into()
    }
}

impl Turn {
    fn new(session: &Session, cancel: CancelToken, subagent: Option<String>) -> Self {
        let scope = Arc::new(Scope {
            cancel,
            subagent,
            finishes_on_cancel: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
            open_calls: Mutex::default(),
        });
        let mut session = session.clone();
        session.scope = Some(scope.clone());
        Self { session, scope }
    }

    /// A handle to the session that outlasts the turn.
    pub fn session(&self) -> Session {
        self.session.unscoped()
    }

    /// Fires when the user cancels, the session closes or the turn has ended.
    pub fn cancel_token(&self) -> &CancelToken {
        &self.scope.cancel
    }

    /// Whether the turn has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.scope.cancel.is_cancelled()
    }

    /// Keeps a cancel from dropping the handler. It then watches its
    /// [token](Self::cancel_token), and has the closing grace to send its last updates.
    pub fn finish_on_cancel(&self) {
        self.scope.finishes_on_cancel.store(true, Relaxed);
    }

    /// Runs `work` as a subagent, whose updates form a conversation of their own and which
    /// the user can cancel alone. A client that shows no subagents sees only its questions.
    pub async fn delegate<Work>(
        &self,
        title: impl Into<String>,
        work: impl FnOnce(Turn) -> Work,
    ) -> Result<StopReason>
    where
        Work: Future<Output = Result<StopReason>>,
    {
        let (id, running) = (crate::new_id(), State::new(Activity::Running));
        let turn = Self::new(self, self.scope.cancel.child(), Some(id.clone()));
        *self.live().subagents.entry(&id).0 = turn.scope.cancel.clone();
        let announcement = SubagentUpdate::new(&id)
            .title(title.into())
            .capabilities(Controls::cancellable())
            .state(running.clone());
        self.send(announcement).await?;
        let mut delegation = Delegation {
            parent: self,
            turn: &turn,
            outcome: Ok(StopReason::Cancelled),
        };
        turn.send(running).await?;
        delegation.outcome = turn.run(work(turn.clone())).await;
        delegation.outcome.clone()
    }

    /// Runs the agent's code until it ends or a cancel stops it.
    async fn run(&self, work: impl Future<Output = Result<StopReason>>) -> Result<StopReason> {
        let (peer, scope) = (self.editor().peer(), &*self.scope);
        match select(pin!(caught(work)), scope.cancel.cancelled()).await {
            Either::Left((Err(error), _)) if error.kind() == ErrorKind::Cancelled => {}
            Either::Left((outcome, _)) if !self.is_cancelled() => return outcome,
            Either::Right((_, work)) if scope.finishes_on_cancel.load(Relaxed) => {
                peer.runtime()
                    .timeout(peer.limits().closing_grace, work)
                    .await;
            }
            _ => {}
        }
        Ok(StopReason::Cancelled)
    }

    /// Lets nothing more be sent, and ends the tool calls that were cut short.
    fn seal(&self, outcome: &Result<StopReason>) {
        let mut live = self.live();
        self.scope.is_over.store(true, Relaxed);
        let status = match outcome {
            Ok(StopReason::Cancelled) => ToolStatus::Cancelled,
            Ok(_) => return,
            Err(_) => ToolStatus::Failed,
        };
        for call in std::mem::take(&mut *lock(&self.scope.open_calls)) {
            let mut background = live.state.background.iter().flatten();
            let is_it = |work: &_| matches!(work, BackgroundWork::ToolCall(it) if it.tool_call_id == call.0);
            if !background.any(is_it) {
                self.emit(&mut live, ended_call(call, status.clone()))
                    .detach(self);
            }
        }
    }
}

impl Deref for Turn {
    type Target = Session;

    #[inline]
    fn deref(&self) -> &Session {
        &self.session
    }
}

/// Reports a subagent's end, also when its parent's handler is dropped.
struct Delegation<'a> {
    parent: &'a Turn,
    turn: &'a Turn,
    outcome: Result<StopReason>,
}

impl Drop for Delegation<'_> {
    fn drop(&mut self) {
        let (turn, state) = (self.turn, idle(&self.outcome));
        turn.seal(&self.outcome);
        turn.scope.cancel.cancel();
        let id = turn.subagent().unwrap_or_default();
        let own = Event::from(state.clone()).subagent(id);
        let mut mirrored = Event::from(SubagentUpdate::new(id).state(state));
        mirrored.subagent = self.parent.scope.subagent.clone();
        let mut live = turn.live();
        for event in [own, mirrored] {
            turn.emit(&mut live, event).detach(turn);
        }
        live.delegated.remove(id);
    }
}

fn idle(outcome: &Result<StopReason>) -> State {
    let state = State::new(Activity::Idle);
    match outcome {
        Ok(reason) => state.stop_reason(reason.clone()),
        Err(error) => state
            .stop_reason(StopReason::ERROR)
            .error(Failure::of(error.clone())),
    }
}

/// A turn that has its place behind the session's earlier requests.
pub(super) struct Queued {
    pub(super) turn: Turn,
    settings: Option<Ticket>,
    place: Ticket,
}

impl Queued {
    pub(super) fn new(session: &Session) -> Self {
        let cancel = session.live().work.child();
        Self {
            turn: Turn::new(session, cancel, None),
            settings: Some(session.shared.settings.join()),
            place: session.shared.turns.join(),
        }
    }

    /// Waits for its turn, and fails as cancelled if it will never have one.
    pub(super) async fn reached(&mut self) -> Result<()> {
        let waiting = async {
            if let Some(settings) = self.settings.take() {
                settings.reached().await;
            }
            self.place.reached().await;
        };
        let reached = self.turn.scope.cancel.run_until_cancelled(waiting).await;
        reached.ok_or_else(Error::cancelled)
    }

    pub(super) fn begin(&self) {
        let turn = &self.turn;
        let mut live = turn.live();
        live.streaming = None;
        turn.set_activity(&mut live, Activity::Running);
    }

    /// Runs `work`, stores what it sent, and reports its end.
    pub(super) async fn finish(
        self,
        work: impl Future<Output = Result<StopReason>>,
    ) -> Result<StopReason> {
        let turn = &self.turn;
        let mut outcome = match turn.is_cancelled() {
            true => Ok(StopReason::Cancelled),
            false => turn.run(work).await,
        };
        turn.seal(&outcome);
        turn.when_released(|live| live.streaming = None).await;
        if let Err(error) = turn.flush().await {
            outcome = outcome.and(Err(error));
        }
        if turn.is_cancelled() {
            outcome = Ok(StopReason::Cancelled);
        }
        turn.scope.cancel.cancel();
        if turn.editor().is_v2() {
            let state = idle(&outcome);
            turn.set_state(&mut turn.live(), state).detach(turn);
        }
        outcome
    }
}

impl Session {
    /// Runs `work` as a turn that no prompt began, such as a follow-up to background work.
    /// It waits for the turns before it, so a turn must not await it.
    pub async fn work<Work>(
        &self,
        work: impl FnOnce(Turn) -> Work + Send + 'static,
    ) -> Result<StopReason>
    where
        Work: Future<Output = Result<StopReason>> + Send,
    {
        let mut queued = Queued::new(self);
        // In a task of its own, so that it ends properly even if this future is dropped.
        self.aside(async move {
            queued.reached().await?;
            queued.begin();
            let turn = queued.turn.clone();
            queued.finish(async { work(turn).await }).await
        })
        .await
    }

    /// Starts `task` now, and lets it finish whether or not its outcome is awaited.
    pub(super) fn aside<T, Task>(
        &self,
        task: Task,
    ) -> impl Future<Output = Result<T>> + Send + Unpin + use<T, Task>
    where
        T: Send + 'static,
        Task: Future<Output = Result<T>> + Send + 'static,
    {
        let (done, outcome) = futures_channel::oneshot::channel();
        self.spawn(async { _ = done.send(task.await) });
        let gone = |_| Err(Error::closed("the executor has shut down"));
        futures_util::FutureExt::map(outcome, move |outcome| outcome.unwrap_or_else(gone))
    }
}
