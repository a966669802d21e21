//! Message templates that a user can pick.

use std::collections::BTreeMap;

use tieline_jsonrpc::record;
use tieline_jsonrpc::wire::{lenient, lenient_items};

use super::{Content, Icon, InputResponses, Role};

extensible! {
    /// Describes a prompt.
    pub struct Prompt {
        /// Its name, for programs.
        name: String,
    }
    optional {
        /// Its name, for people.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// What it is for.
        description: String,
        /// What it can be filled in with.
        arguments: Vec<PromptArgument>,
        /// Pictures that stand for it.
        #[serde(deserialize_with = "lenient_items::<_, Icon, _>")]
        icons: Vec<Icon>,
    }
}

record! {
    /// Describes an argument of a prompt. Its value is a string.
    pub struct PromptArgument {
        /// Its name, for programs.
        name: String,
    }
    optional {
        /// Its name, for people.
        title: String,
        /// What it means.
        description: String,
        /// Whether it must be given.
        required: bool,
    }
}

page! {
    /// A page of a server's prompts.
    pub struct ListPromptsResult { prompts: Prompt }
}

params! {
    /// Fills in a prompt.
    pub struct GetPromptParams {
        /// The prompt.
        name: String,
    }
    optional {
        /// Its arguments, by name.
        arguments: BTreeMap<String, String>,
        /// Answers to the previous round's questions.
        input_responses: InputResponses,
        /// The previous round's state, untouched.
        request_state: String,
    }
}

result! {
    /// A prompt, filled in.
    pub struct GetPromptResult {
        /// The conversation to start from.
        #[serde(default)]
        messages: Vec<PromptMessage>,
    }
    optional {
        /// What the prompt is for.
        description: String,
    }
}

record! {
    /// One message of a prompt.
    pub struct PromptMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        content: Content,
    }
}

impl PromptMessage {
    /// A message from the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::new(Role::User, content)
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::new(Role::Assistant, content)
    }
}
