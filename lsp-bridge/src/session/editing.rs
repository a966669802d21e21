//! Asks a server for edits: renames, code actions and formatting.

use std::path::Path;

use gen_lsp_types as lsp;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::locate::optional;
use super::{Anchor, Session, about};
use crate::answer::CodeAction;
use crate::client::{Signals, items};
use crate::edit::{self, Edit, Planner};
use crate::error::{Result, WorkspaceError};
use crate::root;

const EXECUTE: &str = "workspace/executeCommand";

impl Session {
    pub(crate) async fn rename(&self, anchor: &Anchor, new_name: &str) -> Result<Edit> {
        const METHOD: &str = "textDocument/rename";
        let mut params = self.at(&self.home_of(anchor).await?);
        params["newName"] = new_name.into();
        loop {
            let edits = self
                .ask(METHOD, params.clone())
                .await?
                .into_iter()
                .collect();
            match self.plan(edits).await? {
                Some(edit) if edit.is_empty() => {
                    return Err(self.failed(METHOD, "it found nothing to rename"));
                }
                Some(edit) => return Ok(edit),
                None => {}
            }
        }
    }

    pub(crate) async fn format(&self, file: &Path) -> Result<Edit> {
        const METHOD: &str = "textDocument/formatting";
        let text = self.open(file).await?;
        let indents = text
            .body()
            .lines()
            .map(|line| line.len() - line.trim_start_matches(' ').len());
        let width = indents.filter(|&width| width > 1).min().unwrap_or(4);
        let mut params = about(file);
        params["options"] =
            json!({ "tabSize": width, "insertSpaces": !text.body().contains("\n\t") });
        let edits: Vec<Value> = self.list(METHOD, params).await?;
        self.play(vec![self.decode(
            METHOD,
            json!({ "changes": { root::uri(file): edits } }),
        )?])
    }

    /// The actions for a line, each with the server's own description of it.
    pub(crate) async fn code_actions(
        &self,
        file: &Path,
        line: u32,
        deadline: Instant,
    ) -> Result<Vec<(CodeAction, Value)>> {
        let text = self.open(file).await?;
        let span = self.line_span(file, &text, line)?;
        let start = span.end - text.body()[span.clone()].trim_start().len();
        let line_of =
            |report: &Value, end| report["range"][end]["line"].as_u64().map(|line| line + 1);
        let mut reports = self
            .reports(&[file.into()], deadline)
            .await?
            .remove(file)
            .unwrap_or_default();
        reports.retain(|report| {
            (line_of(report, "start")..=line_of(report, "end")).contains(&Some(line.into()))
        });

        let mut params = about(file);
        let [start, end] =
            [start, span.end].map(|offset| text.position(offset, self.client.encoding()));
        params["range"] = json!({ "start": start, "end": end });
        params["context"] = json!({ "diagnostics": reports });
        let mut actions: Vec<(CodeAction, Value)> = Vec::new();
        for action in self
            .list::<Value>("textDocument/codeAction", params)
            .await?
        {
            let Some(base) = action["title"]
                .as_str()
                .filter(|_| action["disabled"].is_null())
            else {
                continue;
            };
            let mut titles = [base.to_owned()]
                .into_iter()
                .chain((2..).map(|number| format!("{base} ({number})")));
            let title = titles
                .find(|title| actions.iter().all(|other| other.0.title != *title))
                .unwrap_or_default();
            actions.push((
                CodeAction {
                    title,
                    kind: action["kind"].as_str().map(String::from),
                },
                action,
            ));
        }
        Ok(actions)
    }

    pub(crate) async fn code_action(
        &self,
        file: &Path,
        line: u32,
        title: &str,
        deadline: Instant,
    ) -> Result<Edit> {
        const RESOLVE: &str = "codeAction/resolve";
        loop {
            let mut actions = self.code_actions(file, line, deadline).await?;
            let Some(found) = actions.iter().position(|action| action.0.title == title) else {
                return Err(WorkspaceError::NotFound {
                    what: format!("the action `{title}`"),
                    state: self.take_doubt(),
                });
            };
            // Whether other actions were missed says nothing about this one.
            self.take_doubt();
            let mut action = actions.swap_remove(found).1;
            let is_bare_command = action["command"].is_string();
            if !is_bare_command && action["edit"].is_null() && self.client.supports(RESOLVE) {
                action = self.request(RESOLVE, action).await?;
            }
            let command = if is_bare_command {
                &action
            } else {
                &action["command"]
            };
            let (edits, withheld) = match &action["edit"] {
                Value::Null => (self.execute(command).await?, None),
                edit => (vec![edit.clone()], command["command"].as_str()),
            };
            if let Some(mut edit) = self.plan(self.decode(RESOLVE, edits.into())?).await? {
                edit.withheld = withheld
                    .map(|command| format!("the command `{command}` that follows the edit"));
                return Ok(edit);
            }
        }
    }

    /// Runs a server's command and collects the edits that it asks for.
    async fn execute(&self, command: &Value) -> Result<Vec<Value>> {
        let Some(name) = command["command"].as_str() else {
            return Ok(Vec::new());
        };
        if !items(&self.client.capabilities()["executeCommandProvider"]["commands"])
            .any(|own| own == name)
        {
            return Err(self.unsupported(&format!("`{name}`, which is a command of an editor")));
        }
        let arguments: Vec<_> = items(&command["arguments"]).collect();
        let collecting = Collecting::start(self.client.signals());
        self.request(EXECUTE, json!({ "command": name, "arguments": arguments }))
            .await?;
        Ok(collecting.stop())
    }

    /// The definition, for a mention of the same name: asked at an import, some servers only add an alias.
    async fn home_of(&self, anchor: &Anchor) -> Result<Anchor> {
        if let [location] = &optional(self.definitions_of(anchor).await)?[..]
            && location.file.is_relative()
        {
            let file = self.root.path().join(&location.file);
            let text = self.open(&file).await?;
            if text.body().get(location.span.clone())
                == anchor.text.body().get(anchor.location.span.clone())
            {
                return Ok(Anchor {
                    file,
                    text,
                    location: location.clone(),
                    declared: None,
                });
            }
        }
        Ok(anchor.clone())
    }

    /// `None` if the edits touch files that the server had read for itself.
    /// Those are open now, so asking again gives edits of a text that we know.
    async fn plan(&self, edits: Vec<lsp::WorkspaceEdit>) -> Result<Option<Edit>> {
        let files: Vec<_> = edits
            .iter()
            .flat_map(edit::files_of)
            .filter(|file| self.root.contains(file))
            .collect();
        if self.open_more(files).await? {
            Ok(None)
        } else {
            self.play(edits).map(Some)
        }
    }

    fn play(&self, edits: Vec<lsp::WorkspaceEdit>) -> Result<Edit> {
        let seen = |file: &Path| self.seen(file);
        let mut planner = Planner::new(&self.root, self.client.encoding(), &seen);
        edits.into_iter().try_for_each(|edit| planner.add(edit))?;
        Ok(planner.finish())
    }
}

/// Takes the edits that a server asks for. Once it is dropped, they are declined again.
struct Collecting<'a>(&'a watch::Sender<Signals>);

impl<'a> Collecting<'a> {
    fn start(signals: &'a watch::Sender<Signals>) -> Self {
        signals.send_modify(|signals| signals.edits = Some(Vec::new()));
        Self(signals)
    }

    fn stop(&self) -> Vec<Value> {
        let mut edits = None;
        self.0.send_modify(|signals| edits = signals.edits.take());
        edits.unwrap_or_default()
    }
}

impl Drop for Collecting<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
