//! The `Host` and `Origin` checks, and CORS for the origins that pass.

use std::net::{Ipv4Addr, Ipv6Addr};

use http::header::{self, HOST, ORIGIN};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::{Response, response};

#[derive(Clone, Debug, Default)]
pub(super) struct Guard {
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Guard {
    pub(super) fn allow_host(&mut self, host: &str) {
        let authority = split_url(host).1;
        self.hosts
            .push(host_of(authority).unwrap_or(authority).to_owned());
    }

    /// Stores the origin as browsers write it: no path, and no default port.
    pub(super) fn allow_origin(&mut self, origin: &str) {
        let origin = origin.to_ascii_lowercase();
        self.origins.push(match split_url(&origin) {
            (None, authority) => authority.to_owned(),
            (Some(scheme), authority) => {
                let default_port = if scheme == "http" { ":80" } else { ":443" };
                format!(
                    "{scheme}://{}",
                    authority.strip_suffix(default_port).unwrap_or(authority)
                )
            }
        });
    }

    /// Gives the origin that the response must name for CORS, if any, or the reason to refuse.
    pub(super) fn check(&self, head: &Parts) -> Result<Option<HeaderValue>, &'static str> {
        let target = head.uri.authority().map(|authority| authority.as_str());
        let hosts = head
            .headers
            .get_all(HOST)
            .iter()
            .map(|host| host.to_str().unwrap_or_default());
        let mut addressed = None;
        for authority in hosts.chain(target) {
            if !host_of(authority).is_some_and(|host| self.admits_host(host)) {
                return Err("this Host is not allowed; the server can add it with `allow_host`");
            }
            addressed = Some(authority);
        }

        let Some(value) = head.headers.get(ORIGIN) else {
            return Ok(None);
        };
        let origin = value.to_str().unwrap_or_default();
        if self
            .origins
            .iter()
            .any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(origin))
        {
            return Ok(Some(value.clone()));
        }
        match (origin.split_once("://"), addressed) {
            (Some(("http" | "https", from)), Some(to)) if from.eq_ignore_ascii_case(to) => Ok(None),
            _ => Err("this Origin is not allowed; the server can add it with `allow_origin`"),
        }
    }

    /// Rebinding needs a name that the attacker resolves, so addresses are always safe.
    fn admits_host(&self, host: &str) -> bool {
        host.parse::<Ipv4Addr>().is_ok()
            || covers("localhost", host)
            || covers("*.localhost", host)
            || self.hosts.iter().any(|pattern| covers(pattern, host))
            || host.parse::<Ipv6Addr>().is_ok()
    }
}

fn covers(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(suffix) if suffix.is_empty() || suffix.starts_with('.') => host
            .get(host.len().saturating_sub(suffix.len())..)
            .is_some_and(|end| end.eq_ignore_ascii_case(suffix)),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

/// The scheme, if there is one, and the authority.
fn split_url(url: &str) -> (Option<&str>, &str) {
    let (scheme, rest) = url
        .split_once("://")
        .map_or((None, url), |(scheme, rest)| (Some(scheme), rest));
    (scheme, rest.split(['/', '?', '#']).next().unwrap_or(rest))
}

/// The host of `host[:port]`, without brackets or a final dot.
fn host_of(authority: &str) -> Option<&str> {
    let (host, port) = match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => authority.split_at(authority.find(':').unwrap_or(authority.len())),
    };
    let plain = |b: u8| b.is_ascii_alphanumeric() || matches!(b, b'.' | b'-' | b'_' | b':' | b'*');
    let port_is_number =
        port.is_empty() || port.strip_prefix(':')?.bytes().all(|b| b.is_ascii_digit());
    (port_is_number && host.bytes().all(plain)).then(|| host.trim_end_matches('.'))
}

/// The answer to a CORS preflight, if `head` is one.
pub(super) fn preflight(head: &Parts) -> Option<Response> {
    let method = head.headers.get(header::ACCESS_CONTROL_REQUEST_METHOD);
    let method = method.filter(|_| head.method == Method::OPTIONS)?;
    let mut response = response::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, method.clone());
    headers.insert(
        header::ACCESS_CONTROL_MAX_AGE,
        HeaderValue::from_static("600"),
    );
    for names in head.headers.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    Some(response)
}

/// Lets a page of `origin` read a response. Cookies are not allowed, which makes `*` valid.
pub(super) fn share_with(origin: HeaderValue, headers: &mut HeaderMap) {
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("*"),
    );
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}
