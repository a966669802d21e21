//! `echo-service mcp http ADDR` on rmcp.
//!
//! It is fastest with plain JSON replies and no sessions. `--sessions` after the
//! address turns sessions on, as they are by default.

use std::sync::Arc;

use rival_mcp_tools::Tools;
use rival_support::{Outcome, run, serve};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};

fn main() -> Outcome {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(std::env::args().any(|argument| argument == "--sessions"))
        .with_json_response(true);
    run(async {
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(|| Ok(Tools), sessions, config);
        serve(axum::Router::new().route_service("/mcp", service)).await
    })
}
