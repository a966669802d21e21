//! The project's files, and which server each goes to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::server::Server;
use crate::client::{Client, ClientBuilder};
use crate::config::{Config, ServerConfig};
use crate::disk::{Event, Tree};
use crate::error::{Result, WorkspaceError};
use crate::root::Root;

/// The most sub-projects for which a file is opened when a server starts.
const MAX_SEEDS: usize = 16;

pub(super) struct Project {
    pub(super) root: Root,
    pub(super) servers: Vec<Server>,
    /// What the clients of all servers have in common.
    pub(super) client: ClientBuilder,
    pub(super) index_timeout: Duration,
    /// Absent until the first scan.
    tree: Mutex<Option<Tree>>,
    /// How many files have each extension that some server lists.
    census: Mutex<BTreeMap<String, usize>>,
}

/// A server with its share of the project's files.
pub(super) struct Share<'a> {
    pub(super) server: &'a Server,
    pub(super) extensions: Vec<String>,
    pub(super) files: usize,
    /// How to get a server, if none of those for these files is installed.
    pub(super) missing: Option<String>,
}

impl Share<'_> {
    pub(super) fn installed(&self) -> Result<&Server> {
        let Some(advice) = self.missing.clone() else {
            return Ok(self.server);
        };
        Err(WorkspaceError::NoServer {
            files: format!(".{} files", self.extensions.join(", .")),
            advice,
        })
    }
}

impl Project {
    pub(super) fn new(root: Root, config: Config) -> Self {
        let census = config
            .servers
            .iter()
            .flat_map(|server| &server.extensions)
            .map(|extension| (extension.clone(), 0));
        let client = Client::builder()
            .root(root.path())
            .timeout(config.request_timeout);
        Self {
            root,
            census: Mutex::new(census.collect()),
            servers: config.servers.into_iter().map(Server::new).collect(),
            client: config.tap.into_iter().fold(client, ClientBuilder::tap),
            index_timeout: config.index_timeout,
            tree: Mutex::new(None),
        }
    }

    /// Passes the disk's changes on to the servers, which hear of them before their next query.
    pub(super) async fn refresh(self: &Arc<Self>) {
        self.update(Tree::refresh).await;
    }

    /// As [`refresh`](Self::refresh), looking at every file.
    pub(super) async fn scan(self: &Arc<Self>) {
        self.update(Tree::scan).await;
    }

    async fn update(self: &Arc<Self>, changes: fn(&mut Tree) -> Vec<(PathBuf, Event)>) {
        self.with_tree(move |project, tree| project.announce(changes(tree)))
            .await;
    }

    /// Scans now and then, with half a percent of a core, for what a watcher cannot see.
    pub(super) async fn audit(project: Weak<Self>) {
        let mut cost = Duration::ZERO;
        loop {
            tokio::time::sleep((cost * 200).max(Duration::from_secs(60))).await;
            let Some(project) = project.upgrade() else {
                return;
            };
            let start = Instant::now();
            project.scan().await;
            cost = start.elapsed();
        }
    }

    async fn with_tree<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &mut Tree) -> T + Send + 'static,
    ) -> T {
        let project = self.clone();
        super::blocking(move || {
            let mut tree = project.tree.lock();
            let tree = tree.get_or_insert_with(|| {
                let mut tree = Tree::new(project.root.path());
                project.announce(tree.scan());
                tree
            });
            work(&project, tree)
        })
        .await
    }

    fn announce(&self, events: Vec<(PathBuf, Event)>) {
        self.servers.iter().for_each(|server| server.note(&events));
        let mut census = self.census.lock();
        for (file, event) in &events {
            match (census.get_mut(extension(file)), event) {
                (Some(count), Event::Created) => *count += 1,
                (Some(count), Event::Deleted) => *count -= 1,
                _ => {}
            }
        }
    }

    /// The server for a file.
    pub(super) async fn route(&self, file: &Path) -> Result<&Server> {
        let Some(share) = self.share(extension(file), 0).await else {
            let advice = "add one for its extension in a configuration file".into();
            return Err(WorkspaceError::NoServer {
                files: self.root.relative(file).display().to_string(),
                advice,
            });
        };
        share.installed()?;
        Ok(share.server)
    }

    /// The servers for the languages that the project has files in.
    pub(super) async fn shares(self: &Arc<Self>) -> Vec<Share<'_>> {
        self.refresh().await;
        let census = self.census.lock().clone();
        let mut shares: Vec<Share<'_>> = Vec::new();
        for (extension, files) in census.into_iter().filter(|(_, files)| *files > 0) {
            let Some(share) = self.share(&extension, files).await else {
                continue;
            };
            match shares
                .iter_mut()
                .find(|other| std::ptr::eq(other.server, share.server))
            {
                Some(other) => {
                    other.files += files;
                    other.extensions.push(extension);
                }
                None => shares.push(share),
            }
        }
        shares
    }

    async fn share(&self, extension: &str, files: usize) -> Option<Share<'_>> {
        let share = |server, missing| Share {
            server,
            extensions: vec![extension.into()],
            files,
            missing,
        };
        let lists = |server: &&Server| server.config.extensions.iter().any(|own| own == extension);
        let candidates: Vec<_> = self.servers.iter().filter(lists).collect();
        for &server in &candidates {
            if server.launcher.is_installed(&self.root).await {
                return Some(share(server, None));
            }
        }
        let advice: Vec<_> = candidates
            .iter()
            .map(|server| server.launcher.advice())
            .collect();
        Some(share(candidates.first()?, Some(advice.join("; or "))))
    }

    /// Up to `limit` files with these extensions, the latest changed first.
    pub(super) async fn newest(
        self: &Arc<Self>,
        extensions: Vec<String>,
        limit: usize,
    ) -> Vec<PathBuf> {
        self.with_tree(move |_, tree| {
            let mut files: Vec<_> = tree
                .files()
                .filter(|file| extensions.iter().any(|own| own == extension(file)))
                .collect();
            files.sort_by_cached_key(|file| std::cmp::Reverse(tree.modified(file)));
            files.into_iter().take(limit).map(PathBuf::from).collect()
        })
        .await
    }

    /// One source file of each sub-project, from its `src` folder if it has one.
    pub(super) async fn seeds(self: &Arc<Self>, config: Arc<ServerConfig>) -> Vec<PathBuf> {
        self.with_tree(move |project, tree| {
            let marked = tree
                .files()
                .filter(|file| config.is_project_file(file))
                .filter_map(Path::parent);
            let folders: BTreeSet<_> = marked.chain([project.root.path()]).collect();
            let first = |folder: &Path| {
                tree.files_under(folder)
                    .find(|file| config.serves(file))
                    .map(PathBuf::from)
            };
            folders
                .into_iter()
                .take(MAX_SEEDS)
                .filter_map(|folder| first(&folder.join("src")).or_else(|| first(folder)))
                .collect()
        })
        .await
    }
}

fn extension(file: &Path) -> &str {
    file.extension()
        .and_then(|extension| extension.to_str())
        .unwrap_or_default()
}
