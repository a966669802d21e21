//! Sign-in for command-line programs (RFC 8252).

use std::fmt;
use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, try_join};
use tieline_http::http::StatusCode;
use tieline_http::{
    HttpService, Listener, Request, Secret, ServerOptions, Url, parse_url, response,
};
use tieline_jsonrpc::Result;
use tokio::sync::watch;

use super::{Attempt, SignIn, failure};

const PATH: &str = "/callback";

/// Receives the redirect on `http://127.0.0.1:PORT/callback`, listening only
/// while a sign-in is under way.
#[derive(Clone)]
pub struct Loopback {
    show: Arc<dyn Fn(Url) -> BoxFuture<'static, Result<()>> + Send + Sync>,
    port: Option<u16>,
    patience: Duration,
    /// Sign-ins take turns, for the person's sake and because a fixed port has one listener.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Loopback {
    /// Opens the person's browser, and prints the address on standard error
    /// in case that fails.
    pub fn browser() -> Self {
        Self::new(async |url: Url| {
            eprintln!("To sign in, open {url}");
            if let Err(error) = open::that_detached(url.as_str()) {
                tracing::debug!(kind = %error.kind(), "no browser could be opened");
            }
            Ok(())
        })
    }

    /// Has `show` take the person to the sign-in page.
    pub fn new<F, Fut>(show: F) -> Self
    where
        F: FnOnce(Url) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<()>> + Send + 'static,
    {
        Self {
            show: Arc::new(move |url| Box::pin(show.clone()(url))),
            port: None,
            patience: Duration::from_secs(600),
            turn: Arc::default(),
        }
    }

    /// Listens on this port, for a client that was registered with it.
    #[must_use]
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// Sets how long the person has. Default: 10 minutes.
    #[must_use]
    pub fn timeout(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    async fn bind(&self, registered: Option<&str>) -> Result<Listener> {
        let bind = |port| Listener::bind((Ipv4Addr::LOCALHOST, port));
        if let Some(port) = registered.and_then(|url| parse_url(url).ok()?.port())
            && self.port.is_none()
            && let Ok(listener) = bind(port).await
        {
            return Ok(listener);
        }
        let listener = bind(self.port.unwrap_or(0)).await;
        listener.map_err(|error| failure(format!("cannot listen for the redirect: {error}")))
    }
}

#[async_trait]
impl SignIn for Loopback {
    async fn sign_in(&self, attempt: &mut Attempt<'_>) -> Result<Url> {
        let _turn = self.turn.lock().await;
        let listener = self.bind(attempt.registered_redirect()).await?;
        let redirect = parse_url(&format!("http://{}{PATH}", listener.local_addr()))?;
        let page = attempt.url(redirect.as_str()).await?;

        let (arrive, arrival) = watch::channel(None);
        let state = attempt.state().clone();
        let receive = async move |request: Request| {
            let mut url = redirect;
            url.set_query(request.uri().query());
            let ours = |(name, value): (_, _)| {
                name == "state" && Secret::from(String::from(value)) == state
            };
            if !url.query_pairs().any(ours) {
                return response::text(
                    StatusCode::BAD_REQUEST,
                    "This is not the sign-in under way.",
                );
            }
            arrive.send_replace(Some(url));
            response::text(
                StatusCode::OK,
                "You can close this page and return to the program.",
            )
        };
        let mut arrived = arrival.clone();
        let listener = listener.shutdown_on(async move { drop(arrived.changed().await) });
        let serving = async {
            Ok(listener
                .serve(HttpService::new(receive, ServerOptions::new()).at(PATH))
                .await?)
        };

        let both = pin!(try_join(serving, (self.show)(page)));
        let outcome = tokio::time::timeout(self.patience, both).await;
        outcome.map_err(|_| failure("nobody signed in within the time allowed"))??;
        let url = arrival.borrow().clone();
        url.ok_or_else(|| failure("the redirect never came"))
    }
}

impl fmt::Debug for Loopback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loopback")
            .field("port", &self.port)
            .finish_non_exhaustive()
    }
}
