//! `echo-service mcp-client N WINDOW -- CMD…` on rmcp.

use futures::{StreamExt, TryStreamExt, stream};
use rival_support::{Outcome, run};
use rmcp::model::{CallToolRequestParams, JsonObject, ProtocolVersion};
use rmcp::transport::TokioChildProcess;
use rmcp::{ClientLifecycleMode, ClientServiceExt, Peer, RoleClient};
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
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let transport = TokioChildProcess::new(command)?;
        let client = ().serve_with_lifecycle(transport, lifecycle).await?;
        stream::iter(0..calls)
            .map(|number| echo(client.peer(), format!("hello {number}")))
            .buffer_unordered(window)
            .try_collect::<()>()
            .await?;
        client.cancel().await?;
        Ok(())
    })
}

async fn echo(server: &Peer<RoleClient>, text: String) -> Outcome {
    let arguments = JsonObject::from_iter([("text".to_owned(), text.as_str().into())]);
    let call = CallToolRequestParams::new("echo").with_arguments(arguments);
    let result = server.call_tool(call).await?;
    match result.content.first().and_then(|block| block.as_text()) {
        Some(block) if block.text == text => Ok(()),
        _ => Err(format!("wrong echo of {text:?}: {result:?}").into()),
    }
}
