//! Calling `echo`, on any transport.

use futures::{StreamExt, TryStreamExt, stream};
use rival_support::Outcome;
use rmcp::model::{CallToolRequestParams, JsonObject, ProtocolVersion};
use rmcp::{ClientLifecycleMode, Peer, RoleClient};

pub fn lifecycle() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    }
}

pub async fn call_many(server: &Peer<RoleClient>, calls: u64, window: usize) -> Outcome {
    stream::iter(0..calls)
        .map(|number| echo(server, format!("hello {number}")))
        .buffer_unordered(window)
        .try_collect()
        .await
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
