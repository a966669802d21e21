//! The MCP server.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tieline_mcp::Server;

#[derive(Deserialize, Serialize, JsonSchema)]
pub(crate) struct Echo {
    pub(crate) text: String,
}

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

pub(crate) fn server(tools: usize) -> Server {
    const SUM: &str = "Counts the items and adds up their prices";
    let server = Server::new("echo-service", env!("CARGO_PKG_VERSION"))
        .tool("echo", "Returns the text", async |Echo { text }| text)
        .tool("sum", SUM, sum)
        .tool("sleep", "Waits for some milliseconds", sleep)
        .tool("boom", "Panics", boom);
    (0..tools - 4).fold(server, |server, n| {
        server.tool(format!("sum_{n}"), SUM, sum)
    })
}
