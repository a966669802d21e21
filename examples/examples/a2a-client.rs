//! Sends a message to an A2A agent, prints what it gives, and answers its questions.
//!
//! Usage: `a2a-client URL TEXT`

use tieline_a2a::types::StreamResponse;
use tieline_a2a::{Client, Error, Message, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, text] = &arguments[..] else {
        return Err(Error::internal("usage: a2a-client URL TEXT"));
    };
    let agent = Client::connect(url).await?;
    let mut message = Message::user(text.as_str());
    loop {
        let mut following = agent.start(message).await?;
        while let Some(event) = following.next().await {
            match event? {
                StreamResponse::ArtifactUpdate(update) => println!("{:?}", update.artifact.text()),
                StreamResponse::Message(answer) => println!("{:?}", answer.text()),
                _ => {}
            }
        }
        let Some(task) = following.task() else {
            return Ok(());
        };
        let word = task.status.message.as_ref().map(Message::text);
        println!("{:?}: {:?}", task.state(), word.unwrap_or_default());
        if !task.state().is_interrupted() {
            return Ok(());
        }
        let Some(line) = std::io::stdin().lines().next() else {
            return Ok(());
        };
        message = task.answer(line?);
    }
}
