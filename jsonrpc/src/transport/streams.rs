//! Files and pipes as async streams: polled where tokio can, and else by a thread.

use std::fs::File;
use std::io::{self, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::thread;

use futures_channel::oneshot;
use futures_util::{AsyncWrite, FutureExt, TryStreamExt, stream};

use super::io::{ByteSink, ByteSource};

const CHUNK: usize = 256 * 1024;

#[cfg(unix)]
pub(super) fn file(handle: impl Into<std::os::fd::OwnedFd>) -> File {
    File::from(handle.into())
}

#[cfg(windows)]
pub(super) fn file(handle: impl Into<std::os::windows::io::OwnedHandle>) -> File {
    File::from(handle.into())
}

/// Reads `file`. `may_poll` says that it is a pipe or a socket whose mode is ours to change.
pub(super) fn source(file: File, may_poll: bool) -> io::Result<ByteSource> {
    #[cfg(all(unix, feature = "tokio"))]
    if may_poll && polled::is_available() {
        return polled::source(file);
    }
    let _ = may_poll;
    let worker = Worker::start(file, |file, mut chunk| {
        chunk.resize(CHUNK, 0);
        let count = file.read(&mut chunk)?;
        Ok(chunk[..count].to_vec())
    })?;
    let chunks = stream::try_unfold(worker, async |worker| {
        let chunk = worker.submit(Vec::new()).await?;
        Ok((!chunk.is_empty()).then_some((chunk, worker)))
    });
    Ok(Box::pin(Box::pin(chunks).into_async_read()))
}

/// Writes `file`, with `may_poll` as for [`source`].
pub(super) fn sink(file: File, may_poll: bool) -> io::Result<ByteSink> {
    #[cfg(all(unix, feature = "tokio"))]
    if may_poll && polled::is_available() {
        return polled::sink(file);
    }
    let _ = may_poll;
    let worker = Worker::start(file, |file, chunk| file.write_all(&chunk).map(|()| chunk))?;
    Ok(Box::pin(ThreadSink {
        worker,
        writing: None,
    }))
}

type Done = oneshot::Sender<io::Result<Vec<u8>>>;

/// A thread that does one blocking operation at a time on its file.
struct Worker(std::sync::mpsc::SyncSender<(Vec<u8>, Done)>);

struct Operation(oneshot::Receiver<io::Result<Vec<u8>>>);

impl Worker {
    fn start(
        mut file: File,
        operate: fn(&mut File, Vec<u8>) -> io::Result<Vec<u8>>,
    ) -> io::Result<Self> {
        let (sender, receiver) = std::sync::mpsc::sync_channel::<(_, Done)>(1);
        thread::Builder::new()
            .name("tieline-io".into())
            .spawn(move || {
                for (chunk, done) in receiver {
                    let _ = done.send(operate(&mut file, chunk));
                }
            })?;
        Ok(Self(sender))
    }

    fn submit(&self, chunk: Vec<u8>) -> Operation {
        let (done, outcome) = oneshot::channel();
        let _ = self.0.try_send((chunk, done));
        Operation(outcome)
    }
}

impl Future for Operation {
    type Output = io::Result<Vec<u8>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0
            .poll_unpin(cx)
            .map(|outcome| outcome.map_err(io::Error::other).flatten())
    }
}

struct ThreadSink {
    worker: Worker,
    writing: Option<Operation>,
}

impl AsyncWrite for ThreadSink {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let chunk = &bytes[..bytes.len().min(CHUNK)];
        self.writing = Some(self.worker.submit(chunk.to_vec()));
        Poll::Ready(Ok(chunk.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(writing) = &mut self.writing else {
            return Poll::Ready(Ok(()));
        };
        let outcome = ready!(writing.poll_unpin(cx));
        self.writing = None;
        Poll::Ready(outcome.map(drop))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

/// A tokio stream as a `futures` one.
#[cfg(feature = "tokio")]
pub(super) struct Tokio<T>(pub(super) T);

#[cfg(feature = "tokio")]
impl<T: tokio::io::AsyncRead + Unpin> futures_util::AsyncRead for Tokio<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        space: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut space = tokio::io::ReadBuf::new(space);
        Pin::new(&mut self.0)
            .poll_read(cx, &mut space)
            .map_ok(|()| space.filled().len())
    }
}

#[cfg(feature = "tokio")]
impl<T: tokio::io::AsyncWrite + Unpin> AsyncWrite for Tokio<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[cfg(all(unix, feature = "tokio"))]
mod polled {
    use std::fs::File;
    use std::io;

    use tokio::net::unix::pipe;

    use super::{ByteSink, ByteSource, Tokio};

    pub(super) fn is_available() -> bool {
        tokio::runtime::Handle::try_current().is_ok()
    }

    // "Unchecked" skips the check for a pipe: a socket is read and written the same way.
    pub(super) fn source(file: File) -> io::Result<ByteSource> {
        prepare(&file)?;
        Ok(Box::pin(Tokio(pipe::Receiver::from_file_unchecked(file)?)))
    }

    pub(super) fn sink(file: File) -> io::Result<ByteSink> {
        prepare(&file)?;
        Ok(Box::pin(Tokio(pipe::Sender::from_file_unchecked(file)?)))
    }

    fn prepare(file: &File) -> io::Result<()> {
        // A larger pipe spares a long message most of its wake-ups. It may be refused.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(file, super::CHUNK);
        Ok(rustix::io::ioctl_fionbio(file, true)?)
    }
}
