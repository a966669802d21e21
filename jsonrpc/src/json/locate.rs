//! Decoding errors that name the field. The path is worked out from the
//! error's position afterwards, so sound input pays nothing for it.

use std::fmt::{self, Write};

use crate::error::excerpt;

/// JSON that is malformed, or that does not fit the type asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeError(Box<(String, String)>);

impl DecodeError {
    /// An error about the value as a whole.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new((
            String::new(),
            excerpt(&message.to_string()).into_owned(),
        )))
    }

    /// The field at fault, such as `items[3].price`. Empty for the whole value.
    pub fn path(&self) -> &str {
        &self.0.0
    }

    /// What is wrong with the field.
    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Locates an error that serde_json reported for `json`.
    #[cold]
    pub(super) fn locate(json: &str, error: &serde_json::Error) -> Self {
        let text = error.to_string();
        let position = format!(" at line {} column {}", error.line(), error.column());
        let mut located = Self::new(text.strip_suffix(&position).unwrap_or(&text));
        let lines = json
            .split_inclusive('\n')
            .take(error.line().saturating_sub(1));
        let offset = lines.map(str::len).sum::<usize>() + error.column();
        let before = &json.as_bytes()[..offset.min(json.len())];
        located.0.0 = excerpt(&path_at_end(before)).into_owned();
        located
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            "" => f.write_str(self.message()),
            path => write!(f, "`{path}`: {}", self.message()),
        }
    }
}

impl std::error::Error for DecodeError {}

enum Step<'a> {
    Member(Option<&'a [u8]>),
    Index(usize),
}

/// The path of the value in which `json` breaks off.
fn path_at_end(json: &[u8]) -> String {
    const DEEPEST: usize = 128;
    let mut steps = Vec::new();
    let mut at = 0;
    while at < json.len() && steps.len() <= DEEPEST {
        match (json[at], steps.last_mut()) {
            (b'{', _) => steps.push(Step::Member(None)),
            (b'[', _) => steps.push(Step::Index(0)),
            (b'}' | b']', _) => drop(steps.pop()),
            (b',', Some(Step::Index(index))) => *index += 1,
            (b',', Some(Step::Member(name))) => *name = None,
            (b'"', step) => {
                let end = string_end(json, at).unwrap_or(json.len());
                if let Some(Step::Member(name @ None)) = step {
                    *name = Some(&json[at + 1..end]);
                }
                at = end;
            }
            _ => {}
        }
        at += 1;
    }
    let mut path = String::new();
    for step in steps {
        let dot = if path.is_empty() { "" } else { "." };
        let _ = match step {
            Step::Member(Some(name)) => write!(path, "{dot}{}", String::from_utf8_lossy(name)),
            Step::Member(None) => Ok(()),
            Step::Index(index) => write!(path, "[{index}]"),
        };
    }
    path
}

/// The position of the quote that closes the string opened at `open`.
pub(crate) fn string_end(json: &[u8], open: usize) -> Option<usize> {
    let body = &json[open + 1..];
    let is_escaped = |quote: usize| {
        body[..quote]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
            % 2
            == 1
    };
    let end = memchr::memchr_iter(b'"', body).find(|&quote| !is_escaped(quote))?;
    Some(open + 1 + end)
}
