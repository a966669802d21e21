//! When a call becomes a task.

use std::future::pending;
use std::time::Duration;

use tieline_jsonrpc::Result;

use crate::server::rounds::Stop;
use crate::server::{Context, Rounds, lock, missing_capability};
use crate::types::{ClientCapabilities, Object, TASKS_EXTENSION};

/// How a tool runs as a task. [`ToolDef::task`](crate::ToolDef::task) takes it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TaskPolicy {
    is_required: bool,
    is_deferred: bool,
    pub(super) reruns: u32,
    pub(super) ttl: Duration,
    pub(super) poll_interval: Duration,
}

impl Default for TaskPolicy {
    fn default() -> Self {
        Self {
            is_required: false,
            is_deferred: false,
            reruns: 0,
            ttl: Duration::from_secs(24 * 3600),
            poll_interval: Duration::from_millis(500),
        }
    }
}

impl TaskPolicy {
    /// A task for clients that have the extension, and a plain call for the others.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refuses clients that lack the extension.
    pub fn required(self) -> Self {
        Self {
            is_required: true,
            ..self
        }
    }

    /// Begins as a plain call, which becomes a task at [`Rounds::become_task`].
    pub fn deferred(self) -> Self {
        Self {
            is_deferred: true,
            ..self
        }
    }

    /// Declares it safe to start over when its process dies, this many times.
    /// Steps of [`Rounds::once`] that have ended are not repeated. By default the task fails.
    pub fn reruns(self, reruns: u32) -> Self {
        Self { reruns, ..self }
    }

    /// Sets how long after its creation the task is stopped and forgotten. Default: 24 hours.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl, ..self }
    }

    /// Sets how often clients should poll. Default: 500 ms.
    pub fn poll_interval(self, poll_interval: Duration) -> Self {
        Self {
            poll_interval,
            ..self
        }
    }

    /// Returns if the tool is to run in this request.
    pub(in crate::server) async fn apply(self, context: &Context) -> Result<()> {
        if context.0.task.is_some() {
            return Ok(());
        }
        if let Err(refusal) = require_extension(context) {
            return if self.is_required {
                Err(refusal)
            } else {
                Ok(())
            };
        }
        lock(&context.0.rounds).policy = Some(Box::new(self));
        if !self.is_deferred {
            context.rounds().become_task().await;
        }
        Ok(())
    }
}

impl Rounds {
    /// Goes on as a task, in a tool whose policy is [deferred](TaskPolicy::deferred):
    /// the handler runs again there, with its answers and steps, and passes this
    /// point. For a client without the extension this does nothing.
    pub async fn become_task(&self) {
        let Some(policy) = lock(&self.0.0.rounds).policy.clone() else {
            return;
        };
        self.0
            .stop_with(|stop| _ = stop.get_or_insert(Stop::Task(policy)));
        pending().await
    }
}

pub(super) fn require_extension(context: &Context) -> Result<()> {
    match context.client_capabilities().extension(TASKS_EXTENSION) {
        Some(_) if context.revision().is_modern() => Ok(()),
        _ => Err(missing_capability(
            ClientCapabilities::new().with_extension(TASKS_EXTENSION, Object::new()),
        )),
    }
}
