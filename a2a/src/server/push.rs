//! Posting to webhooks over HTTP.

use std::time::Duration;

use async_trait::async_trait;
use tieline_http::http::header::{AUTHORIZATION, CONTENT_TYPE};
use tieline_http::http::{HeaderMap, HeaderValue};
use tieline_http::{
    AddressFilter, Backoff, Bytes, ClientOptions, HttpClient, HttpError, HttpErrorKind, Redirects,
    parse_url,
};

use super::webhooks::Poster;
use crate::binding::{MEDIA_TYPE, TOKEN_HEADER};
use crate::error::invalid;
use crate::types::TaskPushNotificationConfig;
use crate::{CancelToken, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

/// How a [`Server`](crate::Server) posts to its callers' webhooks.
///
/// By default only public addresses are allowed. The address is checked when a
/// webhook is registered and again on each connection, and no redirect is followed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Push {
    filter: AddressFilter,
    http: ClientOptions,
    retries: Backoff,
}

impl Default for Push {
    fn default() -> Self {
        Self {
            filter: AddressFilter::public(),
            http: ClientOptions::new(),
            retries: Backoff::new(Duration::from_secs(1), Duration::from_secs(60)).attempts(10),
        }
    }
}

impl Push {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets which addresses webhooks may have.
    pub fn address_filter(mut self, filter: AddressFilter) -> Self {
        self.filter = filter;
        self
    }

    /// Sets the proxy, certificates and resolver. The filter, timeout and redirects are not taken from it.
    pub fn http(mut self, options: ClientOptions) -> Self {
        self.http = options;
        self
    }

    /// Sets how a notification is retried: by default 10 times, at most a minute apart.
    pub fn retries(mut self, retries: Backoff) -> Self {
        self.retries = retries;
        self
    }

    pub(super) fn build(self) -> Result<impl Poster> {
        let options = self
            .http
            .address_filter(self.filter)
            .redirects(Redirects::None)
            .timeout(TIMEOUT);
        Ok(HttpPoster {
            http: options.build().map_err(Error::transport)?,
            retries: self.retries,
        })
    }
}

struct HttpPoster {
    http: HttpClient,
    retries: Backoff,
}

/// The headers of a notification, or the field that cannot be one.
fn headers(webhook: &TaskPushNotificationConfig) -> Result<HeaderMap, &'static str> {
    let secret = |text: &str, field| {
        let mut value = HeaderValue::from_str(text).map_err(|_| field)?;
        value.set_sensitive(true);
        Ok::<_, &str>(value)
    };
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    if let Some(token) = &webhook.token {
        headers.insert(TOKEN_HEADER, secret(token.expose(), "token")?);
    }
    if let Some(authentication) = &webhook.authentication
        && let Some(credentials) = &authentication.credentials
    {
        let scheme = Some(&authentication.scheme).filter(|scheme| !scheme.is_empty());
        let value = format!(
            "{} {}",
            scheme.ok_or("authentication.scheme")?,
            credentials.expose()
        );
        headers.insert(AUTHORIZATION, secret(&value, "authentication")?);
    }
    Ok(headers)
}

impl HttpPoster {
    async fn post_once(&self, url: &str, headers: HeaderMap, body: Bytes) -> Result<(), HttpError> {
        let response = self
            .http
            .send(self.http.post(url).headers(headers).body(body))
            .await?;
        response.error_for_status().await.map(drop)
    }
}

#[async_trait]
impl Poster for HttpPoster {
    async fn check(&self, path: &str, webhook: &TaskPushNotificationConfig) -> Result<()> {
        let refuse = |field: &str, problem: &str| invalid(&format!("{path}{field}"), problem);
        headers(webhook).map_err(|field| refuse(field, "cannot be sent in an HTTP header"))?;
        let url =
            parse_url(&webhook.url).map_err(|_| refuse("url", "must be an http or https URL"))?;
        match tokio::time::timeout(TIMEOUT, self.http.check(&url)).await {
            // The details would tell the caller how names resolve in this network.
            Ok(Err(error)) if error.kind() == HttpErrorKind::Forbidden => {
                tracing::info!(%error, "refusing a webhook");
                Err(refuse(
                    "url",
                    "has an address that this agent may not post to",
                ))
            }
            // A name that does not resolve now may later, and is checked then.
            _ => Ok(()),
        }
    }

    async fn post(
        &self,
        webhook: &TaskPushNotificationConfig,
        body: Vec<u8>,
        stop: &CancelToken,
    ) -> Option<bool> {
        let Ok(headers) = headers(webhook) else {
            return Some(false);
        };
        let (body, mut retries) = (Bytes::from(body), self.retries.clone());
        while let Err(error) = self
            .post_once(&webhook.url, headers.clone(), body.clone())
            .await
        {
            let Some(delay) = retries.next_delay().filter(|_| error.is_transient()) else {
                tracing::warn!(task = webhook.task_id, %error, "giving up on a push notification");
                return Some(false);
            };
            let delay = delay.max(error.retry_after().unwrap_or_default().min(MAX_RETRY_AFTER));
            stop.run_until_cancelled(tokio::time::sleep(delay)).await?;
        }
        Some(true)
    }
}
