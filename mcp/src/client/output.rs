//! Checks a tool's structured result against the schema that its server listed.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use tieline_jsonrpc::{Error, Result, excerpt};

use crate::types::{CallToolResult, Tool};
use crate::validator::Validator;

// A server chooses both schema and result, so what would cost more than this goes unchecked.
const MAX_RESULT_BYTES: usize = 4 << 20;
const MAX_SCHEMA_VALUES: usize = 10_000;
/// The validator recurses, and must stay within a thread's stack.
const MAX_RECURSION: usize = 2000;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
const COMBINATORS: [&str; 9] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentSchemas",
    "dependencies",
];

/// The output schemas of the latest list, by tool.
#[derive(Default)]
pub(super) struct Outputs(HashMap<String, Arc<Output>>);

impl Outputs {
    /// A schema that has not changed is not compiled again.
    pub(super) fn learn(&mut self, tools: &[Tool]) {
        let learned = tools.iter().filter_map(|tool| {
            let schema = tool.output_schema.as_ref()?;
            let known = self.get(&tool.name);
            let output = known.filter(|it| it.schema.as_object() == Some(schema));
            let output = output.unwrap_or_else(|| {
                Arc::new(Output {
                    schema: schema.clone().into(),
                    compiled: OnceLock::new(),
                })
            });
            Some((tool.name.clone(), output))
        });
        self.0 = learned.collect();
    }

    pub(super) fn get(&self, tool: &str) -> Option<Arc<Output>> {
        self.0.get(tool).cloned()
    }
}

pub(super) struct Output {
    schema: Value,
    compiled: OnceLock<Result<Option<Compiled>, String>>,
}

struct Compiled {
    validator: Validator,
    /// How deep the validator may recurse for each level of a result.
    recursion: usize,
}

impl Output {
    /// Fails if no result could be checked, so that the tool need not run in vain.
    pub(super) fn prepare(&self, tool: &str) -> Result<()> {
        self.compiled(tool).map(drop)
    }

    pub(super) fn check(&self, tool: &str, result: &CallToolResult) -> Result<()> {
        let structured = result.structured_content.as_ref();
        let Some(json) = structured.filter(|_| !result.failed()) else {
            return Ok(());
        };
        let affordable = self.compiled(tool)?.and_then(|compiled| {
            let json = Some(json).filter(|it| it.as_str().len() <= MAX_RESULT_BYTES)?;
            let value: Value = json.decode().ok()?;
            (compiled.recursion * depth(&value) <= MAX_RECURSION).then_some((compiled, value))
        });
        let Some((compiled, value)) = affordable else {
            tracing::debug!(tool, "a result is too large to check against its schema");
            return Ok(());
        };
        compiled.validator.check(&value).map_err(|fault| {
            Error::protocol(format!(
                "the result of {:?} does not fit its output schema: {fault}",
                excerpt(tool)
            ))
        })
    }

    fn compiled(&self, tool: &str) -> Result<Option<&Compiled>> {
        let compiled = self.compiled.get_or_init(|| {
            let mut size = Size::default();
            size.add(&self.schema);
            if size.values > MAX_SCHEMA_VALUES {
                return Ok(None);
            }
            Ok(Some(Compiled {
                // In JSON Schema 2020-12 a format describes, and does not restrict.
                validator: Validator::new(&self.schema, false)?,
                recursion: size.recursion(),
            }))
        });
        compiled.as_ref().map(Option::as_ref).map_err(|fault| {
            Error::protocol(format!(
                "the results of {:?} cannot be checked, as {fault}",
                excerpt(tool)
            ))
        })
    }
}

#[derive(Default)]
struct Size {
    values: usize,
    references: usize,
    combinators: usize,
}

impl Size {
    fn add(&mut self, schema: &Value) {
        self.values += 1;
        for key in schema.as_object().into_iter().flat_map(|it| it.keys()) {
            self.references += usize::from(REFERENCES.contains(&key.as_str()));
            self.combinators += usize::from(COMBINATORS.contains(&key.as_str()));
        }
        children(schema).for_each(|child| self.add(child));
    }

    /// References can chain all these keywords on one value. Without any, nesting bounds the chain.
    fn recursion(&self) -> usize {
        match self.references {
            0 => 0,
            references => references + self.combinators,
        }
    }
}

fn depth(value: &Value) -> usize {
    1 + children(value).map(depth).max().unwrap_or(0)
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|it| it.values());
    members.chain(value.as_array().into_iter().flatten())
}
