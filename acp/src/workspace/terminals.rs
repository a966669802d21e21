use std::collections::VecDeque;
use std::io::{self, Read};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tieline_jsonrpc::{Error, Process, ProcessGuard, Result, code};

use super::roots::quoted;
use super::{Roots, Running, Terminals, unblock};
use crate::lock;
use crate::types::{ExitStatus, TerminalCommand, TerminalOutput};

/// Runs commands on this machine, starting inside a session's roots.
///
/// This is no sandbox: a command can do all that this process can. It ends, with its
/// descendants, when its terminal is released or its session ends.
#[derive(Clone, Debug)]
#[must_use]
pub struct LocalTerminals {
    max_bytes: usize,
}

impl LocalTerminals {
    /// Keeps the last 1 MiB of each command's output, or less if the agent asks for less.
    pub fn new() -> Self {
        Self { max_bytes: 1 << 20 }
    }

    /// Sets the most output that is kept of each command.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes }
    }
}

impl Default for LocalTerminals {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Terminals for LocalTerminals {
    async fn start(&self, request: TerminalCommand, roots: &Roots) -> Result<Box<dyn Running>> {
        let asked = request.output_byte_limit.and_then(|it| it.try_into().ok());
        let limit = self.max_bytes.min(asked.unwrap_or(usize::MAX));
        let roots = roots.clone();
        unblock(move || Ok(Box::new(Child::start(&request, &roots, limit)?) as _)).await
    }
}

struct Child {
    process: ProcessGuard,
    tail: Arc<Mutex<Tail>>,
    /// Hangs up when the output has been read to its end.
    reading: Arc<Mutex<Option<Receiver<()>>>>,
}

/// The end of a command's output.
struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    is_truncated: bool,
}

impl Tail {
    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        if let excess @ 1.. = self.bytes.len().saturating_sub(self.limit) {
            let continuing = self.bytes.range(excess..).take(3);
            let cut = excess + continuing.take_while(|byte| **byte >> 6 == 0b10).count();
            self.bytes.drain(..cut);
            self.is_truncated = true;
        }
    }

    /// Until the command is over, a character of which only a part has come is held back.
    fn output(&mut self, is_over: bool) -> TerminalOutput {
        let bytes = &*self.bytes.make_contiguous();
        let last = bytes
            .utf8_chunks()
            .last()
            .map_or(&[][..], |it| it.invalid());
        let is_partial = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let held = if is_partial && !is_over {
            last.len()
        } else {
            0
        };
        let text = String::from_utf8_lossy(&bytes[..bytes.len() - held]);
        // A byte that is not UTF-8 has become three.
        let cut = text.ceil_char_boundary(text.len().saturating_sub(self.limit));
        TerminalOutput::new(&text[cut..], self.is_truncated || cut > 0)
    }
}

impl Child {
    fn start(request: &TerminalCommand, roots: &Roots, limit: usize) -> Result<Self> {
        let cwd = request.cwd.as_deref().or_else(|| roots.iter().next());
        let cwd = roots.resolve(cwd.unwrap_or(Path::new("")))?;
        if !cwd.is_dir() {
            return Err(Error::invalid_params(format!(
                "{} is no directory",
                quoted(&cwd)
            )));
        }
        let (output, input) = io::pipe()?;
        let mut command = Process::command(&request.command);
        command
            .args(&request.args)
            .envs(request.env.iter().map(|it| (&it.name, it.value.expose())))
            .current_dir(cwd)
            .stdin(Stdio::null())
            .stdout(input.try_clone()?)
            .stderr(input);
        let process = ProcessGuard::spawn(&mut command)
            .map_err(|error| Error::new(code::INTERNAL_ERROR, error.message()))?;
        let tail = Arc::new(Mutex::new(Tail {
            bytes: VecDeque::new(),
            limit,
            is_truncated: false,
        }));
        let (filled, (done, reading)) = (tail.clone(), mpsc::sync_channel(0));
        std::thread::Builder::new().spawn(move || collect(output, &filled, done))?;
        Ok(Self {
            process,
            tail,
            reading: Arc::new(Mutex::new(Some(reading))),
        })
    }
}

fn collect(mut output: impl Read, tail: &Mutex<Tail>, _done: SyncSender<()>) {
    let mut buffer = [0; 16 * 1024];
    loop {
        match output.read(&mut buffer) {
            Ok(length @ 1..) => lock(tail).push(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

#[async_trait]
impl Running for Child {
    async fn output(&self) -> Result<TerminalOutput> {
        let exit_status = match self.process.status() {
            Some(_) => Some(self.wait().await?),
            None => None,
        };
        let mut output = lock(&self.tail).output(exit_status.is_some());
        output.exit_status = exit_status;
        Ok(output)
    }

    async fn wait(&self) -> Result<ExitStatus> {
        /// A daemon that has left the command's process group may hold the pipe open.
        const LAST_WORDS: Duration = Duration::from_secs(2);
        let status = self.process.wait().await;
        let reading = self.reading.clone();
        unblock(move || {
            let mut reading = lock(&reading);
            let _ = reading.take().map(|it| it.recv_timeout(LAST_WORDS));
            Ok(())
        })
        .await?;
        Ok(ExitStatus {
            exit_code: status.and_then(|status| status.code()).map(Into::into),
            signal: status.and_then(signal),
            ..ExitStatus::new()
        })
    }

    async fn kill(&self) -> Result<()> {
        self.process.terminate();
        self.wait().await.map(drop)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.terminate();
    }
}

#[cfg(unix)]
fn signal(status: std::process::ExitStatus) -> Option<String> {
    // The numbers that Linux, macOS and the BSDs agree on.
    let name = match std::os::unix::process::ExitStatusExt::signal(&status)? {
        1 => "SIGHUP",
        2 => "SIGINT",
        3 => "SIGQUIT",
        4 => "SIGILL",
        6 => "SIGABRT",
        8 => "SIGFPE",
        9 => "SIGKILL",
        11 => "SIGSEGV",
        13 => "SIGPIPE",
        14 => "SIGALRM",
        15 => "SIGTERM",
        other => return Some(other.to_string()),
    };
    Some(name.to_owned())
}

#[cfg(not(unix))]
fn signal(_: std::process::ExitStatus) -> Option<String> {
    None
}
