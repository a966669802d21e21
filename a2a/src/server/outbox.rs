//! What a turn has said that is not stored yet.
//!
//! The agent fills the outbox and the turn's writer empties it, a batch to each
//! write. Callers read only from the store, so they never see what is here.

use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use tieline_jsonrpc::lock;
use tieline_store::{Events, Write};

use super::stored::{Entry, Head};
use super::tasks::{Tasks, with_head};
use crate::types::TaskStatus;
use crate::{Error, Message, Result};

/// The agent waits while this many bytes are unstored.
const ROOM: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Outbox(Mutex<State>);

#[derive(Debug)]
pub(super) struct State {
    pub(super) head: Head,
    head_changed: bool,
    events: Events,
    /// The same entries undecoded, for the caller of a turn that ends at once.
    pub(super) entries: Option<Vec<Entry>>,
    /// The length of the stored log, as last seen.
    pub(super) position: u64,
    /// Answers from before a restart, for a turn that asks its questions again.
    pub(super) recalled: std::vec::IntoIter<Message>,
    pushed: u64,
    taken: u64,
    stored: u64,
    end: Option<End>,
    writer: Option<Waker>,
    waiters: Vec<Waker>,
}

/// Why an outbox takes no more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum End {
    /// The last status is in.
    Stopped,
    /// The turn leaves its task for recovery to look at.
    HandedOver,
    /// The turn no longer owns its task.
    Stale,
}

impl Outbox {
    pub(super) fn new(head: Head, position: u64) -> Self {
        Self(Mutex::new(State {
            head,
            head_changed: false,
            events: Events::new(),
            entries: Some(Vec::with_capacity(2)),
            position,
            recalled: Default::default(),
            pushed: 0,
            taken: 0,
            stored: 0,
            end: None,
            writer: None,
            waiters: Vec::new(),
        }))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// Waits for room, and then adds the entry that `make` derives from the head.
    pub(super) async fn send(&self, make: impl FnOnce(&mut Head) -> Entry) -> Result<()> {
        let mut make = Some(make);
        std::future::poll_fn(|cx| {
            let mut state = self.lock();
            if state.end.is_some() {
                return Poll::Ready(Err(Error::cancelled()));
            }
            match make.take_if(|_| state.events.bytes() < ROOM) {
                Some(make) => {
                    let entry = make(&mut state.head);
                    Poll::Ready(state.push(entry))
                }
                None => state.wait(cx),
            }
        })
        .await
    }

    /// Waits until everything sent so far is stored.
    pub(super) async fn flush(&self) -> Result<()> {
        let goal = self.lock().pushed;
        std::future::poll_fn(|cx| match self.lock() {
            state if state.stored >= goal => Poll::Ready(Ok(())),
            state if state.end == Some(End::Stale) => Poll::Ready(Err(Error::cancelled())),
            mut state => state.wait(cx),
        })
        .await
    }

    /// Waits until there is something to store.
    pub(super) async fn filled(&self) {
        std::future::poll_fn(|cx| {
            let mut state = self.lock();
            if state.end.is_some() || state.pushed > state.taken {
                return Poll::Ready(());
            }
            state.writer = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

impl State {
    pub(super) fn push(&mut self, entry: Entry) -> Result<()> {
        entry.append_to(&mut self.events)?;
        if let Entry::Status(update) = &entry {
            self.head.status = update.status.clone();
            self.head.listening &= update.status.state.is_interrupted();
            self.head_changed = true;
        }
        if let Some(entries) = &mut self.entries {
            entries.push(entry);
        }
        self.announce();
        Ok(())
    }

    /// Takes in an answer that lies before `position` in the log.
    pub(super) fn hear(&mut self, status: TaskStatus, position: u64) {
        (self.head.status, self.head.listening) = (status, false);
        self.position = self.position.max(position);
        self.head_changed = true;
        self.announce();
    }

    fn announce(&mut self) {
        self.pushed += 1;
        self.writer.take().into_iter().for_each(Waker::wake);
    }

    pub(super) fn is_open(&self) -> bool {
        self.end.is_none()
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.end == Some(End::Stopped)
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.pushed == 0
    }

    pub(super) fn close(&mut self, end: End) {
        if self.end.is_none() || end == End::Stale {
            self.end = Some(end);
        }
        self.waiters.extend(self.writer.take());
        self.wake_waiters();
    }

    /// Empties the outbox into `write`, and says whether that is the turn's last.
    pub(super) fn take(&mut self, write: Write, tasks: &Tasks) -> Result<(Write, bool)> {
        let mut write = write.events(std::mem::take(&mut self.events));
        if std::mem::take(&mut self.head_changed) {
            write = with_head(write, &self.head)?;
        }
        self.taken = self.pushed;
        self.wake_waiters();
        Ok(match self.end {
            None => (write, false),
            Some(End::Stopped) => (tasks.stop(write, &self.head), true),
            Some(End::HandedOver | End::Stale) => (write.due_in(Default::default()), true),
        })
    }

    /// Notes that the last batch taken is stored.
    pub(super) fn confirm(&mut self, position: u64) {
        (self.stored, self.position) = (self.taken, self.position.max(position));
        self.wake_waiters();
    }

    fn wait<T>(&mut self, cx: &Context<'_>) -> Poll<T> {
        if !self.waiters.iter().any(|known| known.will_wake(cx.waker())) {
            self.waiters.push(cx.waker().clone());
        }
        Poll::Pending
    }

    fn wake_waiters(&mut self) {
        self.waiters.drain(..).for_each(Waker::wake);
    }
}
