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
    terms: Mutex<Option<Arc<Terms>>>,
}

impl Session {
    pub(super) fn terms(&self) -> Option<Arc<Terms>> {
        lock(&self.terms).clone()
    }

    /// Says whether these are the first terms.
    pub(super) fn set(&self, terms: Terms) -> bool {
        lock(&self.terms).replace(Arc::new(terms)).is_none()
    }

    pub(super) async fn change(&self, change: impl Fn(&mut Terms) -> Result<()>) -> Result<()> {
        if let Some(terms) = &mut *lock(&self.terms) {
            let mut changed = Terms::clone(terms);
            change(&mut changed)?;
            *terms = Arc::new(changed);
        }
        Ok(())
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
