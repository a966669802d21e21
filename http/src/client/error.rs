use std::error::Error;
use std::fmt;
use std::time::Duration;

use http::StatusCode;
use url::Url;

use crate::AddressRefused;

/// What went wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HttpErrorKind {
    /// A URL, header or setting is not valid. Nothing was sent.
    Invalid,
    /// The address filter refused the target. Nothing was sent to it.
    Forbidden,
    /// No connection could be made. Nothing was sent.
    Connect,
    /// No answer came in time. The request may have run.
    Timeout,
    /// The connection broke. The request may have run.
    Interrupted,
    /// The server answered with a status other than success.
    Status,
    /// The response, or one event of it, is over the size limit.
    TooLarge,
    /// The response is not what was asked for.
    Malformed,
}

/// A failed request. Of its URL it shows only the origin: paths and queries can hold credentials.
#[derive(Clone, Debug)]
pub struct HttpError {
    kind: HttpErrorKind,
    pub(super) message: String,
    origin: Option<String>,
    status: Option<StatusCode>,
    pub(super) retry_after: Option<Duration>,
}

impl HttpError {
    /// An error of `kind`. Keep credentials out of `message`.
    pub fn new(kind: HttpErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            origin: None,
            status: None,
            retry_after: None,
        }
    }

    /// The error for a response with this status.
    pub(super) fn from_status(status: StatusCode) -> Self {
        Self {
            status: Some(status),
            ..Self::new(
                HttpErrorKind::Status,
                format!("the server answered {status}"),
            )
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(HttpErrorKind::Invalid, message)
    }

    /// The error for `what`, such as "the response", being over a client's size limit.
    pub fn too_large(what: &str, limit: usize) -> Self {
        Self::new(
            HttpErrorKind::TooLarge,
            format!("{what} is over the limit of {limit} bytes (`ClientOptions::max_response`)"),
        )
    }

    pub(crate) fn at(mut self, url: &Url) -> Self {
        self.origin = url.has_host().then(|| url.origin().ascii_serialization());
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> HttpErrorKind {
        self.kind
    }

    /// The status that the server answered with, for [`HttpErrorKind::Status`].
    pub fn status(&self) -> Option<StatusCode> {
        self.status
    }

    /// How long the server asked the client to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether the request certainly did not run, so that repeating it is safe.
    pub fn never_sent(&self) -> bool {
        matches!(
            self.kind,
            HttpErrorKind::Invalid | HttpErrorKind::Forbidden | HttpErrorKind::Connect
        )
    }

    /// Whether a later attempt could succeed. The request may have run all the same.
    pub fn is_transient(&self) -> bool {
        matches!(
            self.kind,
            HttpErrorKind::Connect | HttpErrorKind::Timeout | HttpErrorKind::Interrupted
        ) || self
            .status
            .is_some_and(|status| matches!(status.as_u16(), 408 | 425 | 429 | 500 | 502..=504))
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(origin) = &self.origin {
            write!(f, "{origin}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl Error for HttpError {}

/// The [`HttpError`] stays reachable through `Error::cause`.
impl From<HttpError> for tieline_jsonrpc::Error {
    fn from(error: HttpError) -> Self {
        let is_busy = matches!(error.status.map(u16::from), Some(429 | 503));
        match error.kind {
            _ if is_busy => Self::overloaded(&error).with_cause(error),
            HttpErrorKind::Timeout => Self::timeout(error.to_string()).with_cause(error),
            HttpErrorKind::TooLarge | HttpErrorKind::Malformed => {
                Self::protocol(error.to_string()).with_cause(error)
            }
            _ => Self::transport(error),
        }
    }
}

impl From<AddressRefused> for HttpError {
    fn from(refused: AddressRefused) -> Self {
        Self::new(HttpErrorKind::Forbidden, refused.to_string())
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        // reqwest's own message quotes the whole URL; its causes do not.
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        let (kind, what) = match () {
            () if error.is_builder() => (HttpErrorKind::Invalid, "the request is not valid"),
            () if error.is_connect() => (HttpErrorKind::Connect, "cannot connect"),
            () if error.is_timeout() => (HttpErrorKind::Timeout, "no answer in time"),
            () if error.is_status() => (HttpErrorKind::Status, "the server refused the request"),
            () => (HttpErrorKind::Interrupted, "the connection broke"),
        };
        let mut converted = match (
            causes().find_map(|cause| cause.downcast_ref::<Self>()),
            causes().last(),
        ) {
            (Some(ours), _) => ours.clone(),
            (None, Some(cause)) => Self::new(kind, format!("{what}: {cause}")),
            (None, None) => Self::new(kind, what),
        };
        converted.status = error.status();
        match error.url() {
            Some(url) => converted.at(url),
            None => converted,
        }
    }
}
