//! Params and results: as JSON, or as the typed value itself.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json::{self, DecodeError, Reader};
use crate::{Error, Result};

/// A value that was decoded while its frame was being read.
pub type Decoded = Box<dyn Any + Send + Sync>;

pub(crate) type Decoder = fn(&mut Reader<'_>) -> Option<Decoded>;

/// What can be sent as params or as a result: any owned `Serialize` value, a
/// [`Borrowed`] one, or a [`Payload`]. Implement it to write JSON by hand.
pub trait Encode {
    /// Appends the value to `out` as JSON, without a line end.
    fn encode(&self, out: &mut Vec<u8>) -> Result<()>;

    /// The value as it crosses an in-process pair. By default that is JSON.
    fn into_payload(self) -> Result<Payload>
    where
        Self: Sized,
    {
        Ok(Payload(Repr::Json(to_string(&self)?.into(), None)))
    }
}

impl<T: Serialize + Send + Sync + 'static> Encode for T {
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        Ok(json::write(out, self)?)
    }

    fn into_payload(self) -> Result<Payload> {
        Ok(Payload::new(self))
    }
}

/// Sends a value that borrows. It is always encoded, in process too.
#[derive(Clone, Copy, Debug)]
pub struct Borrowed<T>(pub T);

impl<T: Serialize> Encode for Borrowed<T> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        Ok(json::write(out, &self.0)?)
    }
}

/// The params of a request, or the result of one. It holds JSON if it came
/// over a wire, and the sender's own value if it did not.
#[derive(Default)]
pub struct Payload(Repr);

#[derive(Default)]
enum Repr {
    #[default]
    Null,
    Json(Box<str>, Option<Decoded>),
    /// A result that only its call will look at.
    Decoded(Decoded),
    Shared(Arc<str>),
    Typed(Box<dyn Typed>),
}

trait Typed: Encode + Any + Send + Sync {}

impl<T: Encode + Any + Send + Sync> Typed for T {}

impl Payload {
    /// Absent params, or a null result.
    pub const NULL: Self = Self(Repr::Null);

    /// Holds a typed value, which is encoded only if it has to be.
    pub fn new(value: impl Encode + Send + Sync + 'static) -> Self {
        Self(Repr::Typed(Box::new(value)))
    }

    /// Holds text that was encoded earlier. It must be valid JSON on one line.
    pub fn encoded(json: Arc<str>) -> Self {
        Self(Repr::Shared(json))
    }

    /// Reads the next value, through `decode` if that succeeds. `hold` then gets its text too.
    pub(crate) fn read<'a>(
        reader: &mut Reader<'a>,
        hold: impl FnOnce(&str, Decoded) -> Self,
        decode: impl FnOnce(&mut Reader<'a>) -> Option<Decoded>,
    ) -> Result<Self, DecodeError> {
        let is_structured = matches!(reader.peek(), Some(b'{' | b'['));
        let start = *reader;
        if is_structured && let Ok(Some(decoded)) = crate::unwind::catch(|| decode(reader)) {
            return Ok(hold(reader.since(start), decoded));
        }
        *reader = start;
        Ok(match reader.raw()? {
            "null" => Self::NULL,
            json => Self(Repr::Json(json.into(), None)),
        })
    }

    pub(crate) fn with_text(json: &str, decoded: Decoded) -> Self {
        Self(Repr::Json(json.into(), Some(decoded)))
    }

    pub(crate) fn without_text(_: &str, decoded: Decoded) -> Self {
        Self(Repr::Decoded(decoded))
    }

    /// Whether params were absent or null, or the result null.
    pub fn is_null(&self) -> bool {
        matches!(self.0, Repr::Null)
    }

    /// The value as JSON text.
    pub fn json(&self) -> Result<Cow<'_, str>> {
        Ok(match &self.0 {
            Repr::Null => Cow::Borrowed("null"),
            Repr::Json(json, _) => Cow::Borrowed(json),
            Repr::Shared(json) => Cow::Borrowed(json),
            Repr::Typed(_) | Repr::Decoded(_) => Cow::Owned(to_string(self)?),
        })
    }

    /// The value, if it is already a `T`: because it was sent as one in
    /// process, or because [`Service::decode`](crate::Service::decode) made one.
    pub fn downcast_ref<T: Any>(&self) -> Option<&T> {
        match &self.0 {
            Repr::Json(_, Some(decoded)) | Repr::Decoded(decoded) => decoded.downcast_ref(),
            Repr::Typed(value) => (&**value as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// Takes the value if it is already a `T`, and gives the payload back if not.
    pub fn downcast<T: Any>(self) -> Result<T, Self> {
        if self.downcast_ref::<T>().is_none() {
            return Err(self);
        }
        let value: Box<dyn Any> = match self.0 {
            Repr::Json(_, Some(decoded)) | Repr::Decoded(decoded) => decoded,
            Repr::Typed(value) => value,
            other => return Err(Self(other)),
        };
        value.downcast().map(|value| *value).map_err(|_| Self::NULL)
    }

    /// Takes the value as a `T`, decoding it only if it is not one already.
    pub fn decode<T: DeserializeOwned + 'static>(self) -> Result<T, DecodeError> {
        self.downcast().or_else(|payload| payload.peek())
    }

    /// Decodes a `T` and leaves the payload as it is. Peers spell "nothing" as
    /// `null`, `{}` or `[]`, so each of these stands in for the others.
    pub fn peek<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        let json = self.json().map_err(DecodeError::new)?;
        json::decode(&json).or_else(|error| match &*json {
            "null" | "{}" | "[]" => json::decode("null")
                .or_else(|_| json::decode("[]"))
                .or_else(|_| json::decode("{}")),
            _ => Err(error),
        })
    }

    /// A copy that holds JSON.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self(match &self.0 {
            Repr::Null => Repr::Null,
            Repr::Shared(json) => Repr::Shared(json.clone()),
            _ => Repr::Json(self.json()?.into(), None),
        }))
    }

    /// The bytes that the payload counts for against the limits.
    pub(crate) fn size(&self) -> usize {
        /// A typed value cannot be measured without encoding it.
        const NOMINAL: usize = 4096;
        match &self.0 {
            Repr::Null => 0,
            Repr::Json(json, _) => json.len(),
            Repr::Shared(json) => json.len(),
            Repr::Typed(_) | Repr::Decoded(_) => NOMINAL,
        }
    }

    /// Whether JSON-RPC allows the payload as params.
    pub(crate) fn is_structured(&self) -> bool {
        !matches!(&self.0, Repr::Json(json, _) if !json.starts_with(['{', '[']))
    }
}

impl Encode for Payload {
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        match &self.0 {
            Repr::Null => out.extend_from_slice(b"null"),
            Repr::Json(json, _) => json::write_raw(out, json),
            Repr::Shared(json) => out.extend_from_slice(json.as_bytes()),
            Repr::Typed(value) => return Encode::encode(&**value, out),
            Repr::Decoded(_) => return Err(Error::internal("the result's text was not kept")),
        }
        Ok(())
    }

    fn into_payload(self) -> Result<Payload> {
        Ok(self)
    }
}

/// Shows no content, which may hold credentials.
impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payload").finish_non_exhaustive()
    }
}

fn to_string(value: &dyn Encode) -> Result<String> {
    let mut json = Vec::new();
    value.encode(&mut json)?;
    Ok(String::from_utf8(json)?)
}
