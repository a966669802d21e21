use http::Uri;
use serde_json::{Map, Value, json};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// The document that tells OAuth clients where to get a token for this server (RFC 9728).
#[derive(Clone, Debug)]
pub struct ResourceMetadata {
    resource: Uri,
    members: Map<String, Value>,
}

impl ResourceMetadata {
    /// Describes the server whose public URL is `resource` and whose tokens come from `issuer`.
    /// Both are published exactly as given, since clients compare them as text.
    ///
    /// # Panics
    /// If `resource` is not an absolute URL.
    #[track_caller]
    pub fn new(resource: impl Into<String>, issuer: impl Into<String>) -> Self {
        let resource = resource.into();
        let uri = resource
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.scheme().is_some());
        let uri =
            uri.expect("the resource must be an absolute URL, such as https://example.com/mcp");
        Self {
            resource: uri,
            members: Map::new(),
        }
        .member("resource", resource)
        .member("authorization_servers", json!([issuer.into()]))
        .member("bearer_methods_supported", json!(["header"]))
    }

    /// Lists the scopes that clients may ask for.
    #[must_use]
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.member(
            "scopes_supported",
            scopes.into_iter().map(Into::into).collect::<Vec<String>>(),
        )
    }

    /// Sets any other member, such as `resource_name`.
    #[must_use]
    pub fn member(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.members.insert(name.into(), value.into());
        self
    }

    /// The path at which clients look for the document. Route it to the service when you
    /// mount that in a larger application.
    pub fn path(&self) -> String {
        match self.resource.path() {
            "/" => WELL_KNOWN.to_owned(),
            path => format!("{WELL_KNOWN}{path}"),
        }
    }

    /// The document's public URL.
    pub fn url(&self) -> String {
        let scheme = self.resource.scheme_str().unwrap_or_default();
        let authority = self
            .resource
            .authority()
            .map_or("", |authority| authority.as_str());
        format!("{scheme}://{authority}{}", self.path())
    }

    /// The document.
    pub fn to_json(&self) -> String {
        Value::Object(self.members.clone()).to_string()
    }

    #[cfg(feature = "server")]
    pub(crate) fn host(&self) -> &str {
        self.resource.host().unwrap_or_default()
    }

    /// Some clients look at the root only, so the document is served there as well.
    #[cfg(feature = "server")]
    pub(crate) fn is_at(&self, path: &str) -> bool {
        path.strip_prefix(WELL_KNOWN)
            .is_some_and(|rest| rest.is_empty() || rest == self.resource.path())
    }
}
