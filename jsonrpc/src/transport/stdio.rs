//! Takes standard input and output away from the rest of the process.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use super::io::{ByteSink, ByteSource};
use super::streams;

pub(super) fn take() -> io::Result<(ByteSource, ByteSink)> {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if IS_TAKEN.swap(true, Ordering::AcqRel) {
        return Err(io::Error::other(
            "standard input and output are already being served",
        ));
    }
    take_once()
}

#[cfg(unix)]
fn take_once() -> io::Result<(ByteSource, ByteSink)> {
    use std::fs::File;
    use std::os::fd::AsFd;
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    let private = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
    let (input, output) = (private(&io::stdin())?, private(&io::stdout())?);
    let errors = private(&io::stderr())?.metadata()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    // Non-blocking mode belongs to the stream, and on standard error it would make `println!` panic.
    let may_poll = |file: &File| {
        file.metadata().is_ok_and(|own| {
            let is_stderr = (own.dev(), own.ino()) == (errors.dev(), errors.ino());
            (own.file_type().is_fifo() || own.file_type().is_socket()) && !is_stderr
        })
    };
    let (polls_input, polls_output) = (may_poll(&input), may_poll(&output));
    let (input_mode, output_mode) = mode::save(&input, &output)?;
    let source = streams::source(input, polls_input)?;
    let sink = streams::sink(output, polls_output)?;
    Ok((
        Box::pin(mode::Restoring(source, input_mode)),
        Box::pin(mode::Restoring(sink, output_mode)),
    ))
}

/// Whoever shares an inherited stream, such as the next command of a script, shares its mode.
#[cfg(unix)]
mod mode {
    use std::fs::File;
    use std::io;
    use std::os::unix::fs::MetadataExt;
    use std::pin::Pin;
    use std::sync::Arc;
    use std::task::{Context, Poll};

    use futures_util::{AsyncRead, AsyncWrite};
    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};

    use super::{ByteSink, ByteSource};

    /// Puts back the flags of its files when dropped.
    pub(super) struct Saved(Vec<(File, OFlags)>);

    pub(super) fn save(input: &File, output: &File) -> io::Result<(Arc<Saved>, Arc<Saved>)> {
        let flags = |file: &File| io::Result::Ok((file.try_clone()?, fcntl_getfl(file)?));
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        let saved = |files| Arc::new(Saved(files));
        // One socket may be both streams, and must not block while either is in use.
        Ok(if identity(input)? == identity(output)? {
            let both = saved(vec![flags(input)?, flags(output)?]);
            (both.clone(), both)
        } else {
            (saved(vec![flags(input)?]), saved(vec![flags(output)?]))
        })
    }

    impl Drop for Saved {
        fn drop(&mut self) {
            for (file, flags) in &self.0 {
                let _ = fcntl_setfl(file, *flags);
            }
        }
    }

    pub(super) struct Restoring<T>(
        pub(super) T,
        #[expect(dead_code, reason = "it acts when dropped")] pub(super) Arc<Saved>,
    );

    impl AsyncRead for Restoring<ByteSource> {
        fn poll_read(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            space: &mut [u8],
        ) -> Poll<io::Result<usize>> {
            self.0.as_mut().poll_read(cx, space)
        }
    }

    impl AsyncWrite for Restoring<ByteSink> {
        fn poll_write(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            self.0.as_mut().poll_write(cx, bytes)
        }

        fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.0.as_mut().poll_flush(cx)
        }

        fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.0.as_mut().poll_close(cx)
        }
    }
}

#[cfg(windows)]
#[allow(unsafe_code)]
fn take_once() -> io::Result<(ByteSource, ByteSink)> {
    use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle, RawHandle};

    const STD_INPUT_HANDLE: u32 = -10_i32 as u32;
    const STD_OUTPUT_HANDLE: u32 = -11_i32 as u32;
    const HANDLE_FLAG_INHERIT: u32 = 1;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn SetStdHandle(which: u32, handle: RawHandle) -> i32;
        fn SetHandleInformation(handle: RawHandle, mask: u32, flags: u32) -> i32;
    }

    let input = streams::file(io::stdin().as_handle().try_clone_to_owned()?);
    let output = streams::file(io::stdout().as_handle().try_clone_to_owned()?);
    // A child gets every inheritable handle, and would keep the protocol's pipes open.
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle()] {
        // SAFETY: the handle was just duplicated, so it is open. The call only clears a flag.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    let empty = std::fs::File::open("NUL")?.into_raw_handle();
    // SAFETY: the standard library has no way to replace these handles. The call
    // only stores them, and both stay open for the life of the process.
    let is_replaced = unsafe {
        SetStdHandle(STD_INPUT_HANDLE, empty) != 0
            && SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()) != 0
    };
    if !is_replaced {
        return Err(io::Error::last_os_error());
    }
    Ok((
        streams::source(input, false)?,
        streams::sink(output, false)?,
    ))
}
