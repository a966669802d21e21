//! The tools of MCP servers: the editor's, the configured ones, and the LSP bridge in process.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;
use tieline_acp::{Content, Error, Result, Session};
use tieline_lsp_bridge::Workspace;
use tieline_mcp::client::Event as Report;
use tieline_mcp::types::{CallToolResult, Tool};
use tieline_mcp::{Host, ServerConfig};

use super::{action, failure};
use crate::agent::core::{Action, Call, Detail, Effect, Event, Frontend};
use crate::agent::{NAME, Settings, telemetry};

/// The sessions of one project share its language servers, which end with the last of them.
#[derive(Default)]
pub(crate) struct Projects(Mutex<HashMap<PathBuf, Weak<Workspace>>>);

impl Projects {
    fn open(&self, root: &Path, settings: &Settings) -> Result<Arc<Workspace>> {
        let mut open = self.0.lock();
        open.retain(|_, workspace| workspace.strong_count() > 0);
        if let Some(workspace) = open.get(root).and_then(Weak::upgrade) {
            return Ok(workspace);
        }
        let workspace = Workspace::with_config(root, settings.language_servers.clone())
            .map_err(Error::internal)?
            .into();
        open.insert(root.into(), Arc::downgrade(&workspace));
        Ok(workspace)
    }
}

pub(super) struct Servers {
    host: Host,
}

impl Servers {
    /// Also gives the reasons why any did not start.
    pub(super) async fn start(
        session: &Session,
        settings: &Settings,
        projects: &Projects,
    ) -> (Self, Vec<String>) {
        let workspace = projects.open(session.cwd(), settings);
        let bridge = ServerConfig::custom("code", async move |client| {
            client
                .over(
                    workspace?
                        .server()
                        .middleware(telemetry::continue_trace)
                        .in_process()?,
                )
                .await
        });
        let client = session.mcp_client().info(NAME, env!("CARGO_PKG_VERSION"));
        let ours: Vec<_> = [bridge]
            .into_iter()
            .chain(settings.mcp_servers.clone())
            .collect();
        let host = session
            .mcp_host_with(Host::builder().client(client).budget(None), ours)
            .await;
        let problem = |(name, state): (_, tieline_mcp::host::ServerState)| {
            Some(format!("The MCP server {name} is down: {}", state.error()?))
        };
        let problems = host.servers().into_iter().filter_map(problem).collect();
        (Self { host }, problems)
    }

    pub(super) fn tools(&self) -> Vec<Tool> {
        self.host.tools()
    }

    pub(super) async fn prepare<'a>(
        &'a self,
        call: &'a Call,
        frontend: &'a dyn Frontend,
    ) -> Result<Action<'a>> {
        let Call {
            name, arguments, ..
        } = call;
        let tool = self.tools().into_iter().find(|tool| tool.name == *name);
        let tool = tool.ok_or_else(|| failure(format!("there is no tool `{name}`")))?;
        // The user chose the server, so its word on what only reads is taken.
        let effect = match tool.annotations.and_then(|hints| hints.read_only_hint) {
            Some(true) => Effect::Read,
            _ if !name.starts_with("code__") => Effect::Other,
            _ if matches!(arguments["apply"], Value::Null | Value::Bool(false)) => Effect::Read,
            _ => Effect::Edit,
        };
        let mut preview = None;
        if name == "code__rename" && effect == Effect::Edit {
            let mut dry_run = arguments.clone();
            dry_run["apply"] = false.into();
            preview = Some(Detail::Text(output(self.call(name, &dry_run).await?)?));
        }
        let work = async move {
            let mut running = self.call(name, arguments);
            while let Some(report) = running.next().await {
                if let Report::Progress(progress) = report
                    && let Some(text) = progress.message
                {
                    frontend
                        .show(Event::Progress(call, Detail::Text(text)))
                        .await?;
                }
            }
            output(running.await?)
        };
        Ok(Action {
            preview,
            ..action(format!("{name} {arguments}"), effect, work)
        })
    }

    fn call(&self, name: &str, arguments: &Value) -> tieline_mcp::client::Call<CallToolResult> {
        // The user can cancel, and a language server may index for minutes.
        let call = self
            .host
            .call_tool(name, arguments)
            .timeout(std::time::Duration::from_secs(600));
        telemetry::context().fold(call, |call, (key, value)| call.meta(key, value))
    }
}

/// A result as text, which every model takes.
pub(super) fn output(result: CallToolResult) -> Result<String> {
    let describe = |block: &Content| match block {
        Content::Text(block) => block.text.clone(),
        Content::ResourceLink(link) => link.uri.clone(),
        Content::Resource(embedded) => embedded
            .resource
            .as_text()
            .unwrap_or("(a binary resource)")
            .into(),
        _ => "(a block that is not text)".into(),
    };
    let text = match (&result.content[..], &result.structured_content) {
        ([], Some(json)) => json.as_str().into(),
        (blocks, _) => blocks.iter().map(describe).collect::<Vec<_>>().join("\n"),
    };
    if result.is_error == Some(true) {
        Err(failure(text))
    } else {
        Ok(text)
    }
}
