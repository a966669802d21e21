//! Changes to files: v1 sends both texts, and v2 a patch.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tieline_jsonrpc::open_enum;
use tieline_jsonrpc::wire::{lenient, lenient_items};

/// How long to look for the shortest patch before settling for a longer one.
const DIFF_TIME: Duration = Duration::from_millis(40);

message! {
    /// A file's text before and after an edit. A v2 client gets it as [`FileChanges`].
    pub struct Diff {
        /// The file, as an absolute path.
        path: PathBuf,
        /// The text after.
        new_text: String,
    }
    optional {
        /// The text before. None for a new file.
        #[serde(deserialize_with = "lenient")]
        old_text: String,
    }
}

impl Diff {
    /// The edit in Git's patch format, with absolute paths.
    pub fn to_patch(&self) -> String {
        let path = git_quoted(&self.path);
        let (mode, old_path) = match self.old_text {
            Some(_) => ("", path.as_str()),
            None => ("new file mode 100644\n", "/dev/null"),
        };
        let old_text = self.old_text.as_deref().unwrap_or_default();
        // Git ends a line at `\n` alone, where the library also would at `\r`.
        let [old, new] =
            [old_text, &self.new_text].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let diff = similar::TextDiff::configure()
            .timeout(DIFF_TIME)
            .newline_terminated(true)
            .diff_slices(&old, &new);
        let mut hunks = diff.unified_diff();
        let hunks = hunks.header(old_path, &path);
        format!("diff --git {path} {path}\n{mode}{hunks}")
    }
}

/// A path as Git writes it: in C's quotes if it holds anything unusual.
fn git_quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    let plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    if path.bytes().all(plain) {
        return path.into_owned();
    }
    let mut quoted = String::from('"');
    for byte in path.bytes() {
        // Writing to a string cannot fail.
        let _ = match byte {
            b'"' | b'\\' | b'\t' | b'\n' | b'\r' => write!(quoted, "{}", byte.escape_ascii()),
            _ if plain(byte) => quoted.write_char(byte.into()),
            _ => write!(quoted, "\\{byte:03o}"),
        };
    }
    quoted + "\""
}

message! {
    /// What happened to some files. A v1 client gets it as text.
    pub struct FileChanges {
        /// The files.
        #[serde(deserialize_with = "lenient_items::<_, FileChange, _>")]
        changes: Vec<FileChange>,
    }
    optional {
        /// The changes to show.
        #[serde(deserialize_with = "lenient")]
        patch: Patch,
    }
}

impl From<Diff> for FileChanges {
    fn from(diff: Diff) -> Self {
        let operation = match diff.old_text {
            Some(_) => FileOperation::Modify,
            None => FileOperation::Add,
        };
        Self {
            patch: Some(Patch::new("git_patch", diff.to_patch())),
            changes: vec![FileChange::new(operation).path(diff.path).file_type("text")],
            meta: diff.meta,
            extra: diff.extra,
        }
    }
}

message! {
    /// What happened to one file.
    pub struct FileChange {
        /// What was done.
        operation: FileOperation,
    }
    optional {
        /// The file, as an absolute path. Every known operation has one.
        path: PathBuf,
        /// Where it was moved or copied from.
        old_path: PathBuf,
        /// `text`, `binary`, `directory` or `symlink`.
        #[serde(deserialize_with = "lenient")]
        file_type: String,
        /// Its media type.
        #[serde(deserialize_with = "lenient")]
        mime_type: String,
    }
}

open_enum! {
    /// What was done to a file.
    pub enum FileOperation {
        /// It was created.
        Add = "add",
        /// It was removed.
        Delete = "delete",
        /// It was edited.
        Modify = "modify",
        /// It was moved.
        Move = "move",
        /// It was copied.
        Copy = "copy",
    }
}

message! {
    /// Changes as text.
    pub struct Patch {
        /// Usually `git_patch`.
        format: String,
        /// The patch.
        text: String,
    }
}
