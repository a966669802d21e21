//! The MCP server with a binary resource.

use tieline_mcp::{Result, Server};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct File {
    size: usize,
}

pub(crate) fn server() -> Result<Server> {
    let tools = std::env::var("TOOLS").map_or(Ok(50), |count| count.parse())?;
    let read = async |File { size }| vec![0xA5_u8; size];
    // In one page, as the rival lists them.
    let server = crate::tools::server(tools).page_size(tools);
    Ok(server.template("bytes://{size}", "bytes", read))
}
