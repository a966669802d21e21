//! A task's updates, told as the events of a run.

use std::sync::Arc;

use serde_json::{Value, json};

use super::wire;
use crate::Result;
use crate::types::{Assembly, Part, StreamResponse};

pub(super) struct Narrator {
    agent: Arc<str>,
    is_new: bool,
    assembly: Assembly,
    /// The artifact whose message is open, and the parts told in it. A run has one open at a time.
    open: Option<(String, Vec<Part>)>,
    told: Vec<Value>,
}

impl Narrator {
    pub(super) fn new(agent: Arc<str>, is_new: bool) -> Self {
        Self {
            agent,
            is_new,
            assembly: Assembly::default(),
            open: None,
            told: Vec::new(),
        }
    }

    pub(super) fn tell(&mut self, update: Result<StreamResponse>) -> Vec<Value> {
        match update {
            Ok(update) => self.take(update),
            Err(error) => self
                .told
                .push(json!({ "type": "error", "error": wire::error(error) })),
        }
        std::mem::take(&mut self.told)
    }

    fn take(&mut self, update: StreamResponse) {
        if let StreamResponse::ArtifactUpdate(chunk) = &update {
            let id = &chunk.artifact.artifact_id;
            if !chunk.append || self.open.as_ref().is_some_and(|(open, _)| open != id) {
                self.close();
            }
            self.say(id, &chunk.artifact.parts);
            if chunk.last_chunk {
                self.close();
            }
            return self.assembly.apply(update);
        }
        let before = self.assembly.task().status.clone();
        self.assembly.apply(update);
        let task = self.assembly.task();
        let status = wire::status(task.state());
        if status == wire::status(&before.state) {
            let report = task
                .status
                .message
                .as_ref()
                .filter(|_| task.status != before);
            return self.told.extend(
                report.map(|it| json!({ "type": "generic", "generic": { "progress": it.text() } })),
            );
        }
        let (run, word) = (
            wire::run(&self.agent, task),
            wire::closing_word(task).map(<[_]>::to_vec),
        );
        if std::mem::take(&mut self.is_new) {
            let mut created = run.clone();
            created["status"] = "created".into();
            self.told
                .push(json!({ "type": "run.created", "run": created }));
        }
        self.close();
        if let Some(word) = word {
            self.say("", &word);
            self.close();
        }
        self.told
            .push(json!({ "type": format!("run.{status}"), "run": run }));
    }

    fn say(&mut self, id: &str, parts: &[Part]) {
        let (_, said) = self.open.get_or_insert_with(|| {
            self.told.push(
                json!({ "type": "message.created", "message": wire::output(&self.agent, &[]) }),
            );
            (id.to_owned(), Vec::new())
        });
        said.extend_from_slice(parts);
        self.told.extend(
            parts
                .iter()
                .map(|part| json!({ "type": "message.part", "part": wire::part(part) })),
        );
    }

    fn close(&mut self) {
        if let Some((_, parts)) = self.open.take() {
            self.told.push(json!({ "type": "message.completed", "message": wire::output(&self.agent, &parts) }));
        }
    }
}
