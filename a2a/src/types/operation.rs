macro_rules! operations {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $legacy:expr, $verb:literal $route:literal;)*) => {
        /// One of the protocol's eleven operations.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Operation {
            $($(#[$doc])* $variant,)*
        }

        impl Operation {
            /// All of them.
            pub const ALL: [Self; 11] = [$(Self::$variant),*];

            /// Its method in JSON-RPC and gRPC.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Its method in version 0.3, if that has it.
            pub fn legacy_name(self) -> Option<&'static str> {
                match self {
                    $(Self::$variant => $legacy,)*
                }
            }

            /// Its HTTP method and path in HTTP+JSON. Braces hold members of the request.
            pub fn route(self) -> (&'static str, &'static str) {
                match self {
                    $(Self::$variant => ($verb, $route),)*
                }
            }
        }
    };
}

operations! {
    /// Sends a message.
    SendMessage = "SendMessage", Some("message/send"), "POST" "/message:send";
    /// Sends a message and streams what follows.
    SendStreamingMessage = "SendStreamingMessage", Some("message/stream"), "POST" "/message:stream";
    /// Reads a task.
    GetTask = "GetTask", Some("tasks/get"), "GET" "/tasks/{id}";
    /// Reads a page of tasks.
    ListTasks = "ListTasks", None, "GET" "/tasks";
    /// Ends a task.
    CancelTask = "CancelTask", Some("tasks/cancel"), "POST" "/tasks/{id}:cancel";
    /// Streams a task.
    SubscribeToTask = "SubscribeToTask", Some("tasks/resubscribe"), "POST" "/tasks/{id}:subscribe";
    /// Registers a webhook.
    CreatePushConfig = "CreateTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/set"),
        "POST" "/tasks/{taskId}/pushNotificationConfigs";
    /// Reads a webhook.
    GetPushConfig = "GetTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/get"),
        "GET" "/tasks/{taskId}/pushNotificationConfigs/{id}";
    /// Reads a page of webhooks.
    ListPushConfigs = "ListTaskPushNotificationConfigs", Some("tasks/pushNotificationConfig/list"),
        "GET" "/tasks/{taskId}/pushNotificationConfigs";
    /// Removes a webhook.
    DeletePushConfig = "DeleteTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/delete"),
        "DELETE" "/tasks/{taskId}/pushNotificationConfigs/{id}";
    /// Reads the card for authenticated callers.
    GetExtendedCard = "GetExtendedAgentCard", Some("agent/getAuthenticatedExtendedCard"),
        "GET" "/extendedAgentCard";
}

impl Operation {
    /// The operation with that [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// The operation with that [`legacy_name`](Self::legacy_name).
    pub fn legacy_named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|it| it.legacy_name() == Some(name))
    }

    /// Whether its answer is a stream.
    pub fn streams(self) -> bool {
        matches!(self, Self::SendStreamingMessage | Self::SubscribeToTask)
    }
}
