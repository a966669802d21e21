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
    Ok((
        streams::source(input, polls_input)?,
        streams::sink(output, polls_output)?,
    ))
}

#[cfg(windows)]
#[allow(unsafe_code)]
fn take_once() -> io::Result<(ByteSource, ByteSink)> {
    use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle, RawHandle};

    const STD_INPUT_HANDLE: u32 = -10_i32 as u32;
    const STD_OUTPUT_HANDLE: u32 = -11_i32 as u32;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn SetStdHandle(which: u32, handle: RawHandle) -> i32;
    }

    let input = streams::file(io::stdin().as_handle().try_clone_to_owned()?);
    let output = streams::file(io::stdout().as_handle().try_clone_to_owned()?);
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
