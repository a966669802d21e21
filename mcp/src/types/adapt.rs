//! Everything that differs between revisions in the shape of a value.

use serde_json::{Value, json};

use super::Revision::{V2025_03_26, V2025_06_18, V2025_11_25};
use super::*;

/// Brings a value into the shape of one revision.
///
/// Members that the revision lacks are dropped, members that it requires are
/// filled in, and content that it has no block for becomes the nearest that it has.
pub trait Adapt {
    /// Reshapes `self` for a peer that speaks `revision`.
    fn adapt(&mut self, revision: Revision);
}

impl<T: Adapt> Adapt for Option<T> {
    fn adapt(&mut self, revision: Revision) {
        self.iter_mut().for_each(|item| item.adapt(revision));
    }
}

impl<T: Adapt> Adapt for Vec<T> {
    fn adapt(&mut self, revision: Revision) {
        self.iter_mut().for_each(|item| item.adapt(revision));
    }
}

/// Implements `Adapt` from a table: the members that each revision added, the
/// members to adapt in turn, and a function for whatever else differs.
macro_rules! adapt {
    ($($type:ty {
        $(since $since:ident: $($added:ident),+;)*
        $(within: $($inner:ident),+;)?
        $(then: $($rest:expr),+;)?
    })*) => {$(
        impl Adapt for $type {
            fn adapt(&mut self, revision: Revision) {
                $(if revision < $since {
                    $(self.$added = None;)+
                })*
                $($(self.$inner.adapt(revision);)+)?
                $($($rest(self, revision);)+)?
            }
        }
    )*};
}

adapt! {
    Annotations { since V2025_06_18: last_modified; }
    Implementation { since V2025_06_18: title; since V2025_11_25: description, icons, website_url; }
    ServerCapabilities { since V2025_03_26: completions; then: tasks_extension; }
    ClientCapabilities { since V2025_06_18: elicitation; within: elicitation, sampling; }
    ElicitationCapability { since V2025_11_25: form, url; }
    SamplingCapability { since V2025_11_25: context, tools; }
    Tool {
        since V2025_03_26: annotations;
        since V2025_06_18: title, output_schema;
        since V2025_11_25: icons;
        then: tool_schemas;
    }
    Resource { since V2025_06_18: title; since V2025_11_25: icons; within: annotations; }
    ResourceTemplate { since V2025_06_18: title; since V2025_11_25: icons; within: annotations; }
    Prompt { since V2025_06_18: title; since V2025_11_25: icons; within: arguments; }
    PromptArgument { since V2025_06_18: title; }
    PromptMessage { within: content; }
    ProgressParams { since V2025_03_26: message; }
    CompleteParams { since V2025_06_18: context; }
    CreateMessageParams {
        since V2025_11_25: tools, tool_choice;
        within: tools;
        then: conversation;
    }
    CreateMessageResult { within: content; }
    ElicitParams { since V2025_11_25: mode; within: requested_schema; then: elicitation_id; }

    InitializeResult { within: capabilities, server_info; }
    DiscoverResult { then: stamp; }
    EmptyResult { then: stamp; }
    ListToolsResult { within: tools; then: stamp; }
    ListResourcesResult { within: resources; then: stamp; }
    ListResourceTemplatesResult { within: resource_templates; then: stamp; }
    ListPromptsResult { within: prompts; then: stamp; }
    ListSkillsResult { then: stamp; }
    GetSkillResult { then: stamp; }
    CallToolResult { within: content; then: structured_content, stamp; }
    ReadResourceResult { then: stamp; }
    GetPromptResult { within: messages; then: stamp; }
    CompleteResult { then: completion, stamp; }
    TaskResult { within: result; then: stamp; }
}

/// The members that every modern result has, and no legacy one.
fn stamp(result: &mut impl ServerResult, revision: Revision) {
    let modern = revision.is_modern();
    *result.result_type_mut() = modern.then_some(ResultType::Complete);
    if let Some((ttl_ms, scope)) = result.cache_hints_mut() {
        *ttl_ms = modern.then(|| ttl_ms.unwrap_or(0));
        *scope = modern.then(|| scope.take().unwrap_or(CacheScope::Private));
    }
    if !modern && let Some(meta) = result.meta_mut() {
        meta.server_info = None;
        result.meta_mut().take_if(|meta| *meta == ResultMeta::new());
    }
}

impl<T: Adapt> Adapt for Outcome<T> {
    fn adapt(&mut self, revision: Revision) {
        match self {
            Self::Complete(result) => result.adapt(revision),
            Self::InputRequired(result) => {
                result.result_type = Some(ResultType::InputRequired);
                let requests = result
                    .input_requests
                    .iter_mut()
                    .flat_map(|it| it.values_mut());
                requests.for_each(|request| request.adapt(revision));
            }
            Self::Task(task) => task.result_type = Some(ResultType::Task),
        }
    }
}

impl Adapt for InputRequest {
    fn adapt(&mut self, revision: Revision) {
        match self {
            Self::Elicit(params) => params.adapt(revision),
            Self::CreateMessage(params) => params.adapt(revision),
            Self::ListRoots(_) | Self::Unknown(_) => {}
        }
    }
}

/// Legacy revisions have only object results, and only objects as the schemas of properties.
fn tool_schemas(tool: &mut Tool, revision: Revision) {
    tool.input_schema
        .entry("type")
        .or_insert_with(|| "object".into());
    if revision.is_modern() {
        return;
    }
    tool.output_schema
        .take_if(|schema| schema.get("type").is_none_or(|kind| kind != "object"));
    let schemas = [Some(&mut tool.input_schema), tool.output_schema.as_mut()]
        .into_iter()
        .flatten();
    let properties = schemas.filter_map(|schema| schema.get_mut("properties")?.as_object_mut());
    for property in properties.flat_map(Object::values_mut) {
        if let Value::Bool(allowed) = *property {
            *property = if allowed {
                json!({})
            } else {
                json!({ "not": {} })
            };
        }
    }
}

fn structured_content(result: &mut CallToolResult, revision: Revision) {
    let unfit = |value: &mut RawJson| {
        revision < V2025_06_18 || (!revision.is_modern() && !value.is_object())
    };
    if let Some(value) = result.structured_content.take_if(unfit)
        && !result.content.iter().any(|block| block.as_text().is_some())
    {
        result.content.push(Content::text(value.as_str()));
    }
}

fn completion(result: &mut CompleteResult, _: Revision) {
    let completion = &mut result.completion;
    if completion.values.len() > Completion::MAX_VALUES {
        completion
            .total
            .get_or_insert(completion.values.len() as u64);
        completion.has_more = Some(true);
        completion.values.truncate(Completion::MAX_VALUES);
    }
}

fn tasks_extension(capabilities: &mut ServerCapabilities, revision: Revision) {
    if !revision.is_modern() {
        capabilities
            .extensions
            .take_if(|all| all.remove(TASKS_EXTENSION).is_some() && all.is_empty());
    }
}

fn elicitation_id(params: &mut ElicitParams, revision: Revision) {
    params.elicitation_id.take_if(|_| revision != V2025_11_25);
}

/// In 2025-06-18 labels stand beside their values, and only a boolean has a default.
impl Adapt for FormSchema {
    fn adapt(&mut self, revision: Revision) {
        if revision >= V2025_11_25 {
            return;
        }
        for (_, field) in &mut self.properties {
            if let Some(choices) = field.one_of.take() {
                let (values, labels) = choices.into_iter().map(|it| (it.value, it.title)).unzip();
                (field.values, field.enum_names) = (Some(values), Some(labels));
            }
            field
                .default_value
                .take_if(|_| field.kind != FieldKind::Boolean);
        }
    }
}

/// For a block in a tool's result or in a prompt.
impl Adapt for Content {
    fn adapt(&mut self, revision: Revision) {
        match self {
            Self::Text(block) => block.annotations.adapt(revision),
            Self::Image(block) => block.annotations.adapt(revision),
            Self::Resource(block) => block.annotations.adapt(revision),
            Self::Audio(block) if revision >= V2025_03_26 => block.annotations.adapt(revision),
            Self::Audio(block) => {
                let sound = BlobResource::new("audio:inline", std::mem::take(&mut block.data));
                *self = Self::resource(sound.mime_type(&*block.mime_type));
            }
            Self::ResourceLink(link) if revision >= V2025_06_18 => link.adapt(revision),
            // A modern peer keeps blocks that it does not know, so a proxy passes them on.
            Self::Unknown(_) if revision.is_modern() => {}
            _ => *self = as_text(self),
        }
    }
}

/// For the blocks of a message to or from a model.
impl Adapt for Blocks {
    fn adapt(&mut self, revision: Revision) {
        for block in self.iter_mut() {
            match block {
                Content::Text(_) | Content::Image(_) | Content::Unknown(_) => block.adapt(revision),
                Content::Audio(_) if revision >= V2025_03_26 => block.adapt(revision),
                Content::ToolUse(_) | Content::ToolResult(_) if revision >= V2025_11_25 => {}
                _ => *block = as_text(block),
            }
        }
        if let Self::Many(blocks) = self
            && revision < V2025_11_25
        {
            *self = match blocks.as_slice() {
                [only] => only.clone().into(),
                _ => Content::join_text(&blocks.iter().map(as_text).collect::<Vec<_>>()).into(),
            };
        }
    }
}

/// Before 2025-11-25 a message holds one block, so a longer one becomes several.
fn conversation(params: &mut CreateMessageParams, revision: Revision) {
    for mut message in std::mem::take(&mut params.messages) {
        match message.content {
            Blocks::Many(blocks) if revision < V2025_11_25 => {
                let parts = blocks
                    .into_iter()
                    .map(|it| SamplingMessage::new(message.role.clone(), it));
                params.messages.extend(parts);
            }
            content => {
                message.content = content;
                params.messages.push(message);
            }
        }
    }
    params
        .messages
        .iter_mut()
        .for_each(|message| message.content.adapt(revision));
}

/// What a block says, for a peer that cannot take its kind.
fn as_text(block: &Content) -> Content {
    Content::text(match block {
        Content::Text(block) => block.text.clone(),
        Content::Image(ImageContent { mime_type, .. })
        | Content::Audio(AudioContent { mime_type, .. }) => format!("[{mime_type} left out]"),
        Content::ResourceLink(link) => match &link.description {
            Some(description) => format!("[{}]({}): {description}", link.name, link.uri),
            None => format!("[{}]({})", link.name, link.uri),
        },
        Content::Resource(EmbeddedResource { resource, .. }) => match resource.as_text() {
            Some(text) => text.to_owned(),
            None => format!("[{} left out]", resource.uri()),
        },
        _ => json!(block).to_string(),
    })
}
