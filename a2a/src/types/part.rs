use std::fmt;

use base64::Engine as _;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig, STANDARD};
use serde::de::{MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use tieline_jsonrpc::wire::Object;

use super::json::{Json, Key, scalar, set_once};

/// One piece of a message or an artifact.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Part {
    /// What the part holds.
    pub content: PartContent,
    /// The media type of the content.
    pub media_type: Option<String>,
    /// A name to save the content under.
    pub filename: Option<String>,
    /// Data for extensions and applications.
    pub metadata: Option<Object>,
    /// Members that this version does not know, kept as they came.
    pub extra: Object,
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum PartContent {
    /// Text.
    Text(String),
    /// The bytes of a file.
    Raw(Vec<u8>),
    /// The address of a file.
    Url(String),
    /// Any JSON value.
    Data(Value),
    /// Nothing that this version knows; what came instead is in [`Part::extra`].
    #[default]
    Unknown,
}

impl Part {
    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        PartContent::Text(text.into()).into()
    }

    /// A file, given by its bytes.
    pub fn raw(bytes: impl Into<Vec<u8>>, media_type: impl Into<String>) -> Self {
        Self::from(PartContent::Raw(bytes.into())).media_type(media_type)
    }

    /// A file, given by its address.
    pub fn url(url: impl Into<String>) -> Self {
        PartContent::Url(url.into()).into()
    }

    /// Structured data.
    pub fn data(data: impl Into<Value>) -> Self {
        PartContent::Data(data.into()).into()
    }

    /// Sets `media_type`.
    #[must_use]
    pub fn media_type(mut self, media_type: impl Into<String>) -> Self {
        self.media_type = Some(media_type.into());
        self
    }

    /// Sets `filename`.
    #[must_use]
    pub fn filename(mut self, filename: impl Into<String>) -> Self {
        self.filename = Some(filename.into());
        self
    }

    /// Sets `metadata`.
    #[must_use]
    pub fn metadata(mut self, metadata: Object) -> Self {
        self.metadata = Some(metadata);
        self
    }

    /// The text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            PartContent::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The value, if this is a data part.
    pub fn as_data(&self) -> Option<&Value> {
        match &self.content {
            PartContent::Data(data) => Some(data),
            _ => None,
        }
    }
}

impl From<PartContent> for Part {
    fn from(content: PartContent) -> Self {
        Self {
            content,
            ..Self::default()
        }
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<&String> for Part {
    fn from(text: &String) -> Self {
        Self::text(text)
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<Value> for Part {
    fn from(data: Value) -> Self {
        Self::data(data)
    }
}

/// Text, a JSON value, a [`Part`] or a list of parts.
pub trait IntoParts {
    /// The parts.
    fn into_parts(self) -> Vec<Part>;
}

impl<T: Into<Part>> IntoParts for T {
    fn into_parts(self) -> Vec<Part> {
        vec![self.into()]
    }
}

impl IntoParts for Vec<Part> {
    fn into_parts(self) -> Vec<Part> {
        self
    }
}

impl<const N: usize> IntoParts for [Part; N] {
    fn into_parts(self) -> Vec<Part> {
        self.into()
    }
}

/// The text among `parts`, joined by `separator`.
pub(crate) fn join_text(parts: &[Part], separator: &str) -> String {
    let mut texts = parts.iter().filter_map(Part::as_text);
    let first = texts.next().unwrap_or_default().to_owned();
    texts.fold(first, |all, text| all + separator + text)
}

pub(crate) fn encode_base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);

/// Reads the standard alphabet, padded or not.
pub(crate) const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, ANY_PADDING);

/// Reads base64 as ProtoJSON does: in either alphabet, padded or not.
pub(crate) fn decode_base64(text: &str) -> Result<Vec<u8>, base64::DecodeError> {
    const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::URL_SAFE, ANY_PADDING);
    BASE64.decode(text).or_else(|_| URL_SAFE.decode(text))
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match &self.content {
            PartContent::Text(text) => map.serialize_entry("text", text)?,
            PartContent::Raw(bytes) => map.serialize_entry("raw", &encode_base64(bytes))?,
            PartContent::Url(url) => map.serialize_entry("url", url)?,
            PartContent::Data(data) => map.serialize_entry("data", data)?,
            PartContent::Unknown => {}
        }
        for (key, text) in [
            ("mediaType", &self.media_type),
            ("filename", &self.filename),
        ] {
            if let Some(text) = text {
                map.serialize_entry(key, text)?;
            }
        }
        if let Some(metadata) = &self.metadata {
            map.serialize_entry("metadata", metadata)?;
        }
        for (key, value) in &self.extra {
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PartVisitor)
    }
}

struct PartVisitor;

#[derive(Deserialize)]
struct NonEmpty(#[serde(deserialize_with = "Json::read")] Option<String>);

struct Base64(Vec<u8>);

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            decode_base64(text).map(Self).map_err(|_| "expected base64")
        })
    }
}

impl<'de> Visitor<'de> for PartVisitor {
    type Value = Part;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Part, A::Error> {
        let mut part = Part::default();
        let mut content = None;
        // `"data": null` is a value, except beside other content, where it means unset.
        let mut null_data = false;
        while let Some(Key(key)) = map.next_key()? {
            let mut found = None;
            match &*key {
                "text" => found = map.next_value::<Option<_>>()?.map(PartContent::Text),
                "url" => found = map.next_value::<Option<_>>()?.map(PartContent::Url),
                "raw" => {
                    found = map
                        .next_value::<Option<Base64>>()?
                        .map(|it| PartContent::Raw(it.0))
                }
                "data" => match map.next_value()? {
                    Value::Null => null_data = true,
                    data => found = Some(PartContent::Data(data)),
                },
                "mediaType" | "media_type" => part.media_type = map.next_value::<NonEmpty>()?.0,
                "filename" => part.filename = map.next_value::<NonEmpty>()?.0,
                "metadata" => part.metadata = map.next_value()?,
                _ => drop(part.extra.insert(key.to_string(), map.next_value()?)),
            }
            set_once(&mut content, found, &key)?;
        }
        let null = null_data.then_some(PartContent::Data(Value::Null));
        part.content = content.or(null).unwrap_or_default();
        Ok(part)
    }
}

impl Json for Part {}
