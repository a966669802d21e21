//! The workloads of the speed table.

use crate::inputs::Order;
use crate::script::Era::{Legacy, Modern};
use crate::script::{Call, Era, McpCall};

pub struct Row {
    /// The name that selects the row on the command line.
    pub name: &'static str,
    pub title: &'static str,
    pub load: Load,
    /// The requests, or for start-up the launches, that one run measures.
    pub count: usize,
    /// The least that the rival's CPU divided by Tieline's should be.
    pub goal: Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Load {
    /// A server on pipes, with this many requests in flight.
    Stdio(Call, Order, usize),
    /// A server on HTTP, with 32 connections.
    Http(Call),
    /// An MCP client with 64 calls in flight, to a server of this era.
    Client(Era),
    /// An MCP stdio server, from its launch to its first reply.
    StartUp,
}

pub const ECHO: Call = Call::Mcp(McpCall::Echo, Modern);
pub const LEGACY_ECHO: Call = Call::Mcp(McpCall::Echo, Legacy);
const SOURCE: Call = Call::Mcp(McpCall::EchoSource { size: 1 << 20 }, Modern);
const SUM: Call = Call::Mcp(McpCall::Sum { items: 200 }, Modern);
const LIST: Call = Call::Mcp(McpCall::ListTools, Modern);
const PROMPT: Call = Call::Prompt { chunks: 10_000 };

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    use Load::{Client, Http, StartUp, Stdio};
    use Order::{Shuffled, Sorted, Usual};

    let row = |name, title, load, count, goal| Row { name, title, load, count, goal };
    vec![
        row("stdio-serial", "MCP stdio, small `tools/call`, one at a time", Stdio(ECHO, Usual, 1), 5_000, Some(3.5)),
        row("stdio-64", "MCP stdio, small `tools/call`, 64 in flight", Stdio(ECHO, Usual, 64), 25_000, Some(7.0)),
        row("stdio-legacy", "MCP stdio, 64 in flight, revision 2025-11-25", Stdio(LEGACY_ECHO, Usual, 64), 25_000, Some(7.0)),
        row("stdio-sorted", "MCP stdio, 64 in flight, members sorted", Stdio(ECHO, Sorted, 64), 25_000, None),
        row("stdio-shuffled", "MCP stdio, 64 in flight, members shuffled", Stdio(ECHO, Shuffled, 64), 25_000, None),
        row("stdio-text", "MCP stdio, 1 MiB of source text each way", Stdio(SOURCE, Usual, 1), 30, Some(2.0)),
        row("stdio-text-sorted", "MCP stdio, 1 MiB each way, members sorted", Stdio(SOURCE, Sorted, 1), 30, None),
        row("stdio-structs", "MCP stdio, 200 structs as arguments", Stdio(SUM, Usual, 1), 500, Some(4.0)),
        row("stdio-structs-sorted", "MCP stdio, 200 structs, members sorted", Stdio(SUM, Sorted, 1), 500, None),
        row("stdio-list", "MCP stdio, `tools/list` of 50 tools", Stdio(LIST, Usual, 1), 1_500, Some(8.0)),
        row("start-up", "MCP stdio, start-up to first reply", StartUp, 20, None),
        row("http", "MCP HTTP, 32 connections", Http(ECHO), 8_000, Some(3.0)),
        row("http-legacy", "MCP HTTP, revision 2025-11-25", Http(LEGACY_ECHO), 8_000, Some(2.5)),
        row("acp", "ACP, per streamed chunk", Stdio(PROMPT, Usual, 1), 10, Some(10.0)),
        row("a2a", "A2A `SendMessage`, 32 connections", Http(Call::SendMessage), 8_000, Some(2.5)),
        row("a2a-sse", "A2A `SendStreamingMessage` over SSE, 32 connections", Http(Call::SendStreamingMessage), 4_000, None),
        row("jsonrpc", "Plain JSON-RPC over HTTP, 32 connections", Http(Call::Echo), 15_000, Some(1.0)),
        row("client", "MCP client (its own CPU), 64 calls in flight", Client(Modern), 25_000, Some(3.0)),
        row("client-legacy", "MCP client, revision 2025-11-25", Client(Legacy), 25_000, None),
    ]
}
