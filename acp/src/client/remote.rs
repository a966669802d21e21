//! What the protocol has not settled: remote agents, and MCP servers inside the client.

use std::sync::Arc;

use tieline_http::{ClientOptions, Secret};
use tieline_jsonrpc::{Result, Transport};

use super::{Builder, Client};

impl Client {
    /// Connects to an agent at a `ws` or `wss` URL. See [`Builder::connect`].
    pub async fn connect(url: impl Into<String>) -> Result<Self> {
        Self::builder().connect(url).await
    }
}

impl Builder {
    /// Sets the headers, the proxy and the certificates for [`connect`](Self::connect).
    pub fn http(mut self, options: ClientOptions) -> Self {
        self.0.http = options;
        self
    }

    /// Authenticates with a bearer token.
    pub fn bearer(mut self, token: impl Into<Secret>) -> Self {
        self.0.http = self.0.http.bearer(token);
        self
    }

    /// Connects to an agent at a `ws` or `wss` URL, and again as [`dial`](Self::dial) does.
    pub async fn connect(self, url: impl Into<String>) -> Result<Client> {
        let (http, url) = (self.0.http.build()?, url.into());
        self.dial(async move || Ok(http.websocket(&url).await?))
            .await
    }

    /// Serves an MCP server to the agent over this connection, such as
    /// `move || server.in_process()`. A session gets it by naming
    /// [`McpServer::in_client`](crate::types::McpServer::in_client).
    pub fn mcp_server(
        mut self,
        name: impl Into<String>,
        connect: impl Fn() -> Result<Transport> + Send + Sync + 'static,
    ) -> Self {
        self.0.providers.insert(name.into(), Arc::new(connect));
        self
    }
}
