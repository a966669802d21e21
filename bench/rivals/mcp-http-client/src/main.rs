//! `bench-peers mcp-http-client ADDR` on rmcp.

#[path = "../../mcp-client/src/calls.rs"]
mod calls;

use rival_support::{Outcome, WINDOW, address, next_batch, run};
use rmcp::ClientServiceExt;
use rmcp::transport::StreamableHttpClientTransport;

fn main() -> Outcome {
    run(async {
        let url = format!("http://{}/mcp", address()?);
        let transport = StreamableHttpClientTransport::from_uri(url);
        let client = ().serve_with_lifecycle(transport, calls::lifecycle()).await?;
        while let Some(calls) = next_batch()? {
            calls::call_many(client.peer(), calls, WINDOW).await?;
            println!("done");
        }
        Ok(())
    })
}
