//! The tasks extension: tool calls that outlive their request.

use serde_json::Value;
use tieline_jsonrpc::{open_enum, record};

use super::{CallToolResult, InputRequests, InputResponses};

/// The id of the tasks extension.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

open_enum! {
    /// Where a task stands.
    pub enum TaskStatus {
        /// It is running.
        Working = "working",
        /// It waits for answers.
        InputRequired = "input_required",
        /// It has a result, which may be a tool's own error.
        Completed = "completed",
        /// It ended in a JSON-RPC error.
        Failed = "failed",
        /// It was stopped.
        Cancelled = "cancelled",
    }
}

impl TaskStatus {
    /// Whether the task will never change again.
    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

result! {
    /// A task as it stands: the reply that creates it, the result of
    /// `tasks/get` and the params of `notifications/tasks`.
    pub struct TaskResult {
        /// Its id, which cannot be guessed.
        task_id: String,
        /// Where it stands.
        status: TaskStatus,
        /// When it began, in ISO 8601.
        created_at: String,
        /// When it last changed, in ISO 8601.
        last_updated_at: String,
        /// For how many milliseconds after its creation it is kept. None means for good.
        #[serde(default)]
        ttl_ms: Option<u64>,
    }
    optional {
        /// What is going on, for a person to read.
        status_message: String,
        /// How many milliseconds to wait between polls.
        poll_interval_ms: u64,
        /// What it waits for, while it requires input.
        input_requests: InputRequests,
        /// Its result, once completed.
        result: CallToolResult,
        /// Its error, once failed.
        error: TaskError,
    }
}

record! {
    /// The JSON-RPC error that a task ended in.
    pub struct TaskError {
        /// The error's code.
        code: i64,
        /// What went wrong.
        message: String,
    }
    optional {
        /// Details, for programs.
        data: Value,
    }
}

params! {
    /// Names one task.
    pub struct TaskParams {
        /// Its id.
        task_id: String,
    }
}

params! {
    /// Answers some or all of a task's questions.
    pub struct UpdateTaskParams {
        /// The task's id.
        task_id: String,
        /// The answers.
        input_responses: InputResponses,
    }
}
