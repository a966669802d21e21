use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use async_trait::async_trait;
use tieline_jsonrpc::{Error, Result};

use super::roots::{failure, quoted};
use super::{Files, Roots, unblock};
use crate::types::{ReadFileParams, WriteFileParams};

/// The files on this machine that lie inside a session's roots.
#[derive(Clone, Debug)]
#[must_use]
pub struct LocalFiles {
    is_writable: bool,
    max_bytes: usize,
}

impl LocalFiles {
    /// Reads and writes them.
    pub fn new() -> Self {
        Self {
            is_writable: true,
            max_bytes: 4 << 20,
        }
    }

    /// Only reads them.
    pub fn read_only() -> Self {
        Self {
            is_writable: false,
            ..Self::new()
        }
    }

    /// Sets the most text that one read gives, 4 MiB by default. A longer file is read by lines.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }
}

impl Default for LocalFiles {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Files for LocalFiles {
    async fn read(&self, request: ReadFileParams, roots: &Roots) -> Result<String> {
        let (roots, max_bytes) = (roots.clone(), self.max_bytes);
        unblock(move || {
            let refused = |why| Error::invalid_params(format!("{} {why}", quoted(&request.path)));
            let path = roots.resolve(&request.path)?;
            let bytes = read_lines(&path, &request, max_bytes);
            let bytes = bytes.map_err(|error| failure(&request.path, &error))?;
            if bytes.len() > max_bytes {
                return Err(refused(format!(
                    "is longer than the limit of {max_bytes} bytes: ask for fewer lines"
                )));
            }
            String::from_utf8(bytes).map_err(|_| refused("is not text in UTF-8".into()))
        })
        .await
    }

    async fn write(&self, request: WriteFileParams, roots: &Roots) -> Result<()> {
        if !self.is_writable {
            return Err(Error::unsupported("fs.writeTextFile"));
        }
        let roots = roots.clone();
        unblock(move || {
            let path = roots.resolve(&request.path)?;
            replace(&path, &request.content).map_err(|error| failure(&request.path, &error))
        })
        .await
    }

    fn is_writable(&self) -> bool {
        self.is_writable
    }
}

/// Opening a pipe or a device could block for good.
fn regular(path: &Path) -> io::Result<fs::Metadata> {
    let metadata = path.metadata()?;
    let is_file = metadata.is_file();
    is_file
        .then_some(metadata)
        .ok_or_else(|| io::Error::other("not a regular file"))
}

/// Stops one byte past `max_bytes`.
fn read_lines(path: &Path, request: &ReadFileParams, max_bytes: usize) -> io::Result<Vec<u8>> {
    regular(path)?;
    let mut file = BufReader::new(File::open(path)?);
    for _ in 1..request.line.unwrap_or(1) {
        if file.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let (mut file, mut bytes) = (file.take((max_bytes as u64).saturating_add(1)), Vec::new());
    for _ in 0..request.limit.unwrap_or(u32::MAX) {
        if file.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
    }
    Ok(bytes)
}

/// Writes beside the file and renames, so that a failure leaves the old text whole.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let old = match regular(path) {
        Ok(old) if old.permissions().readonly() => {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(old) => Some(old),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    path.parent().map(fs::create_dir_all).transpose()?;
    let draft = path.with_file_name(format!(".{}.tmp", crate::new_id()));
    let written = create_like(&draft, old).and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        file.sync_data()?;
        fs::rename(&draft, path)
    });
    written.inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Makes a file with the owner and the mode of `old`, which it is at no time more open than.
fn create_like(path: &Path, old: Option<fs::Metadata>) -> io::Result<File> {
    let Some(old) = old else {
        return File::create_new(path);
    };
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.write(true).create_new(true).open(path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away; others can still keep its group.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&file, None, Some(old.gid())));
    }
    file.set_permissions(old.permissions())?;
    Ok(file)
}
