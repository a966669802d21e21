//! The client on HTTP, in all three of its forms.

mod remote;
mod session;
mod streams;
mod wire;

use std::sync::Arc;

use tieline_http::{Backoff, ClientOptions, HttpError, Secret};
use tieline_jsonrpc::{CancelToken, Error, Result};

#[cfg(feature = "oauth")]
pub(super) use self::remote::Attendance;
use self::remote::Remote;
use self::streams::OldStream;
use self::wire::Wire;
use super::inbox::Inbox;
use super::rounds::is_code;
use super::{Client, ClientBuilder};
use crate::Revision;
use crate::types::code;

/// The part of a [`ClientBuilder`] that only HTTP needs.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) options: ClientOptions,
    #[cfg(feature = "oauth")]
    pub(crate) oauth: Option<super::oauth::OAuth>,
    backoff: Backoff,
}

impl Client {
    /// Talks to the server at `url`. See [`ClientBuilder::connect`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url).await
    }
}

impl ClientBuilder {
    /// Sets the proxy, the certificates, the address filter and the other HTTP
    /// options, in place of earlier headers. The size limit is that of [`limits`](Self::limits).
    pub fn http(mut self, options: ClientOptions) -> Self {
        self.http.options = options;
        self
    }

    /// Sends this header with every request. Its value is treated as a credential.
    pub fn header(mut self, name: impl AsRef<str>, value: impl Into<Secret>) -> Self {
        self.http.options = self.http.options.header(name, value);
        self
    }

    /// Sends a bearer token with every request.
    pub fn bearer(mut self, token: impl Into<Secret>) -> Self {
        self.http.options = self.http.options.bearer(token);
        self
    }

    /// Gets a token when a server asks for one.
    #[cfg(feature = "oauth")]
    pub fn oauth(mut self, oauth: super::oauth::OAuth) -> Self {
        let extension = oauth.extension();
        self.http.oauth = Some(oauth);
        extension
            .into_iter()
            .fold(self, |builder, id| builder.declare(id, Default::default()))
    }

    /// Sets how soon and how often a broken stream is opened again.
    pub fn reconnect(mut self, backoff: Backoff) -> Self {
        self.http.backoff = backoff;
        self
    }

    /// Talks to the server at `url`: without a session if it is modern, in one
    /// if it is legacy, and over HTTP+SSE if it knows nothing newer.
    ///
    /// A request is sent again only if it certainly did not run: it found no
    /// connection, an expired session, or a demand for a token.
    pub async fn connect(&self, url: impl AsRef<str>) -> Result<Client> {
        let remote = Remote::new(self, url.as_ref()).await?;
        match self.open(remote.clone(), None, self.first_revision()).await {
            Err(error) if self.may_be_old(&error) => match OldStream::open(&remote).await {
                Ok(stream) => {
                    self.open(remote, Some(stream), self.legacy_revision())
                        .await
                }
                Err(_) => Err(error),
            },
            outcome => outcome,
        }
    }

    /// Talks to a server that is known to speak HTTP+SSE, at the URL of its stream.
    pub async fn connect_sse(&self, url: impl AsRef<str>) -> Result<Client> {
        let remote = Remote::new(self, url.as_ref()).await?;
        let stream = OldStream::open(&remote).await?;
        self.open(remote, Some(stream), self.legacy_revision())
            .await
    }

    async fn open(
        &self,
        remote: Arc<Remote>,
        old: Option<OldStream>,
        first: Revision,
    ) -> Result<Client> {
        let inbox = Inbox::new(self, Some(CancelToken::new()))?;
        #[cfg(feature = "oauth")]
        if let Some(authorizer) = &remote.authorizer {
            *super::lock(&authorizer.inbox) = Arc::downgrade(&inbox);
        }
        let (transport, start) = Wire::transport(remote, inbox.clone(), old);
        let handshake = self.handshake(transport, inbox, false)?;
        start(handshake.peer.downgrade());
        handshake.run(first).await
    }

    fn may_be_old(&self, error: &Error) -> bool {
        matches!(status(error), Some(400 | 404 | 405))
            && !is_code(error, code::UNSUPPORTED_VERSION)
            && self.revision.is_none_or(|pinned| !pinned.is_modern())
    }

    fn legacy_revision(&self) -> Revision {
        self.first_revision().min(Revision::LATEST_LEGACY)
    }
}

/// The status of the response that `error` came in.
pub(super) fn status(error: &Error) -> Option<u16> {
    error.cause::<HttpError>()?.status().map(u16::from)
}
