//! A short notation for the shapes of messages.
//!
//! | Notation | Matches |
//! |---|---|
//! | `{a: X, b?: Y}` | an object that has `a`, may have `b`, and may have more |
//! | `{*: X}` | an object whose members are all `X` |
//! | `{a!: X, b!: Y}` | an object with exactly one of `a` and `b` |
//! | `[X]`, `[X]+` | an array, and one that is not empty |
//! | `<type a: X, b: Y, *: Z>` | an object whose `type` says which shape it has |
//! | `'a'`, `X\|Y` | that string; either shape |
//! | `Name` | a suite's definition; `Name@R` replaces it from revision `R` on |
//! | `name` | a [primitive] |

use std::iter::Peekable;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::{Iso8601, Rfc3339};

use crate::select::{brief, text};

pub(crate) enum Shape {
    Named(&'static str),
    Literal(&'static str),
    Either(Vec<Shape>),
    Array(Box<Shape>, usize),
    Object(Vec<Member>),
    Tagged(&'static str, Vec<Member>),
}

/// A name, its mark (`?`, `!` or none) and its shape.
type Member = (&'static str, Option<char>, Shape);

type Tokens = Peekable<std::vec::IntoIter<&'static str>>;

impl Shape {
    /// Shapes are constants of this crate, so a fault in one is a panic.
    fn parse(mut source: &'static str) -> Self {
        let mut tokens = Vec::new();
        while let Some(start) = source.find(|c: char| !c.is_whitespace() && c != ',') {
            source = &source[start..];
            let end = match source.strip_prefix('\'') {
                Some(literal) => literal.find('\'').map(|end| end + 2),
                None => source.find(|c: char| c.is_whitespace() || "{}[]<>|:,+".contains(c)),
            };
            let (token, rest) = source.split_at(end.unwrap_or(source.len()).max(1));
            tokens.push(token);
            source = rest;
        }
        let mut tokens = tokens.into_iter().peekable();
        let shape = Self::either(&mut tokens);
        assert_eq!(tokens.next(), None, "text after a shape");
        shape
    }

    fn either(tokens: &mut Tokens) -> Self {
        let mut choices = vec![Self::single(tokens)];
        while tokens.next_if_eq(&"|").is_some() {
            choices.push(Self::single(tokens));
        }
        match choices.len() {
            1 => choices.remove(0),
            _ => Self::Either(choices),
        }
    }

    fn single(tokens: &mut Tokens) -> Self {
        match tokens.next().expect("a shape") {
            "{" => Self::Object(Self::members(tokens, "}")),
            "<" => Self::Tagged(tokens.next().expect("a tag"), Self::members(tokens, ">")),
            "[" => {
                let item = Self::either(tokens);
                assert_eq!(tokens.next(), Some("]"));
                Self::Array(item.into(), tokens.next_if_eq(&"+").into_iter().count())
            }
            word if word.starts_with('\'') => Self::Literal(word.trim_matches('\'')),
            word => Self::Named(word),
        }
    }

    fn members(tokens: &mut Tokens, end: &str) -> Vec<Member> {
        let mut members = Vec::new();
        while let Some(word) = tokens.next().filter(|word| *word != end) {
            assert_eq!(tokens.next(), Some(":"), "after {word}");
            let name = word.trim_end_matches(['?', '!']);
            members.push((
                name,
                word[name.len()..].chars().next(),
                Self::either(tokens),
            ));
        }
        members
    }
}

/// A suite's named shapes.
pub(crate) struct Shapes {
    /// Each with the revision that brought it.
    definitions: Vec<(&'static str, &'static str, Shape)>,
    null_is_absent: bool,
}

impl Shapes {
    /// Reads lines of `Name = shape`. Indented lines continue the one before.
    pub(crate) fn parse(source: &'static str, null_is_absent: bool) -> Self {
        let starts = source.match_indices('\n').map(|(at, _)| at + 1);
        let starts = starts.filter(|&at| !source[at..].starts_with(' '));
        let starts: Vec<usize> = starts.collect();
        let definition = |bounds: &[usize]| {
            let (name, shape) = source[bounds[0]..bounds[1]].split_once(" = ")?;
            let (name, since) = name.split_once('@').unwrap_or((name, ""));
            Some((name, since, Shape::parse(shape)))
        };
        Self {
            definitions: starts.windows(2).filter_map(definition).collect(),
            null_is_absent,
        }
    }

    /// Parses a shape. A misspelt name panics here, in any run, and not when some peer's message reaches it.
    pub(crate) fn shape(&self, source: &'static str) -> Shape {
        let shape = Shape::parse(source);
        self.resolve(&shape);
        shape
    }

    fn resolve(&self, shape: &Shape) {
        let inner: Vec<&Shape> = match shape {
            Shape::Literal(_) => Vec::new(),
            Shape::Array(item, _) => vec![item],
            Shape::Either(choices) => choices.iter().collect(),
            Shape::Object(members) | Shape::Tagged(_, members) => {
                members.iter().map(|member| &member.2).collect()
            }
            Shape::Named(name) => {
                let definitions = self.definitions.iter().filter(|known| known.0 == *name);
                let definitions: Vec<_> = definitions.map(|known| &known.2).collect();
                if definitions.is_empty() {
                    primitive(name, &Value::Null);
                }
                definitions
            }
        };
        inner.iter().for_each(|shape| self.resolve(shape));
    }

    /// Says where and how `value`, which stands at path `at`, departs from `shape`.
    pub(crate) fn test(
        &self,
        shape: &Shape,
        value: &Value,
        at: &str,
        revision: &str,
    ) -> Result<(), String> {
        let expected = |what: &str| Err(format!("{at} is {}, not {what}", brief(value)));
        let inner = |shape, value, at: &str| self.test(shape, value, at, revision);
        match shape {
            Shape::Literal(literal) if value == literal => Ok(()),
            Shape::Literal(literal) => expected(&format!("\"{literal}\"")),
            Shape::Named(name) => {
                let mut definitions = self.definitions.iter();
                match definitions.rfind(|(known, since, _)| known == name && *since <= revision) {
                    Some((.., shape)) => inner(shape, value, at),
                    None => match primitive(name, value) {
                        (true, _) => Ok(()),
                        (false, what) => expected(what),
                    },
                }
            }
            Shape::Either(choices) => {
                let faults = choices.iter().map(|shape| inner(shape, value, at).err());
                let Some(faults) = faults.collect::<Option<Vec<_>>>() else {
                    return Ok(());
                };
                let start = format!("{at} is {}, not ", brief(value));
                match faults.iter().find(|fault| !fault.starts_with(&start)) {
                    Some(deeper) => Err(deeper.clone()),
                    None => {
                        let wanted: Vec<_> =
                            faults.iter().map(|fault| &fault[start.len()..]).collect();
                        expected(&wanted.join(" or "))
                    }
                }
            }
            Shape::Array(item, least) => match value.as_array() {
                None => expected("an array"),
                Some(all) if all.len() < *least => Err(format!("{at} is empty")),
                Some(all) => {
                    (0..all.len()).try_for_each(|i| inner(item, &all[i], &format!("{at}[{i}]")))
                }
            },
            Shape::Object(_) | Shape::Tagged(..) if !value.is_object() => expected("an object"),
            Shape::Tagged(tag, variants) => {
                let kind = value[tag]
                    .as_str()
                    .ok_or_else(|| format!("{at} has no `{tag}`"))?;
                match variants
                    .iter()
                    .find(|(name, ..)| [kind, "*"].contains(name))
                {
                    Some((.., shape)) => inner(shape, value, at),
                    None => Err(format!(
                        "{at}.{tag} is {}, which this revision lacks",
                        brief(&value[tag])
                    )),
                }
            }
            Shape::Object(members) => self.test_members(members, value, at, revision),
        }
    }

    fn test_members(
        &self,
        members: &[Member],
        value: &Value,
        at: &str,
        revision: &str,
    ) -> Result<(), String> {
        let (mut choices, mut chosen) = (Vec::new(), 0);
        for (name, mark, shape) in members {
            let inner =
                |key: &str, member| self.test(shape, member, &format!("{at}.{key}"), revision);
            let takes_null = matches!(shape, Shape::Named("any"));
            let is_unset = |member: &Value| member.is_null() && self.null_is_absent && !takes_null;
            let member = value
                .get(name)
                .filter(|member| mark.is_none() || !is_unset(member));
            if *mark == Some('!') {
                choices.push(*name);
                chosen += usize::from(member.is_some());
            }
            match member {
                _ if *name == "*" => {
                    let mut all = value.as_object().into_iter().flatten();
                    all.try_for_each(|(key, member)| inner(key, member))?;
                }
                Some(member) => inner(name, member)?,
                None if mark.is_none() => return Err(format!("{at} has no `{name}`")),
                None => {}
            }
        }
        match choices.is_empty() || chosen == 1 {
            true => Ok(()),
            false => Err(format!("{at} needs exactly one of {}", choices.join(", "))),
        }
    }
}

/// Whether `value` is what `name` stands for, and the words for that.
pub(crate) fn primitive(name: &str, value: &Value) -> (bool, &'static str) {
    let whole = value.as_f64().filter(|number| number.fract() == 0.0);
    let string = text(value);
    match name {
        "any" => (true, ""),
        "null" => (value.is_null(), "null"),
        "bool" => (value.is_boolean(), "a boolean"),
        "num" => (value.is_number(), "a number"),
        "int" => (whole.is_some(), "an integer"),
        "uint" => (whole >= Some(0.0), "an integer of 0 or more"),
        "fraction" => (
            value.as_f64().is_some_and(|n| (0.0..=1.0).contains(&n)),
            "a number from 0 to 1",
        ),
        "str" => (value.is_string(), "a string"),
        "text" => (!string.is_empty(), "a string with something in it"),
        "obj" => (value.is_object(), "an object"),
        "base64" => (
            value.is_string() && decode_base64(string).is_some(),
            "base64",
        ),
        "uri" => (has_scheme(string), "a URI with a scheme"),
        "path" => (is_absolute(string), "an absolute path"),
        "time" => (instant(value).is_some(), "an ISO 8601 time"),
        _ => panic!("no shape is named {name}"),
    }
}

/// Takes either alphabet, with or without padding.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    let text = text.replace(['\r', '\n'], "");
    let mut alphabets = [base64::alphabet::STANDARD, base64::alphabet::URL_SAFE].into_iter();
    alphabets.find_map(|alphabet| GeneralPurpose::new(&alphabet, config).decode(&text).ok())
}

/// A time without an offset is read as UTC.
pub(crate) fn instant(value: &Value) -> Option<OffsetDateTime> {
    let local = || time::PrimitiveDateTime::parse(text(value), &Iso8601::DEFAULT);
    OffsetDateTime::parse(text(value), &Rfc3339)
        .or_else(|_| local().map(time::PrimitiveDateTime::assume_utc))
        .ok()
}

fn has_scheme(uri: &str) -> bool {
    uri.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}

/// On any system, since the peer's may differ from ours.
fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\']) || matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..])
}
