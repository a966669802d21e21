//! Suggestions for the arguments of prompts and templates.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tieline_jsonrpc::{Error, Result};

use crate::server::Context;
use crate::server::function::Callable;
use crate::server::schema::Input;
use crate::types::{CompleteParams, Completion};

/// The arguments of a handler that suggests values.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Typed {
    /// What the user has typed so far.
    pub value: String,
    /// The other arguments that are already filled in.
    pub others: BTreeMap<String, String>,
}

/// The handlers that suggest values, by argument.
#[derive(Default)]
pub(in crate::server) struct Completers(BTreeMap<String, Callable<Completion>>);

impl Completers {
    pub(super) fn add(&mut self, argument: String, function: Callable<Completion>) {
        self.0.insert(argument, function);
    }

    pub(super) fn check(&self, input: &Input) -> Result<(), String> {
        let fields = input.fields();
        match self
            .0
            .keys()
            .find(|name| fields.iter().all(|field| field.0 != *name))
        {
            Some(name) => Err(format!("there is no argument `{name}` to complete")),
            None => Ok(()),
        }
    }

    /// Whether any argument has suggestions. An enum suggests its variants by itself.
    pub(super) fn exist(&self, input: &Input) -> bool {
        !self.0.is_empty()
            || input
                .fields()
                .iter()
                .any(|(_, schema, _)| schema["enum"].is_array())
    }

    pub(in crate::server) async fn suggest<R: 'static>(
        &self,
        handler: &Callable<R>,
        params: CompleteParams,
        context: &Context,
    ) -> Result<Completion> {
        let (name, value) = (params.argument.name, params.argument.value);
        if let Some(completer) = self.0.get(&name) {
            let others = params
                .context
                .and_then(|it| it.arguments)
                .unwrap_or_default();
            let typed = json!({ "value": value, "others": others }).to_string();
            return completer.prepare(&typed).map_err(Error::invalid_params)?(context)?.await;
        }
        let input = handler.input().map_err(Error::internal)?;
        let field = input.fields().into_iter().find(|field| field.0 == name);
        let variants = field.and_then(|(_, schema, _)| schema["enum"].as_array());
        let variants = variants.into_iter().flatten().filter_map(Value::as_str);
        let values: Vec<_> = variants
            .filter(|it| it.starts_with(&value))
            .map(String::from)
            .collect();
        Ok(Completion::new(values))
    }
}
