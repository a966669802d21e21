use std::collections::HashMap;

use super::{Artifact, StreamResponse, Task};

/// Up to this many artifacts are searched instead of indexed.
const FEW: usize = 8;

/// A task put together from the events of its stream, in linear time.
#[derive(Clone, Debug, Default)]
pub struct Assembly {
    pub(crate) task: Task,
    /// The places of all artifacts but the first few.
    places: Option<HashMap<String, usize>>,
}

impl Assembly {
    /// Begins from a snapshot.
    pub fn new(task: Task) -> Self {
        let ids = task.artifacts.iter().map(|it| it.artifact_id.clone());
        let places = (task.artifacts.len() > FEW).then(|| ids.zip(0..).collect());
        Self { task, places }
    }

    /// The task so far.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The task so far.
    pub fn into_task(self) -> Task {
        self.task
    }

    /// Takes in an event.
    pub fn apply(&mut self, event: StreamResponse) {
        match event {
            StreamResponse::Task(task) => *self = Self::new(task),
            StreamResponse::Message(message) => self.task.history.push(message),
            StreamResponse::StatusUpdate(update) => {
                self.task.status = update.status;
                self.task.merge_metadata(update.metadata);
            }
            StreamResponse::ArtifactUpdate(update) => self.put(update.artifact, update.append),
            StreamResponse::Unknown(_) => {}
        }
    }

    fn place(&self, id: &str) -> Option<usize> {
        let mut first = self.task.artifacts.iter().take(FEW);
        (first.position(|it| it.artifact_id == id))
            .or_else(|| self.places.as_ref()?.get(id).copied())
    }

    /// The artifact with that id.
    pub fn artifact(&self, id: &str) -> Option<&Artifact> {
        self.task.artifacts.get(self.place(id)?)
    }

    pub(crate) fn put(&mut self, artifact: Artifact, append: bool) {
        let place = self.place(&artifact.artifact_id);
        let artifacts = &mut self.task.artifacts;
        match place {
            Some(place) if append => artifacts[place].extend(artifact),
            Some(place) => artifacts[place] = artifact,
            None => {
                if artifacts.len() >= FEW {
                    let places = self.places.get_or_insert_default();
                    places.insert(artifact.artifact_id.clone(), artifacts.len());
                }
                // Most tasks have one.
                artifacts.reserve_exact(usize::from(artifacts.is_empty()));
                artifacts.push(artifact);
            }
        }
    }
}
