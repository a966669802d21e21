//! The types against samples made from the schemas.

use std::collections::BTreeSet;
use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tieline_acp::types::*;

use super::Schema;
use super::samples::samples;

/// Gives the value written again, and its `Debug` form.
type Codec = fn(&Value) -> serde_json::Result<(Value, String)>;

fn through<T: Serialize + DeserializeOwned + Debug>(
    value: &Value,
) -> serde_json::Result<(Value, String)> {
    let typed: T = serde_json::from_str(&value.to_string())?;
    Ok((serde_json::to_value(&typed)?, format!("{typed:?}")))
}

/// The types of a method's params and result.
fn codecs(method: &str) -> (Codec, Codec) {
    match method {
        "initialize" => (through::<InitializeParams>, through::<InitializeResult>),
        "authenticate" | "auth/login" => (through::<LoginParams>, through::<Empty>),
        "logout" | "auth/logout" => (through::<Empty>, through::<Empty>),
        "auth/status" => (through::<Empty>, through::<AuthStatus>),
        "auth/status_update" => (through::<AuthStatus>, through::<Empty>),
        "session/new" | "session/load" | "session/resume" => (through::<Setup>, through::<Offer>),
        "session/list" => (through::<ListSessionsParams>, through::<SessionPage>),
        "session/close" | "session/delete" | "session/cancel" => {
            (through::<SessionRef>, through::<Empty>)
        }
        "session/set_title" => (through::<SetTitleParams>, through::<SetTitleResult>),
        "session/set_mode" => (through::<SetModeParams>, through::<Empty>),
        "session/set_config_option" => (through::<SetConfigParams>, through::<ConfigOptions>),
        "session/prompt" => (through::<Prompt>, through::<PromptResult>),
        "session/update" => (through::<UpdateParams>, through::<Empty>),
        "session/request_permission" => (through::<PermissionRequest>, through::<PermissionResult>),
        "elicitation/create" => (through::<Elicitation>, through::<ElicitResult>),
        "elicitation/complete" => (through::<ElicitationComplete>, through::<Empty>),
        "fs/read_text_file" => (through::<ReadFileParams>, through::<FileText>),
        "fs/write_text_file" => (through::<WriteFileParams>, through::<Empty>),
        "terminal/create" => (through::<TerminalCommand>, through::<TerminalId>),
        "terminal/output" => (through::<TerminalRef>, through::<TerminalOutput>),
        "terminal/wait_for_exit" => (through::<TerminalRef>, through::<ExitStatus>),
        "terminal/kill" | "terminal/release" | "terminal/cancel" => {
            (through::<TerminalRef>, through::<Empty>)
        }
        "tool_call/cancel" => (through::<ToolCallRef>, through::<Empty>),
        _ => panic!("no type for {method}"),
    }
}

/// Runs `check` on every sample of every message, and reports all that it finds.
fn for_samples(check: impl Fn(&str, &super::samples::Sample, Codec) -> Vec<String>) {
    let mut faults = BTreeSet::new();
    for version in ["v1", "v2"] {
        let schema = Schema::load(version);
        for (name, method) in schema.messages() {
            // The engine reads the first, and the edge turns the second into v1's shape.
            if method == "$/cancel_request" || (version, method) == ("v2", "initialize") {
                continue;
            }
            let (params, result) = codecs(method);
            let codec = if name.ends_with("Response") {
                result
            } else {
                params
            };
            let validator = schema.validator(name);
            for sample in samples(&schema, schema.definition(name)) {
                assert!(
                    validator.is_valid(&sample.value),
                    "{name}: {}",
                    sample.value
                );
                let found = check(version, &sample, codec).into_iter();
                faults.extend(found.map(|fault| format!("{version} {name}: {fault}")));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// The pointer of every scalar, with its value.
fn leaves(value: &Value, at: String) -> Vec<(String, &Value)> {
    let below = |(key, value)| leaves(value, format!("{at}/{key}"));
    match value {
        Value::Object(members) => members
            .iter()
            .map(|(k, v)| (k.clone(), v))
            .flat_map(below)
            .collect(),
        Value::Array(items) => (0..)
            .map(|i| format!("{i}"))
            .zip(items)
            .flat_map(below)
            .collect(),
        scalar => vec![(at, scalar)],
    }
}

#[test]
#[ignore = "needs TIELINE_SPEC_DIR"]
fn every_member_and_variant_has_a_type_and_v1_round_trips() {
    for_samples(|version, sample, codec| {
        let (written, debug) = match codec(&sample.value) {
            Ok(decoded) => decoded,
            Err(error) => return vec![format!("{error} in {}", sample.value)],
        };
        let mut faults = Vec::new();
        // Forms are MCP's types, which keep the few members that only ACP has in `extra`.
        let is_form = sample.value.get("requestedSchema").is_some();
        let untyped = debug.split("extra: {\"").skip(1).filter(|_| !is_form);
        let untyped = untyped.filter_map(|rest| rest.split('"').next());
        faults.extend(
            untyped
                .filter(|key| *key != "_meta")
                .map(|key| format!("{key} is untyped")),
        );
        if debug.contains("Unknown({") {
            faults.push(format!("an unknown variant in {}", sample.value));
        }
        for (at, value) in leaves(&sample.value, String::new()) {
            let is_default = *value == "pending" || *value == "other";
            if version == "v1" && written.pointer(&at) != Some(value) && !is_default {
                faults.push(format!("{at} is lost"));
            }
        }
        faults
    });
}

#[test]
#[ignore = "needs TIELINE_SPEC_DIR"]
fn a_malformed_member_costs_only_itself_where_the_schema_says_so() {
    for_samples(|_, sample, codec| {
        let count = |value: &Value| leaves(value, String::new()).len();
        let whole = codec(&sample.value).map_or(0, |(written, _)| count(&written));
        let costs_more = |at: &&String| {
            let mut value = sample.value.clone();
            let lost = count(&std::mem::replace(
                value.pointer_mut(at).unwrap(),
                json!([[-1]]),
            ));
            !codec(&value).is_ok_and(|(written, _)| count(&written) + lost >= whole)
        };
        sample
            .tolerated
            .iter()
            .filter(costs_more)
            .cloned()
            .collect()
    });
}
