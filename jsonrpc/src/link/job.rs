//! Runs what has been admitted, and sends the replies.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::poll_fn;
use tracing::Span;

use super::{Link, Outbox, WhenFull, watchdog};
use crate::endpoint::Config;
use crate::frame::{BatchBody, Head};
use crate::unwind::{catch, lock};
use crate::{Cancelled, Context, Encode, Error, FrameKind, Id, Payload, Reply, Result};

/// Work that admission leaves to be started.
pub(crate) enum Job {
    Request(Running),
    /// The notification at the head of the line, and then those behind it.
    Notifications(Notice),
}

impl Job {
    pub(crate) fn context(&self) -> Option<&Context> {
        match self {
            Self::Request(running) => Some(&running.context),
            Self::Notifications(_) => None,
        }
    }
}

/// Decides whether a handler is first polled where it was admitted, which saves
/// a task if it need not wait.
pub(crate) struct Scheduler {
    may_run_inline: bool,
}

impl Scheduler {
    pub(crate) fn new() -> Self {
        Self {
            may_run_inline: true,
        }
    }

    /// Another task may now be queued behind this one on the same thread, where
    /// no other thread can take it, so no more users' code may run here.
    pub(crate) fn note_other_work(&mut self) {
        self.may_run_inline = false;
    }

    pub(crate) fn start(&mut self, link: &Arc<Link>, job: Job) {
        match job {
            Job::Request(running) if running.reply.is_ready() => drop(running.now_or_never()),
            Job::Request(running) => self.run(link, running),
            Job::Notifications(first) => self.run(link, Box::pin(notify_in_order(first))),
        }
    }

    fn run(
        &mut self,
        link: &Arc<Link>,
        mut work: impl Future<Output = ()> + Send + Unpin + 'static,
    ) {
        /// Handlers this slow are worth spreading over the other threads.
        const SLOW: Duration = Duration::from_micros(200);
        if self.may_run_inline || !link.is_parallel {
            let started = link.is_parallel.then(Instant::now);
            let polled = work.poll_unpin(&mut task::Context::from_waker(Waker::noop()));
            self.may_run_inline = started.is_none_or(|started| started.elapsed() < SLOW);
            if polled.is_ready() {
                return;
            }
        }
        self.note_other_work();
        link.runtime.spawn(work);
    }
}

/// A share of the endpoint's budget for running requests.
pub(crate) struct Charge(Arc<Config>, usize);

impl Charge {
    pub(super) fn new(config: &Arc<Config>, bytes: usize) -> Self {
        config.running_bytes.fetch_add(bytes, Ordering::Relaxed);
        Self(config.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.running_bytes.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// A request between its admission and its reply.
pub(crate) struct Running {
    pub(super) context: Context,
    pub(super) reply: Reply,
    pub(super) span: Span,
    pub(super) batch: Option<Arc<BatchReply>>,
    pub(super) charge: Option<Charge>,
    pub(super) cancelled: Option<Cancelled>,
}

impl Future for Running {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<()> {
        let Self {
            context,
            reply,
            span,
            batch,
            charge,
            cancelled,
        } = self.get_mut();
        let _entered = span.enter();
        let outcome = loop {
            // The handler is polled once after the cancel, so it can see its token.
            let was_cancelled = context.is_cancelled();
            if let Poll::Ready(outcome) = poll_handler(context.link(), reply, cx) {
                break outcome;
            }
            if was_cancelled && context.finishes_on_cancel() {
                return Poll::Pending;
            } else if was_cancelled {
                break Err(Error::cancelled());
            }
            let cancelled = cancelled.get_or_insert_with(|| context.cancel_token().cancelled());
            task::ready!(cancelled.poll_unpin(cx));
        };
        // What the handler holds goes first, so that its calls are cancelled before the reply.
        let _ = catch(|| *reply = Reply::done());
        if let Err(error) = &outcome {
            span.record("error.type", error.code());
        }
        *charge = None;
        answer(context, outcome, batch.take());
        Poll::Ready(())
    }
}

pub(crate) fn poll_handler(
    link: &Arc<Link>,
    reply: &mut Reply,
    cx: &mut task::Context<'_>,
) -> Poll<Result<Payload>> {
    let _watch = link.is_parallel.then(|| watchdog::watch(link));
    catch(|| reply.poll_unpin(cx)).unwrap_or_else(|panic| Poll::Ready(Err(panic)))
}

fn answer(context: &Context, outcome: Result<Payload>, batch: Option<Arc<BatchReply>>) {
    let (link, outbox) = (context.link(), context.outbox());
    let is_wanted = context.mark_answered();
    let Some(id) = context.id() else { return };
    // The id is free again before the peer can know that it is.
    let entry = lock(&link.inbound).running.remove(id);
    match batch {
        _ if !is_wanted => {}
        Some(batch) => batch.add(Some(id), outcome),
        None => write_reply(Some(id), outcome, |head, body| {
            outbox
                .send(head, body, WhenFull::Hold, &|| Ok(()))
                .map(drop)
        }),
    }
    let hooks = context.take_after_reply();
    hooks.iter().for_each(|_| link.outbox.expect());
    outbox.settle();
    for mut hook in hooks {
        let own = link.clone();
        let hook = poll_fn(move |cx| {
            log_failure(task::ready!(poll_handler(&own, &mut hook, cx)));
            own.outbox.settle();
            Poll::Ready(())
        });
        Scheduler::new().run(link, hook);
    }
    drop(entry);
}

/// Sends the result, or the error, or the error that sending the result met.
fn write_reply(
    id: Option<&Id>,
    outcome: Result<Payload>,
    mut send: impl FnMut(Head<'_>, Payload) -> Result<()>,
) {
    let sent = outcome.map(|result| send(Head::of(FrameKind::Result, id), result));
    let error = match sent {
        Ok(Err(error)) if error.kind() != crate::ErrorKind::Closed => error,
        Ok(_) => return,
        Err(error) => error,
    };
    let object = error.into_reply();
    let head = Head::of(FrameKind::Error(object.code), id);
    let _ = object.into_payload().and_then(|object| send(head, object));
}

/// Collects the replies to a batch, and sends them when its last member lets go.
pub(crate) struct BatchReply {
    outbox: Arc<Outbox>,
    body: Mutex<BatchBody>,
    limit: usize,
    /// Nothing in it ran, so it is sent as a refusal.
    is_refusal: bool,
}

impl BatchReply {
    pub(super) fn new(link: &Link, outbox: &Arc<Outbox>, is_refusal: bool) -> Arc<Self> {
        outbox.expect();
        let limit = link.config.limits.message_bytes;
        Arc::new(Self {
            outbox: outbox.clone(),
            body: Mutex::default(),
            limit,
            is_refusal,
        })
    }

    pub(super) fn add(&self, id: Option<&Id>, outcome: Result<Payload>) {
        write_reply(id, outcome, |head, body| {
            lock(&self.body).push(head, &body, self.limit)
        });
    }
}

impl Drop for BatchReply {
    fn drop(&mut self) {
        let body = std::mem::take(&mut *lock(&self.body));
        let head = Head::of(FrameKind::BatchReply, None);
        match crate::Frame::encode(head, &body, usize::MAX) {
            Ok(frame) if self.is_refusal && !body.is_empty() => {
                self.outbox
                    .refuse(super::outbox::Refusal::Encoded(Box::new(frame)));
            }
            Ok(frame) if !body.is_empty() => {
                let _ = self.outbox.send_frame(frame, WhenFull::Hold, &|| Ok(()));
            }
            _ => {}
        }
        self.outbox.settle();
    }
}

/// A notification whose handler has not ended.
pub(crate) struct Notice {
    link: Arc<Link>,
    reply: Reply,
    span: Span,
    charge: Charge,
}

impl Notice {
    /// Joins the line, and gives a job if nobody is working it off.
    pub(super) fn line_up(link: &Arc<Link>, reply: Reply, span: Span, size: usize) -> Option<Job> {
        link.hold(size);
        link.outbox.expect();
        let notice = Self {
            link: link.clone(),
            reply,
            span,
            charge: Charge::new(&link.config, size),
        };
        let mut inbound = lock(&link.inbound);
        if let Some(line) = &mut inbound.notifications {
            line.push_back(notice);
            return None;
        }
        inbound.notifications = Some(VecDeque::new());
        Some(Job::Notifications(notice))
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        self.link.release(self.charge.1);
        self.link.outbox.settle();
    }
}

async fn notify_in_order(first: Notice) {
    let link = first.link.clone();
    let mut next = Some(first);
    while let Some(mut notice) = next {
        let mut closed = None;
        poll_fn(|cx| {
            let _entered = notice.span.enter();
            match poll_handler(&link, &mut notice.reply, cx) {
                Poll::Ready(outcome) => {
                    log_failure(outcome);
                    Poll::Ready(())
                }
                Poll::Pending => closed
                    .get_or_insert_with(|| link.closed().cancelled())
                    .poll_unpin(cx),
            }
        })
        .await;
        let _ = catch(|| drop(notice));
        let mut inbound = lock(&link.inbound);
        next = inbound.notifications.as_mut().and_then(VecDeque::pop_front);
        if next.is_none() {
            inbound.notifications = None;
        }
    }
}

/// Nobody hears of the error of a notification or a hook, except the log.
pub(super) fn log_failure(outcome: Result<Payload>) {
    match outcome {
        Ok(_) => {}
        Err(error) if error.code() == crate::code::METHOD_NOT_FOUND => tracing::debug!(%error),
        Err(error) => tracing::warn!(%error, "a handler failed with no reply to say so"),
    }
}
