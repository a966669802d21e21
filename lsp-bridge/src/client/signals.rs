//! What a server has told the client of its own accord. No I/O happens here.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::root;

/// The most progress tokens, registrations, files with diagnostics or edits that are kept.
const MAX_KEPT: usize = 4096;

/// What the client answers a server's questions from.
#[derive(Clone, Default)]
pub(crate) struct Profile {
    pub(crate) root: PathBuf,
    pub(crate) settings: Value,
    /// The text to look out for in the server's log.
    pub(crate) log_mark: Option<String>,
    /// How the progress tokens of the server's checker start.
    pub(crate) check_token: Option<&'static str>,
}

impl Profile {
    pub(super) fn folders(&self) -> Value {
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        json!([{ "uri": root::uri(&self.root), "name": name }])
    }
}

pub(crate) struct Signals {
    profile: Profile,
    registrations: HashMap<String, Registration>,
    pub(crate) progress: Work,
    pub(crate) checks: Work,
    pub(crate) status: Status,
    pub(crate) logged_mark: bool,
    pub(crate) pushed: HashMap<PathBuf, Pushed>,
    /// Whether any pushed diagnostics have carried a version.
    pub(crate) pushes_versions: bool,
    /// Collects `workspace/applyEdit` while it is `Some`; at other times edits are declined.
    pub(crate) edits: Option<Vec<Value>>,
}

/// Work that a server reports progress on.
pub(crate) struct Work {
    active: HashSet<String>,
    pub(crate) begun: u64,
    changed_at: Instant,
}

impl Work {
    fn new() -> Self {
        Self {
            active: HashSet::new(),
            begun: 0,
            changed_at: Instant::now(),
        }
    }

    pub(crate) fn idle_since(&self) -> Option<Instant> {
        self.active.is_empty().then_some(self.changed_at)
    }
}

#[derive(Default)]
pub(crate) struct Status {
    pub(crate) quiescent: bool,
    /// How often the server has said that it is busy.
    pub(crate) busy: u64,
    pub(crate) trouble: Option<String>,
}

pub(crate) struct Pushed {
    pub(crate) version: Option<i64>,
    pub(crate) at: Instant,
    pub(crate) items: Vec<Value>,
}

struct Registration {
    method: String,
    globs: Vec<GlobMatcher>,
}

impl Signals {
    pub(super) fn new(profile: Profile) -> Self {
        Self {
            profile,
            registrations: HashMap::new(),
            progress: Work::new(),
            checks: Work::new(),
            status: Status::default(),
            logged_mark: false,
            pushed: HashMap::new(),
            pushes_versions: false,
            edits: None,
        }
    }

    pub(super) fn registered(&self, method: &str) -> bool {
        self.registrations
            .values()
            .any(|registration| registration.method == method)
    }

    /// Whether the server asked to hear of changes to this file.
    pub(crate) fn watches(&self, file: &Path) -> bool {
        let relative = file.strip_prefix(&self.profile.root).unwrap_or(file);
        let mut globs = self
            .registrations
            .values()
            .flat_map(|registration| &registration.globs);
        globs.any(|glob| glob.is_match(file) || glob.is_match(relative))
    }

    /// The answer to a server's request, or `None` for an unknown method.
    pub(super) fn answer(&mut self, method: &str, mut params: Value) -> Option<Value> {
        match method {
            "workspace/configuration" => {
                return Some(
                    items(&params["items"])
                        .map(|item| self.setting(item))
                        .collect(),
                );
            }
            "workspace/workspaceFolders" => return Some(self.profile.folders()),
            "window/showDocument" => return Some(json!({ "success": false })),
            "workspace/applyEdit" => {
                let edits = self.edits.as_mut().filter(|edits| edits.len() < MAX_KEPT);
                let taken = edits
                    .zip(params.get_mut("edit"))
                    .map(|(edits, edit)| edits.push(edit.take()));
                return Some(json!({ "applied": taken.is_some() }));
            }
            "client/registerCapability" => {
                items(&params["registrations"]).for_each(|item| self.register(item))
            }
            "client/unregisterCapability" => {
                // The protocol keeps the misspelling.
                for item in items(&params["unregisterations"]) {
                    self.registrations.remove(&item["id"].to_string());
                }
            }
            "window/workDoneProgress/create" | "window/showMessageRequest" => {}
            _ if method.starts_with("workspace/") && method.ends_with("/refresh") => {}
            _ => return None,
        }
        Some(Value::Null)
    }

    pub(super) fn observe(&mut self, method: &str, params: &Value) {
        let message = params["message"].as_str();
        match method {
            "$/progress" => self.track(params),
            "textDocument/publishDiagnostics" => self.store(params),
            "experimental/serverStatus" => {
                self.status.quiescent = params["quiescent"] == true;
                self.status.busy += u64::from(!self.status.quiescent);
                let healthy = params["health"]
                    .as_str()
                    .is_none_or(|health| health == "ok");
                self.status.trouble =
                    (!healthy).then(|| message.unwrap_or("an unnamed problem").trim().into());
            }
            "window/logMessage" | "window/showMessage" => {
                let mark = self.profile.log_mark.as_deref();
                self.logged_mark |= message
                    .zip(mark)
                    .is_some_and(|(message, mark)| message.contains(mark));
            }
            _ => {}
        }
    }

    fn setting(&self, item: &Value) -> Value {
        let section = item["section"]
            .as_str()
            .unwrap_or_default()
            .split('.')
            .filter(|key| !key.is_empty());
        section
            .fold(&self.profile.settings, |settings, key| &settings[key])
            .clone()
    }

    fn register(&mut self, item: &Value) {
        // Servers put the root in a pattern as it is, brackets included.
        let root = format!("{}/", self.profile.root.display());
        let glob = |watcher: &Value| {
            let pattern = watcher["globPattern"].as_str()?;
            GlobBuilder::new(pattern.strip_prefix(&root).unwrap_or(pattern))
                .literal_separator(true)
                .build()
                .ok()
        };
        let globs = items(&item["registerOptions"]["watchers"])
            .filter_map(glob)
            .map(|glob| glob.compile_matcher());
        if self.registrations.len() < MAX_KEPT {
            let method = item["method"].as_str().unwrap_or_default().into();
            self.registrations.insert(
                item["id"].to_string(),
                Registration {
                    method,
                    globs: globs.collect(),
                },
            );
        }
    }

    fn track(&mut self, params: &Value) {
        let token = params["token"]
            .as_str()
            .map_or_else(|| params["token"].to_string(), String::from);
        let is_check = self
            .profile
            .check_token
            .is_some_and(|start| token.starts_with(start));
        let work = if is_check {
            &mut self.checks
        } else {
            &mut self.progress
        };
        match params["value"]["kind"].as_str() {
            Some("begin") if work.active.len() < MAX_KEPT => {
                work.active.insert(token);
                work.begun += 1;
            }
            Some("end") => drop(work.active.remove(&token)),
            _ => return,
        }
        work.changed_at = Instant::now();
    }

    fn store(&mut self, params: &Value) {
        let Some(file) = params["uri"].as_str().and_then(|uri| root::file_of(&uri)) else {
            return;
        };
        let version = params["version"].as_i64();
        self.pushes_versions |= version.is_some();
        self.pushed.insert(
            file,
            Pushed {
                version,
                at: Instant::now(),
                items: items(&params["diagnostics"]).cloned().collect(),
            },
        );
        if self.pushed.len() > MAX_KEPT {
            let oldest = self
                .pushed
                .iter()
                .min_by_key(|(_, pushed)| (!pushed.items.is_empty(), pushed.at));
            let oldest = oldest.map(|(file, _)| file.clone()).unwrap_or_default();
            self.pushed.remove(&oldest);
        }
    }
}

/// The members of an array; none for anything else.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_root_in_a_watchers_pattern_is_no_pattern() {
        let mut signals = Signals::new(Profile {
            root: "/a [b]".into(),
            ..Profile::default()
        });
        let watchers = json!([{ "globPattern": "/a [b]/**/*.json" }]);
        signals.register(&json!({ "id": "1", "registerOptions": { "watchers": watchers } }));
        assert!(signals.watches(Path::new("/a [b]/c/package.json")));
        assert!(!signals.watches(Path::new("/a [b]/c/notes.txt")));
    }
}
