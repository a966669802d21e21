//! What the two sides of gRPC share: messages as bytes, and errors as statuses.

use std::collections::HashMap;

use bytes::{Buf, BufMut, Bytes};
use serde_json::{Value, json};
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Code, Status};
use tonic_types::{BadRequest, ErrorDetail, ErrorInfo, FieldViolation, StatusExt};

use crate::Error;
use crate::error::{BAD_REQUEST, Class, ERROR_INFO, details, from_peer};

/// A status travels in headers, of which gRPC's own clients take 8 KiB. Escaping can triple the
/// message, and the details, which repeat it, grow by a third.
const MAX_MESSAGE: usize = 1024;
const MAX_DETAILS: usize = 3072;

/// Leaves messages to [`Protobuf`](crate::types::Protobuf), whose errors name the field.
pub(crate) struct Opaque;

impl Codec for Opaque {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Opaque {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}

impl Decoder for Opaque {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}

/// They grow as needed. tonic's 8 KiB for every call is slow to allocate.
fn buffers() -> BufferSettings {
    BufferSettings::new(1000, 32 << 10)
}

pub(crate) fn to_status(error: Error) -> Status {
    let error = error.into_reply();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let convert = |detail: Value| -> Option<ErrorDetail> {
        if detail["@type"] == ERROR_INFO {
            let members = detail["metadata"].as_object().into_iter().flatten();
            let metadata: HashMap<_, _> =
                members.map(|(key, it)| (key.clone(), text(it))).collect();
            return Some(
                ErrorInfo::new(text(&detail["reason"]), text(&detail["domain"]), metadata).into(),
            );
        }
        let violations = detail["fieldViolations"].as_array()?.iter();
        let violations =
            violations.map(|it| FieldViolation::new(text(&it["field"]), text(&it["description"])));
        Some(BadRequest::new(violations.collect::<Vec<_>>()).into())
    };
    let code = Code::from(Class::of(error.code).grpc);
    let message = &error.message[..error.message.floor_char_boundary(MAX_MESSAGE)];
    let status = |details: Vec<Value>| {
        Status::with_error_details_vec(code, message, details.into_iter().filter_map(convert))
    };
    let whole = status(details(&error));
    if whole.details().len() <= MAX_DETAILS {
        return whole;
    }
    status(details(&Error::new(error.code, "").into_reply()))
}

pub(crate) fn from_status(status: Status) -> Error {
    // tonic reports a broken connection as a status too, with its cause.
    if std::error::Error::source(&status).is_some() {
        return Error::closed(format!("the connection broke: {}", status.message()));
    }
    let convert = |detail| match detail {
        ErrorDetail::ErrorInfo(info) => {
            let mut detail =
                json!({ "@type": ERROR_INFO, "reason": info.reason, "domain": info.domain });
            if !info.metadata.is_empty() {
                detail["metadata"] = json!(info.metadata);
            }
            Some(detail)
        }
        ErrorDetail::BadRequest(bad) => {
            let violations = bad.field_violations.into_iter();
            let violations =
                violations.map(|it| json!({ "field": it.field, "description": it.description }));
            Some(json!({ "@type": BAD_REQUEST, "fieldViolations": violations.collect::<Value>() }))
        }
        _ => None,
    };
    let details = status
        .get_error_details_vec()
        .into_iter()
        .filter_map(convert);
    let class = Class::find(|class| Code::from(class.grpc) == status.code());
    from_peer(class, status.message(), details.collect())
}
