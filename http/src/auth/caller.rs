use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Map, Value};

/// Who sent a request, as a [`Verifier`](crate::Verifier) established it. Cheap to clone.
#[derive(Clone, PartialEq)]
pub struct Caller(Arc<Inner>);

#[derive(Clone, Default, PartialEq)]
struct Inner {
    subject: String,
    issuer: Option<String>,
    owner: String,
    scopes: Vec<String>,
    claims: Map<String, Value>,
    expiry: Option<SystemTime>,
}

impl Caller {
    /// A caller known as `subject`, with no scopes.
    pub fn new(subject: impl Into<String>) -> Self {
        let subject = subject.into();
        Self(Arc::new(Inner {
            owner: owner("", &subject),
            subject,
            ..Inner::default()
        }))
    }

    /// Names who vouches for the subject.
    #[must_use]
    pub fn with_issuer(mut self, issuer: impl Into<String>) -> Self {
        let (inner, issuer) = (Arc::make_mut(&mut self.0), issuer.into());
        inner.owner = owner(&issuer, &inner.subject);
        inner.issuer = Some(issuer);
        self
    }

    /// Grants scopes.
    #[must_use]
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Arc::make_mut(&mut self.0)
            .scopes
            .extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Attaches whatever else is known about the caller.
    #[must_use]
    pub fn with_claims(mut self, claims: Map<String, Value>) -> Self {
        Arc::make_mut(&mut self.0).claims = claims;
        self
    }

    /// Says when the credentials stop being accepted. A WebSocket that they opened closes then.
    #[must_use]
    pub fn with_expiry(mut self, expiry: SystemTime) -> Self {
        Arc::make_mut(&mut self.0).expiry = Some(expiry);
        self
    }

    /// The user or service, unique within its issuer.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// Who vouches for the subject.
    pub fn issuer(&self) -> Option<&str> {
        self.0.issuer.as_deref()
    }

    /// The key under which this caller's sessions and tasks are kept. It is never empty,
    /// survives a change of token, and differs whenever the issuer or the subject does.
    pub fn owner(&self) -> &str {
        &self.0.owner
    }

    /// The granted scopes.
    pub fn scopes(&self) -> &[String] {
        &self.0.scopes
    }

    /// Whether `scope` was granted.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.0.scopes.iter().any(|granted| granted == scope)
    }

    /// The token's claims, or what the verifier attached.
    pub fn claims(&self) -> &Map<String, Value> {
        &self.0.claims
    }

    /// When the credentials stop being accepted, if the verifier knows.
    pub fn expiry(&self) -> Option<SystemTime> {
        self.0.expiry
    }
}

fn owner(issuer: &str, subject: &str) -> String {
    format!(
        "{}#{subject}",
        issuer.replace('%', "%25").replace('#', "%23")
    )
}

// Claims can hold personal data.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller")
            .field("subject", &self.subject())
            .field("issuer", &self.issuer())
            .field("scopes", &self.scopes())
            .finish_non_exhaustive()
    }
}
