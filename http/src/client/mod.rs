//! The HTTP client that every protocol shares.

mod error;
mod options;
mod resolve;
mod response;
mod tls;
mod transport;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Method};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{IntoUrl, RequestBuilder};
use tokio::time::{Instant, timeout_at};
use url::{Host, ParseError, Url};

pub use error::{HttpError, HttpErrorKind};
pub use options::{ClientOptions, Redirects};
pub use response::{ClientResponse, EventStream};

use crate::info::header;

const MAX_REDIRECTS: usize = 10;
const NO_SCHEME: &str = "the URL must start with http:// or https://";

/// Sends requests under one set of [`ClientOptions`]. Clones share their connections.
///
/// Build a request with [`get`](Self::get), [`post`](Self::post) or [`request`](Self::request)
/// and pass it to [`send`](Self::send). reqwest's own `send` would skip the options.
#[derive(Clone)]
pub struct HttpClient(Arc<Inner>);

struct Inner {
    direct: reqwest::Client,
    proxied: Option<Proxied>,
    headers: HeaderMap,
    options: ClientOptions,
}

struct Proxied {
    client: reqwest::Client,
    /// The system's rules for which URLs go through a proxy. Without them, all do.
    only: Option<Matcher>,
}

impl HttpClient {
    /// The options that the client was built from.
    pub fn options(&self) -> &ClientOptions {
        &self.0.options
    }

    /// Starts a request.
    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        self.0.direct.request(method, url)
    }

    /// Starts a GET request.
    pub fn get(&self, url: impl IntoUrl) -> RequestBuilder {
        self.request(Method::GET, url)
    }

    /// Starts a POST request.
    pub fn post(&self, url: impl IntoUrl) -> RequestBuilder {
        self.request(Method::POST, url)
    }

    /// Sends a request, once, and waits for the response's headers. Any status is a response.
    pub async fn send(&self, request: RequestBuilder) -> Result<ClientResponse, HttpError> {
        let mut request = request.build()?;
        for (name, value) in &self.0.headers {
            request
                .headers_mut()
                .entry(name)
                .or_insert_with(|| value.clone());
        }
        let deadline = self
            .0
            .options
            .timeout
            .map(|timeout| Instant::now() + timeout);
        let url = request.url().clone();
        let (response, sent) = within(deadline, &url, Box::pin(self.follow(request))).await?;
        Ok(ClientResponse::new(
            response,
            sent,
            self.0.options.max_response,
            deadline,
        ))
    }

    /// Checks `url` against the address filter without connecting, as when a webhook is
    /// registered. Every request is checked again when it is sent.
    pub async fn check(&self, url: &Url) -> Result<(), HttpError> {
        let resolver = &self.0.options.resolver;
        if let Some(name) = self
            .check_literal(url)?
            .filter(|name| !resolver.filter.allows_host(name))
        {
            resolver
                .addresses(name)
                .await
                .map_err(|error| error.at(url))?;
        }
        Ok(())
    }

    /// The addresses of `url`'s host, if the filter admits them all, for connections made by
    /// other means.
    pub async fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, HttpError> {
        match self.check_literal(url)? {
            Some(name) => self
                .0
                .options
                .resolver
                .addresses(name)
                .await
                .map_err(|error| error.at(url)),
            None => Ok(literal(url).into_iter().collect()),
        }
    }

    /// Checks the scheme and an address written in the URL. A name is returned for resolving.
    fn check_literal<'a>(&self, url: &'a Url) -> Result<Option<&'a str>, HttpError> {
        check_scheme(url)?;
        if let Some(address) = literal(url) {
            let filter = &self.0.options.resolver.filter;
            filter
                .check_ip(address)
                .map_err(|refused| HttpError::from(refused).at(url))?;
        }
        Ok(url.domain())
    }

    /// Redirects are followed here, not by reqwest, so that each hop passes the filter and no
    /// custom header reaches another origin. Also returns the last request, if it can be copied.
    async fn follow(
        &self,
        mut request: reqwest::Request,
    ) -> Result<(reqwest::Response, Option<reqwest::Request>), HttpError> {
        let mut hops = 0;
        loop {
            let copy = request.try_clone();
            let response = self.route(request.url()).await?.execute(request).await?;
            let target = copy
                .as_ref()
                .and_then(|sent| self.redirect(sent.method(), &response));
            match (copy, target) {
                (Some(mut next), Some(target)) if hops < MAX_REDIRECTS => {
                    if target.origin() != next.url().origin() {
                        let all = std::mem::take(next.headers_mut());
                        let kept = [ACCEPT, CONTENT_TYPE]
                            .map(|name| Some((name.clone(), all.get(name)?.clone())));
                        next.headers_mut().extend(kept.into_iter().flatten());
                    }
                    *next.url_mut() = target;
                    request = next;
                    hops += 1;
                }
                (copy, _) => return Ok((response, copy)),
            }
        }
    }

    fn redirect(&self, method: &Method, response: &reqwest::Response) -> Option<Url> {
        match (response.status().as_u16(), method) {
            (307 | 308, _) | (301..=303, &Method::GET | &Method::HEAD) => {}
            _ => return None,
        }
        let from = response.url();
        let to = from.join(header(response.headers(), LOCATION)?).ok()?;
        let allowed = match self.0.options.redirects {
            Redirects::None => false,
            Redirects::SameOrigin => to.origin() == from.origin(),
            Redirects::Any => to.scheme() == "https" || to.scheme() == from.scheme(),
        };
        allowed.then_some(to)
    }

    async fn route(&self, url: &Url) -> Result<&reqwest::Client, HttpError> {
        self.check_literal(url)?;
        match self
            .0
            .proxied
            .as_ref()
            .filter(|proxied| proxied.serves(url))
        {
            // A proxy resolves the name itself, so it can only be checked beforehand.
            Some(proxied) => self.check(url).await.map(|()| &proxied.client),
            None => Ok(&self.0.direct),
        }
    }
}

impl Proxied {
    fn serves(&self, url: &Url) -> bool {
        self.only.as_ref().is_none_or(|rules| {
            !is_loopback(url)
                && url
                    .as_str()
                    .parse()
                    .is_ok_and(|uri| rules.intercept(&uri).is_some())
        })
    }
}

impl fmt::Debug for HttpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpClient").field(&self.0.options).finish()
    }
}

async fn within<T>(
    deadline: Option<Instant>,
    url: &Url,
    work: impl Future<Output = Result<T, HttpError>>,
) -> Result<T, HttpError> {
    let Some(deadline) = deadline else {
        return work.await;
    };
    let late = |_| HttpError::new(HttpErrorKind::Timeout, "no answer in time").at(url);
    timeout_at(deadline, work).await.map_err(late)?
}

/// Parses an `http` or `https` URL. The error does not quote it.
pub fn parse_url(url: &str) -> Result<Url, HttpError> {
    match Url::parse(url) {
        Ok(url) => check_scheme(&url).map(|()| url),
        Err(ParseError::RelativeUrlWithoutBase) => Err(HttpError::invalid(NO_SCHEME)),
        Err(error) => Err(HttpError::invalid(format!("the URL is not valid: {error}"))),
    }
}

fn check_scheme(url: &Url) -> Result<(), HttpError> {
    match url.scheme() {
        "http" | "https" => Ok(()),
        _ => Err(HttpError::invalid(NO_SCHEME)),
    }
}

fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// Whether `url` names this machine, going by its text alone.
pub fn is_loopback(url: &Url) -> bool {
    literal(url).is_some_and(|address| address.to_canonical().is_loopback())
        || url
            .domain()
            .is_some_and(|name| name == "localhost" || name.ends_with(".localhost"))
}
