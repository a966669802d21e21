//! The ACP agent.

use tieline_acp::{Content, Prompt, Result, Server, StopReason, Turn};

async fn echo(prompt: Prompt, turn: Turn) -> Result<StopReason> {
    let first = prompt.content.iter().find_map(Content::as_text);
    assert!(first != Some("boom"), "boom");
    match first.and_then(|text| text.trim().parse::<u64>().ok()) {
        Some(chunks) => {
            for _ in 0..chunks {
                turn.say("token ").await?;
            }
        }
        None => turn.say(prompt.text()).await?,
    }
    Ok(StopReason::EndTurn)
}

pub(crate) fn server() -> Server {
    Server::new("echo-service", env!("CARGO_PKG_VERSION"), echo)
        .images()
        .audio()
        .embedded_context()
}
