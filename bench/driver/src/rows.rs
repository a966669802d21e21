//! The workloads of the speed table.

use crate::inputs::Order;
use crate::programs::Service;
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
    Stdio(Service, Call, Order, usize),
    /// A server on HTTP, with 32 connections.
    Http(Service, Call),
    /// An MCP client with 64 calls in flight, to a server of this era.
    Client(Era),
    /// An MCP stdio server, from its launch to its first reply.
    StartUp(Service),
    /// A server and a client with 32 calls in flight, and which of them is measured.
    Pair(Service, Service, Role),
    /// `tieline trace` in front of an MCP stdio server, one request at a time. It has no rival.
    Traced(Call),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Server,
    Client,
}

pub const ECHO: Call = Call::Mcp(McpCall::Echo, Modern);
pub const LEGACY_ECHO: Call = Call::Mcp(McpCall::Echo, Legacy);
const SOURCE: Call = Call::Mcp(McpCall::EchoSource { size: 1 << 20 }, Modern);
const SUM: Call = Call::Mcp(McpCall::Sum { items: 200 }, Modern);
const LIST: Call = Call::Mcp(McpCall::ListTools { count: 50 }, Modern);
const LONG_LIST: Call = Call::Mcp(McpCall::ListTools { count: 5_000 }, Modern);
const SMALL_FILE: Call = Call::Mcp(McpCall::Read { size: 4 << 10 }, Modern);
const FILE: Call = Call::Mcp(McpCall::Read { size: 1 << 20 }, Modern);
const PROMPT: Call = Call::Prompt { chunks: 10_000 };

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    use Load::{Client, Http, Pair, StartUp, Stdio, Traced};
    use Order::{Shuffled, Sorted, Usual};
    use Service::*;

    let row = |name, title, load, count, goal| Row { name, title, load, count, goal };
    vec![
        row("stdio-serial", "MCP stdio, small `tools/call`, one at a time", Stdio(McpStdio, ECHO, Usual, 1), 5_000, Some(3.5)),
        row("stdio-64", "MCP stdio, small `tools/call`, 64 in flight", Stdio(McpStdio, ECHO, Usual, 64), 25_000, Some(7.0)),
        row("stdio-legacy", "MCP stdio, 64 in flight, revision 2025-11-25", Stdio(McpStdio, LEGACY_ECHO, Usual, 64), 25_000, Some(7.0)),
        row("stdio-sorted", "MCP stdio, 64 in flight, members sorted", Stdio(McpStdio, ECHO, Sorted, 64), 25_000, None),
        row("stdio-shuffled", "MCP stdio, 64 in flight, members shuffled", Stdio(McpStdio, ECHO, Shuffled, 64), 25_000, None),
        row("stdio-text", "MCP stdio, 1 MiB of source text each way", Stdio(McpStdio, SOURCE, Usual, 1), 30, Some(2.0)),
        row("stdio-text-sorted", "MCP stdio, 1 MiB each way, members sorted", Stdio(McpStdio, SOURCE, Sorted, 1), 30, None),
        row("stdio-structs", "MCP stdio, 200 structs as arguments", Stdio(McpStdio, SUM, Usual, 1), 500, Some(4.0)),
        row("stdio-structs-sorted", "MCP stdio, 200 structs, members sorted", Stdio(McpStdio, SUM, Sorted, 1), 500, None),
        row("stdio-list", "MCP stdio, `tools/list` of 50 tools", Stdio(McpStdio, LIST, Usual, 1), 1_500, Some(8.0)),
        row("start-up", "MCP stdio, start-up to first reply", StartUp(McpStdio), 20, None),
        row("http", "MCP HTTP, 32 connections", Http(McpHttp, ECHO), 8_000, Some(3.0)),
        row("http-legacy", "MCP HTTP, revision 2025-11-25", Http(McpHttp, LEGACY_ECHO), 8_000, Some(2.5)),
        row("acp", "ACP, per streamed chunk", Stdio(Acp, PROMPT, Usual, 1), 10, Some(10.0)),
        row("a2a", "A2A `SendMessage`, 32 connections", Http(A2a, Call::SendMessage), 8_000, Some(2.5)),
        row("a2a-sse", "A2A `SendStreamingMessage` over SSE, 32 connections", Http(A2a, Call::SendStreamingMessage), 4_000, None),
        row("jsonrpc", "Plain JSON-RPC over HTTP, 32 connections", Http(JsonRpc, Call::Echo), 15_000, Some(1.0)),
        row("client", "MCP client (its own CPU), 64 calls in flight", Client(Modern), 25_000, Some(3.0)),
        row("client-legacy", "MCP client, revision 2025-11-25", Client(Legacy), 25_000, None),
        row("wide-start-up", "Start-up of a program that is only an MCP server", StartUp(McpOnly(50)), 20, None),
        row("wide-tools-start-up", "The same with 5,000 tools", StartUp(McpOnly(5_000)), 5, None),
        row("wide-tools-call", "MCP stdio, 5,000 tools, 64 calls in flight", Stdio(McpOnly(5_000), ECHO, Usual, 64), 25_000, None),
        row("wide-tools-list", "MCP stdio, `tools/list` of 5,000 tools", Stdio(McpOnly(5_000), LONG_LIST, Usual, 1), 15, None),
        row("wide-file-small", "MCP stdio, a binary resource of 4 KiB", Stdio(McpOnly(50), SMALL_FILE, Usual, 1), 2_500, None),
        row("wide-file", "MCP stdio, a binary resource of 1 MiB", Stdio(McpOnly(50), FILE, Usual, 1), 30, None),
        row("wide-file-http", "MCP HTTP, a binary resource of 1 MiB, 32 connections", Http(McpHttpFiles, FILE), 64, None),
        row("wide-a2a-rest", "A2A server, HTTP+JSON", Pair(A2aOn("HTTP+JSON"), A2aClient("HTTP+JSON"), Role::Server), 4_000, None),
        row("wide-a2a-grpc", "A2A server, gRPC", Pair(A2aOn("GRPC"), A2aClient("GRPC"), Role::Server), 4_000, None),
        row("wide-client-mcp-http", "MCP client, HTTP", Pair(McpHttp, McpHttpClient, Role::Client), 4_000, None),
        row("wide-client-acp", "ACP client, per streamed chunk", Pair(Acp, AcpClient, Role::Client), 50_000, None),
        row("wide-client-a2a", "A2A client, JSON-RPC", Pair(A2a, A2aClient("JSONRPC"), Role::Client), 4_000, None),
        row("wide-client-a2a-rest", "A2A client, HTTP+JSON", Pair(A2a, A2aClient("HTTP+JSON"), Role::Client), 4_000, None),
        row("wide-client-a2a-grpc", "A2A client, gRPC", Pair(A2aOn("GRPC"), A2aClient("GRPC"), Role::Client), 4_000, None),
        row("wide-trace", "`tieline trace` (its own CPU), a small call", Traced(ECHO), 2_500, None),
        row("wide-trace-text", "`tieline trace`, 1 MiB each way", Traced(SOURCE), 20, None),
    ]
}
