//! Makes values that use every member and every variant of a definition.

use serde_json::{Map, Value, json};

use super::Schema;

#[derive(Clone)]
pub(super) struct Sample {
    pub(super) value: Value,
    /// Pointers to what a receiver must tolerate when it is malformed.
    pub(super) tolerated: Vec<String>,
}

impl Sample {
    fn of(value: Value) -> Self {
        let tolerated = Vec::new();
        Self { value, tolerated }
    }

    fn merged(mut self, other: &Self) -> Self {
        match (&mut self.value, &other.value) {
            (Value::Object(own), Value::Object(more)) => own.extend(more.clone()),
            (own, more) => *own = more.clone(),
        }
        self.tolerated.extend(other.tolerated.clone());
        self
    }

    fn nested(&self, key: &str, value: Value) -> Self {
        let tolerated = self.tolerated.iter().map(|p| format!("/{key}{p}"));
        let tolerated = tolerated.collect();
        Self { value, tolerated }
    }
}

pub(super) fn samples(file: &Schema, schema: &Value) -> Vec<Sample> {
    if let Some(reference) = schema["$ref"].as_str() {
        return samples(file, file.definition(&reference["#/$defs/".len()..]));
    }
    if let Some(constant) = schema.get("const") {
        return vec![Sample::of(constant.clone())];
    }
    let list = |key| schema[key].as_array().into_iter().flatten();
    let mut all = of_type(file, schema);
    for part in list("allOf") {
        all = zipped(all, samples(file, part));
    }
    let variants = list("anyOf").chain(list("oneOf"));
    let known = variants.filter(|variant| variant["type"] != "null" && variant["not"].is_null());
    zipped(all, known.flat_map(|v| samples(file, v)).collect())
}

fn of_type(file: &Schema, schema: &Value) -> Vec<Sample> {
    let kind = schema["type"].get(0).unwrap_or(&schema["type"]);
    let value = match kind.as_str() {
        Some("object") if schema["properties"].is_object() => {
            return objects(file, schema["properties"].as_object().unwrap());
        }
        Some("object") if schema["additionalProperties"].is_object() => {
            let values = samples(file, &schema["additionalProperties"]).into_iter();
            return values
                .map(|s| s.nested("k", json!({"k": s.value})))
                .collect();
        }
        Some("array") => {
            let items = samples(file, &schema["items"]).into_iter();
            return items.map(|s| s.nested("0", json!([s.value]))).collect();
        }
        Some("object") => json!({}),
        Some("string") => json!("/x"),
        Some("integer") => json!(1),
        Some("number") => json!(0.5),
        Some("boolean") => json!(true),
        _ => return Vec::new(),
    };
    vec![Sample::of(value)]
}

fn objects(file: &Schema, properties: &Map<String, Value>) -> Vec<Sample> {
    let mut all = vec![Sample::of(json!({}))];
    for (name, property) in properties.iter().filter(|(_, p)| p["type"] != "null") {
        let mut values = samples(file, property);
        let is_free_form = values.is_empty();
        if is_free_form || name == "_meta" {
            values = vec![Sample::of(json!({"k": 1}))];
        }
        let members = values.iter().map(|sample| {
            let mut member = sample.nested(name, json!({name: sample.value}));
            if property["x-deserialize-default-on-error"] == true && !is_free_form {
                member.tolerated.push(format!("/{name}"));
            }
            if property["x-deserialize-skip-invalid-items"] == true {
                member.tolerated.push(format!("/{name}/0"));
            }
            member
        });
        all = zipped(all, members.collect());
    }
    all
}

/// Merges the two lists pairwise, going round the shorter.
fn zipped(left: Vec<Sample>, right: Vec<Sample>) -> Vec<Sample> {
    if left.is_empty() || right.is_empty() {
        return [left, right].concat();
    }
    let pairs = left.iter().cycle().zip(right.iter().cycle());
    let pairs = pairs.take(left.len().max(right.len()));
    pairs.map(|(a, b)| a.clone().merged(b)).collect()
}
