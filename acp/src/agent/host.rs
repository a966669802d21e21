//! The MCP servers that a client names, as one connected host.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tieline_http::Url;
use tieline_mcp::host::HostBuilder;
use tieline_mcp::types::{ElicitParams, Root};
use tieline_mcp::{ClientBuilder, Host, ServerConfig};

use super::{Server, Session};
use crate::lock;
use crate::types::{McpCapabilities, McpServer, NamedValue};

/// A host that is starting or has started.
pub(super) type Starting = Shared<BoxFuture<'static, Host>>;

impl Server {
    /// Declares every kind of MCP server that [`Session::mcp_host`] connects to.
    pub fn mcp_servers(self) -> Self {
        let kinds = McpCapabilities::new().stdio(true).http(true).sse(true);
        self.mcp_transports(kinds.acp(cfg!(feature = "unstable")))
    }
}

impl Session {
    /// The MCP servers that the client named, connected. The first call starts them, and
    /// they end with the session. [`Host::servers`] says why any is missing.
    ///
    /// They get the session's roots, and their questions go to the user.
    pub async fn mcp_host(&self) -> Host {
        self.mcp_host_with(Host::builder().client(self.mcp_client()), [])
            .await
    }

    /// As [`mcp_host`](Self::mcp_host), with settings and further servers of the agent's own,
    /// which count only in the first call. Under a [`Confinement`](super::Confinement), its
    /// address filter holds for all of them.
    pub async fn mcp_host_with(
        &self,
        mut builder: HostBuilder,
        more: impl IntoIterator<Item = ServerConfig>,
    ) -> Host {
        if let Some(confinement) = &self.editor().server().confinement {
            builder = builder.address_filter(confinement.addresses.clone());
        }
        let named = self
            .setup()
            .servers()
            .iter()
            .filter_map(|it| self.config_of(it));
        let servers: Vec<_> = more.into_iter().chain(named).collect();
        let start = || builder.start(servers).boxed().shared();
        let host = match self.closing().is_cancelled() {
            // Kept now, it might never be closed.
            true => lock(&self.shared.host).clone().unwrap_or_else(start),
            false => lock(&self.shared.host).get_or_insert_with(start).clone(),
        };
        host.await
    }

    /// An MCP client that has the session's roots, and puts questions to its user.
    pub fn mcp_client(&self) -> ClientBuilder {
        let roots = self
            .setup()
            .roots()
            .filter_map(|root| Url::from_file_path(root).ok());
        let mut client = tieline_mcp::Client::builder().roots(roots.map(Root::new));
        let session = self.unscoped();
        let ask = async move |question: ElicitParams| session.elicit(question).await;
        let modes = self
            .editor()
            .capabilities()
            .elicitation
            .clone()
            .unwrap_or_default();
        if modes.form.is_some() {
            client = client.on_form(ask.clone());
        }
        if modes.url.is_some() {
            client = client.on_visit(ask);
        }
        client
    }

    fn config_of(&self, server: &McpServer) -> Option<ServerConfig> {
        let pair = |it: &NamedValue| (it.name.clone(), it.value.expose().to_owned());
        Some(match server {
            McpServer::Stdio(it) => ServerConfig::stdio(&it.name, &it.command)
                .args(&it.args)
                .envs(it.env.iter().map(pair))
                .current_dir(self.cwd()),
            McpServer::Http(it) => {
                ServerConfig::http(&it.name, &it.url).headers(it.headers.iter().map(pair))
            }
            McpServer::Sse(it) => {
                ServerConfig::sse(&it.name, &it.url).headers(it.headers.iter().map(pair))
            }
            #[cfg(feature = "unstable")]
            McpServer::Acp(it) => crate::tunnel::server_config(it, self),
            _ => return None,
        })
    }

    pub(super) async fn close_host(&self) {
        let starting = lock(&self.shared.host).take();
        if let Some(host) = starting.as_ref().and_then(Shared::peek) {
            host.close().await;
        }
    }
}
