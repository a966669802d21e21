//! An agent that does what its prompt names, for the behaviour suite and for other SDKs' clients.

mod login;
mod tour;

use std::future::pending;

use serde_json::{Value, json};
use tieline_acp::agent::Editor;
use tieline_acp::transcript::Entry;
use tieline_acp::types::{
    Choice, ConfigCategory, ConfigOption, Controls, CurrentMode, Diff, Elicitation, ExitStatus,
    FieldKind, FormField, FormSchema, Mode, Modes, Offer, SlashCommand, SystemPromptCapabilities,
    TerminalCommand, TerminalUpdate, ToolKind, ToolStatus,
};
use tieline_acp::workspace::{LocalFiles, LocalTerminals};
use tieline_acp::{
    Agent, Error, Prompt, Result, Router, Server, Session, StopReason, Store, ToolCall, Turn,
    async_trait,
};

pub use login::Accounts;

/// The fixture agent, with everything declared but logins.
pub fn server(store: Option<Store>) -> Server {
    let whoami = async |_: Value, editor: Editor| json!({"owner": editor.owner()});
    let server = Server::new("acp-fixture-agent", "1.0.0", Fixture)
        .images()
        .embedded_context()
        .additional_directories()
        .system_prompt(SystemPromptCapabilities::new())
        .mcp_servers()
        .files(LocalFiles::new())
        .terminals(LocalTerminals::new())
        .methods(Router::new().method("_fixture/whoami", whoami));
    store.into_iter().fold(server, Server::store)
}

struct Fixture;

#[async_trait]
impl Agent for Fixture {
    async fn open(&self, _: &Session) -> Result<Offer> {
        let modes = [Mode::new("ask", "Ask"), Mode::new("code", "Code")];
        let models = [Choice::new("small", "Small"), Choice::new("large", "Large")];
        let model = ConfigOption::select("model", "Model", "small", models);
        Ok(Offer::new()
            .modes(Modes::new("ask", modes))
            .config_options([
                model.category(ConfigCategory::Model),
                ConfigOption::boolean("fast", "Fast", false),
            ])
            .commands([SlashCommand::new("tour", "Shows every update").hint("nothing")]))
    }

    async fn prompt(&self, prompt: Prompt, turn: Turn) -> Result<StopReason> {
        let text = prompt.text();
        let (command, input) = text.split_once(' ').unwrap_or((&text, ""));
        let answer = match command.trim_start_matches('/') {
            "chunks" => {
                for _ in 0..input.parse::<u64>()? {
                    turn.say("token ").await?;
                }
                return Ok(StopReason::EndTurn);
            }
            "calls" => {
                for number in 0..input.parse::<u64>()? {
                    let call = ToolCall::new(number.to_string(), "Count");
                    turn.send(call.status(ToolStatus::Completed).showing("x".repeat(1000)))
                        .await?;
                }
                return Ok(StopReason::EndTurn);
            }
            "refuse" => return Ok(StopReason::Refusal),
            "fail" => return Err(Error::new(7, "The model is away")),
            "boom" => panic!("the secret is hunter2"),
            "slow" => {
                turn.send(ToolCall::titled("Wait").status(ToolStatus::InProgress))
                    .await?;
                turn.say("waiting").await?;
                pending().await
            }
            "tidy" => {
                turn.finish_on_cancel();
                turn.say("waiting").await?;
                turn.cancel_token().cancelled().await;
                " and tidied".into()
            }
            "edit" => edit(&turn).await?,
            "either" => tokio::select! {
                first = turn.ask_permission(ToolCall::titled("First")) => first?.is_allowed().to_string(),
                second = turn.ask_permission(ToolCall::titled("Second")) => second?.is_allowed().to_string(),
            },
            "read" => told(turn.read_file(input).await),
            "line" => told(turn.read_lines(input, 2, 1).await),
            "write" => {
                let (path, text) = input.split_once(' ').unwrap_or((input, ""));
                told(turn.write_file(path, text).await.map(|()| "written".into()))
            }
            "run" => {
                let call = ToolCall::titled("Run").kind(ToolKind::Execute);
                turn.send(&call).await?;
                let output = turn.run(&call, shell(input)).await?;
                let status = output.exit_status.and_then(|status| status.exit_code);
                format!("{} {status:?}", output.output.trim_end())
            }
            "kill" => {
                let terminal = turn.terminal(shell("exec sleep 300")).await?;
                terminal.kill().await?;
                format!("success: {}", terminal.wait().await?.is_success())
            }
            "form" | "visit" => told(elicit(command, &turn).await),
            "settings" => {
                let offer = turn.offer();
                json!([offer.mode(), offer.value("model"), offer.value("fast")]).to_string()
            }
            "switch" => turn
                .send(CurrentMode::new(input))
                .await
                .map(|()| "switched".into())?,
            "setup" => {
                let instructions = turn.setup().system_prompt.as_ref().map(|it| it.text());
                json!([turn.roots().iter().count(), instructions]).to_string()
            }
            "remember" => turn.save(&input).await.map(|()| "remembered".into())?,
            "recall" => {
                let transcript = turn.transcript().await?;
                let prompts = transcript
                    .entries()
                    .iter()
                    .filter(|it| matches!(it, Entry::User(_)));
                json!([turn.saved::<String>()?, prompts.count()]).to_string()
            }
            "tour" => return tour::show_everything(&turn).await,
            "delegate" => {
                let work = async |helper: Turn| self.prompt(input.into(), helper).await;
                format!("helper: {}", turn.delegate("Helper", work).await?)
            }
            "stoppable" => stoppable(&turn).await?,
            "later" => {
                let session = turn.session();
                let work = async |turn: Turn| turn.say("later").await.map(|()| StopReason::EndTurn);
                tokio::spawn(async move { session.work(work).await });
                "soon".into()
            }
            "extension" => told(turn.editor().call("_fixture/greet", json!({})).await),
            "mcp" => {
                let (tool, arguments) = input.split_once(' ').unwrap_or((input, "{}"));
                let arguments: Value = serde_json::from_str(arguments)?;
                let mut call = turn.mcp_host().await.call_tool(tool, arguments);
                while call.next().await.is_some() {
                    turn.say("progress ").await?;
                }
                told(call.await.map(|result| result.text()))
            }
            _ => text.clone(),
        };
        turn.say(answer).await?;
        Ok(StopReason::EndTurn)
    }
}

fn shell(script: &str) -> TerminalCommand {
    TerminalCommand::new("/bin/sh").arg("-c").arg(script)
}

fn told(outcome: Result<String>) -> String {
    outcome.unwrap_or_else(|error| format!("error: {}", error.message()))
}

async fn edit(turn: &Turn) -> Result<String> {
    let diff = Diff::new(turn.cwd().join("notes.txt"), "new\n").old_text("old\n");
    let call = ToolCall::titled("Edit notes.txt")
        .kind(ToolKind::Edit)
        .showing(diff);
    turn.send(&call).await?;
    let (end, answer) = match turn.ask_permission(&call).await?.is_allowed() {
        true => (call.completed(), "allowed"),
        false => (call.failed(), "denied"),
    };
    turn.send(end).await.map(|()| answer.into())
}

async fn elicit(kind: &str, turn: &Turn) -> Result<String> {
    let form = FormSchema::default().required_field("name", FormField::new(FieldKind::String));
    let question = match kind {
        "form" => Elicitation::form("Who are you?", form),
        _ => Elicitation::visit("Sign in", "https://example.com/sign-in"),
    };
    let answer = turn.elicit(question.clone()).await?;
    if let Some(id) = question.elicitation_id {
        turn.editor().complete_elicitation(id).await?;
    }
    Ok(json!([answer.action, answer.content]).to_string())
}

async fn stoppable(turn: &Turn) -> Result<String> {
    let call = ToolCall::new("job", "Job").capabilities(Controls::cancellable());
    let terminal = TerminalUpdate::new("shell").capabilities(Controls::cancellable());
    turn.send(&call).await?;
    turn.send(terminal).await?;
    turn.say("waiting").await?;
    turn.stop_token("job").cancelled().await;
    turn.send(call.started().status(ToolStatus::Cancelled))
        .await?;
    turn.stop_token("shell").cancelled().await;
    let ended = ExitStatus::new().signal("SIGTERM");
    turn.send(TerminalUpdate::new("shell").exit_status(ended))
        .await?;
    Ok("stopped".into())
}
