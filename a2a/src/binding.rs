//! What the two sides of the bindings share.

pub(crate) const VERSION_HEADER: &str = "a2a-version";
pub(crate) const EXTENSIONS_HEADER: &str = "a2a-extensions";
pub(crate) const TOKEN_HEADER: &str = "x-a2a-notification-token";
pub(crate) const MEDIA_TYPE: &str = "application/a2a+json";
pub(crate) const GRPC_SERVICE: &str = "/lf.a2a.v1.A2AService/";

/// A body as text, without its byte-order mark.
pub(crate) fn text(body: &[u8]) -> Result<&str, std::str::Utf8Error> {
    str::from_utf8(body).map(|text| text.trim_start_matches('\u{feff}'))
}

/// Encodes one of this crate's own types, which cannot fail.
pub(crate) fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    let mut json = Vec::with_capacity(256);
    if let Err(error) = tieline_jsonrpc::json::write(&mut json, value) {
        tracing::error!(%error, "cannot encode a message");
    }
    json
}

/// Whether `version` is `wanted`, apart from a patch number.
pub(crate) fn is_version(version: &str, wanted: &str) -> bool {
    let rest = version.trim().strip_prefix(wanted);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Evaluates `$body` with `$params` and `$result` naming the types of an operation.
#[cfg(all(feature = "server", feature = "grpc"))]
macro_rules! with_types {
    ($operation:expr, |$params:ident, $result:ident| $body:expr) => {
        with_types!(@ $operation, $params, $result, $body;
            SendMessage: SendMessageRequest, crate::types::SendMessageResponse;
            SendStreamingMessage: SendMessageRequest, crate::types::StreamResponse;
            GetTask: GetTaskRequest, crate::types::Task;
            ListTasks: ListTasksRequest, crate::types::ListTasksResponse;
            CancelTask: CancelTaskRequest, crate::types::Task;
            SubscribeToTask: SubscribeToTaskRequest, crate::types::StreamResponse;
            CreatePushConfig: TaskPushNotificationConfig, crate::types::TaskPushNotificationConfig;
            GetPushConfig: TaskPushNotificationConfigRequest, crate::types::TaskPushNotificationConfig;
            ListPushConfigs: ListTaskPushNotificationConfigsRequest, crate::types::ListTaskPushNotificationConfigsResponse;
            DeletePushConfig: TaskPushNotificationConfigRequest, crate::types::Empty;
            GetExtendedCard: GetExtendedAgentCardRequest, crate::types::AgentCard;
        )
    };
    (@ $operation:expr, $params:ident, $result:ident, $body:expr; $($variant:ident: $in:ident, $out:ty;)*) => {
        match $operation {
            $(crate::types::Operation::$variant => {
                #[allow(dead_code)]
                type $params = crate::types::$in;
                #[allow(dead_code)]
                type $result = $out;
                $body
            })*
        }
    };
}
