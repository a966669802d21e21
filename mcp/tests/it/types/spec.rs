//! The specification's own examples survive decoding and encoding.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tieline_mcp::types::*;

/// The text of a file in the specification's folder.
pub(crate) fn spec_file(name: &str) -> String {
    let dir = std::env::var("TIELINE_SPEC_DIR").expect("TIELINE_SPEC_DIR is set");
    std::fs::read_to_string(format!("{dir}/mcp/{name}")).expect(name)
}

fn through<T: Serialize + DeserializeOwned>(value: &Value) -> Value {
    let decoded: T = serde_json::from_str(&value.to_string()).unwrap();
    serde_json::from_str(&serde_json::to_string(&decoded).unwrap()).unwrap()
}

/// Sends the one member of an envelope that is MCP's through `T`.
fn inside<T: Serialize + DeserializeOwned>(member: &str, envelope: &Value) -> Value {
    let mut envelope = envelope.clone();
    if let Some(inner) = envelope.get_mut(member) {
        *inner = through::<T>(inner);
    }
    envelope
}

/// JSON has one kind of number: `50` and `50.0` are the same.
fn with_plain_numbers(value: Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.into_iter().map(with_plain_numbers).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(name, it)| (name, with_plain_numbers(it)))
            .collect(),
        other => other,
    }
}

fn round_trip(kind: &str, value: &Value) -> Value {
    macro_rules! table {
        ($($($name:ident)|+ => $type:ty $(: $member:literal)?,)*) => {
            match kind {
                $($(stringify!($name))|+ => table!(@one $type $(, $member)?),)*
                other => panic!("no type for {other}"),
            }
        };
        (@one $type:ty) => { through::<$type>(value) };
        (@one $type:ty, $member:literal) => { inside::<$type>($member, value) };
    }
    table! {
        TextContent | ImageContent | AudioContent | ResourceLink | EmbeddedResource => Content,
        ToolUseContent | ToolResultContent => Content,
        TextResourceContents | BlobResourceContents => ResourceContents,
        BooleanSchema | NumberSchema | StringSchema => FormField,
        TitledMultiSelectEnumSchema | TitledSingleSelectEnumSchema => FormField,
        UntitledMultiSelectEnumSchema | UntitledSingleSelectEnumSchema => FormField,
        ClientCapabilities => ClientCapabilities,
        ServerCapabilities => ServerCapabilities,
        ModelPreferences => ModelPreferences,
        Resource => Resource,
        Root => Root,
        SamplingMessage => SamplingMessage,
        Tool => Tool,
        InputRequests => InputRequests,
        InputResponses => InputResponses,
        CreateMessageRequest | ElicitRequest => InputRequest,
        ListRootsRequest => NoParams: "params",

        CallToolRequestParams => CallToolParams,
        CompleteRequestParams => CompleteParams,
        CreateMessageRequestParams => CreateMessageParams,
        ElicitRequestFormParams | ElicitRequestURLParams => ElicitParams,
        GetPromptRequestParams => GetPromptParams,
        PaginatedRequestParams => ListParams,
        CallToolRequest => CallToolParams: "params",
        CompleteRequest => CompleteParams: "params",
        DiscoverRequest => NoParams: "params",
        GetPromptRequest => GetPromptParams: "params",
        ListPromptsRequest | ListToolsRequest => ListParams: "params",
        ListResourcesRequest | ListResourceTemplatesRequest => ListParams: "params",
        ReadResourceRequest => ReadResourceParams: "params",
        SubscriptionsListenRequest => ListenParams: "params",

        CallToolResult | InputRequiredResult => Outcome<CallToolResult>,
        CompleteResult => CompleteResult,
        CreateMessageResult => CreateMessageResult,
        DiscoverResult => DiscoverResult,
        ElicitResult => ElicitResult,
        GetPromptResult => Outcome<GetPromptResult>,
        ListPromptsResult => ListPromptsResult,
        ListResourceTemplatesResult => ListResourceTemplatesResult,
        ListResourcesResult => ListResourcesResult,
        ListRootsResult => ListRootsResult,
        ListToolsResult => ListToolsResult,
        ReadResourceResult => Outcome<ReadResourceResult>,
        SubscriptionsListenResult => EmptyResult,
        CallToolResultResponse => Outcome<CallToolResult>: "result",
        CompleteResultResponse => CompleteResult: "result",
        DiscoverResultResponse => DiscoverResult: "result",
        GetPromptResultResponse => Outcome<GetPromptResult>: "result",
        ListPromptsResultResponse => ListPromptsResult: "result",
        ListResourceTemplatesResultResponse => ListResourceTemplatesResult: "result",
        ListResourcesResultResponse => ListResourcesResult: "result",
        ListToolsResultResponse => ListToolsResult: "result",
        ReadResourceResultResponse => Outcome<ReadResourceResult>: "result",
        SubscriptionsListenResultResponse => EmptyResult: "result",

        CancelledNotificationParams => CancelledParams,
        LoggingMessageNotificationParams => LogParams,
        ProgressNotificationParams => ProgressParams,
        ResourceUpdatedNotificationParams => ResourceUpdatedParams,
        CancelledNotification => CancelledParams: "params",
        LoggingMessageNotification => LogParams: "params",
        ProgressNotification => ProgressParams: "params",
        ResourceUpdatedNotification => ResourceUpdatedParams: "params",
        PromptListChangedNotification | ToolListChangedNotification => Notice: "params",
        ResourceListChangedNotification => Notice: "params",
        SubscriptionsAcknowledgedNotification => AcknowledgedParams: "params",

        InternalError | InvalidParamsError | MethodNotFoundError | ParseError => TaskError,
        HeaderMismatchError | UnsupportedProtocolVersionError => TaskError: "error",
        MissingRequiredClientCapabilityError => TaskError: "error",
    }
}

#[test]
#[ignore = "needs TIELINE_SPEC_DIR"]
fn every_official_example_round_trips() {
    let examples = spec_file("2026-07-28-examples.jsonl");
    for line in examples.lines() {
        let example: Value = serde_json::from_str(line).unwrap();
        let (kind, value) = (example["type"].as_str().unwrap(), &example["value"]);
        assert_eq!(
            with_plain_numbers(round_trip(kind, value)),
            with_plain_numbers(value.clone()),
            "{kind}/{}",
            example["name"]
        );
    }
    assert_eq!(examples.lines().count(), 129);
}
