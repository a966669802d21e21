//! Access tokens in JWT form, checked against the issuer's published keys.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use jsonwebtoken::crypto::{CryptoProvider, rust_crypto};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::{Map, Value};
use tieline_jsonrpc::lock;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

use crate::client::{is_loopback, parse_url};
use crate::{AuthError, Caller, ClientOptions, HttpClient, HttpError, Secret, Verifier};

/// How long keys stay in use while the issuer cannot be reached.
const USABLE_FOR: Duration = Duration::from_secs(3600);
const MAX_KEYS: usize = 64;

/// Verifies signed JWTs: signature, issuer, audience, expiry and not-before.
///
/// Keys are fetched on first use, again when a token names an unknown one, and in the
/// background once they are ten minutes old. Only public-key algorithms are accepted.
#[derive(Clone, Debug)]
pub struct JwtVerifier {
    issuer: String,
    audiences: Vec<String>,
    leeway: Duration,
    refresh_after: Duration,
    cooldown: Duration,
    url: Secret,
    client: HttpClient,
    keys: Arc<std::sync::Mutex<Option<Arc<KeySet>>>>,
    /// Held during a fetch, so that there is one at a time.
    last_fetch: Arc<Mutex<Option<Fetch>>>,
}

#[derive(Debug)]
struct Fetch {
    ended: Instant,
    outcome: Result<(), HttpError>,
}

#[derive(Debug)]
struct KeySet {
    keys: Vec<Key>,
    fetched: Instant,
}

#[derive(Debug)]
struct Key {
    id: Option<String>,
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

impl JwtVerifier {
    /// Admits tokens from `issuer` for `audience`, signed by a key at `jwks_url`, which must be
    /// HTTPS or on this machine. Issuer and audience are compared exactly.
    pub fn new(
        issuer: impl Into<String>,
        audience: impl Into<String>,
        jwks_url: impl AsRef<str>,
    ) -> Result<Self, HttpError> {
        let url = parse_url(jwks_url.as_ref())?;
        if url.scheme() != "https" && !is_loopback(&url) {
            return Err(HttpError::invalid("signing keys must be fetched over HTTPS").at(&url));
        }
        // With both of its back ends compiled in, the library picks neither and panics.
        if CryptoProvider::try_get_default().is_none() {
            _ = rust_crypto::DEFAULT_PROVIDER.install_default();
        }
        Ok(Self {
            issuer: issuer.into(),
            audiences: vec![audience.into()],
            leeway: Duration::from_secs(60),
            refresh_after: Duration::from_secs(600),
            cooldown: Duration::from_secs(10),
            url: Secret::new(url),
            client: key_client(ClientOptions::new())?,
            keys: Arc::default(),
            last_fetch: Arc::default(),
        })
    }

    /// Also admits tokens for `audience`.
    #[must_use]
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audiences.push(audience.into());
        self
    }

    /// Sets how far the issuer's clock may differ from ours. Default: 60 s; at most a day.
    #[must_use]
    pub fn leeway(mut self, leeway: Duration) -> Self {
        self.leeway = leeway.min(Duration::from_secs(86_400));
        self
    }

    /// Sets the age at which keys are fetched again. Default: 10 minutes.
    #[must_use]
    pub fn refresh_after(mut self, age: Duration) -> Self {
        self.refresh_after = age;
        self
    }

    /// Sets the shortest time between two fetches, whatever tokens arrive. Default: 10 s.
    #[must_use]
    pub fn cooldown(mut self, cooldown: Duration) -> Self {
        self.cooldown = cooldown;
        self
    }

    /// Fetches keys with these options, for a proxy or a private certificate authority.
    pub fn client_options(mut self, options: ClientOptions) -> Result<Self, HttpError> {
        self.client = key_client(options)?;
        Ok(self)
    }

    /// The current keys, if one of them fits `header`.
    fn cached(&self, header: &Header) -> Option<Arc<KeySet>> {
        let set = lock(&self.keys).clone()?;
        let usable = set.fetched.elapsed() < self.refresh_after.saturating_add(USABLE_FOR);
        (usable && set.keys.iter().any(|key| key.fits(header))).then_some(set)
    }

    async fn keys_for(&self, header: &Header) -> Result<Arc<KeySet>, AuthError> {
        if let Some(set) = self.cached(header) {
            if set.fetched.elapsed() >= self.refresh_after
                && let Ok(turn) = self.last_fetch.clone().try_lock_owned()
            {
                self.fetch_if_due(turn);
            }
            return Ok(set);
        }
        let turn = self.last_fetch.clone().lock_owned().await;
        if let Some(set) = self.cached(header) {
            return Ok(set);
        }
        self.fetch_if_due(turn);
        let last = self.last_fetch.lock().await;
        self.cached(header).ok_or_else(|| match &*last {
            Some(Fetch {
                outcome: Err(error),
                ..
            }) => AuthError::Unavailable(format!("cannot fetch the signing keys: {error}")),
            _ => AuthError::invalid("its signing key is unknown"),
        })
    }

    /// The fetch is a task of its own, so that a client that hangs up can neither abort it nor
    /// get around the cooldown.
    fn fetch_if_due(&self, mut turn: OwnedMutexGuard<Option<Fetch>>) {
        if turn
            .as_ref()
            .is_some_and(|last| last.ended.elapsed() < self.cooldown)
        {
            return;
        }
        let this = self.clone();
        tokio::spawn(async move {
            let outcome = this.fetch().await;
            if let Err(error) = &outcome {
                tracing::warn!(%error, "cannot fetch the signing keys");
            }
            *turn = Some(Fetch {
                ended: Instant::now(),
                outcome,
            });
        });
    }

    async fn fetch(&self) -> Result<(), HttpError> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }
        let response = self.client.send(self.client.get(self.url.expose())).await?;
        let document: Document = response.error_for_status().await?.json().await?;
        let keys = document
            .keys
            .into_iter()
            .filter_map(Key::read)
            .take(MAX_KEYS)
            .collect();
        let set = Arc::new(KeySet {
            keys,
            fetched: Instant::now(),
        });
        *lock(&self.keys) = Some(set);
        Ok(())
    }

    fn caller(&self, claims: Map<String, Value>) -> Result<Caller, AuthError> {
        if claims.contains_key("cnf") {
            return Err(AuthError::invalid(
                "it is bound to a key and cannot be used as a bearer",
            ));
        }
        let subject = claims
            .get("sub")
            .and_then(Value::as_str)
            .filter(|sub| !sub.is_empty());
        let subject = subject.ok_or_else(|| AuthError::invalid("it names no subject"))?;
        let scopes: Vec<&str> = match claims.get("scope").or_else(|| claims.get("scp")) {
            Some(Value::String(scopes)) => scopes.split_whitespace().collect(),
            Some(Value::Array(scopes)) => scopes.iter().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        };
        let mut caller = Caller::new(subject)
            .with_issuer(&self.issuer)
            .with_scopes(scopes);
        if let Some(seconds) = claims.get("exp").and_then(Value::as_f64)
            && let Ok(exp) = Duration::try_from_secs_f64(seconds)
            && let Some(expiry) = UNIX_EPOCH.checked_add(exp.saturating_add(self.leeway))
        {
            caller = caller.with_expiry(expiry);
        }
        Ok(caller.with_claims(claims))
    }
}

#[async_trait]
impl Verifier for JwtVerifier {
    async fn verify(&self, token: Secret) -> Result<Caller, AuthError> {
        let header = jsonwebtoken::decode_header(token.expose()).map_err(refusal)?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(AuthError::invalid(
                "it is not signed with a public-key algorithm",
            ));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&self.audiences);
        validation.validate_nbf = true;
        validation.leeway = self.leeway.as_secs();

        let set = self.keys_for(&header).await?;
        for key in set.keys.iter().filter(|key| key.fits(&header)) {
            match jsonwebtoken::decode(token.expose(), &key.key, &validation) {
                Ok(token) => return self.caller(token.claims),
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::InvalidSignature | ErrorKind::InvalidEcdsaKey
                    ) => {}
                Err(error) => return Err(refusal(error)),
            }
        }
        Err(AuthError::invalid("its signature does not match"))
    }
}

impl Key {
    /// A key that cannot verify signatures costs only itself.
    fn read(jwk: Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(jwk).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        // The library slices an Edwards key without checking its length.
        let whole = key.family() != AlgorithmFamily::Ed || key.try_get_as_bytes().ok()?.len() == 32;
        let signs = matches!(
            jwk.common.public_key_use,
            None | Some(PublicKeyUse::Signature)
        ) && (jwk.common.key_operations)
            .is_none_or(|operations| operations.contains(&KeyOperations::Verify));
        let algorithm = jwk
            .common
            .key_algorithm
            .map(Algorithm::try_from)
            .transpose()
            .ok()?;
        (whole && signs).then_some(Self {
            id: jwk.common.key_id,
            algorithm,
            key,
        })
    }

    fn fits(&self, header: &Header) -> bool {
        self.key.family() == header.alg.family()
            && self
                .algorithm
                .is_none_or(|algorithm| algorithm == header.alg)
            && (header.kid.is_none() || header.kid == self.id)
    }
}

fn key_client(options: ClientOptions) -> Result<HttpClient, HttpError> {
    options
        .timeout(Duration::from_secs(10))
        .max_response(1 << 20)
        .build()
}

/// The library's own messages can quote parts of the token.
fn refusal(error: jsonwebtoken::errors::Error) -> AuthError {
    AuthError::invalid(match error.kind() {
        ErrorKind::ExpiredSignature => "it has expired".to_owned(),
        ErrorKind::ImmatureSignature => "it is not valid yet".to_owned(),
        ErrorKind::InvalidIssuer => "it comes from another issuer".to_owned(),
        ErrorKind::InvalidAudience => "it is meant for another audience".to_owned(),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            format!("its {claim} claim is missing or malformed")
        }
        _ => "it is not a well-formed signed JWT".to_owned(),
    })
}
