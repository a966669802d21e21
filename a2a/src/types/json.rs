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
        struct Integer(#[serde(deserialize_with = "integer")] i32);

        fn integer<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
            scalar(deserializer, |digits| {
                digits.parse().map_err(|_| "expected a 32-bit integer")
            })
        }

        Ok(Option::deserialize(deserializer)?.map(|Integer(integer)| integer))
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

/// Parses a string, or a number's digits. It fails where the value stands, so
/// that the error can name the field.
pub(crate) fn scalar<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: impl FnOnce(&str) -> Result<T, &'static str>,
) -> Result<T, D::Error> {
    struct Either<F>(F);

    impl<'de, T, F: FnOnce(&str) -> Result<T, &'static str>> Visitor<'de> for Either<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or an integer")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }

        fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_u64<E: Error>(self, number: u64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_f64<E: Error>(self, number: f64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        // How numbers arrive when serde_json has `arbitrary_precision` on.
        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            let map = serde::de::value::MapAccessDeserializer::new(map);
            self.visit_str(&serde_json::Number::deserialize(map)?.to_string())
        }
    }

    deserializer.deserialize_any(Either(parse))
}

/// A protobuf number, which is always a double, as an integer if it is exactly one.
#[cfg(any(feature = "grpc", feature = "intents"))]
pub(crate) fn number(double: f64) -> serde_json::Value {
    const EXACT: f64 = (1u64 << 53) as f64;
    if double.fract() == 0.0 && double.abs() <= EXACT {
        (double as i64).into()
    } else {
        double.into()
    }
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
