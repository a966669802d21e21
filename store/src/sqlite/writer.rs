//! The thread that commits writes in groups, and notices those of other processes.

use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};

use super::{Reply, failure, now, writes};
use crate::{Hints, Key, Result, Write, Written};

const JOBS_PER_COMMIT: usize = 512;
const POLL: Duration = Duration::from_millis(50);
const SWEEP: Duration = Duration::from_secs(10);

pub(super) enum Job {
    Write(Box<Write>, Reply<Written>),
    Renew(Vec<(Key, u64)>, Duration, Reply<Vec<bool>>),
}

enum Outcome {
    Write(Result<Written>),
    Renew(Vec<bool>),
}

/// Serves jobs until the back end is dropped.
pub(super) fn run(mut connection: Connection, queue: &Receiver<Job>, hints: &OnceLock<Hints>) {
    let mut data_version = None;
    let (mut next_poll, mut next_sweep) = (Instant::now(), Instant::now());
    loop {
        match queue.recv_timeout(next_poll.saturating_duration_since(Instant::now())) {
            Ok(first) => {
                let jobs = [first]
                    .into_iter()
                    .chain(queue.try_iter())
                    .take(JOBS_PER_COMMIT);
                serve(&mut connection, jobs.collect(), hints.get());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        let time = Instant::now();
        if time >= next_poll {
            next_poll = time + POLL;
            // It changes when another connection commits.
            let seen =
                connection.pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0));
            if std::mem::replace(&mut data_version, seen.ok()) != data_version {
                hints.get().inspect(|hints| hints.anything());
            }
        }
        if time >= next_sweep {
            let more = writes::sweep(&connection, now())
                .inspect_err(|error| tracing::warn!(%error, "could not delete expired records"));
            next_sweep = time
                + if more.unwrap_or(false) {
                    Duration::ZERO
                } else {
                    SWEEP
                };
        }
    }
}

fn serve(connection: &mut Connection, jobs: Vec<Job>, hints: Option<&Hints>) {
    match commit(connection, &jobs).map_err(failure) {
        Ok(outcomes) => {
            for done in jobs.into_iter().zip(outcomes) {
                match done {
                    (Job::Write(write, reply), Outcome::Write(written)) => {
                        hints
                            .filter(|_| written.is_ok())
                            .inspect(|hints| hints.written(&write));
                        reply.send(written).ok();
                    }
                    (Job::Renew(.., reply), Outcome::Renew(kept)) => drop(reply.send(Ok(kept))),
                    _ => unreachable!("an outcome is of its job's kind"),
                }
            }
        }
        // One write that is too large or meets a damaged row must not fail the rest.
        Err(crate::Error::Full(_) | crate::Error::Failed(_)) if jobs.len() > 1 => {
            jobs.into_iter()
                .for_each(|job| serve(connection, vec![job], hints));
        }
        Err(error) => jobs.into_iter().for_each(|job| match job {
            Job::Write(_, reply) => drop(reply.send(Err(error.clone()))),
            Job::Renew(.., reply) => drop(reply.send(Err(error.clone()))),
        }),
    }
}

fn commit(connection: &mut Connection, jobs: &[Job]) -> rusqlite::Result<Vec<Outcome>> {
    let db = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let now = now();
    let outcomes = jobs
        .iter()
        .map(|job| match job {
            Job::Write(write, _) => writes::write(&db, write, now).map(Outcome::Write),
            Job::Renew(leases, term, _) => leases
                .iter()
                .map(|(key, token)| writes::renew(&db, key, *token, *term, now))
                .collect::<rusqlite::Result<_>>()
                .map(Outcome::Renew),
        })
        .collect::<rusqlite::Result<_>>()?;
    db.commit()?;
    Ok(outcomes)
}
