//! Serving without a connection: each body that comes in gets back the frames
//! that belong to it, as HTTP needs.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll};

use futures_util::{Stream, StreamExt};

use crate::envelope::Message;
use crate::link::{Admission, Form, Job, Link, Outbox, Scheduler};
use crate::salvage::Salvaged;
use crate::unwind::catch;
use crate::{Context, Endpoint, Error, Extensions, Frame, Peer, Result, Service};

impl Endpoint {
    /// Serves one body on its own. Its handlers can notify the peer, but cannot
    /// call it, as no response could reach them.
    pub fn exchange(
        &self,
        service: &dyn Service,
        body: &[u8],
        extensions: Extensions,
    ) -> Result<Exchange> {
        let link = self.link(Form::Frames)?;
        link.forbid_calls();
        Ok(Exchange::submit(
            &link,
            link.outbox.clone(),
            service,
            body,
            extensions,
        ))
    }

    /// Opens a session, whose exchanges share one connection's state.
    pub fn session(&self, service: Arc<dyn Service>) -> Result<Session> {
        let link = self.link(Form::Frames)?;
        Ok(Session {
            link,
            service,
            has_listener: Arc::default(),
        })
    }
}

/// A connection whose messages arrive as separate bodies: a request in one can
/// be cancelled, or a handler's call answered, in another. Dropping it closes it.
pub struct Session {
    link: Arc<Link>,
    service: Arc<dyn Service>,
    has_listener: Arc<AtomicBool>,
}

impl Session {
    /// Serves one body. Its handlers find `extensions` in their context.
    pub fn submit(&self, body: &[u8], extensions: Extensions) -> Exchange {
        let outbox = Outbox::new(self.link.config.clone(), Form::Frames);
        Exchange::submit(&self.link, outbox, &*self.service, body, extensions)
    }

    /// The frames that belong to no open request. They wait, up to the bound,
    /// while nobody listens. Gives `None` if somebody already does.
    pub fn listen(&self) -> Option<Listener> {
        let is_taken = self.has_listener.swap(true, Ordering::AcqRel);
        (!is_taken).then(|| Listener(self.link.outbox.clone(), self.has_listener.clone()))
    }

    /// The other side, reached through the [listener](Self::listen).
    pub fn peer(&self) -> Peer {
        Peer::through(&self.link, &self.link.outbox)
    }

    /// Cancels the running requests, fails the waiting calls and ends the listener.
    pub fn close(&self) {
        if !self.link.closed().is_cancelled() {
            let reason = self.link.finish(Error::closed("the session has ended"));
            let _ = catch(|| self.service.closed(&reason));
            self.link.closed().cancel();
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

/// The frames that one body causes: what its handlers send, and their replies.
///
/// It ends when every request is over, so it is empty for a body of
/// notifications and responses. Dropping it earlier cancels the requests.
#[must_use = "dropping an exchange cancels its requests"]
pub struct Exchange {
    link: Arc<Link>,
    outbox: Arc<Outbox>,
    running: Vec<Context>,
}

impl Exchange {
    fn submit(
        link: &Arc<Link>,
        outbox: Arc<Outbox>,
        service: &dyn Service,
        body: &[u8],
        extensions: Extensions,
    ) -> Self {
        let mut jobs = Vec::new();
        let mut admission = Admission {
            link,
            service,
            outbox: &outbox,
            extensions,
            jobs: &mut jobs,
        };
        let limits = &link.config.limits;
        let message = if body.len() > limits.message_bytes {
            Message::too_large(Salvaged::scan(body), limits.message_bytes)
        } else {
            admission.parse(body)
        };
        match admission.triage(message) {
            None => {}
            // There is no input to stop reading, and a notification is never dropped silently.
            Some(message)
                if message.requests() == 0
                    && (link.held_bytes() > limits.queued_bytes
                        || !admission.fits_budget(&message)) =>
            {
                admission.reject(None, link.config.queue_full(), None);
            }
            Some(message) if admission.has_room(&message) => admission.admit(message),
            Some(message) => admission.refuse(message),
        }
        let (mut scheduler, mut running) = (Scheduler::new(), Vec::new());
        for job in jobs {
            let context = Job::context(&job).cloned();
            scheduler.start(link, job);
            running.extend(context.filter(|context| !context.is_answered()));
        }
        Self {
            link: link.clone(),
            outbox,
            running,
        }
    }

    /// The next frame, or `None` at the end.
    pub async fn next(&mut self) -> Option<Frame> {
        StreamExt::next(self).await
    }

    /// Lets the requests run on, and discards their frames.
    pub fn detach(self) {
        self.link.runtime.clone().spawn(self.for_each(async |_| {}));
    }
}

impl Stream for Exchange {
    type Item = Frame;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Frame>> {
        next_frame(&self.outbox, cx, || !self.outbox.expects_more())
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.running.iter().for_each(Context::cancel_silently);
        // Only a handle that outlives the exchange could still send.
        if Arc::strong_count(&self.link) > 1 {
            self.outbox
                .discard(&Error::closed("the exchange has ended"));
        }
    }
}

/// The frames of a [`Session`] that belong to no open request. It ends with the session.
pub struct Listener(Arc<Outbox>, Arc<AtomicBool>);

impl Stream for Listener {
    type Item = Frame;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Frame>> {
        next_frame(&self.0, cx, || self.0.is_shut())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.1.store(false, Ordering::Release);
    }
}

fn next_frame(
    outbox: &Outbox,
    cx: &mut task::Context<'_>,
    is_over: impl Fn() -> bool,
) -> Poll<Option<Frame>> {
    loop {
        let was_over = is_over();
        match outbox.pop_frame() {
            None if !was_over && outbox.sleep(cx.waker()) => return Poll::Pending,
            None if !was_over => {}
            frame => return Poll::Ready(frame),
        }
    }
}

macro_rules! opaque_debug {
    ($($name:ident)*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque_debug!(Session Exchange Listener);
