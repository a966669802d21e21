//! Lines of JSON over a child's standard streams.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::{ChildStdin, ChildStdout};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memchr::memmem::Finder;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::link::{Link, Requests, Traffic, lines};
use crate::process::PATIENCE;

pub struct Pipe {
    /// How many requests an exchange keeps in flight.
    pub window: usize,
    input: ChildStdin,
    output: LineReader<ChildStdout>,
}

impl Pipe {
    pub fn new(input: ChildStdin, output: ChildStdout) -> Result<Self> {
        fcntl(&input, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self {
            window: 1,
            input,
            output: LineReader::new(output),
        })
    }

    /// Writes without reading, until all is written or the child has taken nothing
    /// for `patience`. Returns what is left.
    pub fn offer<'a>(&mut self, mut unsent: &'a [u8], patience: Duration) -> Result<&'a [u8]> {
        loop {
            self.write_some(&mut unsent)?;
            let room = PollFd::new(self.input.as_fd(), PollFlags::POLLOUT);
            if unsent.is_empty() || poll(&mut [room], PollTimeout::try_from(patience)?)? == 0 {
                return Ok(unsent);
            }
        }
    }

    /// Writes all of `bytes` without reading.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let unsent = self.offer(bytes, PATIENCE)?;
        ensure!(unsent.is_empty(), "the server stopped reading");
        Ok(())
    }

    /// Writes from `unsent` until there is something to read, and returns the lines
    /// that one read completes.
    pub fn step(&mut self, unsent: &mut &[u8]) -> Result<impl Iterator<Item = &[u8]> + use<'_>> {
        loop {
            self.write_some(unsent)?;
            let mut events = [
                PollFd::new(self.output.source.as_fd(), PollFlags::POLLIN),
                PollFd::new(self.input.as_fd(), PollFlags::POLLOUT),
            ];
            let watched = if unsent.is_empty() { 1 } else { 2 };
            let ready = poll(&mut events[..watched], PollTimeout::try_from(PATIENCE)?)?;
            ensure!(ready > 0, "no reply within {PATIENCE:?}");
            if events[0].any() == Some(true) {
                let read = self.output.read()?;
                return read.map(lines).context("the server closed its output");
            }
        }
    }

    fn write_some(&mut self, unsent: &mut &[u8]) -> Result<()> {
        if !unsent.is_empty() {
            match self.input.write(unsent) {
                Ok(written) => *unsent = &unsent[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error).context("the server closed its input"),
            }
        }
        Ok(())
    }
}

impl Link for Pipe {
    fn frame(&self, _headers: &str, body: &[u8], wire: &mut Vec<u8>) {
        wire.extend_from_slice(body);
        wire.push(b'\n');
    }

    fn exchange(&mut self, requests: &Requests) -> Result<Traffic> {
        let mut traffic = Traffic::default();
        let mut written = 0;
        while traffic.replies.len() < requests.count() {
            let released = requests.count().min(traffic.replies.len() + self.window);
            traffic.sent.resize(released, Instant::now());
            let end = requests.offsets[released];
            let mut unsent = &requests.wire[written..end];
            let lines = self.step(&mut unsent)?;
            let now = Instant::now();
            written = end - unsent.len();
            for line in lines {
                traffic.push_message(line);
                if is_response(line) {
                    traffic.end_reply(now, None);
                }
            }
        }
        Ok(traffic)
    }

    fn notify(&mut self, headers: &str, body: &[u8]) -> Result<()> {
        let mut wire = Vec::new();
        self.frame(headers, body, &mut wire);
        self.send(&wire)
    }
}

/// Tells a response from a notification without parsing it.
pub fn is_response(line: &[u8]) -> bool {
    // These bytes cannot occur inside a JSON string, where the quotes are escaped.
    static METHOD: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""method":"#));
    METHOD.find(line).is_none()
}

/// Hands out all the lines of a read at once, so that they can be answered in one write.
pub struct LineReader<R> {
    source: R,
    buffer: Vec<u8>,
    taken: usize,
    filled: usize,
}

impl<R: Read> LineReader<R> {
    const READ_SIZE: usize = 64 << 10;

    pub fn new(source: R) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            taken: 0,
            filled: 0,
        }
    }

    /// Reads once. Returns the lines now complete, or `None` at the end of input.
    pub fn read(&mut self) -> Result<Option<&[u8]>> {
        if self.taken > 0 {
            self.buffer.copy_within(self.taken..self.filled, 0);
        }
        let start = self.filled - self.taken;
        if self.buffer.len() < start + Self::READ_SIZE {
            self.buffer.resize(start + Self::READ_SIZE, 0);
        }
        self.filled = start + self.source.read(&mut self.buffer[start..])?;
        let last = memchr::memrchr(b'\n', &self.buffer[start..self.filled]);
        self.taken = last.map_or(0, |last| start + last + 1);
        Ok((self.filled > start).then(|| &self.buffer[..self.taken]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_survive_any_split() {
        let input = b"one\ntwo\nthree\n";
        for split in 1..input.len() {
            let mut reader = LineReader::new(input[..split].chain(&input[split..]));
            let mut seen = Vec::new();
            while let Some(read) = reader.read().unwrap() {
                seen.extend(lines(read).map(<[u8]>::to_vec));
            }
            assert_eq!(seen, [&b"one"[..], b"two", b"three"]);
        }
    }
}
