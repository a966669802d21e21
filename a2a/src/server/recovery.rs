//! Tasks that nobody is working on though somebody should be.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tieline_store::{Error as StoreError, Lease, Orphans, Record, Write};

use super::engine::Engine;
use super::race;
use super::stored::{Entry, Head, Ids, decode, encode};
use super::tasks::{Detail, UNANSWERED, stored};
use super::turn::{Start, Turn};
use crate::error::internal;
use crate::types::TaskState;
use crate::{CancelToken, Result};

/// Hands each orphan to `adopt` until the server is dropped or closes. An orphan
/// that cannot be dealt with now is offered again when its lease lapses.
pub(super) async fn patrol(
    engine: Weak<Engine>,
    closing: CancelToken,
    mut orphans: Orphans,
    adopt: fn(Arc<Engine>, Record, Lease) -> futures_util::future::BoxFuture<'static, Result<()>>,
) {
    let patrol = async {
        while let Some((record, lease)) = orphans.next().await {
            let Some(engine) = engine.upgrade() else {
                return;
            };
            let key = record.key.clone();
            if let Err(error) = adopt(engine, record, lease).await {
                tracing::warn!(kind = key.kind(), id = key.id(), %error, "cannot recover yet");
            }
        }
    };
    race(closing.cancelled(), patrol).await;
}

impl Engine {
    pub(super) async fn recover(self: Arc<Self>, record: Record, lease: Lease) -> Result<()> {
        let mut head: Head = decode(&record.value)?;
        let update = Write::update(record.key.clone());
        let fail = |reason| self.tasks.ending(&record, TaskState::Failed, Some(reason));
        let write = if head.listening {
            // The turn that asked is gone, but its question can still be answered.
            head.listening = false;
            self.tasks.stop(update.value(encode(&head)?), &head)
        } else if head.status.state.is_interrupted() {
            fail(UNANSWERED)?
        } else if head.unheard {
            return self.rerun(record, head, lease).await;
        } else if head.reruns < self.reruns {
            head.reruns += 1;
            return self.rerun(record, head, lease).await;
        } else {
            fail("the server that was working on the task stopped")?
        };
        match lease.write(write.if_version(record.version)).await {
            // An answer came in between: look again.
            Err(StoreError::Conflict) => {
                let again = Write::update(record.key).due_in(Duration::ZERO);
                lease.write(again).await.map(drop).map_err(stored)
            }
            Ok(_) | Err(StoreError::LeaseLost) => Ok(()),
            Err(error) => Err(stored(error)),
        }
    }

    /// Runs the turn of the task's last message, again or for the first time.
    async fn rerun(
        self: Arc<Self>,
        mut record: Record,
        mut head: Head,
        lease: Lease,
    ) -> Result<()> {
        let slot = self.turns.take()?;
        let (mut last, mut position) = (None, 0);
        let keep_input = |entry| {
            if let Entry::Input(input) = entry {
                last = Some((input, position));
            }
            position += 1;
        };
        self.tasks.replay(&record, true, keep_input).await?;
        let (input, position) = last.ok_or_else(|| internal("a stored task has no message"))?;
        if std::mem::take(&mut head.unheard) {
            record.log_len = position;
        }
        let previous = self.tasks.assemble(&record, Detail::ALL).await?;
        let count = Write::update(record.key.clone()).value(encode(&head)?);
        let written = lease.write(count).await.map_err(stored)?;
        let start = Start {
            engine: self,
            key: record.key,
            ids: Ids::of(&previous),
            head,
            position: written.log_len,
            input,
            previous: Some(Box::new(previous)),
            http: None,
        };
        start
            .engine
            .runtime
            .clone()
            .spawn_watched(async { drop(Turn::begin(start, lease, slot, false).await) });
        Ok(())
    }
}
