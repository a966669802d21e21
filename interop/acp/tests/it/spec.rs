//! Every frame of the behaviour suite, both ways, against the published schemas.

use std::collections::{BTreeSet, HashMap, HashSet};

use jsonschema::Validator;
use serde_json::{Value, json};
use tieline_acp::{Direction, Version};

struct Schema {
    definitions: Value,
    validators: HashMap<String, Validator>,
}

impl Schema {
    fn load(name: &str) -> Self {
        let folder = std::env::var("TIELINE_SPEC_DIR").expect("TIELINE_SPEC_DIR");
        let text = std::fs::read_to_string(format!("{folder}/acp/{name}.json")).unwrap();
        let mut file: Value = serde_json::from_str(&text).unwrap();
        Self {
            definitions: file["$defs"].take(),
            validators: HashMap::new(),
        }
    }

    fn methods(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.definitions.as_object().unwrap().iter();
        all.filter_map(|(name, body)| Some((body["x-method"].as_str()?, &**name)))
    }

    fn update_kinds(&self) -> BTreeSet<String> {
        let union = &self.definitions["SessionUpdate"];
        let kinds = union["oneOf"]
            .as_array()
            .or(union["anyOf"].as_array())
            .unwrap()
            .iter();
        let kinds = kinds.filter_map(|kind| kind["properties"]["sessionUpdate"]["const"].as_str());
        kinds.map(Into::into).collect()
    }

    /// The faults of `value` as a method's `Request`, `Notification` or `Response`.
    /// `None` if the schema has no such message.
    fn check(&mut self, method: &str, role: &str, value: &Value) -> Option<Vec<String>> {
        let named = self
            .methods()
            .find(|it| it.0 == method && it.1.ends_with(role));
        let name = if role == "Error" { role } else { named?.1 }.to_owned();
        let validator = self.validators.entry(name).or_insert_with_key(|name| {
            let schema = json!({"$defs": self.definitions, "$ref": format!("#/$defs/{name}")});
            jsonschema::draft202012::new(&schema).unwrap()
        });
        Some(
            validator
                .iter_errors(value)
                .map(|fault| fault.to_string())
                .collect(),
        )
    }
}

/// The schemas allow any member, but the protocol wants custom data in `_meta`.
fn strangers(value: &Value, known: &HashSet<&str>, found: &mut BTreeSet<String>) {
    const FREE: [&str; 7] = [
        "_meta",
        "rawInput",
        "data",
        "params",
        "result",
        "properties",
        "env",
    ];
    match value {
        Value::Array(items) => items.iter().for_each(|item| strangers(item, known, found)),
        Value::Object(members) => {
            for (name, value) in members.iter().filter(|(name, _)| !FREE.contains(&&***name)) {
                if !known.contains(&**name) {
                    found.insert(format!("the member `{name}` is in no schema"));
                }
                strangers(value, known, found);
            }
        }
        _ => {}
    }
}

async fn check(version: Version, methods: usize, kinds: usize) {
    let [mut stable, mut unstable] =
        ["", "-unstable"].map(|it| Schema::load(&format!("{version}{it}")));
    let text = unstable.definitions.to_string();
    let known = text
        .split("\":")
        .filter_map(|it| it.rsplit('"').next())
        .collect();
    let (mut faults, mut used, mut sent) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for mut frames in crate::transcribe(version).await {
        frames.dedup();
        let mut asked = HashMap::new();
        for (way, text) in frames {
            let frame: Value = serde_json::from_str(&text).unwrap();
            let (id, is_sent) = (frame["id"].to_string(), way == Direction::Sent);
            let (method, role, body) = match frame["method"].as_str() {
                Some(method) if frame["id"].is_null() => {
                    (method.to_owned(), "Notification", "params")
                }
                Some(method) => {
                    asked.insert((is_sent, id), method.to_owned());
                    (method.to_owned(), "Request", "params")
                }
                None if frame["error"].is_object() => {
                    (asked[&(!is_sent, id)].clone(), "Error", "error")
                }
                None => (asked[&(!is_sent, id)].clone(), "Response", "result"),
            };
            if method.starts_with('_') {
                continue;
            }
            let body = &frame[body];
            let is_unstable = body["mcpServers"][0]["type"] == "acp";
            let found = stable.check(&method, role, body).filter(|_| !is_unstable);
            let found = found.or_else(|| unstable.check(&method, role, body));
            let found = found.unwrap_or_else(|| vec!["no such message".into()]);
            faults.extend(
                found
                    .into_iter()
                    .map(|fault| format!("{method} {role}: {fault}")),
            );
            strangers(body, &known, &mut faults);
            sent.extend(body["update"]["sessionUpdate"].as_str().map(str::to_owned));
            // A request counts once it has succeeded.
            used.extend(matches!(role, "Response" | "Notification").then_some(method));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    let all: BTreeSet<_> = stable
        .methods()
        .map(|(method, _)| method.to_owned())
        .collect();
    assert_eq!(all.difference(&used).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(sent, stable.update_kinds());
    assert_eq!((all.len(), sent.len()), (methods, kinds));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TIELINE_SPEC_DIR"]
async fn v1_is_valid_and_every_stable_method_and_update_is_used() {
    check(Version::V1, 28, 19).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs TIELINE_SPEC_DIR"]
async fn v2_is_valid_and_every_stable_method_and_update_is_used() {
    check(Version::V2, 21, 24).await;
}
