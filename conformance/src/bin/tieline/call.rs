//! `tieline call`.

use std::io::{self, IsTerminal};

use serde_json::{Map, Value, json};
use tieline_a2a::types::SendMessageResponse;
use tieline_a2a::{Message, TaskState};
use tieline_acp::types::{PermissionOutcome, PermissionRequest};
use tieline_acp::{StopReason, Update};
use tieline_conformance::{Protocol, printable};
use tieline_jsonrpc::{Error, ErrorKind};

use crate::place::Place;
use crate::{Result, block_on, emit};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tieline call mcp add a=1 b=2 -- my-server
  tieline call mcp https://example.com/mcp add '{\"a\": 1, \"b\": 2}'
  tieline call acp 'Explain this project' -- my-agent
  tieline call a2a https://example.com 'What is the weather?'")]
pub(crate) struct Arguments {
    protocol: Protocol,
    /// The URL, unless there is a command. Then a tool or a method with its arguments, or the text to send
    #[arg(required = true)]
    words: Vec<String>,
    /// MCP: the name is a prompt's
    #[arg(long, conflicts_with = "resource")]
    prompt: bool,
    /// MCP: the name is a resource's URI
    #[arg(long)]
    resource: bool,
    /// ACP: grant every permission, rather than ask at the terminal or refuse
    #[arg(long)]
    approve: bool,
    /// A2A: continue this task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: Place,
}

/// Exits with 1 if the peer reports a failure.
pub(crate) fn run(arguments: Arguments) -> Result<u8> {
    let (url, words) = match arguments.words.split_first() {
        Some((url, words)) if arguments.place.command.is_empty() => (Some(url.as_str()), words),
        _ => (None, &arguments.words[..]),
    };
    let (name, rest) = words
        .split_first()
        .ok_or("give a URL and what to call, or what to call and, after `--`, a command")?;
    let outcome = block_on(async {
        match arguments.protocol {
            Protocol::Mcp => mcp(&arguments, url, name, rest).await,
            Protocol::Acp => acp(&arguments, url, words.join(" ")).await,
            Protocol::A2a => a2a(&arguments, url, words.join(" ")).await,
            Protocol::JsonRpc => {
                let result: Value = arguments
                    .place
                    .peer(url)?
                    .call(name.clone(), values(rest, &Value::Null)?)
                    .await?;
                show(true, &result, "").map(|()| true)
            }
            other => Err(format!("{other} cannot be called from here").into()),
        }
    });
    match outcome {
        Err(error)
            if error
                .downcast_ref::<Error>()
                .is_some_and(|error| error.kind() == ErrorKind::Peer) =>
        {
            note(&format!("tieline: {error}"));
            Ok(1)
        }
        outcome => outcome.map(|has_succeeded| u8::from(!has_succeeded)),
    }
}

fn note(text: &str) {
    eprintln!("{}", printable(text));
}

fn show(as_json: bool, value: &Value, text: &str) -> Result {
    emit(
        None,
        &if as_json {
            format!("{value:#}\n")
        } else {
            format!("{}\n", printable(text.trim_end()))
        },
    )
}

/// One JSON value, or `name=value` pairs. A value is text if the schema says so, or if it is not JSON.
fn values(words: &[String], schema: &Value) -> Result<Value> {
    if let [only] = words
        && only.trim_start().starts_with(['{', '['])
    {
        return only
            .parse()
            .map_err(|error| format!("the arguments are not JSON: {error}").into());
    }
    let pair = |word: &String| {
        let (name, value) = word
            .split_once('=')
            .ok_or("write arguments as name=value, or as one JSON object")?;
        let is_text = schema["properties"][name]["type"] == "string" || schema["type"] == "string";
        Ok((
            name.to_owned(),
            value
                .parse()
                .ok()
                .filter(|_| !is_text)
                .unwrap_or_else(|| json!(value)),
        ))
    };
    Ok(words
        .iter()
        .map(pair)
        .collect::<Result<Map<_, _>>>()?
        .into())
}

/// The text of content blocks, resource contents or parts, with a note in place of anything else.
fn readable(blocks: &Value) -> String {
    let one = |block: &Value| {
        let block = block.get("resource").unwrap_or(block);
        match (block["text"].as_str(), &block["data"]) {
            (Some(text), _) => text.to_owned(),
            (None, data) if block.get("type").is_none() && !data.is_null() => format!("{data:#}"),
            _ => {
                let facts = ["type", "mimeType", "mediaType", "filename", "uri", "url"]
                    .iter()
                    .filter_map(|key| block[key].as_str());
                format!("[{}]", facts.collect::<Vec<_>>().join(" "))
            }
        }
    };
    let blocks = blocks
        .as_array()
        .map_or(std::slice::from_ref(blocks), Vec::as_slice);
    blocks
        .iter()
        .filter(|block| block.is_object())
        .map(one)
        .collect::<Vec<_>>()
        .join("\n")
}

async fn mcp(
    arguments: &Arguments,
    url: Option<&str>,
    name: &str,
    rest: &[String],
) -> Result<bool> {
    let client = arguments.place.mcp(url).await?;
    let (result, text);
    if arguments.resource {
        result = json!(client.read_resource(name).await?);
        text = readable(&result["contents"]);
    } else if arguments.prompt {
        result = json!(
            client
                .get_prompt(name, values(rest, &json!({"type": "string"}))?)
                .await?
        );
        let message = |message: &Value| {
            format!(
                "{}: {}\n",
                message["role"].as_str().unwrap_or_default(),
                readable(&message["content"])
            )
        };
        text = result["messages"]
            .as_array()
            .into_iter()
            .flatten()
            .map(message)
            .collect();
    } else {
        let tools = client.list_tools().await?;
        let tool = json!(tools.iter().find(|tool| tool.name == name));
        let mut call = client.call_tool(name, values(rest, &tool["inputSchema"])?);
        while let Some(event) = call.next().await {
            if let (tieline_mcp::client::Event::Progress(progress), true) =
                (event, io::stderr().is_terminal())
            {
                let total = progress
                    .total
                    .map(|total| format!(" of {total}"))
                    .unwrap_or_default();
                note(&format!(
                    "{}{total} {}",
                    progress.progress,
                    progress.message.unwrap_or_default()
                ));
            }
        }
        result = json!(call.await?);
        text = match readable(&result["content"]) {
            text if text.is_empty() && !result["structuredContent"].is_null() => {
                format!("{:#}", result["structuredContent"])
            }
            text => text,
        };
    }
    client.close().await;
    show(arguments.json, &result, &text).map(|()| result["isError"] != true)
}

async fn decide(request: PermissionRequest, approve: bool) -> PermissionOutcome {
    let asked = json!(request);
    let title = asked["title"]
        .as_str()
        .or(asked["toolCall"]["title"].as_str())
        .unwrap_or("a tool call");
    if approve {
        return request.allow();
    }
    if !io::stdin().is_terminal() {
        note(&format!("Refused: {title} (--approve grants it)"));
        return request.reject();
    }
    note(&format!("Allow: {title}? [y/N]"));
    match tokio::task::spawn_blocking(|| io::stdin().lines().next()).await {
        Ok(Some(Ok(answer))) if answer.trim().eq_ignore_ascii_case("y") => request.allow(),
        _ => request.reject(),
    }
}

/// Streams the answer. With `--json` each update is a line, and the stop reason the last.
async fn acp(arguments: &Arguments, url: Option<&str>, text: String) -> Result<bool> {
    let approve = arguments.approve;
    let builder =
        tieline_acp::Client::builder().on_permission(move |request| decide(request, approve));
    let client = arguments.place.acp(url, builder).await?;
    let mut session = client.new_session(std::env::current_dir()?).await?;
    let mut turn = session.prompt(text);
    while let Some(event) = turn.next().await {
        match event?.update {
            update if arguments.json => emit(None, &format!("{}\n", json!(update)))?,
            Update::AgentChunk(chunk) => emit(None, &printable(&readable(&json!(chunk.content))))?,
            Update::ToolCall(call) => note(&format!("· {}", call.title)),
            _ => {}
        }
    }
    let reason = turn.await?;
    emit(
        None,
        &if arguments.json {
            format!("{}\n", json!({"stopReason": reason}))
        } else {
            "\n".to_owned()
        },
    )?;
    if reason != StopReason::EndTurn && !arguments.json {
        note(&format!("The turn stopped: {}", json!(reason)));
    }
    client.close().await;
    Ok(reason == StopReason::EndTurn)
}

async fn a2a(arguments: &Arguments, url: Option<&str>, text: String) -> Result<bool> {
    let mut message = Message::from(text);
    message.task_id.clone_from(&arguments.task);
    let answer: SendMessageResponse = arguments.place.a2a(url).await?.run(message).await?;
    let shown = json!(answer);
    let artifacts = shown["task"]["artifacts"].as_array().into_iter().flatten();
    let holders = artifacts.chain([&shown["task"]["status"]["message"], &shown["message"]]);
    let texts: Vec<_> = holders
        .map(|holder| readable(&holder["parts"]))
        .filter(|text| !text.is_empty())
        .collect();
    show(arguments.json, &shown, &texts.join("\n"))?;
    let Some(task) = answer.task() else {
        return Ok(true);
    };
    match &task.status.state {
        TaskState::Completed => return Ok(true),
        TaskState::InputRequired | TaskState::AuthRequired => {
            note(&format!("The agent waits. Answer with --task {}", task.id))
        }
        state => note(&format!("The task is {}", json!(state))),
    }
    Ok(matches!(
        task.status.state,
        TaskState::InputRequired | TaskState::AuthRequired
    ))
}
