//! Reads frames into messages.

use std::borrow::Cow;

use crate::json::{self, DecodeError, Reader};
use crate::salvage::Salvaged;
use crate::{Decoded, Error, ErrorObject, Id, Payload, Result};

/// What one frame holds.
pub(crate) enum Message {
    /// A request, or without an id a notification.
    Request {
        id: Option<Id>,
        method: String,
        params: Payload,
    },
    Response {
        id: Option<Id>,
        outcome: Result<Payload>,
    },
    /// Not a response, and not fit to be served.
    Invalid {
        id: Option<Id>,
        error: Error,
    },
    Batch(Vec<Message>),
}

/// Those who know the types of params and results.
pub(crate) trait Decoders {
    fn params(&self, method: &str, reader: &mut Reader<'_>) -> Option<Decoded>;
    fn result(&self, id: &Id, reader: &mut Reader<'_>) -> Option<Decoded>;
    fn awaits(&self, id: &Id) -> bool;
}

impl Message {
    pub(crate) fn parse(frame: &[u8], batch_limit: usize, decoders: &dyn Decoders) -> Self {
        let frame = frame.strip_prefix("\u{feff}".as_bytes()).unwrap_or(frame);
        let parsed = match simdutf8::basic::from_utf8(frame) {
            Ok(text) => read_frame(Reader::new(text), batch_limit, decoders),
            Err(_) => Err(DecodeError::new("the message is not UTF-8")),
        };
        parsed.unwrap_or_else(|cause| {
            Self::unreadable(Salvaged::scan(frame), Error::parse_error(cause))
        })
    }

    pub(crate) fn too_large(salvaged: Salvaged, limit: usize) -> Self {
        Self::unreadable(salvaged, too_long(limit, Error::invalid_request))
    }

    fn unreadable(Salvaged { id, is_response }: Salvaged, error: Error) -> Self {
        if is_response {
            Self::Response {
                id,
                outcome: Err(bad_response(error.message())),
            }
        } else {
            Self::Invalid { id, error }
        }
    }

    /// The bytes that the message counts for while it is held.
    pub(crate) fn size(&self) -> usize {
        /// The bookkeeping around even the smallest message.
        const OVERHEAD: usize = 256;
        OVERHEAD
            + match self {
                Self::Request { id, method, params } => {
                    id.as_ref().map_or(0, Id::size) + method.len() + params.size()
                }
                Self::Invalid { id, .. } => id.as_ref().map_or(0, Id::size),
                Self::Batch(members) => members.iter().map(Self::size).sum(),
                Self::Response { .. } => 0,
            }
    }

    /// How many requests would run.
    pub(crate) fn requests(&self) -> usize {
        match self {
            Self::Request { id: Some(_), .. } => 1,
            Self::Batch(members) => members.iter().map(Self::requests).sum(),
            _ => 0,
        }
    }
}

/// The error for a message past the limit, in either direction.
pub(crate) fn too_long(limit: usize, error: fn(String) -> Error) -> Error {
    let why = format!("the message is longer than the limit of {limit} bytes");
    error(why).with_data(serde_json::json!({ "limit": "message_bytes", "value": limit }))
}

fn read_frame(
    mut reader: Reader<'_>,
    batch_limit: usize,
    decoders: &dyn Decoders,
) -> Result<Message, DecodeError> {
    if reader.peek() != Some(b'[') {
        let message = read_message(&mut reader, decoders)?;
        return reader.end().map(|()| message);
    }
    let mut members = Vec::new();
    let read = reader.array(|reader| {
        members.push(read_message(reader, decoders)?);
        if members.len() > batch_limit {
            Err(DecodeError::new("too many"))
        } else {
            Ok(())
        }
    });
    if members.len() > batch_limit {
        return Ok(invalid(
            None,
            format!("a batch has at most {batch_limit} members"),
        ));
    }
    read.and_then(|()| reader.end())?;
    Ok(if members.is_empty() {
        invalid(None, "the batch is empty")
    } else {
        Message::Batch(members)
    })
}

fn read_message(reader: &mut Reader<'_>, decoders: &dyn Decoders) -> Result<Message, DecodeError> {
    if reader.peek() != Some(b'{') {
        return reader
            .raw()
            .map(|_| invalid(None, "a message must be an object"));
    }
    let mut members = Members::default();
    reader.object(|key, reader| members.read(key, reader, decoders))?;
    Ok(members.into_message(decoders))
}

/// The members of an envelope. An inner `None` is a member of the wrong type.
#[derive(Default)]
struct Members<'a> {
    has_version: Option<bool>,
    id: Option<Option<Id>>,
    method: Option<Option<Cow<'a, str>>>,
    params: Option<Payload>,
    result: Option<Payload>,
    error: Option<&'a str>,
    repeated: Option<String>,
}

impl<'a> Members<'a> {
    fn read(
        &mut self,
        key: &str,
        reader: &mut Reader<'a>,
        decoders: &dyn Decoders,
    ) -> Result<(), DecodeError> {
        let is_repeated = match key {
            "jsonrpc" => {
                let is_right = reader.eat(r#""2.0""#) || text(reader)?.as_deref() == Some("2.0");
                self.has_version.replace(is_right).is_some()
            }
            "id" => {
                let id = Id::from_json(reader.raw()?);
                // Of two different ids, neither can be trusted.
                let agrees = self.id.as_ref().is_none_or(|first| *first == id);
                self.id.replace(id.filter(|_| agrees)).is_some()
            }
            "method" => self.method.replace(text(reader)?).is_some(),
            "params" => {
                let method = self.method.as_ref().and_then(Option::as_deref);
                let params = Payload::read(reader, Payload::with_text, |reader| {
                    decoders.params(method?, reader)
                })?;
                self.params.replace(params).is_some()
            }
            "result" => {
                let id = self.id.as_ref().and_then(Option::as_ref);
                let result = Payload::read(reader, Payload::without_text, |reader| {
                    decoders.result(id?, reader)
                })?;
                self.result.replace(result).is_some()
            }
            "error" => self.error.replace(reader.raw()?).is_some(),
            _ => reader.raw().map(|_| false)?,
        };
        if is_repeated {
            self.repeated = Some(format!("the member `{key}` is repeated"));
        }
        Ok(())
    }

    fn into_message(self, decoders: &dyn Decoders) -> Message {
        let has_id = self.id.is_some();
        let id = self.id.flatten();
        // JavaScript leaves out a result that is `undefined`.
        let is_awaited = || self.params.is_none() && id.iter().any(|id| decoders.awaits(id));
        if self.method.is_none() && (self.result.is_some() || self.error.is_some() || is_awaited())
        {
            let outcome = match self.repeated {
                Some(cause) => Err(bad_response(cause)),
                None => outcome(self.result, self.error),
            };
            return Message::Response { id, outcome };
        }
        let params = self.params.unwrap_or_default();
        match (self.repeated, self.method) {
            (Some(cause), _) => invalid(id, cause),
            _ if self.has_version != Some(true) => invalid(id, r#"`jsonrpc` must be "2.0""#),
            _ if has_id && id.is_none() => invalid(id, "`id` must be a string or a number"),
            (_, None | Some(None)) => invalid(id, "`method` must be a string"),
            _ if !params.is_structured() => invalid(id, "`params` must be an object or an array"),
            (_, Some(Some(method))) => Message::Request {
                id,
                method: method.into_owned(),
                params,
            },
        }
    }
}

fn text<'a>(reader: &mut Reader<'a>) -> Result<Option<Cow<'a, str>>, DecodeError> {
    match reader.peek() {
        Some(b'"') => reader.string().map(Some),
        _ => reader.raw().map(|_| None),
    }
}

/// Some peers write both members, and null for the one that does not apply.
fn outcome(result: Option<Payload>, error: Option<&str>) -> Result<Payload> {
    match (result, error.filter(|error| *error != "null")) {
        (Some(result), None) => Ok(result),
        (None, None) => Err(bad_response("it has neither a result nor an error")),
        (Some(result), Some(_)) if !result.is_null() => {
            Err(bad_response("it has both a result and an error"))
        }
        (_, Some(error)) => Err(match json::decode::<ErrorObject>(error) {
            Ok(object) => object.into(),
            Err(cause) => bad_response(format_args!("its `error` is malformed: {cause}")),
        }),
    }
}

fn invalid(id: Option<Id>, cause: impl std::fmt::Display) -> Message {
    Message::Invalid {
        id,
        error: Error::invalid_request(cause),
    }
}

fn bad_response(cause: impl std::fmt::Display) -> Error {
    Error::protocol(format!("the peer's response is unusable: {cause}"))
}
