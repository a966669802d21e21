//! The state that a modern client carries from round to round.
//!
//! It is encrypted, and bound to the caller, the call and an expiry.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tieline_jsonrpc::{Error, Result, code};

use super::rounds::Journal;
use super::{Context, lock, millis};
use crate::types::Object;

const FORMAT: u8 = 1;
const NONCE: usize = 24;
/// The format, the expiry and the nonce, which are not encrypted.
const HEADER: usize = 1 + size_of::<u64>() + NONCE;

type Key = [u8; 32];

#[derive(Clone)]
pub(super) struct Sealer {
    pub(super) keys: Keys,
    pub(super) lifetime: Duration,
}

#[derive(Clone)]
pub(super) enum Keys {
    Given(Vec<Key>),
    /// Made when it is first needed.
    Random(Arc<OnceLock<Key>>),
}

impl Default for Sealer {
    fn default() -> Self {
        Self {
            keys: Keys::Random(Arc::default()),
            lifetime: Duration::from_secs(3600),
        }
    }
}

impl Keys {
    #[track_caller]
    pub(super) fn given(secrets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let secrets: Vec<_> = secrets.into_iter().collect();
        let are_sound = !secrets.is_empty() && secrets.iter().all(|it| it.as_ref().len() >= 32);
        assert!(
            are_sound,
            "give at least one secret, each of 32 bytes or more"
        );
        let derive = |secret| Sha256::new_with_prefix("tieline-mcp state").chain_update(secret);
        Self::Given(
            secrets
                .iter()
                .map(|secret| derive(secret).finalize().into())
                .collect(),
        )
    }
}

/// The members of the params that a round trip is about.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trip {
    name: Option<String>,
    uri: Option<String>,
    arguments: Option<Object>,
    input_responses: Option<Object>,
    request_state: Option<String>,
}

impl Context {
    /// Takes up what the request brings from earlier rounds, unless that is done.
    pub(super) async fn open_journal(&self) -> Result<()> {
        if lock(&self.0.rounds).journal.is_some() {
            return Ok(());
        }
        if !matches!(
            &*self.0.method,
            "tools/call" | "prompts/get" | "resources/read"
        ) {
            return Err(Error::internal(format!(
                "`{}` cannot take rounds",
                self.0.method
            )));
        }
        let mut trip: Trip = self.params()?;
        let journal = match trip.request_state.take() {
            Some(sealed) => self.open(&sealed, &trip).await?,
            None => Journal::default(),
        };
        let mut state = lock(&self.0.rounds);
        if state.journal.is_none() {
            state.journal = Some(journal.into());
            state.offered = trip.input_responses.unwrap_or_default();
        }
        Ok(())
    }

    pub(super) async fn seal_journal(&self) -> Result<String> {
        let journal = serde_json::to_vec(lock(&self.0.rounds).journal.get_or_insert_default())?;
        let expiry = now() + millis(self.core().sealer.lifetime);
        let nonce: [u8; NONCE] = random()?;
        let mut sealed = [&[FORMAT][..], &expiry.to_be_bytes(), &nonce].concat();
        let binding = self.binding(&sealed, &self.params()?);
        let cipher = XChaCha20Poly1305::new(&self.keys(expiry).await?[0].into());
        let encrypted = cipher.encrypt(
            &nonce.into(),
            Payload {
                msg: &journal,
                aad: &binding,
            },
        );
        sealed.extend(encrypted.map_err(|_| Error::internal("the state cannot be sealed"))?);
        Ok(URL_SAFE_NO_PAD.encode(sealed))
    }

    async fn open(&self, sealed: &str, trip: &Trip) -> Result<Journal> {
        let refusal = || {
            let message = "Invalid params: `requestState` has expired, or is not for this call";
            Error::new(code::INVALID_PARAMS, message)
        };
        let sealed = URL_SAFE_NO_PAD.decode(sealed).map_err(|_| refusal())?;
        let (header, encrypted) = sealed.split_first_chunk::<HEADER>().ok_or_else(refusal)?;
        let expiry = header[1..]
            .first_chunk()
            .copied()
            .map_or(0, u64::from_be_bytes);
        let nonce = header
            .last_chunk::<NONCE>()
            .filter(|_| expiry > now())
            .ok_or_else(refusal)?;
        let binding = self.binding(header, trip);
        let journal = self.keys(expiry).await?.into_iter().find_map(|key| {
            let sealed = Payload {
                msg: encrypted,
                aad: &binding,
            };
            XChaCha20Poly1305::new(&key.into())
                .decrypt(nonce.into(), sealed)
                .ok()
        });
        Ok(serde_json::from_slice(&journal.ok_or_else(refusal)?)?)
    }

    /// What a state is valid for. A client may respell the arguments between rounds.
    fn binding(&self, header: &[u8], trip: &Trip) -> Vec<u8> {
        let mut arguments = Value::Object(trip.arguments.clone().unwrap_or_default());
        arguments.sort_all_objects();
        let (server, method) = (&self.core().info.name, &self.0.method);
        let call = json!([server, self.owner(), method, trip.name, trip.uri, arguments]);
        [header, call.to_string().as_bytes()].concat()
    }

    /// The keys for a state that ends at `expiry`. The first is the one to seal with.
    async fn keys(&self, _expiry: u64) -> Result<Vec<Key>> {
        match &self.core().sealer.keys {
            Keys::Given(keys) => Ok(keys.clone()),
            Keys::Random(key) => random().map(|new| vec![*key.get_or_init(|| new)]),
        }
    }
}

/// Milliseconds since 1970.
pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis)
}

pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::internal(error.to_string()))?;
    Ok(bytes)
}
