//! Takes credentials out of what is recorded or reported.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

use super::{Head, Record};

const MASK: &str = "[redacted]";

/// Whether a header, member, variable or flag of this name holds a credential.
pub(crate) fn is_secret(name: &str) -> bool {
    let letters = name.chars().filter(char::is_ascii_alphanumeric);
    let name: String = letters.map(|c| c.to_ascii_lowercase()).collect();
    let endings = "token secret password passwd passphrase apikey accesskey secretkey privatekey \
        subscriptionkey authorization cookie credential credentials assertion codeverifier dpop";
    let harmless = ["progresstoken", "pagetoken", "resulttoken", "donetoken"];
    endings.split(' ').any(|ending| name.ends_with(ending))
        && !harmless.iter().any(|ending| name.ends_with(ending))
}

/// Whether the next argument of a command line is a credential.
pub(crate) fn is_secret_flag(argument: &str) -> bool {
    argument.starts_with('-') && !argument.contains('=') && is_secret(argument)
}

/// Masks `Bearer …`, the password of a URL, and `name=value` or `"name":"value"` with a secret name.
pub(crate) fn text(text: &str) -> String {
    const PLACES: [&str; 3] = [
        r"((?i-u:authorization: *)?(?-u:\b)(?:Bearer|Basic|DPoP) +)([A-Za-z0-9._~+/-]{6,}=*)",
        r#"(://[^/ \n:@"]*:)[^/ \n@"]+@"#,
        r#"(?i-u)([a-z0-9_.-]*(?:token|secret|password|key|credentials?)(?:=|" *: *"))(?u:[^\s&",;\\]+)"#,
    ];
    static PATTERNS: LazyLock<[Regex; 3]> =
        LazyLock::new(|| PLACES.map(|place| Regex::new(place).expect("the pattern is valid")));
    let [scheme, password, pair] = &*PATTERNS;
    let mask = |found: &Captures| {
        // Prose has short words after these, and a challenge has parameters.
        let is_word = found[2].len() < 20
            && found[2]
                .bytes()
                .skip(1)
                .all(|c| c.is_ascii_lowercase() || b"_.=".contains(&c));
        if is_word && !found[1].contains(':') {
            found[0].to_owned()
        } else {
            format!("{}{MASK}", &found[1])
        }
    };
    let text = scheme.replace_all(text, mask);
    let text = password.replace_all(&text, format!("${{1}}{MASK}@"));
    let mask = |found: &Captures| {
        if is_secret(&found[1]) {
            format!("{}{MASK}", &found[1])
        } else {
            found[0].to_owned()
        }
    };
    pair.replace_all(&text, mask).into_owned()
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

/// Returns whether anything was masked. `all` is set inside `env` and `headers`.
fn json(value: &mut Value, all: bool) -> bool {
    match value {
        Value::String(string) => {
            let masked = if all { MASK.to_owned() } else { text(string) };
            std::mem::replace(string, masked) != *string
        }
        Value::Array(items) => {
            let mut follows_flag = false;
            items.iter_mut().fold(false, |any, item| {
                let is_flag = item.as_str().is_some_and(is_secret_flag);
                json(item, std::mem::replace(&mut follows_flag, is_flag) || all) | any
            })
        }
        Value::Object(members) => {
            let is_pair = members.contains_key("value");
            members.iter_mut().fold(false, |any, (key, member)| {
                // A schema names secrets without holding any.
                let is_schema = key.ends_with("Schema") || key == "securitySchemes";
                let hide = all || key == "env" || key == "headers" || is_secret(key);
                (!is_schema && json(member, hide && !(is_pair && key == "name"))) | any
            })
        }
        _ => false,
    }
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
            _ => text(value),
        };
    }
    head
}

/// A message without credentials keeps its exact text.
fn record(record: &Record) -> Record {
    let is_form = |head: &Arc<Head>| head.media_type() == "application/x-www-form-urlencoded";
    let text = match record.text.parse::<Value>() {
        Ok(mut message) => match json(&mut message, false) {
            true => message.to_string(),
            false => record.text.clone(),
        },
        Err(_) if record.head.as_ref().is_some_and(is_form) => pairs(&record.text),
        Err(_) => text(&record.text),
    };
    Record {
        text,
        head: record.head.as_deref().map(head).map(Arc::new),
        ..record.clone()
    }
}

/// The credentials that a run was given, masked wherever a peer repeats them.
#[derive(Clone, Default)]
pub(crate) struct Known(Vec<String>);

impl Known {
    pub(crate) fn learn(&mut self, value: &str) {
        let token = value.rsplit(' ').next().unwrap_or_default();
        if token.len() >= 6 && self.0.len() < 256 && !self.0.iter().any(|known| known == token) {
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

    /// A record without these credentials, or any that can be told by its name.
    pub(crate) fn record(&self, original: &Record) -> Record {
        let mut record = record(original);
        record.text = self.mask(&record.text);
        if let Some(head) = record.head.as_mut().map(Arc::make_mut) {
            let values = head.headers.iter_mut().map(|(_, value)| value);
            values
                .chain([&mut head.url])
                .for_each(|value| *value = self.mask(value));
        }
        record
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        let secrets = self.0.iter();
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }
}
