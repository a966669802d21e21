//! What handlers may return.

use std::any::Any;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use tieline_jsonrpc::Result;

use super::failure::Failure;
use super::{ToolError, schema};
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
/// The error of a `Result` may be any error type, a boxed one included. A tool's may
/// also be text or other data, which the model reads as it does a [`ToolError`].
///
/// `Kind` only tells the implementations apart, and is always inferred.
///
/// ```compile_fail,E0277
/// struct Opaque;
/// tieline_mcp::Server::new("a", "1").tool("t", "", async || Opaque);
/// ```
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    label = "this handler's return value cannot become a `{R}`",
    note = "a tool returns text, `Content`, or a value that derives `Serialize` and `JsonSchema`; a prompt text or messages; a resource text or bytes",
    note = "or a `Result` of that, whose error is a `String` or implements `std::error::Error + Send + Sync`"
)]
pub trait IntoOutput<R, Kind> {
    /// The result, or the error.
    fn into_output(self) -> Result<R>;

    /// The schema of the structured result, if there is one.
    fn schema() -> Option<Arc<Object>> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<R, Kind, How, T, E> IntoOutput<R, (Kind, How)> for Result<T, E>
where
    T: IntoOutput<R, Kind>,
    E: Failure<How>,
{
    fn into_output(self) -> Result<R> {
        self.map_err(E::into_error)?.into_output()
    }

    fn schema() -> Option<Arc<Object>> {
        T::schema()
    }
}

macro_rules! text_errors {
    ($($text:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<R, T: IntoOutput<R, ()>> IntoOutput<R, ToolError> for Result<T, $text> {
            fn into_output(self) -> Result<R> {
                self.map_err(ToolError::from)?.into_output()
            }
        }
    )*};
}

text_errors!(String, &str);

/// This takes in a `Result` whose two sides are both data, as no bound can leave it out.
#[diagnostic::do_not_recommend]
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
            let json = RawJson::encode(&self)?;
            let is_variant = |name| json.as_str().starts_with(name);
            match (is_variant(r#"{"Ok":"#) || is_variant(r#"{"Err":"#)) && schema::is_result::<T>()
            {
                true => from_result(json.decode()?, schema::output::<T>().is_some()),
                false => CallToolResult::from_json(json),
            }
        })
    }

    fn schema() -> Option<Arc<Object>> {
        schema::output::<T>()
    }
}

fn from_result(result: Result<RawJson, RawJson>, is_structured: bool) -> CallToolResult {
    match result {
        Ok(value) if is_structured => CallToolResult::from_json(value),
        Ok(text) => CallToolResult::new(Vec::from_iter(text.decode::<String>().map(Content::text))),
        Err(error) => {
            CallToolResult::from_error(error.decode().unwrap_or_else(|_| error.to_string()))
        }
    }
}

#[diagnostic::do_not_recommend]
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
        #[diagnostic::do_not_recommend]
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
