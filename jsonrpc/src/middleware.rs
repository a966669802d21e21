//! The one middleware shape.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::poll_fn;

use crate::json::Reader;
use crate::{Decoded, Error, Payload, Reply, Request, Result, Service};

/// An async function around every request and notification.
///
/// It runs in arrival order up to its first wait, so one that calls
/// [`Next::run`] without waiting keeps the order of admission.
///
/// ```
/// use tieline_jsonrpc::{Error, Next, Request, Router};
///
/// let router = Router::new().middleware(async |request: Request, next: Next| {
///     if request.method.starts_with("admin/") {
///         return Err(Error::new(403, "Forbidden"));
///     }
///     next.run(request).await
/// });
/// ```
#[derive(Clone)]
pub struct Middleware(Arc<dyn Fn(Request, Next) -> Reply + Send + Sync>);

impl<F, Fut> From<F> for Middleware
where
    F: FnOnce(Request, Next) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Payload>> + Send + 'static,
{
    fn from(around: F) -> Self {
        Self(Arc::new(move |request, next| {
            Reply::future(around.clone()(request, next))
        }))
    }
}

impl Middleware {
    /// Puts this middleware around `service`.
    pub fn wrap(&self, service: Arc<dyn Service>) -> Arc<dyn Service> {
        Arc::new(Wrapped {
            middleware: self.clone(),
            service,
        })
    }
}

impl fmt::Debug for Middleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Middleware").finish_non_exhaustive()
    }
}

/// What lies inside a [`Middleware`].
#[derive(Clone)]
pub struct Next(Arc<dyn Service>);

impl Next {
    /// Passes the request on.
    pub fn run(&self, request: Request) -> Reply {
        let reply = self.0.call(request);
        if reply.is_ready() {
            return reply;
        }
        // The caller may still be admitting, which is no place to run a handler.
        Reply::future(async {
            yield_once().await;
            reply.await
        })
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

struct Wrapped {
    middleware: Middleware,
    service: Arc<dyn Service>,
}

impl Service for Wrapped {
    fn call(&self, request: Request) -> Reply {
        // A notification may not overtake one that is still being handled.
        let must_queue = request.is_notification() && request.context.link().is_notifying();
        let mut reply = (self.middleware.0)(request, Next(self.service.clone()));
        if must_queue {
            return reply;
        }
        (&mut reply).now_or_never().map_or(reply, Reply::ready)
    }

    fn decode(&self, method: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        self.service.decode(method, params)
    }

    fn closed(&self, reason: &Error) {
        self.service.closed(reason);
    }
}

fn yield_once() -> impl Future<Output = ()> {
    let mut has_yielded = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
