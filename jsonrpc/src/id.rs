//! Request ids.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;
use serde_json::value::RawValue;

/// A request's id: a number, a string or null. It goes back exactly as it
/// came, however large the number and however the string was escaped.
#[derive(Clone)]
pub struct Id(Repr);

#[derive(Clone)]
enum Repr {
    Null,
    Integer(i64),
    /// The JSON text of a string, or of a number that `i64` would respell.
    Verbatim(Arc<str>),
}

impl Id {
    /// The null id.
    pub const NULL: Self = Self(Repr::Null);

    /// Takes one valid JSON value, and gives `None` if it cannot be an id.
    pub(crate) fn from_json(json: &str) -> Option<Self> {
        Some(Self(match json.as_bytes().first()? {
            b'n' => Repr::Null,
            b'"' => Repr::Verbatim(json.into()),
            b'-' | b'0'..=b'9' => match json.parse() {
                Ok(number) if json != "-0" => Repr::Integer(number),
                _ => Repr::Verbatim(json.into()),
            },
            _ => return None,
        }))
    }

    /// Whether this is the null id.
    pub fn is_null(&self) -> bool {
        matches!(self.0, Repr::Null)
    }

    /// The id as a number, if it is an integer that fits.
    pub fn as_i64(&self) -> Option<i64> {
        match self.0 {
            Repr::Integer(number) => Some(number),
            _ => None,
        }
    }

    /// The id as text, if it is a string.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        match &self.0 {
            Repr::Verbatim(json) => crate::json::Reader::new(json).string().ok(),
            _ => None,
        }
    }

    /// The number of the call that a response under this id answers. Some
    /// peers turn our numbers into strings.
    pub(crate) fn call_number(&self) -> Option<i64> {
        self.as_i64().or_else(|| self.as_str()?.parse().ok())
    }

    /// The heap bytes that the id holds.
    pub(crate) fn size(&self) -> usize {
        match &self.0 {
            Repr::Verbatim(json) => json.len() + 2 * size_of::<usize>(),
            _ => 0,
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match &self.0 {
            Repr::Null => out.extend_from_slice(b"null"),
            Repr::Integer(number) => {
                out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes());
            }
            Repr::Verbatim(json) => out.extend_from_slice(json.as_bytes()),
        }
    }

    /// What equality looks at: two spellings of one string are one id.
    fn identity(&self) -> (u8, i64, Cow<'_, str>) {
        match &self.0 {
            Repr::Null => (0, 0, "".into()),
            Repr::Integer(number) => (1, *number, "".into()),
            Repr::Verbatim(json) => match self.as_str() {
                Some(text) => (2, 0, text),
                None => (3, 0, Cow::Borrowed(json)),
            },
        }
    }
}

impl PartialEq for Id {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Integer(a), Repr::Integer(b)) => a == b,
            _ => self.identity() == other.identity(),
        }
    }
}

impl Eq for Id {}

impl Hash for Id {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Repr::Integer(number) => number.hash(state),
            _ => self.identity().hash(state),
        }
    }
}

impl From<i64> for Id {
    fn from(number: i64) -> Self {
        Self(Repr::Integer(number))
    }
}

impl From<&str> for Id {
    fn from(text: &str) -> Self {
        Self(Repr::Verbatim(Value::from(text).to_string().into()))
    }
}

/// The id as JSON.
impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Null => f.write_str("null"),
            Repr::Integer(number) => number.fmt(f),
            Repr::Verbatim(json) => f.write_str(json),
        }
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Repr::Null => serializer.serialize_unit(),
            Repr::Integer(number) => serializer.serialize_i64(*number),
            Repr::Verbatim(json) => serde_json::from_str::<&RawValue>(json)
                .map_err(ser::Error::custom)?
                .serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?.to_string();
        Self::from_json(&json).ok_or_else(|| de::Error::custom("expected a number or a string"))
    }
}
