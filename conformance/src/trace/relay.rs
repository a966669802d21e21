//! Recording a pair of byte streams.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;

use super::Recorder;
use crate::wire::Side;
use crate::wire::pipe::read_frames;

impl Recorder {
    /// Copies each side's output to the other's input, until the server's output ends.
    pub fn between(
        &self,
        (from_client, to_client): (impl Read + Send + 'static, impl Write),
        (from_server, to_server): (impl Read, impl Write + Send + 'static),
    ) {
        let recorder = self.clone();
        thread::spawn(move || recorder.pass(Side::Client, from_client, to_server));
        self.pass(Side::Server, from_server, to_client);
    }

    fn pass(&self, from: Side, input: impl Read, output: impl Write) {
        let arrived = RefCell::new(Vec::new());
        let record = || {
            let mut arrived = arrived.borrow_mut();
            if !arrived.is_empty() {
                self.record(arrived.drain(..));
            }
        };
        let mut tee = Tee {
            input,
            output,
            held: Vec::new(),
            record,
        };
        read_frames(&mut tee, from, None, |record| {
            arrived.borrow_mut().push(record);
            true
        });
        // A frame that is too large ends the recording, but not the traffic.
        let _ = io::copy(&mut tee, &mut io::sink());
    }
}

/// Passes each chunk on when the next is asked for. It records the chunk's frames first, all in
/// one write, so a response is never recorded before its request.
struct Tee<R, W, F> {
    input: R,
    output: W,
    held: Vec<u8>,
    record: F,
}

impl<R: Read, W: Write, F: Fn()> Read for Tee<R, W, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.record)();
        self.output.write_all(&self.held)?;
        self.output.flush()?;
        self.held.clear();
        let length = self.input.read(buffer)?;
        self.held.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}

/// The sending half of a socket, which ends when it is dropped, as a pipe does.
pub(crate) struct Closing(TcpStream);

impl Closing {
    pub(crate) fn split(stream: TcpStream) -> io::Result<(TcpStream, Self)> {
        stream.set_nodelay(true)?;
        Ok((stream.try_clone()?, Self(stream)))
    }
}

impl Write for Closing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

/// Joins an input and an output to a [`Stage`](crate::Stage), until that hangs up.
pub fn relay(
    input: impl Read + Send + 'static,
    output: impl Write,
    stage: SocketAddr,
) -> io::Result<()> {
    Recorder::with(drop).between((input, output), Closing::split(TcpStream::connect(stage)?)?);
    Ok(())
}
