//! A language server's edits, applied to any text in any position encoding.
#![no_main]
#![allow(dead_code)]

#[path = "../../lsp-bridge/src/edit/splice.rs"]
mod splice;
#[path = "../../lsp-bridge/src/text.rs"]
mod text;

use gen_lsp_types::{Position, Range, TextEdit};
use text::{Encoding, Text};

libfuzzer_sys::fuzz_target!(|input: (Vec<([u8; 4], String)>, String)| {
    let (edits, content) = input;
    let position = |line: u8, character: u8| Position {
        line: line.into(),
        character: character.into(),
    };
    let edits = edits.into_iter().map(|([a, b, c, d], new_text)| {
        let (start, end) = (position(a, b), position(c, d));
        let range = Range { start, end };
        TextEdit { range, new_text }
    });
    let (edits, text): (Vec<_>, _) = (edits.collect(), Text::new(content.clone()));
    for encoding in [Encoding::Utf8, Encoding::Utf16, Encoding::Utf32] {
        assert_eq!(splice::splice(&text, &[], encoding).as_ref(), Ok(&content));
        let Ok(edited) = splice::splice(&text, &edits, encoding) else {
            continue;
        };
        let body = text.body();
        let spans = || edits.iter().map(|edit| text.span(edit.range, encoding));
        let start = spans().map(|span| span.start).min().unwrap_or_default();
        let end = spans().map(|span| span.end).max().unwrap_or_default();
        assert!(edited.starts_with(&content[..content.len() - body.len() + start]));
        assert!(edited.ends_with(&body[end..]));
    }
});
