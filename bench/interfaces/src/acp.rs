//! ACP jobs.

use std::time::Duration;

use tieline_acp::{Client, Prompt, Result, Server, StopReason, Turn};

use crate::{Route, Storage, cpu, pipe};

pub(crate) const CHUNK: &str = "token ";

/// Streams as many chunks as its prompt says.
pub(crate) fn server() -> Server {
    Server::new("stream", "1", async |prompt: Prompt, turn: Turn| {
        for _ in 0..prompt.text().parse()? {
            turn.say(CHUNK).await?;
        }
        Ok(StopReason::EndTurn)
    })
}

pub(crate) async fn chunks(
    route: Route,
    history: Option<Storage>,
    count: usize,
) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    let server = match history {
        Some(storage) => server().store(storage.open(&folder).await?),
        None => server(),
    };
    let transport = match route {
        Route::InProcess => server.in_process()?,
        _ => {
            let (ours, theirs) = pipe();
            tokio::spawn(async move { server.serve(theirs).await });
            ours
        }
    };
    let client = Client::over(transport).await?;
    let mut session = client.new_session(folder.path()).await?;
    cpu(async {
        let text = session.prompt(count.to_string()).text().await?;
        assert_eq!(text.len(), count * CHUNK.len());
        Ok(())
    })
    .await
}
