//! One turn of the reference agent, frame by frame. It needs no model: the prompt is slash commands.

use std::io::IsTerminal;
use std::path::Path;
use std::process::Command;

use clap::Parser;
use crossterm::style::{Color, Stylize};
use schemars::JsonSchema;
use serde::Deserialize;
use tempfile::TempDir;
use tieline_a2a::{AgentCard, Message, Outcome, Task};
use tieline_acp::types::PermissionRequest;
use tieline_acp::{Client, Direction, Error, Result, Store};
use tieline_examples::agent::Settings;
use tieline_lsp_bridge::{Config, Phase, Workspace};
use tieline_mcp::ServerConfig;

/// A project for each language, of which the first that has a server is used.
const PROJECTS: [&[(&str, &str)]; 4] = [
    &[("main.py", "def greet(): ...\ngreet()\n")],
    &[
        ("main.ts", "export function greet() {}\ngreet();\n"),
        ("tsconfig.json", "{}"),
    ],
    &[
        (
            "main.go",
            "package main\nfunc greet() {}\nfunc main() { greet() }\n",
        ),
        ("go.mod", "module sample\n"),
    ],
    &[
        ("src/main.rs", "fn greet() {}\nfn main() { greet() }\n"),
        (
            "Cargo.toml",
            "[package]\nname = 'sample'\nedition = '2021'\n",
        ),
    ],
];

/// Shows one turn of an agent across ACP, MCP, A2A and LSP, frame by frame
#[derive(Parser)]
struct Arguments {
    /// Shows each frame whole
    #[arg(long)]
    full: bool,
    /// Be the MCP server, as the demonstration's child process
    #[arg(long, hide = true)]
    calculator: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: f64,
    b: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { full, calculator } = Arguments::parse();
    if calculator {
        let server = tieline_mcp::Server::new("calc", "1.0.0").tool(
            "add",
            "Adds two numbers",
            async |Add { a, b }| a + b,
        );
        return server.serve_stdio().await;
    }

    let card = AgentCard::new("counter", "Counts the words of a text", "1.0.0");
    let counter = tieline_a2a::Server::new(card, async |message: Message, task: Task| {
        let words = message.text().split_whitespace().count();
        task.artifact("count", format!("{words} words")).await?;
        Ok(Outcome::Completed)
    });
    let counter = counter
        .tap(show("A2A", Color::Magenta, ["counter", "agent"], full))
        .bind("127.0.0.1:0")
        .await?;

    let calculator = ServerConfig::custom("calc", async move |client| {
        let client = client.tap(show("MCP", Color::Green, ["agent", "calc"], full));
        client
            .spawn(Command::new(std::env::current_exe()?).arg("--calculator"))
            .await
    });
    let agent = Settings {
        mcp_servers: vec![calculator],
        agents: vec![("counter".into(), counter.url().into())],
        language_servers: Config::default().tap(show(
            "LSP",
            Color::Yellow,
            ["agent", "server"],
            full,
        )),
        ..Settings::default()
    };

    let mut prompt = String::from(
        "/call calc__add {\"a\": 2, \"b\": 3}\n/delegate counter One engine under every protocol",
    );
    let project = project().await?;
    if project.is_some() {
        prompt.insert_str(0, "/references greet\n");
    } else {
        println!(
            "No language server is installed, so the LSP step is left out. `pip install ty` adds one.\n"
        );
    }
    let project = project.map_or_else(TempDir::new, Ok)?;

    let editor = Client::builder()
        .tap(show("ACP", Color::Cyan, ["editor", "agent"], full))
        .on_permission(async |request: PermissionRequest| request.allow())
        .over(agent.into_server(Store::memory()).in_process()?)
        .await?;
    let mut session = editor.new_session(project.path()).await?;
    let answer = session.prompt(&*prompt).text().await?;
    session.close().await?;
    println!("\nThe prompt:\n{prompt}\n\nThe answer:\n{answer}");
    Ok(())
}

async fn project() -> Result<Option<TempDir>> {
    for files in PROJECTS {
        let folder = TempDir::new()?;
        for (name, content) in files {
            std::fs::create_dir_all(folder.path().join(Path::new(name).with_file_name("")))?;
            std::fs::write(folder.path().join(name), content)?;
        }
        let servers = Workspace::open(&folder)
            .map_err(Error::internal)?
            .status()
            .await;
        if servers
            .iter()
            .all(|server| !matches!(server.phase, Phase::Missing(_)))
        {
            return Ok(Some(folder));
        }
    }
    Ok(None)
}

/// A tap at `here` that prints each frame on a line.
fn show(
    protocol: &'static str,
    color: Color,
    [here, there]: [&'static str; 2],
    full: bool,
) -> impl Fn(Direction, &str) + Send + Sync + 'static {
    let is_terminal = std::io::stdout().is_terminal();
    let columns = crossterm::terminal::size()
        .ok()
        .filter(|_| is_terminal)
        .map_or(200, |size| usize::from(size.0));
    move |direction, frame| {
        let (from, to) = if direction == Direction::Sent {
            (here, there)
        } else {
            (there, here)
        };
        let label = format!("{protocol} {from:>7} → {to:<7}");
        let mut frame = frame.trim_end().replace(char::is_control, " ");
        if !full {
            frame = abridged(&frame, columns.saturating_sub(24));
        }
        if is_terminal {
            println!("{} {frame}", label.with(color))
        } else {
            println!("{label} {frame}")
        }
    }
}

/// Leaves out what every frame repeats, and what does not fit.
fn abridged(frame: &str, room: usize) -> String {
    let mut frame = frame.replacen(r#""jsonrpc":"2.0","#, "", 1);
    if let Some((before, after)) = frame
        .split_once(r#""sessionId":""#)
        .and_then(|(before, id)| Some((before, id.split_once(r#"","#)?.1)))
    {
        frame = format!("{before}…{after}");
    }
    if frame.chars().count() > room {
        format!("{frame:.room$}…")
    } else {
        frame
    }
}
