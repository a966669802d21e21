//! The rules of a schema that decoding does not enforce.

use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde_json::Value;

/// Whether a generated schema says more than its Rust type does. It is not
/// changed, but schemars walks only mutable schemas.
pub(super) fn beyond_serde(schema: &mut Schema) -> bool {
    let mut found = false;
    search(schema, &mut found);
    found
}

fn search(schema: &mut Schema, found: &mut bool) {
    let (least, greatest) = range_of_format(schema.get("format"));
    let is_tuple = schema.get("prefixItems").is_some();
    let is_number = |kind: &Value| kind == "integer" || kind == "number";
    let is_number = match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(is_number),
        kind => kind.is_some_and(is_number),
    };
    *found |= schema
        .as_object()
        .into_iter()
        .flatten()
        .any(|(keyword, value)| match &**keyword {
            "minimum" => least.is_none_or(|least| *value != least),
            "maximum" => greatest.is_none_or(|greatest| *value != greatest),
            "minItems" | "maxItems" => !is_tuple,
            "format" => !is_number,
            "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" | "minLength" | "maxLength"
            | "pattern" | "uniqueItems" | "contains" | "minProperties" | "maxProperties"
            | "propertyNames" | "dependentRequired" | "dependentSchemas" | "not" | "if" => true,
            _ => false,
        });
    transform_subschemas(&mut |inner: &mut Schema| search(inner, found), schema);
}

/// The bounds of a Rust integer, where every JSON reader can hold them.
pub(super) fn range_of_format(format: Option<&Value>) -> (Option<i64>, Option<i64>) {
    let (least, greatest) = match format.and_then(Value::as_str).unwrap_or_default() {
        "int8" => (i8::MIN.into(), i8::MAX.into()),
        "int16" => (i16::MIN.into(), i16::MAX.into()),
        "int32" => (i32::MIN.into(), i32::MAX.into()),
        "uint8" => (0, u8::MAX.into()),
        "uint16" => (0, u16::MAX.into()),
        "uint32" => (0, u32::MAX.into()),
        "uint" | "uint64" | "uint128" => return (Some(0), None),
        _ => return (None, None),
    };
    (Some(least), Some(greatest))
}
