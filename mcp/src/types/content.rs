//! The content model that MCP, ACP and A2A share.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::PAD_INDIFFERENT;
use serde::{Deserialize, Deserializer, Serialize, de};
use tieline_jsonrpc::wire::{lenient, lenient_items, present};
use tieline_jsonrpc::{open_enum, tagged_union};

use super::{Object, RawJson, Resource};

tagged_union! {
    /// One piece of a message, a tool's result or a prompt.
    pub enum Content by "type" {
        /// Text, which may be Markdown.
        Text(TextContent) = "text",
        /// A picture.
        Image(ImageContent) = "image",
        /// A sound.
        Audio(AudioContent) = "audio",
        /// A pointer to a resource that the receiver may read.
        ResourceLink(Resource) = "resource_link",
        /// A resource with its contents.
        Resource(EmbeddedResource) = "resource",
        /// A model's call of a tool. Only in MCP sampling.
        ToolUse(ToolUse) = "tool_use",
        /// What such a call returned. Only in MCP sampling.
        ToolResult(ToolUseResult) = "tool_result",
        /// A skill that the user invokes. Only in ACP prompts.
        Skill(SkillReference) = "skill",
    }
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(TextContent::new(text))
    }

    /// A picture, from its bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Image(ImageContent::new(base64().encode(bytes), mime_type))
    }

    /// A sound, from its bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Audio(AudioContent::new(base64().encode(bytes), mime_type))
    }

    /// A pointer to a resource.
    pub fn link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self::ResourceLink(Resource::new(uri, name))
    }

    /// A resource with its contents.
    pub fn resource(contents: impl Into<ResourceContents>) -> Self {
        Self::Resource(EmbeddedResource::new(contents))
    }

    /// The text, if this is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }

    /// The text blocks among `blocks`, joined by line breaks.
    pub fn join_text<'a>(blocks: impl IntoIterator<Item = &'a Self>) -> String {
        let texts: Vec<_> = blocks.into_iter().filter_map(Self::as_text).collect();
        texts.join("\n")
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&String> for Content {
    fn from(text: &String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

macro_rules! variant_from {
    ($enum:ident { $($variant:ident($body:ty)),* }) => {$(
        impl From<$body> for $enum {
            fn from(body: $body) -> Self {
                Self::$variant(body)
            }
        }
    )*};
}

variant_from!(Content {
    Text(TextContent), Image(ImageContent), Audio(AudioContent), ResourceLink(Resource),
    Resource(EmbeddedResource), ToolUse(ToolUse), ToolResult(ToolUseResult), Skill(SkillReference)
});
variant_from!(ResourceContents { Text(TextResource), Blob(BlobResource) });

open_enum! {
    /// A side of a conversation.
    pub enum Role {
        /// The person.
        User = "user",
        /// The model.
        Assistant = "assistant",
    }
}

extensible! {
    /// Hints on how to use or show something.
    pub struct Annotations {}
    optional {
        /// Who it is meant for.
        #[serde(deserialize_with = "lenient_items::<_, Role, _>")]
        audience: Vec<Role>,
        /// How much it matters, from 0 to 1.
        #[serde(deserialize_with = "lenient")]
        priority: f64,
        /// When it last changed, in ISO 8601.
        #[serde(deserialize_with = "lenient")]
        last_modified: String,
    }
}

extensible! {
    /// A small picture that stands for something in a user interface.
    pub struct Icon {
        /// An `https:` or `data:` URI.
        src: String,
    }
    optional {
        /// The picture's media type.
        #[serde(deserialize_with = "lenient")]
        mime_type: String,
        /// The sizes it suits, such as `48x48` or `any`.
        #[serde(deserialize_with = "lenient_items::<_, String, _>")]
        sizes: Vec<String>,
        /// The background it suits.
        #[serde(deserialize_with = "lenient")]
        theme: IconTheme,
    }
}

open_enum! {
    /// The background that an icon is drawn for.
    pub enum IconTheme {
        /// A light one.
        Light = "light",
        /// A dark one.
        Dark = "dark",
    }
}

extensible! {
    /// A block of text.
    pub struct TextContent {
        /// The text.
        text: String,
    }
    optional {
        /// Hints on its use.
        #[serde(deserialize_with = "lenient")]
        annotations: Annotations,
    }
}

extensible! {
    /// A picture.
    pub struct ImageContent {
        /// Its bytes, in base64.
        data: String,
        /// Its media type.
        mime_type: String,
    }
    optional {
        /// Where it came from. Only ACP sends this.
        #[serde(deserialize_with = "lenient")]
        uri: String,
        /// Hints on its use.
        #[serde(deserialize_with = "lenient")]
        annotations: Annotations,
    }
}

extensible! {
    /// A sound.
    pub struct AudioContent {
        /// Its bytes, in base64.
        data: String,
        /// Its media type.
        mime_type: String,
    }
    optional {
        /// Hints on its use.
        #[serde(deserialize_with = "lenient")]
        annotations: Annotations,
    }
}

extensible! {
    /// A resource inside a message.
    pub struct EmbeddedResource {
        /// Its address and contents.
        resource: ResourceContents,
    }
    optional {
        /// Hints on its use.
        #[serde(deserialize_with = "lenient")]
        annotations: Annotations,
    }
}

extensible! {
    /// A model's call of a tool.
    pub struct ToolUse {
        /// Ties the call to its result.
        id: String,
        /// The tool.
        name: String,
        /// Its arguments.
        input: Object,
    }
}

extensible! {
    /// What a model's call of a tool returned.
    pub struct ToolUseResult {
        /// The id of the call.
        tool_use_id: String,
        /// The output, for the model to read.
        content: Vec<Content>,
    }
    optional {
        /// The output as data.
        #[serde(deserialize_with = "present")]
        structured_content: RawJson,
        /// Whether the call failed.
        is_error: bool,
    }
}

extensible! {
    /// Names a skill.
    pub struct SkillReference {
        /// The skill's name.
        name: String,
    }
}

/// What a resource holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ResourceContents {
    /// Text.
    Text(TextResource),
    /// Bytes.
    Blob(BlobResource),
}

extensible! {
    /// A resource that holds text.
    pub struct TextResource {
        /// Its address.
        uri: String,
        /// The text.
        text: String,
    }
    optional {
        /// Its media type.
        #[serde(deserialize_with = "lenient")]
        mime_type: String,
    }
}

extensible! {
    /// A resource that holds bytes.
    pub struct BlobResource {
        /// Its address.
        uri: String,
        /// The bytes, in base64.
        blob: String,
    }
    optional {
        /// Its media type.
        #[serde(deserialize_with = "lenient")]
        mime_type: String,
    }
}

impl BlobResource {
    /// A resource that holds `bytes`.
    pub fn from_bytes(uri: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self::new(uri, base64().encode(bytes))
    }
}

impl ResourceContents {
    /// The resource's address.
    pub fn uri(&self) -> &str {
        match self {
            Self::Text(TextResource { uri, .. }) | Self::Blob(BlobResource { uri, .. }) => uri,
        }
    }

    /// The resource's media type.
    pub fn mime_type(&self) -> Option<&str> {
        match self {
            Self::Text(TextResource { mime_type, .. })
            | Self::Blob(BlobResource { mime_type, .. }) => mime_type.as_deref(),
        }
    }

    /// The text, if the resource holds text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(resource) => Some(&resource.text),
            Self::Blob(_) => None,
        }
    }

    /// The text in UTF-8, or the decoded bytes. `None` if a blob is not base64.
    pub fn bytes(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Text(resource) => Some(resource.text.as_bytes().into()),
            Self::Blob(resource) => base64().decode(&resource.blob).ok().map(Cow::Owned),
        }
    }
}

impl<'de> Deserialize<'de> for ResourceContents {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        struct Either {
            uri: String,
            text: Option<String>,
            blob: Option<String>,
            #[serde(default, deserialize_with = "lenient")]
            mime_type: Option<String>,
            #[serde(default, rename = "_meta", deserialize_with = "lenient")]
            meta: Option<Object>,
            #[serde(flatten)]
            extra: Object,
        }

        let Either {
            uri,
            text,
            blob,
            mime_type,
            meta,
            mut extra,
        } = Either::deserialize(deserializer)?;
        match (text, blob) {
            (Some(text), blob) => {
                extra.extend(blob.map(|blob| ("blob".to_owned(), blob.into())));
                Ok(Self::Text(TextResource {
                    uri,
                    text,
                    mime_type,
                    meta,
                    extra,
                }))
            }
            (None, Some(blob)) => Ok(Self::Blob(BlobResource {
                uri,
                blob,
                mime_type,
                meta,
                extra,
            })),
            (None, None) => Err(de::Error::custom("a resource needs `text` or `blob`")),
        }
    }
}

/// Writes padding, and reads with or without it.
fn base64() -> impl Engine {
    cfg_select! {
        any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")) => {
            base64::engine::Simd::standard(PAD_INDIFFERENT)
        }
        _ => base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, PAD_INDIFFERENT),
    }
}
