//! Forms from Rust types.

use serde::Deserialize;

use super::Input;
use crate::types::{Choices, FieldKind, FormField, FormSchema};

const FORMATS: [&str; 4] = ["email", "uri", "date", "date-time"];

/// The form that asks for `input`, which must be flat.
pub(in crate::server) fn form(input: &Input) -> Result<FormSchema, String> {
    input.fields().into_iter().try_fold(FormSchema::default(), |form, (name, schema, required)| {
        let mut field = FormField::deserialize(schema).ok().filter(fits_a_form).ok_or_else(|| {
            format!("the form's `{name}` is not text, a number, a flag, a choice or a list of choices")
        })?;
        field.format.take_if(|format| !FORMATS.contains(&format.as_str()));
        Ok(if required { form.required_field(name, field) } else { form.field(name, field) })
    })
}

fn fits_a_form(field: &FormField) -> bool {
    match (&field.kind, &field.items) {
        (FieldKind::Array, Some(Choices::Plain(item))) => item.values.is_some(),
        (FieldKind::Array, items) => items.is_some(),
        (kind, _) => !matches!(kind, FieldKind::Unknown(_)),
    }
}
