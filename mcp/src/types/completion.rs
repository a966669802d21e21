//! Suggestions for an argument that a user is typing.

use std::collections::BTreeMap;

use tieline_jsonrpc::{record, tagged_union};

params! {
    /// Asks for suggestions.
    pub struct CompleteParams {
        /// The prompt or template that the argument belongs to.
        #[serde(rename = "ref")]
        reference: Reference,
        /// The argument, as typed so far.
        argument: CompletionArgument,
    }
    optional {
        /// The arguments that are already filled in.
        context: CompletionContext,
    }
}

tagged_union! {
    /// Something with arguments to complete.
    pub enum Reference by "type" {
        /// A prompt.
        Prompt(PromptReference) = "ref/prompt",
        /// A resource template.
        Resource(TemplateReference) = "ref/resource",
    }
}

impl Reference {
    /// The prompt with this name.
    pub fn prompt(name: impl Into<String>) -> Self {
        Self::Prompt(PromptReference::new(name))
    }

    /// The resource template with this URI template.
    pub fn template(uri_template: impl Into<String>) -> Self {
        Self::Resource(TemplateReference::new(uri_template))
    }
}

record! {
    /// Names a prompt.
    pub struct PromptReference {
        /// Its name, for programs.
        name: String,
    }
    optional {
        /// Its name, for people.
        title: String,
    }
}

record! {
    /// Names a resource template.
    pub struct TemplateReference {
        /// Its URI template.
        uri: String,
    }
}

record! {
    /// An argument that is being typed.
    pub struct CompletionArgument {
        /// Its name.
        name: String,
        /// Its text so far.
        value: String,
    }
}

record! {
    /// What else the user has typed.
    pub struct CompletionContext {}
    optional {
        /// The other arguments, by name.
        arguments: BTreeMap<String, String>,
    }
}

result! {
    /// The answer to a request for suggestions.
    pub struct CompleteResult {
        /// The suggestions.
        completion: Completion,
    }
}

record! {
    /// Suggested values, best first.
    pub struct Completion {
        /// At most [`Completion::MAX_VALUES`] of them.
        values: Vec<String>,
    }
    optional {
        /// How many there are in all.
        total: u64,
        /// Whether some were left out.
        has_more: bool,
    }
}

impl Completion {
    /// The most values that one result may hold.
    pub const MAX_VALUES: usize = 100;
}
