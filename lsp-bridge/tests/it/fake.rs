//! A scripted language server on loopback, for a toy language in `.toy` files.
//!
//! `def name` declares, and belongs to the last unindented `def` if it is
//! indented. Any other equal word is a use. `BAD` is an error. Like real
//! servers, it reads unopened files only once, and knows only LF as a line end.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tieline_lsp_bridge::{Config, Location, Readiness, ServerConfig, Workspace};
use url::Url;

/// What a script does with a request, given the ordinary answer.
pub(crate) enum Act {
    Answer(Value),
    Fail(i64),
    Ignore,
    Crash,
}

type Script = dyn Fn(&Link, &str, &Value, Value) -> Act + Send + Sync;

pub(crate) struct Project {
    _folder: TempDir,
    pub(crate) root: PathBuf,
    pub(crate) port: u16,
    /// Every message that the server has received.
    log: Arc<Mutex<Vec<Value>>>,
}

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        Self::scripted(files, |_, _, _, answer| Act::Answer(answer))
    }

    /// The script also sees notifications, and replies as the method `""`.
    pub(crate) fn scripted(
        files: &[(&str, &str)],
        script: impl Fn(&Link, &str, &Value, Value) -> Act + Send + Sync + 'static,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(folder.path()).unwrap().join("a [é] b");
        std::fs::create_dir(&root).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let project = Self {
            _folder: folder,
            root,
            port: listener.local_addr().unwrap().port(),
            log: Arc::default(),
        };
        files
            .iter()
            .for_each(|(name, content)| project.write(name, content));
        let (root, log, script) = (project.root.clone(), project.log.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (root, log, script) = (root.clone(), log.clone(), script.clone());
                std::thread::spawn(move || serve(stream, &root, &log, &*script));
            }
        });
        project
    }

    pub(crate) fn server(&self) -> ServerConfig {
        let server = ServerConfig::tcp("toy", format!("127.0.0.1:{}", self.port));
        server
            .extensions(["toy"])
            .project_files(["toy.json"])
            .readiness(Readiness::Immediate)
    }

    pub(crate) fn open(&self) -> Workspace {
        self.open_with(Config::empty().server(self.server()))
    }

    pub(crate) fn open_with(&self, config: Config) -> Workspace {
        Workspace::with_config(&self.root, config).unwrap()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub(crate) fn log(&self) -> Vec<Value> {
        self.log.lock().clone()
    }

    pub(crate) fn received(&self, method: &str) -> Vec<Value> {
        self.log()
            .into_iter()
            .filter(|message| message["method"] == method)
            .collect()
    }
}

pub(crate) async fn eventually(mut condition: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

pub(crate) fn shown(locations: &[Location]) -> Vec<String> {
    locations
        .iter()
        .map(|location| location.to_string().replace('\\', "/"))
        .collect()
}

/// The URI of `name`, beside the document that `params` is about.
pub(crate) fn sibling(params: &Value, name: &str) -> String {
    Url::parse(params["textDocument"]["uri"].as_str().unwrap())
        .unwrap()
        .join(name)
        .unwrap()
        .into()
}

pub(crate) fn range(line: usize, start: usize, end: usize) -> Value {
    json!({ "start": { "line": line, "character": start }, "end": { "line": line, "character": end } })
}

/// The server's way to the client.
#[derive(Clone)]
pub(crate) struct Link(Arc<Mutex<TcpStream>>);

impl Link {
    pub(crate) fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        let _ = self
            .0
            .lock()
            .write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub(crate) fn progress(&self, kind: &str) {
        self.notify(
            "$/progress",
            json!({ "token": 1, "value": { "kind": kind, "title": "Indexing" } }),
        );
    }
}

fn serve(stream: TcpStream, root: &Path, log: &Mutex<Vec<Value>>, script: &Script) {
    stream.set_nodelay(true).unwrap();
    let link = Link(Arc::new(Mutex::new(stream.try_clone().unwrap())));
    let mut toy = Toy::default();
    for path in root.read_dir().unwrap().flatten().map(|entry| entry.path()) {
        if let (true, Ok(bytes)) = (
            path.extension().is_some_and(|e| e == "toy"),
            std::fs::read(&path),
        ) {
            toy.files
                .insert(path, (0, String::from_utf8_lossy(&bytes).into()));
        }
    }
    let mut reader = BufReader::new(&stream);
    while let Some(message) = read(&mut reader) {
        log.lock().push(message.clone());
        let (method, id) = (
            message["method"].as_str().unwrap_or_default(),
            &message["id"],
        );
        let params = if method.is_empty() {
            &message
        } else {
            &message["params"]
        };
        match script(&link, method, params, toy.answer(method, params)) {
            Act::Crash => break,
            _ if method == "exit" => break,
            _ if id.is_null() || method.is_empty() => {}
            Act::Answer(result) => {
                toy.utf8 |=
                    method == "initialize" && result["capabilities"]["positionEncoding"] == "utf-8";
                link.send(json!({ "id": id, "result": result }));
            }
            Act::Fail(code) => {
                link.send(json!({ "id": id, "error": { "code": code, "message": "scripted" } }))
            }
            Act::Ignore => {}
        }
    }
    let _ = stream.shutdown(Shutdown::Both);
}

fn read(reader: &mut impl BufRead) -> Option<Value> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|&read| read > 0)?;
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("Content-Length: "))?
        .parse()
        .ok()?;
    serde_json::from_reader(reader.take(length)).ok()
}

#[derive(Default)]
struct Toy {
    files: BTreeMap<PathBuf, (i64, String)>,
    utf8: bool,
}

struct Word {
    uri: String,
    name: String,
    range: Value,
    declares: bool,
    nested: bool,
}

impl Word {
    fn location(&self) -> Value {
        json!({ "uri": self.uri, "range": self.range })
    }
}

impl Toy {
    fn words(&self, only: Option<&Path>) -> Vec<Word> {
        let width = |text: &str| {
            if self.utf8 {
                text.len()
            } else {
                text.encode_utf16().count()
            }
        };
        let mut words = Vec::new();
        for (path, (_, text)) in self
            .files
            .iter()
            .filter(|(path, _)| only.is_none_or(|only| only == *path))
        {
            let uri = Url::from_file_path(path).unwrap().to_string();
            for (number, line) in text.split('\n').enumerate() {
                for name in line
                    .split(|c: char| !c.is_ascii_alphanumeric())
                    .filter(|name| !["", "def"].contains(name))
                {
                    let before = &line[..name.as_ptr() as usize - line.as_ptr() as usize];
                    let range = range(number, width(before), width(before) + name.len());
                    let (declares, nested) = (before.ends_with("def "), line.starts_with(' '));
                    words.push(Word {
                        uri: uri.clone(),
                        name: name.into(),
                        range,
                        declares,
                        nested,
                    });
                }
            }
        }
        words
    }

    fn answer(&mut self, method: &str, params: &Value) -> Value {
        let document = &params["textDocument"];
        let path = document["uri"]
            .as_str()
            .map(|uri| Url::parse(uri).unwrap().to_file_path().unwrap())
            .unwrap_or_default();
        if let Some(text) = document["text"]
            .as_str()
            .or(params["contentChanges"][0]["text"].as_str())
        {
            let (file, version) = (
                self.files.entry(path.clone()).or_default(),
                document["version"].as_i64().unwrap(),
            );
            if version > file.0 {
                *file = (version, text.into());
            }
        }
        let own = self.words(Some(&path));
        let here = own
            .iter()
            .find(|word| word.range["start"] == params["position"]);
        let namesakes = || {
            self.words(None)
                .into_iter()
                .filter(|word| here.is_some_and(|here| here.name == word.name))
        };
        let problems = || {
            own.iter()
                .filter(|word| word.name == "BAD")
                .map(|word| json!({ "range": word.range, "message": "bad" }))
        };
        match method {
            "initialize" => json!({ "capabilities": {
                "definitionProvider": true, "referencesProvider": {}, "renameProvider": true, "hoverProvider": true,
                "documentSymbolProvider": true, "workspaceSymbolProvider": true, "diagnosticProvider": {},
                "codeActionProvider": { "resolveProvider": true }, "executeCommandProvider": { "commands": ["fix"] },
                "documentFormattingProvider": true, "completionProvider": {}, "callHierarchyProvider": true,
            } }),
            "textDocument/documentSymbol" => {
                let mut tree: Vec<Value> = Vec::new();
                for word in own.iter().filter(|word| word.declares) {
                    let symbol = json!({ "name": word.name, "kind": 12, "range": word.range, "selectionRange": word.range, "children": [] });
                    match tree.last_mut().filter(|_| word.nested) {
                        Some(parent) => {
                            parent["range"]["end"] = word.range["end"].clone();
                            parent["children"].as_array_mut().unwrap().push(symbol);
                        }
                        None => tree.push(symbol),
                    }
                }
                tree.into()
            }
            "workspace/symbol" => {
                let words = self.words(None).into_iter();
                let found = words.filter(|word| {
                    word.declares && word.name.contains(params["query"].as_str().unwrap())
                });
                found.map(|word| json!({ "name": word.name, "kind": 12, "location": word.location() })).collect()
            }
            "textDocument/definition" => match here.filter(|here| here.declares) {
                Some(here) => here.location(),
                None => namesakes()
                    .filter(|word| word.declares)
                    .map(|word| word.location())
                    .collect(),
            },
            "textDocument/references" => namesakes().map(|word| word.location()).collect(),
            "textDocument/hover" => {
                json!({ "contents": [{ "language": "toy", "value": here.map(|word| &word.name) }, "Docs."] })
            }
            "textDocument/rename" => {
                let mut changes = BTreeMap::<_, Vec<_>>::new();
                for word in namesakes() {
                    changes
                        .entry(word.uri)
                        .or_default()
                        .push(json!({ "range": word.range, "newText": params["newName"] }));
                }
                json!({ "changes": changes })
            }
            "textDocument/diagnostic" => {
                json!({ "kind": "full", "items": problems().collect::<Vec<_>>() })
            }
            // For a script that pushes diagnostics.
            "textDocument/didOpen" | "textDocument/didChange" => {
                json!({ "uri": document["uri"], "version": document["version"], "diagnostics": problems().collect::<Vec<_>>() })
            }
            _ => Value::Null,
        }
    }
}

/// Two files that declare `work` and use it twice.
pub(crate) const TWO_FILES: &[(&str, &str)] = &[("a.toy", "def work\nwork\n"), ("b.toy", "work\n")];
