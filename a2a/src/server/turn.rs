//! One run of the agent, under a lease on its task.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tieline_store::{Error as StoreError, Lease, Write};
use tracing::Instrument;

use super::outbox::End;
use super::slots::Slot;
use super::stored::{Entry, Status};
use super::{Outcome, Task, poll_once, race, validate};
use crate::Result;
use crate::error::internal;
use crate::types::{Message, TaskState};

/// How long an agent that lost its task may clean up.
const CLEANUP: Duration = Duration::from_secs(5);

pub(super) struct Turn {
    pub(super) task: Task,
    pub(super) lease: Lease,
    pub(super) _slot: Slot,
}

/// How far a turn got without waiting.
#[allow(clippy::large_enum_variant)]
pub(super) enum Begun {
    /// It answered directly, and its task is gone.
    Direct(Message),
    /// It stopped; these entries are stored and the log is this long.
    Stopped(Vec<Entry>, u64),
    /// It goes on in the background.
    Running,
}

impl Turn {
    /// Runs the agent. One that ends without waiting costs no task and one write.
    /// With `disposable`, a direct answer then leaves no record behind.
    pub(super) async fn begin(self, message: Message, disposable: bool) -> Begun {
        let task = self.task.clone();
        let span = tracing::debug_span!("a2a.turn", task = task.id());
        let work = async move {
            let engine = task.0.engine.clone();
            engine.agent.run(message, task).await
        };
        let work = AssertUnwindSafe(work).catch_unwind();
        let work = work.map(|ran| ran.unwrap_or_else(|_| Err(internal("the agent panicked"))));
        let mut work = work.instrument(span).boxed();

        let outbox = &self.task.0.outbox;
        let Some(outcome) = poll_once(&mut work) else {
            outbox.lock().entries = None;
            tokio::spawn(self.drive(work));
            return Begun::Running;
        };
        let outcome = match outcome {
            Ok(Outcome::Reply(mut reply)) if disposable && outbox.lock().is_untouched() => {
                if validate::message(&reply).is_ok() && self.discard().await {
                    reply.task_id = None;
                    return Begun::Direct(reply.context_id(self.task.context_id()));
                }
                Ok(Outcome::Reply(reply))
            }
            outcome => outcome,
        };
        self.conclude(outcome);
        let stored = self.write_all().await;
        let mut state = outbox.lock();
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

    async fn drive(self, work: BoxFuture<'static, Result<Outcome>>) {
        let writer = async {
            let lost = self.lease.lost().map(|()| false);
            race(self.write_all(), lost).await;
            self.task.0.outbox.lock().close(End::Stale);
        };
        let worker = work.map(|outcome| self.conclude(outcome));
        let (writer, worker) = (std::pin::pin!(writer), std::pin::pin!(worker));
        match futures_util::future::select(worker, writer).await {
            futures_util::future::Either::Left(((), writer)) => writer.await,
            futures_util::future::Either::Right(((), worker)) => {
                self.task.0.cancel.cancel();
                race(worker, tokio::time::sleep(CLEANUP)).await;
            }
        }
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
