//! The parameters and results of the operations.

use tieline_http::Secret;
use tieline_jsonrpc::wire::Object;

use super::{IntoParts, Message, Task, TaskState, Timestamp};

message! {
    /// Sends a message. Text and a [`Message`] convert into one.
    #[derive(Default)]
    pub struct SendMessageRequest {
        /// The message.
        message: Message = 2,
    }
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 1,
        /// Data for extensions and applications.
        metadata: Object = 4,
    }
    defaulted {
        /// How the caller wants its answer.
        configuration: SendMessageConfiguration = 3,
    }
}

impl SendMessageRequest {
    /// Asks for the task at once, instead of when it stops.
    #[must_use]
    pub fn return_immediately(mut self) -> Self {
        self.configuration.return_immediately = true;
        self
    }

    /// Has the task's events posted to a webhook.
    #[must_use]
    pub fn push_to(mut self, webhook: TaskPushNotificationConfig) -> Self {
        self.configuration.task_push_notification_config = Some(Box::new(webhook));
        self
    }
}

impl From<Message> for SendMessageRequest {
    fn from(message: Message) -> Self {
        Self::new(message)
    }
}

impl<T: IntoParts> From<T> for SendMessageRequest {
    fn from(parts: T) -> Self {
        Self::new(Message::user(parts))
    }
}

message! {
    /// How a caller wants a message answered.
    pub struct SendMessageConfiguration {}
    optional {
        /// A webhook for the task's events.
        task_push_notification_config: Box<TaskPushNotificationConfig> = 2 or "task_push_notification_config",
        /// The most messages of history to return.
        history_length: i32 = 3 or "history_length",
    }
    defaulted {
        /// The media types that the caller can use.
        accepted_output_modes: Vec<String> = 1 or "accepted_output_modes",
        /// Answer as soon as the task exists, instead of when it stops.
        return_immediately: bool = 4 or "return_immediately",
    }
}

message! {
    /// Reads a task. An id converts into one.
    #[derive(Default)]
    pub struct GetTaskRequest {
        /// The task.
        id: String = 2,
    }
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 1,
        /// The most messages of history to return.
        history_length: i32 = 3 or "history_length",
    }
}

message! {
    /// Reads a page of the caller's tasks, the last to change status first.
    pub struct ListTasksRequest {}
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 1,
        /// Only tasks of this conversation.
        context_id: String = 2 or "context_id",
        /// From 1 to 100; 50 if unset.
        page_size: i32 = 4 or "page_size",
        /// The previous page's `next_page_token`.
        page_token: String = 5 or "page_token",
        /// The most messages of history to return with each task.
        history_length: i32 = 6 or "history_length",
        /// Only tasks whose status began at or after this time.
        status_timestamp_after: Timestamp = 7 or "status_timestamp_after",
    }
    defaulted {
        /// Only tasks in this state.
        status: TaskState = 3,
        /// Return each task's artifacts too.
        include_artifacts: bool = 8 or "include_artifacts",
    }
}

message! {
    /// A page of tasks.
    #[derive(Default)]
    pub struct ListTasksResponse {
        /// The tasks.
        tasks: Vec<Task> = 1,
        /// Asks for the next page; empty on the last.
        next_page_token: String = 2 or "next_page_token",
        /// The page size that applied.
        page_size: i32 = 3 or "page_size",
        /// How many tasks match, on all pages.
        total_size: i32 = 4 or "total_size",
    }
}

message! {
    /// Ends a task. An id converts into one.
    #[derive(Default)]
    pub struct CancelTaskRequest {
        /// The task.
        id: String = 2,
    }
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 1,
        /// Data for extensions and applications.
        metadata: Object = 3,
    }
}

message! {
    /// Opens a stream of a task that has not ended. An id converts into one.
    #[derive(Default)]
    pub struct SubscribeToTaskRequest {
        /// The task.
        id: String = 2,
    }
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 1,
    }
}

macro_rules! from_id {
    ($($request:ty),*) => {$(
        impl<T: AsRef<str> + ?Sized> From<&T> for $request {
            fn from(id: &T) -> Self {
                Self::new(id.as_ref())
            }
        }
    )*};
}

from_id!(
    GetTaskRequest,
    CancelTaskRequest,
    SubscribeToTaskRequest,
    ListTaskPushNotificationConfigsRequest
);

message! {
    /// The `Authorization` header of a push notification.
    #[derive(Default)]
    pub struct AuthenticationInfo {
        /// The HTTP scheme, such as `Bearer`.
        scheme: String = 1,
    }
    optional {
        /// What follows the scheme.
        credentials: Secret = 2,
    }
}

message! {
    /// A webhook that receives a task's events.
    #[derive(Default)]
    pub struct TaskPushNotificationConfig {
        /// Where to post.
        url: String = 4,
    }
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 1,
        /// Unique within the task; the server chooses one if unset.
        id: String = 2,
        /// The task.
        task_id: String = 3 or "task_id",
        /// Sent back with each notification, in `X-A2A-Notification-Token`.
        token: Secret = 5,
        /// How the agent authenticates to the webhook.
        authentication: AuthenticationInfo = 6,
    }
}

message! {
    /// Names one webhook of a task, to read or delete it.
    #[derive(Default)]
    pub struct TaskPushNotificationConfigRequest {
        /// The task.
        task_id: String = 2 or "task_id",
        /// The webhook.
        id: String = 3,
    }
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 1,
    }
}

message! {
    /// Reads a page of a task's webhooks.
    #[derive(Default)]
    pub struct ListTaskPushNotificationConfigsRequest {
        /// The task.
        task_id: String = 1 or "task_id",
    }
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 4,
        /// The previous page's `next_page_token`.
        page_token: String = 3 or "page_token",
    }
    defaulted {
        /// The most to return; 0 leaves it to the server.
        page_size: i32 = 2 or "page_size",
    }
}

message! {
    /// A page of webhooks.
    #[derive(Default)]
    pub struct ListTaskPushNotificationConfigsResponse {
        /// The webhooks.
        configs: Vec<TaskPushNotificationConfig> = 1,
    }
    defaulted {
        /// Asks for the next page; empty on the last.
        next_page_token: String = 2 or "next_page_token",
    }
}

message! {
    /// Reads the card that authenticated callers get.
    pub struct GetExtendedAgentCardRequest {}
    optional {
        /// The tenant, copied from the card's interface.
        tenant: String = 1,
    }
}

message! {
    /// The result of deleting a webhook.
    pub struct Empty {}
}
