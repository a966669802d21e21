//! Slash commands: the user calls the tools, with no model in between.

use serde_json::{Value, json};
use tieline_acp::Result;
use tieline_acp::types::SlashCommand;

use super::core::{Call, Core, Event};

/// Name, input and description.
const COMMANDS: [(&str, &str, &str); 5] = [
    ("tools", "", "Lists the tools"),
    ("call", "TOOL [JSON]", "Calls a tool"),
    ("references", "SYMBOL [FILE]", "Finds the uses of a symbol"),
    (
        "diagnostics",
        "[FILE]",
        "Lists the problems in a file or in the project",
    ),
    ("delegate", "AGENT MESSAGE", "Hands work to an A2A agent"),
];

/// The name and input of each command, if the prompt begins with one. Each begins a line.
pub(super) fn split(prompt: &str) -> Option<Vec<(&str, String)>> {
    let mut commands: Vec<(&str, String)> = Vec::new();
    for line in prompt.trim().lines() {
        let (word, input) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match word
            .strip_prefix('/')
            .filter(|name| COMMANDS.iter().any(|command| command.0 == *name))
        {
            Some(name) => commands.push((name, input.into())),
            None => commands.last_mut()?.1.extend(["\n", line]),
        }
    }
    (!commands.is_empty()).then_some(commands)
}

pub(super) fn offer() -> Vec<SlashCommand> {
    let offer = |(name, input, description): (&str, &str, &str)| match input {
        "" => SlashCommand::new(name, description),
        input => SlashCommand::new(name, description).hint(input),
    };
    COMMANDS.map(offer).into()
}

pub(super) fn help() -> String {
    let line = |(name, input, description)| {
        format!("- `{}`: {description}", format!("/{name} {input}").trim())
    };
    COMMANDS.map(line).join("\n")
}

pub(super) async fn run(core: &Core<'_>, name: &str, input: &str) -> Result<()> {
    let answer = match parse(name, input.trim()) {
        _ if name == "tools" => {
            let line = |tool: rig_core::completion::ToolDefinition| {
                format!(
                    "- `{}`: {}",
                    tool.name,
                    tool.description.lines().next().unwrap_or_default()
                )
            };
            core.tools
                .list()
                .into_iter()
                .map(line)
                .collect::<Vec<_>>()
                .join("\n")
        }
        Ok(call) => super::core::for_model(core.use_tool(call).await?),
        Err(mistake) => format!("{mistake}. The commands are:\n\n{}", help()),
    };
    core.frontend
        .show(Event::Text(&format!("{}\n", answer.trim_end())))
        .await
}

fn parse(name: &str, input: &str) -> Result<Call, String> {
    let (first, rest) = input.split_once(char::is_whitespace).unwrap_or((input, ""));
    Ok(match (name, first, rest.trim()) {
        ("diagnostics", ..) => Call::new("code__diagnostics", json!({ "file": input })),
        (_, "", _) | ("delegate", _, "") => return Err(format!("`/{name}` needs more input")),
        ("references", symbol, file) => Call::new(
            "code__references",
            json!({ "symbol": symbol, "file": file }),
        ),
        ("delegate", agent, message) => {
            Call::new("delegate", json!({ "agent": agent, "message": message }))
        }
        (_, tool, "") => Call::new(tool, json!({})),
        (_, tool, arguments) => {
            let arguments = serde_json::from_str(arguments)
                .map_err(|error| format!("The arguments are not a JSON object: {error}"))?;
            Call::new(tool, Value::Object(arguments))
        }
    })
}
