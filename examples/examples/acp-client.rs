//! Asks an ACP agent one thing about the current directory, which it may read but not change.
//!
//! `cargo run --example acp-client -- 'What is this project?' COMMAND…`

use std::process::Command;

use tieline_acp::workspace::LocalFiles;
use tieline_acp::{Client, Error, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [prompt, program, rest @ ..] = &arguments[..] else {
        return Err(Error::internal("expected PROMPT COMMAND…"));
    };
    let builder = Client::builder().files(LocalFiles::read_only());
    let agent = builder.spawn(Command::new(program).args(rest)).await?;
    let mut session = agent.new_session(std::env::current_dir()?).await?;
    let mut turn = session.prompt(prompt.as_str());
    while let Some(event) = turn.next().await.transpose()? {
        let text = event.text().unwrap_or_default();
        print!(
            "{}",
            text.replace(|c: char| c.is_control() && !c.is_whitespace(), "")
        );
    }
    println!("\n[{}]", turn.await?.as_str().escape_debug());
    agent.close().await;
    Ok(())
}
