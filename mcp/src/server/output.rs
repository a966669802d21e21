//! What handlers may return.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use tieline_jsonrpc::{BoxError, Error, Result, code};

use super::schema;
use crate::types::{
    BlobResource, CallToolResult, Completion, Content, GetPromptResult, Object, PromptMessage,
    RawJson, ReadResourceResult, ResourceContents, TextResource,
};

/// A handler's return value, which becomes an `R`.
///
/// | Handler | May return, or a `Result` of it |
/// |---|---|
/// | Tool | text; `()`; any `Serialize + JsonSchema` value, sent as a structured result; [`Content`] or a `Vec` of it; [`CallToolResult`] |
/// | Prompt | text; [`PromptMessage`] or a `Vec` of it; [`GetPromptResult`] |
/// | Resource | text; `Vec<u8>`; [`ResourceContents`] or a `Vec` of it; [`ReadResourceResult`]; an `Option` of these, where `None` means "not found" |
/// | Completion | `Vec<String>`; [`Completion`] |
///
/// `Kind` only tells the implementations apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as a `{R}`",
    note = "a tool returns text, content, or a value that derives `Serialize` and `JsonSchema`",
    note = "to use `?`, write the return type out: `-> Result<_>`"
)]
pub trait IntoOutput<R, Kind> {
    /// The result, or the error.
    fn into_output(self) -> Result<R>;

    /// The schema of the structured result, if there is one.
    fn schema() -> Option<Arc<Object>> {
        None
    }
}

impl<R, Kind, T, E> IntoOutput<R, (Kind,)> for Result<T, E>
where
    T: IntoOutput<R, Kind>,
    E: Into<BoxError>,
{
    fn into_output(self) -> Result<R> {
        self.map_err(|error| Error::from(error.into()))?
            .into_output()
    }

    fn schema() -> Option<Arc<Object>> {
        T::schema()
    }
}

impl<T: Serialize + JsonSchema + 'static> IntoOutput<CallToolResult, RawJson> for T {
    fn into_output(mut self) -> Result<CallToolResult> {
        let value: &mut dyn Any = &mut self;
        Ok(if let Some(text) = value.downcast_mut::<String>() {
            CallToolResult::from_text(std::mem::take(text))
        } else if let Some(text) = value.downcast_ref::<&str>() {
            CallToolResult::from_text(*text)
        } else if value.is::<()>() {
            CallToolResult::new([])
        } else {
            CallToolResult::from_json(RawJson::encode(&self)?)
        })
    }

    fn schema() -> Option<Arc<Object>> {
        schema::output::<T>()
    }
}

impl<T: IntoOutput<ReadResourceResult, ()>> IntoOutput<ReadResourceResult, ()> for Option<T> {
    fn into_output(self) -> Result<ReadResourceResult> {
        self.map_or_else(|| Ok(ReadResourceResult::new([])), T::into_output)
    }
}

macro_rules! outputs {
    ($($result:ty { $($type:ty => $convert:expr,)* })*) => {$(
        outputs!(@one $result, $result, |result| result);
        $(outputs!(@one $result, $type, $convert);)*
    )*};
    (@one $result:ty, $type:ty, $convert:expr) => {
        impl IntoOutput<$result, ()> for $type {
            fn into_output(self) -> Result<$result> {
                Ok(self).map($convert)
            }
        }
    };
}

// A resource fills in the address and the media type that its handler leaves empty.
outputs! {
    CallToolResult {
        Content => |block| CallToolResult::new([block]),
        Vec<Content> => CallToolResult::new,
    }
    GetPromptResult {
        String => |text| GetPromptResult::new([PromptMessage::user(text)]),
        &str => |text| GetPromptResult::new([PromptMessage::user(text)]),
        PromptMessage => |message| GetPromptResult::new([message]),
        Vec<PromptMessage> => GetPromptResult::new,
    }
    ReadResourceResult {
        String => |text| ReadResourceResult::new([TextResource::new("", text).into()]),
        &str => |text| ReadResourceResult::new([TextResource::new("", text).into()]),
        Vec<u8> => |bytes| ReadResourceResult::new([BlobResource::from_bytes("", bytes).into()]),
        ResourceContents => |contents| ReadResourceResult::new([contents]),
        Vec<ResourceContents> => ReadResourceResult::new,
    }
    Completion {
        Vec<String> => Completion::new,
    }
}

/// A tool's failure that the model should read, and may correct.
///
/// The client gets it as a result with `isError`, as it does
/// [`Error::invalid_params`]. Any other error of a tool fails the request, and
/// one that was not made as a reply reaches only the log.
///
/// Text converts into it, so `.ok_or("no such city")?` works in a tool that returns
/// `Result<_, ToolError>`. A `Result<_, String>` does not compile, as it could also be data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError(String);

impl ToolError {
    /// A failure with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    /// Turns an error that is meant for the model into a result.
    pub(super) fn recover(error: Error) -> Result<CallToolResult> {
        let is_reply = error.kind() == tieline_jsonrpc::ErrorKind::Reply;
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
