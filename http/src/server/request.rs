use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::Stream;
use futures_util::future::select;
use tokio::sync::watch;

use super::listener::Connection;
use super::{Response, ServerOptions, Shared, refusal, sse};
use crate::{AuthError, Event, RequestInfo};

/// A request that passed the server's checks, with its whole body.
#[derive(Clone)]
pub struct Request {
    pub(super) info: RequestInfo,
    pub(super) body: Bytes,
    pub(super) server: Arc<Shared>,
}

impl Request {
    /// The method, target, headers and caller, to hand on to handlers.
    pub fn info(&self) -> &RequestInfo {
        &self.info
    }

    /// The body.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The options of the server that took the request.
    pub fn options(&self) -> &ServerOptions {
        &self.server.options
    }

    /// Answers with a stream of server-sent events, and keeps it alive while it is silent.
    /// The stream is polled only as fast as the client reads, and dropped when it goes away.
    pub fn events(&self, events: impl Stream<Item = Event> + Send + 'static) -> Response {
        sse::respond(Box::pin(events), self.server.options.keep_alive)
    }

    /// Refuses the request with the status and the challenge that `error` calls for.
    pub fn challenge(&self, error: &AuthError) -> Response {
        refusal(self.server.options.auth.as_ref(), error)
    }

    /// Resolves when the server begins to shut down. A stream with no end of its own should
    /// stop then, or it holds the shutdown up for the whole grace period.
    pub fn closing(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        let service = self.server.closing.subscribe();
        let listener = self
            .extensions()
            .get::<Arc<Connection>>()
            .map(|connection| connection.closing.clone());
        async move {
            select(
                std::pin::pin!(raised(Some(service))),
                std::pin::pin!(raised(listener)),
            )
            .await;
        }
    }
}

async fn raised(flag: Option<watch::Receiver<bool>>) {
    if let Some(mut flag) = flag
        && flag.wait_for(|&raised| raised).await.is_ok()
    {
        return;
    }
    std::future::pending().await
}

impl Deref for Request {
    type Target = RequestInfo;

    fn deref(&self) -> &RequestInfo {
        &self.info
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("info", &self.info)
            .finish_non_exhaustive()
    }
}
