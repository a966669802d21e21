//! Records the traffic between a real client and a real server, and shows it.

mod html;
mod line;
mod proxy;
mod relay;
mod timeline;

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use tieline_jsonrpc::lock;

use self::line::Line;
pub(crate) use self::relay::Closing;
pub use self::relay::relay;
pub use self::timeline::Timeline;
pub(crate) use self::timeline::connections;
use crate::wire::Record;
use crate::wire::redact::Known;

/// A larger buffer is given back after the frame that needed it.
const KEPT_BUFFER: usize = 4 << 20;

/// Passes bytes on unchanged, and writes each frame as a line of JSON, without credentials.
#[derive(Clone)]
pub struct Recorder(Arc<Sink>);

/// Takes the records that arrived together.
type Sink = dyn Fn(&mut dyn Iterator<Item = Record>) + Send + Sync;

impl Recorder {
    /// Appends to the file at `path`, which only its owner can read. `name` labels the server.
    pub fn open(path: impl AsRef<Path>, name: &str) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.create(true).append(true).open(&path)?;
        if file.metadata()?.is_file() && ends_within_line(path.as_ref()).unwrap_or(false) {
            file.write_all(b"\n")?;
        }
        Ok(Self::new(file, name))
    }

    /// Writes to `output`. If that fails, it says so once on standard error and the traffic goes on.
    pub fn new(output: impl Write + Send + 'static, name: &str) -> Self {
        let link = format!(
            "{name}#{}-{:04x}",
            std::process::id(),
            Record::now() & 0xFFFF
        );
        let state = Mutex::new((Some(output), Known::default(), Vec::new()));
        Self(Arc::new(move |records| {
            let (output, secrets, lines) = &mut *lock(&state);
            let Some(file) = output else { return };
            for mut record in records {
                secrets.notice(&record);
                let is_json = secrets.clean(&mut record);
                Line::write(lines, &link, record, is_json);
            }
            // One write, so that several processes can share a file.
            if let Err(error) = file.write_all(lines) {
                eprintln!("tieline: the recording stops here: {error}");
                *output = None;
            }
            lines.clear();
            lines.shrink_to(KEPT_BUFFER);
        }))
    }

    pub(crate) fn with(sink: impl Fn(Record) + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |records| records.for_each(&sink)))
    }

    fn record(&self, records: impl IntoIterator<Item = Record>) {
        (self.0)(&mut records.into_iter());
    }
}

/// A recorder that was killed, or met a full disk, leaves a file so.
fn ends_within_line(path: &Path) -> io::Result<bool> {
    let (mut file, mut last) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
