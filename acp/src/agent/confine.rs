//! What a client that is not trusted may name.

use std::path::PathBuf;

#[cfg(feature = "host")]
use tieline_http::{AddressFilter, ClientOptions, HttpError, HttpErrorKind, parse_url};
use tieline_jsonrpc::{Error, Result, excerpt};

use crate::types::{McpServer, Setup, StdioServer};
use crate::workspace::{Roots, unblock};

/// Keeps a remote client from leaving the agent's directories, making it run commands
/// or having it reach private addresses.
#[derive(Clone, Debug)]
#[must_use]
pub struct Confinement {
    roots: Roots,
    allowed: Vec<McpServer>,
    #[cfg(feature = "host")]
    pub(super) addresses: AddressFilter,
}

impl Confinement {
    /// Sessions work inside these directories, and name only MCP servers at public addresses.
    /// Without the `host` feature there is no filter for those, and so they name none.
    pub fn new(roots: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        Self {
            roots: Roots::new(roots),
            allowed: Vec::new(),
            #[cfg(feature = "host")]
            addresses: AddressFilter::public(),
        }
    }

    /// Lets clients name an MCP server with exactly this program, arguments and environment.
    /// It runs in the session's directory, so give absolute paths.
    pub fn allow_server(mut self, server: McpServer) -> Self {
        self.allowed.push(server);
        self
    }

    /// Sets where the URLs of MCP servers may lead.
    #[cfg(feature = "host")]
    pub fn address_filter(self, addresses: AddressFilter) -> Self {
        Self { addresses, ..self }
    }

    pub(super) async fn check(&self, setup: &Setup) -> Result<()> {
        let (allowed, asked) = (self.roots.clone(), Roots::from(setup));
        unblock(move || {
            asked
                .iter()
                .try_for_each(|root| match allowed.resolve(root)?.is_dir() {
                    true => Ok(()),
                    false => Err(Error::invalid_params(
                        "a session's roots must be directories",
                    )),
                })
        })
        .await?;
        for server in setup.servers() {
            let why = match server {
                McpServer::Stdio(it) if !self.runs(it) => "is a program that it does not run",
                McpServer::Http(it) | McpServer::Sse(it) if !self.reaches(&it.url).await => {
                    "has a URL that it does not connect to"
                }
                _ => continue,
            };
            let name = excerpt(server.name());
            return Err(Error::invalid_params(format_args!(
                "the agent refuses the MCP server `{name}`, which {why}"
            )));
        }
        Ok(())
    }

    fn runs(&self, named: &StdioServer) -> bool {
        self.allowed.iter().any(|allowed| {
            matches!(allowed, McpServer::Stdio(it)
                if (&it.command, &it.args, &it.env) == (&named.command, &named.args, &named.env))
        })
    }

    /// The host checks again whenever it connects, so a name that fails to resolve can pass.
    #[cfg(feature = "host")]
    async fn reaches(&self, url: &str) -> bool {
        let Ok(url) = parse_url(url) else {
            return false;
        };
        let checked = async {
            let http = ClientOptions::new()
                .address_filter(self.addresses.clone())
                .build()?;
            http.check(&url).await
        };
        !checked
            .await
            .is_err_and(|error: HttpError| error.kind() == HttpErrorKind::Forbidden)
    }

    #[cfg(not(feature = "host"))]
    async fn reaches(&self, _: &str) -> bool {
        false
    }
}
