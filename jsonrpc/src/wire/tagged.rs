//! Decoding of objects that name their own kind.
//!
//! serde's internally tagged enums buffer the whole object. This buffers only
//! the members that precede the tag, which for most peers is none.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::Deserializer;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Error, IntoDeserializer, MapAccess, Visitor};
use serde_json::Value;

use super::fields::TextSeed;

/// A union of objects, told apart by one member.
///
/// [`tagged_union!`](crate::tagged_union) implements this. Do it by hand when
/// a missing tag has a meaning.
pub trait Tagged: Sized {
    /// The member that holds the tag.
    const TAG: &'static str;

    /// Decodes the variant that `tag` names from the object's other members.
    fn from_tag<'de, D: Deserializer<'de>>(tag: Option<&str>, rest: D) -> Result<Self, D::Error>;
}

/// The body of `Deserialize::deserialize` for a [`Tagged`] union.
pub fn deserialize_tagged<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Tagged,
{
    deserializer.deserialize_map(TagFinder(PhantomData))
}

struct TagFinder<T>(PhantomData<T>);

impl<'de, T: Tagged> Visitor<'de> for TagFinder<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with a `{}`", T::TAG)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        let mut before = Vec::new();
        let mut tag = None;
        while let Some(key) = map.next_key_seed(TextSeed)? {
            if key == T::TAG {
                tag = Some(map.next_value_seed(TextSeed)?);
                break;
            }
            before.push((key, map.next_value()?));
        }
        let rest = Rest {
            before: before.into_iter(),
            value: None,
            after: tag.is_some().then_some(map),
            tag: T::TAG,
        };
        T::from_tag(tag.as_deref(), MapAccessDeserializer::new(rest))
    }
}

/// The members other than the tag: first the buffered ones, then the unread.
struct Rest<'de, A> {
    before: std::vec::IntoIter<(Cow<'de, str>, Value)>,
    value: Option<Value>,
    after: Option<A>,
    tag: &'static str,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Rest<'de, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        let key = match (self.before.next(), &mut self.after) {
            (Some((key, value)), _) => {
                self.value = Some(value);
                Some(key)
            }
            (None, Some(after)) => after.next_key_seed(TextSeed)?,
            (None, None) => None,
        };
        match key {
            Some(key) if key == self.tag => Err(Error::duplicate_field(self.tag)),
            Some(key) => seed.deserialize(key.into_deserializer()).map(Some),
            None => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        match (self.value.take(), &mut self.after) {
            (Some(value), _) => seed.deserialize(value).map_err(Error::custom),
            (None, Some(after)) => after.next_value_seed(seed),
            (None, None) => Err(Error::custom("a value was read before its key")),
        }
    }
}
