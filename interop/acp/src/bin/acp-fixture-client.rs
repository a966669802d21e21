//! Sends prompts to any agent, and prints one line of JSON for each thing that came of it.

use std::process::Command;

use clap::Parser;
use serde_json::{Value, json};
use tieline_acp::transcript::Entry;
use tieline_acp::types::{ElicitResult, Object};
use tieline_acp::workspace::{LocalFiles, LocalTerminals};
use tieline_acp::{Client, Direction, Result, Transcript, Version};

#[derive(Parser)]
struct Arguments {
    /// The highest version to ask for.
    #[arg(long, default_value_t = 1)]
    max_version: u16,
    /// A message to send. `slow` is cancelled at its first words.
    #[arg(long)]
    prompt: Vec<String>,
    /// Closes the session in the end, and loads it again.
    #[arg(long)]
    replay: bool,
    /// Prints every frame to standard error.
    #[arg(long)]
    trace: bool,
    /// A `ws:` URL, or the agent's command.
    #[arg(required = true, trailing_var_arg = true)]
    agent: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let name = Object::from_iter([("name".into(), "Ada".into())]);
    let mut builder = Client::builder()
        .max_version(Version(arguments.max_version))
        .on_permission(async |request| request.allow())
        .on_form(async |_| ElicitResult::accept(name))
        .files(LocalFiles::new())
        .terminals(LocalTerminals::new());
    if arguments.trace {
        builder = builder.tap(|way: Direction, frame: &str| eprintln!("{way:?} {frame}"));
    }
    let (program, rest) = (&arguments.agent[0], &arguments.agent[1..]);
    let client = match program.starts_with("ws:") {
        true => builder.connect(program).await?,
        false => builder.spawn(Command::new(program).args(rest)).await?,
    };

    let cwd = std::env::current_dir()?;
    let mut session = client.new_session(&cwd).await?;
    println!(
        "{}",
        json!({"opened": client.version(), "mode": session.offer().mode()})
    );
    for prompt in &arguments.prompt {
        let (mut turn, mut transcript) = (session.prompt(prompt.as_str()), Transcript::new());
        while let Some(event) = turn.next().await.transpose()? {
            if prompt == "slow" && event.text().is_some() {
                turn.cancel();
            }
            transcript.apply(event);
        }
        println!(
            "{}",
            json!({"ended": turn.await?, "entries": entries(&transcript)})
        );
    }
    if arguments.replay {
        let (id, mut transcript) = (session.id().to_owned(), Transcript::new());
        session.close().await?;
        client
            .load_session(id, &cwd)
            .record(&mut transcript)
            .await?;
        println!("{}", json!({"replayed": entries(&transcript)}));
    }
    client.close().await;
    Ok(())
}

fn entries(transcript: &Transcript) -> Value {
    let shown = transcript.entries().iter().filter_map(|entry| match entry {
        Entry::User(message) => Some(format!("user: {}", message.text())),
        Entry::Agent(message) => Some(format!("agent: {}", message.text())),
        Entry::ToolCall(call) => Some(format!("tool: {}", call.status)),
        _ => None,
    });
    shown.collect()
}
