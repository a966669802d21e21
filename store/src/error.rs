use std::fmt;

/// The result of a store operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a store operation failed. No message holds a password or stored data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A condition of the write does not hold. Read the record and decide again.
    Conflict,
    /// The record does not exist, has expired or was evicted.
    NotFound,
    /// The lease was released, taken over or handed on, so its holder must stop.
    LeaseLost,
    /// The events asked for have been dropped from the log.
    Trimmed,
    /// There is no room, and nothing was written.
    Full(String),
    /// The database did not answer. A write may or may not have been applied.
    Unavailable(String),
    /// The request or a setting is wrong.
    Invalid(String),
    /// A fault that trying again will not cure.
    Failed(String),
}

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Full(_) | Self::Unavailable(_))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict => f.write_str("another writer changed the record"),
            Self::NotFound => f.write_str("no such record"),
            Self::LeaseLost => f.write_str("the lease on the record was lost"),
            Self::Trimmed => f.write_str("the events are no longer in the log"),
            Self::Full(why) => write!(f, "the store is full: {why}"),
            Self::Unavailable(why) => write!(f, "the store is unavailable: {why}"),
            Self::Invalid(why) => f.write_str(why),
            Self::Failed(why) => write!(f, "the store failed: {why}"),
        }
    }
}

impl std::error::Error for Error {}

/// A retryable error reaches the peer as overloaded, and any other stays in the log.
impl From<Error> for tieline_jsonrpc::Error {
    fn from(error: Error) -> Self {
        // The details describe the deployment, which is not the peer's business.
        let summary = match error {
            Error::Full(_) => "the store is full",
            Error::Unavailable(_) => "the store is unavailable",
            _ => return Self::internal(error),
        };
        tracing::warn!(%error, "the store refused a request");
        Self::overloaded(summary).with_cause(error)
    }
}
