//! What carries a connection's messages.

mod framing;
mod io;
mod process;
mod stdio;
mod streams;

use std::borrow::BorrowMut;
use std::fmt;
use std::process::{Command, Stdio};

use futures_channel::mpsc;
use futures_util::stream::BoxStream;
use futures_util::{AsyncRead, AsyncWrite, Sink, SinkExt, Stream, StreamExt};

pub use framing::Framing;
pub(crate) use io::{Arrival, Input, Output};
pub use process::{Process, ProcessGuard};

use self::framing::Splitter;
use self::io::{ByteSink, ByteSource, Drain, FrameSink, Source};
use crate::link::{Form, Link};
use crate::{Error, Extensions, Frame, Id, Result};

/// One end of a connection, not yet in use.
#[must_use]
pub struct Transport(Kind);

enum Kind {
    Bytes(ByteSource, ByteSink, Framing, Option<ProcessGuard>),
    Frames(BoxStream<'static, Incoming>, FrameSink),
    Pair(mpsc::Receiver<Frame>, FrameSink),
}

/// What a [transport of frames](Transport::frames) delivers.
#[derive(Debug)]
#[non_exhaustive]
pub enum Incoming {
    /// A message, and what its handlers find in their context.
    Message(Vec<u8>, Extensions),
    /// This call cannot get its response, but the connection lives on.
    Failed(Id, Error),
    /// The connection is over.
    Lost(Error),
}

impl From<Vec<u8>> for Incoming {
    fn from(message: Vec<u8>) -> Self {
        Self::Message(message, Extensions::new())
    }
}

impl Transport {
    /// Any stream of bytes, with one message on each line.
    pub fn new(
        read: impl AsyncRead + Send + 'static,
        write: impl AsyncWrite + Send + 'static,
    ) -> Self {
        Self(Kind::Bytes(
            Box::pin(read),
            Box::pin(write),
            Framing::Lines,
            None,
        ))
    }

    /// The two halves of a tokio stream, such as `TcpStream::into_split` gives.
    #[cfg(feature = "tokio")]
    pub fn tokio(
        read: impl tokio::io::AsyncRead + Send + Unpin + 'static,
        write: impl tokio::io::AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self::new(streams::Tokio(read), streams::Tokio(write))
    }

    /// A TCP connection. Replies are not held back to fill packets.
    #[cfg(feature = "tokio")]
    pub fn tcp(stream: tokio::net::TcpStream) -> Result<Self> {
        stream.set_nodelay(true).map_err(Error::transport)?;
        let (read, write) = stream.into_split();
        Ok(Self::tokio(read, write))
    }

    /// This process's standard input and output, which it can take only once.
    ///
    /// From here on a stray `println!` goes to standard error, and a child
    /// process finds standard input empty.
    pub fn stdio() -> Result<Self> {
        let (read, write) = stdio::take().map_err(Error::transport)?;
        Ok(Self(Kind::Bytes(read, write, Framing::Lines, None)))
    }

    /// Starts a child [`Process`], and uses its standard input and output. Its
    /// standard error goes to the log, and its last lines into errors.
    pub fn spawn(command: impl BorrowMut<Command>) -> Result<Self> {
        Self::spawn_with_stderr(
            command,
            |line| tracing::info!(target: "tieline::stderr", "{line:?}"),
        )
    }

    /// As [`spawn`](Self::spawn), but `on_stderr` gets each line of standard error.
    pub fn spawn_with_stderr(
        mut command: impl BorrowMut<Command>,
        on_stderr: impl FnMut(&str) + Send + 'static,
    ) -> Result<Self> {
        let command = command.borrow_mut();
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (guard, pipes) = process::start(command)?;
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(Error::transport("the child has no pipes"));
        };
        guard
            .collect_stderr(stderr, on_stderr)
            .map_err(Error::transport)?;
        let read = streams::source(streams::file(stdout), true).map_err(Error::transport)?;
        let write = streams::sink(streams::file(stdin), true).map_err(Error::transport)?;
        Ok(Self(Kind::Bytes(read, write, Framing::Lines, Some(guard))))
    }

    /// Two ends of a connection inside this process. Params and results cross
    /// as they are, and are encoded only for a tap or for a handler of another type.
    pub fn pair() -> (Self, Self) {
        /// Enough to spare a wake-up for each message.
        const IN_TRANSIT: usize = 16;
        let (to_left, from_right) = mpsc::channel(IN_TRANSIT);
        let (to_right, from_left) = mpsc::channel(IN_TRANSIT);
        let end = |source, sink: mpsc::Sender<Frame>| {
            let gone = |_| Error::transport(std::io::Error::from(std::io::ErrorKind::BrokenPipe));
            Self(Kind::Pair(source, Box::pin(sink.sink_map_err(gone))))
        };
        (end(from_right, to_right), end(from_left, to_left))
    }

    /// Anything that carries whole messages, such as WebSocket or HTTP.
    pub fn frames(
        incoming: impl Stream<Item = Incoming> + Send + 'static,
        outgoing: impl Sink<Frame, Error = Error> + Send + 'static,
    ) -> Self {
        Self(Kind::Frames(incoming.boxed(), Box::pin(outgoing)))
    }

    /// Sets how messages are told apart, if this is a stream of bytes.
    pub fn framing(mut self, framing: Framing) -> Self {
        if let Kind::Bytes(_, _, own, _) = &mut self.0 {
            *own = framing;
        }
        self
    }

    pub(crate) fn form(&self) -> Form {
        match self.0 {
            Kind::Bytes(_, _, framing, _) => Form::Stream(framing),
            Kind::Frames(..) => Form::Frames,
            Kind::Pair(..) => Form::Typed,
        }
    }

    pub(crate) fn open(self, link: &Link) -> (Input, Output) {
        let limit = link.config.limits.message_bytes;
        let (source, drain) = match self.0 {
            Kind::Bytes(source, sink, framing, guard) => {
                if let Some(guard) = guard {
                    let _ = link.process.set(guard);
                }
                let (source, splitter) = (Some(source), Splitter::new(framing, limit));
                let drain = Drain::Bytes {
                    sink,
                    buffer: Vec::new(),
                    written: 0,
                };
                (Source::Bytes { source, splitter }, drain)
            }
            Kind::Frames(source, sink) => (Source::Frames { source, limit }, Drain::Frames(sink)),
            Kind::Pair(source, sink) => (Source::Pair(source), Drain::Frames(sink)),
        };
        (Input(source), Output::new(drain))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}
