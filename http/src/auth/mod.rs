//! Authentication of requests, and the challenges that answer a failure.

mod caller;
#[cfg(feature = "jwt")]
mod jwt;
mod metadata;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

pub use caller::Caller;
#[cfg(feature = "jwt")]
pub use jwt::JwtVerifier;
pub use metadata::ResourceMetadata;

use crate::Secret;

/// Turns a token into the caller it stands for.
///
/// An async closure that takes a [`Secret`] is a verifier.
#[async_trait]
pub trait Verifier: Send + Sync + 'static {
    /// Checks `token`.
    async fn verify(&self, token: Secret) -> Result<Caller, AuthError>;
}

#[async_trait]
impl<F, Fut> Verifier for F
where
    F: FnOnce(Secret) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Caller, AuthError>> + Send,
{
    async fn verify(&self, token: Secret) -> Result<Caller, AuthError> {
        self.clone()(token).await
    }
}

/// Why a request was not admitted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AuthError {
    /// No credentials were sent.
    #[error("authentication is required")]
    Missing,
    /// The token is not good. The reason is shown to the client: keep the token out of it.
    #[error("the token is not valid: {0}")]
    InvalidToken(String),
    /// The caller is known, but the request needs these scopes.
    #[error("the request needs the scopes: {}", .0.join(" "))]
    InsufficientScope(Vec<String>),
    /// The token could not be checked. The reason goes to the log, not to the client.
    #[error("tokens cannot be checked at the moment")]
    Unavailable(String),
}

impl AuthError {
    /// An [`AuthError::InvalidToken`].
    pub fn invalid(reason: impl Into<String>) -> Self {
        Self::InvalidToken(reason.into())
    }

    /// The HTTP status that answers this error.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Missing | Self::InvalidToken(_) => StatusCode::UNAUTHORIZED,
            Self::InsufficientScope(_) => StatusCode::FORBIDDEN,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// How a server authenticates requests. Tokens are read from headers, never from the query.
#[derive(Clone)]
pub struct Auth {
    schemes: Vec<Scheme>,
    scopes: Vec<String>,
    optional: bool,
    metadata: Option<ResourceMetadata>,
}

#[derive(Clone)]
struct Scheme {
    header: HeaderName,
    bearer: bool,
    verifier: Arc<dyn Verifier>,
}

impl Auth {
    /// Reads `Authorization: Bearer …` and asks `verifier`.
    pub fn bearer(verifier: impl Verifier) -> Self {
        Self::with(Scheme {
            header: AUTHORIZATION,
            bearer: true,
            verifier: Arc::new(verifier),
        })
    }

    /// Reads a key from `header` and asks `verifier`.
    ///
    /// # Panics
    /// If `header` is not a header name.
    #[track_caller]
    pub fn api_key(header: impl AsRef<str>, verifier: impl Verifier) -> Self {
        let header = header
            .as_ref()
            .parse()
            .expect("an API key needs a valid header name");
        Self::with(Scheme {
            header,
            bearer: false,
            verifier: Arc::new(verifier),
        })
    }

    /// Admits one fixed bearer token, as the subject `token`.
    pub fn token(token: impl Into<Secret>) -> Self {
        let (expected, caller) = (Arc::new(token.into()), Caller::new("token"));
        Self::bearer(async move |token: Secret| {
            if token == *expected {
                Ok(caller)
            } else {
                Err(AuthError::invalid("it is unknown"))
            }
        })
    }

    fn with(scheme: Scheme) -> Self {
        Self {
            schemes: vec![scheme],
            scopes: Vec::new(),
            optional: false,
            metadata: None,
        }
    }

    /// Also admits the credentials that `other` admits. The scopes of both are required.
    #[must_use]
    pub fn or(mut self, other: Self) -> Self {
        self.schemes.extend(other.schemes);
        self.metadata = self.metadata.or(other.metadata);
        self.require_scopes(other.scopes)
    }

    /// Requires these scopes of every caller.
    #[must_use]
    pub fn require_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Admits requests without credentials, which then have no caller. Bad ones still fail.
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Publishes `metadata`, points challenges at it, and allows its resource's host.
    #[must_use]
    pub fn metadata(mut self, metadata: ResourceMetadata) -> Self {
        self.metadata = Some(metadata);
        self
    }

    /// The metadata that is published.
    pub fn resource_metadata(&self) -> Option<&ResourceMetadata> {
        self.metadata.as_ref()
    }

    /// Whether bearer tokens are read.
    pub fn takes_bearer(&self) -> bool {
        self.schemes.iter().any(|scheme| scheme.bearer)
    }

    /// The headers that API keys are read from.
    pub fn api_key_headers(&self) -> impl Iterator<Item = &HeaderName> {
        self.schemes
            .iter()
            .filter(|scheme| !scheme.bearer)
            .map(|scheme| &scheme.header)
    }

    /// The scopes that every caller needs.
    pub fn required_scopes(&self) -> &[String] {
        &self.scopes
    }

    /// Whether requests without credentials are admitted.
    pub fn is_optional(&self) -> bool {
        self.optional
    }

    /// Finds the caller of a request with these headers.
    pub async fn authenticate(&self, headers: &HeaderMap) -> Result<Option<Caller>, AuthError> {
        let mut failure = AuthError::Missing;
        for scheme in &self.schemes {
            let Some(token) = scheme.token(headers)? else {
                continue;
            };
            match scheme.verifier.verify(token).await {
                Ok(caller) if self.scopes.iter().all(|scope| caller.has_scope(scope)) => {
                    return Ok(Some(caller));
                }
                Ok(_) => return Err(AuthError::InsufficientScope(self.scopes.clone())),
                // An outage outranks a refusal, which would make the client discard its token.
                Err(_) if matches!(failure, AuthError::Unavailable(_)) => {}
                Err(error) => failure = error,
            }
        }
        if self.optional && failure == AuthError::Missing {
            Ok(None)
        } else {
            Err(failure)
        }
    }

    /// The `WWW-Authenticate` value that answers `error`, if one does.
    pub fn challenge(&self, error: &AuthError) -> Option<HeaderValue> {
        if !self.takes_bearer() {
            let header = &self.schemes.first()?.header;
            let challenge = HeaderValue::try_from(format!("ApiKey header=\"{header}\"")).ok();
            return challenge.filter(|_| error.status() == StatusCode::UNAUTHORIZED);
        }
        bearer_challenge(error, &self.scopes, self.metadata.as_ref())
    }

    /// Keeps credentials out of the `Debug` output of `headers`.
    #[cfg(feature = "server")]
    pub(crate) fn conceal(&self, headers: &mut HeaderMap) {
        for scheme in &self.schemes {
            if let Some(value) = headers.get_mut(&scheme.header) {
                value.set_sensitive(true);
            }
        }
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth")
            .field("scopes", &self.scopes)
            .field("optional", &self.optional)
            .field("metadata", &self.metadata)
            .finish_non_exhaustive()
    }
}

impl Scheme {
    fn token(&self, headers: &HeaderMap) -> Result<Option<Secret>, AuthError> {
        let mut values = headers.get_all(&self.header).iter();
        let Some(value) = values.next() else {
            return Ok(None);
        };
        let (Ok(mut token), None) = (value.to_str(), values.next()) else {
            return Err(AuthError::invalid(format!(
                "the {} header is malformed",
                self.header
            )));
        };
        if self.bearer {
            let (scheme, rest) = token.split_once(' ').unwrap_or((token, ""));
            if !scheme.eq_ignore_ascii_case("bearer") {
                return Ok(None);
            }
            token = rest;
        }
        match token.trim() {
            "" => Err(AuthError::invalid("it is empty")),
            token => Ok(Some(token.into())),
        }
    }
}

/// A challenge after RFC 6750. `required` are the scopes that every request needs.
pub(crate) fn bearer_challenge(
    error: &AuthError,
    required: &[String],
    metadata: Option<&ResourceMetadata>,
) -> Option<HeaderValue> {
    let mut scopes = required.to_vec();
    let mut params = match error {
        AuthError::Missing => vec![],
        AuthError::InvalidToken(reason) => {
            vec![
                ("error", "invalid_token".to_owned()),
                ("error_description", reason.clone()),
            ]
        }
        AuthError::InsufficientScope(needed) => {
            scopes.extend(
                needed
                    .iter()
                    .filter(|scope| !required.contains(scope))
                    .cloned(),
            );
            vec![("error", "insufficient_scope".to_owned())]
        }
        AuthError::Unavailable(_) => return None,
    };
    params.extend((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
    params.extend(metadata.map(|metadata| ("resource_metadata", metadata.url())));
    if params.is_empty() {
        // The grammar wants at least one parameter.
        params.push(("realm", "api".to_owned()));
    }
    let unquotable = |c| !matches!(c, ' '..='~') || matches!(c, '"' | '\\');
    let params: Vec<_> = params
        .iter()
        .map(|(name, value)| format!("{name}=\"{}\"", value.replace(unquotable, "?")))
        .collect();
    HeaderValue::try_from(format!("Bearer {}", params.join(", "))).ok()
}
