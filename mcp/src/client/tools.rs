//! Listing and calling tools.

use std::any::type_name;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tieline_jsonrpc::{Error, Result, excerpt, json};

use super::call::Options;
use super::output::{Output, Outputs};
use super::request::{Request, not_an_object};
use super::rounds::{is_code, reported};
use super::{Call, Client, Started, Task, lock};
use crate::types::headers::MirroredParam;
use crate::types::{CallToolResult, Outcome, Tool, code, method};

/// What the latest list of tools has taught.
#[derive(Default)]
pub(super) struct Known {
    /// The arguments that each tool repeats in headers. `None` before the first list.
    mirrors: Mutex<Option<HashMap<String, Vec<MirroredParam>>>>,
    outputs: Mutex<Outputs>,
    rejected: Mutex<Vec<Error>>,
    /// Held by the one call that lists the tools for the sake of all.
    learning: futures_util::lock::Mutex<()>,
}

/// A tool's own failure: the [`cause`](Error::cause) of that error of [`Client::call`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolError {
    /// The tool's name.
    pub tool: String,
    /// The whole result.
    pub result: CallToolResult,
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the tool {:?} failed: {}", self.tool, self.result.text())
    }
}

impl std::error::Error for ToolError {}

impl Client {
    /// Every tool, from all pages. One that cannot be used is left out, logged
    /// and kept for [`rejected_tools`](Self::rejected_tools).
    pub fn list_tools(&self) -> Call<Vec<Tool>> {
        self.begin(async |client, options| client.learn_tools(&options).await)
    }

    /// Why each tool that the latest list left out was unusable.
    pub fn rejected_tools(&self) -> Vec<Error> {
        lock(&self.0.tools.rejected).clone()
    }

    /// Calls a tool, and decodes its structured result, or else its text. A
    /// tool that fails gives an error whose cause is a [`ToolError`].
    pub fn call<T>(&self, tool: &str, arguments: impl Serialize) -> Call<T>
    where
        T: DeserializeOwned + 'static,
    {
        let request = tool_call(tool, &arguments);
        self.begin(async |client, options| {
            let mut request = request?;
            let result = client.run_tool(&mut request, &options).await?;
            decode(request.subject.unwrap_or_default(), result)
        })
    }

    /// Calls a tool, and gives its whole result, which may be the tool's own
    /// [failure](CallToolResult::failed). `arguments` is a struct, a map or `()`.
    ///
    /// If the server makes a task of the call, this waits for that task, and
    /// dropping the call cancels it. Once the tools have been listed, a structured
    /// result is [checked](super::ClientBuilder::skip_output_check) against its tool's output schema.
    pub fn call_tool(&self, tool: &str, arguments: impl Serialize) -> Call<CallToolResult> {
        let request = tool_call(tool, &arguments);
        self.begin(async |client, options| client.run_tool(&mut request?, &options).await)
    }

    /// Calls a tool, and does not wait for it if the server makes a task of the call.
    pub fn start_tool(&self, tool: &str, arguments: impl Serialize) -> Call<Started> {
        let request = tool_call(tool, &arguments);
        self.begin(async |client, options| {
            let mut request = request?;
            match client.open_tool(&mut request, &options).await? {
                Outcome::Complete(result) => {
                    client.check_output(&request, &result, &options).await?;
                    Ok(Started::Done(result))
                }
                other => Ok(Started::Task(Task::of(&client, other)?.0)),
            }
        })
    }

    async fn run_tool(&self, request: &mut Request, options: &Options) -> Result<CallToolResult> {
        let result = match self.open_tool(request, options).await? {
            Outcome::Complete(result) => result,
            other => {
                let (task, state) = Task::of(self, other)?;
                Box::pin(task.own(state, options)).await?
            }
        };
        self.check_output(request, &result, options).await?;
        Ok(result)
    }

    async fn open_tool(
        &self,
        request: &mut Request,
        options: &Options,
    ) -> Result<Outcome<CallToolResult>> {
        self.require("tools", |it| it.tools.is_some())?;
        if self.mirrors_arguments() {
            return Box::pin(self.open_mirrored(request, options)).await;
        }
        self.prepare_check(request)?;
        self.rounds(request, options).await
    }

    fn output_of<'a>(&self, request: &'a Request) -> Option<(&'a str, Arc<Output>)> {
        let tool = request.subject.as_deref()?;
        let output = lock(&self.0.tools.outputs).get(tool)?;
        Some((tool, output))
    }

    fn prepare_check(&self, request: &Request) -> Result<()> {
        self.output_of(request)
            .map_or(Ok(()), |(tool, output)| output.prepare(tool))
    }

    async fn check_output(
        &self,
        request: &Request,
        result: &CallToolResult,
        options: &Options,
    ) -> Result<()> {
        let check = || {
            self.output_of(request)
                .map_or(Ok(()), |(tool, output)| output.check(tool, result))
        };
        let Err(fault) = check() else { return Ok(()) };
        // The tool may have changed since it was listed.
        self.clear_cache();
        match Box::pin(self.learn_tools(&options.without_events())).await {
            Ok(_) => check(),
            Err(_) => Err(fault),
        }
    }

    /// A server that finds the headers wrong has not run the tool, whose schema may have changed.
    async fn open_mirrored(
        &self,
        request: &mut Request,
        options: &Options,
    ) -> Result<Outcome<CallToolResult>> {
        let known = &self.0.tools;
        let quiet = options.without_events();
        if lock(&known.mirrors).is_none() {
            let _turn = known.learning.lock().await;
            if lock(&known.mirrors).is_none()
                && let Err(error) = self.learn_tools(&quiet).await
            {
                // A server may let a caller use a tool, and yet not list them.
                if error.kind() != tieline_jsonrpc::ErrorKind::Peer {
                    return Err(error);
                }
                lock(&known.mirrors).get_or_insert_default();
            }
        }
        self.prepare_check(request)?;
        self.mirror(request);
        match self.rounds(request, options).await {
            Err(error) if is_code(&error, code::HEADER_MISMATCH) => {
                self.clear_cache();
                self.learn_tools(&quiet).await?;
                self.mirror(request);
                self.rounds(request, options).await
            }
            outcome => outcome,
        }
    }

    fn mirror(&self, request: &mut Request) {
        let mirrors = lock(&self.0.tools.mirrors);
        let any = mirrors.as_ref().filter(|mirrors| !mirrors.is_empty());
        let params = any.and_then(|mirrors| mirrors.get(request.subject.as_ref()?).cloned());
        drop(mirrors);
        let arguments: Option<Value> = params.as_ref().and_then(|_| request.member("arguments"));
        let header = |param: MirroredParam| {
            let text = param.text(arguments.as_ref()?)?;
            Some((param.header, text))
        };
        request.mirrored = params.into_iter().flatten().filter_map(header).collect();
    }

    fn mirrors_arguments(&self) -> bool {
        self.0.inbox.is_http() && self.revision().is_modern()
    }

    async fn learn_tools(&self, options: &Options) -> Result<Vec<Tool>> {
        self.require("tools", |it| it.tools.is_some())?;
        let listed = self
            .pages::<Tool>(method::LIST_TOOLS.name, None, "tools", options)
            .await?;
        let (mut tools, mut rejected) = listed;
        if self.mirrors_arguments() {
            let mut mirrors = HashMap::new();
            tools.retain(|tool| match MirroredParam::find_all(&tool.input_schema) {
                Ok(params) => {
                    mirrors.extend((!params.is_empty()).then(|| (tool.name.clone(), params)));
                    true
                }
                Err(rule) => {
                    rejected.push(super::lists::rejection("tools", &tool.name, excerpt(&rule)));
                    false
                }
            });
            *lock(&self.0.tools.mirrors) = Some(mirrors);
        }
        if self.0.inbox.settings.checks_output {
            lock(&self.0.tools.outputs).learn(&tools);
        }
        *lock(&self.0.tools.rejected) = rejected;
        Ok(tools)
    }
}

/// `name` comes first, so that a server can decode the arguments in one pass.
fn tool_call(tool: &str, arguments: &impl Serialize) -> Result<Request> {
    let mut members = Vec::with_capacity(128);
    members.extend_from_slice(br#""name":"#);
    json::write_str(&mut members, tool);
    members.extend_from_slice(br#","arguments":"#);
    let start = members.len();
    json::write(&mut members, arguments)?;
    match members.get(start) {
        Some(b'{') => {}
        Some(b'n') => drop(members.splice(start.., *b"{}")),
        _ => return Err(not_an_object("a tool's arguments")),
    }
    members.push(b',');
    let mut request = Request::of_members(method::CALL_TOOL.name.into(), members);
    request.subject = Some(tool.to_owned());
    Ok(request)
}

fn decode<T: DeserializeOwned>(tool: String, mut result: CallToolResult) -> Result<T> {
    /// How servers fit a value that is no object into a legacy revision.
    #[derive(Deserialize)]
    struct Wrapped<T> {
        result: T,
    }

    if result.failed() {
        let failure = ToolError { tool, result };
        let error = Error::new(tieline_jsonrpc::code::INTERNAL_ERROR, failure.to_string());
        return Err(reported(error).with_cause(failure));
    }
    result.decode().or_else(|cause| {
        let structured = result.structured_content.take();
        let wrapped = structured.and_then(|value| value.decode::<Wrapped<T>>().ok());
        wrapped
            .map(|it| it.result)
            .or_else(|| result.decode().ok())
            .ok_or_else(|| {
                let (wanted, cause, text) = (type_name::<T>(), cause.to_string(), result.text());
                Error::protocol(format!(
                    "the result of {tool:?} is no `{wanted}` ({}): {:?}",
                    excerpt(&cause),
                    excerpt(&text)
                ))
            })
    })
}
