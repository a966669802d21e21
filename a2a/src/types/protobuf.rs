//! The protobuf form of the types, on prost's primitives, so that there is no
//! second set of generated types and no need for protoc.

use std::collections::BTreeMap;
use std::fmt;

use prost::Message as _;
use prost::encoding::{self, DecodeContext, WireType};
use prost_types::value::Kind;
use serde_json::Value;
use tieline_http::Secret;
use tieline_jsonrpc::wire::Object;

use super::{Part, PartContent, Timestamp};

/// A type that the gRPC binding carries.
///
/// Protobuf has no room for unknown members, and its numbers in `data` and
/// `metadata` are doubles: whole ones up to 2^53 are read back as integers.
pub trait Protobuf: Sized {
    /// Encodes the message.
    fn to_protobuf(&self) -> Vec<u8>;

    /// Decodes a message.
    fn from_protobuf(bytes: &[u8]) -> Result<Self, Malformed>;
}

/// The error for bytes that are not the protobuf message expected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Malformed {
    /// The path of the field at fault; empty for the message itself.
    pub field: String,
    /// What is wrong with it.
    pub problem: String,
}

impl Malformed {
    fn new(problem: impl fmt::Display) -> Self {
        Self {
            field: String::new(),
            problem: problem.to_string(),
        }
    }

    pub(crate) fn within(mut self, parent: &str) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        self.field = format!("{parent}{dot}{}", self.field);
        self
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "malformed protobuf at `{}`: {}",
            self.field, self.problem
        )
    }
}

impl std::error::Error for Malformed {}

/// A field's value, before its type is known.
#[derive(Clone, Copy, Debug)]
pub enum Wire<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    Other,
}

impl<'a> Wire<'a> {
    fn varint(self) -> Result<u64, Malformed> {
        match self {
            Self::Varint(number) => Ok(number),
            _ => Err(Malformed::new("expected a varint")),
        }
    }

    fn bytes(self) -> Result<&'a [u8], Malformed> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(Malformed::new("expected a length-delimited value")),
        }
    }

    fn message<M: prost::Message + Default>(self) -> Result<M, Malformed> {
        M::decode(self.bytes()?).map_err(Malformed::new)
    }
}

fn each_field<'a>(
    mut input: &'a [u8],
    mut visit: impl FnMut(u32, Wire<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    while !input.is_empty() {
        let (tag, wire_type) = encoding::decode_key(&mut input).map_err(Malformed::new)?;
        let mut value = input;
        encoding::skip_field(wire_type, tag, &mut input, DecodeContext::default())
            .map_err(Malformed::new)?;
        value = &value[..value.len() - input.len()];
        let wire = match (wire_type, encoding::decode_varint(&mut value)) {
            (WireType::Varint, Ok(number)) => Wire::Varint(number),
            (WireType::LengthDelimited, Ok(_)) => Wire::Bytes(value),
            _ => Wire::Other,
        };
        visit(tag, wire)?;
    }
    Ok(())
}

fn write_bytes(tag: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encoding::encode_key(tag, WireType::LengthDelimited, out);
    encoding::encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// A message, as its fields.
pub trait Fields: Default {
    fn write_fields(&self, out: &mut Vec<u8>);

    fn read_field(&mut self, tag: u32, wire: Wire<'_>) -> Result<(), Malformed>;
}

impl<T: Fields> Protobuf for T {
    fn to_protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_fields(&mut out);
        out
    }

    fn from_protobuf(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut message = Self::default();
        each_field(bytes, |tag, wire| message.read_field(tag, wire))?;
        Ok(message)
    }
}

/// The type of a field.
pub(crate) trait Field: Sized {
    fn write(&self, tag: u32, out: &mut Vec<u8>);

    fn read(wire: Wire<'_>) -> Result<Self, Malformed>;

    /// Reads a value, or `None` if it stands for an unset field.
    fn optional(wire: Wire<'_>) -> Result<Option<Self>, Malformed> {
        Self::read(wire).map(Some)
    }

    /// Takes in one more occurrence of the field.
    fn absorb(&mut self, wire: Wire<'_>) -> Result<(), Malformed> {
        Self::read(wire).map(|value| *self = value)
    }
}

impl<T: Fields> Field for T {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        write_bytes(tag, &self.to_protobuf(), out);
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        Self::from_protobuf(wire.bytes()?)
    }
}

impl<T: Fields> Fields for Box<T> {
    fn write_fields(&self, out: &mut Vec<u8>) {
        T::write_fields(self, out);
    }

    fn read_field(&mut self, tag: u32, wire: Wire<'_>) -> Result<(), Malformed> {
        T::read_field(self, tag, wire)
    }
}

impl Field for bool {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        encoding::bool::encode(tag, self, out);
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        Ok(wire.varint()? != 0)
    }
}

impl Field for i32 {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        encoding::int32::encode(tag, self, out);
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        Ok(wire.varint()? as Self)
    }
}

impl Field for String {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        write_bytes(tag, self.as_bytes(), out);
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        let text = str::from_utf8(wire.bytes()?).map_err(Malformed::new)?;
        Ok(text.to_owned())
    }

    fn optional(wire: Wire<'_>) -> Result<Option<Self>, Malformed> {
        Ok(Some(Self::read(wire)?).filter(|text| !text.is_empty()))
    }
}

impl Field for Secret {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        write_bytes(tag, self.expose().as_bytes(), out);
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        String::read(wire).map(Self::new)
    }

    fn optional(wire: Wire<'_>) -> Result<Option<Self>, Malformed> {
        Ok(String::optional(wire)?.map(Self::new))
    }
}

impl<T: Field> Field for Vec<T> {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.write(tag, out));
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        T::read(wire).map(|item| vec![item])
    }

    fn absorb(&mut self, wire: Wire<'_>) -> Result<(), Malformed> {
        T::read(wire).map(|item| self.push(item))
    }
}

impl<T: Field + Default> Field for BTreeMap<String, T> {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        for (key, value) in self {
            let mut entry = Vec::new();
            key.write(1, &mut entry);
            value.write(2, &mut entry);
            write_bytes(tag, &entry, out);
        }
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        let (mut key, mut value) = (String::new(), T::default());
        each_field(wire.bytes()?, |tag, wire| match tag {
            1 => key.absorb(wire),
            2 => value.absorb(wire),
            _ => Ok(()),
        })?;
        Ok(Self::from([(key, value)]))
    }

    fn absorb(&mut self, wire: Wire<'_>) -> Result<(), Malformed> {
        Self::read(wire).map(|entry| self.extend(entry))
    }
}

impl Field for Timestamp {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        let time = prost_types::Timestamp {
            seconds: self.0.as_second(),
            nanos: self.0.subsec_nanosecond(),
        };
        encoding::message::encode(tag, &time.normalized(), out);
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        let prost_types::Timestamp { seconds, nanos } = wire.message()?;
        let time = jiff::Timestamp::new(seconds, nanos);
        time.map(Self).map_err(Malformed::new)
    }
}

impl Field for Object {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        write_bytes(tag, &to_struct(self).encode_to_vec(), out);
    }

    fn read(wire: Wire<'_>) -> Result<Self, Malformed> {
        wire.message().map(from_struct)
    }
}

impl Fields for Part {
    fn write_fields(&self, out: &mut Vec<u8>) {
        match &self.content {
            PartContent::Text(text) => text.write(1, out),
            PartContent::Raw(bytes) => write_bytes(2, bytes, out),
            PartContent::Url(url) => url.write(3, out),
            PartContent::Data(data) => write_bytes(4, &to_value(data).encode_to_vec(), out),
            PartContent::Unknown => {}
        }
        self.metadata.iter().for_each(|value| value.write(5, out));
        self.filename.iter().for_each(|value| value.write(6, out));
        self.media_type.iter().for_each(|value| value.write(7, out));
    }

    fn read_field(&mut self, tag: u32, wire: Wire<'_>) -> Result<(), Malformed> {
        match tag {
            1 => self.content = PartContent::Text(Field::read(wire)?),
            2 => self.content = PartContent::Raw(wire.bytes()?.to_vec()),
            3 => self.content = PartContent::Url(Field::read(wire)?),
            4 => self.content = PartContent::Data(from_value(wire.message()?)),
            5 => self.metadata = Field::optional(wire)?,
            6 => self.filename = Field::optional(wire)?,
            7 => self.media_type = Field::optional(wire)?,
            _ => {}
        }
        Ok(())
    }
}

fn to_struct(object: &Object) -> prost_types::Struct {
    let fields = object
        .iter()
        .map(|(key, value)| (key.clone(), to_value(value)));
    prost_types::Struct {
        fields: fields.collect(),
    }
}

fn to_value(value: &Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(*flag),
        Value::Number(number) => number
            .as_f64()
            .map_or(Kind::NullValue(0), Kind::NumberValue),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(items) => Kind::ListValue(prost_types::ListValue {
            values: items.iter().map(to_value).collect(),
        }),
        Value::Object(object) => Kind::StructValue(to_struct(object)),
    };
    kind.into()
}

fn from_struct(object: prost_types::Struct) -> Object {
    let members = object.fields.into_iter();
    members
        .map(|(key, value)| (key, from_value(value)))
        .collect()
}

fn from_value(value: prost_types::Value) -> Value {
    match value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::NumberValue(number)) => super::json::number(number),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(from_value).collect(),
        Some(Kind::StructValue(object)) => from_struct(object).into(),
    }
}
