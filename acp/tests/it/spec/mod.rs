//! Tests against the published schemas.

mod samples;
mod types;

use serde_json::{Value, json};

/// One of the schema files, such as `v1` or `v2-unstable`.
struct Schema(Value);

impl Schema {
    fn load(name: &str) -> Self {
        let folder = std::env::var("TIELINE_SPEC_DIR").expect("TIELINE_SPEC_DIR");
        let text = std::fs::read_to_string(format!("{folder}/acp/{name}.json")).unwrap();
        Self(serde_json::from_str(&text).unwrap())
    }

    fn definition(&self, name: &str) -> &Value {
        &self.0["$defs"][name]
    }

    /// The params and results of all methods: each definition's name, and its method.
    fn messages(&self) -> impl Iterator<Item = (&str, &str)> {
        let definitions = self.0["$defs"].as_object().unwrap().iter();
        definitions.filter_map(|(name, body)| Some((name.as_str(), body["x-method"].as_str()?)))
    }

    fn validator(&self, name: &str) -> jsonschema::Validator {
        let schema = json!({"$defs": self.0["$defs"], "$ref": format!("#/$defs/{name}")});
        jsonschema::draft202012::new(&schema).unwrap()
    }
}
