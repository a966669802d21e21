//! Seeded inputs that look like real ones, and their encoding in a chosen member order.

use fastrand::Rng;
use serde_json::{Value, json};

const WORDS: [&str; 12] = [
    "request", "buffer", "parser", "account", "invoice", "session", "window", "cursor", "report",
    "ledger", "branch", "module",
];

fn word(rng: &mut Rng) -> &'static str {
    WORDS[rng.usize(..WORDS.len())]
}

/// A line that a person might type.
pub fn sentence(rng: &mut Rng) -> String {
    let (first, second, line) = (word(rng), word(rng), rng.u32(1..900));
    format!("Why does \"{first}\" fail in src/{second}.rs at line {line}?")
}

/// At least `size` bytes of source code, with quotes, backslashes and some non-ASCII text.
pub fn source_text(rng: &mut Rng, size: usize) -> String {
    let mut text = String::new();
    while text.len() < size {
        let (a, b, n) = (word(rng), word(rng), rng.u32(..5000));
        text += &match rng.u8(..16) {
            0..2 => format!("/// Returns the {a} of this {b}, or `None` if it has been closed.\n"),
            2..4 => format!("pub fn {a}_for_{b}(&self, {b}: &str) -> Result<Vec<u8>, Error> {{\n"),
            4..7 => format!("    let {a} = self.{b}s.get({n}).ok_or(Error::Missing)?;\n"),
            7..9 => format!("    if {a}.len() > {n} && !{b}.is_empty() {{\n"),
            9 => format!("        return Err(Error::new(\"the {a} has no {b}\"));\n"),
            10 => format!("\twrite!(out, \"{a}: {{}}\\n\", {b})?;\n"),
            11 => format!("    // {a} → {b}: naïve, about {n} µs (größer: 日本語 🚀)\n"),
            12..15 => "    }\n".to_owned(),
            _ => "}\n\n".to_owned(),
        };
    }
    text
}

/// Arguments for the `sum` tool.
pub fn items(rng: &mut Rng, count: usize) -> Vec<Value> {
    let item = |_| {
        json!({
            "id": rng.u32(..1_000_000),
            "name": format!("{} {}", word(rng), word(rng)),
            "price": f64::from(rng.u32(1..100_000)) / 100.0,
            "tags": [word(rng), word(rng)],
        })
    };
    (0..count).map(item).collect()
}

/// The order of an object's members on the wire.
#[derive(Clone, Copy)]
pub enum Order {
    /// As most SDKs write them: `method` before `params`, `name` before `arguments`.
    Usual,
    /// By name, as a sorted map writes them.
    Sorted,
    Shuffled,
}

const USUAL: [&str; 10] = [
    "jsonrpc",
    "id",
    "method",
    "params",
    "name",
    "arguments",
    "sessionId",
    "type",
    "messageId",
    "role",
];

impl Order {
    pub fn encode(self, value: &Value, rng: &mut Rng) -> String {
        match value {
            Value::Object(object) => {
                let mut members: Vec<_> = object.iter().collect();
                members.sort_by_key(|&(name, _)| name);
                match self {
                    Self::Usual => members.sort_by_key(|(name, _)| {
                        let place = USUAL.iter().position(|usual| usual == name);
                        place.unwrap_or(USUAL.len())
                    }),
                    Self::Sorted => {}
                    Self::Shuffled => rng.shuffle(&mut members),
                }
                let members = members
                    .into_iter()
                    .map(|(name, value)| format!("{}:{}", json!(name), self.encode(value, rng)));
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }
            Value::Array(values) => {
                let values = values.iter().map(|value| self.encode(value, rng));
                format!("[{}]", values.collect::<Vec<_>>().join(","))
            }
            scalar => scalar.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_changes_only_the_order() {
        let value = json!({"params": {"_meta": [{}], "arguments": "\"", "name": 1}, "id": 2});
        let encode = |order: Order| order.encode(&value, &mut Rng::with_seed(1));
        assert_eq!(
            encode(Order::Usual),
            r#"{"id":2,"params":{"name":1,"arguments":"\"","_meta":[{}]}}"#
        );
        assert_eq!(
            encode(Order::Sorted),
            r#"{"id":2,"params":{"_meta":[{}],"arguments":"\"","name":1}}"#
        );
        let shuffled: Value = serde_json::from_str(&encode(Order::Shuffled)).unwrap();
        assert_eq!(shuffled, value);
    }
}
