use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use http::{HeaderMap, HeaderName, HeaderValue};
use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::resolve::{Lookup, Resolver};
use super::{HttpClient, HttpError, Inner, Proxied, tls};
use crate::{AddressFilter, MAX_MESSAGE, Secret, timer_period};

/// Which redirects a client follows. One that it does not follow is returned as the response.
///
/// A request with a body follows only 307 and 308, the two that keep it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Redirects {
    /// No redirect.
    None,
    /// Those that stay on the same scheme, host and port.
    #[default]
    SameOrigin,
    /// All but those from HTTPS to HTTP. Headers stay behind when the origin changes.
    Any,
}

#[derive(Clone)]
enum Proxy {
    System,
    None,
    Url(Secret),
}

/// Settings for an [`HttpClient`]. A bad value is reported by [`build`](Self::build).
#[derive(Clone)]
pub struct ClientOptions {
    headers: Vec<(String, Secret)>,
    proxy: Proxy,
    connect_timeout: Duration,
    roots: Vec<Vec<u8>>,
    http2_only: bool,
    pub(super) resolver: Resolver,
    pub(super) timeout: Option<Duration>,
    pub(super) redirects: Redirects,
    pub(crate) max_response: usize,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            headers: Vec::new(),
            proxy: Proxy::System,
            connect_timeout: Duration::from_secs(30),
            roots: Vec::new(),
            http2_only: false,
            resolver: Resolver {
                filter: AddressFilter::any(),
                lookup: None,
            },
            timeout: None,
            redirects: Redirects::default(),
            max_response: MAX_MESSAGE,
        }
    }
}

impl ClientOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends this header with every request that does not set it itself. The value is treated
    /// as a credential, and replaces an earlier one of the same name.
    #[must_use]
    pub fn header(mut self, name: impl AsRef<str>, value: impl Into<Secret>) -> Self {
        self.headers.push((name.as_ref().to_owned(), value.into()));
        self
    }

    /// Sends a bearer token with every request.
    #[must_use]
    pub fn bearer(self, token: impl Into<Secret>) -> Self {
        self.header(
            "authorization",
            format!("Bearer {}", token.into().expose().trim()),
        )
    }

    /// Forgets the headers and the token, for a client that talks to other servers.
    #[must_use]
    pub fn without_headers(mut self) -> Self {
        self.headers.clear();
        self
    }

    /// Sends every request through this HTTP or SOCKS proxy. By default the system's proxies
    /// (`HTTPS_PROXY`, `NO_PROXY` and so on) serve all hosts but this machine.
    #[must_use]
    pub fn proxy(mut self, url: impl Into<Secret>) -> Self {
        self.proxy = Proxy::Url(url.into());
        self
    }

    /// Ignores the system's proxies.
    #[must_use]
    pub fn no_proxy(mut self) -> Self {
        self.proxy = Proxy::None;
        self
    }

    /// Sets how long connecting may take. Default: 30 s.
    #[must_use]
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timer_period(timeout);
        self
    }

    /// Limits the time from sending a request to the end of its response, or to the start of an
    /// event stream. There is no limit by default, since calls bring their own.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timer_period(timeout));
        self
    }

    /// Reaches only the addresses that `filter` admits. By default any is reached.
    #[must_use]
    pub fn address_filter(mut self, filter: AddressFilter) -> Self {
        self.resolver.filter = filter;
        self
    }

    /// Resolves names with `lookup` instead of the system's resolver.
    #[must_use]
    pub fn resolver<F, Fut>(mut self, lookup: F) -> Self
    where
        F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        let lookup: Lookup = Arc::new(move |host| Box::pin(lookup.clone()(host)));
        self.resolver.lookup = Some(lookup);
        self
    }

    /// Sets which redirects are followed.
    #[must_use]
    pub fn redirects(mut self, redirects: Redirects) -> Self {
        self.redirects = redirects;
        self
    }

    /// Sets the size limit of a response, an event and a WebSocket message. Default: 32 MiB.
    #[must_use]
    pub fn max_response(mut self, bytes: usize) -> Self {
        self.max_response = bytes;
        self
    }

    /// The size limit of a response, for connections made by other means.
    pub fn response_limit(&self) -> usize {
        self.max_response
    }

    /// Trusts the certificates in `pem`, besides the platform's.
    #[must_use]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.roots.push(pem.into());
        self
    }

    /// Speaks HTTP/2 only, with or without TLS, as gRPC needs. The default is HTTP/1.1.
    #[cfg(feature = "http2")]
    #[must_use]
    pub fn http2_only(mut self) -> Self {
        self.http2_only = true;
        self
    }

    fn tls_config(&self) -> Result<rustls::ClientConfig, HttpError> {
        let mut roots = Vec::new();
        for pem in &self.roots {
            let pem = pem.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(pem);
            match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
                Ok(found) if !found.is_empty() => roots.extend(found),
                _ => {
                    return Err(HttpError::invalid(
                        "the root certificates are not certificates in PEM form",
                    ));
                }
            }
        }
        tls::config(roots)
            .map_err(|error| HttpError::invalid(format!("cannot set up TLS: {error}")))
    }

    /// Makes the client.
    pub fn build(&self) -> Result<HttpClient, HttpError> {
        let mut tls = self.tls_config()?;
        tls.alpn_protocols = vec![if self.http2_only { "h2" } else { "http/1.1" }.into()];
        let builder = |resolver: Resolver| {
            let builder = reqwest::Client::builder();
            let builder = match self.http2_only {
                // Here reqwest repeats what the server says that it did not begin.
                #[cfg(feature = "http2")]
                true => builder.http2_prior_knowledge(),
                _ => builder.retry(reqwest::retry::never()),
            };
            builder
                .tls_backend_preconfigured(tls.clone())
                .dns_resolver(resolver)
                .user_agent(concat!("tieline/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(self.connect_timeout)
                // Servers drop idle connections, Node and uvicorn after 5 s. A request that
                // meets one as it closes cannot be told from a request that ran.
                .pool_idle_timeout(Duration::from_secs(4))
                .redirect(reqwest::redirect::Policy::none())
        };
        // The proxy is the user's choice, so the filter is for what lies behind it.
        let to_proxy = || {
            builder(Resolver {
                filter: AddressFilter::any(),
                ..self.resolver.clone()
            })
        };
        let proxied = match &self.proxy {
            Proxy::None => None,
            Proxy::System => Some(Proxied {
                client: to_proxy().build()?,
                only: Some(Matcher::from_system()),
            }),
            Proxy::Url(url) => {
                let proxy = reqwest::Proxy::all(url.expose()).ok();
                let proxy = proxy.filter(|_| is_proxy(url.expose())).ok_or_else(|| {
                    HttpError::invalid("the proxy URL is not a valid HTTP, HTTPS or SOCKS URL")
                })?;
                Some(Proxied {
                    client: to_proxy().proxy(proxy).build()?,
                    only: None,
                })
            }
        };
        let direct = builder(self.resolver.clone()).no_proxy().build()?;
        Ok(HttpClient(Arc::new(Inner {
            direct,
            proxied,
            headers: self.header_map()?,
            options: self.clone(),
        })))
    }

    fn header_map(&self) -> Result<HeaderMap, HttpError> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            // A bad name is not quoted: it is often a whole header line, credential included.
            let name: HeaderName = name.trim().parse().map_err(|_| {
                HttpError::invalid("a header name holds a character that HTTP forbids")
            })?;
            let mut value = HeaderValue::from_str(value.expose().trim()).map_err(|_| {
                HttpError::invalid(format!(
                    "the {name} header holds a character that HTTP forbids"
                ))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

/// reqwest takes a proxy of any other scheme too, and then connects without it.
fn is_proxy(url: &str) -> bool {
    const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
    url.split_once("://")
        .is_none_or(|(scheme, _)| SCHEMES.contains(&&*scheme.to_ascii_lowercase()))
}

impl fmt::Debug for ClientOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientOptions")
            .field("filter", &self.resolver.filter)
            .field("timeout", &self.timeout)
            .field("redirects", &self.redirects)
            .field("max_response", &self.max_response)
            .finish_non_exhaustive()
    }
}
