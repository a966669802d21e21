//! Prompts.

use tieline_jsonrpc::{Error, Result};

use super::complete::{Completers, Typed};
use super::shelf::Listed;
use crate::server::function::Callable;
use crate::server::{Context, Function, IntoOutput};
use crate::types::{
    Completion, GetPromptParams, GetPromptResult, ListPromptsResult, Prompt, PromptArgument,
};

/// A prompt with more to it than a name and a description. [`Server::mount`](crate::Server::mount) takes it.
#[must_use]
pub struct PromptDef {
    prompt: Prompt,
    pub(in crate::server) function: Callable<GetPromptResult>,
    pub(in crate::server) completers: Completers,
}

impl PromptDef {
    /// A prompt whose arguments are the fields of `function`'s struct. They
    /// travel as text, and are parsed into the types of those fields.
    pub fn new<F, Shape, Kind>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: F,
    ) -> Self
    where
        F: Function<Shape>,
        F::Output: IntoOutput<GetPromptResult, Kind>,
    {
        Self {
            prompt: Prompt::new(name).description(description),
            function: Callable::new(function),
            completers: Completers::default(),
        }
    }

    /// Changes how it is listed: its title, icons or `_meta`.
    pub fn describe(mut self, change: impl FnOnce(Prompt) -> Prompt) -> Self {
        self.prompt = change(self.prompt);
        self
    }

    /// Suggests values for `argument` while the user types it.
    pub fn complete<F, Shape, Kind>(mut self, argument: impl Into<String>, function: F) -> Self
    where
        F: Function<Shape, Arguments = Typed>,
        F::Output: IntoOutput<Completion, Kind>,
    {
        self.completers
            .add(argument.into(), Callable::new(function));
        self
    }

    pub(super) fn finish(&mut self) -> Result<(), String> {
        let input = self.function.input()?;
        let arguments = input.fields().into_iter().map(|(name, schema, required)| {
            let mut argument = PromptArgument::new(name).required(required);
            argument.title = schema["title"].as_str().map(String::from);
            argument.description = schema["description"].as_str().map(String::from);
            argument
        });
        self.prompt
            .arguments
            .get_or_insert_with(|| arguments.collect());
        self.completers.check(input)
    }

    pub(in crate::server) async fn get(
        &self,
        params: GetPromptParams,
        context: &Context,
    ) -> Result<GetPromptResult> {
        // Hosts send a field that the user left blank as an empty string.
        let is_required = |name: &str| {
            let mut arguments = self.prompt.arguments.iter().flatten();
            arguments.any(|it| it.name == name && it.required == Some(true))
        };
        let given = params.arguments.into_iter().flatten();
        let given = given.filter(|(name, text)| !text.is_empty() || is_required(name));
        let start = self
            .function
            .prepare_texts(given)
            .map_err(Error::invalid_params)?;
        context.resume().await?;
        start(context)?.await
    }
}

impl Listed for PromptDef {
    type Page = ListPromptsResult;

    fn key(&self) -> &str {
        &self.prompt.name
    }

    fn describe(&self) -> Prompt {
        self.prompt.clone()
    }
}
