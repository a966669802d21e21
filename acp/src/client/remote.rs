//! What the protocol has not settled: remote agents, and MCP servers inside the client.

use std::sync::Arc;

use tieline_http::{ClientOptions, Secret};
use tieline_jsonrpc::{Result, Transport};

use super::{Client, ClientBuilder};

impl Client {
    /// Connects to an agent at a `ws` or `wss` URL. See [`ClientBuilder::connect`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url).await
    }
}

impl ClientBuilder {
    /// Sets the headers, the proxy and the certificates for [`connect`](Self::connect).
    pub fn http(mut self, options: ClientOptions) -> Self {
        self.0.http = options;
        self
    }

    /// Sends a header when it connects. The value is treated as a credential.
    pub fn header(mut self, name: impl AsRef<str>, value: impl Into<Secret>) -> Self {
        self.0.http = self.0.http.header(name, value);
        self
    }

    /// Authenticates with a bearer token.
    pub fn bearer(mut self, token: impl Into<Secret>) -> Self {
        self.0.http = self.0.http.bearer(token);
        self
    }

    /// Connects to an agent at a `ws` or `wss` URL, and again as [`dial`](Self::dial) does.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Client> {
        let (http, url) = (self.0.http.build()?, url.as_ref().to_owned());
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
