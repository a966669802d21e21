//! Why a [`Workspace`](crate::Workspace) could not answer.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use crate::answer::{Candidate, State};

pub(crate) type Result<T, E = WorkspaceError> = std::result::Result<T, E>;

/// Why a [`Workspace`](crate::Workspace) could not answer or edit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum WorkspaceError {
    /// No server for these files is installed or configured.
    #[error("no language server for {files}: {advice}")]
    NoServer { files: String, advice: String },
    /// The server lacks the capability.
    #[error("{server} does not support {method}")]
    Unsupported { server: String, method: String },
    /// The server did not answer in time.
    #[error("{server} timed out on {method}")]
    Timeout { server: String, method: String },
    /// The server ended or could not start. The cause quotes its last words.
    #[error("{server} crashed: {cause}")]
    Crashed { server: String, cause: String },
    /// The server answered with an error, or with something unreadable.
    #[error("{server} failed {method}: {cause}")]
    Failed {
        server: String,
        method: String,
        cause: String,
    },
    /// Nothing has that name. Unless the state is complete, it may still exist.
    #[error("{what} was not found (the search was {state})")]
    NotFound { what: String, state: State },
    /// Several symbols have that name.
    #[error("`{symbol}` is ambiguous; repeat with the symbol, file and line of one of these:{}", list(.candidates))]
    Ambiguous {
        symbol: String,
        candidates: Vec<Candidate>,
    },
    /// The edit was planned on an incomplete index, and may miss places.
    #[error("nothing was changed: the edit may miss places, as its state is {state}")]
    Incomplete { state: State },
    /// A file is no longer what the server saw.
    #[error("nothing was changed: {} changed after the edit was planned", .file.display())]
    Changed { file: PathBuf },
    /// The edit cannot be applied faithfully.
    #[error("nothing was changed: {reason}")]
    BadEdit { reason: String },
    /// The path, or a link on it, leads out of the project.
    #[error("{} is outside the project's root", .file.display())]
    OutsideRoot { file: PathBuf },
    /// An argument or the configuration is wrong.
    #[error("{reason}")]
    Invalid { reason: String },
    /// A file could not be read or written.
    #[error("{}: {cause}", .file.display())]
    Io { file: PathBuf, cause: io::Error },
}

impl WorkspaceError {
    pub(crate) fn io(file: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io {
            file: file.into(),
            cause,
        }
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid {
            reason: reason.into(),
        }
    }

    pub(crate) fn bad_edit(reason: impl Into<String>) -> Self {
        Self::BadEdit {
            reason: reason.into(),
        }
    }
}

/// The caller's mistakes become invalid params, which a peer is told of. The rest is internal.
impl From<WorkspaceError> for crate::Error {
    fn from(error: WorkspaceError) -> Self {
        use WorkspaceError::{Ambiguous, Invalid, NotFound, OutsideRoot};
        match error {
            Ambiguous { .. } | Invalid { .. } | NotFound { .. } | OutsideRoot { .. } => {
                Self::invalid_params(error)
            }
            _ => Self::internal(error),
        }
    }
}

fn list(candidates: &[Candidate]) -> String {
    const SHOWN: usize = 30;
    let mut list = String::new();
    for Candidate { symbol, location } in candidates.iter().take(SHOWN) {
        let _ = write!(list, "\n{symbol}  {location}: {}", location.preview);
    }
    if candidates.len() > SHOWN {
        let _ = write!(
            list,
            "\n({} in all; give a file or a longer path to narrow them)",
            candidates.len()
        );
    }
    list
}
