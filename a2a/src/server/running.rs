use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tieline_http::{HttpService, Listener};
use tokio::task::JoinHandle;

use super::engine::{Engine, LINGER};
use crate::types::AgentCard;
use crate::{Error, Result};

/// A [`Server`](crate::Server) that has started. If it has a listener, dropping it
/// closes the port and every connection.
#[must_use = "dropping a server stops it"]
pub struct Running {
    engine: Arc<Engine>,
    service: HttpService,
    url: String,
    grace: Duration,
    listening: Option<JoinHandle<io::Result<()>>>,
}

impl Running {
    pub(super) fn new(
        engine: Arc<Engine>,
        service: HttpService,
        url: String,
        grace: Duration,
    ) -> Self {
        Self {
            engine,
            service,
            url,
            grace,
            listening: None,
        }
    }

    pub(super) fn listen(mut self, listener: Listener) -> Self {
        // Callers must outlast the turns that they wait for.
        let listener = listener.grace(self.grace.saturating_add(2 * LINGER));
        let listener = listener.shutdown_on(self.engine.closing.cancelled());
        self.listening = Some(tokio::spawn(listener.serve(self.service())));
        self
    }

    /// The URL that the card tells callers to use.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The card, as the server completed it.
    pub fn card(&self) -> &AgentCard {
        &self.engine.card
    }

    /// The card and every binding as one tower service.
    pub fn service(&self) -> HttpService {
        self.service.clone()
    }

    /// Serves until `signal` resolves, and then [shuts down](Self::shutdown).
    pub async fn serve_until(self, signal: impl Future) -> Result<()> {
        signal.await;
        self.shutdown().await
    }

    /// Takes no more work, and waits for running turns, up to the server's
    /// [grace](crate::Server::grace). What remains is handed to the other replicas
    /// or the next start. This drains the store, with all of its clones.
    pub async fn shutdown(mut self) -> Result<()> {
        self.engine.shutdown(self.grace).await;
        match &mut self.listening {
            Some(listening) => listening.await?.map_err(Error::transport),
            None => Ok(()),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(listening) = &self.listening {
            listening.abort();
            self.engine.closing.cancel();
            self.engine.quiet.cancel();
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.url).finish()
    }
}
