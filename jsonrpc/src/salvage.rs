//! Finds the id of a frame that cannot be parsed, so that its error reaches
//! the one call that it concerns.

use crate::Id;
use crate::json::{Reader, string_end};

/// What could be read of a broken or oversized frame.
#[derive(Default)]
pub(crate) struct Salvaged {
    pub(crate) id: Option<Id>,
    pub(crate) is_response: bool,
}

impl Salvaged {
    /// Looks at the outermost members, as far as quotes and brackets allow.
    pub(crate) fn scan(frame: &[u8]) -> Self {
        let frame = frame.trim_ascii_start();
        let mut found = Self::default();
        let (mut depth, mut at, mut has_method) = (0_usize, 0, false);
        while frame.starts_with(b"{") && at < frame.len() {
            match frame[at] {
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => break,
                b'}' | b']' => depth -= 1,
                b'"' => {
                    let Some(end) = string_end(frame, at) else {
                        break;
                    };
                    let value = frame[end + 1..].trim_ascii_start().strip_prefix(b":");
                    match (depth, &frame[at + 1..end], value) {
                        (1, b"id", Some(value)) if found.id.is_none() => found.id = read_id(value),
                        (1, b"method", Some(_)) => has_method = true,
                        (1, b"result" | b"error", Some(_)) => found.is_response = true,
                        _ => {}
                    }
                    at = end;
                }
                _ => {}
            }
            at += 1;
        }
        found.is_response &= !has_method;
        found
    }

    /// Looks for the id among the last members of a frame whose middle is gone.
    pub(crate) fn scan_tail(&mut self, tail: &[u8]) {
        // Only after a comma of the outermost object does the rest close exactly one brace.
        self.id = memchr::memchr_iter(b',', tail).find_map(|comma| {
            let object = format!("{{{}", str::from_utf8(&tail[comma + 1..]).ok()?);
            crate::json::decode::<serde::de::IgnoredAny>(&object).ok()?;
            Self::scan(object.as_bytes()).id
        });
    }
}

fn read_id(value: &[u8]) -> Option<Id> {
    const LONGEST: usize = 1024;
    let text = value[..value.len().min(LONGEST)]
        .utf8_chunks()
        .next()?
        .valid();
    let mut reader = Reader::new(text);
    let json = reader.raw().ok()?;
    // A number that the frame cuts short may have had more digits.
    (json.starts_with('"') || !reader.rest().is_empty()).then(|| Id::from_json(json))?
}
