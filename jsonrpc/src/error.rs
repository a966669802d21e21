//! The one error type of every Tieline crate.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// `Result`, with [`Error`] as the default error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The error codes that the engine itself uses.
pub mod code {
    /// The frame is not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The frame is JSON, but not a request that may be served.
    pub const INVALID_REQUEST: i64 = -32600;
    /// Nothing handles the method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The params do not fit the method.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The handler failed. The cause is in the log of the side that ran it.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// The request was cancelled.
    pub const CANCELLED: i64 = -32800;
    /// A limit was reached before the request ran, so it may be sent again.
    /// The code lies outside the ranges that MCP, ACP, A2A and LSP reserve.
    pub const OVERLOADED: i64 = -31000;
}

/// Where an [`Error`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Made on this side as an answer to the peer.
    Reply,
    /// The peer answered with this error.
    Peer,
    /// The call made no progress in time.
    Timeout,
    /// The connection has ended.
    Closed,
    /// The peer broke the protocol.
    Protocol,
    /// The work was cancelled.
    Cancelled,
    /// A limit on this side was reached.
    Overloaded,
    /// The peer did not declare what the call needs.
    Unsupported,
    /// The message could not be carried.
    Transport,
    /// Anything else that went wrong on this side.
    Internal,
}

/// An error as it travels in a response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ErrorObject {
    /// What went wrong, for programs.
    pub code: i64,
    /// What went wrong, for people.
    #[serde(default)]
    pub message: String,
    /// Details that the code defines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "crate::wire::present")]
    pub data: Option<Value>,
}

/// A failed call, or a handler's refusal.
///
/// When a handler returns one, the peer sees it only if its kind is
/// [`Reply`](ErrorKind::Reply), [`Cancelled`](ErrorKind::Cancelled) or
/// [`Overloaded`](ErrorKind::Overloaded). Every other kind is logged, and the
/// peer gets a bare "Internal error".
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    object: ErrorObject,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An answer for the peer, with a code of your own.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Reply, code, message.into())
    }

    /// Answers that the frame is not JSON.
    pub fn parse_error(cause: impl fmt::Display) -> Self {
        Self::new(code::PARSE_ERROR, format!("Parse error: {cause}"))
    }

    /// Answers that the request may not be served.
    pub fn invalid_request(cause: impl fmt::Display) -> Self {
        Self::new(code::INVALID_REQUEST, format!("Invalid request: {cause}"))
    }

    /// Answers that nothing handles `method`.
    pub fn method_not_found(method: &str) -> Self {
        let message = format!("Method not found: {}", excerpt(method));
        Self::new(code::METHOD_NOT_FOUND, message)
    }

    /// Answers that the params do not fit the method.
    pub fn invalid_params(cause: impl fmt::Display) -> Self {
        Self::new(code::INVALID_PARAMS, format!("Invalid params: {cause}"))
    }

    /// The work was cancelled.
    pub fn cancelled() -> Self {
        Self::of(ErrorKind::Cancelled, code::CANCELLED, "Cancelled".into())
    }

    /// A limit, named in `cause`, was reached. The request may be sent again.
    pub fn overloaded(cause: impl fmt::Display) -> Self {
        let message = format!("Overloaded: {cause}");
        Self::of(ErrorKind::Overloaded, code::OVERLOADED, message)
    }

    /// Something made no progress in time.
    pub fn timeout(message: impl Into<String>) -> Self {
        Self::local(ErrorKind::Timeout, message.into())
    }

    /// The connection has ended.
    pub fn closed(message: impl Into<String>) -> Self {
        Self::local(ErrorKind::Closed, message.into())
    }

    /// The peer broke the protocol.
    pub fn protocol(message: impl Into<String>) -> Self {
        Self::local(ErrorKind::Protocol, message.into())
    }

    /// The peer did not declare `capability`.
    pub fn unsupported(capability: impl fmt::Display) -> Self {
        let message = format!("the peer did not declare the capability `{capability}`");
        Self::local(ErrorKind::Unsupported, message)
    }

    /// A message could not be carried.
    pub fn transport(cause: impl Into<BoxError>) -> Self {
        Self::caused(ErrorKind::Transport, cause.into())
    }

    /// A failure that belongs in the log, not in an answer.
    pub fn internal(cause: impl Into<BoxError>) -> Self {
        Self::caused(ErrorKind::Internal, cause.into())
    }

    /// Attaches details for the peer.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Value>) -> Self {
        self.0.object.data = Some(data.into());
        self
    }

    /// Attaches a typed cause, which [`cause`](Self::cause) gives back.
    #[must_use]
    pub fn with_cause(mut self, cause: impl Into<BoxError>) -> Self {
        self.0.cause = Some(cause.into().into());
        self
    }

    /// Says what was being done, in front of the message.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.object.message = format!("{doing}: {}", self.0.object.message);
        self
    }

    /// Makes this error an answer as it stands, as a proxy does with the
    /// errors of the peer behind it.
    #[must_use]
    pub fn forward(mut self) -> Self {
        self.0.kind = ErrorKind::Reply;
        self
    }

    /// Where the error came from.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The JSON-RPC code. Local failures have [`code::INTERNAL_ERROR`].
    pub fn code(&self) -> i64 {
        self.0.object.code
    }

    /// The message, exactly as it was given.
    pub fn message(&self) -> &str {
        &self.0.object.message
    }

    /// The details, if there are any.
    pub fn data(&self) -> Option<&Value> {
        self.0.object.data.as_ref()
    }

    /// The underlying error, if it is a `T`.
    pub fn cause<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.0.cause.as_deref()?.downcast_ref()
    }

    /// Whether a limit on either side was the only obstacle.
    pub fn is_retryable(&self) -> bool {
        self.code() == code::OVERLOADED
    }

    /// What the peer is told. An error that it may not see is logged here.
    pub fn into_reply(self) -> ErrorObject {
        match self.kind() {
            ErrorKind::Reply | ErrorKind::Cancelled | ErrorKind::Overloaded => self.0.object,
            _ => {
                tracing::error!(error = %self, "a handler failed");
                Self::new(code::INTERNAL_ERROR, "Internal error").0.object
            }
        }
    }

    pub(crate) fn from_panic(panic: Box<dyn std::any::Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Self::internal(format!("panicked: {}", text.unwrap_or("no message")))
    }

    fn of(kind: ErrorKind, code: i64, message: String) -> Self {
        let object = ErrorObject {
            code,
            message,
            data: None,
        };
        Self(Box::new(Inner {
            kind,
            object,
            cause: None,
        }))
    }

    fn local(kind: ErrorKind, message: String) -> Self {
        Self::of(kind, code::INTERNAL_ERROR, message)
    }

    /// The message holds the whole chain of causes, so one line says it all.
    fn caused(kind: ErrorKind, cause: BoxError) -> Self {
        let mut message = cause.to_string();
        for source in std::iter::successors(cause.source(), |error| error.source()) {
            let text = source.to_string();
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
        }
        Self::local(kind, message).with_cause(cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A message may quote a peer, and may end up on a terminal.
        for c in self.message().chars() {
            match c {
                '\n' | '\t' => write!(f, "{c}")?,
                c if c.is_control() => write!(f, "{}", c.escape_default())?,
                c => write!(f, "{c}")?,
            }
        }
        match self.kind() {
            ErrorKind::Peer => write!(f, " (the peer's error {})", self.code()),
            _ => Ok(()),
        }
    }
}

/// Readable, because this is what `main` prints when it returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())?;
        self.data().map_or(Ok(()), |data| write!(f, " {data}"))
    }
}

impl std::error::Error for Error {}

/// The peer's error.
impl From<ErrorObject> for Error {
    fn from(object: ErrorObject) -> Self {
        Self(Box::new(Inner {
            kind: ErrorKind::Peer,
            object,
            cause: None,
        }))
    }
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        error.downcast().map_or_else(Self::internal, |own| *own)
    }
}

macro_rules! internal_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::internal(error)
            }
        }
    )*};
}

internal_from!(
    crate::json::DecodeError,
    serde_json::Error,
    std::env::VarError,
    std::fmt::Error,
    std::io::Error,
    std::net::AddrParseError,
    std::num::ParseFloatError,
    std::num::ParseIntError,
    std::num::TryFromIntError,
    std::str::Utf8Error,
    std::string::FromUtf8Error,
    std::time::SystemTimeError
);
#[cfg(feature = "tokio")]
internal_from!(tokio::task::JoinError);

/// Shortens a peer's text to what an error may quote: its two ends.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    const END: usize = 80;
    if text.len() <= 2 * END {
        return Cow::Borrowed(text);
    }
    let head = &text[..text.floor_char_boundary(END)];
    let tail = &text[text.ceil_char_boundary(text.len() - END)..];
    Cow::Owned(format!("{head}…{tail}"))
}
