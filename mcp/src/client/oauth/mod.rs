//! Authorization of an HTTP client, from the server's first challenge to a
//! token that is kept fresh.
//!
//! ```no_run
//! use tieline_mcp::Client;
//! use tieline_mcp::client::oauth::{FileStore, Loopback, OAuth};
//!
//! # async fn run() -> tieline_mcp::Result<()> {
//! let oauth = OAuth::sign_in(Loopback::browser()).store(FileStore::new(".credentials"));
//! let server = Client::builder().oauth(oauth).connect("https://mcp.example.com/mcp").await?;
//! # Ok(()) }
//! ```

mod authorizer;
mod challenge;
mod discovery;
mod identity;
mod loopback;
mod proof;
mod renewal;
mod sign_in;
mod store;
mod token;

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tieline_http::http::StatusCode;
use tieline_http::{AddressFilter, Secret};
use tieline_jsonrpc::{Error, Result, excerpt};

pub(crate) use authorizer::Authorizer;
pub use identity::{Identity, SigningKey};
pub use loopback::Loopback;
pub use sign_in::{Attempt, SignIn};
pub use store::{CredentialStore, FileStore, MemoryStore};

/// How a client gets its tokens. One value may serve many servers.
#[derive(Clone)]
pub struct OAuth {
    grant: Grant,
    identity: Option<Identity>,
    metadata_document: Option<String>,
    store: Arc<dyn CredentialStore>,
    scopes: Vec<String>,
    filter: Option<AddressFilter>,
    resource_on_refresh: bool,
}

#[derive(Clone)]
enum Grant {
    SignIn(Arc<dyn SignIn>),
    ClientCredentials,
    Workload(TokenSource),
    Enterprise(Box<IdentityProvider>),
}

/// Gives a token that was issued elsewhere, for the authorization server named.
type TokenSource = Arc<dyn Fn(String) -> BoxFuture<'static, Result<String>> + Send + Sync>;

fn token_source<F, Fut>(source: F) -> TokenSource
where
    F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<String>> + Send + 'static,
{
    Arc::new(move |issuer| Box::pin(source.clone()(issuer)))
}

impl OAuth {
    /// Acts for a person, who signs in through `sign_in`.
    pub fn sign_in(sign_in: impl SignIn) -> Self {
        Self::new(Grant::SignIn(Arc::new(sign_in)))
    }

    /// Acts for the program itself: the client credentials grant.
    pub fn client_credentials(identity: Identity) -> Self {
        Self::new(Grant::ClientCredentials).identity(identity)
    }

    /// Acts for a workload that its platform vouches for. `assertion` gets the
    /// issuer that the server named, and gives the platform's JWT for it.
    pub fn workload<F, Fut>(identity: Identity, assertion: F) -> Self
    where
        F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<String>> + Send + 'static,
    {
        Self::new(Grant::Workload(token_source(assertion))).identity(identity)
    }

    /// Acts for a person who is signed in to their organization, whose
    /// `provider` decides on access with no further question.
    pub fn enterprise(identity: Identity, provider: IdentityProvider) -> Self {
        Self::new(Grant::Enterprise(Box::new(provider))).identity(identity)
    }

    fn new(grant: Grant) -> Self {
        Self {
            grant,
            identity: None,
            metadata_document: None,
            store: Arc::new(MemoryStore::new()),
            scopes: Vec::new(),
            filter: None,
            resource_on_refresh: true,
        }
    }

    /// Uses a client that was registered beforehand.
    #[must_use]
    pub fn identity(mut self, identity: Identity) -> Self {
        self.identity = Some(identity);
        self
    }

    /// Uses the URL of your client's metadata document as its id, wherever the
    /// authorization server allows that.
    #[must_use]
    pub fn metadata_document(mut self, url: impl Into<String>) -> Self {
        self.metadata_document = Some(url.into());
        self
    }

    /// Keeps registrations and tokens in `store`, in place of memory.
    #[must_use]
    pub fn store(mut self, store: impl CredentialStore) -> Self {
        self.store = Arc::new(store);
        self
    }

    /// Asks for these scopes as well as those that the server names.
    #[must_use]
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Sets where the URLs that a server names may lead. By default those of a
    /// public server lead to public addresses only.
    #[must_use]
    pub fn address_filter(mut self, filter: AddressFilter) -> Self {
        self.filter = Some(filter);
        self
    }

    /// Leaves `resource` out of refresh requests, against the specification,
    /// for an authorization server that refuses it there.
    #[must_use]
    pub fn omit_resource_on_refresh(mut self) -> Self {
        self.resource_on_refresh = false;
        self
    }

    /// The extension that a client with this grant declares.
    pub(crate) fn extension(&self) -> Option<&'static str> {
        match self.grant {
            Grant::ClientCredentials => Some("io.modelcontextprotocol/oauth-client-credentials"),
            Grant::Enterprise(_) => {
                Some("io.modelcontextprotocol/enterprise-managed-authorization")
            }
            Grant::SignIn(_) | Grant::Workload(_) => None,
        }
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("identity", &self.identity)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}

/// An organization's identity provider, for [`OAuth::enterprise`].
#[derive(Clone)]
pub struct IdentityProvider {
    token_endpoint: String,
    identity: Identity,
    id_token: TokenSource,
}

impl IdentityProvider {
    /// `identity` is this client's at the provider. `id_token` gets the issuer
    /// that the server named, and gives the person's current ID token.
    pub fn new<F, Fut>(token_endpoint: impl Into<String>, identity: Identity, id_token: F) -> Self
    where
        F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<String>> + Send + 'static,
    {
        Self {
            token_endpoint: token_endpoint.into(),
            identity,
            id_token: token_source(id_token),
        }
    }
}

impl fmt::Debug for IdentityProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdentityProvider")
            .field("identity", &self.identity)
            .finish_non_exhaustive()
    }
}

/// Why authorization failed: the [`cause`](Error::cause) of such an [`Error`].
#[derive(Clone, Debug)]
pub struct OAuthError {
    code: Option<String>,
    message: String,
    /// The token endpoint's.
    status: Option<StatusCode>,
}

impl OAuthError {
    /// The OAuth error code, such as `access_denied`, if a server gave one.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }
}

impl fmt::Display for OAuthError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "authorization failed: {}", self.message)
    }
}

impl std::error::Error for OAuthError {}

fn failure(message: impl Into<String>) -> Error {
    let message = message.into();
    Error::transport(OAuthError {
        code: None,
        message,
        status: None,
    })
}

/// The error object that every OAuth endpoint answers with.
#[derive(serde::Deserialize)]
struct Refusal {
    error: String,
    error_description: Option<String>,
}

impl Refusal {
    /// A description that repeats one of `secrets` is left out.
    fn into_error(self, who: &str, secrets: &[Secret]) -> Error {
        let discreet = |text: &String| !secrets.iter().any(|it| text.contains(it.expose()));
        let mut message = format!("{who} answered {}", excerpt(&self.error));
        if let Some(description) = self.error_description.filter(discreet) {
            message = format!("{message}: {}", excerpt(&description));
        }
        let code = Some(self.error);
        Error::transport(OAuthError {
            code,
            message,
            status: None,
        })
    }
}

fn refusal_code(error: &Error) -> Option<&str> {
    error.cause::<OAuthError>()?.code()
}

fn with_status(error: Error, status: StatusCode) -> Error {
    match error.cause::<OAuthError>().cloned() {
        Some(cause) => Error::transport(OAuthError {
            status: Some(status),
            ..cause
        }),
        None => error,
    }
}

/// Whether the token endpoint refused a grant for good. A busy or failing one
/// has an error code too, and takes the same grant later.
fn is_final(error: &Error) -> bool {
    let status = error.cause::<OAuthError>().and_then(|it| it.status);
    match (status.map(u16::from), refusal_code(error)) {
        (_, Some("server_error" | "temporarily_unavailable" | "slow_down")) => false,
        (Some(400 | 401), _) | (Some(200 | 403), Some(_)) => true,
        _ => false,
    }
}
