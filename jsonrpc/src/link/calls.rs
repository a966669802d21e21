//! This side's calls that await a response, and their deadlines.

use std::borrow::Cow;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_channel::oneshot;

use super::{Link, Outbox, WhenFull};
use crate::feed::Holder;
use crate::frame::Head;
use crate::payload::Decoder;
use crate::unwind::{catch, lock};
use crate::{CancelToken, Error, FrameKind, Id, Payload, Result};

pub(crate) type OnReply = Box<dyn FnOnce(&Result<Payload>) + Send + Sync>;

#[derive(Default)]
pub(super) struct Calls {
    waiting: HashMap<i64, Waiting>,
    last_number: i64,
    has_called: bool,
    is_forbidden: bool,
    closed: Option<Error>,
    /// When the timer task next looks, and how to stop it.
    timer: Option<(Instant, CancelToken)>,
    /// It may have swallowed a response, so timeouts quote it.
    last_bad_frame: Option<String>,
}

pub(crate) struct Waiting {
    pub(crate) method: Cow<'static, str>,
    pub(crate) caller: oneshot::Sender<Result<Payload>>,
    pub(crate) decode: Decoder,
    pub(crate) on_reply: Option<OnReply>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) ticket: Option<u64>,
    pub(crate) feed: Option<Weak<dyn Holder>>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) last_progress: Instant,
    pub(crate) sends_cancel: bool,
}

impl Waiting {
    fn feed(&self) -> Option<Arc<dyn Holder>> {
        self.feed.as_ref()?.upgrade()
    }

    fn deadline(&self) -> Option<Instant> {
        let fed = self.feed().and_then(|feed| feed.last_progress());
        self.last_progress
            .max(fed.unwrap_or(self.last_progress))
            .checked_add(self.timeout?)
    }

    fn resolve(self, outcome: Result<Payload>) {
        if let Some(on_reply) = self.on_reply
            && let Err(error) = catch(|| on_reply(&outcome))
        {
            tracing::error!(%error, "a reply hook failed");
        }
        let _ = self.caller.send(outcome);
    }
}

impl Link {
    pub(crate) fn next_call_number(&self) -> i64 {
        let mut calls = lock(&self.calls);
        calls.last_number += 1;
        calls.last_number
    }

    /// Enters a call, before it is sent. A refused call gets its outcome at once.
    pub(crate) fn begin_call(self: &Arc<Self>, number: i64, call: Waiting) -> bool {
        let mut calls = lock(&self.calls);
        let refusal = match &calls.closed {
            Some(reason) => reason.clone(),
            None if calls.is_forbidden => {
                Error::closed("this request came without a connection to call back on")
            }
            None if self.is_jammed() => self.config.queue_full(),
            None if calls.waiting.contains_key(&number) => {
                Error::internal(format!("a call with the id {number} is already waiting"))
            }
            None => {
                let deadline = call
                    .timeout
                    .and_then(|wait| call.last_progress.checked_add(wait));
                calls.has_called = true;
                calls.waiting.insert(number, call);
                self.look_by(&mut calls, deadline);
                return true;
            }
        };
        drop(calls);
        call.resolve(Err(refusal));
        false
    }

    pub(crate) fn forbid_calls(&self) {
        lock(&self.calls).is_forbidden = true;
    }

    /// Notes that a call's request is parked.
    pub(crate) fn set_ticket(&self, number: i64, ticket: u64) {
        if let Some(call) = lock(&self.calls).waiting.get_mut(&number) {
            call.ticket = Some(ticket);
        }
    }

    /// Restarts a call's timeout, after `change` has had its say on the length.
    pub(crate) fn restart_timeout(
        self: &Arc<Self>,
        number: i64,
        change: impl FnOnce(&mut Option<Duration>),
    ) {
        let mut calls = lock(&self.calls);
        let Some(call) = calls.waiting.get_mut(&number) else {
            return;
        };
        change(&mut call.timeout);
        call.last_progress = self.runtime.now();
        let deadline = call.deadline();
        self.look_by(&mut calls, deadline);
    }

    pub(crate) fn result_decoder(&self, id: &Id) -> Option<Decoder> {
        Some(lock(&self.calls).waiting.get(&id.call_number()?)?.decode)
    }

    /// Gives a call its outcome, or the outcome back if no call waits for it.
    pub(crate) fn resolve_call(
        &self,
        number: i64,
        outcome: Result<Payload>,
    ) -> Option<Result<Payload>> {
        let call = lock(&self.calls).waiting.remove(&number);
        let Some(call) = call else {
            return Some(outcome);
        };
        call.resolve(outcome);
        None
    }

    /// Ends a call on this side, and tells the peer if it has heard of it.
    pub(crate) fn abandon_call(&self, number: i64, reason: Error) {
        let call = lock(&self.calls).waiting.remove(&number);
        if let Some(call) = call {
            self.abandon(number, call, reason);
        }
    }

    fn abandon(&self, number: i64, call: Waiting, reason: Error) {
        let was_sent = !call
            .ticket
            .is_some_and(|ticket| call.outbox.withdraw(ticket));
        if was_sent && call.sends_cancel {
            self.send_cancel(&call.outbox, number);
        }
        call.resolve(Err(reason));
    }

    pub(crate) fn send_cancel(&self, outbox: &Outbox, number: i64) {
        let Some((method, param)) = self.dialect().cancel else {
            return;
        };
        let head = Head {
            kind: FrameKind::Cancel,
            id: Some(&number.into()),
            method,
        };
        let outbox = if outbox.is_shut() {
            &self.outbox
        } else {
            outbox
        };
        let _ = outbox.send(
            head,
            serde_json::json!({ param: number }),
            WhenFull::Hold,
            &|| Ok(()),
        );
    }

    /// Ends the calls that `condition` picks, given each one's feed.
    pub(super) fn abandon_calls(
        &self,
        reason: &Error,
        condition: impl Fn(Option<Arc<dyn Holder>>) -> bool,
    ) {
        let mut calls = lock(&self.calls);
        let picked: Vec<_> = calls
            .waiting
            .extract_if(|_, call| condition(call.feed()))
            .collect();
        drop(calls);
        for (number, call) in picked {
            self.abandon(number, call, reason.clone());
        }
    }

    pub(crate) fn close_calls(&self, reason: &Error) {
        let mut calls = lock(&self.calls);
        calls.closed.get_or_insert_with(|| reason.clone());
        let (waiting, timer) = (std::mem::take(&mut calls.waiting), calls.timer.take());
        drop(calls);
        timer.iter().for_each(|(_, stop)| stop.cancel());
        waiting
            .into_values()
            .for_each(|call| call.resolve(Err(reason.clone())));
    }

    pub(super) fn awaits_response(&self) -> bool {
        !lock(&self.calls).waiting.is_empty()
    }

    pub(super) fn has_called(&self) -> bool {
        lock(&self.calls).has_called
    }

    /// Whether a call waits whose caller has nothing left to read meanwhile.
    pub(super) fn has_starved_call(&self) -> bool {
        let feeds: Vec<_> = lock(&self.calls)
            .waiting
            .values()
            .map(Waiting::feed)
            .collect();
        feeds
            .iter()
            .any(|feed| feed.as_ref().is_none_or(|feed| feed.bytes() == 0))
    }

    /// Gives whether it is the connection's first.
    pub(super) fn note_bad_frame(&self, frame: &[u8]) -> bool {
        let head = String::from_utf8_lossy(&frame[..frame.len().min(160)]).into_owned();
        lock(&self.calls).last_bad_frame.replace(head).is_none()
    }

    /// Sees to it that the timer task looks at the calls by `deadline`. One
    /// task serves them all, so a call that ends in time costs no timer.
    fn look_by(self: &Arc<Self>, calls: &mut Calls, deadline: Option<Instant>) {
        let Some(deadline) = deadline else { return };
        if calls
            .timer
            .as_ref()
            .is_some_and(|(next, _)| *next <= deadline)
        {
            return;
        }
        let stop = CancelToken::new();
        if let Some((_, later)) = calls.timer.replace((deadline, stop.clone())) {
            later.cancel();
        }
        // Each look scans every call, so looks keep a distance.
        let wait = deadline.saturating_duration_since(self.runtime.now());
        let sleep = self.runtime.sleep(wait.max(Duration::from_millis(5)));
        let link = Arc::downgrade(self);
        self.runtime.spawn(async move {
            if stop.run_until_cancelled(sleep).await.is_some()
                && let Some(link) = link.upgrade()
            {
                link.expire_calls();
            }
        });
    }

    fn expire_calls(self: &Arc<Self>) {
        let now = self.runtime.now();
        let mut calls = lock(&self.calls);
        let is_late = |_: &i64, call: &mut Waiting| call.deadline().is_some_and(|end| end <= now);
        let late: Vec<_> = calls.waiting.extract_if(is_late).collect();
        let next = calls.waiting.values().filter_map(Waiting::deadline).min();
        if let Some((_, stop)) = calls.timer.take() {
            stop.cancel();
        }
        self.look_by(&mut calls, next);
        let bad_frame = calls.last_bad_frame.clone();
        drop(calls);
        for (number, call) in late {
            let waited = call.timeout.unwrap_or_default();
            let mut message = format!("`{}` made no progress for {waited:?}", call.method);
            if let Some(frame) = &bad_frame {
                message += &format!("; the peer's last unreadable message began: {frame}");
            }
            if let Some(process) = self.process.get() {
                message += &process.stderr_suffix();
            }
            self.abandon(number, call, Error::timeout(message));
        }
    }
}
