use std::time::Duration;

use super::guard::Guard;
use crate::{Auth, MAX_MESSAGE};

/// Who may reach an [`HttpService`](crate::HttpService), and its limits.
///
/// By default a request must be addressed to `localhost` or to an IP address, and a browser
/// must be on the server's own origin. That keeps web pages out, through DNS rebinding too.
#[derive(Clone, Debug)]
pub struct ServerOptions {
    pub(super) guard: Guard,
    pub(super) auth: Option<Auth>,
    pub(crate) max_body: usize,
    pub(super) max_held_bytes: usize,
    pub(super) body_timeout: Duration,
    pub(crate) keep_alive: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            guard: Guard::default(),
            auth: None,
            max_body: MAX_MESSAGE,
            max_held_bytes: 256 << 20,
            body_timeout: Duration::from_secs(30),
            keep_alive: Duration::from_secs(15),
        }
    }
}

impl ServerOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also answers under this name, on any port. `*.example.com` covers the names below
    /// `example.com`, `*` covers all, and a URL stands for its host.
    #[must_use]
    pub fn allow_host(mut self, host: impl AsRef<str>) -> Self {
        self.guard.allow_host(host.as_ref());
        self
    }

    /// Lets pages of this origin, such as `https://app.example.com`, call the server, and
    /// answers their CORS requests. `*` covers all.
    #[must_use]
    pub fn allow_origin(mut self, origin: impl AsRef<str>) -> Self {
        self.guard.allow_origin(origin.as_ref());
        self
    }

    /// Authenticates requests, before their bodies are read.
    #[must_use]
    pub fn auth(mut self, auth: Auth) -> Self {
        if let Some(metadata) = auth.resource_metadata() {
            self.guard.allow_host(metadata.host());
        }
        self.auth = Some(auth);
        self
    }

    /// How requests are authenticated, if they are.
    pub fn authentication(&self) -> Option<&Auth> {
        self.auth.as_ref()
    }

    /// Sets the size limit of a request body and of a WebSocket message. Default: 32 MiB.
    #[must_use]
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = bytes;
        self
    }

    /// Sets how many bytes all running requests may hold together. Default: 256 MiB.
    #[must_use]
    pub fn max_held_bytes(mut self, bytes: usize) -> Self {
        self.max_held_bytes = bytes;
        self
    }

    /// Sets how long a request body may pause, or lag behind 8 KiB a second. Default: 30 s.
    #[must_use]
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.body_timeout = crate::timer_period(timeout);
        self
    }

    /// Sets the silence after which an event stream gets a comment and a WebSocket a ping.
    /// Default: 15 s.
    #[must_use]
    pub fn keep_alive(mut self, interval: Duration) -> Self {
        self.keep_alive = crate::timer_period(interval);
        self
    }
}
