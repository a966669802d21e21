//! Tasks as the store has them. Nothing is cached, so any replica can do any of this.

use std::time::Duration;

use futures_util::Stream;
use futures_util::stream::try_unfold;
use tieline_store::{Error as StoreError, Follower, Key, Query, Record, Store, Write};

use super::stored::{Entry, Head, Ids, TASK_KIND, decode, encode};
use crate::error::{internal, invalid};
use crate::types::{
    self, Assembly, ListTasksRequest, ListTasksResponse, Message, TaskState, TaskStatus, Timestamp,
};
use crate::{Error, Reason, Result};

const DEFAULT_PAGE: i32 = 50;
const MAX_PAGE: i32 = 100;

pub(super) const UNANSWERED: &str = "the caller did not answer in time";

#[derive(Clone, Debug)]
pub(super) struct Tasks {
    pub(super) store: Store,
    /// How long a task waits for its caller.
    pub(super) patience: Duration,
    /// How long a task is kept after its end.
    pub(super) retention: Option<Duration>,
}

/// How much of a task to read.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    pub(super) history: Option<i32>,
    pub(super) artifacts: bool,
}

impl Detail {
    pub(super) const ALL: Self = Self {
        history: None,
        artifacts: true,
    };
}

/// Keeps the newest `length` messages.
pub(super) fn trim_history(task: &mut types::Task, length: Option<i32>) {
    let keep = length.and_then(|length| usize::try_from(length).ok());
    let excess = task
        .history
        .len()
        .saturating_sub(keep.unwrap_or(usize::MAX));
    task.history.drain(..excess);
}

/// Joins a tenant and a caller so that no two pairs give the same owner.
pub(super) fn owner(tenant: Option<&str>, caller: Option<&str>) -> String {
    match (tenant.unwrap_or_default(), caller.unwrap_or_default()) {
        ("", "") => String::new(),
        (tenant, caller) => format!("{}:{tenant}{caller}", tenant.len()),
    }
}

/// The tenant and caller that [`owner`] joined.
pub(super) fn split_owner(owner: &str) -> (&str, &str) {
    let split = |(length, rest): (&str, &'_ str)| Some((length.parse().ok()?, rest.len()));
    let lengths = owner.split_once(':').and_then(split);
    lengths
        .and_then(|(tenant, rest)| owner[owner.len() - rest..].split_at_checked(tenant))
        .unwrap_or_default()
}

pub(super) fn key(owner: &str, id: &str) -> Key {
    Key::new(TASK_KIND, owner, id)
}

pub(super) fn not_found() -> Error {
    Reason::TaskNotFound.error("there is no such task")
}

/// Says what a store's error means to a caller, and keeps its details for the log.
pub(super) fn stored(error: StoreError) -> Error {
    match error {
        StoreError::NotFound => not_found(),
        StoreError::Full(_) => Error::overloaded(format!("{error}; try again later")),
        StoreError::Unavailable(_) => {
            tracing::warn!(%error, "refusing a request");
            Error::overloaded("the task store is unavailable; try again later")
        }
        error => internal(error),
    }
}

impl Tasks {
    pub(super) async fn record(&self, key: &Key) -> Result<Record> {
        let record = self.store.get(key).await.map_err(stored)?;
        record.ok_or_else(not_found)
    }

    /// The task as it stood when `record` was read.
    pub(super) async fn assemble(&self, record: &Record, detail: Detail) -> Result<types::Task> {
        let head: Head = decode(&record.value)?;
        let mut task = types::Task::new(record.key.id(), head.status).context_id(&record.group);
        if detail.history == Some(0) && !detail.artifacts {
            task.metadata = head.metadata;
            return Ok(task);
        }
        task.status = TaskStatus::default();
        let mut assembly = Assembly::new(task);
        self.replay(record, detail.artifacts, |entry| entry.apply(&mut assembly))
            .await?;
        trim_history(&mut assembly.task, detail.history);
        Ok(assembly.task)
    }

    /// Visits the entries that the log had when `record` was read.
    pub(super) async fn replay(
        &self,
        record: &Record,
        chunks: bool,
        mut visit: impl FnMut(Entry) + Send,
    ) -> Result<()> {
        let mut position = 0;
        while position < record.log_len {
            let tail = self
                .store
                .read(&record.key, position)
                .await
                .map_err(stored)?;
            if tail.events.is_empty() {
                return Err(not_found());
            }
            for (_, entry) in (position..record.log_len).zip(tail.events.iter()) {
                if chunks || !Entry::is_chunk(entry) {
                    visit(decode(entry)?);
                }
            }
            position += tail.events.len() as u64;
        }
        Ok(())
    }

    pub(super) async fn get(&self, key: &Key, detail: Detail) -> Result<types::Task> {
        self.assemble(&self.record(key).await?, detail).await
    }

    pub(super) async fn list(
        &self,
        owner: &str,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse> {
        let size = request.page_size.unwrap_or(DEFAULT_PAGE);
        if !(1..=MAX_PAGE).contains(&size) {
            return Err(invalid("pageSize", format!("must be from 1 to {MAX_PAGE}")));
        }
        let mut query = page(TASK_KIND, owner, size, request.page_token.as_deref())?.with_total();
        query.group = request.context_id;
        query.since = request
            .status_timestamp_after
            .map_or(i64::MIN, Timestamp::unix_millis);
        query.state = match request.status {
            TaskState::Unspecified => None,
            TaskState::Unknown(_) => return Err(invalid("status", "is not a task state")),
            state => Some(state.number() as u8),
        };
        let page = self.store.list(&query).await.map_err(stored)?;
        let detail = Detail {
            history: request.history_length.or(Some(0)),
            artifacts: request.include_artifacts,
        };
        let mut tasks = Vec::with_capacity(page.records.len());
        for record in &page.records {
            match self.assemble(record, detail).await {
                // Evicted since the page was read.
                Err(error) if Reason::of(&error) == Some(Reason::TaskNotFound) => {}
                task => tasks.push(task?),
            }
        }
        let next = page.next.map(|cursor| cursor.to_string());
        let total = page
            .total
            .unwrap_or_default()
            .try_into()
            .unwrap_or(i32::MAX);
        Ok(ListTasksResponse::new(
            tasks,
            next.unwrap_or_default(),
            size,
            total,
        ))
    }

    /// Ends the task whatever its agent is doing. Of two ends, the first to be stored wins.
    pub(super) async fn cancel(&self, key: &Key) -> Result<types::Task> {
        let record = self.record(key).await?;
        let write = self.ending(&record, TaskState::Canceled, None)?;
        match self.store.write(write.if_unfinished()).await {
            Err(StoreError::Conflict) => {
                Err(Reason::TaskNotCancelable.error("the task has already ended"))
            }
            Err(error) => Err(stored(error)),
            Ok(written) => {
                let mut record = record;
                record.log_len = written.log_len;
                self.assemble(&record, Detail::ALL).await
            }
        }
    }

    /// The write that ends a task from outside its turn.
    pub(super) fn ending(
        &self,
        record: &Record,
        state: TaskState,
        reason: Option<&str>,
    ) -> Result<Write> {
        let ids = Ids::of_record(record);
        let mut head: Head = decode(&record.value)?;
        head.status = ids.status(state, reason.map(Message::agent));
        head.listening = false;
        let mut write = self.stop(with_head(Write::update(record.key.clone()), &head)?, &head);
        Entry::from(head.status).append_to(&mut write.events)?;
        Ok(write)
    }

    /// Gives up the lease: for good, or until the caller has taken too long to answer.
    pub(super) fn stop(&self, write: Write, head: &Head) -> Write {
        if head.status.state.is_terminal() {
            self.retire(write)
        } else {
            write.due_in(self.patience)
        }
    }

    pub(super) fn retire(&self, write: Write) -> Write {
        let write = write.finished(true).release();
        match self.retention {
            Some(retention) => write.expire_in(retention),
            None => write,
        }
    }

    /// The entries after the first `position`, as they come, until the task ends.
    /// A slow reader falls behind in the store, so it costs no memory and misses nothing.
    pub(super) fn follow(
        &self,
        key: &Key,
        position: u64,
    ) -> impl Stream<Item = Result<Entry>> + Send + use<> {
        let read = async |(mut log, mut batch): (Follower, std::vec::IntoIter<Entry>)| loop {
            if let Some(entry) = batch.next() {
                return Ok(Some((entry, (log, batch))));
            }
            let Some(events) = log.next().await.map_err(stored)? else {
                return Ok(None);
            };
            batch = events
                .iter()
                .map(decode)
                .collect::<Result<Vec<_>>>()?
                .into_iter();
        };
        try_unfold((self.store.follow(key, position), Default::default()), read)
    }
}

/// Sets a task's record, and the fields that listings filter by.
pub(super) fn with_head(write: Write, head: &Head) -> Result<Write> {
    let since = head.status.timestamp.unwrap_or_default();
    Ok(write
        .value(encode(head)?)
        .state(head.status.state.number() as u8)
        .rank(since.unix_millis()))
}

pub(super) fn page(kind: &str, owner: &str, size: i32, token: Option<&str>) -> Result<Query> {
    let cursor = token.map(str::parse).transpose();
    let cursor = cursor.map_err(|_| invalid("pageToken", "is not one that a listing gave"))?;
    let size = usize::try_from(size).map_err(|_| invalid("pageSize", "must not be negative"))?;
    Ok(Query::new(kind, owner).limit(size).after(cursor))
}
