//! Selectors, which say where in the traffic a rule looks.
//!
//! A selector is `METHODS PATH`, and `;` joins several. `METHODS` is `a|b`, where a final `*`
//! stands for any ending; a response has its request's method. In `PATH`, `a.b` descends,
//! `a[]` visits each item or member, and `a[key=x|y]` keeps `a` if its `key` is one of those.
//!
//! Three words take the place of `METHODS`. `@rpc` is whatever stands where a JSON-RPC message
//! belongs, valid or not. `@http` is each HTTP request, and the head of each response. `@end` is
//! the end of each stream or response.

use serde_json::Value;

use crate::wire::{Frame, Kind, Side, Syntax};

/// What `selector` finds in `frame`, each with its path.
pub(crate) fn select<'a>(selector: &str, frame: &'a Frame) -> Vec<(String, &'a Value)> {
    let mut found = Vec::new();
    for part in selector.split(';').map(str::trim) {
        let (methods, path) = part.split_once(' ').unwrap_or((part, ""));
        if frame.syntax != Syntax::Opaque && matches(methods, frame) {
            descend(&frame.json, path, String::new(), &mut found);
        }
    }
    found
}

fn matches(methods: &str, frame: &Frame) -> bool {
    match methods {
        "@rpc" => frame.rpc && !frame.odd,
        _ if frame.is_provoked() => false,
        "@end" => frame.kind == Kind::End,
        "@http" if frame.from == Side::Client => frame.head.is_some(),
        "@http" => frame.kind == Kind::Head,
        _ if frame.method.is_empty() || !frame.json.is_object() => false,
        _ => methods.split('|').any(|method| glob(method, &frame.method)),
    }
}

/// Whether `text` is `pattern`, in which `*` stands for anything.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((start, rest)) => text.strip_prefix(start).is_some_and(|text| {
            rest.is_empty() || text.char_indices().any(|(at, _)| glob(rest, &text[at..]))
        }),
    }
}

fn descend<'a>(value: &'a Value, path: &str, at: String, found: &mut Vec<(String, &'a Value)>) {
    let path = path.trim_start_matches('.');
    if path.is_empty() {
        found.push((at, value));
    } else if let Some(rest) = path.strip_prefix("[]") {
        for (index, item) in items(value).iter().enumerate() {
            descend(item, rest, format!("{at}[{index}]"), found);
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            descend(member, rest, format!("{at}.{key}"), found);
        }
    } else if let Some((filter, rest)) = path.strip_prefix('[').and_then(|p| p.split_once(']')) {
        let (key, wanted) = filter.split_once('=').unwrap_or((filter, "*"));
        let actual = value[key].as_str();
        if actual.is_some_and(|actual| wanted.split('|').any(|wanted| glob(wanted, actual))) {
            descend(value, rest, at, found);
        }
    } else {
        let (key, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        if let Some(member) = value.get(key) {
            let dot = if at.is_empty() { "" } else { "." };
            descend(member, rest, format!("{at}{dot}{key}"), found);
        }
    }
}

/// The items of an array, and none of anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, and none of anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether the capability at `pointer` is declared, as `true` or as an object.
pub(crate) fn declares(capabilities: &Value, pointer: &str) -> bool {
    let capability = capabilities.pointer(pointer);
    capability.is_some_and(|value| value == true || value.is_object())
}

/// The first value of `key` that two of the items share.
pub(crate) fn repeated<'a>(list: &'a [Value], key: &str) -> Option<&'a str> {
    let mut seen = std::collections::HashSet::new();
    let mut names = list.iter().filter_map(|item| item[key].as_str());
    names.find(|name| !seen.insert(*name))
}

/// A value, cut short for a message.
pub(crate) fn brief(value: &Value) -> String {
    crate::text::shorten(&value.to_string(), 80)
}
