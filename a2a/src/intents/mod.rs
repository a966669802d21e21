//! Typed requests with semantic versions, as an A2A extension.
//!
//! An agent lists its intents in its card. A caller names one and a range of
//! versions, and sends its input as a data part. The agent takes the highest
//! version in the range, and checks the input against that version's schema
//! before a task exists.

#[cfg(feature = "server")]
mod agent;

use serde::Serialize;
use serde_json::json;

#[cfg(feature = "server")]
pub use self::agent::Intents;
use crate::Result;
use crate::types::{AgentCard, Message, Part};

/// Names the extension in cards, headers and metadata.
pub const URI: &str = "urn:tieline:a2a:intents:v1";

/// The A2A project's draft extension, under which a card gives each media type's schema.
pub const SCHEMAS_URI: &str = "https://a2a-protocol.org/extensions/media-type-schemas/v1";

tieline_jsonrpc::record! {
    /// One version of an intent, as a card lists it.
    pub struct Offer {
        /// The intent's name.
        id: String,
        /// A semantic version.
        version: String,
        /// The skill that describes it.
        skill_id: String,
        /// The media type of its input. A part of this type needs no further naming.
        input_media_type: String,
        /// The media type of its output.
        output_media_type: String,
    }
}

/// The intents that `card` lists.
pub fn offers(card: &AgentCard) -> Vec<Offer> {
    let offers = listed(card, URI, "intents");
    offers
        .filter_map(|offer| serde::Deserialize::deserialize(offer).ok())
        .collect()
}

/// The JSON Schema that `card` gives for a media type. One that it only links to is not fetched.
pub fn schema<'a>(card: &'a AgentCard, media_type: &str) -> Option<&'a serde_json::Value> {
    listed(card, SCHEMAS_URI, "schemas")
        .find(|it| it["mediaType"] == media_type)?
        .get("schema")
}

fn listed<'a>(
    card: &'a AgentCard,
    uri: &str,
    key: &str,
) -> std::slice::Iter<'a, serde_json::Value> {
    let list = card
        .find_extension(uri)
        .and_then(|it| it.params.as_ref()?.get(key)?.as_array());
    list.map(|list| list.iter()).unwrap_or_default()
}

/// A message that asks for `intent` in a version that `range`, such as `^1.2`, accepts.
pub fn request(intent: &str, range: &str, input: impl Serialize) -> Result<Message> {
    let message = Message::user(Part::data(serde_json::to_value(input)?));
    Ok(message.extension(URI, json!({ "intent": intent, "accept": range })))
}

#[cfg(feature = "client")]
impl crate::Client {
    /// Runs an intent and gives its output. A task that does not complete is an error;
    /// to answer an intent's questions, [`run`](Self::run) a [`request`] instead.
    pub async fn intent<Output>(
        &self,
        intent: &str,
        range: &str,
        input: impl Serialize,
    ) -> Result<Output>
    where
        Output: serde::de::DeserializeOwned + 'static,
    {
        use crate::{Error, Payload, TaskState};

        let message = request(intent, range, input)?;
        let task = self
            .with_extension(URI)?
            .run(message)
            .await?
            .into_task()
            .unwrap_or_default();
        if task.state() != &TaskState::Completed {
            let why = task
                .status
                .message
                .as_ref()
                .map(Message::text)
                .unwrap_or_default();
            let why = format!("task {} stopped in {}: {why}", task.id, task.state());
            return Err(crate::error::from_peer(None, &why, Vec::new()));
        }
        let mut parts = task
            .artifacts
            .iter()
            .flat_map(|artifact| &artifact.parts)
            .rev();
        let output = parts
            .find_map(Part::as_data)
            .ok_or_else(|| Error::protocol("the intent gave no data"))?;
        let output = Payload::new(with_integers(output.clone())).decode();
        output.map_err(|error| {
            Error::protocol(format!(
                "the intent's output is not what was expected: {error}"
            ))
        })
    }
}

/// SDKs built on protobuf send 42 as `42.0`, which is an integer to JSON Schema but not to serde.
fn with_integers(value: serde_json::Value) -> serde_json::Value {
    use serde_json::Value;
    match value {
        Value::Number(number) if number.is_f64() => number
            .as_f64()
            .map_or(Value::Null, crate::types::json::number),
        Value::Array(items) => items.into_iter().map(with_integers).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(key, it)| (key, with_integers(it)))
            .collect(),
        other => other,
    }
}
