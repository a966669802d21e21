//! An agent, served as an MCP tool.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tieline_jsonrpc::code::OVERLOADED;
use tieline_mcp::types::CallToolResult;
use tieline_mcp::{Content, Context, Group, ToolDef};

use super::relay::{Relay, trace};
use crate::agent::{End, Fault, Turn};
use crate::{Agent, Error, Result, new_id};

/// The longest name that every model's API takes.
const MAX_NAME: usize = 64;
/// A turn may think for longer than clients wait without progress.
const HEARTBEAT: Duration = Duration::from_secs(20);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// What to ask or tell the agent.
    message: String,
    /// The conversation to continue, as an earlier result gave it. Leave it out to begin one.
    conversation: Option<String>,
}

impl Agent {
    /// This agent as a tool, named after it, to [mount](tieline_mcp::Server::mount) in an
    /// MCP server. Its answer streams as progress, and its questions are elicitations.
    pub fn tool(&self) -> Group {
        let is_allowed = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
        let words = self
            .card
            .name
            .split(|c| !is_allowed(&c))
            .filter(|word| !word.is_empty());
        let mut name = words.collect::<Vec<_>>().join("_");
        name.truncate(MAX_NAME);
        let name = if name.is_empty() { "agent" } else { &name };

        let skills = self
            .card
            .skills
            .iter()
            .filter(|skill| skill.description != self.card.description);
        let skills: String = skills
            .map(|skill| format!("\n- {}: {}", skill.name, skill.description))
            .collect();
        let description = format!(
            "Sends a message to an agent, and gives its answer. {}{skills}",
            self.card.description
        );
        let (agent, relay) = (self.clone(), Relay::new(Some(HEARTBEAT)));
        let call = async move |arguments: Arguments, context: Context| {
            call(&agent, &relay, arguments, &context).await
        };
        ToolDef::new(name, description, call)
            .title(&self.card.name)
            .into()
    }
}

async fn call(
    agent: &Agent,
    relay: &Relay<End>,
    arguments: Arguments,
    context: &Context,
) -> Result<CallToolResult> {
    // Models write an empty string for what they mean to leave out.
    let given = arguments.conversation.filter(|id| !id.is_empty());
    let must_exist = given.is_some();
    let id = context
        .rounds()
        .once("conversation", async { Ok(given.unwrap_or_else(new_id)) })
        .await?;
    let turn = Turn {
        owner: context
            .caller()
            .map(|caller| caller.owner().to_owned())
            .unwrap_or_default(),
        conversation: format!("mcp:{id}"),
        must_exist,
        content: vec![Content::text(arguments.message)],
        trace: trace(context),
    };
    let (end, mut content) = relay.run(context, || agent.start(turn)).await?;
    let mut next = "To continue";
    let failure = match end {
        End::Done => None,
        End::Cut(reason) => {
            content.push(Content::text(reason));
            None
        }
        End::Waiting { question, .. } => {
            content.extend(question);
            next = "To answer";
            None
        }
        End::Cancelled => Some("The turn was cancelled.".to_owned()),
        End::Failed(Fault::Busy, reason) if content.is_empty() => {
            return Err(Error::new(OVERLOADED, reason));
        }
        End::Failed(_, reason) => Some(reason),
    };
    if let Some(reason) = failure {
        content.push(Content::text(reason));
        return Ok(CallToolResult::new(content).is_error(true));
    }
    let structured = json!({ "answer": Content::join_text(&content), "conversation": id });
    content.push(Content::text(format!(
        "[{next}, call this tool again with \"conversation\": {id:?}.]"
    )));
    Ok(CallToolResult::new(content).structured_content(structured))
}
