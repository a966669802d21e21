//! The agent as ACP sees it: sessions, and the one mapping from the core's events to updates.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tieline_acp::types::{
    Diff, Location, Offer, PermissionRequest, SessionInfoUpdate, TerminalId, ToolCallUpdate,
    ToolContent, ToolKind, ToolStatus,
};
use tieline_acp::{Agent, Error, Prompt, Result, Session, StopReason, ToolCall, Turn};
use tokio::sync::OnceCell;
use tracing::Instrument;

use super::core::{Core, Detail, Effect, Event, Frontend, Step, Stop};
use super::tools::{Connections, Projects, Toolbox};
use super::{Model, Settings, commands, context, telemetry};

pub(super) struct Coder {
    settings: Arc<Settings>,
    projects: Arc<Projects>,
}

/// What an open session keeps between turns.
#[derive(Default)]
struct State {
    connections: OnceCell<Connections>,
    /// The tools for which the user has said "always", and whether that was a yes.
    standing: Mutex<HashMap<String, bool>>,
}

impl State {
    async fn connect(
        &self,
        session: &Session,
        settings: &Settings,
        projects: &Projects,
    ) -> &Connections {
        self.connections
            .get_or_init(|| Connections::open(session, settings, projects))
            .await
    }
}

impl Coder {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            projects: Arc::default(),
        }
    }

    async fn answer(&self, prompt: &Prompt, turn: &Turn) -> Result<Stop> {
        let (settings, state) = (
            &self.settings,
            turn.extension::<State>().ok_or_else(Error::cancelled)?,
        );
        let connections = state
            .connect(&turn.session(), settings, &self.projects)
            .await;
        let editor = Editor {
            turn,
            state: &state,
        };
        for problem in connections.take_problems() {
            editor.show(Event::Notice(&problem)).await?;
        }
        let transcript = turn.transcript().await?;
        if transcript.info.title.value().is_none() {
            let title: String = prompt
                .text()
                .lines()
                .take(1)
                .flat_map(str::chars)
                .take(80)
                .collect();
            turn.send(SessionInfoUpdate::new().title(title)).await?;
        }

        let core = Core {
            frontend: &editor,
            tools: &Toolbox { turn, connections },
            hooks: &settings.hooks,
        };
        if let Some(commands) = commands::split(&prompt.text()) {
            for (name, input) in commands {
                commands::run(&core, name, &input).await?;
            }
            return Ok(Stop::Done);
        }
        let Some(model) = &settings.model else {
            let (how, commands) = (Model::HELP, commands::help());
            turn.say(format!("No model is set, so I cannot answer that. {how}\n\nThese work without one:\n\n{commands}")).await?;
            return Ok(Stop::Done);
        };
        let notes = turn.read_file("AGENTS.md").await.ok();
        let messages = context::messages(turn.cwd(), notes.as_deref(), &transcript);
        core.converse(model, messages, settings.max_steps).await
    }
}

#[async_trait]
impl Agent for Coder {
    async fn open(&self, session: &Session) -> Result<Offer> {
        session.attach(State::default());
        let state = session.extension::<State>().ok_or_else(Error::cancelled)?;
        let (session, settings, projects) = (
            session.clone(),
            self.settings.clone(),
            self.projects.clone(),
        );
        // Servers start while the user types.
        tokio::spawn(async move {
            session
                .closing()
                .run_until_cancelled(state.connect(&session, &settings, &projects))
                .await;
        });
        Ok(Offer::new().commands(commands::offer()))
    }

    async fn prompt(&self, prompt: Prompt, turn: Turn) -> Result<StopReason> {
        let span = tracing::info_span!("invoke_agent", gen_ai.conversation.id = turn.id());
        telemetry::join(&span, prompt.meta.as_ref());
        Ok(match self.answer(&prompt, &turn).instrument(span).await? {
            Stop::Done => StopReason::EndTurn,
            Stop::OutOfTokens => StopReason::MaxTokens,
            Stop::OutOfSteps => StopReason::MaxTurnRequests,
            Stop::Refused => StopReason::Refusal,
        })
    }

    async fn close(&self, session: &Session) {
        let state = session.extension::<State>();
        if let Some(connections) = state.as_ref().and_then(|state| state.connections.get()) {
            connections.close().await;
        }
    }
}

struct Editor<'a> {
    turn: &'a Turn,
    state: &'a State,
}

#[async_trait]
impl Frontend for Editor<'_> {
    async fn show(&self, event: Event<'_>) -> Result<()> {
        let turn = self.turn;
        let update = |id: &str, status| ToolCallUpdate::new(id).status(status);
        match event {
            Event::Text(text) => turn.say(text),
            Event::Thought(text) => turn.think(text),
            // Every client shows thoughts, and they stay out of the model's context.
            Event::Notice(text) => turn.think(format!("{text}\n")),
            Event::Proposed(step) => turn.send(tool_call(step)),
            Event::Started(call) => turn.send(update(&call.id, ToolStatus::InProgress)),
            Event::Progress(call, detail) => {
                turn.send(ToolCallUpdate::new(&call.id).showing(detail))
            }
            Event::Ended(step, Ok(text)) => {
                let change = step
                    .preview
                    .clone()
                    .filter(|preview| matches!(preview, Detail::Change { .. }));
                let completed = change.into_iter().fold(
                    update(&step.call.id, ToolStatus::Completed),
                    ToolCallUpdate::showing,
                );
                turn.send(completed.showing(&**text))
            }
            Event::Ended(step, Err(text)) => {
                turn.send(update(&step.call.id, ToolStatus::Failed).showing(&**text))
            }
        }
        .await
    }

    async fn permits(&self, step: &Step) -> Result<bool> {
        let tool = &step.call.name;
        if let Some(&is_allowed) = self.state.standing.lock().get(tool) {
            return Ok(is_allowed);
        }
        let answer = self
            .turn
            .ask_permission(PermissionRequest::from(tool_call(step)).remembering())
            .await?;
        if answer.is_lasting() {
            self.state
                .standing
                .lock()
                .insert(tool.clone(), answer.is_allowed());
        }
        Ok(answer.is_allowed())
    }
}

fn tool_call(
    Step {
        call,
        title,
        effect,
        preview,
    }: &Step,
) -> ToolCall {
    let kind = match effect {
        Effect::Read => ToolKind::Read,
        Effect::Edit => ToolKind::Edit,
        Effect::Execute => ToolKind::Execute,
        Effect::Other => ToolKind::Other,
    };
    let mut shown = ToolCall::new(&call.id, title)
        .name(&call.name)
        .kind(kind)
        .raw_input(call.arguments.clone());
    if let Some(Detail::Change { path, .. }) = preview {
        shown.locations.push(Location::new(path));
    }
    preview.clone().into_iter().fold(shown, ToolCall::showing)
}

impl From<Detail> for ToolContent {
    fn from(detail: Detail) -> Self {
        match detail {
            Detail::Text(text) => text.into(),
            Detail::Change { path, old, new } => old
                .into_iter()
                .fold(Diff::new(path, new), Diff::old_text)
                .into(),
            Detail::Terminal(id) => TerminalId::new(id).into(),
        }
    }
}
