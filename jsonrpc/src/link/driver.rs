//! The task that reads and writes a connection.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::stall::Stall;
use super::{Admission, Job, Link, Scheduler};
use crate::envelope::Message;
use crate::transport::{Arrival, Input, Output};
use crate::unwind::{catch, lock};
use crate::{Direction, Error, Extensions, Service};

/// Replies are written when the input runs dry, or when this much has gathered.
const WRITE_AT: usize = 64 * 1024;
/// Requests that are at hand are read this many at a time and then run, so that the code
/// of each step is still in the core's caches for the next request.
const COHORT: usize = 4;
/// Messages read before other tasks get a turn.
const TURN: usize = 1024;
/// How long the rest of a connection may outlive a close or a failed write.
const LINGER: Duration = Duration::from_secs(2);

/// A connection's two directions. No handler is polled while they are locked,
/// so when one blocks, a new task can take them over.
pub(crate) struct Driver {
    link: Arc<Link>,
    io: Mutex<Option<Io>>,
    /// The number of the task in charge.
    shift: AtomicU64,
}

struct Io {
    service: Box<dyn Service>,
    input: Option<Input>,
    output: Option<Output>,
    /// A message that was read, and must not overtake the requests gathered before it.
    ahead: Option<(Message, Extensions)>,
    /// Messages that wait for room to run, in arrival order.
    backlog: VecDeque<(Message, Extensions)>,
    backlog_bytes: usize,
    stall: Stall,
    /// Resolves to why the input ended.
    diagnosis: Option<BoxFuture<'static, Error>>,
    end_reason: Option<Error>,
    grace: Option<BoxFuture<'static, ()>>,
    linger: Option<BoxFuture<'static, ()>>,
}

impl Driver {
    pub(crate) fn start(link: &Arc<Link>, service: Box<dyn Service>, input: Input, output: Output) {
        let io = Io {
            service,
            input: Some(input),
            output: Some(output),
            ahead: None,
            backlog: VecDeque::new(),
            backlog_bytes: 0,
            stall: Stall::default(),
            diagnosis: None,
            end_reason: None,
            grace: None,
            linger: None,
        };
        let driver = Arc::new(Self {
            link: link.clone(),
            io: Mutex::new(Some(io)),
            shift: 0.into(),
        });
        let _ = link.driver.set(Arc::downgrade(&driver));
        driver.take_over();
    }

    /// Puts a new task in charge. The one before it ends when it next runs.
    pub(super) fn take_over(self: Arc<Self>) {
        let number = self.shift.fetch_add(1, Ordering::AcqRel) + 1;
        let link = self.link.clone();
        link.outbox.signal();
        link.runtime.spawn(Shift {
            driver: self,
            number,
            is_relief: number > 1,
            jobs: Vec::new(),
        });
    }

    fn finish(&self, io: Option<Io>, reason: Error) {
        let Some(io) = io else { return };
        let reason = self.link.finish(reason);
        let _ = catch(|| io.service.closed(&reason));
        drop(io);
        self.link
            .process
            .get()
            .into_iter()
            .for_each(|process| process.stop());
        self.link.closed().cancel();
    }
}

/// One task's time in charge of a driver.
struct Shift {
    driver: Arc<Driver>,
    number: u64,
    /// It takes over from a blocked handler, and more like it may be waiting.
    is_relief: bool,
    jobs: Vec<Job>,
}

impl Future for Shift {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self {
            driver,
            number,
            is_relief,
            jobs,
        } = self.get_mut();
        let link = &driver.link;
        let mut scheduler = Scheduler::new();
        if std::mem::take(is_relief) {
            scheduler.note_other_work();
        }
        for step in 0..TURN {
            let mut guard = lock(&driver.io);
            let is_in_charge = driver.shift.load(Ordering::Acquire) == *number;
            let Some(io) = guard.as_mut().filter(|_| is_in_charge) else {
                return Poll::Ready(());
            };
            if step == 0 {
                link.outbox.begin_looking();
            }
            let gathered = jobs.len();
            let has_read = io.read(link, jobs, &mut scheduler, cx);
            // Where a handler that blocks can be left behind, no job may wait with it.
            let may_gather = !link.is_parallel && io.backlog.is_empty();
            if may_gather && (gathered + 1..COHORT).contains(&jobs.len()) {
                continue;
            }
            let is_idle = !has_read && jobs.is_empty();
            let has_written = (is_idle || link.outbox.queued_bytes() >= WRITE_AT)
                && io.write(link, &mut scheduler, cx);
            if is_idle && !has_written {
                if let Some(reason) = io.wind_down(link, cx) {
                    let io = guard.take();
                    drop(guard);
                    driver.finish(io, reason);
                    return Poll::Ready(());
                }
                // A task that has just been relieved must not wait for a signal meant for its successor.
                if link.outbox.sleep(cx.waker()) && driver.shift.load(Ordering::Acquire) == *number
                {
                    return Poll::Pending;
                }
            }
            drop(guard);
            jobs.drain(..).for_each(|job| scheduler.start(link, job));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// The task in charge is dropped early only when its executor shuts down.
impl Drop for Shift {
    fn drop(&mut self) {
        if self.driver.shift.load(Ordering::Acquire) == self.number {
            let io = lock(&self.driver.io).take();
            self.driver
                .finish(io, Error::closed("the executor has shut down"));
        }
    }
}

impl Io {
    /// Moves one message on. Gives whether there was one.
    fn read(
        &mut self,
        link: &Arc<Link>,
        jobs: &mut Vec<Job>,
        scheduler: &mut Scheduler,
        cx: &mut Context<'_>,
    ) -> bool {
        let (service, outbox, extensions) = (&*self.service, &link.outbox, Extensions::new());
        let mut admission = Admission {
            link,
            service,
            outbox,
            extensions,
            jobs,
        };

        if let Some((message, _)) = self.backlog.front()
            && let Some(may_run) = verdict(&admission, message)
            && let Some((message, extensions)) = self.backlog.pop_front()
        {
            self.backlog_bytes -= message.size();
            admission.extensions = extensions;
            if may_run {
                admission.admit(message)
            } else {
                admission.refuse(message)
            }
            return true;
        }

        let Some(input) = &mut self.input else {
            return false;
        };
        let is_full = self.backlog_bytes + link.held_bytes() > link.config.limits.queued_bytes;
        if is_full || !outbox.has_room_for_refusals() {
            self.stall.poll(link, self.backlog_bytes, cx);
            return false;
        }
        self.stall.clear(link, self.backlog_bytes);

        let message = match self.ahead.take() {
            Some((message, extensions)) => {
                admission.extensions = extensions;
                message
            }
            None => match input.poll_next(cx).map(|it| unpack(&mut admission, it)) {
                Poll::Pending => return false,
                Poll::Ready(Ok(message)) => message,
                Poll::Ready(Err(error)) => {
                    self.end_input(link, error);
                    return true;
                }
            },
        };
        if !admission.jobs.is_empty() && !may_join(&admission, &message) {
            self.ahead = Some((message, admission.extensions));
            return true;
        }

        let is_request = message.requests() > 0;
        match admission.triage(message) {
            None => {}
            Some(message) if self.backlog.is_empty() && admission.has_room(&message) => {
                admission.admit(message);
            }
            Some(message) => {
                let freed = overtake(&mut admission, &mut self.backlog, &message);
                self.backlog_bytes = self.backlog_bytes + message.size() - freed;
                self.backlog.push_back((message, admission.extensions));
            }
        }
        if !is_request && jobs.is_empty() {
            scheduler.note_other_work();
        }
        true
    }

    /// Writes what is queued. Gives whether that may have made room for something.
    fn write(&mut self, link: &Link, scheduler: &mut Scheduler, cx: &mut Context<'_>) -> bool {
        let Some(output) = &mut self.output else {
            return false;
        };
        let was_full = link.outbox.is_full();
        match output.write(&link.outbox, cx) {
            Ok(has_moved) if was_full && has_moved => {
                scheduler.note_other_work();
                true
            }
            Ok(_) => false,
            Err(error) => {
                // The input may still hold responses, and the reason why the peer left.
                let reason = lost(error);
                link.outbox.discard(&reason);
                self.output = None;
                self.end_reason.get_or_insert(reason);
                self.linger
                    .get_or_insert_with(|| link.runtime.sleep(LINGER));
                true
            }
        }
    }

    fn end_input(&mut self, link: &Link, error: Option<Error>) {
        self.input = None;
        self.diagnosis = Some(match (link.process.get(), error) {
            (Some(process), _) => process.diagnose(link.runtime.clone()).boxed(),
            (None, Some(error)) => std::future::ready(lost(error)).boxed(),
            (None, None) => async { Error::closed("the peer closed the connection") }.boxed(),
        });
    }

    /// Gives the reason once the connection is over.
    fn wind_down(&mut self, link: &Link, cx: &mut Context<'_>) -> Option<Error> {
        let mut has_passed = |timer: &mut Option<BoxFuture<'static, ()>>| {
            timer
                .as_mut()
                .is_some_and(|timer| timer.poll_unpin(cx).is_ready())
        };
        if has_passed(&mut self.linger) || has_passed(&mut self.grace) {
            return link.close_reason().or_else(|| self.end_reason.take());
        }
        if let Some(diagnosis) = &mut self.diagnosis
            && let Poll::Ready(reason) = diagnosis.poll_unpin(cx)
        {
            link.end_input(&reason);
            self.diagnosis = None;
            self.end_reason = Some(reason);
            self.grace = Some(link.runtime.sleep(link.config.limits.closing_grace));
            link.outbox.signal();
        }
        let close_reason = link.close_reason();
        if close_reason.is_some() && self.linger.is_none() {
            self.input = None;
            self.backlog.clear();
            self.linger = Some(link.runtime.sleep(LINGER));
            link.outbox.signal();
        }
        let is_answered =
            self.grace.is_some() && self.backlog.is_empty() && !link.outbox.expects_more();
        if !is_answered && close_reason.is_none() {
            return None;
        }
        let output = self.output.as_mut();
        let is_written = link.outbox.queued_bytes() == 0
            && output.is_none_or(|output| output.poll_close(cx).is_ready());
        is_written.then(|| close_reason.or_else(|| self.end_reason.take()))?
    }
}

/// The message that arrived, or else how the input ended.
#[inline]
fn unpack(admission: &mut Admission<'_>, arrival: Arrival<'_>) -> Result<Message, Option<Error>> {
    Ok(match arrival {
        Arrival::Bytes(frame) => admission.parse(frame),
        Arrival::Owned(frame, extensions) => {
            admission.extensions = extensions;
            admission.parse(&frame)
        }
        Arrival::Frame(frame) => {
            let config = &admission.link.config;
            if config.has_tap() && frame.as_bytes().is_empty() {
                frame.inspect(|bytes| config.tap(Direction::Received, bytes));
            }
            frame
                .into_message()
                .unwrap_or_else(|bytes| admission.parse(&bytes))
        }
        Arrival::Message(message) => message,
        Arrival::End(error) => return Err(error),
    })
}

/// Whether admitting `message` before the gathered jobs have run makes no difference to it.
fn may_join(admission: &Admission<'_>, message: &Message) -> bool {
    let Message::Request { id: Some(id), .. } = message else {
        return false;
    };
    let is_other = |job: &Job| job.context().is_some_and(|it| it.id() != Some(id));
    !id.is_null() && admission.jobs.iter().all(is_other) && admission.has_room(message)
}

/// Whether a waiting message runs now or is refused. `None` if it waits on.
fn verdict(admission: &Admission<'_>, message: &Message) -> Option<bool> {
    let link = admission.link;
    if admission.has_room(message) {
        return Some(true);
    }
    // Room that other connections hold would come free unnoticed.
    let waits_on_others = link.running_requests() == 0 && link.outbox.has_room_for_replies();
    let must_read_on = link.awaits_response() || link.is_jammed();
    ((must_read_on || waits_on_others) && link.outbox.has_room_for_refusals()).then_some(false)
}

/// Lets a cancel take effect although it stands behind `backlog`. Gives the
/// bytes that this freed there.
fn overtake(
    admission: &mut Admission<'_>,
    backlog: &mut VecDeque<(Message, Extensions)>,
    message: &Message,
) -> usize {
    let Message::Request {
        id: None,
        method,
        params,
    } = message
    else {
        return 0;
    };
    let dialect = admission.link.dialect();
    if dialect.interrupts.contains(&method.as_str())
        && let Ok(params) = params.try_clone()
    {
        admission.admit(Message::Request {
            id: None,
            method: method.clone(),
            params,
        });
    }
    let Some(target) = admission.cancel_target(message) else {
        return 0;
    };
    let is_target = |waiting: &Message| matches!(waiting, Message::Request { id: Some(id), .. } if *id == target);
    let position = backlog.iter().rposition(|(waiting, _)| is_target(waiting));
    let Some((cancelled, _)) = position.and_then(|at| backlog.remove(at)) else {
        return 0;
    };
    if dialect.answers_cancelled {
        admission.reject(Some(target), Error::cancelled(), None);
    }
    cancelled.size()
}

fn lost(cause: Error) -> Error {
    Error::closed(format!("the connection was lost: {}", cause.message())).with_cause(cause)
}
