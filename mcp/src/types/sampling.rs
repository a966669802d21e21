//! A server's use of its client's model.

use std::ops::{Deref, DerefMut};

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tieline_jsonrpc::{open_enum, record};

use super::{Content, Object, Role, Tool};

params! {
    /// Asks the client's model to continue a conversation.
    pub struct CreateMessageParams {
        /// The conversation so far.
        messages: Vec<SamplingMessage>,
        /// The most tokens to produce.
        max_tokens: u32,
    }
    optional {
        /// Instructions for the model, which the client may change.
        system_prompt: String,
        /// Which model would suit.
        model_preferences: ModelPreferences,
        /// Which servers' context to add.
        include_context: IncludeContext,
        /// How random the output should be.
        temperature: f64,
        /// Texts that end the output.
        stop_sequences: Vec<String>,
        /// Settings for the model's provider.
        metadata: Object,
        /// Tools that the model may call.
        tools: Vec<Tool>,
        /// Whether it has to.
        tool_choice: ToolChoice,
    }
}

impl CreateMessageParams {
    /// A conversation of one message from the user.
    pub fn prompt(content: impl Into<Content>, max_tokens: u32) -> Self {
        Self::new(
            [SamplingMessage::new(Role::User, content.into())],
            max_tokens,
        )
    }
}

extensible! {
    /// What the model said.
    pub struct CreateMessageResult {
        /// Who speaks: the assistant.
        role: Role,
        /// What is said.
        content: Blocks,
        /// The model that produced it.
        model: String,
    }
    optional {
        /// Why it stopped, such as `endTurn`, `maxTokens` or `toolUse`.
        stop_reason: String,
    }
}

impl CreateMessageResult {
    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        Content::join_text(self.content.iter())
    }
}

extensible! {
    /// One message to or from a model.
    pub struct SamplingMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        content: Blocks,
    }
}

/// One block or a list of them. Either way it dereferences to a slice.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Blocks {
    /// A single block, which every revision takes.
    One(Box<Content>),
    /// A list, from 2025-11-25 on.
    Many(Vec<Content>),
}

impl Deref for Blocks {
    type Target = [Content];

    fn deref(&self) -> &[Content] {
        match self {
            Self::One(block) => std::slice::from_ref(block),
            Self::Many(blocks) => blocks,
        }
    }
}

impl DerefMut for Blocks {
    fn deref_mut(&mut self) -> &mut [Content] {
        match self {
            Self::One(block) => std::slice::from_mut(block),
            Self::Many(blocks) => blocks,
        }
    }
}

impl<T: Into<Content>> From<T> for Blocks {
    fn from(block: T) -> Self {
        Self::One(Box::new(block.into()))
    }
}

impl From<Vec<Content>> for Blocks {
    fn from(blocks: Vec<Content>) -> Self {
        Self::Many(blocks)
    }
}

impl<'de> Deserialize<'de> for Blocks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            list @ Value::Array(_) => decode(list).map(Self::Many),
            block => decode(block).map(Self::One),
        }
    }
}

/// Decodes a value that had to be seen whole before its type was known.
pub(super) fn decode<T: DeserializeOwned, E: de::Error>(value: impl Into<Value>) -> Result<T, E> {
    serde_json::from_value(value.into()).map_err(E::custom)
}

record! {
    /// What matters in choosing a model. Each priority runs from 0 to 1.
    pub struct ModelPreferences {}
    optional {
        /// Models that would suit, best first.
        hints: Vec<ModelHint>,
        /// How much a low price matters.
        cost_priority: f64,
        /// How much a quick answer matters.
        speed_priority: f64,
        /// How much ability matters.
        intelligence_priority: f64,
    }
}

record! {
    /// Suggests a model.
    pub struct ModelHint {}
    optional {
        /// A part of its name.
        name: String,
    }
}

open_enum! {
    /// Whose context a client adds to a conversation.
    pub enum IncludeContext {
        /// Nobody's.
        None = "none",
        /// That of the server that asks.
        ThisServer = "thisServer",
        /// That of every server.
        AllServers = "allServers",
    }
}

record! {
    /// Steers a model's use of tools.
    pub struct ToolChoice {}
    optional {
        /// Whether it calls one.
        mode: ToolChoiceMode,
    }
}

open_enum! {
    /// Whether a model calls a tool.
    pub enum ToolChoiceMode {
        /// It decides.
        Auto = "auto",
        /// It must.
        Required = "required",
        /// It must not.
        None = "none",
    }
}
