//! A cursor over JSON text.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::DecodeError;
use super::plain::plain_length;

type Result<T> = std::result::Result<T, DecodeError>;

/// Decodes a whole JSON text, with an error that names the field.
pub fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    let mut reader = Reader::new(json);
    let value = reader.value()?;
    reader.end().map(|()| value)
}

/// A position in JSON text. It walks objects member by member, so that one
/// member can choose the type of the next without a second pass.
///
/// ```
/// use tieline_jsonrpc::json::Reader;
///
/// let mut reader = Reader::new(r#"{"name": "sum", "arguments": [1, 2], "note": {}}"#);
/// let mut numbers: Vec<u8> = Vec::new();
/// reader.object(|key, reader| match key {
///     "arguments" => reader.value().map(|value| numbers = value),
///     _ => reader.raw().map(drop),
/// })?;
/// assert_eq!(numbers, [1, 2]);
/// # Ok::<(), tieline_jsonrpc::json::DecodeError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    /// A cursor at the start of `json`. Copy it to come back to a position.
    #[inline]
    pub fn new(json: &'a str) -> Self {
        Self { rest: json }
    }

    /// The text that has not been read.
    #[inline]
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// The text that was read since the cursor stood at `earlier`.
    #[inline]
    pub fn since(&self, earlier: Self) -> &'a str {
        let length = earlier.rest.len().saturating_sub(self.rest.len());
        earlier.rest.get(..length).unwrap_or_default()
    }

    /// Skips white space, and gives the first byte of what follows.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.rest.as_bytes().first()? {
                b' ' | b'\t' | b'\r' | b'\n' => self.rest = &self.rest[1..],
                byte => return Some(byte),
            }
        }
    }

    /// Steps over `json` if exactly that comes next. An object that repeats in
    /// every message need only be decoded once this way.
    #[inline(always)]
    pub fn eat(&mut self, json: &str) -> bool {
        self.peek();
        self.rest
            .strip_prefix(json)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// Decodes the next value.
    pub fn value<T: Deserialize<'a>>(&mut self) -> Result<T> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        match values.next() {
            Some(Ok(value)) => {
                self.rest = self.rest.get(values.byte_offset()..).unwrap_or_default();
                Ok(value)
            }
            Some(Err(error)) => Err(DecodeError::locate(self.rest, &error)),
            None => Err(self.expected("a value")),
        }
    }

    /// Checks the next value, and gives its text.
    pub fn raw(&mut self) -> Result<&'a str> {
        self.peek();
        let start = *self;
        if self.plain_string().is_none() && !self.plain_integer() {
            self.value::<IgnoredAny>()?;
        }
        Ok(self.since(start))
    }

    /// Reads a string, borrowed unless it has escapes.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        match self.plain_string() {
            Some(text) => Ok(Cow::Borrowed(text)),
            None => self.escaped_string().map(Cow::Owned),
        }
    }

    #[cold]
    fn escaped_string(&mut self) -> Result<String> {
        self.value()
    }

    /// Walks an object. `member` gets each key, and must read its value.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&str, &mut Self) -> Result<()>) -> Result<()> {
        self.list("{", "}", |reader| {
            let key = reader.string()?;
            reader.expect(":")?;
            member(&key, reader)
        })
    }

    /// Walks an array. `item` must read one value each time.
    #[inline]
    pub fn array(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.list("[", "]", item)
    }

    /// Checks that only white space is left.
    #[inline]
    pub fn end(&mut self) -> Result<()> {
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.expected("nothing more")),
        }
    }

    #[inline(always)]
    fn list(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
    }

    #[inline(always)]
    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(format_args!("`{token}`")))
        }
    }

    #[cold]
    fn expected(&self, what: impl std::fmt::Display) -> DecodeError {
        match self.rest.chars().next() {
            Some(found) => DecodeError::new(format_args!("expected {what}, found {found:?}")),
            None => DecodeError::new(format_args!("expected {what}, but the text ends")),
        }
    }

    /// Reads a string without escapes, as keys and names nearly all are.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<&'a str> {
        self.peek();
        let body = self.rest.strip_prefix('"')?;
        let (text, rest) = body.split_at_checked(plain_length(body.as_bytes()))?;
        self.rest = rest.strip_prefix('"')?;
        Some(text)
    }

    /// Steps over a positive integer that ends a member, as ids nearly all are.
    #[inline]
    fn plain_integer(&mut self) -> bool {
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let is_plain = digits > 0
            && !self.rest.starts_with('0')
            && matches!(self.rest.as_bytes().get(digits), Some(b',' | b'}'));
        if is_plain {
            self.rest = &self.rest[digits..];
        }
        is_plain
    }
}
