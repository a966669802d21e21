//! Records the traffic between a real client and a real server, and shows it.

mod html;
mod line;
mod proxy;
mod relay;
mod timeline;

use std::fmt;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use self::line::Line;
pub(crate) use self::relay::Closing;
pub use self::relay::relay;
pub use self::timeline::Timeline;
pub(crate) use self::timeline::connections;
use crate::wire::Record;
use crate::wire::redact::Known;

/// Passes bytes on unchanged, and writes each frame as a line of JSON, without credentials.
#[derive(Clone)]
pub struct Recorder(Arc<dyn Fn(Record) + Send + Sync>);

impl Recorder {
    /// Appends to the file at `path`, which only its owner can read. `name` labels the server.
    pub fn open(path: impl AsRef<Path>, name: &str) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Ok(Self::new(
            options.create(true).append(true).open(path)?,
            name,
        ))
    }

    /// Writes to `output`. If that fails, it says so once on standard error and the traffic goes on.
    pub fn new(output: impl Write + Send + 'static, name: &str) -> Self {
        let link = format!(
            "{name}#{}-{:04x}",
            std::process::id(),
            Record::now() & 0xFFFF
        );
        let state = Mutex::new((Some(output), Known::default()));
        Self::with(move |record| {
            let (output, secrets) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
            secrets.notice(&record);
            let line = Line::new(&link, secrets.record(&record));
            let text = serde_json::to_string(&line).unwrap_or_default() + "\n";
            // One write, so that several processes can share a file.
            if let Some(Err(error)) = output
                .as_mut()
                .map(|output| output.write_all(text.as_bytes()))
            {
                eprintln!("tieline: the recording stops here: {error}");
                *output = None;
            }
        })
    }

    pub(crate) fn with(sink: impl Fn(Record) + Send + Sync + 'static) -> Self {
        Self(Arc::new(sink))
    }

    fn record(&self, record: Record) {
        (self.0)(record);
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
