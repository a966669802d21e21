//! What the fixture does. The official suite chooses by the start of a message's id;
//! everyone else by its text:
//!
//! | Text | Effect |
//! |---|---|
//! | `chunks N [MS]` | one artifact of the N chunks `0 `, `1 `, …, MS apart |
//! | `sleep MS` | works that long |
//! | `ask` | stops in input-required |
//! | `reply` | answers directly |
//! | `boom` | panics |
//! | anything else | one artifact with the message's parts |

use std::time::Duration;

use serde_json::json;
use tieline_a2a::intents::Intents;
use tieline_a2a::types::Artifact;
use tieline_a2a::{Message, Outcome, Part, Result, Task};
use tokio::time::sleep;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    a: i32,
    b: i32,
}

pub(crate) fn new() -> Intents {
    let add = async |Add { a, b }, _: Task| Ok(i64::from(a) + i64::from(b));
    let add_all = async |all: Vec<f64>, _: Task| Ok(all.iter().sum::<f64>());
    Intents::new()
        .intent("add", "1.0.0", "Adds two numbers", add)
        .intent("add", "1.2.0", "Adds two numbers", add)
        .intent("add", "2.0.0", "Adds numbers", add_all)
        .otherwise(run)
}

async fn run(message: Message, task: Task) -> Result<Outcome> {
    let is = |prefix| message.message_id.starts_with(prefix);
    let file = |part: Part| part.filename("output.txt").media_type("text/plain");
    let result: Part = match () {
        () if is("tck-complete-task") => return Ok(Outcome::completed_with("Hello from TCK")),
        () if is("tck-input-required") => return Ok(Outcome::input_required("Please go on")),
        () if is("tck-reject-task") => return Ok(Outcome::rejected("rejected")),
        () if is("tck-message-response") => return Ok(Outcome::reply("Direct message response")),
        () if is("tck-stream-002") => return Ok(Outcome::Completed),
        () if is("test-resubscribe-message-id") => return work(&task, 4000).await,
        () if is("tck-stream-artifact-chunked") => {
            let mut artifact = task.stream("result");
            artifact.push("chunk-1 ").await?;
            artifact.finish("chunk-2").await?;
            return Ok(Outcome::Completed);
        }
        () if is("tck-artifact-text") => "Generated text content".into(),
        () if is("tck-artifact-file-url") => file(Part::url("https://example.com/output.txt")),
        () if is("tck-artifact-file") || is("tck-stream-artifact-file") => {
            file(Part::raw("file content", ""))
        }
        () if is("tck-artifact-data") => json!({ "key": "value", "count": 42 }).into(),
        () if is("tck-stream-001") => "Stream hello from TCK".into(),
        () if is("tck-stream-003") => "Stream task lifecycle".into(),
        () if is("tck-stream-ordering-001") => "Ordered output".into(),
        () if is("tck-stream-artifact-text") => "Streamed text content".into(),
        () => return obey(message, task).await,
    };
    task.progress("working").await?;
    task.artifact("result", result).await?;
    Ok(Outcome::Completed)
}

async fn obey(message: Message, task: Task) -> Result<Outcome> {
    let text = message.text();
    let mut words = text.split_whitespace();
    let command = words.next().unwrap_or_default();
    let numbers: Vec<u64> = words.map_while(|word| word.parse().ok()).collect();
    match (command, &numbers[..]) {
        ("chunks", &[count]) => chunks(&task, count, 0).await,
        ("chunks", &[count, pause]) => chunks(&task, count, pause).await,
        ("sleep", &[millis]) => work(&task, millis).await,
        _ if text == "ask" => Ok(Outcome::input_required("What is your answer?")),
        _ if text == "reply" => Ok(Outcome::reply("a direct answer")),
        _ if text == "boom" => panic!("asked to"),
        _ => task
            .artifact("echo", message.parts)
            .await
            .map(|()| Outcome::Completed),
    }
}

async fn work(task: &Task, millis: u64) -> Result<Outcome> {
    task.progress("working").await?;
    task.cancel_token()
        .run_until_cancelled(sleep(Duration::from_millis(millis)))
        .await;
    Ok(Outcome::Completed)
}

/// A rerun goes on after the chunks that are stored.
async fn chunks(task: &Task, count: u64, pause: u64) -> Result<Outcome> {
    let earlier = task
        .previous()
        .filter(|_| task.reruns() > 0)
        .into_iter()
        .flat_map(|it| &it.artifacts);
    let stored: usize = earlier
        .filter(|it| it.artifact_id == "chunks")
        .map(|it| it.parts.len())
        .sum();
    for index in stored as u64..count {
        if pause > 0 {
            sleep(Duration::from_millis(pause)).await;
        }
        let chunk = Artifact::new("chunks", [Part::text(format!("{index} "))]);
        task.send_artifact(chunk, index > 0, index + 1 == count)
            .await?;
    }
    Ok(Outcome::Completed)
}
