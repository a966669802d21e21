//! Random values, digests and signatures, and DPoP proofs (RFC 9449) on top of them.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use ring::digest::SHA256;
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tieline_http::{Secret, Url};
use tieline_jsonrpc::{Error, Result};

use super::failure;

pub(super) const DPOP: &str = "dpop";
pub(super) const DPOP_NONCE: &str = "dpop-nonce";

/// The key that a DPoP token is bound to.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ProofKey(Secret);

impl ProofKey {
    pub(super) fn generate() -> Result<Self> {
        let key =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new());
        Ok(Self(
            URL_SAFE_NO_PAD.encode(key.map_err(no_randomness)?).into(),
        ))
    }

    /// A proof for one request.
    pub(super) fn prove(
        &self,
        method: &str,
        url: &Url,
        token: Option<&Secret>,
        nonce: Option<&str>,
    ) -> Result<String> {
        let damaged = || failure("the stored DPoP key is damaged");
        let der = URL_SAFE_NO_PAD
            .decode(self.0.expose())
            .map_err(|_| damaged())?;
        let key = EncodingKey::from_ec_der(&der);
        let mut header = Header::new(Algorithm::ES256);
        header.typ = Some("dpop+jwt".to_owned());
        header.jwk = Some(Jwk::from_encoding_key(&key, header.alg).map_err(|_| damaged())?);

        let target = url.origin().ascii_serialization() + url.path();
        let mut claims = json!({ "jti": random()?, "htm": method, "htu": target, "iat": now() });
        if let Some(token) = token {
            claims["ath"] = digest(token.expose()).into();
        }
        if let Some(nonce) = nonce {
            claims["nonce"] = nonce.into();
        }
        sign(&header, &claims, &key)
    }
}

pub(super) fn sign(header: &Header, claims: &Value, key: &EncodingKey) -> Result<String> {
    jsonwebtoken::encode(header, claims, key)
        .map_err(|error| failure(format!("cannot sign: {error}")))
}

/// 256 unguessable bits, as text that is safe in a URL.
pub(super) fn random() -> Result<String> {
    let mut bytes = [0; 32];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(no_randomness)?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

/// SHA-256, as text that is safe in a URL or a file name.
pub(super) fn digest(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(ring::digest::digest(&SHA256, text.as_bytes()))
}

/// Seconds since 1970.
pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

fn no_randomness(_: ring::error::Unspecified) -> Error {
    failure("the system gave no random numbers")
}
