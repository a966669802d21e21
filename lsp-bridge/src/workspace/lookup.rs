//! Takes a query to the server or servers that it concerns.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::Workspace;
use super::project::Share;
use super::server::{Need, Server};
use crate::answer::{Answer, State};
use crate::error::{Result, WorkspaceError};
use crate::name::{NamePath, Target};
use crate::session::{Anchor, Session};

impl Workspace {
    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.project.index_timeout
    }

    /// Runs a query about one file.
    pub(super) async fn in_file<T, F>(
        &self,
        file: &Path,
        need: Need,
        query: impl Fn(Arc<Session>, PathBuf) -> F,
    ) -> Result<Answer<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let project = &self.project;
        let file = project.root.resolve(file)?;
        file.metadata()
            .map_err(WorkspaceError::io(project.root.relative(&file)))?;
        project
            .route(&file)
            .await?
            .query(project, need, |session| query(session, file.clone()))
            .await
    }

    /// Runs a query about the one symbol that `target` names.
    pub(super) async fn at<T, F>(
        &self,
        target: Target,
        query: impl Fn(Arc<Session>, Anchor) -> F,
    ) -> Result<Answer<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let (name, need) = (
            NamePath::parse(&target.symbol)?,
            Need::Index(self.deadline()),
        );
        let (name, target, query) = (&name, &target, &query);
        if target.file.is_none() && target.line.is_some()
            || target.line.is_none() && name.occurrence.is_some()
        {
            return Err(WorkspaceError::invalid(
                "a line needs a file, and `name#2` needs a line",
            ));
        }
        if let Some(file) = &target.file {
            let query = |session: Arc<Session>, file: PathBuf| async move {
                let anchor = only(session.locate_in(&file, target.line, name).await?, target)?;
                query(session, anchor).await
            };
            return self.in_file(file, need, query).await;
        }
        let (server, found) = self.find(target, name, need).await?;
        let anchor = &found.value;
        let query = |session: Arc<Session>| async move {
            let anchor = match session.holds(anchor).await? {
                true => anchor.clone(),
                false => only(session.locate_anywhere(name).await?, target)?,
            };
            query(session, anchor).await
        };
        let answer = server.query(&self.project, need, query).await?;
        Ok(Answer {
            state: answer.state.and(found.state),
            ..answer
        })
    }

    /// The one symbol of this name in any language, and its server.
    async fn find(
        &self,
        target: &Target,
        name: &NamePath,
        need: Need,
    ) -> Result<(&Server, Answer<Anchor>)> {
        let shares = self.shares().await?;
        let locate = |session: Arc<Session>| async move { session.locate_anywhere(name).await };
        let answers = join_all(
            shares
                .iter()
                .map(|share| self.in_share(share, need, locate)),
        )
        .await;
        // A language that has no server, or does not have the name, casts no doubt on a symbol found in another.
        let (mut state, mut unrelated, mut failure) = (State::Complete, State::Complete, None);
        let (mut anchors, mut owner) = (Vec::new(), None);
        for (share, answer) in shares.iter().zip(answers) {
            match answer {
                Ok(answer) if answer.value.is_empty() && answer.state != State::Indexing => {
                    unrelated = unrelated.and(answer.state)
                }
                Ok(answer) => {
                    owner = owner.or(answer.value.first().map(|_| share.server));
                    anchors.extend(answer.value);
                    state = state.and(answer.state);
                }
                Err(error @ WorkspaceError::Invalid { .. }) => return Err(error),
                Err(error @ WorkspaceError::NoServer { .. }) if shares.len() > 1 => {
                    unrelated = unrelated.and(left_out(&error))
                }
                Err(error) => {
                    state = state.and(left_out(&error));
                    failure = Some(error);
                }
            }
        }
        match owner {
            Some(server) => Ok((
                server,
                Answer {
                    value: only(anchors, target)?,
                    state,
                },
            )),
            None => Err(failure.unwrap_or_else(|| not_found(target, state.and(unrelated)))),
        }
    }

    /// The project's languages, of which at least one has a server.
    pub(super) async fn shares(&self) -> Result<Vec<Share<'_>>> {
        let shares = self.project.shares().await;
        let Some(largest) = shares
            .iter()
            .max_by_key(|share| (share.missing.is_none(), share.files))
        else {
            let advice =
                "it has no file in a known language; add a server in a configuration file".into();
            return Err(WorkspaceError::NoServer {
                files: "this project".into(),
                advice,
            });
        };
        largest.installed()?;
        Ok(shares)
    }

    pub(super) async fn in_share<T, F>(
        &self,
        share: &Share<'_>,
        need: Need,
        query: impl Fn(Arc<Session>) -> F,
    ) -> Result<Answer<T>>
    where
        F: Future<Output = Result<T>>,
    {
        share.installed()?.query(&self.project, need, query).await
    }
}

/// Joins the lists of several servers. One that failed leaves the rest
/// unconfirmed, or gives the error if they have nothing to show.
pub(super) fn gather<T>(answers: Vec<Result<Answer<Vec<T>>>>) -> Result<Answer<Vec<T>>> {
    let (mut value, mut state, mut failure) = (Vec::new(), State::Complete, None);
    for answer in answers {
        match answer {
            Ok(answer) => {
                value.extend(answer.value);
                state = state.and(answer.state);
            }
            Err(error) => {
                state = state.and(left_out(&error));
                failure = failure
                    .or(Some(error)
                        .filter(|error| !matches!(error, WorkspaceError::NoServer { .. })));
            }
        }
    }
    failure
        .filter(|_| value.is_empty())
        .map_or(Ok(Answer { value, state }), Err)
}

fn left_out(error: &WorkspaceError) -> State {
    State::Unconfirmed(format!("a language was left out: {error}"))
}

fn only(anchors: Vec<Anchor>, target: &Target) -> Result<Anchor> {
    match <[Anchor; 1]>::try_from(anchors) {
        Ok([anchor]) => Ok(anchor),
        Err(anchors) if anchors.is_empty() => Err(not_found(target, State::Complete)),
        Err(anchors) => Err(WorkspaceError::Ambiguous {
            symbol: target.symbol.clone(),
            candidates: anchors.iter().map(Anchor::candidate).collect(),
        }),
    }
}

fn not_found(Target { symbol, file, line }: &Target, state: State) -> WorkspaceError {
    let what = match (file, line) {
        (Some(file), Some(line)) => format!("`{symbol}` on line {line} of {}", file.display()),
        (Some(file), None) => format!("`{symbol}` in {}", file.display()),
        (None, _) => format!("a declaration of `{symbol}` in the project"),
    };
    WorkspaceError::NotFound { what, state }
}
