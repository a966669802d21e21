//! A marker type for each method, which names its params and its result.

use super::*;

macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident = $text:literal: $params:ty => $result:ty;)*) => {$(
        $(#[$doc])*
        #[doc = concat!("\n\n`", $text, "`")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl $name {
            /// The method's name.
            pub const NAME: &str = $text;
        }

        const _: Option<($params, $result)> = None;
    )*};
}

macro_rules! notifications {
    ($($(#[$doc:meta])* $name:ident = $text:literal: $params:ty;)*) => {
        requests! { $($(#[$doc])* $name = $text: $params => ();)* }
    };
}

requests! {
    /// Asks a modern server what it offers.
    Discover = "server/discover": NoParams => DiscoverResult;
    /// Opens a legacy session.
    Initialize = "initialize": InitializeParams => InitializeResult;
    /// Checks that a legacy peer is alive.
    Ping = "ping": NoParams => EmptyResult;
    /// Lists tools.
    ListTools = "tools/list": ListParams => ListToolsResult;
    /// Calls a tool.
    CallTool = "tools/call": CallToolParams => Outcome<CallToolResult>;
    /// Lists resources.
    ListResources = "resources/list": ListParams => ListResourcesResult;
    /// Lists resource templates.
    ListResourceTemplates = "resources/templates/list": ListParams => ListResourceTemplatesResult;
    /// Reads a resource.
    ReadResource = "resources/read": ReadResourceParams => Outcome<ReadResourceResult>;
    /// Watches a resource in a legacy session.
    Subscribe = "resources/subscribe": UriParams => EmptyResult;
    /// Stops watching it.
    Unsubscribe = "resources/unsubscribe": UriParams => EmptyResult;
    /// Lists prompts.
    ListPrompts = "prompts/list": ListParams => ListPromptsResult;
    /// Fills in a prompt.
    GetPrompt = "prompts/get": GetPromptParams => Outcome<GetPromptResult>;
    /// Suggests values for an argument.
    Complete = "completion/complete": CompleteParams => CompleteResult;
    /// Sets the log level of a legacy session.
    SetLevel = "logging/setLevel": SetLevelParams => EmptyResult;
    /// Listens for changes on a modern server.
    Listen = "subscriptions/listen": ListenParams => EmptyResult;
    /// Polls a task.
    GetTask = "tasks/get": TaskParams => TaskResult;
    /// Answers a task's questions.
    UpdateTask = "tasks/update": UpdateTaskParams => EmptyResult;
    /// Stops a task.
    CancelTask = "tasks/cancel": TaskParams => EmptyResult;
    /// Lists skills.
    ListSkills = "skills/list": ListParams => ListSkillsResult;
    /// Describes one skill.
    GetSkill = "skills/get": UriParams => GetSkillResult;
    /// Lists a directory of a skill.
    ReadDirectory = "resources/directory/read": ReadDirectoryParams => ListResourcesResult;
    /// Asks the client's user.
    Elicit = "elicitation/create": ElicitParams => ElicitResult;
    /// Asks the client's model.
    CreateMessage = "sampling/createMessage": CreateMessageParams => CreateMessageResult;
    /// Asks for the client's roots.
    ListRoots = "roots/list": NoParams => ListRootsResult;
}

notifications! {
    /// Ends the legacy handshake.
    Initialized = "notifications/initialized": Notice;
    /// Withdraws a request.
    Cancelled = "notifications/cancelled": CancelledParams;
    /// Reports a request's progress.
    Progress = "notifications/progress": ProgressParams;
    /// Carries a log message.
    Log = "notifications/message": LogParams;
    /// The list of tools has changed.
    ToolsChanged = "notifications/tools/list_changed": Notice;
    /// The list of prompts has changed.
    PromptsChanged = "notifications/prompts/list_changed": Notice;
    /// The list of resources has changed.
    ResourcesChanged = "notifications/resources/list_changed": Notice;
    /// A resource has changed.
    ResourceUpdated = "notifications/resources/updated": ResourceUpdatedParams;
    /// A legacy client's roots have changed.
    RootsChanged = "notifications/roots/list_changed": Notice;
    /// A visit to a URL has had its effect.
    ElicitationComplete = "notifications/elicitation/complete": ElicitationCompleteParams;
    /// A subscription has begun.
    Acknowledged = "notifications/subscriptions/acknowledged": AcknowledgedParams;
    /// A task has changed.
    TaskChanged = "notifications/tasks": TaskResult;
}
