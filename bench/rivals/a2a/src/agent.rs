//! The echo agent.

use std::sync::Arc;

use a2a::{
    A2AError, AgentCapabilities, Artifact, Part, StreamResponse, Task, TaskArtifactUpdateEvent,
    TaskState, TaskStatus, TaskStatusUpdateEvent, new_artifact_id,
};
use a2a_server::{AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore};
use futures::stream::{self, BoxStream, StreamExt};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Echo;

impl AgentExecutor for Echo {
    fn execute(&self, context: ExecutorContext) -> Events {
        let text = context.message.as_ref().and_then(|message| message.text());
        let artifact = match text.unwrap_or_default() {
            "boom" => panic!("boom"),
            "ask" => return events([moved_to(TaskState::InputRequired, &context)]),
            text => Artifact {
                artifact_id: new_artifact_id(),
                name: Some("answer".to_owned()),
                description: None,
                parts: vec![Part::text(text)],
                metadata: None,
                extensions: None,
            },
        };
        // A new task is handed over only when nobody streams it. One event then
        // does the whole job, which is the cheapest way through the SDK.
        if let Some(mut task) = context.stored_task {
            task.status = status(TaskState::Completed);
            task.artifacts = Some(vec![artifact]);
            return events([StreamResponse::Task(task)]);
        }
        let (task_id, context_id) = context.task_info();
        let completed = moved_to(TaskState::Completed, &context);
        events([
            StreamResponse::Task(Task {
                id: context.task_id,
                context_id: context.context_id,
                status: status(TaskState::Working),
                artifacts: None,
                history: context.message.map(|message| vec![message]),
                metadata: None,
            }),
            StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id,
                context_id,
                artifact,
                append: None,
                last_chunk: Some(true),
                metadata: None,
            }),
            completed,
        ])
    }

    fn cancel(&self, context: ExecutorContext) -> Events {
        events([moved_to(TaskState::Canceled, &context)])
    }
}

fn events<const N: usize>(events: [StreamResponse; N]) -> Events {
    stream::iter(events).map(Ok).boxed()
}

fn status(state: TaskState) -> TaskStatus {
    TaskStatus {
        state,
        message: None,
        timestamp: None,
    }
}

fn moved_to(state: TaskState, context: &ExecutorContext) -> StreamResponse {
    let (task_id, context_id) = context.task_info();
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status: status(state),
        metadata: None,
    })
}

pub fn handler() -> Arc<DefaultRequestHandler> {
    let capabilities = AgentCapabilities {
        streaming: Some(true),
        ..AgentCapabilities::default()
    };
    let handler = DefaultRequestHandler::new(Echo, InMemoryTaskStore::new());
    Arc::new(handler.with_capabilities(capabilities))
}
