//! Runs a task under its lease, and takes over those whose process has died.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::{Either, select};
use futures_util::lock::Mutex;
use tieline_jsonrpc::{Error, Extensions, Payload, Reply, Request, Result, Service, code};
use tieline_store::{Lease, Record, Write};

use super::record::Stored;
use crate::server::context::Inner;
use crate::server::core::Core;
use crate::server::rounds::{Stop, Turn};
use crate::server::{Context, errors, lock};
use crate::types::{Adapt, CallToolParams, Outcome, Revision, TaskStatus, method};

/// How many tasks run in this process.
#[derive(Clone)]
pub(in crate::server) struct Slots {
    pub(in crate::server) limit: usize,
    taken: Arc<AtomicUsize>,
}

impl Default for Slots {
    fn default() -> Self {
        Self {
            limit: 16_384,
            taken: Arc::default(),
        }
    }
}

pub(super) struct Slot(Arc<AtomicUsize>);

impl Slots {
    fn take_anyway(&self) -> Slot {
        self.taken.fetch_add(1, Ordering::Relaxed);
        Slot(self.taken.clone())
    }
}

impl Slot {
    pub(super) fn take(core: &Core) -> Result<Self> {
        let (slot, limit) = (core.tasks.take_anyway(), core.tasks.limit);
        if core.store().is_draining() {
            return Err(Error::overloaded("the server is shutting down"));
        }
        if slot.0.load(Ordering::Relaxed) > limit {
            return Err(Error::overloaded(format_args!(
                "the limit is {limit} running tasks"
            )));
        }
        Ok(slot)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A task that this process holds the lease of.
pub(in crate::server) struct Running {
    core: Arc<Core>,
    lease: Lease,
    stored: Mutex<Stored>,
}

impl Running {
    pub(super) fn spawn(
        core: &Arc<Core>,
        stored: Stored,
        lease: Lease,
        slot: Slot,
        extensions: Extensions,
    ) -> Result<()> {
        let running = Arc::new(Self {
            core: core.clone(),
            lease,
            stored: Mutex::new(stored),
        });
        core.endpoint.get_runtime()?.spawn(async move {
            let _slot = slot;
            let (core, service) = (&running.core, Runner(running.clone()));
            let work =
                core.endpoint
                    .dispatch(&service, method::CALL_TOOL.name, Payload::NULL, extensions);
            // A cancel, an expiry and a takeover all end the lease.
            let failure = match select(pin!(running.lease.lost()), pin!(work)).await {
                Either::Right((Err(error), _)) if !running.lease.is_lost() => error,
                _ => return,
            };
            let failure = errors::adapt(failure, Revision::LATEST);
            if let Err(error) = running.change(|stored| stored.fail(failure)).await {
                tracing::warn!(%error, "the failure of a task could not be stored");
            }
        });
        Ok(())
    }

    async fn change(&self, change: impl FnOnce(&mut Stored)) -> Result<()> {
        let mut stored = self.stored.lock().await;
        change(&mut stored);
        self.lease
            .write(stored.write(self.lease.key(), Write::update)?)
            .await?;
        Ok(())
    }

    pub(in crate::server) async fn set_message(&self, message: String) -> Result<()> {
        if self.stored.lock().await.task.status_message.as_ref() == Some(&message) {
            return Ok(());
        }
        self.change(|stored| stored.task.status_message = Some(message))
            .await
    }

    /// Stores the steps that have ended, so that a rerun skips them.
    pub(in crate::server) async fn checkpoint(&self, context: &Context) -> Result<()> {
        self.change(|stored| keep_journal(stored, context)).await
    }

    async fn run(self: Arc<Self>, request: Request) -> Result<Payload> {
        let mut inner = Inner::new(request, self.core.clone());
        if let Some(call) = &self.stored.lock().await.call {
            inner.params = Payload::encoded(call.params.as_str().into());
            lock(&inner.rounds).journal = Some(call.journal.clone().into());
        }
        let mut params: CallToolParams = inner.params.peek()?;
        (params.request_state, params.input_responses) = (None, None);
        inner.meta = params.meta.clone().map(Arc::new);
        inner.task = Some(self.clone());
        let context = Context(Arc::new(inner));

        match context
            .turn(self.core.call_tool(params, context.clone()))
            .await
        {
            Turn::Over(Ok(Outcome::Complete(mut result))) => {
                result.adapt(context.revision());
                let complete = |stored: &mut Stored| {
                    stored.set_status(TaskStatus::Completed);
                    stored.task.result = Some(result);
                };
                // A result that the store refuses must not stand beside the failure.
                if let Err(error) = self.change(complete).await {
                    self.stored.lock().await.task.result = None;
                    return Err(error);
                }
            }
            Turn::Stopped(Stop::Questions(mut questions)) => {
                questions
                    .values_mut()
                    .for_each(|it| it.adapt(context.revision()));
                let wait = |stored: &mut Stored| {
                    keep_journal(stored, &context);
                    stored.set_status(TaskStatus::InputRequired);
                    stored.task.input_requests = Some(questions);
                };
                self.change(wait).await?;
            }
            Turn::Over(Err(error)) => return Err(error),
            _ => return Err(Error::internal("the tool of a task has been replaced")),
        }
        Ok(Payload::NULL)
    }
}

fn keep_journal(stored: &mut Stored, context: &Context) {
    if let Some(call) = &mut stored.call {
        call.journal = context.journal();
    }
}

/// Gives a task a request of its own, with a token, a span and protection from panics.
struct Runner(Arc<Running>);

impl Service for Runner {
    fn call(&self, request: Request) -> Reply {
        Reply::future(self.0.clone().run(request))
    }
}

pub(in crate::server) fn recover(core: &Arc<Core>) -> impl Future<Output = ()> + use<> {
    let mut orphans = core.store().orphans(core.kind(super::KIND));
    let core = Arc::downgrade(core);
    async move {
        while let Some((record, lease)) = orphans.next().await
            && let Some(core) = core.upgrade()
        {
            if let Err(error) = adopt(&core, &record, lease).await {
                tracing::warn!(%error, "a task could not be recovered");
            }
        }
    }
}

async fn adopt(core: &Arc<Core>, record: &Record, lease: Lease) -> Result<()> {
    let mut stored = Stored::decode(&record.value)?;
    match &mut stored.call {
        Some(call) if call.reruns > 0 => call.reruns -= 1,
        _ => stored.fail(Error::new(
            code::INTERNAL_ERROR,
            "The server that ran the task has stopped",
        )),
    }
    lease
        .write(stored.write(&record.key, Write::update)?)
        .await?;
    let Some(call) = &stored.call else {
        return Ok(());
    };
    let extensions = super::restore_caller(call.caller.as_ref())?;
    Running::spawn(core, stored, lease, core.tasks.take_anyway(), extensions)
}
