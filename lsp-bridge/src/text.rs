//! A file's text, and conversion between byte offsets and LSP positions.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use gen_lsp_types as lsp;

/// Larger files are refused: they would not fit a message once escaped.
const MAX_FILE: u64 = 8 << 20;
const MAX_CONTROLS: usize = 2 << 20;
const BOM: &str = "\u{feff}";

/// The unit in which a language server counts columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// Bytes.
    Utf8,
    /// UTF-16 code units, the protocol's default.
    Utf16,
    /// Unicode scalar values.
    Utf32,
}

impl Encoding {
    fn width(self, character: char) -> usize {
        match self {
            Self::Utf8 => character.len_utf8(),
            Self::Utf16 => character.len_utf16(),
            Self::Utf32 => 1,
        }
    }
}

/// A file's content. Offsets count bytes from after the byte-order mark.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Text {
    content: String,
    /// The file is not UTF-8, so `content` cannot be written back.
    lossy: bool,
    line_starts: Vec<usize>,
    marks: Vec<Mark>,
}

/// A known column in a long line. Without these, each symbol of a minified file would cost
/// a walk from the file's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Mark {
    offset: usize,
    /// In each [`Encoding`].
    columns: [usize; 3],
}

impl Mark {
    const STRIDE: usize = 1024;

    fn along(body: &str, line: Range<usize>) -> impl Iterator<Item = Self> {
        let (mut columns, mut last) = ([0; 3], 0);
        body[line.clone()]
            .char_indices()
            .filter_map(move |(at, character)| {
                let offset = line.start + at;
                let mark = (at - last >= Self::STRIDE).then_some(Self { offset, columns });
                last = mark.map_or(last, |_| at);
                for encoding in [Encoding::Utf8, Encoding::Utf16, Encoding::Utf32] {
                    columns[encoding as usize] += encoding.width(character);
                }
                mark
            })
    }
}

impl Text {
    pub(crate) fn new(content: String) -> Self {
        let body = content.strip_prefix(BOM).unwrap_or(&content).as_bytes();
        let ends = memchr::memchr2_iter(b'\n', b'\r', body)
            .filter(|&at| !body[at..].starts_with(b"\r\n"))
            .map(|at| at + 1);
        let line_starts = [0].into_iter().chain(ends).collect();
        let mut text = Self {
            content,
            lossy: false,
            line_starts,
            marks: Vec::new(),
        };
        let lines = (0..text.line_count()).filter_map(|line| text.line(line));
        let long = lines.filter(|line| line.len() > Mark::STRIDE);
        text.marks = long
            .flat_map(|line| Mark::along(text.body(), line))
            .collect();
        text
    }

    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        read(path).map(Self::decode)
    }

    /// The file's text, or `None` if that is still this one.
    pub(crate) fn reread(&self, path: &Path) -> io::Result<Option<Self>> {
        let bytes = read(path)?;
        let is_same = !self.lossy && bytes == self.content.as_bytes();
        Ok((!is_same)
            .then(|| Self::decode(bytes))
            .filter(|now| now != self))
    }

    fn decode(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(content) => Self::new(content),
            Err(error) => Self {
                lossy: true,
                ..Self::new(String::from_utf8_lossy(error.as_bytes()).into_owned())
            },
        }
    }

    /// Everything in the file, the byte-order mark included.
    pub(crate) fn content(&self) -> &str {
        &self.content
    }

    pub(crate) fn body(&self) -> &str {
        self.content.strip_prefix(BOM).unwrap_or(&self.content)
    }

    pub(crate) fn is_lossy(&self) -> bool {
        self.lossy
    }

    /// What a server is sent. Servers disagree on whether a lone CR ends a
    /// line, so it becomes LF, which moves no offset.
    pub(crate) fn for_server(&self) -> Cow<'_, str> {
        let mut text = Cow::Borrowed(self.body());
        for &start in &self.line_starts[1..] {
            if text.as_bytes()[start - 1] == b'\r' {
                text.to_mut().replace_range(start - 1..start, "\n");
            }
        }
        text
    }

    /// Whether a server that reads the file itself may count differently from us.
    pub(crate) fn is_irregular(&self) -> bool {
        self.lossy || self.for_server() != self.content
    }

    pub(crate) fn line_count(&self) -> usize {
        self.line_starts.len()
    }

    /// The span of a line, counted from zero, without its line end.
    pub(crate) fn line(&self, line: usize) -> Option<Range<usize>> {
        let start = *self.line_starts.get(line)?;
        let end = self
            .line_starts
            .get(line + 1)
            .map_or(self.body().len(), |&next| next);
        Some(start..start + self.body()[start..end].trim_end_matches(['\r', '\n']).len())
    }

    pub(crate) fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) - 1
    }

    /// The span of the line that holds `offset`.
    pub(crate) fn line_at(&self, offset: usize) -> Range<usize> {
        self.line(self.line_of(offset)).unwrap_or_default()
    }

    /// The line end in use at `offset`.
    pub(crate) fn line_end_at(&self, offset: usize) -> &str {
        let Some(last_ended) = self.line_count().checked_sub(2) else {
            return "\n";
        };
        let line = self.line_of(offset).min(last_ended);
        &self.body()[self.line(line).unwrap_or_default().end..self.line_starts[line + 1]]
    }

    pub(crate) fn position(&self, offset: usize, encoding: Encoding) -> lsp::Position {
        let line = self.line_at(offset);
        let end = self.body().floor_char_boundary(offset.min(line.end));
        let mark = self.last_mark(&line, |mark| mark.offset <= end);
        let widths = self.body()[mark.offset..end]
            .chars()
            .map(|c| encoding.width(c));
        let character = mark.columns[encoding as usize] + widths.sum::<usize>();
        lsp::Position {
            line: self.line_of(offset) as u32,
            character: character as u32,
        }
    }

    /// The offset of a position, or of the character that it falls inside.
    pub(crate) fn offset(&self, position: lsp::Position, encoding: Encoding) -> usize {
        self.exact_offset(position, encoding)
            .unwrap_or_else(|start| start)
    }

    /// The offset of a position, which is clamped to the end of its line or of
    /// the file. Inside a character, the error holds that character's offset.
    pub(crate) fn exact_offset(
        &self,
        position: lsp::Position,
        encoding: Encoding,
    ) -> Result<usize, usize> {
        let Some(line) = self.line(position.line as usize) else {
            return Ok(self.body().len());
        };
        let column = position.character as usize;
        let mark = self.last_mark(&line, |mark| mark.columns[encoding as usize] <= column);
        let mut left = column - mark.columns[encoding as usize];
        for (at, character) in self.body()[mark.offset..line.end].char_indices() {
            if left == 0 {
                return Ok(mark.offset + at);
            }
            left = left
                .checked_sub(encoding.width(character))
                .ok_or(mark.offset + at)?;
        }
        Ok(line.end)
    }

    /// The last mark of a line that is `passed`, or else the line's start.
    fn last_mark(&self, line: &Range<usize>, passed: impl Fn(&Mark) -> bool) -> Mark {
        let is_behind = |it: &Mark| it.offset < line.start || it.offset < line.end && passed(it);
        let behind = &self.marks[..self.marks.partition_point(is_behind)];
        let own = behind.last().filter(|mark| mark.offset >= line.start);
        own.copied().unwrap_or(Mark {
            offset: line.start,
            columns: [0; 3],
        })
    }

    pub(crate) fn span(&self, range: lsp::Range, encoding: Encoding) -> Range<usize> {
        let start = self.offset(range.start, encoding);
        start..self.offset(range.end, encoding).max(start)
    }

    /// Where `word` stands in `span`, other than as part of a longer identifier.
    pub(crate) fn occurrences<'a>(
        &'a self,
        word: &'a str,
        span: Range<usize>,
    ) -> impl Iterator<Item = usize> + 'a {
        let body = self.body();
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        body[span.clone()]
            .match_indices(word)
            .map(move |(at, _)| span.start + at)
            .filter(move |&at| {
                !body[..at].ends_with(is_word) && !body[at + word.len()..].starts_with(is_word)
            })
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    // Opening a named pipe would wait for a writer.
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let too_large = || io::Error::other("larger than the limit of 8 MiB");
    if metadata.len() > MAX_FILE {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    let mut file = std::fs::File::open(path)?.take(MAX_FILE + 1);
    if file.read_to_end(&mut bytes)? as u64 > MAX_FILE {
        return Err(too_large());
    }
    // JSON spells these with six bytes, and every other with at most three.
    let is_control = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if bytes.len() > MAX_CONTROLS && bytes.iter().filter(is_control).count() > MAX_CONTROLS {
        return Err(io::Error::other("not text"));
    }
    Ok(bytes)
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub(crate) fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            ..Default::default()
        }
    }

    pub(crate) fn any_text() -> impl Strategy<Value = String> {
        let awkward = select(vec![
            '\n', '\r', 'a', 'é', '漢', '😀', '\u{feff}', '\u{2028}',
        ]);
        let characters =
            prop::collection::vec(prop_oneof![4 => awkward, 1 => any::<char>()], 0..40);
        characters.prop_map(String::from_iter)
    }

    pub(crate) fn any_encoding() -> impl Strategy<Value = Encoding> {
        select(vec![Encoding::Utf8, Encoding::Utf16, Encoding::Utf32])
    }

    /// Every offset that a position can name, with that position, found by walking the text.
    pub(crate) fn stops(body: &str, encoding: Encoding) -> Vec<(usize, lsp::Position)> {
        let (mut stops, mut line, mut start) = (Vec::new(), 0, 0);
        for (at, c) in body.char_indices().chain([(body.len(), ' ')]) {
            if c == '\n' && body[..at].ends_with('\r') {
                start = at + 1;
                continue;
            }
            let character = match encoding {
                Encoding::Utf8 => at - start,
                Encoding::Utf16 => body[start..at].encode_utf16().count(),
                Encoding::Utf32 => body[start..at].chars().count(),
            } as u32;
            stops.push((at, lsp::Position { line, character }));
            if matches!(c, '\n' | '\r') {
                (line, start) = (line + 1, at + 1);
            }
        }
        stops
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn offsets_and_positions_agree(content in any_text(), encoding in any_encoding()) {
            let text = Text::new(content);
            let stops = stops(text.body(), encoding);
            for &(offset, position) in &stops {
                prop_assert_eq!(text.position(offset, encoding), position);
                prop_assert_eq!(text.exact_offset(position, encoding), Ok(offset));
            }
        }

        #[test]
        fn any_position_lands_on_a_boundary(content in any_text(), encoding in any_encoding(), line in 0..12u32, character in 0..30u32) {
            let text = Text::new(content);
            let offset = text.offset(lsp::Position { line, character }, encoding);
            prop_assert!(stops(text.body(), encoding).iter().any(|stop| stop.0 == offset));
        }

        #[test]
        fn a_server_that_knows_only_lf_sees_the_same_lines(content in any_text()) {
            let text = Text::new(content);
            let sent = text.for_server();
            let starts: Vec<_> = sent.match_indices('\n').map(|(at, _)| at + 1).collect();
            prop_assert_eq!(&starts[..], &text.line_starts[1..]);
        }
    }

    #[test]
    fn long_lines_are_entered_at_a_mark() {
        let line = "aé漢😀".repeat(330);
        let text = Text::new(format!("\u{feff}{line}\r\nshort\n{line}"));
        assert_eq!(text.marks.len(), 6);
        for encoding in [Encoding::Utf8, Encoding::Utf16, Encoding::Utf32] {
            for (offset, position) in stops(text.body(), encoding) {
                assert_eq!(text.position(offset, encoding), position);
                assert_eq!(text.exact_offset(position, encoding), Ok(offset));
            }
        }
    }

    #[test]
    fn occurrences_are_whole_identifiers() {
        let text = Text::new("añ a a_b (a)".into());
        assert_eq!(text.occurrences("a", 0..13).collect::<Vec<_>>(), [4, 11]);
    }
}
