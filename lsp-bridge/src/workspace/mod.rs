//! A project with its language servers.

mod launcher;
mod lookup;
mod project;
mod server;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use self::lookup::gather;
use self::project::{Project, Share};
use self::server::{Need, Server};
use crate::answer::{
    Answer, Calls, CodeAction, Completion, Definition, Diagnostic, Location, Phase, References,
    ServerStatus, State, Symbol,
};
use crate::config::Config;
use crate::edit::Edit;
use crate::error::{Result, WorkspaceError};
use crate::name::{NamePath, Target};
use crate::root::Root;
use crate::session::Session;

/// The most files of one server that [`Workspace::all_diagnostics`] checks.
const MAX_CHECKED: usize = 200;

/// Code intelligence for one project, from as many language servers as it needs.
///
/// Every query first brings its server in step with the disk. Paths are
/// relative to the root, and lines count from 1. Clones share the servers,
/// which end with the last clone. Dropping a query cancels it at the server.
#[derive(Clone)]
pub struct Workspace {
    project: Arc<Project>,
    background: Arc<Mutex<JoinSet<()>>>,
}

impl Workspace {
    /// Opens a project with the preset servers. See [`with_config`](Self::with_config).
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::with_config(root, Config::default())
    }

    /// Opens a project, and starts the servers for its languages in the background.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn with_config(root: impl AsRef<Path>, config: Config) -> Result<Self> {
        let project = Arc::new(Project::new(Root::new(root.as_ref())?, config));
        let mut background = JoinSet::new();
        background.spawn(Project::audit(Arc::downgrade(&project)));
        let workspace = Self {
            project,
            background: Arc::new(Mutex::new(background)),
        };
        workspace.warm();
        Ok(workspace)
    }

    /// The project's canonical path.
    pub fn root(&self) -> &Path {
        self.project.root.path()
    }

    /// The symbols of a file, each followed by those inside it.
    pub async fn outline(&self, file: impl AsRef<Path>) -> Result<Answer<Vec<Symbol>>> {
        self.in_file(file.as_ref(), Need::Text, |session, file| async move {
            session.outline(&file).await
        })
        .await
    }

    /// The symbols whose name resembles `query`, best first. A path such as `Type::method` is matched exactly.
    pub async fn find_symbol(&self, query: &str) -> Result<Answer<Vec<Symbol>>> {
        let (name, need) = (&NamePath::parse(query)?, Need::Index(self.deadline()));
        let search = |session: Arc<Session>| async move {
            if name.qualifiers.is_empty() {
                return session.search(&name.name).await;
            }
            Ok(session
                .locate_anywhere(name)
                .await?
                .into_iter()
                .filter_map(|anchor| anchor.declared)
                .collect())
        };
        let shares = self.shares().await?;
        let mut answer = gather(
            join_all(
                shares
                    .iter()
                    .map(|share| self.in_share(share, need, search)),
            )
            .await,
        )?;
        let wanted = name.name.to_lowercase();
        answer.value.sort_by_cached_key(|symbol| {
            let own = symbol.path.rsplit("::").next().unwrap_or_default();
            let distance = own
                .to_lowercase()
                .find(&wanted)
                .map_or(3, |at| 1 + u8::from(at > 0));
            (
                if own == name.name { 0 } else { distance },
                symbol.location.file.clone(),
                symbol.location.span.start,
            )
        });
        answer.value.dedup();
        Ok(answer)
    }

    /// Where a symbol is defined, with its source.
    pub async fn definition(&self, target: impl Into<Target>) -> Result<Answer<Vec<Definition>>> {
        self.at(target.into(), |session, anchor| async move {
            session.definition(&anchor).await
        })
        .await
    }

    /// Where a symbol is declared and used.
    pub async fn references(&self, target: impl Into<Target>) -> Result<Answer<References>> {
        self.at(target.into(), |session, anchor| async move {
            session.references(&anchor).await
        })
        .await
    }

    /// What implements an interface, a trait or one of their methods.
    pub async fn implementations(
        &self,
        target: impl Into<Target>,
    ) -> Result<Answer<Vec<Location>>> {
        self.at(target.into(), |session, anchor| async move {
            session.implementations(&anchor).await
        })
        .await
    }

    /// A symbol's type and documentation, usually as Markdown.
    pub async fn hover(&self, target: impl Into<Target>) -> Result<Answer<String>> {
        self.at(target.into(), |session, anchor| async move {
            session.hover(&anchor).await
        })
        .await
    }

    /// What calls a function, and what it calls.
    pub async fn calls(&self, target: impl Into<Target>) -> Result<Answer<Calls>> {
        self.at(target.into(), |session, anchor| async move {
            session.calls(&anchor).await
        })
        .await
    }

    /// What could be typed on a line, right after the last occurrence of the text `after`.
    pub async fn completion(
        &self,
        file: impl AsRef<Path>,
        line: u32,
        after: &str,
    ) -> Result<Answer<Vec<Completion>>> {
        let need = Need::Index(self.deadline());
        self.in_file(file.as_ref(), need, |session, file| async move {
            session.completion(&file, line, after).await
        })
        .await
    }

    /// The problems in a file as it is on disk now, worst first.
    pub async fn diagnostics(&self, file: impl AsRef<Path>) -> Result<Answer<Vec<Diagnostic>>> {
        let deadline = self.deadline();
        let query = |session: Arc<Session>, file| async move {
            session.diagnostics(&[file], deadline).await
        };
        Ok(self
            .in_file(file.as_ref(), Need::Index(deadline), query)
            .await?
            .map(worst_first))
    }

    /// The problems in the project, worst first. Each server checks at most
    /// 200 files, the latest changed; with more, the answer is unconfirmed.
    pub async fn all_diagnostics(&self) -> Result<Answer<Vec<Diagnostic>>> {
        let shares = self.shares().await?;
        Ok(gather(join_all(shares.iter().map(|share| self.check(share))).await)?.map(worst_first))
    }

    async fn check(&self, share: &Share<'_>) -> Result<Answer<Vec<Diagnostic>>> {
        let deadline = self.deadline();
        let files = &self
            .project
            .newest(share.extensions.clone(), MAX_CHECKED)
            .await;
        let query = |session: Arc<Session>| async move {
            session
                .diagnostics(&session.readable(files), deadline)
                .await
        };
        let mut answer = self.in_share(share, Need::Index(deadline), query).await?;
        if share.files > MAX_CHECKED {
            let (name, total) = (&share.server.config.name, share.files);
            let reason = format!(
                "{name} checked the {MAX_CHECKED} latest changed of {total} files; ask for others by file"
            );
            answer.state = answer.state.and(State::Unconfirmed(reason));
        }
        Ok(answer)
    }

    /// The fixes and refactorings that are offered for a line.
    pub async fn code_actions(
        &self,
        file: impl AsRef<Path>,
        line: u32,
    ) -> Result<Answer<Vec<CodeAction>>> {
        let deadline = self.deadline();
        let query = |session: Arc<Session>, file: std::path::PathBuf| async move {
            Ok(session
                .code_actions(&file, line, deadline)
                .await?
                .into_iter()
                .map(|action| action.0)
                .collect())
        };
        self.in_file(file.as_ref(), Need::Index(deadline), query)
            .await
    }

    /// Plans the code action with this title. If the action is a server's
    /// command, the command runs, and the edits that it asks for are the plan.
    pub async fn code_action(
        &self,
        file: impl AsRef<Path>,
        line: u32,
        title: &str,
    ) -> Result<Answer<Edit>> {
        self.project.scan().await;
        let deadline = self.deadline();
        let query = |session: Arc<Session>, file: std::path::PathBuf| async move {
            session.code_action(&file, line, title, deadline).await
        };
        self.in_file(file.as_ref(), Need::Index(deadline), query)
            .await
    }

    /// Plans the renaming of a symbol, wherever it is used.
    pub async fn rename(&self, target: impl Into<Target>, new_name: &str) -> Result<Answer<Edit>> {
        // Not every server checks, and the result would not parse.
        let is_foreign =
            |c: char| c.is_whitespace() || c.is_control() || "\"`.,:;()[]{}<>=/\\".contains(c);
        if new_name.is_empty()
            || new_name.starts_with(|c: char| c.is_ascii_digit())
            || new_name.contains(is_foreign)
        {
            return Err(WorkspaceError::invalid(format!(
                "the new name {new_name:?} is not an identifier"
            )));
        }
        self.project.scan().await;
        self.at(target.into(), |session, anchor| async move {
            session.rename(&anchor, new_name).await
        })
        .await
    }

    /// Plans the formatting of a file.
    pub async fn format(&self, file: impl AsRef<Path>) -> Result<Answer<Edit>> {
        self.in_file(file.as_ref(), Need::Text, |session, file| async move {
            session.format(&file).await
        })
        .await
    }

    /// Writes a planned edit, wholly or not at all, even if this future is dropped.
    ///
    /// It refuses a plan whose state is not complete, and one whose files have changed since.
    pub async fn apply(&self, plan: &Answer<Edit>) -> Result<()> {
        /// Two edits must not both pass their check before either writes.
        static WRITING: Mutex<()> = Mutex::new(());
        if !plan.state.is_complete() {
            return Err(WorkspaceError::Incomplete {
                state: plan.state.clone(),
            });
        }
        let edit = plan.value.clone();
        blocking(move || {
            let _writing = WRITING.lock();
            edit.write()
        })
        .await
    }

    /// Where the server for each of the project's languages stands. It waits for none of them.
    pub async fn status(&self) -> Vec<ServerStatus> {
        self.warm();
        let status = |share: Share<'_>| ServerStatus {
            name: share.server.config.name.clone(),
            files: share.files,
            phase: share
                .missing
                .map_or_else(|| share.server.phase(), Phase::Missing),
        };
        self.project
            .shares()
            .await
            .into_iter()
            .map(status)
            .collect()
    }

    /// Asks every server to exit, and ends those that do not. Later queries fail.
    pub async fn close(&self) {
        let mut background = std::mem::take(&mut *self.background.lock());
        background.shutdown().await;
        join_all(self.project.servers.iter().map(Server::stop)).await;
    }

    /// Starts, in the background, the servers that are needed and have never run.
    fn warm(&self) {
        let project = self.project.clone();
        let mut background = self.background.lock();
        while background.try_join_next().is_some() {}
        background.spawn(async move {
            let shares = project.shares().await;
            let mut starts = Vec::new();
            for share in &shares {
                starts.extend(share.installed().map(|server| server.warm(&project)));
            }
            join_all(starts).await;
        });
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace")
            .field("root", &self.root())
            .finish_non_exhaustive()
    }
}

/// Sorts diagnostics, and drops those that a server and its compiler both report.
fn worst_first(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    diagnostics.sort_by(|a, b| {
        (a.severity, a.location.key(), &a.message).cmp(&(b.severity, b.location.key(), &b.message))
    });
    diagnostics.dedup();
    diagnostics
}

/// Runs file system work off the runtime's threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and about to drop this task.
        Err(Err(_)) => std::future::pending().await,
    }
}
