//! Frames on a pair of byte streams.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tieline_jsonrpc::{ProcessGuard, Result, lock};

use super::{Kind, Log, MAX_FRAME, Record, Side};
use crate::Target;
use crate::target::Place;

/// How frames are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Lines,
    /// A `Content-Length` header before each, as in LSP.
    Headers,
}

impl Framing {
    pub(crate) fn wrap(self, body: &[u8]) -> Vec<u8> {
        match self {
            Self::Lines => [body, b"\n"].concat(),
            Self::Headers => {
                let header = format!("Content-Length: {}\r\n\r\n", body.len());
                [header.as_bytes(), body].concat()
            }
        }
    }
}

/// Hands each frame of `input` to `sink` until that says stop, and then the end.
/// With no framing given, the first line decides.
pub(crate) fn read_frames(
    input: impl Read,
    from: Side,
    mut framing: Option<Framing>,
    mut sink: impl FnMut(Record) -> bool,
) {
    /// What a pipe holds.
    const CHUNK: usize = 64 << 10;
    let mut input = BufReader::with_capacity(CHUNK, input);
    let fault = loop {
        match read_frame(&mut input, from, &mut framing) {
            Ok(Some(record)) => {
                if !sink(record) {
                    return;
                }
            }
            Ok(None) => break String::new(),
            Err(error) => break error.to_string(),
        }
    };
    sink(Record::new(from, Kind::End, fault.as_bytes()));
}

fn read_frame(
    input: &mut impl BufRead,
    from: Side,
    framing: &mut Option<Framing>,
) -> io::Result<Option<Record>> {
    let too_large = || io::Error::other(format!("a frame is over {MAX_FRAME} bytes"));
    let mut header = String::new();
    loop {
        let mut line = Vec::new();
        let mut limited = input.take((MAX_FRAME + "\r\n".len()) as u64);
        if limited.read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let text = line.trim_ascii_end();
        let is_cut = limited.limit() == 0 && !line.ends_with(b"\n");
        if is_cut || text.len() + header.len() > MAX_FRAME {
            return Err(too_large());
        }
        let is_header = text
            .get(..8)
            .is_some_and(|start| start.eq_ignore_ascii_case(b"content-"));
        let guess = if is_header {
            Framing::Headers
        } else {
            Framing::Lines
        };
        let has_headers = *framing.get_or_insert(guess) == Framing::Headers;
        if text.is_empty() && header.is_empty() {
            continue;
        }
        if !has_headers || header.is_empty() && !is_header {
            line.truncate(text.len());
            return Ok(Some(Record::owning(from, Kind::Message, line)));
        }
        header += &String::from_utf8_lossy(&line);
        if text.is_empty() {
            break;
        }
    }
    let length = header.lines().find_map(|line| {
        let (name, value) = line.split_once(':')?;
        let is_length = name.eq_ignore_ascii_case("content-length");
        value.trim().parse().ok().filter(|_| is_length)
    });
    let mut body = Vec::new();
    match length.unwrap_or(0) {
        length if length > MAX_FRAME as u64 => return Err(too_large()),
        length => input.take(length).read_to_end(&mut body)?,
    };
    let mut record = Record::owning(from, Kind::Message, body);
    record.event = Some(header);
    Ok(Some(record))
}

/// A connection to a process, or to streams that stand in for one.
pub(crate) struct Pipe {
    /// A thread does the writing, so that a target that does not read cannot block a check.
    input: Option<SyncSender<Vec<u8>>>,
    process: Option<ProcessGuard>,
    /// The end of the child's standard error, and the thread that keeps it.
    errors: Arc<Mutex<Vec<u8>>>,
    listener: Option<JoinHandle<()>>,
}

impl Pipe {
    pub(crate) fn open(target: &Target, framing: Framing, log: Arc<Log>) -> Result<Self> {
        let (their_input, mut input) = io::pipe()?;
        let (output, their_output) = io::pipe()?;
        let (mut process, mut listener, errors) = (None, None, Arc::default());
        match &target.0 {
            Place::Command(command) => {
                let ((stderr, their_stderr), tail) = (io::pipe()?, Arc::clone(&errors));
                let mut command = command.build();
                command.stdin(their_input).stdout(their_output);
                process = Some(ProcessGuard::spawn(command.stderr(their_stderr))?);
                listener = Some(thread::spawn(move || keep_tail(stderr, &tail)));
            }
            Place::Streams(serve) => {
                let serve = serve.clone();
                thread::spawn(move || serve(their_input, their_output));
            }
            Place::Url(_) => unreachable!("a URL is reached over HTTP"),
        }
        let admit = move |record| log.admit(record);
        thread::spawn(move || read_frames(output, Side::Server, Some(framing), admit));
        let (sender, queue) = sync_channel::<Vec<u8>>(1024);
        thread::spawn(move || queue.iter().try_for_each(|bytes| input.write_all(&bytes)));
        Ok(Self {
            input: Some(sender),
            process,
            errors,
            listener,
        })
    }

    /// What cannot be written goes unanswered, which is what a check then reports.
    pub(crate) fn write(&self, bytes: Vec<u8>) {
        if let Some(input) = &self.input {
            let _ = input.try_send(bytes);
        }
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    pub(crate) fn process(&self) -> Option<&ProcessGuard> {
        self.process.as_ref()
    }

    /// The last words of a process that is ending. They may be a moment behind its output.
    pub(crate) fn errors(&self) -> String {
        for _ in 0..20 {
            if self
                .listener
                .as_ref()
                .is_some_and(|listener| !listener.is_finished())
            {
                thread::sleep(Duration::from_millis(5));
            }
        }
        let tail = lock(&self.errors);
        String::from_utf8_lossy(tail.trim_ascii()).into_owned()
    }
}

fn keep_tail(mut input: impl Read, tail: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = input.read(&mut buffer) {
        let mut tail = lock(tail);
        tail.extend_from_slice(&buffer[..length]);
        let excess = tail.len().saturating_sub(400);
        tail.drain(..excess);
    }
}
