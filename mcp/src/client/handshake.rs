//! Finding the revision that a server speaks.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use serde::de::IgnoredAny;
use tieline_jsonrpc::{Call, CallOptions, Error, ErrorKind, Peer, Result, excerpt};

use super::inbox::Inbox;
use super::rounds::is_code;
use super::{Client, Connection, ServerInfo, lock};
use crate::Revision;
use crate::types::{
    Adapt, DiscoverResult, InitializeParams, InitializeResult, NoParams, RawJson,
    UnsupportedVersion, code, method,
};

/// How long a server that is awake may take over the probe.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Handshake {
    pub(super) peer: Peer,
    pub(super) inbox: Arc<Inbox>,
    /// Whether a server that the probe has stalled can be started again.
    pub(super) can_restart: bool,
}

enum Probe {
    Modern(Revision, Box<DiscoverResult>),
    Legacy(Revision),
    Silent,
}

impl Handshake {
    /// Asks in the modern way unless `first` is a legacy revision.
    pub(super) async fn run(self, first: Revision) -> Result<Client> {
        let settings = &self.inbox.settings;
        let mut timeout = self.peer.limits().call_timeout;
        let probe = if first.is_modern() {
            self.probe(first).await?
        } else {
            Probe::Legacy(first)
        };
        let legacy = match probe {
            Probe::Modern(revision, found) => return self.modern(revision, *found),
            Probe::Legacy(revision) => revision,
            Probe::Silent => {
                timeout = self
                    .can_restart
                    .then(|| settings.probe_timeout.saturating_mul(2))
                    .or(timeout);
                Revision::LATEST_LEGACY
            }
        };
        match self.initialize(legacy, timeout).await {
            // A modern server that was too slow for the probe.
            Err(error)
                if is_code(&error, code::UNSUPPORTED_VERSION) && settings.revision.is_none() =>
            {
                match self.probe(Revision::LATEST).await? {
                    Probe::Modern(revision, found) => self.modern(revision, *found),
                    _ => Err(error),
                }
            }
            outcome => outcome,
        }
    }

    async fn probe(&self, mut revision: Revision) -> Result<Probe> {
        let is_pinned = self.inbox.settings.revision.is_some();
        let mut may_correct = true;
        loop {
            *lock(&self.inbox.revision) = Some(revision);
            let asking = self.ask::<RawJson>(method::DISCOVER.name, revision);
            let answer = match is_pinned || self.inbox.is_http() {
                true => Some(asking.await),
                false => self.unless_ignored(asking, revision).await,
            };
            let (offered, found) = match answer {
                None => return Ok(Probe::Silent),
                Some(Ok(result)) => match result.decode::<DiscoverResult>() {
                    Ok(found) => (found.supported_versions.clone(), Some(found)),
                    Err(cause) if is_pinned => {
                        return Err(Error::protocol(format!(
                            "the result of `server/discover` is malformed: {cause}"
                        )));
                    }
                    // Some legacy servers answer whatever they do not know with an empty result.
                    Err(_) => return Ok(Probe::Legacy(Revision::LATEST_LEGACY)),
                },
                Some(Err(error)) => match offered_in(&error) {
                    Some(offered) if std::mem::take(&mut may_correct) => (offered, None),
                    None if !is_pinned && suggests_legacy(&error) => {
                        return Ok(Probe::Legacy(Revision::LATEST_LEGACY));
                    }
                    _ => return Err(error),
                },
            };
            let usable = offered.iter().filter_map(|date| Revision::parse(date));
            revision = usable
                .filter(|it| !is_pinned || *it == revision)
                .max()
                .ok_or_else(|| no_revision(&offered))?;
            match found {
                _ if !revision.is_modern() => return Ok(Probe::Legacy(revision)),
                Some(found) => return Ok(Probe::Modern(revision, Box::new(found))),
                None => {}
            }
        }
    }

    /// Silence may come from a server that ignores the probe, or from one that
    /// is still starting. Only the first answers a ping.
    async fn unless_ignored(
        &self,
        asking: Call<RawJson>,
        revision: Revision,
    ) -> Option<Result<RawJson>> {
        let runtime = self.peer.runtime();
        let ignored = pin!(async {
            runtime.sleep(PATIENCE).await;
            let _ = self.ask::<IgnoredAny>(method::PING.name, revision).await;
            runtime.sleep(PATIENCE).await;
        });
        match runtime
            .timeout(self.inbox.settings.probe_timeout, select(asking, ignored))
            .await?
        {
            Either::Left((Err(error), _)) if error.kind() == ErrorKind::Timeout => None,
            Either::Left((answer, _)) => Some(answer),
            Either::Right(_) => None,
        }
    }

    fn ask<R>(&self, method: &str, revision: Revision) -> Call<R>
    where
        R: serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        let settings = &self.inbox.settings;
        let params =
            NoParams::new().meta(settings.meta(settings.answerer().capabilities(), revision));
        self.peer
            .call_with(method, params, CallOptions::new().no_cancel())
    }

    async fn initialize(&self, revision: Revision, timeout: Option<Duration>) -> Result<Client> {
        *lock(&self.inbox.revision) = None;
        let settings = &self.inbox.settings;
        let mut identity = settings.identity.clone();
        identity.adapt(revision);
        let params = InitializeParams::new(
            revision,
            settings.declared(settings.answerer().capabilities(), revision),
            identity,
        );
        let options = CallOptions::new().no_cancel().timeout(timeout);
        let terms: InitializeResult = self
            .peer
            .call_with(method::INITIALIZE.name, params, options)
            .await?;
        let agreed = Revision::parse(&terms.protocol_version).filter(|it| !it.is_modern());
        let agreed =
            agreed.ok_or_else(|| no_revision(std::slice::from_ref(&terms.protocol_version)))?;
        *lock(&self.inbox.revision) = Some(agreed);
        self.peer.notify(method::INITIALIZED.name, ()).await?;
        let InitializeResult {
            server_info,
            capabilities,
            instructions,
            ..
        } = terms;
        self.client(
            agreed,
            ServerInfo {
                identity: Some(server_info),
                capabilities,
                instructions,
            },
        )
    }

    fn modern(&self, revision: Revision, found: DiscoverResult) -> Result<Client> {
        *lock(&self.inbox.revision) = Some(revision);
        let DiscoverResult {
            meta,
            capabilities,
            instructions,
            ..
        } = found;
        let identity = meta
            .and_then(|meta| meta.server_info)
            .map(Arc::unwrap_or_clone);
        self.client(
            revision,
            ServerInfo {
                identity,
                capabilities,
                instructions,
            },
        )
    }

    fn client(&self, revision: Revision, server: ServerInfo) -> Result<Client> {
        let settings = &self.inbox.settings;
        Ok(Client(Arc::new(Connection {
            peer: self.peer.clone(),
            inbox: self.inbox.clone(),
            revision,
            server,
            stamp: settings.stamp(settings.answerer().capabilities(), revision)?,
            handler_stamp: Default::default(),
            tools: Default::default(),
        })))
    }
}

fn offered_in(error: &Error) -> Option<Vec<String>> {
    let data = error
        .data()
        .filter(|_| is_code(error, code::UNSUPPORTED_VERSION))?;
    let data: UnsupportedVersion = serde_json::from_value(data.clone()).ok()?;
    Some(data.supported)
}

/// A refusal of credentials, or a failing server, says nothing about its era.
fn suggests_legacy(error: &Error) -> bool {
    if [code::HEADER_MISMATCH, code::MISSING_CLIENT_CAPABILITY]
        .iter()
        .any(|it| is_code(error, *it))
    {
        return false;
    }
    #[cfg(feature = "http-client")]
    if let Some(status) = super::http::status(error) {
        return matches!(status, 400 | 402 | 404..=406 | 409..=424);
    }
    matches!(error.kind(), ErrorKind::Peer | ErrorKind::Protocol) && !error.is_retryable()
}

fn no_revision(offered: &[String]) -> Error {
    let offered = offered.join(", ");
    Error::protocol(format!(
        "no revision in common: the server speaks {}",
        excerpt(&offered)
    ))
}
