//! One run of one language server: its open documents, and the questions put to it.
//!
//! A session serves one query at a time, so the text that a position was
//! computed from is the text that the server holds.

mod diagnostics;
mod documents;
mod editing;
mod locate;
mod navigation;
mod readiness;
mod symbols;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tieline_jsonrpc::ErrorKind;
use tieline_jsonrpc::code::METHOD_NOT_FOUND;

use self::documents::Documents;
pub(crate) use self::locate::Anchor;
use crate::answer::State;
use crate::client::Client;
use crate::config::ServerConfig;
use crate::error::{Result, WorkspaceError};
use crate::root::{self, Root};

const CONTENT_MODIFIED: i64 = -32801;
const SERVER_CANCELLED: i64 = -32802;

pub(crate) struct Session {
    pub(crate) client: Client,
    config: Arc<ServerConfig>,
    root: Root,
    documents: Mutex<Documents>,
    /// What the running query has found reason to doubt.
    doubt: Mutex<State>,
}

impl Session {
    pub(crate) fn new(client: Client, config: Arc<ServerConfig>, root: Root) -> Self {
        Self {
            client,
            config,
            root,
            documents: Mutex::new(Documents::new()),
            doubt: Mutex::default(),
        }
    }

    pub(crate) fn take_doubt(&self) -> State {
        std::mem::take(&mut self.doubt.lock())
    }

    fn doubt(&self, reason: impl std::fmt::Display) {
        let state = self
            .take_doubt()
            .and(State::Unconfirmed(format!("{} {reason}", self.config.name)));
        *self.doubt.lock() = state;
    }

    /// Asks a question. An empty answer counts only from a server that is still alive.
    async fn ask<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<Option<T>> {
        let answer = self.request(method, params).await?;
        if is_empty(&answer) {
            self.probe().await?;
        }
        self.decode(method, answer)
    }

    /// As [`ask`](Self::ask), for a method that answers with a list.
    async fn list<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<Vec<T>> {
        Ok(self.ask(method, params).await?.unwrap_or_default())
    }

    /// Sends a request, again if the server says that its state moved meanwhile.
    async fn request(&self, method: &str, params: Value) -> Result<Value> {
        if !self.client.supports(method) {
            return Err(self.unsupported(method));
        }
        let mut pauses = [50, 200, 500, 1000]
            .into_iter()
            .filter(|_| method != "workspace/executeCommand");
        loop {
            let error = match self.client.request(method, &params).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            match (
                (error.kind() == ErrorKind::Peer).then(|| error.code()),
                pauses.next(),
            ) {
                (Some(CONTENT_MODIFIED | SERVER_CANCELLED), Some(pause)) => {
                    tokio::time::sleep(Duration::from_millis(pause)).await
                }
                (Some(METHOD_NOT_FOUND), _) => return Err(self.unsupported(method)),
                _ => return Err(failure(&self.config.name, method, &error)),
            }
        }
    }

    async fn notify(&self, method: &str, params: Value) -> Result<()> {
        self.client
            .notify(method, &params)
            .await
            .map_err(|error| failure(&self.config.name, method, &error))
    }

    fn decode<T: DeserializeOwned>(&self, method: &str, answer: Value) -> Result<T> {
        serde_json::from_value(answer)
            .map_err(|error| self.failed(method, format!("its answer is malformed: {error}")))
    }

    /// Whether the server can be seen to work. A wrapper can outlive its worker
    /// and answer everything with nothing, so this asks for an outline: of a
    /// file that had one, if there is such a file.
    async fn probe(&self) -> Result<bool> {
        if !self.client.supports(symbols::OUTLINE) {
            return Ok(true);
        }
        let witnesses = self.documents.lock().witnesses();
        for (file, had_symbols) in witnesses {
            if self.config.may_be_wrapper {
                self.touch(&file).await?;
            }
            match self.raw_outline(&file).await {
                Ok(outline) if !is_empty(&outline) => return Ok(true),
                Ok(_) | Err(WorkspaceError::Failed { .. }) if had_symbols => {
                    let cause =
                        "it still runs, but no longer knows the files that it was given".into();
                    return Err(WorkspaceError::Crashed {
                        server: self.config.name.clone(),
                        cause,
                    });
                }
                Ok(_) | Err(WorkspaceError::Failed { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }

    fn unsupported(&self, method: &str) -> WorkspaceError {
        WorkspaceError::Unsupported {
            server: self.config.name.clone(),
            method: method.into(),
        }
    }

    fn failed(&self, method: &str, cause: impl Into<String>) -> WorkspaceError {
        WorkspaceError::Failed {
            server: self.config.name.clone(),
            method: method.into(),
            cause: cause.into(),
        }
    }
}

/// Sorts the engine's error into a timeout, a crash or a refusal.
pub(crate) fn failure(server: &str, method: &str, error: &crate::Error) -> WorkspaceError {
    let (server, method, cause) = (server.into(), method.into(), error.to_string());
    match error.kind() {
        ErrorKind::Timeout => WorkspaceError::Timeout { server, method },
        ErrorKind::Closed | ErrorKind::Transport => WorkspaceError::Crashed { server, cause },
        _ => WorkspaceError::Failed {
            server,
            method,
            cause,
        },
    }
}

fn is_empty(answer: &Value) -> bool {
    answer.is_null() || answer.as_array().is_some_and(Vec::is_empty)
}

/// The parameters of a request about a whole file.
fn about(file: &Path) -> Value {
    json!({ "textDocument": { "uri": root::uri(file) } })
}
