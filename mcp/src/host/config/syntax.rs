//! JSON with comments, read into nodes that know their place in the file.

use std::collections::BTreeSet;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};

/// Something wrong at a byte offset.
pub(super) struct Fault {
    pub(super) offset: usize,
    pub(super) cause: String,
}

/// `None` for a file with nothing but comments.
pub(super) fn parse(text: &str) -> Result<Option<Value<'_>>, Fault> {
    // Forgiving these would misread `["-y" "x"]` and the path `"C:\x64"` in silence.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options) {
        Ok(parsed) => Ok(parsed.value),
        Err(error) => Err(Fault {
            offset: error.range().start,
            cause: error.kind().to_string(),
        }),
    }
}

/// A value, and the name that messages call it by.
pub(super) struct Node<'a> {
    value: &'a Value<'a>,
    label: String,
}

impl<'a> Node<'a> {
    pub(super) fn root(value: &'a Value<'a>) -> Self {
        let label = "the file".to_owned();
        Self { value, label }
    }

    pub(super) fn fault(&self, predicate: &str) -> Fault {
        self.because(format!("{} {predicate}", self.label))
    }

    pub(super) fn because(&self, cause: String) -> Fault {
        let offset = self.value.start();
        Fault { offset, cause }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.value, Value::NullKeyword(_))
    }

    pub(super) fn members(&self) -> Result<Vec<(&'a str, Node<'a>)>, Fault> {
        let Value::Object(object) = self.value else {
            return Err(self.fault("must be an object"));
        };
        let mut names = BTreeSet::new();
        let members = object.properties.iter().map(|member| {
            let name = member.name.as_str();
            let node = Node {
                value: &member.value,
                label: format!("{name:?}"),
            };
            match names.insert(name) {
                true => Ok((name, node)),
                false => Err(node.fault("is listed twice")),
            }
        });
        members.collect()
    }

    /// The member `name`, unless it is absent or null.
    pub(super) fn get(&self, name: &str) -> Result<Option<Node<'a>>, Fault> {
        let member = self.members()?.into_iter().find(|(key, _)| *key == name);
        Ok(member.map(|(_, node)| node).filter(|node| !node.is_null()))
    }

    pub(super) fn items(&self) -> Result<Vec<Node<'a>>, Fault> {
        let Value::Array(array) = self.value else {
            return Err(self.fault("must be a list"));
        };
        let item = |value| Node {
            value,
            label: format!("each item of {}", self.label),
        };
        Ok(array.elements.iter().map(item).collect())
    }

    pub(super) fn string(&self) -> Result<&'a str, Fault> {
        match self.value {
            Value::StringLit(string) => Ok(&string.value),
            _ => Err(self.fault("must be a string")),
        }
    }

    /// A string, or a number or boolean as it was written.
    pub(super) fn scalar(&self) -> Result<&'a str, Fault> {
        match self.value {
            Value::NumberLit(number) => Ok(number.value),
            Value::BooleanLit(boolean) => Ok(if boolean.value { "true" } else { "false" }),
            _ => self.string(),
        }
    }

    /// The member `name` as a boolean.
    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>, Fault> {
        let read = |node: Node<'_>| match node.value {
            Value::BooleanLit(boolean) => Ok(boolean.value),
            _ => Err(node.fault("must be true or false")),
        };
        self.get(name)?.map(read).transpose()
    }
}
