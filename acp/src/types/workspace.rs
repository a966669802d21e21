//! Files and terminals: a v1 client's, and those that a v2 agent shows.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tieline_jsonrpc::wire::{lenient, null_as_default};

use super::{Change, Controls, NamedValue};

message! {
    /// Asks for a file's text, with the edits that the user has not saved.
    pub struct ReadFileParams {
        /// The session.
        session_id: String,
        /// The file, as an absolute path.
        path: PathBuf,
    }
    optional {
        /// The first line, from 1.
        line: u32,
        /// The most lines.
        limit: u32,
    }
}

message! {
    /// A file's text.
    pub struct FileText {
        /// The text.
        content: String,
    }
}

message! {
    /// Creates or replaces a file.
    pub struct WriteFileParams {
        /// The session.
        session_id: String,
        /// The file, as an absolute path.
        path: PathBuf,
        /// Its text.
        content: String,
    }
}

message! {
    /// A command to run in a terminal.
    pub struct TerminalCommand {
        /// The program.
        command: String,
    }
    optional {
        /// The session. A server fills it in.
        session_id: String,
        /// Where to run it, as an absolute path. By default, the session's directory.
        cwd: PathBuf,
        /// How many bytes of output to keep. The earliest go first.
        output_byte_limit: u64,
    }
    defaulted {
        /// Its arguments.
        #[serde(deserialize_with = "null_as_default")]
        args: Vec<String>,
        /// Variables to add to its environment.
        #[serde(deserialize_with = "null_as_default")]
        env: Vec<NamedValue>,
    }
}

impl TerminalCommand {
    /// Adds an argument.
    #[must_use]
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }
}

message! {
    /// Names a terminal of a session.
    pub struct TerminalRef {
        /// The session.
        session_id: String,
        /// The terminal.
        terminal_id: String,
    }
}

message! {
    /// What a command has printed so far.
    pub struct TerminalOutput {
        /// Both of its streams.
        output: String,
        /// Whether the beginning is missing.
        truncated: bool,
    }
    optional {
        /// How it ended, if it has.
        #[serde(deserialize_with = "lenient")]
        exit_status: ExitStatus,
    }
}

message! {
    /// How a command ended.
    pub struct ExitStatus {}
    optional {
        /// The code that it exited with.
        #[serde(deserialize_with = "lenient")]
        exit_code: i64,
        /// The signal that ended it.
        #[serde(deserialize_with = "lenient")]
        signal: String,
    }
}

impl ExitStatus {
    /// Whether it exited with 0.
    pub fn is_success(&self) -> bool {
        self.exit_code == Some(0)
    }
}

upsert! {
    /// Changes a terminal of the agent's own, or creates it. Only a v2 client gets it.
    pub struct TerminalUpdate {
        /// Its id.
        terminal_id: String,
    }
    changes {
        /// The command line.
        #[serde(deserialize_with = "lenient")]
        command: String,
        /// Where it runs.
        #[serde(deserialize_with = "lenient")]
        cwd: PathBuf,
        /// All of its output, in place of what came before.
        #[serde(deserialize_with = "lenient")]
        output: TerminalBytes,
        /// How it ended.
        #[serde(deserialize_with = "lenient")]
        exit_status: ExitStatus,
        /// The size that the command sees.
        #[serde(deserialize_with = "lenient")]
        size: TerminalSize,
        /// What the user can do to it.
        #[serde(deserialize_with = "lenient")]
        capabilities: Controls,
    }
}

message! {
    /// A terminal's output.
    pub struct TerminalBytes {
        /// The bytes, in base64.
        data: String,
    }
}

impl TerminalBytes {
    /// Encodes output.
    pub fn encode(bytes: impl AsRef<[u8]>) -> Self {
        Self::new(STANDARD.encode(bytes))
    }

    /// The output. `None` if it is not base64.
    pub fn decode(&self) -> Option<Vec<u8>> {
        STANDARD.decode(&self.data).ok()
    }
}

message! {
    /// The size of a terminal.
    pub struct TerminalSize {
        /// Its width.
        cols: u16,
        /// Its height.
        rows: u16,
    }
}

message! {
    /// More output from a terminal of the agent's own. Only a v2 client gets it.
    pub struct TerminalChunk {
        /// The terminal.
        terminal_id: String,
        /// The bytes, in base64 that stands alone.
        data: String,
    }
}

impl TerminalChunk {
    /// Encodes more output.
    pub fn encode(terminal_id: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self::new(terminal_id, TerminalBytes::encode(bytes).data)
    }
}

/// A terminal of the agent's own, with its updates applied.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TerminalScreen {
    /// The command line.
    pub command: Option<String>,
    /// Where it runs.
    pub cwd: Option<PathBuf>,
    /// Its output. Past 512 KiB, only the last 256 KiB are sure to be kept.
    pub output: Vec<u8>,
    /// How it ended, if it has.
    pub exit_status: Option<ExitStatus>,
    /// The size that the command sees.
    pub size: Option<TerminalSize>,
    /// What the user can do to it.
    pub capabilities: Controls,
}

impl TerminalScreen {
    const KEPT: usize = 256 * 1024;

    /// The output as text, with its escape sequences.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.output).into_owned()
    }

    pub(crate) fn apply(&mut self, update: TerminalUpdate) {
        update.command.apply(&mut self.command);
        update.cwd.apply(&mut self.cwd);
        update.exit_status.apply(&mut self.exit_status);
        update.size.apply(&mut self.size);
        update.capabilities.apply(&mut self.capabilities);
        if update.output != Change::Keep {
            self.output.clear();
            self.extend(update.output.value().map_or("", |bytes| &bytes.data));
        }
    }

    pub(crate) fn append(&mut self, chunk: &TerminalChunk) {
        self.extend(&chunk.data);
    }

    fn extend(&mut self, base64: &str) {
        self.output
            .extend(STANDARD.decode(base64).unwrap_or_default());
        if self.output.len() > 2 * Self::KEPT {
            self.output = self.output.split_off(self.output.len() - Self::KEPT);
        }
    }
}
