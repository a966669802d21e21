//! Functions that a model can call.

use serde::de::DeserializeOwned;
use tieline_jsonrpc::record;
use tieline_jsonrpc::wire::{lenient, lenient_items, null_as_default, present};

use super::{Content, Icon, InputResponses, Object, RawJson};

extensible! {
    /// Describes a tool.
    pub struct Tool {
        /// Its name: 1 to 128 of `A-Za-z0-9_.-`.
        name: String,
        /// The JSON Schema of its arguments, which are an object.
        input_schema: Object,
    }
    optional {
        /// Its name, for people.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// What it does and when to use it, for a model to read.
        description: String,
        /// The JSON Schema of its structured result.
        output_schema: Object,
        /// Hints on how it behaves.
        #[serde(deserialize_with = "lenient")]
        annotations: ToolAnnotations,
        /// Pictures that stand for it.
        #[serde(deserialize_with = "lenient_items::<_, Icon, _>")]
        icons: Vec<Icon>,
    }
}

record! {
    /// Hints on how a tool behaves. They are only as trustworthy as their server.
    pub struct ToolAnnotations {}
    optional {
        /// The tool's name, for people.
        title: String,
        /// It changes nothing. Assumed false.
        read_only_hint: bool,
        /// It may delete or overwrite. Assumed true.
        destructive_hint: bool,
        /// Repeating a call changes nothing more. Assumed false.
        idempotent_hint: bool,
        /// It reaches beyond a closed domain, as a web search does. Assumed true.
        open_world_hint: bool,
    }
}

page! {
    /// A page of a server's tools.
    pub struct ListToolsResult { tools: Tool }
}

params! {
    /// Calls a tool.
    pub struct CallToolParams {
        /// The tool.
        name: String,
    }
    optional {
        /// Its arguments, an object.
        arguments: RawJson,
        /// Answers to the previous round's questions.
        input_responses: InputResponses,
        /// The previous round's state, untouched.
        request_state: String,
    }
}

result! {
    /// What a tool returned.
    pub struct CallToolResult {
        /// The output, for a model to read.
        #[serde(default, deserialize_with = "null_as_default")]
        content: Vec<Content>,
    }
    optional {
        /// The output as data. `null` is a value.
        #[serde(deserialize_with = "present")]
        structured_content: RawJson,
        /// Whether the tool failed. The content then says why.
        is_error: bool,
    }
}

impl CallToolResult {
    /// A result of one block of text.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::new(vec![Content::text(text)])
    }

    /// A structured result, with the same JSON as text for clients that read only text.
    pub fn from_json(value: impl Into<RawJson>) -> Self {
        let value = value.into();
        Self::from_text(value.as_str()).structured_content(value)
    }

    /// A failure that the model should read and may correct.
    pub fn from_error(message: impl Into<String>) -> Self {
        Self::from_text(message).is_error(true)
    }

    /// Whether the tool failed.
    pub fn failed(&self) -> bool {
        self.is_error == Some(true)
    }

    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        Content::join_text(&self.content)
    }

    /// Decodes the structured result. Without one, decodes the text: as a
    /// string if `T` takes one, else as JSON.
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        if let Some(structured) = &self.structured_content {
            return structured.decode();
        }
        let text = self.text();
        T::deserialize(serde::de::value::StrDeserializer::<serde_json::Error>::new(
            &text,
        ))
        .or_else(|_| serde_json::from_str(&text))
    }
}
