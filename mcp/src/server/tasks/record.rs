//! A task as it is stored.

use serde::{Deserialize, Serialize};
use tieline_jsonrpc::{Error, Result};
use tieline_store::{Key, Write};

use crate::server::rounds::Journal;
use crate::types::{RawJson, TaskError, TaskResult, TaskStatus};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    format: u32,
    /// What `tasks/get` answers.
    pub(super) task: TaskResult,
    /// Gone once the task has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) call: Option<Call>,
}

/// What it takes to run the task on any replica.
#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) params: RawJson,
    pub(super) journal: Journal,
    /// How often it may still start over.
    pub(super) reruns: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) caller: Option<serde_json::Value>,
}

impl Stored {
    pub(super) fn new(id: String, ttl_ms: u64, call: Call) -> Self {
        let now = now();
        let task = TaskResult::new(id, TaskStatus::Working, now.clone(), now, ttl_ms);
        Self {
            format: FORMAT,
            task,
            call: Some(call),
        }
    }

    pub(super) fn decode(value: &[u8]) -> Result<Self> {
        let stored: Self = serde_json::from_slice(value)?;
        match stored.format {
            FORMAT => Ok(stored),
            other => Err(Error::internal(format!(
                "a task is stored in the unknown format {other}"
            ))),
        }
    }

    pub(super) fn set_status(&mut self, status: TaskStatus) {
        let task = &mut self.task;
        task.input_requests
            .take_if(|_| status != TaskStatus::InputRequired);
        self.call.take_if(|_| status.is_terminal());
        (task.status, task.status_message) = (status, None);
    }

    pub(super) fn fail(&mut self, error: Error) {
        let reply = error.into_reply();
        self.set_status(TaskStatus::Failed);
        self.task.status_message = Some(reply.message.clone());
        self.task
            .error
            .insert(TaskError::new(reply.code, reply.message))
            .data = reply.data;
    }

    /// Only a working task has a lease: one that waits for answers holds no process.
    pub(super) fn write(&mut self, key: &Key, begin: fn(Key) -> Write) -> Result<Write> {
        self.task.last_updated_at = now();
        let write = begin(key.clone()).value(serde_json::to_vec(self)?);
        Ok(match &self.task.status {
            TaskStatus::Working => write,
            status => write.finished(status.is_terminal()).release(),
        })
    }
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
