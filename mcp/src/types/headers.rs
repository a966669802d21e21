//! The HTTP headers of MCP, and the rules that tie them to a request's body.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::Object;

/// The revision of the request.
pub const PROTOCOL_VERSION: &str = "mcp-protocol-version";
/// The legacy session of the request.
pub const SESSION_ID: &str = "mcp-session-id";
/// The method of the request.
pub const METHOD: &str = "mcp-method";
/// The tool, prompt, resource or task that the request is about.
pub const NAME: &str = "mcp-name";
/// What the header of a mirrored argument starts with.
pub const PARAM_PREFIX: &str = "mcp-param-";

const ANNOTATION: &str = "x-mcp-header";
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// The member of `params` that the [`NAME`] header repeats for this method.
pub fn named_member(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// Writes text as a header value, in base64 if it would not survive as it is.
pub fn encode(text: &str) -> Cow<'_, str> {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii() == text
        && unwrap_base64(text).is_none();
    if plain {
        text.into()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(text)).into()
    }
}

/// Reads a header value that [`encode`] wrote. `None` if it is malformed.
pub fn decode(value: &[u8]) -> Option<Cow<'_, str>> {
    let value = str::from_utf8(value)
        .ok()
        .filter(|value| value.is_ascii())?;
    match unwrap_base64(value) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?)
            .ok()
            .map(Cow::Owned),
        None => Some(value.into()),
    }
}

fn unwrap_base64(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// An argument of a tool that an HTTP client repeats in a header.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MirroredParam {
    /// The header's whole name, in lower case.
    pub header: String,
    /// The property names that lead to the argument.
    pub path: Vec<String>,
}

impl MirroredParam {
    /// Finds the `x-mcp-header` annotations of an input schema, or says which rule one breaks.
    pub fn find_all(input_schema: &Object) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        collect(input_schema, Some(&[]), &mut found)?;
        Ok(found)
    }

    /// The header's text for these arguments, before [`encode`]. `None` if it is not sent.
    pub fn text(&self, arguments: &Value) -> Option<String> {
        match self.argument(arguments)? {
            Value::String(text) => Some(text.clone()),
            Value::Bool(flag) => Some(flag.to_string()),
            Value::Number(number) => number
                .as_f64()
                .and_then(safe_integer)
                .map(|n| n.to_string()),
            _ => None,
        }
    }

    /// Whether a decoded header, or its absence, agrees with these arguments.
    pub fn agrees(&self, header: Option<&str>, arguments: &Value) -> bool {
        match (self.argument(arguments), header) {
            (Some(Value::Number(number)), header) => {
                let sent = header
                    .and_then(|text| text.parse().ok())
                    .and_then(safe_integer);
                sent.is_some() && sent == number.as_f64().and_then(safe_integer)
            }
            _ => self.text(arguments).as_deref() == header,
        }
    }

    fn argument<'a>(&self, arguments: &'a Value) -> Option<&'a Value> {
        self.path
            .iter()
            .try_fold(arguments, |value, name| value.get(name))
    }
}

fn safe_integer(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER).then_some(number as i64)
}

/// `path` is `None` below anything but `properties`, where an annotation is an error.
fn collect(
    schema: &Object,
    path: Option<&[String]>,
    found: &mut Vec<MirroredParam>,
) -> Result<(), String> {
    if let Some(name) = schema.get(ANNOTATION) {
        let param = mirrored(name, schema, path)
            .map_err(|rule| format!("`{ANNOTATION}`: {name} {rule}"))?;
        if found.iter().any(|other| other.header == param.header) {
            return Err(format!("`{ANNOTATION}`: {name} is used twice"));
        }
        found.push(param);
    }
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("const" | "default" | "enum" | "examples", _) => {}
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(members),
            ) => {
                for (name, member) in members {
                    let Value::Object(member) = member else {
                        continue;
                    };
                    let path = path.filter(|_| keyword == "properties");
                    let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                    collect(member, path.as_deref(), found)?;
                }
            }
            (_, Value::Object(inner)) => collect(inner, None, found)?,
            (_, Value::Array(items)) => {
                for inner in items.iter().filter_map(Value::as_object) {
                    collect(inner, None, found)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn mirrored(
    name: &Value,
    schema: &Object,
    path: Option<&[String]>,
) -> Result<MirroredParam, &'static str> {
    let is_token_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let name = name
        .as_str()
        .filter(|name| !name.is_empty() && name.bytes().all(is_token_byte))
        .ok_or("is not a valid header name")?;
    let path = path
        .filter(|path| !path.is_empty())
        .ok_or("is not on a property reached through `properties` alone")?;
    let is_scalar = |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
    let scalar = match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().all(|kind| is_scalar(kind) || kind == "null"),
        kind => kind.is_some_and(is_scalar),
    };
    if !scalar {
        return Err("is on a property that is not a string, an integer or a boolean");
    }
    let header = format!("{PARAM_PREFIX}{}", name.to_ascii_lowercase());
    Ok(MirroredParam {
        header,
        path: path.to_vec(),
    })
}
