//! The ordered, bounded queue of outgoing messages.
//!
//! A message is encoded straight into the queue while there is room. Past that
//! it is parked, and keeps its place. Of the connection's bound, a quarter is
//! for the queue, a quarter for parked replies, and half for refusals, which
//! go first. A parked request or notification is its waiting sender's own.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use futures_channel::oneshot;

use crate::endpoint::Config;
use crate::frame::Head;
use crate::unwind::lock;
use crate::{Direction, Encode, Error, Frame, FrameKind, Framing, Id, Result};

/// The form in which messages leave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Stream(Framing),
    Frames,
    Typed,
}

/// What a message that finds no room does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenFull {
    /// It is parked, and its sender waits.
    Wait,
    /// It is parked, and counts against new requests.
    Hold,
    Fail,
}

/// A sender's claim on its parked message.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub(crate) number: u64,
    pub(crate) queued: oneshot::Receiver<Result<()>>,
}

/// An answer that is owed without anything having run.
pub(crate) enum Refusal {
    /// Small, so that many fit: they are encoded only as they leave.
    Overloaded(Id),
    Encoded(Box<Frame>),
}

impl Refusal {
    fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Overloaded(id) => id.size(),
                Self::Encoded(frame) => frame.size(),
            }
    }
}

pub(crate) struct Outbox {
    config: Arc<Config>,
    form: Form,
    state: Mutex<State>,
    /// These three change under the lock, and are read without it.
    queued: AtomicUsize,
    held: AtomicUsize,
    refused: AtomicUsize,
    /// Work that may yet send something.
    expected: AtomicUsize,
}

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    frames: VecDeque<Frame>,
    refusals: VecDeque<Refusal>,
    parked: BTreeMap<u64, Parked>,
    tickets: u64,
    /// Why nothing more is accepted.
    shut: Option<Error>,
    is_jammed: bool,
    reader: Option<Waker>,
    is_signalled: bool,
}

struct Parked {
    frame: Frame,
    sender: Option<oneshot::Sender<Result<()>>>,
}

impl Outbox {
    pub(crate) fn new(config: Arc<Config>, form: Form) -> Arc<Self> {
        let (state, queued, held, refused, expected) = Default::default();
        Arc::new(Self {
            config,
            form,
            state,
            queued,
            held,
            refused,
            expected,
        })
    }

    /// Queues or parks a message, if `gate` still agrees once order is settled.
    pub(crate) fn send(
        &self,
        head: Head<'_>,
        body: impl Encode,
        when_full: WhenFull,
        gate: &dyn Fn() -> Result<()>,
    ) -> Result<Option<Ticket>> {
        let may_stay_typed = matches!(
            head.kind,
            FrameKind::Request | FrameKind::Notification | FrameKind::Result
        );
        if self.form == Form::Typed && may_stay_typed {
            return self.send_frame(Frame::typed(head, body.into_payload()?), when_full, gate);
        }
        self.send_encoded(head, &body, when_full, gate)
    }

    fn send_encoded(
        &self,
        head: Head<'_>,
        body: &dyn Encode,
        when_full: WhenFull,
        gate: &dyn Fn() -> Result<()>,
    ) -> Result<Option<Ticket>> {
        if let Form::Stream(framing) = self.form {
            let mut state = self.open(gate)?;
            if self.has_room(&state) {
                let start = state.bytes.len();
                head.write(body, self.config.limits.message_bytes, &mut state.bytes)?;
                self.seal(&mut state.bytes, start, framing);
                signal(state);
                return Ok(None);
            }
        }
        self.send_frame(self.encode(head, body)?, when_full, gate)
    }

    pub(crate) fn encode(&self, head: Head<'_>, body: &dyn Encode) -> Result<Frame> {
        Frame::encode(head, body, self.config.limits.message_bytes)
    }

    pub(crate) fn send_frame(
        &self,
        frame: Frame,
        when_full: WhenFull,
        gate: &dyn Fn() -> Result<()>,
    ) -> Result<Option<Ticket>> {
        let mut state = self.open(gate)?;
        let mut ticket = None;
        if self.has_room(&state) {
            self.enqueue(&mut state, frame);
        } else {
            state.tickets += 1;
            let number = state.tickets;
            let sender = match when_full {
                WhenFull::Hold => {
                    self.held.fetch_add(frame.size(), Relaxed);
                    None
                }
                WhenFull::Wait if !state.is_jammed => {
                    let (sender, queued) = oneshot::channel();
                    ticket = Some(Ticket { number, queued });
                    Some(sender)
                }
                _ => return Err(self.config.queue_full()),
            };
            state.parked.insert(number, Parked { frame, sender });
        }
        signal(state);
        Ok(ticket)
    }

    /// Takes a parked message back. Gives `false` if it has already left.
    pub(crate) fn withdraw(&self, ticket: u64) -> bool {
        let parked = lock(&self.state).parked.remove(&ticket);
        parked.is_some()
    }

    pub(crate) fn refuse(&self, refusal: Refusal) {
        let mut state = lock(&self.state);
        if state.shut.is_none() {
            self.refused.fetch_add(refusal.size(), Relaxed);
            state.refusals.push_back(refusal);
            self.refill(&mut state);
            signal(state);
        }
    }

    pub(crate) fn has_room_for_replies(&self) -> bool {
        self.held.load(Relaxed) <= self.config.limits.queued_bytes / 4
    }

    pub(crate) fn has_room_for_refusals(&self) -> bool {
        self.refusal_bytes() <= self.config.limits.queued_bytes / 2
    }

    pub(crate) fn refusal_bytes(&self) -> usize {
        self.refused.load(Relaxed)
    }

    /// The bytes that are queued or being written.
    pub(crate) fn queued_bytes(&self) -> usize {
        self.queued.load(Relaxed)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.queued_bytes() > self.config.limits.queued_bytes / 4
    }

    /// Notes work that may yet send something, until it is [settled](Self::settle).
    pub(crate) fn expect(&self) {
        self.expected.fetch_add(1, AcqRel);
    }

    pub(crate) fn settle(&self) {
        self.expected.fetch_sub(1, AcqRel);
        self.signal();
    }

    pub(crate) fn expects_more(&self) -> bool {
        self.expected.load(Acquire) > 0
    }

    /// Trades an empty buffer for the queued bytes, which count until they are released.
    pub(crate) fn swap_bytes(&self, buffer: &mut Vec<u8>) {
        std::mem::swap(buffer, &mut lock(&self.state).bytes);
    }

    /// Empties a buffer that has been written, and gives its room to those who wait.
    pub(crate) fn release_bytes(&self, buffer: &mut Vec<u8>) {
        let mut state = lock(&self.state);
        self.queued
            .store(self.queued_bytes().saturating_sub(buffer.len()), Relaxed);
        self.refill(&mut state);
        state.is_signalled |= !state.bytes.is_empty();
        drop(state);
        buffer.clear();
        // What one long message needed is not kept for good.
        buffer.shrink_to(self.config.limits.queued_bytes);
    }

    pub(crate) fn pop_frame(&self) -> Option<Frame> {
        let mut state = lock(&self.state);
        let frame = state.frames.pop_front()?;
        self.queued.fetch_sub(frame.size(), Relaxed);
        self.refill(&mut state);
        Some(frame)
    }

    /// While jammed, senders that find no room fail instead of waiting.
    pub(crate) fn set_jammed(&self, is_jammed: bool) {
        let mut state = lock(&self.state);
        state.is_jammed = is_jammed;
        if is_jammed {
            let waiting = state
                .parked
                .extract_if(.., |_, parked| parked.sender.is_some());
            let waiting: Vec<_> = waiting.collect();
            drop(state);
            fail(waiting, &self.config.queue_full());
        }
    }

    /// Accepts nothing more. What is queued or parked can still leave.
    pub(crate) fn shut(&self, reason: impl FnOnce() -> Error) {
        let mut state = lock(&self.state);
        state.shut.get_or_insert_with(reason);
        signal(state);
    }

    pub(crate) fn is_shut(&self) -> bool {
        lock(&self.state).shut.is_some()
    }

    /// Accepts nothing more, and drops what has not left.
    pub(crate) fn discard(&self, reason: &Error) {
        let mut state = lock(&self.state);
        let empty = State {
            shut: Some(reason.clone()),
            reader: state.reader.take(),
            ..State::default()
        };
        let dropped = std::mem::replace(&mut *state, empty);
        for count in [&self.queued, &self.held, &self.refused] {
            count.store(0, Relaxed);
        }
        signal(state);
        fail(dropped.parked, reason);
    }

    /// Makes whoever drains the outbox look again, for any reason.
    pub(crate) fn signal(&self) {
        signal(lock(&self.state));
    }

    /// The reader is about to look, so nothing need wake it.
    pub(crate) fn begin_looking(&self) {
        let mut state = lock(&self.state);
        state.reader = None;
        state.is_signalled = false;
    }

    /// Leaves `reader` to be woken by the next signal. Gives `false` if one has
    /// come since it last looked, so that it must look again.
    pub(crate) fn sleep(&self, reader: &Waker) -> bool {
        let mut state = lock(&self.state);
        let may_sleep = !std::mem::take(&mut state.is_signalled);
        state.reader = may_sleep.then(|| reader.clone());
        may_sleep
    }

    fn open(&self, gate: &dyn Fn() -> Result<()>) -> Result<MutexGuard<'_, State>> {
        let state = lock(&self.state);
        gate()?;
        match &state.shut {
            Some(reason) => Err(reason.clone()),
            None => Ok(state),
        }
    }

    fn has_room(&self, state: &State) -> bool {
        !self.is_full() && state.parked.is_empty()
    }

    /// Moves refusals and parked messages up into the queue.
    fn refill(&self, state: &mut State) {
        while !self.is_full() {
            if let Some(refusal) = state.refusals.pop_front() {
                self.refused.fetch_sub(refusal.size(), Relaxed);
                let frame = match refusal {
                    Refusal::Overloaded(id) => self.error_frame(Some(&id), self.config.busy()),
                    Refusal::Encoded(frame) => Ok(*frame),
                };
                frame
                    .into_iter()
                    .for_each(|frame| self.enqueue(state, frame));
            } else if let Some((_, Parked { frame, sender })) = state.parked.pop_first() {
                match sender {
                    Some(sender) => _ = sender.send(Ok(())),
                    None => _ = self.held.fetch_sub(frame.size(), Relaxed),
                }
                self.enqueue(state, frame);
            } else {
                break;
            }
        }
    }

    pub(crate) fn error_frame(&self, id: Option<&Id>, error: Error) -> Result<Frame> {
        let object = error.into_reply();
        self.encode(Head::of(FrameKind::Error(object.code), id), &object)
    }

    fn enqueue(&self, state: &mut State, frame: Frame) {
        if let Form::Stream(framing) = self.form {
            let start = state.bytes.len();
            state.bytes.extend_from_slice(frame.as_bytes());
            return self.seal(&mut state.bytes, start, framing);
        }
        if self.config.has_tap() {
            frame.inspect(|bytes| self.config.tap(Direction::Sent, bytes));
        }
        self.queued.fetch_add(frame.size(), Relaxed);
        state.frames.push_back(frame);
    }

    /// Makes a frame of the message that `bytes` holds from `start` on.
    fn seal(&self, bytes: &mut Vec<u8>, start: usize, framing: Framing) {
        self.config.tap(Direction::Sent, &bytes[start..]);
        framing.enclose(bytes, start);
        self.queued
            .store(self.queued_bytes() + bytes.len() - start, Relaxed);
    }
}

fn signal(mut state: MutexGuard<'_, State>) {
    state.is_signalled = true;
    let reader = state.reader.take();
    drop(state);
    if let Some(reader) = reader {
        reader.wake();
    }
}

fn fail(parked: impl IntoIterator<Item = (u64, Parked)>, reason: &Error) {
    for sender in parked.into_iter().filter_map(|(_, parked)| parked.sender) {
        let _ = sender.send(Err(reason.clone()));
    }
}
