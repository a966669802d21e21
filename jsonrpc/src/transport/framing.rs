//! Where one message ends and the next begins in a stream of bytes.

use std::ops::Range;

use crate::salvage::Salvaged;

/// How messages are told apart in a stream of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framing {
    /// One message on each line, as in MCP and ACP.
    #[default]
    Lines,
    /// A `Content-Length` header before each message, as in LSP.
    ContentLength,
}

impl Framing {
    /// Frames the message that `bytes` holds from `start` on.
    pub(crate) fn enclose(self, bytes: &mut Vec<u8>, start: usize) {
        match self {
            Self::Lines => bytes.push(b'\n'),
            Self::ContentLength => {
                let header = format!("Content-Length: {}\r\n\r\n", bytes.len() - start);
                bytes.splice(start..start, header.into_bytes());
            }
        }
    }
}

pub(super) enum Piece {
    Message(Range<usize>),
    TooLarge(Salvaged),
    /// A line among the headers that is not one.
    BadHeader,
}

const SMALLEST_BUFFER: usize = 4 * 1024;
const LARGEST_READ: usize = 256 * 1024;
const LARGEST_IDLE_BUFFER: usize = 4 * 1024 * 1024;
/// What is kept of the end of an overlong line, where its id may be.
const TAIL: usize = 512;
const LONGEST_HEADER: usize = 8 * 1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Cuts a stream into frames, and never holds much more than the longest one allowed.
pub(super) struct Splitter {
    framing: Framing,
    limit: usize,
    buffer: Vec<u8>,
    /// The bytes that have not been given out.
    unread: Range<usize>,
    /// How many of them are known to hold no line end.
    scanned: usize,
    /// It grows while reads come back full.
    read_size: usize,
    state: State,
}

enum State {
    /// At a message's line, or at a header after which the length may be known.
    Line(Option<usize>),
    /// Inside an overlong line. It holds what has not been reported yet.
    Overlong(Option<Salvaged>),
    Body(usize),
    /// Inside an oversized body that has been reported.
    Skip(usize),
}

impl Splitter {
    pub(super) fn new(framing: Framing, limit: usize) -> Self {
        let (buffer, state) = (Vec::new(), State::Line(None));
        Self {
            framing,
            limit,
            buffer,
            unread: 0..0,
            scanned: 0,
            read_size: SMALLEST_BUFFER,
            state,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    pub(super) fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.buffer[range]
    }

    /// Room to read into.
    pub(super) fn space(&mut self) -> &mut [u8] {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            if self.buffer.len() > LARGEST_IDLE_BUFFER && self.unread.len() < LARGEST_READ {
                self.buffer.truncate(self.unread.end);
                self.buffer.shrink_to_fit();
            }
        }
        let end = self.unread.end + self.read_size;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        &mut self.buffer[self.unread.end..end]
    }

    pub(super) fn filled(&mut self, count: usize) {
        self.unread.end += count;
        if count == self.read_size {
            self.read_size = LARGEST_READ.min(count * 4);
        }
    }

    /// The stream has ended: a last line needs no line end.
    pub(super) fn finish(&mut self) {
        if self.framing == Framing::Lines {
            self.space()[0] = b'\n';
            self.unread.end += 1;
        }
    }

    pub(super) fn next(&mut self) -> Option<Piece> {
        loop {
            let piece = match self.state {
                State::Line(_) | State::Overlong(_) => match self.line() {
                    Some(line) => self.end_of_line(line),
                    None => return self.limit_open_line(),
                },
                State::Body(length) if length > self.limit => {
                    let head = self
                        .buffer
                        .get(self.unread.clone())?
                        .get(..length.min(TAIL))?;
                    let salvaged = Salvaged::scan(head);
                    self.state = State::Skip(length);
                    Some(Piece::TooLarge(salvaged))
                }
                State::Body(length) if self.unread.len() >= length => {
                    self.state = State::Line(None);
                    Some(Piece::Message(self.take(length)))
                }
                State::Skip(length) if !self.unread.is_empty() => {
                    let left = length - self.take(length.min(self.unread.len())).len();
                    self.state = if left == 0 {
                        State::Line(None)
                    } else {
                        State::Skip(left)
                    };
                    None
                }
                State::Body(_) | State::Skip(_) => return None,
            };
            if piece.is_some() {
                return piece;
            }
        }
    }

    fn take(&mut self, count: usize) -> Range<usize> {
        self.scanned = 0;
        self.unread.start += count;
        self.unread.start - count..self.unread.start
    }

    /// The next whole line, without its line end.
    fn line(&mut self) -> Option<Range<usize>> {
        let unscanned = &self.buffer[self.unread.start + self.scanned..self.unread.end];
        let Some(found) = memchr::memchr(b'\n', unscanned) else {
            self.scanned = self.unread.len();
            return None;
        };
        let line = self.take(self.scanned + found + 1);
        let is_crlf = self.buffer[line.clone()].ends_with(b"\r\n");
        Some(line.start..line.end - 1 - usize::from(is_crlf))
    }

    fn end_of_line(&mut self, line: Range<usize>) -> Option<Piece> {
        let bytes = &self.buffer[line.clone()];
        let is_blank = bytes
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(bytes)
            .trim_ascii()
            .is_empty();
        match (
            std::mem::replace(&mut self.state, State::Line(None)),
            self.framing,
        ) {
            (State::Overlong(Some(mut salvaged)), _) => {
                salvaged.scan_tail(&bytes[bytes.len().saturating_sub(TAIL)..]);
                Some(Piece::TooLarge(salvaged))
            }
            (State::Overlong(None), Framing::Lines) => None,
            (_, Framing::Lines) if is_blank => None,
            (_, Framing::Lines) if bytes.len() > self.limit => {
                Some(Piece::TooLarge(Salvaged::scan(bytes)))
            }
            (_, Framing::Lines) => Some(Piece::Message(line)),
            (State::Line(Some(length)), _) if is_blank => {
                self.state = State::Body(length);
                None
            }
            (State::Line(known), _) => {
                let (length, is_sound) = read_header(bytes);
                self.state = State::Line(length.or(known));
                (!is_sound && !is_blank).then_some(Piece::BadHeader)
            }
            (_, _) => {
                self.state = State::Line(read_header(bytes).0);
                None
            }
        }
    }

    /// Lets go of a line that is already too long, except for its tail.
    fn limit_open_line(&mut self) -> Option<Piece> {
        let longest = match self.framing {
            Framing::Lines => self.limit.saturating_add("\r".len()),
            Framing::ContentLength => LONGEST_HEADER,
        };
        let mut piece = None;
        if matches!(self.state, State::Line(_)) {
            if self.unread.len() <= longest {
                return None;
            }
            let salvaged = Salvaged::scan(&self.buffer[self.unread.clone()]);
            (self.state, piece) = match self.framing {
                Framing::ContentLength => (State::Overlong(None), Some(Piece::BadHeader)),
                _ if salvaged.id.is_some() => {
                    (State::Overlong(None), Some(Piece::TooLarge(salvaged)))
                }
                _ => (State::Overlong(Some(salvaged)), None),
            };
        }
        self.take(self.unread.len().saturating_sub(TAIL));
        self.scanned = self.unread.len();
        piece
    }
}

/// The length that a header line gives, and whether the line is sound. The
/// length is also found behind stray output, so the next message is not lost.
fn read_header(line: &[u8]) -> (Option<usize>, bool) {
    const NAME: &str = "content-length:";
    let line = String::from_utf8_lossy(line).to_ascii_lowercase();
    let line = line.trim_start_matches('\u{feff}');
    if let Some((before, value)) = line.rsplit_once(NAME) {
        let length = value.trim().parse().ok();
        return (length, before.is_empty() && length.is_some());
    }
    let is_name = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    (
        None,
        line.split_once(':').is_some_and(|(name, _)| is_name(name)),
    )
}
