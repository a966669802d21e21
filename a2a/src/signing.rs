//! Signatures on agent cards.
//!
//! The specification signs a card's canonical JSON with its required members
//! kept even when empty. The official SDKs drop every empty value instead. To
//! work with both, a [`CardSigner`] signs the SDKs' form and a [`CardVerifier`]
//! accepts either.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::AlgorithmFamily;
use jsonwebtoken::crypto::{self, CryptoProvider, rust_crypto};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
pub use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::internal;
use crate::types::json::Json;
use crate::types::{AgentCard, AgentCardSignature};
use crate::{Error, Result};

/// A card with more signatures than this has the rest ignored.
const MAX_SIGNATURES: usize = 16;

/// Signs cards with one key.
#[derive(Clone)]
pub struct CardSigner {
    key_id: String,
    algorithm: Algorithm,
    key: EncodingKey,
    jwks_url: Option<String>,
}

impl CardSigner {
    /// Signs with `key`, which verifiers know as `key_id`.
    pub fn new(key_id: impl Into<String>, algorithm: Algorithm, key: EncodingKey) -> Self {
        Self {
            key_id: key_id.into(),
            algorithm,
            key,
            jwks_url: None,
        }
    }

    /// Says in each signature where the public key is published.
    #[must_use]
    pub fn jwks_url(mut self, url: impl Into<String>) -> Self {
        self.jwks_url = Some(url.into());
        self
    }

    /// Adds a signature to `card`.
    pub fn sign(&self, card: &mut AgentCard) -> Result<()> {
        choose_provider();
        let unsigned = unsigned_members(card);
        if !unsigned.is_empty() {
            tracing::warn!(
                ?unsigned,
                "the card's signature does not cover these members"
            );
        }
        let mut header = json!({ "alg": self.algorithm, "kid": self.key_id, "typ": "JOSE" });
        if let Some(url) = &self.jwks_url {
            header["jku"] = url.as_str().into();
        }
        let protected = URL_SAFE_NO_PAD.encode(header.to_string());
        let input = format!("{protected}.{}", payload(&sdk_form(&known(card)))?);
        let signature = crypto::sign(input.as_bytes(), &self.key, self.algorithm)
            .map_err(|error| internal(format!("cannot sign the card: {error}")))?;
        card.signatures
            .push(AgentCardSignature::new(protected, signature));
        Ok(())
    }
}

impl fmt::Debug for CardSigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CardSigner").field(&self.key_id).finish()
    }
}

/// Checks cards against keys that you trust. A key that a card points to is never fetched.
#[derive(Clone, Default)]
pub struct CardVerifier {
    keys: Vec<(String, DecodingKey)>,
}

impl CardVerifier {
    /// Trusts no key yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts `key` for signatures that name `key_id`.
    #[must_use]
    pub fn key(mut self, key_id: impl Into<String>, key: DecodingKey) -> Self {
        self.keys.push((key_id.into(), key));
        self
    }

    /// Trusts the keys of a JSON Web Key Set. Those that cannot verify a card are skipped, and
    /// a set without any other is refused.
    pub fn jwks(mut self, json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }

        let bad = |error: &dyn fmt::Display| internal(format!("the key set is not valid: {error}"));
        let json = json.trim_start_matches('\u{feff}');
        let set: KeySet = serde_json::from_str(json).map_err(|error| bad(&error))?;
        let usable: Vec<_> = set.keys.into_iter().filter_map(signing_key).collect();
        if usable.is_empty() {
            return Err(bad(&"it holds no signing key with a `kid`"));
        }
        self.keys.extend(usable);
        Ok(self)
    }

    /// Returns the id of a trusted key that signed `card`.
    pub fn verify(&self, card: &AgentCard) -> Result<&str> {
        if card.signatures.is_empty() {
            return Err(Error::protocol("the agent card is not signed"));
        }
        choose_provider();
        let known = known(card);
        let forms = [
            sdk_form(&known),
            spec_form(&known),
            sdk_form(card),
            spec_form(card),
        ];
        let mut payloads = forms.iter().map(payload).collect::<Result<Vec<_>>>()?;
        payloads.sort();
        payloads.dedup();
        let mut signatures = card.signatures.iter().take(MAX_SIGNATURES);
        signatures
            .find_map(|signature| self.signer(signature, &payloads))
            .ok_or_else(|| Error::protocol("no trusted key has signed this agent card"))
    }

    fn signer(&self, signature: &AgentCardSignature, payloads: &[String]) -> Option<&str> {
        #[derive(Deserialize)]
        struct Header {
            alg: Algorithm,
            kid: String,
            crit: Option<Value>,
        }

        let header = URL_SAFE_NO_PAD.decode(&signature.protected).ok()?;
        let header: Header = serde_json::from_slice(&header).ok()?;
        let (key_id, key) = self.keys.iter().find(|(id, _)| *id == header.kid)?;
        // A public key must never be taken for an HMAC secret.
        let usable = header.crit.is_none() && key.family().algorithms().contains(&header.alg);
        // The library slices an Edwards key without checking its length.
        let usable = usable
            && (key.family() != AlgorithmFamily::Ed || key.try_get_as_bytes().ok()?.len() >= 32);
        let signed = |payload| {
            let input = format!("{}.{payload}", signature.protected);
            crypto::verify(&signature.signature, input.as_bytes(), key, header.alg).unwrap_or(false)
        };
        (usable && payloads.iter().any(signed)).then_some(key_id)
    }
}

impl fmt::Debug for CardVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key_ids: Vec<_> = self.keys.iter().map(|(id, _)| id).collect();
        f.debug_tuple("CardVerifier").field(&key_ids).finish()
    }
}

/// With both of its back ends compiled in, the library picks neither and panics.
fn choose_provider() {
    if CryptoProvider::try_get_default().is_none() {
        _ = rust_crypto::DEFAULT_PROVIDER.install_default();
    }
}

fn signing_key(jwk: Value) -> Option<(String, DecodingKey)> {
    let jwk: Jwk = serde_json::from_value(jwk).ok()?;
    let key = DecodingKey::from_jwk(&jwk).ok()?;
    let signs = (jwk.common.public_key_use).is_none_or(|it| it == PublicKeyUse::Signature);
    signs.then_some((jwk.common.key_id?, key))
}

/// The members of `card` that a signature in the SDKs' form leaves out, as JSON
/// pointers: empty values, and members that the protocol does not define.
///
/// A security requirement without scopes is one of them.
pub fn unsigned_members(card: &AgentCard) -> Vec<String> {
    let mut whole = to_json(card);
    let mut unsigned = Vec::new();
    without_empty(&mut whole, "", &mut unsigned);
    missing(&whole, &sdk_form(&known(card)), "", &mut unsigned);
    unsigned
}

fn missing(whole: &Value, signed: &Value, path: &str, found: &mut Vec<String>) {
    match (whole, signed) {
        (_, Value::Null) => found.push(path.to_owned()),
        (Value::Object(members), _) => (members.iter())
            .for_each(|(key, it)| missing(it, &signed[key], &pointer(path, key), found)),
        (Value::Array(items), _) => (items.iter().enumerate())
            .for_each(|(at, it)| missing(it, &signed[at], &format!("{path}/{at}"), found)),
        _ => {}
    }
}

fn pointer(path: &str, key: &str) -> String {
    format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"))
}

fn known(card: &AgentCard) -> AgentCard {
    let mut card = card.clone();
    card.forget_unknown();
    card
}

fn to_json(card: &AgentCard) -> Value {
    json!(card.clone().signatures([]))
}

fn sdk_form(card: &AgentCard) -> Value {
    let mut json = to_json(card);
    without_empty(&mut json, "", &mut Vec::new());
    json
}

/// Prunes `value` and says whether anything is left. `dropped` gets the outermost losses.
fn without_empty(value: &mut Value, path: &str, dropped: &mut Vec<String>) -> bool {
    let before = dropped.len();
    let kept = match value {
        Value::Object(members) => {
            members.retain(|key, it| without_empty(it, &pointer(path, key), dropped));
            !members.is_empty()
        }
        Value::Array(items) => {
            let mut paths = (0..).map(|at| format!("{path}/{at}"));
            items.retain_mut(|it| without_empty(it, &paths.next().unwrap_or_default(), dropped));
            !items.is_empty()
        }
        Value::String(text) => !text.is_empty(),
        Value::Null => false,
        Value::Bool(_) | Value::Number(_) => true,
    };
    if !kept {
        dropped.truncate(before);
        dropped.push(path.to_owned());
    }
    kept
}

fn spec_form(card: &AgentCard) -> Value {
    let keep = |object: &mut Value, key: &str, empty: Value| {
        if object[key].is_null() {
            object[key] = empty;
        }
    };
    let mut json = to_json(card);
    keep(&mut json, "capabilities", json!({}));
    for list in [
        "supportedInterfaces",
        "defaultInputModes",
        "defaultOutputModes",
        "skills",
    ] {
        keep(&mut json, list, json!([]));
    }
    for skill in json["skills"].as_array_mut().into_iter().flatten() {
        keep(skill, "tags", json!([]));
    }
    json
}

fn payload(form: &Value) -> Result<String> {
    let canonical = serde_json_canonicalizer::to_vec(form).map_err(|error| {
        Error::protocol(format!("the agent card has no canonical form: {error}"))
    })?;
    Ok(URL_SAFE_NO_PAD.encode(canonical))
}
