//! What pipes and HTTP have in common: sending requests and keeping the replies.
//!
//! Requests are encoded before the clock starts and replies are checked after it
//! stops, so that the driver keeps ahead of the server.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;

pub trait Link {
    /// Wraps a JSON message for the wire. `headers` are whole HTTP header lines.
    fn frame(&self, headers: &str, body: &[u8], wire: &mut Vec<u8>);

    /// Sends every request, keeping as many in flight as the link allows.
    fn exchange(&mut self, requests: &Requests) -> Result<Traffic>;

    /// Sends a message that has no response.
    fn notify(&mut self, headers: &str, body: &[u8]) -> Result<()>;
}

/// Framed requests, end to end.
pub struct Requests {
    pub wire: Vec<u8>,
    /// Where each request starts, and where the last one ends.
    pub offsets: Vec<usize>,
}

impl Requests {
    pub fn new<'a>(link: &dyn Link, requests: impl Iterator<Item = (&'a str, Vec<u8>)>) -> Self {
        let (mut wire, mut offsets) = (Vec::new(), vec![0]);
        for (headers, body) in requests {
            link.frame(headers, &body, &mut wire);
            offsets.push(wire.len());
        }
        Self { wire, offsets }
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.wire[self.offsets[index]..self.offsets[index + 1]]
    }
}

/// The record of one exchange.
#[derive(Default)]
pub struct Traffic {
    /// When each request was sent.
    pub sent: Vec<Instant>,
    /// The replies, in order of arrival.
    pub replies: Vec<Reply>,
    /// Every JSON message received, one to a line.
    pub log: Vec<u8>,
}

pub struct Reply {
    pub at: Instant,
    /// The `Mcp-Session-Id` header.
    pub session: Option<String>,
    lines: Range<usize>,
}

impl Traffic {
    pub fn push_message(&mut self, message: &[u8]) {
        self.log.extend_from_slice(message);
        self.log.push(b'\n');
    }

    /// Ends a reply, which takes the messages pushed since the one before.
    pub fn end_reply(&mut self, at: Instant, session: Option<String>) {
        let start = self.replies.last().map_or(0, |reply| reply.lines.end);
        let lines = start..self.log.len();
        self.replies.push(Reply { at, session, lines });
    }

    /// What was streamed ahead of a response, then the response.
    pub fn messages(&self, reply: &Reply) -> Vec<&[u8]> {
        lines(&self.log[reply.lines.clone()]).collect()
    }
}

/// The whole lines of `bytes`.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', bytes)
        .map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
}

/// The start of a message, for an error.
pub fn excerpt(message: &[u8]) -> String {
    let text = String::from_utf8_lossy(&message[..message.len().min(300)]);
    text.replace(char::is_control, " ")
}
