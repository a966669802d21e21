//! The back end that keeps records in a SQLite file.

mod open;
mod reads;
mod writer;
mod writes;

use std::path::Path;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};
use std::{fmt, thread};

use async_trait::async_trait;
use futures_channel::oneshot;
use rusqlite::{Connection, ErrorCode};

use self::writer::Job;
use crate::head::Time;
use crate::{Backend, Error, Hints, Key, Page, Query, Record, Result, Tail, Write, Written};

/// The most requests that wait for each of the two threads.
const QUEUE: usize = 16_384;

type Read = Box<dyn FnOnce(&mut Connection) + Send>;
type Reply<T> = oneshot::Sender<Result<T>>;

/// Keeps records in a SQLite file, which processes on one machine may share.
///
/// One thread reads and one writes. Writes that wait together share a
/// transaction, and each is on disk when it returns.
pub struct Sqlite {
    reads: SyncSender<Read>,
    writes: SyncSender<Job>,
    hints: Arc<OnceLock<Hints>>,
}

impl Sqlite {
    /// Opens a file, creating it or bringing its schema up to date if need be.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let hints = Arc::<OnceLock<Hints>>::default();
        let (writes, jobs) = mpsc::sync_channel(QUEUE);
        let (reply, opened) = oneshot::channel();
        let writer_hints = hints.clone();
        spawn("store-write", move || match open::connections(&path) {
            Ok((reading, writing)) => {
                reply.send(Ok(reading)).ok();
                writer::run(writing, &jobs, &writer_hints);
            }
            Err(error) => drop(reply.send(Err(error))),
        })?;
        let mut reading = opened.await.map_err(|_| stopped())??;
        let (reads, queued) = mpsc::sync_channel::<Read>(QUEUE);
        spawn("store-read", move || {
            queued.iter().for_each(|read| read(&mut reading))
        })?;
        Ok(Self {
            reads,
            writes,
            hints,
        })
    }

    /// Runs `read` on the reading thread, on one snapshot.
    async fn snapshot<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection, Time) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = |reply: Reply<T>| -> Read {
            Box::new(move |connection| {
                if !reply.is_canceled() {
                    let snapshot = connection.transaction().map_err(failure);
                    reply
                        .send(snapshot.and_then(|snapshot| read(&snapshot, now())))
                        .ok();
                }
            })
        };
        ask(&self.reads, job).await
    }
}

#[async_trait]
impl Backend for Sqlite {
    fn attach(&self, hints: Hints) {
        self.hints.get_or_init(|| hints);
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        let key = key.clone();
        self.snapshot(move |db, now| reads::get(db, &key, now).map_err(failure))
            .await
    }

    async fn write(&self, write: &Write) -> Result<Written> {
        ask(&self.writes, |reply| {
            Job::Write(Box::new(write.clone()), reply)
        })
        .await
    }

    async fn read(&self, key: &Key, after: u64) -> Result<Tail> {
        let key = key.clone();
        self.snapshot(move |db, now| reads::read(db, &key, after, now))
            .await
    }

    async fn list(&self, query: &Query) -> Result<Page> {
        let query = query.clone();
        self.snapshot(move |db, now| reads::list(db, &query, now).map_err(failure))
            .await
    }

    async fn renew(&self, leases: &[(Key, u64)], term: Duration) -> Result<Vec<bool>> {
        ask(&self.writes, |reply| {
            Job::Renew(leases.to_vec(), term, reply)
        })
        .await
    }

    async fn due(&self, kind: &str, limit: usize) -> Result<Vec<Record>> {
        let kind = kind.to_owned();
        self.snapshot(move |db, now| reads::due(db, &kind, limit, now).map_err(failure))
            .await
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sqlite").finish_non_exhaustive()
    }
}

async fn ask<J, T>(queue: &SyncSender<J>, job: impl FnOnce(Reply<T>) -> J) -> Result<T> {
    let (reply, answer) = oneshot::channel();
    queue.try_send(job(reply)).map_err(|error| match error {
        TrySendError::Full(_) => Error::Unavailable(format!("{QUEUE} requests are waiting")),
        TrySendError::Disconnected(_) => stopped(),
    })?;
    answer.await.map_err(|_| stopped())?
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    match thread::Builder::new().name(name.into()).spawn(work) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::Failed(format!("cannot start a thread: {error}"))),
    }
}

fn stopped() -> Error {
    Error::Failed("its SQLite thread has stopped".into())
}

fn failure(error: rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Error::Full,
        Some(
            ErrorCode::DatabaseBusy
            | ErrorCode::DatabaseLocked
            | ErrorCode::FileLockingProtocolFailed
            | ErrorCode::OutOfMemory
            | ErrorCode::SystemIoFailure,
        ) => Error::Unavailable,
        _ => Error::Failed,
    };
    kind(error.to_string())
}

fn now() -> Time {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as Time
}
