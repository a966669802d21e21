//! What a legacy client settles once, and a modern one says in every request.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tieline_jsonrpc::{Dialect, Error, Result, UnreadableId};

use super::lock;
use crate::types::{
    Adapt, ClientCapabilities, Implementation, InitializeParams, LogLevel, Revision, method,
};

/// The most that the addresses watched by one session or one listener may add up to.
const WATCHED_BYTES: usize = 64 << 10;

/// The terms of a legacy session.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Terms {
    pub(super) revision: Revision,
    pub(super) capabilities: ClientCapabilities,
    pub(super) client: Implementation,
    pub(super) log_level: LogLevel,
    pub(super) watched: Vec<String>,
}

impl Terms {
    pub(super) fn new(revision: Revision, params: InitializeParams) -> Self {
        let (mut capabilities, mut client) = (params.capabilities, params.client_info);
        capabilities.adapt(revision);
        // They may be large, and a server shows none.
        client.icons = None;
        Self {
            revision,
            capabilities,
            client,
            log_level: LogLevel::Info,
            watched: Vec::new(),
        }
    }

    pub(super) fn watch(&mut self, uri: &str) -> Result<()> {
        if !self.watched.iter().any(|it| it == uri) {
            self.watched.push(uri.to_owned());
        }
        check_watched(&self.watched)
    }
}

pub(super) fn check_watched(addresses: &[String]) -> Result<()> {
    let bytes: usize = addresses
        .iter()
        .map(|it| it.len() + size_of::<String>())
        .sum();
    if bytes > WATCHED_BYTES {
        return Err(Error::invalid_params(format_args!(
            "what one client watches is limited to {WATCHED_BYTES} bytes"
        )));
    }
    Ok(())
}

/// A connection's terms, once it has any.
#[derive(Default)]
pub(super) struct Session {
    /// With the version of the record that they were read from.
    terms: Mutex<Option<(u64, Arc<Terms>)>>,
    /// Where replicas share them.
    #[cfg(feature = "http-server")]
    pub(super) record: Option<(tieline_store::Store, tieline_store::Key)>,
}

impl Session {
    pub(super) fn terms(&self) -> Option<Arc<Terms>> {
        lock(&self.terms).as_ref().map(|(_, terms)| terms.clone())
    }

    /// Says whether these are the first terms.
    pub(super) fn set(&self, terms: Terms) -> bool {
        lock(&self.terms).replace((0, Arc::new(terms))).is_none()
    }

    pub(super) async fn change(&self, change: impl Fn(&mut Terms) -> Result<()>) -> Result<()> {
        #[cfg(feature = "http-server")]
        if let Some((store, key)) = &self.record {
            while let Some(record) = store.get(key).await? {
                let mut terms = Terms::decode(&record.value)?;
                change(&mut terms)?;
                let write = tieline_store::Write::update(key.clone()).if_version(record.version);
                match store.write(write.value(terms.encode()?)).await {
                    Err(tieline_store::Error::Conflict) => {}
                    written => return Ok(written.map(drop)?),
                }
            }
        }
        if let Some((_, terms)) = &mut *lock(&self.terms) {
            let mut changed = Terms::clone(terms);
            change(&mut changed)?;
            *terms = Arc::new(changed);
        }
        Ok(())
    }
}

#[cfg(feature = "http-server")]
mod stored {
    use tieline_store::{Key, Record, Store};

    use super::*;

    const FORMAT: u32 = 1;
    /// So that a table full of sessions stays small.
    const INTRODUCTION_BYTES: usize = 8 << 10;

    #[derive(Serialize, Deserialize)]
    struct Stored<T> {
        format: u32,
        terms: T,
    }

    impl Terms {
        pub(in crate::server) fn encode(&self) -> Result<Vec<u8>> {
            Ok(serde_json::to_vec(&Stored {
                format: FORMAT,
                terms: self,
            })?)
        }

        pub(super) fn decode(value: &[u8]) -> Result<Self> {
            match serde_json::from_slice(value)? {
                Stored {
                    format: FORMAT,
                    terms,
                } => Ok(terms),
                Stored { format, .. } => Err(Error::internal(format!(
                    "a session is stored in the unknown format {format}"
                ))),
            }
        }

        pub(in crate::server) fn check_size(&self) -> Result<()> {
            if self.encode()?.len() > INTRODUCTION_BYTES {
                return Err(Error::invalid_params(format_args!(
                    "a client's capabilities and identity are limited to {INTRODUCTION_BYTES} bytes"
                )));
            }
            Ok(())
        }
    }

    impl Session {
        pub(in crate::server) fn kept_in(record: Option<(Store, Key)>) -> Self {
            Self {
                record,
                ..Self::default()
            }
        }

        /// Takes the terms of `record`, unless it has newer ones.
        pub(in crate::server) fn load(&self, record: &Record) -> Result<Arc<Terms>> {
            match &mut *lock(&self.terms) {
                Some((version, terms)) if *version >= record.version => Ok(terms.clone()),
                older => Ok(older
                    .insert((record.version, Terms::decode(&record.value)?.into()))
                    .1
                    .clone()),
            }
        }

        /// Learns what other replicas have changed.
        pub(in crate::server) async fn refresh(&self) -> Result<()> {
            if let Some((store, key)) = &self.record
                && let Some(record) = store.get(key).await?
            {
                self.load(&record)?;
            }
            Ok(())
        }
    }
}

pub(super) fn dialect(revision: Revision) -> Dialect {
    let unreadable_id = match revision < Revision::V2025_11_25 {
        true => UnreadableId::Null,
        false => UnreadableId::Omit,
    };
    Dialect::PLAIN
        .batches(revision.has_batches())
        .null_ids(false)
        .cancel(method::CANCELLED.name, "requestId")
        .answers_cancelled(false)
        .unreadable_id(unreadable_id)
}
