//! Applies a server's edits to one text.

use gen_lsp_types as lsp;

use crate::text::{Encoding, Text};

/// The content after `edits`, or why they cannot be applied. Bytes outside
/// their ranges stay, and new lines end as those around them do.
pub(super) fn splice(
    text: &Text,
    edits: &[lsp::TextEdit],
    encoding: Encoding,
) -> Result<String, &'static str> {
    if text.is_lossy() {
        return Err("is not UTF-8");
    }
    let offset = |position| {
        text.exact_offset(position, encoding)
            .map_err(|_| "would be cut inside a character")
    };
    let mut spans = Vec::new();
    for edit in edits {
        // Line ends may be overshot to mean "to the end"; a start beyond the file means other text.
        if edit.range.start.line as usize > text.line_count() {
            return Err("is shorter than the server thinks");
        }
        spans.push((
            offset(edit.range.start)?,
            offset(edit.range.end)?,
            &edit.new_text,
        ));
    }
    // Stable, as insertions at one place keep their order.
    spans.sort_by_key(|&(start, end, _)| (start, end));
    spans.dedup_by(|a, b| a == b && a.0 < a.1);

    let body = text.body();
    let mut result = text.content()[..text.content().len() - body.len()].to_owned();
    let mut done = 0;
    for (start, end, new_text) in spans {
        if start < done || end < start {
            return Err("has edits that overlap");
        }
        result += &body[done..start];
        for (index, line) in new_text
            .replace("\r\n", "\n")
            .split(['\n', '\r'])
            .enumerate()
        {
            if index > 0 {
                // The nth new line end takes the place of the nth old one.
                let old = text
                    .line(text.line_of(start) + index - 1)
                    .map_or(end, |line| line.start.min(end));
                result += text.line_end_at(old);
            }
            result += line;
        }
        done = end;
    }
    Ok(result + &body[done..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::text::tests::{any_encoding, any_text, seeded, stops};

    fn edit([line, character, end_line, end]: [u32; 4], new_text: &str) -> lsp::TextEdit {
        let (start, end) = (
            lsp::Position { line, character },
            lsp::Position {
                line: end_line,
                character: end,
            },
        );
        lsp::TextEdit {
            range: lsp::Range { start, end },
            new_text: new_text.into(),
        }
    }

    fn spliced(content: &str, edits: &[lsp::TextEdit]) -> Result<String, &'static str> {
        splice(&Text::new(content.into()), edits, Encoding::Utf16)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_the_edited_bytes_change(
            content in any_text(),
            encoding in any_encoding(),
            cuts in prop::collection::vec(any::<Index>(), 0..8),
            new_text in "[^\r\n]{0,4}",
        ) {
            let text = Text::new(content.clone());
            let stops = stops(text.body(), encoding);
            let mut cuts: Vec<_> = cuts.iter().map(|cut| *cut.get(&stops)).collect();
            cuts.sort_by_key(|cut| cut.0);
            cuts.dedup();
            let mark = content.len() - text.body().len();
            let (mut expected, mut edits) = (content, Vec::new());
            for pair in cuts.chunks_exact(2).rev() {
                expected.replace_range(mark + pair[0].0..mark + pair[1].0, &new_text);
                let range = lsp::Range { start: pair[0].1, end: pair[1].1 };
                edits.push(lsp::TextEdit { range, new_text: new_text.clone() });
            }
            prop_assert_eq!(splice(&text, &edits, encoding), Ok(expected));
        }

        #[test]
        fn replacing_a_file_with_what_the_server_saw_changes_nothing(content in any_text()) {
            let sent = Text::new(content.clone()).for_server().into_owned();
            prop_assert_eq!(spliced(&content, &[edit([0, 0, u32::MAX, 0], &sent)]), Ok(content));
        }
    }

    #[test]
    fn new_lines_end_as_the_files_do() {
        assert_eq!(
            spliced("a\r\nb", &[edit([1, 1, 1, 1], "\nc\n")]).unwrap(),
            "a\r\nb\r\nc\r\n"
        );
    }

    #[test]
    fn insertions_keep_their_order() {
        let edits = [
            edit([0, 0, 0, 1], "z"),
            edit([0, 0, 0, 0], "x"),
            edit([0, 0, 0, 0], "y"),
        ];
        assert_eq!(spliced("ab", &edits).unwrap(), "xyzb");
    }

    #[test]
    fn unfaithful_edits_are_refused() {
        assert!(spliced("😀", &[edit([0, 1, 0, 2], "")]).is_err());
        assert!(spliced("abc", &[edit([0, 0, 0, 2], ""), edit([0, 1, 0, 3], "")]).is_err());
        assert!(spliced("abc", &[edit([0, 2, 0, 1], "")]).is_err());
        assert!(spliced("abc", &[edit([7, 0, 7, 1], "x")]).is_err());
    }
}
