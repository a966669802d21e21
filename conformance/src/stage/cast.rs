//! The servers that a [`Stage`](super::Stage) plays. Each gives a client things to react to.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tieline_a2a::{AgentCard, AgentSkill, Message, Outcome, Push, Task};
use tieline_acp::types::{
    Choice, ConfigOption, Mode, Modes, Offer, Plan, PlanEntry, PlanStatus, Priority, Update,
};
use tieline_acp::{Prompt, StopReason, ToolCall, Turn, async_trait};
use tieline_http::AddressFilter;
use tieline_jsonrpc::{CallOptions, Peer, Result};
use tieline_mcp::Revision;
use tieline_mcp::server::{Context, PromptDef, Rounds};
use tieline_mcp::types::LogLevel;
use tokio::time::sleep;

const NAME: &str = "tieline-stage";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How long `wait` takes: time enough to cancel it.
const WAIT: Duration = Duration::from_secs(20);

/// Sends a request whose answer is judged from the recording.
async fn ask(peer: &Peer, method: &'static str) {
    let options = CallOptions::new().timeout(Some(Duration::from_secs(2)));
    let _: Result<Value> = peer.call_with(method, json!({}), options).await;
}

#[derive(Deserialize, JsonSchema)]
struct Echo {
    #[schemars(extend("x-mcp-header" = "Text"))]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: f64,
    b: f64,
}

#[derive(Deserialize, JsonSchema)]
struct Wait {
    ms: u64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: f64,
}

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

async fn echo(Echo { text }: Echo, context: Context) -> Result<String> {
    if context.revision() < Revision::V2026_07_28 && context.http().is_none() {
        ask(context.rpc().peer(), "ping").await;
    }
    context.progress(1.0, 2.0).await?;
    context.log(LogLevel::Error, "echoing").await?;
    context.progress(2.0, 2.0).await?;
    Ok(text)
}

pub(super) fn mcp() -> tieline_mcp::Server {
    let greet = PromptDef::new("greet", "Greets someone", async |Name { name }| {
        format!("Greet {name}.")
    });
    tieline_mcp::Server::new(NAME, VERSION)
        .page_size(2)
        .tool("echo", "Returns the text, with progress", echo)
        .tool("add", "Adds two numbers", async |Add { a, b }| Sum {
            sum: a + b,
        })
        .tool("confirm", "Asks the user", async |rounds: Rounds| {
            rounds.confirm("sure", "Are you sure?").await
        })
        .tool(
            "wait",
            "Waits, and can be cancelled",
            async |Wait { ms }| {
                sleep(Duration::from_millis(ms)).await;
                "done"
            },
        )
        .prompt("hello", "Says hello", async || "Say hello.")
        .mount(
            greet.complete("name", async |_: tieline_mcp::server::Typed| {
                vec!["Ada".to_owned()]
            }),
        )
        .resource("stage://readme", "readme", async || "A resource.")
        .template("stage://people/{name}", "person", async |Name { name }| {
            name
        })
}

struct Tour;

#[async_trait]
impl tieline_acp::Agent for Tour {
    async fn open(&self, _: &tieline_acp::Session) -> Result<Offer> {
        let modes = Modes::new(
            "ask",
            vec![Mode::new("ask", "Ask"), Mode::new("code", "Code")],
        );
        let sizes = [Choice::new("small", "Small"), Choice::new("large", "Large")];
        Ok(Offer::new()
            .modes(modes)
            .config_options(vec![ConfigOption::select("model", "Model", "small", sizes)]))
    }

    /// `wait` runs until it is cancelled, and `echo …` only answers. Anything else gets the whole tour.
    async fn prompt(&self, prompt: Prompt, turn: Turn) -> Result<StopReason> {
        let text = prompt.text();
        if text == "wait" {
            sleep(WAIT).await;
        } else if !text.starts_with("echo") {
            turn.think("Trying the editor.").await?;
            let step = PlanEntry::new("Try the editor", Priority::High, PlanStatus::InProgress);
            turn.send(Update::Plan(Plan::new(vec![step]))).await?;
            ask(turn.editor().peer(), "_tieline/unknown").await;
            let call = ToolCall::new("look", "Look for a file that is not there");
            turn.send(call.clone()).await?;
            if turn.ask_permission(&call).await?.is_allowed() {
                let _ = turn.read_file("tieline-check-unknown").await;
            }
            turn.send(call.completed().showing("Nothing was changed."))
                .await?;
        }
        turn.say(text).await?;
        Ok(StopReason::EndTurn)
    }
}

pub(super) fn acp() -> tieline_acp::Server {
    tieline_acp::Server::new(NAME, VERSION, Tour)
        .embedded_context()
        .store(tieline_acp::Store::memory())
}

/// `wait` works until it is cancelled, and `ask` wants more input. Anything else is echoed.
pub(super) fn a2a() -> tieline_a2a::Server {
    let card = AgentCard::new(NAME, "Echoes a message", VERSION).skill(AgentSkill::new(
        "echo",
        "Echo",
        "Returns the text",
    ));
    let run = async |message: Message, task: Task| {
        match &*message.text() {
            "ask" => return Ok(Outcome::input_required("What should I echo?")),
            "wait" => sleep(WAIT).await,
            _ => {}
        }
        task.artifact("echo", message.text()).await?;
        Ok(Outcome::Completed)
    };
    tieline_a2a::Server::new(card, run)
        .push(Push::new().address_filter(AddressFilter::public().allow_loopback()))
}
