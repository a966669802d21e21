//! Tools.

use std::sync::Arc;

use serde_json::Value;
use tieline_jsonrpc::{Error, Result};

use super::shelf::Listed;
use crate::server::function::Callable;
use crate::server::schema::Input;
use crate::server::{Context, Function, IntoOutput, ToolError};

use crate::types::{
    CallToolParams, CallToolResult, ListToolsResult, Object, RawJson, Revision, Tool, ToolUi,
};

const LONGEST_NAME: usize = 128;

/// A tool with more to it than a name and a description. [`Server::mount`](crate::Server::mount) takes it.
///
/// ```
/// # use tieline_mcp::{Server, ToolDef};
/// let now = ToolDef::new("now", "Tells the time", async || "12:00").title("Clock").read_only();
/// let server = Server::new("clock", "1.0.0").mount(now);
/// ```
#[must_use]
pub struct ToolDef {
    pub(in crate::server) tool: Tool,
    pub(in crate::server) function: Callable<CallToolResult>,
    /// Generates the output schema. It and the input schema join `tool` only when that is listed.
    output: fn() -> Option<Arc<Object>>,
    #[cfg(feature = "http-server")]
    scopes: Vec<String>,
    #[cfg(feature = "store")]
    pub(super) task: Option<crate::server::TaskPolicy>,
}

impl ToolDef {
    /// A tool whose schemas follow from the types of `function`.
    pub fn new<F, Shape, Kind>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: F,
    ) -> Self
    where
        F: Function<Shape>,
        F::Output: IntoOutput<CallToolResult, Kind>,
    {
        Self {
            tool: Tool::new(name, Object::new()).description(description),
            function: Callable::new(function),
            output: F::Output::schema,
            #[cfg(feature = "http-server")]
            scopes: Vec::new(),
            #[cfg(feature = "store")]
            task: None,
        }
    }

    /// Sets its name for people.
    pub fn title(self, title: impl Into<String>) -> Self {
        self.describe(|tool| tool.title(title))
    }

    /// Says that it changes nothing, so hosts may run it without asking.
    pub fn read_only(mut self) -> Self {
        self.tool.annotations.get_or_insert_default().read_only_hint = Some(true);
        self
    }

    /// Changes how it is listed: its annotations, icons, output schema or `_meta`.
    pub fn describe(mut self, change: impl FnOnce(Tool) -> Tool) -> Self {
        self.tool = change(self.tool);
        self
    }

    /// Replaces the generated input schema. This one is advertised as it is and enforced whole.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.function.input = Input::written(schema).map(Arc::new);
        self
    }

    /// Has hosts show its results in the [app](crate::ResourceDef::app) at `uri`.
    pub fn app(self, uri: impl Into<String>) -> Self {
        self.describe(|tool| {
            let ui = tool.ui().unwrap_or_else(ToolUi::new).resource_uri(uri);
            tool.with_ui(ui)
        })
    }

    /// Lets only callers with all of these scopes call it over HTTP. Others
    /// get the challenge that asks their user for them.
    #[cfg(feature = "http-server")]
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Runs it as a task, which outlives the request, for clients that have the tasks extension.
    #[cfg(feature = "store")]
    pub fn task(mut self, policy: crate::server::TaskPolicy) -> Self {
        self.task = Some(policy);
        self
    }

    pub(super) fn finish(&mut self) -> Result<(), String> {
        let name = &self.tool.name;
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
        if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return Err(format!("a name is 1 to {LONGEST_NAME} of `A-Za-z0-9_.-`"));
        }
        self.function.input().map(drop)
    }

    /// Whether a call needs nothing but its decoded arguments.
    pub(in crate::server) fn is_plain(&self) -> bool {
        #[cfg(feature = "store")]
        if self.task.is_some() {
            return false;
        }
        #[cfg(feature = "http-server")]
        if !self.scopes.is_empty() {
            return false;
        }
        self.function.input.as_deref().is_ok_and(Input::is_plain)
    }

    pub(in crate::server) async fn call(
        &self,
        params: CallToolParams,
        context: &Context,
    ) -> Result<CallToolResult> {
        let arguments = params.arguments.as_ref().map_or("{}", RawJson::as_str);
        #[cfg(feature = "http-server")]
        if context.0.task.is_none() {
            context.require_scopes(&self.scopes)?;
            context.check_mirrored(
                &self.function.input().map_err(Error::internal)?.mirrored,
                arguments,
            )?;
        }
        let start = match self.function.prepare(arguments) {
            Ok(start) => start,
            Err(fault) => return self.refuse(&fault, context.revision()),
        };
        context.resume().await?;
        #[cfg(feature = "store")]
        if let Some(policy) = self.task {
            policy.apply(context).await?;
        }
        async { start(context)?.await }
            .await
            .or_else(ToolError::recover)
    }

    /// Tells the client what is wrong with the arguments, so that the model gets to read it.
    fn refuse(&self, fault: &str, revision: Revision) -> Result<CallToolResult> {
        let fault = format!("Invalid arguments for `{}`: {fault}", self.tool.name);
        if revision < Revision::V2025_11_25 {
            return Err(Error::new(tieline_jsonrpc::code::INVALID_PARAMS, fault));
        }
        Ok(CallToolResult::from_error(fault))
    }
}

impl Listed for ToolDef {
    type Page = ListToolsResult;

    fn key(&self) -> &str {
        &self.tool.name
    }

    fn describe(&self) -> Tool {
        let mut tool = self.tool.clone();
        tool.input_schema = self
            .function
            .input()
            .map(|it| it.schema.clone())
            .unwrap_or_default();
        tool.output_schema = tool
            .output_schema
            .or_else(|| (self.output)().as_deref().cloned());
        tool
    }
}
