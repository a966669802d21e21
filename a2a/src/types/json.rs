//! What ProtoJSON asks of a reader: `null` and `""` mean unset, and numbers may be quoted.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tieline_http::Secret;
use tieline_jsonrpc::wire::Object;

/// The type of a field.
pub(crate) trait Json: DeserializeOwned {
    /// Reads a member's value, or `None` if it stands for an unset field.
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        Option::deserialize(deserializer)
    }

    /// Drops, at every depth, the members that the protocol does not define.
    #[cfg_attr(not(feature = "signing"), allow(dead_code))]
    fn forget_unknown(&mut self) {}
}

pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Json + Default,
{
    T::read(deserializer).map(Option::unwrap_or_default)
}

impl Json for bool {}
impl Json for Object {}

impl Json for String {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        Ok(Option::<Self>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
    }
}

impl Json for Secret {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        Ok(String::read(deserializer)?.map(Secret::new))
    }
}

impl Json for i32 {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        #[derive(Deserialize)]
        struct Digits<'a>(#[serde(borrow, deserialize_with = "text_or_integer")] Cow<'a, str>);

        Option::<Digits<'_>>::deserialize(deserializer)?
            .map(|Digits(digits)| digits.parse())
            .transpose()
            .map_err(|_| Error::custom("expected a 32-bit integer"))
    }
}

impl<T: Json> Json for Vec<T> {
    fn forget_unknown(&mut self) {
        self.iter_mut().for_each(T::forget_unknown);
    }
}

impl<T: Json> Json for BTreeMap<String, T> {
    fn forget_unknown(&mut self) {
        self.values_mut().for_each(T::forget_unknown);
    }
}

/// Reads a string, or an integer as its digits.
pub(crate) fn text_or_integer<'de, D>(deserializer: D) -> Result<Cow<'de, str>, D::Error>
where
    D: Deserializer<'de>,
{
    struct Either;

    impl<'de> Visitor<'de> for Either {
        type Value = Cow<'de, str>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or an integer")
        }

        fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
            Ok(text.into())
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
            Ok(text.to_owned().into())
        }

        fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_f64<E: Error>(self, number: f64) -> Result<Self::Value, E> {
            self.visit_str(&number.to_string())
        }

        // How numbers arrive when serde_json has `arbitrary_precision` on.
        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            let map = serde::de::value::MapAccessDeserializer::new(map);
            self.visit_str(&serde_json::Number::deserialize(map)?.to_string())
        }
    }

    deserializer.deserialize_any(Either)
}

/// A member's name, borrowed where the input allows.
#[derive(Deserialize)]
pub(crate) struct Key<'a>(
    #[serde(borrow, deserialize_with = "tieline_jsonrpc::wire::text")] pub(crate) Cow<'a, str>,
);

/// A union whose variant is named by its one member.
pub(crate) trait OneOf: Sized {
    /// Reads the value of `key` if that names a variant; `null` leaves it unset.
    fn variant<'de, A: MapAccess<'de>>(
        key: &str,
        map: &mut A,
    ) -> Result<Option<Option<Self>>, A::Error>;

    fn unknown(members: Object) -> Self;
}

pub(crate) fn one_of<'de, D: Deserializer<'de>, T: OneOf>(deserializer: D) -> Result<T, D::Error> {
    struct Members<T>(PhantomData<T>);

    impl<'de, T: OneOf> Visitor<'de> for Members<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
            let (mut found, mut unknown) = (None, Object::new());
            while let Some(Key(key)) = map.next_key()? {
                match T::variant(&key, &mut map)? {
                    Some(variant) => set_once(&mut found, variant, &key)?,
                    None => drop(unknown.insert(key.into_owned(), map.next_value()?)),
                }
            }
            Ok(found.unwrap_or_else(|| T::unknown(unknown)))
        }
    }

    deserializer.deserialize_map(Members(PhantomData))
}

/// Fills a `oneof`, which only one member may do.
pub(crate) fn set_once<T, E: Error>(
    slot: &mut Option<T>,
    value: Option<T>,
    key: &str,
) -> Result<(), E> {
    match value {
        Some(_) if slot.is_some() => Err(E::custom(format_args!(
            "`{key}` excludes a member that came before it"
        ))),
        Some(_) => {
            *slot = value;
            Ok(())
        }
        None => Ok(()),
    }
}

impl<T: Json> Json for Box<T> {}
