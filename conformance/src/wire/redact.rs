//! Takes credentials out of what is recorded or reported.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::{Match, Regex};
use serde::Deserializer;
use serde::de::Visitor;
use tieline_jsonrpc::json::{DecodeError, Reader};

use super::{Head, Record};

const MASK: &str = "[redacted]";

/// Whether a header, member, variable or flag of this name holds a credential.
pub(crate) fn is_secret(name: &str) -> bool {
    #[rustfmt::skip]
    const ENDINGS: [&str; 17] = [
        "token", "secret", "password", "passwd", "passphrase", "apikey", "accesskey", "secretkey",
        "privatekey", "subscriptionkey", "authorization", "cookie", "credential", "credentials",
        "assertion", "codeverifier", "dpop",
    ];
    const HARMLESS: [&str; 4] = ["progresstoken", "pagetoken", "resulttoken", "donetoken"];
    let mut tail = [0; 16];
    let letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
    for (place, letter) in tail.iter_mut().rev().zip(letters) {
        *place = letter.to_ascii_lowercase();
    }
    let ends_it = |ending: &&str| tail.ends_with(ending.as_bytes());
    ENDINGS.iter().any(ends_it) && !HARMLESS.iter().any(ends_it)
}

/// Whether the next argument of a command line is a credential.
pub(crate) fn is_secret_flag(argument: &str) -> bool {
    argument.starts_with('-') && !argument.contains('=') && is_secret(argument)
}

/// Masks `Bearer …`, the password of a URL, and `name=value` or `"name":"value"` with a secret name.
pub(crate) fn text(text: &str) -> Cow<'_, str> {
    /// Gives the credential that a match points to, if it does.
    type Locate = fn(&str, Match<'_>) -> Option<Range<usize>>;
    // Each begins with a literal, which is searched for many times faster than a class.
    static PLACES: LazyLock<[(Regex, Locate); 3]> = LazyLock::new(|| {
        let pattern = |pattern| Regex::new(pattern).expect("the pattern is valid");
        let scheme = r"(?-u:\b)(?:Bearer|Basic|DPoP) +[A-Za-z0-9._~+/-]{6,}=*";
        let user = r#"://[^/ \n:@"]*:[^/ \n@"]+@"#;
        let name = r#"(?i-u)(?:token|secret|passw(?:or)?d|key|credentials?)(?:=|" *: *")"#;
        [
            (pattern(scheme), after_scheme),
            (pattern(user), after_user),
            (pattern(name), after_name),
        ]
    });
    if !text.bytes().any(|byte| b" :=".contains(&byte)) {
        return text.into();
    }
    let mut secrets = Vec::new();
    for (pattern, locate) in &*PLACES {
        let mut done = 0;
        while let Some(found) = pattern.find_at(text, done) {
            let secret = locate(text, found);
            done = secret.as_ref().map_or(found.end(), |secret| secret.end);
            secrets.extend(secret.map(|secret| (secret, MASK)));
        }
    }
    secrets.sort_by_key(|(secret, _)| secret.start);
    splice(text, &secrets)
}

fn after_scheme(text: &str, found: Match<'_>) -> Option<Range<usize>> {
    let (_, token) = found.as_str().rsplit_once(' ')?;
    // Prose has short words after these, and a challenge has parameters.
    let is_plain = |c: u8| c.is_ascii_lowercase() || b"_.=".contains(&c);
    let is_word = token.len() < 20 && token.bytes().skip(1).all(is_plain);
    let before = text[..found.start()].trim_end_matches(' ');
    let is_header = before.strip_suffix(':').is_some_and(is_secret);
    (is_header || !is_word).then(|| found.end() - token.len()..found.end())
}

fn after_user(_: &str, found: Match<'_>) -> Option<Range<usize>> {
    let (_, password) = found.as_str()["://".len()..].split_once(':')?;
    Some(found.end() - password.len()..found.end() - "@".len())
}

fn after_name(text: &str, found: Match<'_>) -> Option<Range<usize>> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let start = text[..found.start()].trim_end_matches(is_in_name).len();
    let ends_value = |c: char| c.is_whitespace() || "&\",;\\".contains(c);
    let rest = is_secret(&text[start..found.end()]).then(|| &text[found.end()..])?;
    let value = rest.split(ends_value).next().filter(|it| !it.is_empty())?;
    Some(found.end()..found.end() + value.len())
}

/// Replaces spans that are given in order. One that overlaps the last is joined to it.
fn splice<'a>(text: &'a str, edits: &[(Range<usize>, impl AsRef<str>)]) -> Cow<'a, str> {
    if edits.is_empty() {
        return text.into();
    }
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for (span, new) in edits {
        if span.start >= done {
            edited.extend([&text[done..span.start], new.as_ref()]);
        }
        done = done.max(span.end);
    }
    (edited + &text[done..]).into()
}

fn without_password(url: &str) -> String {
    let authority = url.split('/').nth(2).unwrap_or_default();
    match authority.rsplit_once('@') {
        Some((user, _)) => url.replacen(user, MASK, 1),
        None => url.to_owned(),
    }
}

/// Masks the values of a query or a form that may be credentials.
fn pairs(query: &str) -> String {
    let pair = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if is_secret(name) || ["code", "key", "sig"].contains(&name) => {
            format!("{name}={MASK}")
        }
        _ => pair.to_owned(),
    };
    query.split('&').map(pair).collect::<Vec<_>>().join("&")
}

pub(crate) fn url(url: &str) -> String {
    match url.split_once('?') {
        Some((place, query)) => format!("{}?{}", without_password(place), pairs(query)),
        None => without_password(url),
    }
}

/// Finds the credentials in JSON text, in one pass that builds no tree. It sees what a tree
/// would lose or refuse: a repeated member, half of a surrogate pair, all before a cut.
struct Scan<'a> {
    json: &'a str,
    /// The strings to replace, and the JSON for each.
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Scan<'a> {
    const MAX_DEPTH: usize = 128;

    /// `json` without credentials, and whether it is JSON to its end.
    fn mask(json: &'a str) -> (Cow<'a, str>, bool) {
        let edits = Vec::new();
        let (mut scan, body) = (Self { json, edits }, json.trim_start_matches('\u{FEFF}'));
        let mut reader = Reader::new(body);
        let read = scan.value(&mut reader, false, 0).and_then(|_| reader.end());
        let is_json = read.is_ok() && body.len() == json.len();
        (splice(json, &scan.edits), is_json)
    }

    /// `all` is set inside `env`, `headers` and members with a secret name.
    /// Gives whether the value is a flag that a credential follows.
    fn value(&mut self, at: &mut Reader<'a>, all: bool, depth: usize) -> Result<bool, DecodeError> {
        let (first, start) = (at.peek(), *at);
        let (mut masked, mut is_flag) = (None, false);
        match first {
            Some(b'"') => {
                let string = at.string().or_else(|_| lossy(at.raw()?).map(Cow::Owned))?;
                is_flag = is_secret_flag(&string);
                masked = if all {
                    Some(MASK.to_owned())
                } else {
                    changed(text(&string))
                };
            }
            Some(b'[' | b'{') if depth == Self::MAX_DEPTH => {
                masked = at.raw()?.contains('"').then(|| MASK.to_owned());
            }
            Some(b'[') => {
                let mut follows_flag = false;
                at.array(|at| {
                    follows_flag = self.value(at, all || follows_flag, depth + 1)?;
                    Ok(())
                })?;
            }
            Some(b'{') => self.object(at, all, depth + 1)?,
            _ => _ = at.raw()?,
        }
        if let Some(masked) = masked {
            let [start, end] = [start, *at].map(|at| self.json.len() - at.rest().len());
            let masked = serde_json::Value::from(masked).to_string();
            self.edits.push((start..end, masked));
        }
        Ok(is_flag)
    }

    fn object(&mut self, at: &mut Reader<'a>, all: bool, depth: usize) -> Result<(), DecodeError> {
        let (mut is_pair, mut name_edits) = (false, 0..0);
        at.object(|key, at| {
            // A schema names secrets without holding any.
            if key.ends_with("Schema") || key == "securitySchemes" {
                return at.raw().map(drop);
            }
            let (earlier, is_string) = (self.edits.len(), at.peek() == Some(b'"'));
            let hide = all || key == "env" || key == "headers" || is_secret(key);
            self.value(at, hide, depth)?;
            is_pair |= key == "value";
            if all && is_string && key == "name" {
                name_edits = earlier..self.edits.len();
            }
            Ok(())
        })?;
        if is_pair {
            self.edits.drain(name_edits);
        }
        Ok(())
    }
}

fn changed(text: Cow<'_, str>) -> Option<String> {
    match text {
        Cow::Borrowed(_) => None,
        Cow::Owned(text) => Some(text),
    }
}

/// Decodes a string with half of a surrogate pair, as JavaScript writes one that it has cut.
fn lossy(string: &str) -> Result<String, DecodeError> {
    struct Lossy;

    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    let decoded = serde_json::Deserializer::from_str(string).deserialize_bytes(Lossy);
    decoded.map_err(DecodeError::new)
}

fn head(head: &Head) -> Head {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let mut head = head.clone();
    head.url = url(&head.url);
    for (name, value) in &mut head.headers {
        *value = match name.as_str() {
            // Sessions stay distinct, so that a recording can still be judged.
            "mcp-session-id" => format!("redacted-{:016x}", KEY.hash_one(&value)),
            "location" | "referer" => url(value),
            name if is_secret(name) || name.ends_with("-key") || name.ends_with("-auth") => {
                MASK.to_owned()
            }
            _ => text(value).into_owned(),
        };
    }
    head
}

/// The credentials that a run was given, masked wherever a peer repeats them.
#[derive(Clone, Default)]
pub(crate) struct Known(Vec<String>);

impl Known {
    const MOST: usize = 256;

    pub(crate) fn learn(&mut self, value: &str) {
        let token = value.rsplit(' ').next().unwrap_or_default();
        if token.len() >= 6 && !self.0.iter().any(|known| known == token) {
            // Tokens are renewed, and the one in use matters most.
            self.0.drain(..self.0.len().saturating_sub(Self::MOST - 1));
            self.0.push(token.to_owned());
        }
    }

    /// Learns the credentials in a record's headers.
    pub(crate) fn notice(&mut self, record: &Record) {
        let headers = record.head.iter().flat_map(|head| &head.headers);
        headers
            .filter(|(name, _)| is_secret(name))
            .for_each(|(_, value)| self.learn(value));
    }

    /// Takes these credentials out of a record, and any that can be told by its name. All else
    /// keeps its exact text. Gives whether that text is known to be JSON.
    pub(crate) fn clean(&self, record: &mut Record) -> bool {
        let is_form = |head: &Arc<Head>| head.media_type() == "application/x-www-form-urlencoded";
        let (masked, is_json) = Scan::mask(&record.text);
        let masked = match is_json {
            true => masked,
            false if record.head.as_ref().is_some_and(is_form) => pairs(&masked).into(),
            false => text(&masked).into_owned().into(),
        };
        // These may stand outside a string.
        let without_known = changed(self.mask(&masked));
        let is_json = is_json && without_known.is_none();
        if let Some(masked) = without_known.or(changed(masked)) {
            record.text = masked;
        }
        if let Some(shared) = &mut record.head {
            let mut head = head(shared);
            let values = head.headers.iter_mut().map(|(_, value)| value);
            for value in values.chain([&mut head.url]) {
                *value = self.mask(value).into_owned();
            }
            *shared = Arc::new(head);
        }
        is_json
    }

    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let present = self.0.iter().filter(|secret| text.contains(*secret));
        present.fold(text.into(), |text, secret| {
            text.replace(secret, MASK).into()
        })
    }
}
