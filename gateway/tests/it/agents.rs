//! An agent of each protocol, which does what its message says.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tieline_a2a::{AgentCard, Message, Outcome, Task};
use tieline_acp::types::{Elicitation, code};
use tieline_acp::{Prompt, StopReason, ToolCall, Turn};
use tieline_gateway::{Acp, Agent, Error, Gateway, Running};
use tieline_mcp::types::{CallToolResult, ElicitResult, FieldKind, FormField, FormSchema};
use tieline_mcp::{Client, ClientBuilder, Revision};
use tokio::sync::Semaphore;

pub(crate) const ERAS: [Revision; 2] = [Revision::LATEST, Revision::LATEST_LEGACY];
pub(crate) const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// Counts the handlers that were cancelled.
#[derive(Clone)]
pub(crate) struct Stops(Arc<Semaphore>);

impl Stops {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub(crate) async fn hang<T>(&self) -> T {
        struct Count(Arc<Semaphore>);
        impl Drop for Count {
            fn drop(&mut self) {
                self.0.add_permits(1);
            }
        }
        let _count = Count(self.0.clone());
        std::future::pending().await
    }

    pub(crate) async fn expect(&self) {
        soon(self.0.acquire()).await.unwrap().forget();
    }
}

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work)
        .await
        .expect("it never happened")
}

pub(crate) fn acp_server(stops: Stops) -> tieline_acp::Server {
    tieline_acp::Server::new("coder", "1", async move |prompt: Prompt, turn: Turn| {
        match &*prompt.text() {
            "edit" => {
                turn.say("Let me edit.").await?;
                let call = ToolCall::new("c1", "Edit a.txt").raw_input(json!({ "line": 7 }));
                turn.send(&call).await?;
                let is_allowed = turn.ask_permission(call.started()).await?.is_allowed();
                turn.say(if is_allowed { "Edited." } else { "Left alone." })
                    .await?;
            }
            "form" => {
                let form =
                    FormSchema::default().required_field("age", FormField::new(FieldKind::Integer));
                let answer = turn.elicit(Elicitation::form("How old?", form)).await?;
                turn.say(json!(answer.content).to_string()).await?;
            }
            "hang" => {
                let (said, ()) = tokio::join!(turn.say("Working"), stops.hang());
                said?;
            }
            "session" => turn.say(turn.id()).await?,
            "owner" => turn.say(turn.editor().owner()).await?,
            "trace" => {
                turn.say(prompt.meta.unwrap()["traceparent"].as_str().unwrap())
                    .await?
            }
            "login" => return Err(Error::new(code::AUTH_REQUIRED, "Log in first")),
            "missing" => return Err(Error::new(code::NOT_FOUND, "No such file")),
            "refuse" => return Ok(StopReason::Refusal),
            text => {
                for word in text.split_inclusive(' ') {
                    turn.say(word).await?;
                }
            }
        }
        Ok(StopReason::EndTurn)
    })
}

pub(crate) async fn acp_agent(stops: &Stops) -> Agent {
    Agent::acp(Acp::in_process(acp_server(stops.clone())))
        .await
        .unwrap()
}

pub(crate) async fn a2a_agent(stops: &Stops) -> (Agent, tieline_a2a::Running) {
    let stops = stops.clone();
    let run = async move |message: Message, task: Task| {
        Ok(match &*message.text() {
            name if task.previous().is_some() => {
                task.artifact("greeting", format!("Hello, {name}")).await?;
                Outcome::Completed
            }
            "ask" => {
                task.artifact("draft", "Thinking").await?;
                Outcome::input_required("Your name?")
            }
            "hang" => {
                task.progress("Working").await?;
                task.cancel_token()
                    .run_until_cancelled(stops.hang::<()>())
                    .await;
                Outcome::Canceled
            }
            "context" => Outcome::reply(task.context_id()),
            "trace" => Outcome::reply(task.http().unwrap().trace_context().unwrap().traceparent),
            "refuse" => Outcome::rejected("Not that"),
            "fail" => Outcome::failed("It broke"),
            text => {
                let mut answer = task.stream("answer");
                for word in text.split_inclusive(' ') {
                    answer.push(word).await?;
                }
                Outcome::Completed
            }
        })
    };
    let server = tieline_a2a::Server::new(AgentCard::new("Travel Desk", "Books trips", "1"), run);
    let running = server.bind("127.0.0.1:0").await.unwrap();
    (
        Agent::a2a(tieline_a2a::Client::connect(running.url()).await.unwrap()),
        running,
    )
}

pub(crate) async fn serve(gateway: Gateway) -> Running {
    gateway.bind("127.0.0.1:0").await.unwrap()
}

/// A client whose user gives `answer` to every form.
pub(crate) fn answering(answer: Value) -> ClientBuilder {
    Client::builder().on_form(async move |_| Ok(serde_json::from_value::<ElicitResult>(answer)?))
}

pub(crate) async fn over_mcp(agent: &Agent, client: ClientBuilder, revision: Revision) -> Client {
    let server = Gateway::new().agent(agent.clone()).mcp_server();
    client
        .revision(revision)
        .over(server.in_process().unwrap())
        .await
        .unwrap()
}

pub(crate) fn message(text: &str) -> Value {
    json!({ "message": text })
}

/// The answer and the conversation of a tool's result.
pub(crate) fn read(result: &CallToolResult) -> (String, String) {
    let value: Value = result.decode().unwrap();
    let text = |name| {
        value[name]
            .as_str()
            .unwrap_or_else(|| panic!("{result:?}"))
            .to_owned()
    };
    (text("answer"), text("conversation"))
}
