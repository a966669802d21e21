//! Everything that the model can use.

mod delegate;
mod files;
mod mcp;
mod shell;

use async_trait::async_trait;
use futures::TryFutureExt;
use parking_lot::Mutex;
use rig_core::completion::ToolDefinition;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use tieline_acp::{Error, Result, Session, Turn};
use tieline_mcp::Budget;
use tieline_mcp::types::{CallToolResult, Tool};

use self::delegate::Agents;
pub(super) use self::mcp::Projects;
use self::mcp::Servers;
use super::Settings;
use super::core::{Action, Call, Effect, Frontend, Tools};

/// What a session's tools keep open.
pub(super) struct Connections {
    servers: Servers,
    agents: Agents,
    budget: Budget,
    problems: Mutex<Vec<String>>,
}

impl Connections {
    /// What cannot be reached is left out, and noted as a problem.
    pub(super) async fn open(session: &Session, settings: &Settings, projects: &Projects) -> Self {
        let ((servers, mut problems), (agents, more)) = tokio::join!(
            Servers::start(session, settings, projects),
            Agents::meet(&settings.agents)
        );
        problems.extend(more);
        Self {
            servers,
            agents,
            budget: Budget::new(settings.result_bytes),
            problems: Mutex::new(problems),
        }
    }

    pub(super) fn take_problems(&self) -> Vec<String> {
        std::mem::take(&mut self.problems.lock())
    }

    pub(super) async fn close(&self) {
        self.agents.settle().await;
    }
}

/// The tools of one turn.
pub(super) struct Toolbox<'a> {
    pub(super) turn: &'a Turn,
    pub(super) connections: &'a Connections,
}

#[async_trait]
impl Tools for Toolbox<'_> {
    fn list(&self) -> Vec<ToolDefinition> {
        let Connections {
            servers, agents, ..
        } = self.connections;
        let mut tools = vec![
            define::<files::Read>("read_file", "Reads a text file"),
            define::<files::Find>(
                "find_files",
                "Lists the project's files, or the lines in them that contain a text",
            ),
            define::<files::Write>("write_file", "Creates or replaces a text file"),
            define::<files::Edit>("edit_file", "Replaces one passage of a file"),
            define::<shell::Run>(
                "run_command",
                "Runs a shell command in the project's folder",
            ),
        ];
        tools.extend(
            agents
                .description()
                .map(|text| define::<delegate::Delegate>("delegate", &text)),
        );
        tools.extend(
            servers
                .tools()
                .into_iter()
                .chain([Budget::tool()])
                .map(from_mcp),
        );
        tools
    }

    async fn prepare<'a>(
        &'a self,
        call: &'a Call,
        frontend: &'a dyn Frontend,
    ) -> Result<Action<'a>> {
        let (
            turn,
            Connections {
                servers,
                agents,
                budget,
                ..
            },
        ) = (self.turn, self.connections);
        let action = match &*call.name {
            "read_file" => files::read(turn, arguments(call)?)?,
            "find_files" => files::find(turn, arguments(call)?)?,
            "write_file" => files::write(turn, arguments(call)?).await?,
            "edit_file" => files::edit(turn, arguments(call)?).await?,
            "run_command" => shell::run(turn, arguments(call)?, call, frontend),
            "delegate" => agents.delegate(arguments(call)?, call, frontend)?,
            Budget::TOOL => {
                let more = budget.call(&call.arguments.clone().into());
                return Ok(action("Read on", Effect::Read, async { mcp::output(more) }));
            }
            _ => servers.prepare(call, frontend).await?,
        };
        let fit = |text: String| budget.fit(CallToolResult::from_text(text)).text();
        let work = action.work.map_ok_or_else(
            move |error| Err(failure(fit(error.message().into()))),
            move |text| Ok(fit(text)),
        );
        Ok(Action {
            work: Box::pin(work),
            ..action
        })
    }
}

fn action<'a>(
    title: impl Into<String>,
    effect: Effect,
    work: impl Future<Output = Result<String>> + Send + 'a,
) -> Action<'a> {
    Action {
        title: title.into(),
        effect,
        preview: None,
        work: Box::pin(work),
    }
}

/// An error for the model to read.
fn failure(message: impl Into<String>) -> Error {
    Error::internal(message.into())
}

fn arguments<T: DeserializeOwned>(call: &Call) -> Result<T> {
    T::deserialize(&call.arguments)
        .map_err(|error| failure(format!("the arguments do not fit: {error}")))
}

fn define<Arguments: JsonSchema>(name: &str, description: &str) -> ToolDefinition {
    let settings = SchemaSettings::default().with(|settings| settings.meta_schema = None);
    let parameters = settings
        .into_generator()
        .into_root_schema_for::<Arguments>()
        .to_value();
    ToolDefinition {
        name: name.into(),
        description: description.into(),
        parameters,
    }
}

fn from_mcp(tool: Tool) -> ToolDefinition {
    ToolDefinition {
        name: tool.name,
        description: tool.description.unwrap_or_default(),
        parameters: tool.input_schema.into(),
    }
}
