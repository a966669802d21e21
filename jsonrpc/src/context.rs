//! What a handler knows of its request.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::FutureExt;

use crate::link::{Link, Outbox, WhenFull};
use crate::unwind::lock;
use crate::{
    CancelToken, Encode, Error, Extensions, Id, MethodName, NoReply, Payload, Peer, Reply, Sending,
};

/// One request's id, peer and cancellation. It clones cheaply.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    peer: Peer,
    id: Option<Id>,
    size: usize,
    token: OnceLock<CancelToken>,
    is_answered: AtomicBool,
    finishes_on_cancel: AtomicBool,
    has_hooks: AtomicBool,
    attached: Mutex<Attached>,
}

struct Attached {
    extensions: Extensions,
    after_reply: Vec<Reply>,
}

impl Context {
    pub(crate) fn new(
        link: &Arc<Link>,
        outbox: &Arc<Outbox>,
        id: Option<Id>,
        size: usize,
        extensions: Extensions,
    ) -> Self {
        Self(Arc::new(Shared {
            peer: Peer::through(link, outbox),
            id,
            size,
            token: OnceLock::new(),
            is_answered: AtomicBool::new(false),
            finishes_on_cancel: AtomicBool::new(false),
            has_hooks: AtomicBool::new(false),
            attached: Mutex::new(Attached {
                extensions,
                after_reply: Vec::new(),
            }),
        }))
    }

    /// The request's id. A notification has none.
    pub fn id(&self) -> Option<&Id> {
        self.0.id.as_ref()
    }

    /// The side that sent the request. This handle does not keep the connection open.
    pub fn peer(&self) -> &Peer {
        &self.0.peer
    }

    /// The bytes that the message counts for, to pass to [`Feeder::push`](crate::Feeder::push).
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Sends a notification that belongs to this request. It is written before
    /// the reply, and fails as cancelled once the request is over.
    pub fn notify<P: Encode>(&self, method: impl MethodName<P, NoReply>, params: P) -> Sending {
        let gate = || match self.is_answered() {
            true => Err(Error::cancelled().context("the request is over")),
            false => Ok(()),
        };
        self.peer()
            .send(method.as_name(), params, WhenFull::Wait, &gate)
    }

    /// Runs `work` right after the reply has been queued, or would have been
    /// but for a cancel. What it sends follows the reply.
    pub fn after_reply(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut attached = lock(&self.0.attached);
        self.0.has_hooks.store(true, Ordering::SeqCst);
        if self.id().is_none() || self.is_answered() {
            drop(attached);
            return self.link().runtime.spawn_watched(work);
        }
        let hook = Reply::future(work.map(|()| Ok(Payload::NULL)));
        attached.after_reply.push(hook);
    }

    /// Fires when the peer cancels the request or the connection is lost.
    pub fn cancel_token(&self) -> &CancelToken {
        self.0.token.get_or_init(CancelToken::new)
    }

    /// Whether the request has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.token.get().is_some_and(CancelToken::is_cancelled)
    }

    /// Keeps a cancel from dropping the handler. It then watches its
    /// [token](Self::cancel_token) and ends by itself.
    pub fn finish_on_cancel(&self) {
        self.0.finishes_on_cancel.store(true, Ordering::Relaxed);
    }

    /// The `T` attached to this request, or else to its connection.
    pub fn extension<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        let own = lock(&self.0.attached).extensions.get();
        own.or_else(|| self.peer().extension())
    }

    /// Everything attached to this request, for work that outlives it.
    pub fn extensions(&self) -> Extensions {
        lock(&self.0.attached).extensions.clone()
    }

    /// Attaches `value` to this request, as a middleware does for its handler.
    pub fn attach<T: Any + Send + Sync>(&self, value: T) {
        lock(&self.0.attached).extensions.insert(value);
    }

    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.0.peer.link
    }

    pub(crate) fn outbox(&self) -> &Arc<Outbox> {
        self.0.peer.route()
    }

    pub(crate) fn finishes_on_cancel(&self) -> bool {
        self.0.finishes_on_cancel.load(Ordering::Relaxed)
    }

    pub(crate) fn cancel(&self) {
        self.cancel_token().cancel();
    }

    /// Cancels the request, and sends nothing more for it.
    pub(crate) fn cancel_silently(&self) {
        if self.mark_answered() {
            self.cancel();
        }
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.0.is_answered.load(Ordering::SeqCst)
    }

    /// Gives whether the request was still open.
    pub(crate) fn mark_answered(&self) -> bool {
        !self.0.is_answered.swap(true, Ordering::SeqCst)
    }

    pub(crate) fn take_after_reply(&self) -> Vec<Reply> {
        if !self.0.has_hooks.load(Ordering::SeqCst) {
            return Vec::new();
        }
        std::mem::take(&mut lock(&self.0.attached).after_reply)
    }
}

impl AsRef<Self> for Context {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("id", &self.0.id)
            .finish_non_exhaustive()
    }
}
