//! The stored form of a task, version 1. The manual describes it; a change
//! that an older release could misread needs a new version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tieline_jsonrpc::json;
use tieline_jsonrpc::wire::{Object, is_default};
use tieline_store::{Events, Record};

use super::compact::{brief, millis, plain};
use crate::Result;
use crate::error::internal;
use crate::types::{
    self, Artifact, Assembly, Message, StreamResponse, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent, Timestamp,
};

pub(super) const TASK_KIND: &str = "a2a.task";
const FORMAT: u8 = 1;

/// The format's version, which refuses to be read as any other.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "u8", into = "u8")]
pub(super) struct Format;

impl From<Format> for u8 {
    fn from(_: Format) -> Self {
        FORMAT
    }
}

impl TryFrom<u8> for Format {
    type Error = String;

    fn try_from(version: u8) -> Result<Self, String> {
        match version {
            FORMAT => Ok(Self),
            _ => Err(format!("format {version} is from a newer release")),
        }
    }
}

/// A task's record: what a listing shows and what recovery needs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Head {
    v: Format,
    #[serde(with = "brief")]
    pub(super) status: TaskStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) metadata: Option<Object>,
    /// The task is interrupted, yet its turn lives and reads the answer from the log.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) listening: bool,
    /// An answer was left for a listening turn, which has not yet acted on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unheard: bool,
    /// How often the current turn was begun again after its replica died.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reruns: u32,
}

impl Head {
    pub(super) fn working(since: Timestamp) -> Self {
        Self {
            status: working(since),
            ..Self::default()
        }
    }

    pub(super) fn of(task: &types::Task) -> Self {
        Self {
            status: task.status.clone(),
            metadata: task.metadata.clone(),
            ..Self::default()
        }
    }
}

/// An event in a task's log.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(clippy::large_enum_variant)]
pub(super) enum Entry {
    Input(Input),
    Status(Status),
    Artifact(Chunk),
}

/// A caller's message, with what is needed to run its turn again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Input {
    /// Without the ids of the task and context, which the record has.
    #[serde(rename = "is", with = "plain")]
    pub(super) message: Message,
    #[serde(with = "millis")]
    pub(super) at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) request: Asked,
}

impl Input {
    /// Appends what `Entry::Input` would, without giving the input up.
    pub(super) fn append_to(&self, events: &mut Events) -> Result<()> {
        #[derive(Serialize)]
        struct Borrowed<'a> {
            input: &'a Input,
        }
        append(&Borrowed { input: self }, events)
    }
}

/// What a request says besides its message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Asked {
    #[serde(skip_serializing_if = "is_default")]
    pub(super) accepted_output_modes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) extensions: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) metadata: Option<Object>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Status {
    #[serde(rename = "is", with = "brief")]
    pub(super) status: TaskStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) metadata: Option<Object>,
    /// The agent meant the status's message as a direct answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) direct: bool,
}

impl From<TaskStatus> for Entry {
    fn from(status: TaskStatus) -> Self {
        Self::Status(Status {
            status,
            metadata: None,
            direct: false,
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Chunk {
    #[serde(rename = "is", with = "plain")]
    pub(super) artifact: Artifact,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) append: bool,
    #[serde(rename = "last", default, skip_serializing_if = "is_default")]
    pub(super) last_chunk: bool,
}

pub(super) fn working(at: Timestamp) -> TaskStatus {
    TaskStatus::new(TaskState::Working).timestamp(at)
}

/// The ids that every event of a task repeats.
#[derive(Clone, Debug)]
pub(super) struct Ids {
    pub(super) task: String,
    pub(super) context: String,
}

impl Ids {
    pub(super) fn of(task: &types::Task) -> Self {
        Self {
            task: task.id.clone(),
            context: task.context_id.clone(),
        }
    }

    pub(super) fn of_record(record: &Record) -> Self {
        Self {
            task: record.key.id().to_owned(),
            context: record.group.clone(),
        }
    }

    /// A status that begins now.
    pub(super) fn status(&self, state: TaskState, message: Option<Message>) -> TaskStatus {
        let mut status = TaskStatus::new(state).timestamp(Timestamp::now());
        status.message = message.map(|it| it.task_id(&self.task).context_id(&self.context));
        status
    }
}

impl Entry {
    pub(super) fn append_to(&self, events: &mut Events) -> Result<()> {
        append(self, events)
    }

    /// Whether a stored entry is a chunk, which is known without decoding it.
    pub(super) fn is_chunk(stored: &[u8]) -> bool {
        stored.starts_with(br#"{"artifact""#)
    }

    pub(super) fn apply(self, assembly: &mut Assembly) {
        let (status, input) = match self {
            Self::Artifact(chunk) => return assembly.put(chunk.artifact, chunk.append),
            Self::Input(input) => (working(input.at), Some(input.message)),
            Self::Status(update) => {
                assembly.task.merge_metadata(update.metadata);
                (update.status, None)
            }
        };
        let task = &mut assembly.task;
        // Questions are part of the conversation; progress reports are not.
        let before = std::mem::replace(&mut task.status, status);
        if before.state.is_interrupted() && before != task.status {
            task.history.extend(before.message);
        }
        let input = input.map(|it| it.task_id(&task.id).context_id(&task.context_id));
        task.history.extend(input);
    }

    /// As a stream would have shown it, where the `first` entry is the new task.
    pub(super) fn into_replayed(self, ids: &Ids, first: bool) -> StreamResponse {
        if !first {
            return self.into_event(ids);
        }
        let task = types::Task::new(&ids.task, TaskStatus::default());
        let mut assembly = Assembly::new(task.context_id(&ids.context));
        self.apply(&mut assembly);
        assembly.task.into()
    }

    pub(super) fn into_event(self, ids: &Ids) -> StreamResponse {
        let update = |status| TaskStatusUpdateEvent::new(&ids.task, &ids.context, status);
        match self {
            Self::Input(input) => update(working(input.at)).into(),
            Self::Status(entry) => {
                let mut update = update(entry.status);
                update.metadata = entry.metadata;
                update.into()
            }
            Self::Artifact(chunk) => {
                TaskArtifactUpdateEvent::new(&ids.task, &ids.context, chunk.artifact)
                    .append(chunk.append)
                    .last_chunk(chunk.last_chunk)
                    .into()
            }
        }
    }
}

fn append(entry: &impl Serialize, events: &mut Events) -> Result<()> {
    if events.is_empty() {
        // Room for a few small entries and what escaping them takes, in one allocation.
        *events = Events::with_capacity(1000);
    }
    events
        .push_with(|buffer| json::write(buffer, entry))
        .map_err(internal)
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut stored = Vec::with_capacity(128);
    json::write(&mut stored, value)?;
    Ok(stored)
}

pub(super) fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T> {
    serde_json::from_slice(stored)
        .map_err(|error| internal(format_args!("a stored task cannot be read: {error}")))
}
