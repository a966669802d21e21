//! The tool-calling loop. It knows no protocol: it tells a [`Frontend`] what
//! happens, and has [`Tools`] do the work. Dropping its future cancels all of it.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use rig_core::completion::{CompletionRequest, CompletionResponse, FinishReason, ToolDefinition};
use rig_core::message::{Message, ToolResultContent};
use serde_json::Value;
use tieline_jsonrpc::{Error, Result};
use tracing::{Instrument, info_span};

use super::Model;

/// A request to use a tool.
#[derive(Clone, Debug)]
pub struct Call {
    /// Ours, since some models give every call the same id.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its arguments, not yet checked.
    pub arguments: Value,
}

impl Call {
    pub(super) fn new(name: &str, arguments: Value) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            name: name.into(),
            arguments,
        }
    }
}

/// Runs around each call to the model or a tool.
#[async_trait]
#[allow(unused_variables)]
pub trait Hook: Send + Sync {
    /// May change the request. An error ends the turn.
    async fn before_model(&self, request: &mut CompletionRequest) -> Result<()> {
        Ok(())
    }

    /// Sees the whole response. An error ends the turn before its tools run.
    async fn after_model(&self, response: &CompletionResponse) -> Result<()> {
        Ok(())
    }

    /// May change the call. An error refuses it, and the model is told why.
    async fn before_tool(&self, call: &mut Call) -> Result<()> {
        Ok(())
    }

    /// May change what the model and the user get back.
    async fn after_tool(&self, call: &Call, output: &mut Result<String, String>) {}
}

/// A call that has been checked and described, and has not begun.
pub(super) struct Action<'a> {
    pub(super) title: String,
    pub(super) effect: Effect,
    pub(super) preview: Option<Detail>,
    pub(super) work: BoxFuture<'a, Result<String>>,
}

/// What an action can do. All but reading needs permission.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Read,
    Edit,
    Execute,
    Other,
}

/// Something to show with a call.
#[derive(Clone)]
pub(super) enum Detail {
    Text(String),
    Change {
        path: PathBuf,
        old: Option<String>,
        new: String,
    },
    Terminal(String),
}

/// What happens during a turn.
pub(super) enum Event<'a> {
    Text(&'a str),
    Thought(&'a str),
    /// A word from the program, not from the model.
    Notice(&'a str),
    Proposed(&'a Step),
    Started(&'a Call),
    Progress(&'a Call, Detail),
    Ended(&'a Step, &'a Result<String, String>),
}

/// A call as the user sees it.
pub(super) struct Step {
    pub(super) call: Call,
    pub(super) title: String,
    pub(super) effect: Effect,
    pub(super) preview: Option<Detail>,
}

/// Why a turn ended.
pub(super) enum Stop {
    Done,
    OutOfTokens,
    OutOfSteps,
    Refused,
}

#[async_trait]
pub(super) trait Frontend: Sync {
    async fn show(&self, event: Event<'_>) -> Result<()>;
    async fn permits(&self, step: &Step) -> Result<bool>;
}

#[async_trait]
pub(super) trait Tools: Sync {
    fn list(&self) -> Vec<ToolDefinition>;
    async fn prepare<'a>(
        &'a self,
        call: &'a Call,
        frontend: &'a dyn Frontend,
    ) -> Result<Action<'a>>;
}

pub(super) struct Core<'a> {
    pub(super) frontend: &'a dyn Frontend,
    pub(super) tools: &'a dyn Tools,
    pub(super) hooks: &'a [Arc<dyn Hook>],
}

impl Core<'_> {
    /// Lets the model answer the last of `messages`, using tools until it has no more use for them.
    pub(super) async fn converse(
        &self,
        model: &Model,
        mut messages: Vec<Message>,
        max_steps: usize,
    ) -> Result<Stop> {
        for _ in 0..max_steps {
            let mut request = CompletionRequest::from(messages.clone()).tools(self.tools.list());
            for hook in self.hooks {
                hook.before_model(&mut request).await?;
            }
            let response = model.respond(request, self.frontend).await?;
            for hook in self.hooks {
                hook.after_model(&response).await?;
            }
            match response.finish_reason() {
                Some(FinishReason::Length) => return Ok(Stop::OutOfTokens),
                Some(FinishReason::ContentFilter) => return Ok(Stop::Refused),
                _ => {}
            }
            let mut results = Vec::new();
            for asked in response.tool_calls() {
                let call = Call::new(&asked.function.name, asked.function.arguments.clone());
                let output = self.use_tool(call).await?;
                results.push(asked.result(vec![ToolResultContent::text(for_model(output))]));
            }
            if results.is_empty() {
                return Ok(Stop::Done);
            }
            messages.extend(response.message());
            messages.push(Message::tool_results(results));
        }
        Ok(Stop::OutOfSteps)
    }

    /// The inner error is the tool's, for the model to learn from. The outer one ends the turn.
    pub(super) async fn use_tool(&self, mut call: Call) -> Result<Result<String, String>> {
        let span = info_span!("execute_tool", gen_ai.tool.name = call.name);
        let admitted = self.admit(&mut call).await;
        let prepared = async {
            admitted
                .and(Ok(self.tools.prepare(&call, self.frontend)))?
                .await
        };
        let Action {
            title,
            effect,
            preview,
            work,
        } = prepared
            .instrument(span.clone())
            .await
            .unwrap_or_else(|error| refusal(&call, error));

        let step = Step {
            call: call.clone(),
            title,
            effect,
            preview,
        };
        self.frontend.show(Event::Proposed(&step)).await?;
        let mut output = if effect == Effect::Read || self.frontend.permits(&step).await? {
            self.frontend.show(Event::Started(&call)).await?;
            work.instrument(span)
                .await
                .map_err(|error| error.message().to_owned())
        } else {
            Err("The user did not allow this.".into())
        };
        for hook in self.hooks {
            hook.after_tool(&call, &mut output).await;
        }
        self.frontend.show(Event::Ended(&step, &output)).await?;
        Ok(output)
    }

    async fn admit(&self, call: &mut Call) -> Result<()> {
        for hook in self.hooks {
            hook.before_tool(call).await?;
        }
        Ok(())
    }
}

/// An action that does nothing but fail.
fn refusal<'a>(call: &Call, error: Error) -> Action<'a> {
    Action {
        title: call.name.clone(),
        effect: Effect::Read,
        preview: None,
        work: Box::pin(async { Err(error) }),
    }
}

/// A tool's output as the model gets it. Some APIs refuse an empty text.
pub(super) fn for_model(output: Result<String, String>) -> String {
    match output {
        Ok(text) if text.trim().is_empty() => "(no output)".into(),
        Ok(text) => text,
        Err(error) => format!("Error: {error}"),
    }
}
