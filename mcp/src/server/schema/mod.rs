//! JSON Schemas from Rust types, and their enforcement.

mod constraints;
#[cfg(feature = "sealing")]
mod form;
mod portable;

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_json::Value;
use tieline_jsonrpc::json::{DecodeError, Reader};

#[cfg(feature = "sealing")]
pub(super) use self::form::form;
use self::portable::{Direction, make_portable};
use super::lock;
use crate::types::Object;
use crate::types::headers::MirroredParam;
use crate::validator::Validator;

/// What a handler takes: the schema to advertise, and the checks that serde leaves over.
pub(super) struct Input {
    pub(super) schema: Object,
    /// The arguments that HTTP clients repeat in headers.
    pub(super) mirrored: Vec<MirroredParam>,
    /// The fields in the order they were declared, where the type tells.
    order: &'static [&'static str],
    validator: Option<Validator>,
}

impl Input {
    pub(super) fn of<T: JsonSchema + DeserializeOwned + 'static>() -> Result<Arc<Self>, String> {
        static MADE: Memo<Result<Arc<Input>, String>> = Mutex::new(BTreeMap::new());
        once_per_type::<T, _>(&MADE, || Self::generate::<T>().map(Arc::new))
    }

    fn generate<T: JsonSchema + DeserializeOwned>() -> Result<Self, String> {
        let mut exact = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
        let validator =
            constraints::beyond_serde(&mut exact).then(|| Validator::new(exact.as_value(), true));
        let mut schema = make_portable(exact, Direction::Input);
        as_arguments(&mut schema)
            .ok_or_else(|| format!("`{}` is not a struct with named fields", T::schema_name()))?;
        Ok(Self {
            mirrored: MirroredParam::find_all(&schema)?,
            schema,
            order: declared_fields::<T>(),
            validator: validator.transpose()?,
        })
    }

    /// A schema written by hand is advertised as it is, and enforced whole.
    pub(super) fn written(schema: Value) -> Result<Self, String> {
        let validator = Some(Validator::new(&schema, true)?);
        match schema {
            Value::Object(schema) if schema.get("type").is_some_and(|it| it == "object") => {
                Ok(Self {
                    mirrored: MirroredParam::find_all(&schema)?,
                    schema,
                    order: &[],
                    validator,
                })
            }
            _ => Err(r#"an input schema needs `"type": "object"`"#.to_owned()),
        }
    }

    /// Whether decoding is the only check that arguments need.
    pub(super) fn is_plain(&self) -> bool {
        self.validator.is_none() && self.mirrored.is_empty()
    }

    /// Checks `json` and hands it to `decode`. The error names the field at fault.
    pub(super) fn read<T>(
        &self,
        json: &str,
        decode: impl Fn(&mut Reader<'_>) -> Result<T, DecodeError>,
    ) -> Result<T, String> {
        if !json.starts_with('{') {
            return Err("expected an object".to_owned());
        }
        let parse = || serde_json::from_str::<Value>(json).map_err(|error| error.to_string());
        if let Some(validator) = &self.validator {
            validator.check(&parse()?)?;
        }
        decode(&mut Reader::new(json))
            .or_else(|error| {
                let mut value = parse().map_err(|_| error.clone())?;
                if !whole_numbers_as_integers(&mut value) {
                    return Err(error);
                }
                decode(&mut Reader::new(&value.to_string()))
            })
            .map_err(|error| error.to_string())
    }

    /// The name and schema of each field, and whether it is required.
    pub(super) fn fields(&self) -> Vec<(&str, &Value, bool)> {
        let required = self.schema.get("required").and_then(Value::as_array);
        let is_required = |name: &str| required.is_some_and(|all| all.iter().any(|it| it == name));
        let properties = self.schema.get("properties").and_then(Value::as_object);
        let mut fields: Vec<_> = (properties.into_iter().flatten())
            .map(|(name, schema)| (name.as_str(), schema, is_required(name)))
            .collect();
        fields.sort_by_key(|(name, ..)| self.order.iter().position(|it| it == name));
        fields
    }

    /// Arguments that travel as text, with each read as the type that its field has.
    pub(super) fn typed(&self, texts: impl IntoIterator<Item = (String, String)>) -> String {
        let typed = texts.into_iter().map(|(name, text)| {
            let field = self
                .schema
                .get("properties")
                .and_then(|fields| fields.get(&name));
            let parsed = match field.and_then(|field| field["type"].as_str()) {
                None | Some("string") => None,
                Some("array") if !text.starts_with('[') => Some(text.split(',').collect()),
                Some(_) => serde_json::from_str(&text).ok(),
            };
            (name, parsed.unwrap_or(Value::String(text)))
        });
        Value::Object(typed.collect()).to_string()
    }
}

/// The schema of a tool's structured result, unless `T` is sent as text or as nothing.
pub(super) fn output<T: JsonSchema + 'static>() -> Option<Arc<Object>> {
    static MADE: Memo<Option<Arc<Object>>> = Mutex::new(BTreeMap::new());
    once_per_type::<T, _>(&MADE, || {
        let plain = [
            TypeId::of::<String>(),
            TypeId::of::<&str>(),
            TypeId::of::<()>(),
        ];
        let holds = |plain| T::schema_id().starts_with(&format!("Result<{plain},"));
        if plain.contains(&TypeId::of::<T>())
            || holds(String::schema_id())
            || holds(<()>::schema_id())
        {
            return None;
        }
        let mut exact = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
        if is_result::<T>() {
            exact = success_of(exact)?;
        }
        Some(Arc::new(make_portable(exact, Direction::Output)))
    })
}

pub(super) fn is_result<T: JsonSchema>() -> bool {
    T::schema_id().starts_with("Result<")
}

/// The schema of `T`, from that of a `Result<T, E>`.
fn success_of(mut result: Schema) -> Option<Schema> {
    let success = result.pointer_mut("/oneOf/0/properties/Ok")?.take();
    let mut success = Schema::try_from(success).ok()?;
    if let Some(definitions) = result.remove("$defs") {
        success.insert("$defs".to_owned(), definitions);
    }
    Some(success)
}

type Memo<V> = Mutex<BTreeMap<TypeId, V>>;

/// Many handlers share a type, and a form is made again in every round.
fn once_per_type<T: 'static, V: Clone>(memo: &Memo<V>, make: impl FnOnce() -> V) -> V {
    let known = lock(memo).get(&TypeId::of::<T>()).cloned();
    known.unwrap_or_else(|| {
        let made = make();
        lock(memo).insert(TypeId::of::<T>(), made.clone());
        made
    })
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings.into_generator().into_root_schema_for::<T>()
}

/// Gives the root the `type` and `properties` that hosts insist on, if it can be an object.
fn as_arguments(schema: &mut Object) -> Option<()> {
    (schema.entry("type").or_insert_with(|| "object".into()) == "object").then(|| {
        schema
            .entry("properties")
            .or_insert_with(|| Object::new().into());
    })
}

/// JSON Schema counts `2.0` as an integer, and serde does not. Says whether any changed.
fn whole_numbers_as_integers(value: &mut Value) -> bool {
    let each = |changed, inner| whole_numbers_as_integers(inner) | changed;
    match value {
        Value::Array(items) => items.iter_mut().fold(false, each),
        Value::Object(members) => members.values_mut().fold(false, each),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0);
            let integer = whole.and_then(|it| serde_json::Number::from_i128(it as i128));
            integer.map(|integer| *number = integer).is_some()
        }
        _ => false,
    }
}

/// A schema sorts its properties by name, but serde is told them in order.
fn declared_fields<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Listener<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Listener<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only listening"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &[&str] = &[];
    _ = T::deserialize(Listener(&mut fields));
    fields
}
