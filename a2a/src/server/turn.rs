//! One run of the agent, under a lease on its task.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tieline_http::RequestInfo;
use tieline_store::{Error as StoreError, Key, Lease, Write};
use tracing::Instrument;

use super::engine::Engine;
use super::handle::Shared;
use super::outbox::{End, Outbox};
use super::slots::Slot;
use super::stored::{Entry, Head, Ids, Input, Status};
use super::{Outcome, Task, poll_once, race, validate};
use crate::error::internal;
use crate::types::{self, Message, TaskState};
use crate::{CancelToken, Result};

/// How long an agent that lost its task may clean up.
const CLEANUP: Duration = Duration::from_secs(5);

pub(super) struct Turn {
    task: Task,
    lease: Lease,
    _slot: Slot,
}

/// What a turn begins from.
pub(super) struct Start {
    pub(super) engine: Arc<Engine>,
    pub(super) key: Key,
    pub(super) ids: Ids,
    pub(super) head: Head,
    pub(super) position: u64,
    pub(super) input: Input,
    pub(super) previous: Option<Box<types::Task>>,
    pub(super) http: Option<RequestInfo>,
}

/// How far a turn got without waiting.
#[derive(Default)]
pub(super) enum Begun {
    /// It answered directly, and its task is gone.
    Direct(Box<Message>),
    /// It stopped; these entries are stored and the log is this long.
    Stopped(Vec<Entry>, u64),
    /// It goes on in the background.
    #[default]
    Running,
}

impl Turn {
    /// Runs the agent until it first waits. One that ends by then costs no task and one
    /// more write. With `disposable`, a direct answer then leaves no record behind.
    pub(super) fn begin(
        start: Start,
        lease: Lease,
        slot: Slot,
        disposable: bool,
    ) -> impl Future<Output = Begun> {
        let Start { input, ids, .. } = start;
        let mut message = input.message;
        (message.task_id, message.context_id) = (Some(ids.task.clone()), Some(ids.context.clone()));
        let task = Task(Arc::new(Shared {
            engine: start.engine,
            key: start.key,
            ids,
            began: input.at,
            asked: input.request,
            http: start.http,
            previous: start.previous,
            reruns: start.head.reruns,
            cancel: CancelToken::new(),
            outbox: Outbox::new(start.head, start.position),
        }));
        let mut work = run_agent(message, task.clone());
        let turn = Self {
            task,
            lease,
            _slot: slot,
        };
        let ended = match poll_once(&mut work) {
            None => {
                turn.task.0.outbox.lock().entries = None;
                turn.spawn(work);
                None
            }
            Some(Ok(Outcome::Reply(reply)))
                if disposable && turn.task.0.outbox.lock().is_untouched() =>
            {
                Some((turn, Some(Box::new(reply))))
            }
            Some(outcome) => {
                turn.conclude(outcome);
                Some((turn, None))
            }
        };
        async move {
            match ended {
                Some((turn, reply)) => turn.end_at_once(reply).await,
                None => Begun::Running,
            }
        }
    }

    async fn end_at_once(&self, direct: Option<Box<Message>>) -> Begun {
        if let Some(mut reply) = direct {
            if validate::message(&reply).is_ok() && self.discard().await {
                (reply.task_id, reply.context_id) = (None, Some(self.task.context_id().to_owned()));
                return Begun::Direct(reply);
            }
            self.conclude(Ok(Outcome::Reply(*reply)));
        }
        let stored = self.write_all().await;
        let mut state = self.task.0.outbox.lock();
        match state.entries.take() {
            Some(entries) if stored => Begun::Stopped(entries, state.position),
            _ => Begun::Running,
        }
    }

    async fn discard(&self) -> bool {
        let delete = Write::update(self.task.0.key.clone()).delete();
        let deleted = self.lease.write(delete).await.is_ok();
        if deleted {
            self.task.0.outbox.lock().close(End::Stale);
        }
        deleted
    }

    /// Gives the agent and its writer a task each, so that an agent which keeps
    /// its thread busy still sees its token fire.
    fn spawn(self, work: BoxFuture<'static, Result<Outcome>>) {
        let writer = Arc::new(self);
        let worker = writer.clone();
        tokio::spawn(async move {
            let lost = writer.lease.lost().map(|()| false);
            let stored = race(writer.write_all(), lost).await;
            let mut outbox = writer.task.0.outbox.lock();
            let has_ended = stored && outbox.has_stopped();
            outbox.close(End::Stale);
            drop(outbox);
            if !has_ended {
                writer.task.0.cancel.cancel();
            }
        });
        worker
            .task
            .0
            .engine
            .runtime
            .clone()
            .spawn_watched(async move {
                let overdue = worker
                    .task
                    .0
                    .cancel
                    .cancelled()
                    .then(|()| tokio::time::sleep(CLEANUP));
                worker.conclude(race(work, overdue.map(|()| Ok(Outcome::Canceled))).await);
            });
    }

    /// Puts the turn's last status in the outbox, unless it has lost its task.
    fn conclude(&self, outcome: Result<Outcome>) {
        let shared = &*self.task.0;
        let direct = matches!(outcome, Ok(Outcome::Reply(_)));
        let status = outcome.map(Outcome::into_status).and_then(|(state, word)| {
            let checked = word.iter().try_for_each(validate::message);
            checked
                .map_err(validate::agents_fault)
                .map(|()| (state, word))
        });
        let mut outbox = shared.outbox.lock();
        if !outbox.is_open() {
            return;
        }
        let direct = direct && status.is_ok() && outbox.is_untouched() && shared.previous.is_none();
        let (state, word) = status.unwrap_or_else(|error| {
            let _task = tracing::error_span!("a2a.turn", task = shared.ids.task).entered();
            let reason = error.into_reply().message;
            (TaskState::Failed, Some(Message::agent(reason)))
        });
        outbox.head.listening = false;
        let pushed = outbox.push(Entry::Status(Status {
            status: shared.ids.status(state, word),
            metadata: None,
            direct,
        }));
        outbox.close(pushed.map_or(End::HandedOver, |()| End::Stopped));
    }

    /// Stores batch after batch, and says whether the last one got there.
    async fn write_all(&self) -> bool {
        let shared = &*self.task.0;
        loop {
            shared.outbox.filled().await;
            let write = Write::update(shared.key.clone());
            let batch = shared.outbox.lock().take(write, &shared.engine.tasks);
            let Ok((write, last)) = batch else {
                return false;
            };
            match self.lease.write(write).await {
                Ok(written) => shared.outbox.lock().confirm(written.log_len),
                Err(StoreError::LeaseLost | StoreError::NotFound) => return false,
                Err(error) => {
                    Box::pin(self.give_up(error)).await;
                    return false;
                }
            }
            if last {
                return true;
            }
        }
    }

    /// Fails a task whose output the store refuses. If the store refuses this
    /// too, the lease lapses and recovery does it.
    async fn give_up(&self, error: StoreError) {
        let shared = &*self.task.0;
        tracing::error!(task = shared.ids.task, %error, "a task's output cannot be stored");
        shared.outbox.lock().close(End::Stale);
        let reason = match error {
            StoreError::Full(_) => "the task store has no room for the agent's output",
            _ => "the agent's output could not be stored",
        };
        if let Ok(record) = shared.engine.tasks.record(&shared.key).await
            && let Ok(write) = shared
                .engine
                .tasks
                .ending(&record, TaskState::Failed, Some(reason))
        {
            self.lease.write(write).await.ok();
        }
    }
}

/// The agent's work on a message, with a panic as an error.
fn run_agent(message: Message, task: Task) -> BoxFuture<'static, Result<Outcome>> {
    let span = tracing::debug_span!("a2a.turn", task = task.id());
    let work = async move {
        let engine = task.0.engine.clone();
        engine.agent.run(message, task).await
    };
    let work = AssertUnwindSafe(work).catch_unwind();
    let work = work.map(|ran| ran.unwrap_or_else(|_| Err(internal("the agent panicked"))));
    work.instrument(span.or_current()).boxed()
}
