//! `echo-service mcp stdio` on rmcp, polling the pipes.

use rival_mcp_tools::Tools;
use rival_support::{Outcome, run};
use rmcp::ServiceExt;
use rmcp::transport::io::stdio_pipes;

fn main() -> Outcome {
    run(async {
        Tools.serve(stdio_pipes()).await?.waiting().await?;
        Ok(())
    })
}
