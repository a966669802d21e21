//! The state of one connection, which its driver, its handlers and its handles share.

mod admission;
mod calls;
mod driver;
mod job;
mod outbox;
mod stall;
pub(crate) mod watchdog;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use foldhash::HashMap;
use slab::Slab;

pub(crate) use admission::Admission;
pub(crate) use calls::{OnReply, Waiting};
pub(crate) use driver::Driver;
pub(crate) use job::{BatchReply, Charge, Job, Scheduler, poll_handler};
pub(crate) use outbox::{Form, Outbox, Ticket, WhenFull};

use crate::endpoint::Config;
use crate::feed::Holder;
use crate::transport::ProcessGuard;
use crate::unwind::lock;
use crate::{CancelToken, Context, Dialect, Error, Extensions, Id, Runtime};

pub(crate) struct Link {
    pub(crate) config: Arc<Config>,
    pub(crate) runtime: Runtime,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) extensions: Mutex<Extensions>,
    pub(crate) feeds: Mutex<Slab<Weak<dyn Holder>>>,
    pub(crate) process: OnceLock<ProcessGuard>,
    pub(crate) is_parallel: bool,
    inbound: Mutex<Inbound>,
    calls: Mutex<calls::Calls>,
    /// Bytes that were read and wait in a feed or behind a notification.
    held: AtomicUsize,
    is_jammed: AtomicBool,
    input_ended: OnceLock<CancelToken>,
    closed: OnceLock<CancelToken>,
    driver: OnceLock<Weak<Driver>>,
}

struct Inbound {
    dialect: Dialect,
    running: HashMap<Id, Context>,
    /// Notifications that wait for the one being handled. `None` when none is.
    notifications: Option<VecDeque<job::Notice>>,
    close_reason: Option<Error>,
}

impl Link {
    pub(crate) fn new(config: Arc<Config>, runtime: Runtime, form: Form) -> Arc<Self> {
        Arc::new(Self {
            outbox: Outbox::new(config.clone(), form),
            inbound: Mutex::new(Inbound {
                dialect: config.dialect,
                running: HashMap::default(),
                notifications: None,
                close_reason: None,
            }),
            extensions: Mutex::new(config.extensions.clone()),
            is_parallel: runtime.is_parallel(),
            config,
            runtime,
            feeds: Mutex::default(),
            process: OnceLock::new(),
            calls: Mutex::default(),
            held: AtomicUsize::new(0),
            is_jammed: AtomicBool::new(false),
            input_ended: OnceLock::new(),
            closed: OnceLock::new(),
            driver: OnceLock::new(),
        })
    }

    pub(crate) fn dialect(&self) -> Dialect {
        lock(&self.inbound).dialect
    }

    pub(crate) fn set_dialect(&self, dialect: Dialect) {
        lock(&self.inbound).dialect = dialect;
    }

    pub(crate) fn has_driver(&self) -> bool {
        self.driver.get().is_some()
    }

    pub(crate) fn running_requests(&self) -> usize {
        lock(&self.inbound).running.len()
    }

    pub(crate) fn is_notifying(&self) -> bool {
        lock(&self.inbound).notifications.is_some()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held.load(Ordering::Acquire)
    }

    pub(crate) fn hold(&self, bytes: usize) {
        self.held.fetch_add(bytes, Ordering::AcqRel);
    }

    /// Reading resumes at half the bound, so that it goes on in long runs.
    pub(crate) fn release(&self, bytes: usize) {
        let before = self.held.fetch_sub(bytes, Ordering::AcqRel);
        let half = self.config.limits.queued_bytes / 2;
        if before == bytes || (before > half && before - bytes <= half) {
            self.outbox.signal();
        }
    }

    pub(crate) fn input_ended(&self) -> &CancelToken {
        self.input_ended.get_or_init(CancelToken::new)
    }

    /// Fires when the transport has been let go of.
    pub(crate) fn closed(&self) -> &CancelToken {
        self.closed.get_or_init(CancelToken::new)
    }

    pub(crate) fn close_reason(&self) -> Option<Error> {
        lock(&self.inbound).close_reason.clone()
    }

    /// Nothing more will arrive: no call can be answered, and no feed can grow.
    pub(crate) fn end_input(&self, reason: &Error) {
        self.close_calls(reason);
        self.input_ended().cancel();
        self.holders().iter().for_each(|feed| feed.end());
    }

    /// Stops all work. What is queued may still be written.
    pub(crate) fn close(&self, reason: Error) {
        let mut inbound = lock(&self.inbound);
        let reason = inbound.close_reason.get_or_insert(reason).clone();
        let running: Vec<_> = inbound.running.values().cloned().collect();
        drop(inbound);
        self.outbox.shut(|| reason.clone());
        self.end_input(&reason);
        running.iter().for_each(Context::cancel_silently);
    }

    /// Stops all work, and drops what was not written.
    pub(crate) fn finish(&self, reason: Error) -> Error {
        self.close(reason.clone());
        let reason = self.close_reason().unwrap_or(reason);
        self.outbox.discard(&reason);
        reason
    }

    fn holders(&self) -> Vec<Arc<dyn Holder>> {
        lock(&self.feeds)
            .iter()
            .filter_map(|(_, feed)| feed.upgrade())
            .collect()
    }
}
