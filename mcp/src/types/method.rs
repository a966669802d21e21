//! Each method, with the types of its params and its result.

use tieline_jsonrpc::{Method, NoReply};

use super::*;

macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident = $text:literal: $params:ty => $result:ty;)*) => {$(
        $(#[$doc])*
        #[doc = concat!("\n\n`", $text, "`")]
        pub const $name: Method<$params, $result> = Method::new($text);
    )*};
}

macro_rules! notifications {
    ($($(#[$doc:meta])* $name:ident = $text:literal: $params:ty;)*) => {
        requests! { $($(#[$doc])* $name = $text: $params => NoReply;)* }
    };
}

requests! {
    /// Asks a modern server what it offers.
    DISCOVER = "server/discover": NoParams => DiscoverResult;
    /// Opens a legacy session.
    INITIALIZE = "initialize": InitializeParams => InitializeResult;
    /// Checks that a legacy peer is alive.
    PING = "ping": NoParams => EmptyResult;
    /// Lists tools.
    LIST_TOOLS = "tools/list": ListParams => ListToolsResult;
    /// Calls a tool.
    CALL_TOOL = "tools/call": CallToolParams => Outcome<CallToolResult>;
    /// Lists resources.
    LIST_RESOURCES = "resources/list": ListParams => ListResourcesResult;
    /// Lists resource templates.
    LIST_RESOURCE_TEMPLATES = "resources/templates/list": ListParams => ListResourceTemplatesResult;
    /// Reads a resource.
    READ_RESOURCE = "resources/read": ReadResourceParams => Outcome<ReadResourceResult>;
    /// Watches a resource in a legacy session.
    SUBSCRIBE = "resources/subscribe": UriParams => EmptyResult;
    /// Stops watching it.
    UNSUBSCRIBE = "resources/unsubscribe": UriParams => EmptyResult;
    /// Lists prompts.
    LIST_PROMPTS = "prompts/list": ListParams => ListPromptsResult;
    /// Fills in a prompt.
    GET_PROMPT = "prompts/get": GetPromptParams => Outcome<GetPromptResult>;
    /// Suggests values for an argument.
    COMPLETE = "completion/complete": CompleteParams => CompleteResult;
    /// Sets the log level of a legacy session.
    SET_LEVEL = "logging/setLevel": SetLevelParams => EmptyResult;
    /// Listens for changes on a modern server.
    LISTEN = "subscriptions/listen": ListenParams => EmptyResult;
    /// Polls a task.
    GET_TASK = "tasks/get": TaskParams => TaskResult;
    /// Answers a task's questions.
    UPDATE_TASK = "tasks/update": UpdateTaskParams => EmptyResult;
    /// Stops a task.
    CANCEL_TASK = "tasks/cancel": TaskParams => EmptyResult;
    /// Lists skills.
    LIST_SKILLS = "skills/list": ListParams => ListSkillsResult;
    /// Describes one skill.
    GET_SKILL = "skills/get": UriParams => GetSkillResult;
    /// Lists a directory of a skill.
    READ_DIRECTORY = "resources/directory/read": ReadDirectoryParams => ListResourcesResult;
    /// Asks the client's user.
    ELICIT = "elicitation/create": ElicitParams => ElicitResult;
    /// Asks the client's model.
    CREATE_MESSAGE = "sampling/createMessage": CreateMessageParams => CreateMessageResult;
    /// Asks for the client's roots.
    LIST_ROOTS = "roots/list": NoParams => ListRootsResult;
}

notifications! {
    /// Ends the legacy handshake.
    INITIALIZED = "notifications/initialized": Notice;
    /// Withdraws a request.
    CANCELLED = "notifications/cancelled": CancelledParams;
    /// Reports a request's progress.
    PROGRESS = "notifications/progress": ProgressParams;
    /// Carries a log message.
    LOG = "notifications/message": LogParams;
    /// The list of tools has changed.
    TOOLS_CHANGED = "notifications/tools/list_changed": Notice;
    /// The list of prompts has changed.
    PROMPTS_CHANGED = "notifications/prompts/list_changed": Notice;
    /// The list of resources has changed.
    RESOURCES_CHANGED = "notifications/resources/list_changed": Notice;
    /// A resource has changed.
    RESOURCE_UPDATED = "notifications/resources/updated": ResourceUpdatedParams;
    /// A legacy client's roots have changed.
    ROOTS_CHANGED = "notifications/roots/list_changed": Notice;
    /// A visit to a URL has had its effect.
    ELICITATION_COMPLETE = "notifications/elicitation/complete": ElicitationCompleteParams;
    /// A subscription has begun.
    ACKNOWLEDGED = "notifications/subscriptions/acknowledged": AcknowledgedParams;
    /// A task has changed.
    TASK_CHANGED = "notifications/tasks": TaskResult;
}
