//! `echo-service mcp-client N WINDOW -- CMD…` on rmcp.

mod calls;

use rival_support::{Outcome, run};
use rmcp::ClientServiceExt;
use rmcp::transport::TokioChildProcess;
use tokio::process::Command;

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [calls, window, _, program, arguments @ ..] = &arguments[..] else {
        return Err("expected N WINDOW -- CMD…".into());
    };
    let (calls, window): (u64, usize) = (calls.parse()?, window.parse()?);
    let mut command = Command::new(program);
    command.args(arguments);

    run(async move {
        let transport = TokioChildProcess::new(command)?;
        let client = ().serve_with_lifecycle(transport, calls::lifecycle()).await?;
        calls::call_many(client.peer(), calls, window).await?;
        client.cancel().await?;
        Ok(())
    })
}
