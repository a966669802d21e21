//! A server's questions to its client's user.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Number, Value};
use tieline_jsonrpc::wire::lenient;
use tieline_jsonrpc::{open_enum, record};

use super::Object;

params! {
    /// Asks the user to fill in a form, or to visit a URL.
    pub struct ElicitParams {
        /// What is asked and why.
        message: String,
    }
    optional {
        /// How it is asked. None means a form.
        mode: ElicitMode,
        /// The form.
        requested_schema: FormSchema,
        /// The page to visit.
        url: String,
        /// Names a visit in 2025-11-25, so that its end can be reported.
        elicitation_id: String,
    }
}

impl ElicitParams {
    /// Asks the user to fill in a form. Never ask for secrets this way.
    pub fn form(message: impl Into<String>, schema: FormSchema) -> Self {
        Self::new(message).requested_schema(schema)
    }

    /// Asks the user to visit a page, where the client cannot see what they enter.
    pub fn visit(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(message).mode(ElicitMode::Url).url(url)
    }

    /// Whether this asks for a visit.
    pub fn is_visit(&self) -> bool {
        self.mode == Some(ElicitMode::Url)
    }
}

open_enum! {
    /// How a user is asked.
    pub enum ElicitMode {
        /// With a form that the client shows.
        Form = "form",
        /// On a web page.
        Url = "url",
    }
}

extensible! {
    /// What the user did.
    pub struct ElicitResult {
        /// Their choice.
        action: ElicitAction,
    }
    optional {
        /// The values of an accepted form.
        content: Object,
    }
}

impl ElicitResult {
    /// The user submitted these values.
    pub fn accept(content: Object) -> Self {
        Self::new(ElicitAction::Accept).content(content)
    }

    /// Whether the user agreed.
    pub fn is_accepted(&self) -> bool {
        self.action == ElicitAction::Accept
    }
}

open_enum! {
    /// A user's response to a question.
    pub enum ElicitAction {
        /// They agreed.
        Accept = "accept",
        /// They refused.
        Decline = "decline",
        /// They closed it without choosing.
        Cancel = "cancel",
    }
}

notification! {
    /// In 2025-11-25, a visit to a URL has had its effect.
    pub struct ElicitationCompleteParams {
        /// The id that the question carried.
        elicitation_id: String,
    }
}

record! {
    /// A form: the JSON Schema of a flat object.
    pub struct FormSchema {
        /// Always `object`.
        #[serde(rename = "type", default = "object", deserialize_with = "always_object")]
        kind: String,
        /// The fields by name, in the order to show them.
        #[serde(default, serialize_with = "write_fields", deserialize_with = "read_fields")]
        properties: Vec<(String, FormField)>,
    }
    optional {
        /// The names of the fields that must be filled in.
        required: Vec<String>,
    }
}

impl Default for FormSchema {
    fn default() -> Self {
        Self::new("object", [])
    }
}

impl FormSchema {
    /// Adds a field that may be left empty.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, field: FormField) -> Self {
        self.properties.push((name.into(), field));
        self
    }

    /// Adds a field that must be filled in.
    #[must_use]
    pub fn required_field(mut self, name: impl Into<String>, field: FormField) -> Self {
        let name = name.into();
        self.required.get_or_insert_default().push(name.clone());
        self.field(name, field)
    }
}

fn object() -> String {
    "object".to_owned()
}

fn always_object<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    IgnoredAny::deserialize(input).map(|_| object())
}

fn write_fields<S: Serializer>(fields: &[(String, FormField)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(fields.iter().map(|(name, field)| (name, field)))
}

fn read_fields<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(String, FormField)>, D::Error> {
    struct InOrder;

    impl<'de> Visitor<'de> for InOrder {
        type Value = Vec<(String, FormField)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    input.deserialize_map(InOrder)
}

record! {
    /// One field of a form.
    pub struct FormField {
        /// What it holds.
        #[serde(rename = "type")]
        kind: FieldKind,
    }
    optional {
        /// Its label.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// What to enter.
        #[serde(deserialize_with = "lenient")]
        description: String,
        /// Its value at first.
        #[serde(rename = "default")]
        default_value: Value,
        /// For text: `email`, `uri`, `date` or `date-time`.
        format: String,
        /// For text: the fewest characters.
        min_length: u64,
        /// For text: the most characters.
        max_length: u64,
        /// For a number: the least.
        minimum: Number,
        /// For a number: the greatest.
        maximum: Number,
        /// For a single choice: the values.
        #[serde(rename = "enum")]
        values: Vec<String>,
        /// For a single choice: a label for each of `values`, as 2025-06-18 has it.
        enum_names: Vec<String>,
        /// For a single choice: the values with their labels.
        one_of: Vec<Choice>,
        /// For a multiple choice: what can be chosen.
        items: Choices,
        /// For a multiple choice: the fewest to choose.
        min_items: u64,
        /// For a multiple choice: the most to choose.
        max_items: u64,
    }
}

open_enum! {
    /// What a field of a form holds.
    pub enum FieldKind {
        /// Text, or a single choice.
        String = "string",
        /// Any number.
        Number = "number",
        /// A whole number.
        Integer = "integer",
        /// Yes or no.
        Boolean = "boolean",
        /// A multiple choice.
        Array = "array",
    }
}

record! {
    /// A value that can be chosen, with its label.
    pub struct Choice {
        /// The value.
        #[serde(rename = "const")]
        value: String,
        /// The label.
        title: String,
    }
}

/// What a multiple choice offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Choices {
    /// Values with labels.
    Titled(TitledChoices),
    /// Values that are their own labels.
    Plain(Box<FormField>),
}

record! {
    /// The labelled values of a multiple choice.
    pub struct TitledChoices {
        /// The values with their labels.
        any_of: Vec<Choice>,
    }
}
