//! Short stored forms of what every task repeats, for `#[serde(with)]`.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::types::{Artifact, Message, Part, PartContent, Role, TaskState, TaskStatus, Timestamp};

/// A time as milliseconds since 1970.
pub(super) mod millis {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(
        time: &Timestamp,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64(time.unix_millis())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Timestamp, D::Error> {
        i64::deserialize(deserializer).map(Timestamp::from_unix_millis)
    }
}

/// A status as `[state, millis, message]`, a third of its size on the wire.
pub(super) mod brief {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(
        status: &TaskStatus,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let millis = status.timestamp.unwrap_or_default().unix_millis();
        (status.state.number(), millis, &status.message).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<TaskStatus, D::Error> {
        let (state, millis, message): (TaskState, _, _) = Deserialize::deserialize(deserializer)?;
        let mut status = TaskStatus::new(state).timestamp(Timestamp::from_unix_millis(millis));
        status.message = message;
        Ok(status)
    }
}

/// A message or an artifact: `[id, text, name]` if that is all of it, and otherwise as on the wire.
pub(super) mod plain {
    use super::*;

    pub(crate) fn serialize<T: Plain, S: Serializer>(
        value: &T,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        match value.as_plain() {
            Some(plain) => plain.serialize(serializer),
            None => value.serialize(serializer),
        }
    }

    pub(crate) fn deserialize<'de, T: Plain, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        deserializer.deserialize_any(EitherForm(PhantomData))
    }
}

pub(crate) trait Plain: Serialize + DeserializeOwned {
    fn as_plain(&self) -> Option<(&str, &str, Option<&str>)>;

    fn from_plain(plain: (String, String, Option<String>)) -> Self;
}

// The patterns name every field, so that a new one cannot be lost here.
impl Plain for Message {
    fn as_plain(&self) -> Option<(&str, &str, Option<&str>)> {
        match self {
            Self {
                message_id,
                role: Role::User,
                parts,
                context_id: None,
                task_id: None,
                metadata: None,
                extensions,
                reference_task_ids,
                extra,
            } if extensions.is_empty() && reference_task_ids.is_empty() && extra.is_empty() => {
                Some((message_id, only_text(parts)?, None))
            }
            _ => None,
        }
    }

    fn from_plain((id, text, _): (String, String, Option<String>)) -> Self {
        Self::new(id, Role::User, [Part::text(text)])
    }
}

impl Plain for Artifact {
    fn as_plain(&self) -> Option<(&str, &str, Option<&str>)> {
        match self {
            Self {
                artifact_id,
                parts,
                name,
                description: None,
                metadata: None,
                extensions,
                extra,
            } if extensions.is_empty() && extra.is_empty() => {
                Some((artifact_id, only_text(parts)?, name.as_deref()))
            }
            _ => None,
        }
    }

    fn from_plain((id, text, name): (String, String, Option<String>)) -> Self {
        Self {
            name,
            ..Self::new(id, [Part::text(text)])
        }
    }
}

fn only_text(parts: &[Part]) -> Option<&str> {
    match parts {
        [
            Part {
                content: PartContent::Text(text),
                media_type: None,
                filename: None,
                metadata: None,
                extra,
            },
        ] if extra.is_empty() => Some(text),
        _ => None,
    }
}

struct EitherForm<T>(PhantomData<T>);

impl<'de, T: Plain> Visitor<'de> for EitherForm<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(items)).map(T::from_plain)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(members))
    }
}
