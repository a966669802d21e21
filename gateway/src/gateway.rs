//! One listener for every protocol.

use std::net::SocketAddr;
use std::time::Duration;
use std::{fmt, io};

use futures_util::future::OptionFuture;
use tieline_http::{Auth, JsonRpc, Listener, ServerOptions, is_loopback, parse_url};
use tieline_jsonrpc::CancelToken;
use tieline_mcp::Server;
use tokio::net::ToSocketAddrs;
use tokio::task::JoinSet;

use crate::routes::{A2A_PATH, Protocols, Routes};
use crate::{Agent, Error, Proxy, Result, Router, Store};

/// How long a shutdown waits for running turns.
const GRACE: Duration = Duration::from_secs(10);

/// Serves MCP at `/mcp`, A2A at `/a2a` and plain JSON-RPC at `/rpc`, and all three at the root.
#[derive(Default)]
#[must_use]
pub struct Gateway {
    agent: Option<Agent>,
    proxy: Option<Proxy>,
    mcp: Option<Server>,
    methods: Router,
    store: Option<Store>,
    options: ServerOptions,
    auth: Option<Auth>,
    public_url: Option<String>,
    allows_unauthenticated: bool,
}

impl Gateway {
    /// A gateway that serves nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves `agent` as A2A and as an MCP tool.
    pub fn agent(self, agent: Agent) -> Self {
        Self {
            agent: Some(agent),
            ..self
        }
    }

    /// Serves the tools, prompts and resources of `proxy`.
    pub fn proxy(self, proxy: Proxy) -> Self {
        Self {
            proxy: Some(proxy),
            ..self
        }
    }

    /// Sets the MCP server that the agent and the proxy are added to, with tools of your own.
    pub fn mcp(self, server: Server) -> Self {
        Self {
            mcp: Some(server),
            ..self
        }
    }

    /// Serves plain JSON-RPC methods.
    #[track_caller]
    pub fn methods(self, methods: Router) -> Self {
        Self {
            methods: self.methods.merge(methods),
            ..self
        }
    }

    /// Keeps A2A tasks, MCP sessions and conversations in `store`, in place of memory.
    pub fn store(self, store: Store) -> Self {
        Self {
            store: Some(store),
            ..self
        }
    }

    /// Sets the allowed hosts and origins, and the limits of HTTP.
    pub fn http(self, options: ServerOptions) -> Self {
        Self { options, ..self }
    }

    /// Authenticates every request but that for the agent's card. Each caller
    /// then has tasks, conversations and an agent process of its own.
    pub fn auth(self, auth: Auth) -> Self {
        Self {
            auth: Some(auth),
            ..self
        }
    }

    /// Sets the URL that callers use, which the agent's card names. It is
    /// needed behind a reverse proxy and on a wildcard address.
    pub fn public_url(self, url: impl Into<String>) -> Self {
        Self {
            public_url: Some(url.into()),
            ..self
        }
    }

    /// Serves an address that other machines can reach although nobody is authenticated.
    pub fn allow_unauthenticated(self) -> Self {
        Self {
            allows_unauthenticated: true,
            ..self
        }
    }

    /// The MCP server alone, to serve on stdio or in process.
    pub fn mcp_server(&self) -> Server {
        let own = || Server::new("tieline-gateway", env!("CARGO_PKG_VERSION"));
        let mut server = self.mcp.clone().unwrap_or_else(own);
        if let Some(store) = &self.store {
            server = server.store(store.clone());
        }
        if let Some(agent) = self.stored_agent() {
            server = server.mount(agent.tool());
        }
        self.proxy
            .iter()
            .fold(server, |server, proxy| proxy.mount(server))
    }

    /// Serves on `address` until the future is dropped.
    pub async fn serve_http(self, address: impl ToSocketAddrs) -> Result<()> {
        self.bind(address)
            .await?
            .serve_until(std::future::pending::<()>())
            .await
    }

    /// Serves on `listener` until it has shut down.
    pub async fn serve_on(self, mut listener: Listener) -> Result<()> {
        let signal = listener.take_shutdown();
        self.listen(listener)?.serve_until(signal).await
    }

    /// Starts serving on `address` in the background.
    pub async fn bind(self, address: impl ToSocketAddrs) -> Result<Running> {
        let listener = Listener::bind(address).await;
        self.listen(listener.map_err(|error| Error::transport(error).context("cannot listen"))?)
    }

    /// Starts serving on `listener` in the background. The handle shuts it down, in place
    /// of the listener's own signal.
    pub fn listen(self, listener: Listener) -> Result<Running> {
        let mut options = self
            .auth
            .iter()
            .cloned()
            .fold(self.options.clone(), ServerOptions::auth);
        let url = self.url(listener.local_addr(), options.authentication())?;
        options = options.allow_host(&url);
        let a2a = self.stored_agent().map(|agent| {
            agent
                .a2a_server()
                .http(options.clone())
                .public_url(format!("{url}{A2A_PATH}"))
                .grace(GRACE)
                .start()
        });
        let a2a = a2a.transpose()?;
        let has_mcp = self.agent.is_some() || self.proxy.is_some() || self.mcp.is_some();
        let protocols = Protocols {
            mcp: has_mcp.then(|| self.mcp_server().http(options.clone()).into_service()),
            a2a: a2a.as_ref().map(tieline_a2a::Running::service),
            rpc: JsonRpc::new(self.methods.clone())
                .http(options.clone())
                .into_service(),
            methods: self.methods,
        };
        let routes = Routes::new(
            protocols,
            options,
            parse_url(&url)?.path().trim_end_matches('/'),
        );
        let (closing, mut listening) = (CancelToken::new(), JoinSet::new());
        listening.spawn(
            listener
                .grace(GRACE)
                .shutdown_on(closing.cancelled())
                .serve(routes),
        );
        Ok(Running {
            url,
            closing,
            listening,
            a2a,
            agent: self.agent,
            proxy: self.proxy,
        })
    }

    /// The URL that callers use, unless serving at `address` would be unsafe or useless.
    fn url(&self, address: SocketAddr, auth: Option<&Auth>) -> Result<String> {
        let public_url = self.public_url.as_deref().map(parse_url).transpose()?;
        let is_local = address.ip().to_canonical().is_loopback()
            && public_url.as_ref().is_none_or(is_loopback);
        if !is_local && auth.is_none_or(Auth::is_optional) && !self.allows_unauthenticated {
            return Err(Error::internal(
                "other machines could reach the gateway, which authenticates nobody: \
                 require a token, or allow unauthenticated callers",
            ));
        }
        match public_url {
            Some(url) => Ok(url.as_str().trim_end_matches('/').to_owned()),
            None if address.ip().is_unspecified() && self.agent.is_some() => Err(Error::internal(
                format!("the agent's card cannot name {address}: set a public URL"),
            )),
            None => Ok(format!("http://{address}")),
        }
    }

    fn stored_agent(&self) -> Option<Agent> {
        self.agent
            .clone()
            .map(|agent| self.store.iter().cloned().fold(agent, Agent::store))
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("agent", &self.agent)
            .field("proxy", &self.proxy)
            .finish_non_exhaustive()
    }
}

/// A [`Gateway`] that is serving. Dropping it closes the port and every connection.
#[must_use = "dropping a gateway stops it"]
pub struct Running {
    url: String,
    closing: CancelToken,
    listening: JoinSet<io::Result<()>>,
    a2a: Option<tieline_a2a::Running>,
    agent: Option<Agent>,
    proxy: Option<Proxy>,
}

impl Running {
    /// The URL of the root, without a slash at its end.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Serves until `signal` resolves, and then [shuts down](Self::shutdown).
    pub async fn serve_until(self, signal: impl Future) -> Result<()> {
        signal.await;
        self.shutdown().await
    }

    /// Takes no more work, gives running turns 10 s, and ends the agent's and the proxy's processes.
    pub async fn shutdown(mut self) -> Result<()> {
        self.closing.cancel();
        let draining = OptionFuture::from(self.a2a.map(tieline_a2a::Running::shutdown));
        let (drained, listened) = tokio::join!(draining, self.listening.join_next());
        tokio::join!(
            OptionFuture::from(self.agent.as_ref().map(Agent::close)),
            OptionFuture::from(self.proxy.as_ref().map(|proxy| proxy.host().close())),
        );
        drained.transpose()?;
        listened
            .transpose()?
            .transpose()
            .map_err(Error::transport)?;
        Ok(())
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.url).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_beyond_this_machine_needs_authentication() {
        let (token, optional) = (Auth::token("t"), Auth::token("t").optional());
        let may_serve = |gateway: Gateway, address: &str, auth| {
            gateway.url(address.parse().unwrap(), auth).is_ok()
        };
        for local in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(may_serve(Gateway::new(), local, None));
            assert!(!may_serve(
                Gateway::new().public_url("https://a.example"),
                local,
                None
            ));
        }
        for open in ["0.0.0.0:1", "[::]:1", "192.168.1.2:1", "203.0.113.7:1"] {
            assert!(!may_serve(Gateway::new(), open, None));
            assert!(!may_serve(Gateway::new(), open, Some(&optional)));
            assert!(may_serve(Gateway::new(), open, Some(&token)));
            assert!(may_serve(
                Gateway::new().allow_unauthenticated(),
                open,
                None
            ));
        }
    }
}
