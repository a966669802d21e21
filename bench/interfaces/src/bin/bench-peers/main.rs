//! The servers and clients that `echo-service` lacks. A client reads a number from each
//! line of its input, makes that many calls, and answers with a line.

#[path = "../../../../../examples/src/bin/echo-service/a2a.rs"]
mod a2a;
mod files;
#[path = "../../../../../examples/src/bin/echo-service/mcp_client.rs"]
mod mcp_client;
#[path = "../../../../../examples/src/bin/echo-service/runtime.rs"]
mod runtime;
#[path = "../../../../../examples/src/bin/echo-service/tools.rs"]
mod tools;

use std::io::stdin;
use std::process::Command;

use futures::{StreamExt, TryStreamExt, stream};
use tieline_a2a::AgentCard;
use tieline_a2a::types::AgentInterface;
use tieline_jsonrpc::{Error, Result};

const WINDOW: usize = 32;

fn next_batch() -> Result<Option<u64>> {
    let line = stdin().lines().next().transpose()?;
    Ok(line.map(|line| line.parse()).transpose()?)
}

async fn mcp_calls(address: &str) -> Result<()> {
    let client = tieline_mcp::Client::connect(format!("http://{address}/mcp")).await?;
    while let Some(calls) = next_batch()? {
        mcp_client::call_many(&client, calls, WINDOW).await?;
        println!("done");
    }
    Ok(())
}

async fn acp_chunks(program: &str) -> Result<()> {
    let client = tieline_acp::Client::spawn(Command::new(program).arg("acp")).await?;
    let mut session = client.new_session("/").await?;
    while let Some(chunks) = next_batch()? {
        let text = session.prompt(chunks.to_string()).text().await?;
        assert_eq!(text.len(), "token ".len() * usize::try_from(chunks)?);
        println!("done");
    }
    Ok(())
}

async fn a2a_messages(binding: &str, address: &str) -> Result<()> {
    let mut card = AgentCard::new("echo-service", "Repeats", "1");
    let interface = AgentInterface::new(format!("http://{address}"), binding, "1.0");
    card.supported_interfaces.push(interface);
    let client = tieline_a2a::Client::builder().with_card(card)?;
    let echo = async |number| -> Result<()> {
        let text = format!("hello {number}");
        assert_eq!(client.send(&*text).await?.text(), text);
        Ok(())
    };
    while let Some(calls) = next_batch()? {
        let calls = stream::iter(0..calls).map(echo).buffer_unordered(WINDOW);
        calls.try_collect::<()>().await?;
        println!("done");
    }
    Ok(())
}

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    runtime::run(async move {
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["mcp-http", address] => files::server()?.serve_http(address).await,
            ["a2a", address] => a2a::server().serve_http(address).await,
            ["mcp-http-client", address] => mcp_calls(address).await,
            ["acp-client", program] => acp_chunks(program).await,
            ["a2a-client", binding, address] => a2a_messages(binding, address).await,
            _ => Err(Error::internal("this program is for `bench/run`")),
        }
    })
}
