//! Rewrites a generated schema in the subset that real hosts accept.

use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde_json::{Value, json};

use super::constraints::range_of_format;
use crate::types::Object;

/// The keywords that describe a value, rather than restrict it.
const ANNOTATIONS: [&str; 5] = ["title", "description", "default", "examples", "deprecated"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Input,
    Output,
}

pub(super) fn make_portable(mut schema: Schema, direction: Direction) -> Object {
    rewrite(&mut schema, direction);
    // The root's title is only the name of a Rust type.
    schema.remove("title");
    std::mem::take(schema.ensure_object())
}

fn rewrite(schema: &mut Schema, direction: Direction) {
    if schema.as_bool() == Some(false) {
        return;
    }
    let object = schema.ensure_object();
    if direction == Direction::Input {
        optional_fields_without_null(object);
    }
    one_type_for_each_branch(object);
    variants_as_enum(object);
    bounds_for_number_formats(object, direction);
    if object.get("type").is_some_and(|kind| kind == "array") && !object.contains_key("items") {
        let items = object
            .get("prefixItems")
            .map_or(json!({}), |all| json!({ "anyOf": all }));
        object.insert("items".to_owned(), items);
    }
    transform_subschemas(&mut |inner: &mut Schema| rewrite(inner, direction), schema);
}

/// Leaving a field out already says "none". Null is still accepted.
fn optional_fields_without_null(object: &mut Object) {
    let required = object
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    let Some(Value::Object(properties)) = object.get_mut("properties") else {
        return;
    };
    for (name, field) in properties {
        if let Value::Object(field) = field
            && !required.iter().any(|it| it == name)
        {
            without_null(field);
        }
    }
}

fn without_null(field: &mut Object) {
    field.retain(|keyword, value| keyword != "default" || !value.is_null());
    if let Some(Value::Array(values)) = field.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(kinds)) = field.get_mut("type") {
        kinds.retain(|kind| kind != "null");
        if let [only] = kinds.as_mut_slice() {
            field["type"] = only.take();
        }
    }
    if let Some(Value::Array(branches)) = field.get_mut("anyOf") {
        branches.retain(|branch| branch["type"] != "null");
        if let [Value::Object(only)] = branches.as_mut_slice() {
            let only = std::mem::take(only);
            field.remove("anyOf");
            for (keyword, value) in only {
                field.entry(keyword).or_insert(value);
            }
        }
    }
}

/// Several hosts refuse a list of types, and take `anyOf`.
fn one_type_for_each_branch(object: &mut Object) {
    let Some(kinds) = object.get("type").and_then(Value::as_array).cloned() else {
        return;
    };
    let (annotations, rules): (Object, Object) = std::mem::take(object)
        .into_iter()
        .partition(|(keyword, _)| ANNOTATIONS.contains(&keyword.as_str()) || keyword == "$defs");
    let branches = kinds.into_iter().map(|kind| {
        let mut branch = if kind == "null" {
            Object::new()
        } else {
            rules.clone()
        };
        without_null(&mut branch);
        branch.insert("type".to_owned(), kind);
        Value::Object(branch)
    });
    *object = annotations;
    object.insert("anyOf".to_owned(), branches.collect());
}

/// An enum with documented variants comes as `oneOf`, which has no `type`.
fn variants_as_enum(object: &mut Object) {
    let Some(Value::Array(variants)) = object.get("oneOf") else {
        return;
    };
    let mut names = Vec::new();
    let mut lines: Vec<_> = object
        .get("description")
        .and_then(Value::as_str)
        .into_iter()
        .map(String::from)
        .collect();
    for variant in variants {
        match (&variant["const"], &variant["enum"]) {
            (Value::String(name), _) => {
                names.push(name.as_str().into());
                lines.extend(
                    variant["description"]
                        .as_str()
                        .map(|it| format!("- `{name}`: {it}")),
                );
            }
            (_, Value::Array(more)) if variant["type"] == "string" => names.extend(more.clone()),
            _ => return,
        }
    }
    object.remove("oneOf");
    object.insert("type".to_owned(), "string".into());
    object.insert("enum".to_owned(), Value::Array(names));
    if !lines.is_empty() {
        object.insert("description".to_owned(), lines.join("\n").into());
    }
}

/// Strict validators refuse formats such as `uint32`, so their bounds are spelled out.
fn bounds_for_number_formats(object: &mut Object, direction: Direction) {
    if !object
        .get("type")
        .is_some_and(|kind| kind == "integer" || kind == "number")
    {
        return;
    }
    let format = object.remove("format");
    if direction == Direction::Input {
        let (least, greatest) = range_of_format(format.as_ref());
        for (keyword, bound) in [("minimum", least), ("maximum", greatest)] {
            if let Some(bound) = bound {
                object.entry(keyword).or_insert(bound.into());
            }
        }
    }
}
