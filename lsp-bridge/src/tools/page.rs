//! Cuts an answer into pages of bounded size.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::answer::{Location, State};
use crate::error::{Result, WorkspaceError};

/// About 4,000 tokens, well under what clients accept.
pub(super) const MAX_BYTES: usize = 12_000;
const MAX_ROWS: usize = 200;
const MAX_ROW_BYTES: usize = 2_000;

/// A summary, a state, and rows under headings.
pub(super) struct Report {
    summary: String,
    state: State,
    rows: Vec<Row>,
}

#[derive(Hash)]
pub(super) struct Row {
    heading: String,
    text: String,
}

impl Row {
    pub(super) fn plain(text: impl Into<String>) -> Self {
        Self::under("", text)
    }

    pub(super) fn under(heading: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            heading: heading.into(),
            text: text.into(),
        }
    }

    /// A row under its file's name, after its line number.
    pub(super) fn at(location: &Location, text: impl std::fmt::Display) -> Self {
        Self::under(
            location.file.display().to_string(),
            format!("{}: {text}", location.line),
        )
    }
}

impl Report {
    pub(super) fn new(
        summary: impl Into<String>,
        state: State,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        Self {
            summary: summary.into(),
            state,
            rows: rows.into_iter().collect(),
        }
    }

    /// The page at `cursor`. A cursor holds a hash of the rows, so one for a list that has since changed is refused.
    pub(super) fn page(&self, cursor: Option<&str>) -> Result<String> {
        let mut hasher = DefaultHasher::new();
        self.rows.hash(&mut hasher);
        let mark = format!("-{:06x}", hasher.finish() >> 40);
        let start = match cursor.filter(|cursor| !cursor.is_empty()) {
            None => 0,
            Some(cursor) => cursor.strip_suffix(&mark).and_then(|start| start.parse().ok()).filter(|&start| start < self.rows.len()).ok_or_else(|| {
                WorkspaceError::invalid("the cursor is not for these results, which may have changed; ask again without it")
            })?,
        };
        let (mut page, end) = self.render(start);
        if end < self.rows.len() {
            page += &format!(
                "\nRows {} to {end} of {}. For more, repeat with cursor \"{end}{mark}\".",
                start + 1,
                self.rows.len()
            );
        }
        Ok(page)
    }

    /// The first page, of something that cannot be asked for again.
    pub(super) fn once(&self) -> String {
        match self.render(0) {
            (page, end) if end < self.rows.len() => format!(
                "{page}\nThe first {end} of {} rows are shown.",
                self.rows.len()
            ),
            (page, _) => page,
        }
    }

    /// The text from row `start` on, and the row after its last.
    fn render(&self, start: usize) -> (String, usize) {
        let mut page = format!(
            "{}\nState: {}",
            cut(&self.summary, MAX_ROW_BYTES),
            cut(&self.state.to_string(), MAX_ROW_BYTES)
        );
        let (mut heading, mut end) = ("", start);
        for row in self.rows[start..].iter().take(MAX_ROWS) {
            let mut text = String::from("\n");
            if row.heading != heading {
                text += &format!("{}\n", cut(&row.heading, MAX_ROW_BYTES));
            }
            text += if row.heading.is_empty() { "" } else { "  " };
            text += &cut(&row.text, MAX_ROW_BYTES);
            if page.len() + text.len() > MAX_BYTES {
                break;
            }
            page += &text;
            (heading, end) = (&row.heading, end + 1);
        }
        (page, end)
    }
}

pub(super) fn cut(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    if kept.len() < text.len() {
        format!("{kept}… ({} more bytes)", text.len() - kept.len())
    } else {
        text.into()
    }
}

/// `1 file`, `2 files`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod limits {
    use super::*;

    fn is_one_page(rows: usize, bytes: usize) -> bool {
        let rows = (0..rows).map(|_| Row::plain("x".repeat(bytes)));
        let page = Report::new("", State::Complete, rows).page(None);
        !page.unwrap().contains("cursor")
    }

    #[test]
    fn rows_and_bytes_of_a_page() {
        assert!(is_one_page(200, 1) && !is_one_page(201, 1));
        assert!(is_one_page(119, 99) && !is_one_page(120, 99));
    }
}
