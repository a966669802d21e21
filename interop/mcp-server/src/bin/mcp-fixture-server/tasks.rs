//! Tools that run as tasks.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tieline_mcp::{Error, Group, Result, Rounds, TaskPolicy, ToolDef, ToolError};
use tokio::time::sleep;

use crate::questions::name;

#[derive(Deserialize, JsonSchema)]
struct Greet {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Compute {
    #[serde(default)]
    seconds: f64,
    #[serde(default)]
    label: String,
}

pub(crate) fn all(reruns: u32) -> Group {
    let task = TaskPolicy::new();
    Group::new()
        .tool("greet", "Greets at once", async |Greet { name }| {
            format!("Hello, {name}!")
        })
        .mount(
            ToolDef::new("slow_compute", "Waits, then answers", compute).task(task.reruns(reruns)),
        )
        .mount(ToolDef::new("failing_job", "Fails as a tool", fail).task(task.required()))
        .mount(ToolDef::new("protocol_error_job", "Fails as a request", break_down).task(task))
        .mount(ToolDef::new("confirm_delete", "Waits for a confirmation", delete).task(task))
        .mount(ToolDef::new("multi_input", "Waits for two answers", two_answers).task(task))
        .mount(
            ToolDef::new(
                "test_tool_with_task",
                "Asks, then becomes a task",
                ask_first,
            )
            .task(task.required().deferred()),
        )
}

async fn compute(Compute { seconds, label }: Compute) -> Result<String> {
    sleep(Duration::try_from_secs_f64(seconds).map_err(Error::invalid_params)?).await;
    Ok(format!("Computed {label}"))
}

async fn fail() -> Result<(), ToolError> {
    sleep(Duration::from_secs(1)).await;
    Err("The job failed".into())
}

async fn break_down() -> Result<()> {
    Err(Error::internal("the job broke down"))
}

async fn delete(rounds: Rounds) -> Result<&'static str> {
    Ok(if rounds.confirm("confirm", "Delete the file?").await? {
        "Deleted"
    } else {
        "Kept"
    })
}

async fn two_answers(rounds: Rounds) -> Result<String> {
    let (first, second) = tokio::try_join!(
        rounds.confirm("first", "Go on?"),
        rounds.confirm("second", "Really?")
    )?;
    Ok(format!("Answers: {first}, {second}"))
}

async fn ask_first(rounds: Rounds) -> Result<String> {
    let name = name(&rounds, "user_name").await?;
    rounds.become_task().await;
    Ok(format!("Hello, {name}!"))
}
