//! The server lists that editors and chat applications keep.

mod entry;
mod syntax;
mod variables;

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::ServerConfig;
use syntax::{Fault, Node};
use variables::Variables;

/// Claude Code keeps its history in the same file as its servers.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Reads a list of servers: the `mcpServers` form of Claude Desktop, Claude
/// Code and Cursor, or the `servers` form of VS Code.
///
/// A file that is malformed is an error. A server that is well described but
/// cannot be used, say for a variable that is not set, stays in the list and
/// fails alone when the [`Host`](super::Host) starts it.
#[derive(Clone, Default)]
pub struct ConfigReader {
    workspace: Option<PathBuf>,
    inputs: BTreeMap<String, String>,
    environment: BTreeMap<String, String>,
}

impl ConfigReader {
    /// A reader that takes variables from this process's environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `${workspaceFolder}`, which is also the base of relative `cwd` and
    /// `envFile` paths. By default it is the folder that holds the file, or
    /// the one above a `.vscode` or `.cursor` folder.
    #[must_use]
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace = Some(folder.into());
        self
    }

    /// Gives the value of `${input:ID}`.
    #[must_use]
    pub fn input(mut self, id: impl Into<String>, value: impl Into<String>) -> Self {
        self.inputs.insert(id.into(), value.into());
        self
    }

    /// Gives the value of `${NAME}` and `${env:NAME}`, in place of the environment's.
    #[must_use]
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    /// Reads the file at `path`.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<ServerConfig>, ConfigError> {
        let path = path.as_ref();
        self.parse(path, &read_text(path)?)
    }

    /// Reads `text` as the content of the file at `path`.
    pub fn parse(
        &self,
        path: impl AsRef<Path>,
        text: &str,
    ) -> Result<Vec<ServerConfig>, ConfigError> {
        let file = File {
            path: path.as_ref(),
            text: text.trim_start_matches('\u{feff}'),
        };
        let workspace = match &self.workspace {
            Some(folder) => std::path::absolute(folder),
            None => std::path::absolute(file.path).map(workspace_of),
        };
        let workspace = workspace.map_err(|error| ConfigError::new(file.path, error))?;
        self.servers(&file, &workspace)
            .map_err(|fault| file.locate(fault))
    }

    fn servers(&self, file: &File<'_>, workspace: &Path) -> Result<Vec<ServerConfig>, Fault> {
        let Some(document) = syntax::parse(file.text)? else {
            return Ok(Vec::new());
        };
        let root = Node::root(&document);
        let mut inputs = input_defaults(&root)?;
        inputs.extend(self.inputs.clone());
        let variables = Variables {
            environment: &|name| {
                let given = self.environment.get(name).cloned();
                given.or_else(|| std::env::var(name).ok())
            },
            inputs: &inputs,
            workspace,
        };

        let mut names = std::collections::BTreeSet::new();
        let mut servers = Vec::new();
        for list in lists(&root)? {
            for (name, node) in list.members()? {
                if !names.insert(name) {
                    return Err(node.fault("is listed twice"));
                }
                servers.extend(entry::read(name, &node, file, &variables)?);
            }
        }
        Ok(servers)
    }
}

impl fmt::Debug for ConfigReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigReader")
            .field("workspace", &self.workspace)
            .field("inputs", &self.inputs.keys())
            .field("variables", &self.environment.keys())
            .finish()
    }
}

/// The objects that map names to servers. VS Code's `settings.json` has its own under `mcp`.
fn lists<'a>(root: &Node<'a>) -> Result<Vec<Node<'a>>, Fault> {
    let mut lists = Vec::from_iter(root.get("mcpServers")?);
    lists.extend(root.get("servers")?);
    if let Some(settings) = root.get("mcp")? {
        lists.extend(settings.get("servers")?);
    }
    if lists.is_empty() && !root.members()?.is_empty() {
        return Err(root.fault("has neither \"mcpServers\" nor \"servers\""));
    }
    Ok(lists)
}

fn input_defaults(root: &Node<'_>) -> Result<BTreeMap<String, String>, Fault> {
    let mut defaults = BTreeMap::new();
    let settings = root.get("mcp")?;
    if let Some(inputs) = settings.as_ref().unwrap_or(root).get("inputs")? {
        for input in inputs.items()? {
            if let (Some(id), Some(default)) = (input.get("id")?, input.get("default")?) {
                defaults.insert(id.string()?.to_owned(), default.scalar()?.to_owned());
            }
        }
    }
    Ok(defaults)
}

fn workspace_of(mut path: PathBuf) -> PathBuf {
    path.pop();
    if path.ends_with(".vscode") || path.ends_with(".cursor") {
        path.pop();
    }
    path
}

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces.
fn read_text(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new(path, error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let limit = format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(ConfigError::new(path, limit));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let unreadable = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER);
    match unreadable {
        Some(offset) => Err(File { path, text: &text }.locate(Fault {
            offset,
            cause: "this is not UTF-8 text; save the file as UTF-8".to_owned(),
        })),
        None => Ok(text.into_owned()),
    }
}

struct File<'a> {
    path: &'a Path,
    text: &'a str,
}

impl File<'_> {
    fn locate(&self, fault: Fault) -> ConfigError {
        let before = self.text.get(..fault.offset).unwrap_or(self.text);
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        ConfigError {
            position: Some((
                before.matches('\n').count() + 1,
                last_line.chars().count() + 1,
            )),
            ..ConfigError::new(self.path, fault.cause)
        }
    }
}

/// What is wrong with a configuration file, and where. It never quotes a
/// value, since values may be secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    path: PathBuf,
    position: Option<(usize, usize)>,
    cause: String,
}

impl ConfigError {
    fn new(path: &Path, cause: impl ToString) -> Self {
        Self {
            path: path.to_owned(),
            position: None,
            cause: cause.to_string(),
        }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line and the column, from 1, unless the fault is of the whole file.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position
    }

    /// What is wrong.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some((line, column)) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", self.cause)
    }
}

impl std::error::Error for ConfigError {}

impl From<ConfigError> for tieline_jsonrpc::Error {
    fn from(error: ConfigError) -> Self {
        Self::internal(error)
    }
}
