//! Checks values against a JSON Schema.

#[cfg(not(feature = "validation"))]
pub(crate) use absent::Validator;
#[cfg(feature = "validation")]
pub(crate) use present::Validator;

#[cfg(feature = "validation")]
mod present {
    use std::sync::OnceLock;

    use jsonschema::error::ValidationErrorKind;
    use serde_json::{Value, json};
    use tieline_jsonrpc::excerpt;

    pub(crate) struct Validator {
        schema: Value,
        checks_formats: bool,
        exact: jsonschema::Validator,
        /// Finds where a value is at fault.
        locator: OnceLock<Option<jsonschema::Validator>>,
    }

    impl Validator {
        pub(crate) fn new(schema: &Value, checks_formats: bool) -> Result<Self, String> {
            Ok(Self {
                exact: compile(schema, checks_formats)?,
                schema: schema.clone(),
                checks_formats,
                locator: OnceLock::new(),
            })
        }

        /// The error names the field at fault, and quotes no value.
        pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
            const UNFIT: &str = "value has none of the allowed forms";
            if self.exact.is_valid(value) {
                return Ok(());
            }
            let locator = self.locator.get_or_init(|| {
                let mut schema = self.schema.clone();
                silence_branches(&mut schema);
                compile(&schema, self.checks_formats).ok()
            });
            let error = locator.as_ref().and_then(|it| it.validate(value).err());
            let error = error.ok_or(UNFIT)?;
            let path = error.instance_path().to_string();
            let fault = match error.kind() {
                ValidationErrorKind::Not { .. } => format!("{path}: {UNFIT}"),
                _ => format!("{path}: {}", error.masked()),
            };
            Err(excerpt(fault.trim_start_matches('/').trim_start_matches(": ")).into_owned())
        }
    }

    fn compile(schema: &Value, checks_formats: bool) -> Result<jsonschema::Validator, String> {
        // Another crate of the program may switch on jsonschema's fetching of URLs and files.
        let options = jsonschema::options().offline();
        let built = options
            .should_validate_formats(checks_formats)
            .build(schema);
        built.map_err(|error| format!("the schema is not valid: {}", excerpt(&error.to_string())))
    }

    /// For a failed `anyOf` or `oneOf`, jsonschema gathers every error of every
    /// branch, which can take exponential time and memory. Under `not` it gathers none.
    fn silence_branches(schema: &mut Value) {
        match schema {
            Value::Array(items) => items.iter_mut().for_each(silence_branches),
            Value::Object(members) => {
                let mut silent = Vec::new();
                for keyword in ["anyOf", "oneOf"] {
                    if members.get(keyword).is_some_and(Value::is_array) {
                        silent.push(
                            json!({ "not": { "not": { keyword: members.remove(keyword) } } }),
                        );
                    }
                }
                members.values_mut().for_each(silence_branches);
                if !silent.is_empty()
                    && let Value::Array(all) = members.entry("allOf").or_insert(json!([]))
                {
                    all.extend(silent);
                }
            }
            _ => {}
        }
    }
}

#[cfg(not(feature = "validation"))]
mod absent {
    use serde_json::Value;

    pub(crate) enum Validator {}

    impl Validator {
        pub(crate) fn new(_: &Value, _: bool) -> Result<Self, String> {
            Err("its schema has constraints, which need the `validation` feature".to_owned())
        }

        pub(crate) fn check(&self, _: &Value) -> Result<(), String> {
            match *self {}
        }
    }
}
