//! The MCP server and client.

use std::process::Command;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tieline_mcp::{Client, Error, Result, Server};

use crate::Echo;

#[derive(Deserialize, JsonSchema)]
struct Sleep {
    ms: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    items: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "decoding the fields is the work being measured")]
struct Item {
    id: u64,
    name: String,
    price: f64,
    tags: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    count: usize,
    total: f64,
}

async fn sum(Order { items }: Order) -> Sum {
    Sum {
        count: items.len(),
        total: items.iter().map(|item| item.price).sum(),
    }
}

async fn sleep(Sleep { ms }: Sleep) -> &'static str {
    tokio::time::sleep(Duration::from_millis(ms)).await;
    "done"
}

async fn boom() -> String {
    panic!("boom")
}

pub(crate) fn server() -> Server {
    const SUM: &str = "Counts the items and adds up their prices";
    let server = Server::new("echo-service", env!("CARGO_PKG_VERSION"))
        .tool("echo", "Returns the text", async |Echo { text }| text)
        .tool("sum", SUM, sum)
        .tool("sleep", "Waits for some milliseconds", sleep)
        .tool("boom", "Panics", boom);
    (0..46).fold(server, |server, n| {
        server.tool(format!("sum_{n}"), SUM, sum)
    })
}

pub(crate) async fn call_many(calls: u64, window: usize, command: &[String]) -> Result<()> {
    let client = Client::spawn(Command::new(&command[0]).args(&command[1..])).await?;
    stream::iter(0..calls)
        .map(|number| echo(&client, format!("hello {number}")))
        .buffer_unordered(window)
        .try_collect::<()>()
        .await?;
    client.close().await;
    Ok(())
}

async fn echo(client: &Client, text: String) -> Result<()> {
    let sent = Echo { text };
    let echoed: String = client.call("echo", &sent).await?;
    if echoed != sent.text {
        let wrong = format!("{:?} came back as {echoed:?}", sent.text);
        return Err(Error::protocol(wrong));
    }
    Ok(())
}
