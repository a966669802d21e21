//! A transport's two directions, as the driver polls them.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_channel::mpsc;
use futures_util::stream::BoxStream;
use futures_util::{AsyncRead, AsyncWrite, Sink, StreamExt};

use super::Incoming;
use super::framing::{Piece, Splitter};
use crate::envelope::Message;
use crate::link::Outbox;
use crate::salvage::Salvaged;
use crate::{Error, Extensions, Frame, Result};

pub(super) type ByteSource = Pin<Box<dyn AsyncRead + Send>>;
pub(super) type ByteSink = Pin<Box<dyn AsyncWrite + Send>>;
pub(super) type FrameSink = Pin<Box<dyn Sink<Frame, Error = Error> + Send>>;

pub(crate) enum Arrival<'a> {
    Bytes(&'a [u8]),
    Owned(Vec<u8>, Extensions),
    Frame(Frame),
    Message(Message),
    End(Option<Error>),
}

pub(crate) struct Input(pub(super) Source);

pub(super) enum Source {
    Bytes {
        source: Option<ByteSource>,
        splitter: Splitter,
    },
    Frames {
        source: BoxStream<'static, Incoming>,
        limit: usize,
    },
    Pair(mpsc::Receiver<Frame>),
}

impl Input {
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Arrival<'_>> {
        Poll::Ready(match &mut self.0 {
            Source::Bytes { source, splitter } => match ready!(poll_piece(source, splitter, cx)) {
                Ok(Some(Piece::Message(range))) => Arrival::Bytes(splitter.bytes(range)),
                Ok(Some(Piece::TooLarge(salvaged))) => {
                    Arrival::Message(Message::too_large(salvaged, splitter.limit()))
                }
                Ok(Some(Piece::BadHeader)) => {
                    let error = Error::parse_error("expected a `Content-Length` header");
                    Arrival::Message(Message::Invalid { id: None, error })
                }
                Ok(None) => Arrival::End(None),
                Err(error) => Arrival::End(Some(Error::transport(error))),
            },
            Source::Frames { source, limit } => match ready!(source.poll_next_unpin(cx)) {
                Some(Incoming::Message(bytes, _)) if bytes.len() > *limit => {
                    Arrival::Message(Message::too_large(Salvaged::scan(&bytes), *limit))
                }
                Some(Incoming::Message(bytes, extensions)) => Arrival::Owned(bytes, extensions),
                Some(Incoming::Failed(id, error)) => Arrival::Message(Message::Response {
                    id: Some(id),
                    outcome: Err(error),
                }),
                Some(Incoming::Lost(error)) => Arrival::End(Some(error)),
                None => Arrival::End(None),
            },
            Source::Pair(source) => {
                ready!(source.poll_next_unpin(cx)).map_or(Arrival::End(None), Arrival::Frame)
            }
        })
    }
}

fn poll_piece(
    source: &mut Option<ByteSource>,
    splitter: &mut Splitter,
    cx: &mut Context<'_>,
) -> Poll<io::Result<Option<Piece>>> {
    loop {
        let piece = splitter.next();
        let (None, Some(open)) = (&piece, &mut *source) else {
            return Poll::Ready(Ok(piece));
        };
        match ready!(open.as_mut().poll_read(cx, splitter.space())) {
            Ok(0) => {
                *source = None;
                splitter.finish();
            }
            Ok(count) => splitter.filled(count),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Poll::Ready(Err(error)),
        }
    }
}

pub(crate) struct Output {
    drain: Drain,
    needs_flush: bool,
}

pub(super) enum Drain {
    Bytes {
        sink: ByteSink,
        buffer: Vec<u8>,
        written: usize,
    },
    Frames(FrameSink),
}

impl Output {
    pub(super) fn new(drain: Drain) -> Self {
        Self {
            drain,
            needs_flush: false,
        }
    }

    /// Writes what it can without waiting. Gives whether the outbox got room back.
    pub(crate) fn write(&mut self, outbox: &Outbox, cx: &mut Context<'_>) -> Result<bool> {
        let mut has_moved = false;
        match self.poll_write(outbox, &mut has_moved, cx) {
            Poll::Ready(Err(error)) => Err(error),
            _ => Ok(has_moved),
        }
    }

    /// Stops after one queue's worth, so that a busy sender cannot keep the driver from reading.
    fn poll_write(
        &mut self,
        outbox: &Outbox,
        has_moved: &mut bool,
        cx: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        match &mut self.drain {
            Drain::Bytes {
                sink,
                buffer,
                written,
            } => {
                if buffer.is_empty() && outbox.queued_bytes() > 0 {
                    outbox.swap_bytes(buffer);
                }
                while *written < buffer.len() {
                    match ready!(sink.as_mut().poll_write(cx, &buffer[*written..])) {
                        Ok(0) => Err(Error::transport(io::Error::from(io::ErrorKind::WriteZero)))?,
                        Ok(count) => *written += count,
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                        Err(error) => Err(Error::transport(error))?,
                    }
                    self.needs_flush = true;
                }
                if std::mem::take(written) > 0 {
                    *has_moved = true;
                    outbox.release_bytes(buffer);
                }
                if self.needs_flush {
                    ready!(sink.as_mut().poll_flush(cx)).map_err(Error::transport)?;
                }
            }
            Drain::Frames(sink) => {
                let mut left = outbox.queued_bytes();
                while left > 0 {
                    ready!(sink.as_mut().poll_ready(cx))?;
                    let Some(frame) = outbox.pop_frame() else {
                        break;
                    };
                    left = left.saturating_sub(frame.size());
                    (*has_moved, self.needs_flush) = (true, true);
                    sink.as_mut().start_send(frame)?;
                }
                if outbox.queued_bytes() > 0 {
                    outbox.signal();
                }
                if self.needs_flush {
                    ready!(sink.as_mut().poll_flush(cx))?;
                }
            }
        }
        self.needs_flush = false;
        Poll::Ready(Ok(()))
    }

    pub(crate) fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.drain {
            Drain::Bytes { sink, .. } => sink.as_mut().poll_close(cx).map(drop),
            Drain::Frames(sink) => sink.as_mut().poll_close(cx).map(drop),
        }
    }
}
