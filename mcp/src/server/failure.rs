//! The errors that handlers may return.

use std::error::Error as StdError;
use std::fmt;
use std::ops::Deref;

use tieline_jsonrpc::{BoxError, Error, ErrorKind, Result, code};

use crate::types::CallToolResult;

/// An error type that is not also data. `How` only tells the implementations apart.
pub trait Failure<How> {
    fn into_error(self) -> Error;
}

impl<E: StdError + Send + Sync + 'static> Failure<()> for E {
    fn into_error(self) -> Error {
        BoxError::from(self).into()
    }
}

/// A boxed error, or a report such as anyhow's.
impl<E> Failure<BoxError> for E
where
    E: Deref<Target = dyn StdError + Send + Sync> + Into<BoxError>,
{
    fn into_error(self) -> Error {
        // A report's own box would hide what the error is.
        known(&*self).unwrap_or_else(|| Error::from(self.into()))
    }
}

impl Failure<Self> for Box<dyn StdError> {
    fn into_error(self) -> Error {
        known(&*self).unwrap_or_else(|| Error::internal(self.to_string()))
    }
}

fn known(error: &(dyn StdError + 'static)) -> Option<Error> {
    let for_model = || error.downcast_ref::<ToolError>().cloned().map(Error::from);
    error.downcast_ref().cloned().or_else(for_model)
}

/// A tool's failure that the model should read, and may correct.
///
/// The client gets it as a result with `isError`, as it does
/// [`Error::invalid_params`] and the text of a `Result<_, String>`. Any other
/// error of a tool fails the request, and one that was not made as a reply
/// reaches only the log.
///
/// Text converts into it, so `.ok_or("no such city")?` works in a tool that returns
/// `Result<_, ToolError>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError(String);

impl ToolError {
    /// A failure with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    /// Turns an error that is meant for the model into a result.
    pub(super) fn recover(error: Error) -> Result<CallToolResult> {
        let is_reply = error.kind() == ErrorKind::Reply;
        if error.cause::<Self>().is_some() || (is_reply && error.code() == code::INVALID_PARAMS) {
            Ok(CallToolResult::from_error(error.message()))
        } else {
            Err(error)
        }
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ToolError {}

impl From<String> for ToolError {
    fn from(message: String) -> Self {
        Self(message)
    }
}

impl From<&String> for ToolError {
    fn from(message: &String) -> Self {
        Self::new(message)
    }
}

impl From<&str> for ToolError {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl From<ToolError> for Error {
    fn from(error: ToolError) -> Self {
        Self::internal(error)
    }
}
