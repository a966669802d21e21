//! The plain data that a [`Workspace`](crate::Workspace) answers with.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use crate::text::Text;

/// A result, and how far it can be trusted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer<T> {
    /// What the server said.
    pub value: T,
    /// Whether that is everything.
    pub state: State,
}

impl<T> Answer<T> {
    /// Converts the value and keeps the state.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Answer<U> {
        Answer {
            value: convert(self.value),
            state: self.state,
        }
    }
}

/// How far an answer can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The server was ready, and in step with the disk.
    #[default]
    Complete,
    /// The server was still indexing when the wait ran out. Ask again later.
    Indexing,
    /// Completeness could not be established, for this reason.
    Unconfirmed(String),
}

impl State {
    /// Whether the answer is known to be whole.
    pub fn is_complete(&self) -> bool {
        *self == Self::Complete
    }

    /// The state of an answer that rests on both. The first doubt stands.
    pub(crate) fn and(self, other: Self) -> Self {
        if self.is_complete() { other } else { self }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Complete => f.write_str("complete"),
            Self::Indexing => {
                f.write_str("incomplete: the server is still indexing, ask again later")
            }
            Self::Unconfirmed(reason) => write!(f, "unconfirmed: {reason}"),
        }
    }
}

/// A place in a file. It displays as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// Relative to the root, or absolute for a file outside it.
    pub file: PathBuf,
    /// The line, counted from 1.
    pub line: u32,
    /// Byte offsets in the file, counted from after any byte-order mark.
    pub span: Range<usize>,
    /// The line's text, trimmed, and cut around the span if it is long.
    pub preview: String,
}

impl Location {
    pub(crate) fn new(file: &Path, text: &Text, span: Range<usize>) -> Self {
        const PREVIEW: usize = 200;
        let (body, line) = (text.body(), text.line_at(span.start));
        let start = span
            .start
            .saturating_sub(PREVIEW / 2)
            .min(line.end.saturating_sub(PREVIEW));
        let start = body.floor_char_boundary(start.max(line.start));
        let end = body.floor_char_boundary(line.end.min(start + PREVIEW));
        let mark = |cut| if cut { "…" } else { "" };
        Self {
            file: file.into(),
            line: text.line_of(span.start) as u32 + 1,
            span,
            preview: [
                mark(start > line.start),
                body[start..end].trim(),
                mark(end < line.end),
            ]
            .concat(),
        }
    }

    /// Orders locations, and tells whether two are the same place.
    pub(crate) fn key(&self) -> (&Path, usize) {
        (&self.file, self.span.start)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// A declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name, as the server spells it.
    pub name: String,
    /// The names of what encloses it, then its own, joined by `::`.
    pub path: String,
    /// Such as `function`, `class` or `field`.
    pub kind: String,
    /// How many symbols enclose it in an outline.
    pub depth: usize,
    /// Where its name stands.
    pub location: Location,
    /// The lines that it covers, as far as the server says.
    pub lines: RangeInclusive<u32>,
}

/// One meaning of an ambiguous name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// With the location's file and line, this selects it alone.
    pub symbol: String,
    /// Where it stands.
    pub location: Location,
}

/// A definition with its source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// Where its name stands.
    pub location: Location,
    /// The line on which `body` starts.
    pub first_line: u32,
    /// The whole lines that it covers.
    pub body: String,
}

/// The places that name a symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct References {
    /// Where it is declared or defined.
    pub declarations: Vec<Location>,
    /// Everywhere else, imports included.
    pub uses: Vec<Location>,
}

/// The calls to and from a function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Calls {
    /// Each call to it: the caller's name, and where the call stands.
    pub callers: Vec<Call>,
    /// Each function that it calls, and where that is declared.
    pub callees: Vec<Call>,
}

/// The other end of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The other function's name.
    pub name: String,
    /// See [`Calls`].
    pub location: Location,
}

/// A problem in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How bad it is.
    pub severity: Severity,
    /// Where it is.
    pub location: Location,
    /// What is wrong.
    pub message: String,
    /// The rule or error number.
    pub code: Option<String>,
}

/// How bad a [`Diagnostic`] is, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Severity {
    Error,
    Warning,
    Information,
    Hint,
}

/// A fix or refactoring that a server offers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeAction {
    /// Its title, unique among those offered for the line.
    pub title: String,
    /// Such as `quickfix` or `refactor.extract`.
    pub kind: Option<String>,
}

/// Something that could be typed at a place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// Its name.
    pub label: String,
    /// The text to type.
    pub text: String,
    /// Such as `method` or `keyword`.
    pub kind: Option<String>,
    /// Its type or signature.
    pub detail: Option<String>,
}

/// What a language server is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the configuration.
    pub name: String,
    /// How many of the project's files go to it.
    pub files: usize,
    /// Where it stands.
    pub phase: Phase,
}

/// Where a language server stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// It is not installed; this says how to get it.
    Missing(String),
    /// It has not finished its handshake.
    Starting,
    /// It runs, and its answers would be in this state.
    Running(State),
    /// It ended for this reason, and a later query restarts it.
    Crashed(String),
    /// The workspace was shut down.
    Stopped,
}

/// `EnumMember` as `enum member`.
pub(crate) fn words(variant: impl fmt::Debug) -> String {
    let mut words = String::new();
    for c in format!("{variant:?}").chars() {
        if c.is_uppercase() && !words.is_empty() {
            words.push(' ');
        }
        words.push(c.to_ascii_lowercase());
    }
    words
}
