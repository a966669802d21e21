//! Questions in A2A, which has no forms: a text for people, and the form as data.

use std::fmt::Write;

use serde_json::{Value, json};
use tieline_a2a::{Message, Part};
use tieline_mcp::types::{
    Choice, ElicitAction, ElicitParams, ElicitResult, FieldKind, FormField, Object,
};

const DECLINE: &str = "decline";

pub(crate) fn write(question: &ElicitParams) -> Vec<Part> {
    let mut text = question.message.clone();
    let _ = match (&question.url, fields(question)) {
        (Some(url), _) => write!(text, "\n\nVisit {url}, then answer \"yes\""),
        (None, []) => write!(text, "\n\nAnswer \"yes\""),
        (None, [(_, field)]) => write!(text, "\n\nAnswer with {}", describe(field)),
        (None, fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|(name, field)| format!("{name:?}: {}", describe(field)))
                .collect();
            write!(
                text,
                "\n\nAnswer with a JSON object of {}",
                fields.join("; ")
            )
        }
    };
    vec![
        Part::text(format!("{text}, or with {DECLINE:?}.")),
        Part::data(json!({ "elicitation": question })),
    ]
}

/// The question that [`write`] put into `message`.
pub(crate) fn read(message: &Message) -> Option<ElicitParams> {
    let data = message
        .parts
        .iter()
        .find_map(|part| part.as_data()?.get("elicitation"))?;
    serde_json::from_value(data.clone()).ok()
}

/// `None` if `message` does not answer `question`. Nothing is guessed.
pub(crate) fn read_answer(question: &ElicitParams, message: &Message) -> Option<ElicitResult> {
    let text = message.text();
    let data = message.parts.iter().find_map(Part::as_data).cloned();
    let answer = match (data, fields(question)) {
        (Some(data), _) => from_data(data)?,
        (None, _) if text.trim().eq_ignore_ascii_case(DECLINE) => {
            ElicitResult::new(ElicitAction::Decline)
        }
        (None, []) => ElicitResult::new(if yes_or_no(&text)? {
            ElicitAction::Accept
        } else {
            ElicitAction::Decline
        }),
        (None, [(name, field)]) => ElicitResult::accept(Object::from_iter([(
            name.clone(),
            from_text(field, &text)?,
        )])),
        (None, _) => from_data(serde_json::from_str(&text).ok()?)?,
    };
    (!answer.is_accepted() || fits(question, answer.content.as_ref())).then_some(answer)
}

/// A whole result, or only the form's values.
fn from_data(data: Value) -> Option<ElicitResult> {
    let Value::Object(members) = data else {
        return None;
    };
    let is_whole = members
        .keys()
        .all(|key| matches!(&**key, "action" | "content" | "_meta"))
        && matches!(
            members.get("action").and_then(Value::as_str),
            Some("accept" | "decline" | "cancel")
        );
    match is_whole {
        true => serde_json::from_value(members.into()).ok(),
        false => Some(ElicitResult::accept(members)),
    }
}

fn from_text(field: &FormField, text: &str) -> Option<Value> {
    let (choices, word) = (choices(field), text.trim());
    if !choices.is_empty() {
        let by_value = choices.iter().find(|choice| choice.value == word);
        let titled: Vec<_> = choices
            .iter()
            .filter(|choice| choice.title.eq_ignore_ascii_case(word))
            .collect();
        return by_value
            .or(titled.first().copied().filter(|_| titled.len() == 1))
            .map(|it| it.value.clone().into());
    }
    match field.kind {
        FieldKind::String => Some(text.into()),
        FieldKind::Boolean => yes_or_no(word).map(Value::from),
        _ => serde_json::from_str(word).ok(),
    }
}

fn fits(question: &ElicitParams, values: Option<&Object>) -> bool {
    let value = |name: &String| values?.get(name);
    let required = question
        .requested_schema
        .iter()
        .flat_map(|form| form.required.iter().flatten());
    let is_of_kind = |field: &FormField, value: &Value| match field.kind {
        FieldKind::String => {
            value.is_string()
                && (choices(field).is_empty() || choices(field).iter().any(|it| *value == it.value))
        }
        FieldKind::Number => value.is_number(),
        FieldKind::Integer => value.is_i64() || value.is_u64(),
        FieldKind::Boolean => value.is_boolean(),
        FieldKind::Array => value.is_array(),
        _ => true,
    };
    required.into_iter().all(|name| value(name).is_some())
        && values
            .into_iter()
            .flat_map(Object::keys)
            .all(|name| fields(question).iter().any(|(known, _)| known == name))
        && fields(question)
            .iter()
            .all(|(name, field)| value(name).is_none_or(|it| is_of_kind(field, it)))
}

fn describe(field: &FormField) -> String {
    let choices: Vec<_> = choices(field)
        .iter()
        .map(|it| format!("{:?} ({})", it.value, it.title))
        .collect();
    match field.kind {
        _ if !choices.is_empty() => format!("one of {}", choices.join(", ")),
        FieldKind::Boolean => "true or false".to_owned(),
        FieldKind::Number | FieldKind::Integer => "a number".to_owned(),
        FieldKind::Array => "a JSON list".to_owned(),
        _ => "text".to_owned(),
    }
}

fn choices(field: &FormField) -> Vec<Choice> {
    let titles = field.enum_names.as_deref().unwrap_or_default();
    let listed = field.values.iter().flatten().enumerate();
    let listed =
        listed.map(|(index, value)| Choice::new(value, titles.get(index).unwrap_or(value)));
    listed
        .chain(field.one_of.iter().flatten().cloned())
        .collect()
}

fn fields(question: &ElicitParams) -> &[(String, FormField)] {
    question
        .requested_schema
        .as_ref()
        .map_or(&[], |form| &form.properties)
}

fn yes_or_no(text: &str) -> Option<bool> {
    match &*text.trim().to_ascii_lowercase() {
        "yes" | "true" => Some(true),
        "no" | "false" => Some(false),
        _ => None,
    }
}
