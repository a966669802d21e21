//! Finding a server's authorization server (RFC 9728 and RFC 8414).
//!
//! Identifiers stay strings throughout: parsing one as a URL may add a slash,
//! and they are compared byte for byte.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tieline_http::http::header::ACCEPT;
use tieline_http::{HttpClient, Url, is_loopback, parse_url};
use tieline_jsonrpc::wire::lenient;
use tieline_jsonrpc::{Result, excerpt};

use super::challenge::Challenge;
use super::failure;

/// Who issues a server's tokens, and for what.
pub(super) struct Discovery {
    pub(super) resource: String,
    pub(super) scopes: Vec<String>,
    pub(super) issuer: Issuer,
    /// Whether both servers take tokens that are bound to a key.
    pub(super) dpop: bool,
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
    #[serde(default, deserialize_with = "lenient")]
    authorization_servers: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    scopes_supported: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    dpop_signing_alg_values_supported: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    dpop_bound_access_tokens_required: bool,
}

#[derive(Default, Deserialize)]
pub(super) struct Issuer {
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) registration_endpoint: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub(super) scopes_supported: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub(super) grant_types_supported: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub(super) code_challenge_methods_supported: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub(super) token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub(super) client_id_metadata_document_supported: bool,
    #[serde(default, deserialize_with = "lenient")]
    pub(super) authorization_response_iss_parameter_supported: bool,
    #[serde(default, deserialize_with = "lenient")]
    dpop_signing_alg_values_supported: Vec<String>,
}

/// Of several authorization servers, `preferred` is taken if it is among them.
pub(super) async fn discover(
    http: &HttpClient,
    server: &Url,
    challenge: &Challenge,
    preferred: Option<&str>,
) -> Result<Discovery> {
    let Some(resource) = resource(http, server, challenge).await? else {
        return own_issuer(http, server).await;
    };
    if !covers(&resource.resource, server) {
        let named = excerpt(&resource.resource);
        return Err(failure(format!(
            "the server's metadata is for another resource, {named}"
        )));
    }
    let named = &resource.authorization_servers;
    let name = (named.iter().find(|name| Some(name.as_str()) == preferred))
        .or(named.first())
        .ok_or_else(|| failure("the server's metadata names no authorization server"))?;
    let issuer = issuer(http, name).await?;
    let issuer = issuer.ok_or_else(|| failure(format!("{} has no metadata", excerpt(name))))?;
    if issuer.issuer != *name {
        let (name, claimed) = (excerpt(name), excerpt(&issuer.issuer));
        return Err(failure(format!(
            "the metadata of {name} names another issuer, {claimed}"
        )));
    }
    let wants_dpop = challenge.offers_dpop
        || resource.dpop_bound_access_tokens_required
        || lists(&resource.dpop_signing_alg_values_supported, "ES256");
    Ok(Discovery {
        dpop: wants_dpop && lists(&issuer.dpop_signing_alg_values_supported, "ES256"),
        resource: resource.resource,
        scopes: resource.scopes_supported,
        issuer,
    })
}

async fn resource(
    http: &HttpClient,
    server: &Url,
    challenge: &Challenge,
) -> Result<Option<Resource>> {
    const NAME: &str = "oauth-protected-resource";
    let Some(named) = &challenge.resource_metadata else {
        let places = [
            well_known(server, NAME, server.path()),
            well_known(server, NAME, ""),
        ];
        return first(http, places.into()).await;
    };
    let named = server
        .join(named)
        .map_err(|_| failure("`resource_metadata` is not a URL"))?;
    match first(http, vec![named]).await? {
        None => Err(failure(
            "the metadata that the server points to is not there",
        )),
        found => Ok(found),
    }
}

async fn issuer(http: &HttpClient, name: &str) -> Result<Option<Issuer>> {
    let url = secure(name)?;
    let path = url.path().trim_end_matches('/');
    let mut appended = url.clone();
    appended.set_path(&format!("{path}/.well-known/openid-configuration"));
    let places = vec![
        well_known(&url, "oauth-authorization-server", path),
        well_known(&url, "openid-configuration", path),
        appended,
    ];
    first(http, places).await
}

/// A server of revision 2025-03-26 has no resource metadata: its own origin
/// issues tokens, at fixed paths unless it publishes others.
async fn own_issuer(http: &HttpClient, server: &Url) -> Result<Discovery> {
    let origin = server.origin().ascii_serialization();
    let issuer = match issuer(http, &origin).await? {
        // Nobody spelled this name out, so both spellings of the origin are right.
        Some(issuer) if issuer.issuer.trim_end_matches('/') == origin => issuer,
        Some(_) => {
            return Err(failure(format!(
                "the metadata of {origin} names another issuer"
            )));
        }
        None => Issuer {
            authorization_endpoint: Some(format!("{origin}/authorize")),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            code_challenge_methods_supported: vec!["S256".to_owned()],
            issuer: origin,
            ..Issuer::default()
        },
    };
    let resource = without_query(server);
    Ok(Discovery {
        resource,
        scopes: Vec::new(),
        issuer,
        dpop: false,
    })
}

/// The first of `places` that holds a document.
async fn first<T: DeserializeOwned>(http: &HttpClient, mut places: Vec<Url>) -> Result<Option<T>> {
    places.dedup();
    for place in places {
        let response = http
            .send(http.get(place).header(ACCEPT, "application/json"))
            .await?;
        // Web applications answer every path with their page.
        let is_page = response.has_content_type("text/html");
        match response.error_for_status().await {
            Ok(response) if !is_page => return Ok(Some(response.json().await?)),
            Err(error) if error.is_transient() => return Err(error.into()),
            _ => {}
        }
    }
    Ok(None)
}

fn well_known(base: &Url, name: &str, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!(
        "/.well-known/{name}{}",
        path.trim_end_matches('/')
    ));
    url.set_query(None);
    url
}

/// Whether `resource` is the server's URL, or a path above it.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = server
            .path()
            .strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

pub(super) fn without_query(url: &Url) -> String {
    let path = Some(url.path()).filter(|path| *path != "/");
    url.origin().ascii_serialization() + path.unwrap_or_default()
}

/// Parses the URL of an authorization server's endpoint.
pub(super) fn secure(endpoint: &str) -> Result<Url> {
    let url = parse_url(endpoint)?;
    if url.scheme() == "https" || is_loopback(&url) {
        return Ok(url);
    }
    let origin = url.origin().ascii_serialization();
    Err(failure(format!(
        "the authorization server {origin} does not use HTTPS"
    )))
}

pub(super) fn lists(list: &[String], item: &str) -> bool {
    list.iter().any(|listed| listed == item)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_only_its_own_paths() {
        let server = Url::parse("https://a.example/team/mcp?key=1").unwrap();
        for resource in [
            "https://a.example",
            "https://a.example/team/",
            "https://A.example/team/mcp",
        ] {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in [
            "https://b.example",
            "http://a.example",
            "https://a.example/te",
            "team",
        ] {
            assert!(!covers(resource, &server), "{resource}");
        }
    }

    #[test]
    fn endpoints_need_https_away_from_loopback() {
        assert!(secure("https://a.example/token").is_ok());
        assert!(secure("http://127.0.0.1:1/token").is_ok());
        assert!(secure("http://a.example/token").is_err());
        assert!(secure("javascript:alert(1)").is_err());
    }
}
