use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use tieline_jsonrpc::wire::lenient_items;

use super::Object;

/// What an update does to one member. Setters take a plain value for [`Set`](Self::Set).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Change<T> {
    /// Leaves it as it is. The member is absent.
    #[default]
    Keep,
    /// Removes its value. The member is `null`.
    Clear,
    /// Replaces its value.
    Set(T),
}

impl<T> Change<T> {
    /// The new value, if there is one.
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Set(value) => Some(value),
            _ => None,
        }
    }

    /// Takes the new value, if there is one.
    pub fn into_value(self) -> Option<T> {
        match self {
            Self::Set(value) => Some(value),
            _ => None,
        }
    }

    /// Changes `held`, whose default stands for no value.
    pub fn apply<Held: From<T> + Default>(self, held: &mut Held) {
        match self {
            Self::Keep => {}
            Self::Clear => *held = Held::default(),
            Self::Set(value) => *held = value.into(),
        }
    }

    pub(crate) fn or_keep(value: Option<T>) -> Self {
        value.map_or(Self::Keep, Self::Set)
    }

    pub(crate) fn merge(&mut self, later: Self) {
        if !matches!(later, Self::Keep) {
            *self = later;
        }
    }
}

impl Change<Object> {
    /// Merges metadata, where `null` removes a key.
    pub(crate) fn merge_keys(&mut self, later: Self) {
        match (self, later) {
            (Self::Set(held), Self::Set(keys)) => {
                held.extend(keys);
                held.retain(|_, value| !value.is_null());
            }
            (held, later) => held.merge(later),
        }
    }
}

impl<T> From<T> for Change<T> {
    fn from(value: T) -> Self {
        Self::Set(value)
    }
}

impl<T, const N: usize> From<[T; N]> for Change<Vec<T>> {
    fn from(items: [T; N]) -> Self {
        Self::Set(items.into())
    }
}

macro_rules! set_from_borrowed {
    ($($borrowed:ty => $owned:ty),*) => {
        $(impl From<&$borrowed> for Change<$owned> {
            fn from(value: &$borrowed) -> Self {
                Self::Set(value.into())
            }
        })*
    };
}

set_from_borrowed!(str => String, String => String, str => PathBuf, Path => PathBuf);

impl<T: Serialize> Serialize for Change<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Change<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map_or(Self::Clear, Self::Set))
    }
}

/// Reads the change of a list without its malformed items.
pub(super) fn changed_items<'de, D, T>(deserializer: D) -> Result<Change<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
{
    Ok(match Value::deserialize(deserializer)? {
        Value::Null => Change::Clear,
        value => lenient_items::<_, T, _>(value).unwrap_or_default(),
    })
}
