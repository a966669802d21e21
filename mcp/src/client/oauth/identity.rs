//! Who the client is to an authorization server.

use std::fmt;

use jsonwebtoken::{Algorithm, AlgorithmFamily, EncodingKey, Header};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tieline_http::http::header::{ACCEPT, CONTENT_TYPE};
use tieline_http::{HttpClient, Secret, is_loopback, parse_url};
use tieline_jsonrpc::Result;

use super::discovery::{Issuer, lists, secure};
use super::proof::{now, random, sign};
use super::{Refusal, failure};

pub(super) const SECRET_IN_HEADER: &str = "client_secret_basic";
pub(super) const SECRET_IN_BODY: &str = "client_secret_post";
const NO_SECRET: &str = "none";

/// A client as an authorization server knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    #[serde(rename = "client_id")]
    pub(super) id: String,
    #[serde(rename = "client_secret")]
    pub(super) secret: Option<Secret>,
    #[serde(rename = "token_endpoint_auth_method")]
    pub(super) method: Option<String>,
    #[serde(skip)]
    pub(super) key: Option<SigningKey>,
    #[serde(skip)]
    pub(super) issuer: Option<String>,
}

impl Identity {
    /// A client with no secret.
    pub fn new(client_id: impl Into<String>) -> Self {
        Self {
            id: client_id.into(),
            secret: None,
            method: None,
            key: None,
            issuer: None,
        }
    }

    /// Proves the identity with a secret.
    #[must_use]
    pub fn secret(mut self, secret: impl Into<Secret>) -> Self {
        self.secret = Some(secret.into());
        self
    }

    /// Proves the identity with a signature (`private_key_jwt`).
    #[must_use]
    pub fn key(mut self, key: SigningKey) -> Self {
        self.key = Some(key);
        self
    }

    /// Names the only authorization server that may see this identity. Without
    /// it, that is the first one that each MCP server names.
    #[must_use]
    pub fn issuer(mut self, issuer: impl Into<String>) -> Self {
        self.issuer = Some(issuer.into());
        self
    }

    /// Settles how a secret travels to `issuer`.
    pub(super) fn at(mut self, issuer: &Issuer) -> Self {
        let offered = &issuer.token_endpoint_auth_methods_supported;
        if !lists(offered, SECRET_IN_HEADER) && lists(offered, SECRET_IN_BODY) {
            self.method.get_or_insert_with(|| SECRET_IN_BODY.to_owned());
        }
        self
    }

    /// The secret, unless the server said that it wants none.
    pub(super) fn secret_to_send(&self) -> Option<&Secret> {
        let wanted = self.method.as_deref() != Some(NO_SECRET);
        self.secret
            .as_ref()
            .filter(|secret| wanted && !secret.expose().is_empty())
    }
}

/// A private key that signs a client's assertions.
#[derive(Clone)]
pub struct SigningKey {
    key: EncodingKey,
    header: Box<Header>,
}

impl SigningKey {
    /// Reads a key in PEM form for a JOSE `algorithm`, such as `ES256` or `RS256`.
    /// An EC key must be in PKCS #8 (`BEGIN PRIVATE KEY`).
    pub fn from_pem(algorithm: &str, pem: impl AsRef<[u8]>) -> Result<Self> {
        let unknown = || failure(format!("{algorithm:?} is not a public-key algorithm"));
        let parsed: Algorithm = algorithm.parse().map_err(|_| unknown())?;
        let key = match parsed.family() {
            AlgorithmFamily::Ec => EncodingKey::from_ec_pem(pem.as_ref()),
            AlgorithmFamily::Rsa => EncodingKey::from_rsa_pem(pem.as_ref()),
            AlgorithmFamily::Ed => EncodingKey::from_ed_pem(pem.as_ref()),
            _ => return Err(unknown()),
        };
        let key = key.map_err(|_| {
            failure(format!(
                "this is not a PKCS #8 key in PEM form for {algorithm}"
            ))
        })?;
        Ok(Self {
            key,
            header: Box::new(Header::new(parsed)),
        })
    }

    /// Sets the `kid` by which the server finds the public key.
    #[must_use]
    pub fn key_id(mut self, id: impl Into<String>) -> Self {
        self.header.kid = Some(id.into());
        self
    }

    pub(super) fn assertion(&self, client: &str, audience: &str) -> Result<String> {
        let claims = json!({
            "iss": client,
            "sub": client,
            "aud": audience,
            "jti": random()?,
            "iat": now(),
            "exp": now() + 300,
        });
        sign(&self.header, &claims, &self.key)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").finish_non_exhaustive()
    }
}

/// What dynamic registration (RFC 7591) gave.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Registration {
    #[serde(flatten)]
    pub(super) identity: Identity,
    client_secret_expires_at: Option<u64>,
    #[serde(default)]
    pub(super) registered_redirect: String,
}

impl Registration {
    pub(super) async fn obtain(
        http: &HttpClient,
        endpoint: &str,
        issuer: &Issuer,
        name: &str,
        redirect: &str,
        scopes: &[String],
    ) -> Result<Self> {
        let offered = &issuer.token_endpoint_auth_methods_supported;
        let method = [NO_SECRET, SECRET_IN_HEADER, SECRET_IN_BODY]
            .into_iter()
            .find(|method| offered.is_empty() || lists(offered, method));
        let mut grants = vec!["authorization_code"];
        let known_grants = &issuer.grant_types_supported;
        if known_grants.is_empty() || lists(known_grants, "refresh_token") {
            grants.push("refresh_token");
        }
        let is_web = parse_url(redirect).is_ok_and(|url| !is_loopback(&url));
        let mut metadata = json!({
            "client_name": name,
            "redirect_uris": [redirect],
            "grant_types": grants,
            "response_types": ["code"],
            "application_type": if is_web { "web" } else { "native" },
            "token_endpoint_auth_method": method.unwrap_or(NO_SECRET),
        });
        if !scopes.is_empty() {
            metadata["scope"] = scopes.join(" ").into();
        }

        let request = (http.post(secure(endpoint)?))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json");
        let response = http.send(request.body(metadata.to_string())).await?;
        let status = response.status();
        if !status.is_success() {
            return Err(match response.json::<Refusal>().await {
                Ok(refusal) => refusal.into_error("the registration endpoint", &[]),
                Err(_) => failure(format!("the registration endpoint answered {status}")),
            });
        }
        let registered_redirect = redirect.to_owned();
        Ok(Self {
            registered_redirect,
            ..response.json().await?
        })
    }

    pub(super) fn serves(&self, redirect: &str) -> bool {
        let expired = self
            .client_secret_expires_at
            .is_some_and(|at| at != 0 && at <= now());
        self.registered_redirect == redirect && !expired
    }
}
