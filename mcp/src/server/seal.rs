//! The state that a modern client carries from round to round.
//!
//! It is encrypted, and bound to the caller, the call and an expiry.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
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
const DAY: u64 = 86_400_000;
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
    /// One for the states that end on each day, made when it is first needed.
    Daily(Arc<Mutex<BTreeMap<u64, Key>>>),
}

impl Default for Sealer {
    fn default() -> Self {
        Self {
            keys: Keys::Daily(Arc::default()),
            lifetime: Duration::from_secs(3600),
        }
    }
}

impl Keys {
    fn of(&self, day: u64) -> Vec<Key> {
        match self {
            Self::Given(keys) => keys.clone(),
            Self::Daily(keys) => lock(keys).get(&day).copied().into_iter().collect(),
        }
    }

    fn keep(&self, day: u64, key: Key) {
        if let Self::Daily(keys) = self {
            let mut keys = lock(keys);
            keys.retain(|kept, _| *kept >= now() / DAY);
            keys.entry(day).or_insert(key);
        }
    }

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
#[derive(Default, Deserialize)]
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
        let mut trip = match self.0.is_continued {
            true => self.params()?,
            false => Trip::default(),
        };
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

    pub(super) fn journal(&self) -> Journal {
        lock(&self.0.rounds)
            .journal
            .as_deref()
            .cloned()
            .unwrap_or_default()
    }

    pub(super) async fn seal_journal(&self) -> Result<String> {
        let journal = serde_json::to_vec(&self.journal())?;
        let expiry = now() + millis(self.core().sealer.lifetime);
        let nonce: [u8; NONCE] = random()?;
        let mut sealed = [&[FORMAT][..], &expiry.to_be_bytes(), &nonce].concat();
        let binding = self.binding(&sealed, &self.params()?);
        let cipher = XChaCha20Poly1305::new(&self.sealing_key(expiry).await?.into());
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
        let journal = self
            .opening_keys(expiry)
            .await?
            .into_iter()
            .find_map(|key| {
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

    async fn sealing_key(&self, expiry: u64) -> Result<Key> {
        loop {
            if let Some(key) = self.opening_keys(expiry).await?.first() {
                return Ok(*key);
            }
            let (day, key) = (expiry / DAY, random()?);
            #[cfg(feature = "store")]
            if let Some(store) = self.core().shared_store() {
                let write =
                    tieline_store::Write::create(self.core().key("key", "", &day.to_string()));
                let lifetime = self
                    .core()
                    .sealer
                    .lifetime
                    .saturating_add(Duration::from_millis(2 * DAY));
                match store.write(write.value(key).expire_in(lifetime)).await {
                    Ok(_) | Err(tieline_store::Error::Conflict) => continue,
                    Err(error) => return Err(error.into()),
                }
            }
            self.core().sealer.keys.keep(day, key);
        }
    }

    /// The keys that a state which ends at `expiry` may be sealed with, newest first.
    async fn opening_keys(&self, expiry: u64) -> Result<Vec<Key>> {
        let (keys, day) = (&self.core().sealer.keys, expiry / DAY);
        #[cfg(feature = "store")]
        if let Some(store) = self
            .core()
            .shared_store()
            .filter(|_| keys.of(day).is_empty())
            && let Some(record) = store
                .get(&self.core().key("key", "", &day.to_string()))
                .await?
        {
            keys.keep(
                day,
                record
                    .value
                    .try_into()
                    .map_err(|_| Error::internal("a stored key is damaged"))?,
            );
        }
        Ok(keys.of(day))
    }
}

/// Milliseconds since 1970.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis)
}

pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::internal(error.to_string()))?;
    Ok(bytes)
}

/// An id that cannot be guessed.
#[cfg(feature = "store")]
pub(super) fn random_id() -> Result<String> {
    Ok(format!("{:032x}", u128::from_le_bytes(random()?)))
}
