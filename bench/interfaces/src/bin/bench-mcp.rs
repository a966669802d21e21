//! A program that is only an MCP server, as its rival is: `echo-service`'s tools, as many
//! as `TOOLS` says, and a resource of any size.

#[path = "bench-peers/files.rs"]
mod files;
#[path = "../../../../examples/src/bin/echo-service/runtime.rs"]
mod runtime;
#[path = "../../../../examples/src/bin/echo-service/tools.rs"]
mod tools;

fn main() -> tieline_mcp::Result<()> {
    runtime::run(async { files::server()?.serve_stdio().await })
}
