//! Reading responses and event streams within the size limit.

use std::fmt;
use std::num::NonZeroUsize;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::Stream;
use http::header::{ACCEPT, AsHeaderName, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use http_body::Body as _;
use serde::de::DeserializeOwned;
use sse_core::{SseDecoder, SseEvent};
use tokio::time::{Instant, timeout};
use url::Url;

use super::{HttpError, HttpErrorKind, within};
use crate::info::{has_content_type, header};
use crate::{Event, MAX_MESSAGE};

/// How many characters of a refusal's body an error quotes.
const EXCERPT: usize = 200;
/// The most room that an event inherits from earlier ones.
const ROOMY: usize = 4 << 10;

/// A response whose body has not been read yet.
pub struct ClientResponse {
    pub(crate) response: reqwest::Response,
    /// What a refused request carried, and an error must therefore not repeat.
    private: Vec<String>,
    limit: usize,
    deadline: Option<Instant>,
}

impl ClientResponse {
    pub(super) fn new(
        response: reqwest::Response,
        sent: Option<reqwest::Request>,
        limit: usize,
        deadline: Option<Instant>,
    ) -> Self {
        let private = match sent {
            _ if response.status().is_success() => Vec::new(),
            Some(sent) => private_words(&sent),
            // The empty word is in every text, so nothing is quoted.
            None => vec![String::new()],
        };
        Self {
            response,
            private,
            limit,
            deadline,
        }
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// All headers.
    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// The first header of that name, if it is visible ASCII.
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        header(self.headers(), name)
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &Url {
        self.response.url()
    }

    /// Whether the body is declared as `media_type`, parameters aside.
    pub fn has_content_type(&self, media_type: &str) -> bool {
        has_content_type(self.headers(), media_type)
    }

    /// Whether the body is a stream of server-sent events.
    pub fn is_event_stream(&self) -> bool {
        self.has_content_type("text/event-stream")
    }

    /// The error that any status but 2xx stands for. The body stays unread.
    pub fn status_error(&self) -> Option<HttpError> {
        if self.status().is_success() {
            return None;
        }
        let mut error = HttpError::from_status(self.status()).at(self.url());
        error.retry_after = self.header(RETRY_AFTER).and_then(retry_delay);
        Some(error)
    }

    /// Turns any status but 2xx into an error, which quotes the start of the body unless that
    /// repeats a header or a query value of the request.
    pub async fn error_for_status(mut self) -> Result<Self, HttpError> {
        let Some(mut error) = self.status_error() else {
            return Ok(self);
        };
        let private = std::mem::take(&mut self.private);
        self.limit = 16 << 10;
        if !self.has_content_type("text/html")
            && let Ok(Ok(body)) = timeout(Duration::from_secs(5), self.bytes()).await
        {
            let text = String::from_utf8_lossy(body.trim_ascii());
            if !text.is_empty() && !private.iter().any(|word| text.contains(word)) {
                error.message.push_str(": ");
                error.message.extend(
                    text.chars()
                        .take(EXCERPT)
                        .map(|c| if c.is_control() { ' ' } else { c }),
                );
            }
        }
        Err(error)
    }

    /// Reads the whole body.
    pub async fn bytes(self) -> Result<Bytes, HttpError> {
        let Self {
            mut response,
            limit,
            deadline,
            ..
        } = self;
        let url = response.url().clone();
        let announced = response.content_length().unwrap_or(0);
        if announced > limit as u64 {
            return Err(too_large("the response", limit, &url));
        }
        let read = async {
            let mut body = Vec::with_capacity((announced as usize).min(MAX_MESSAGE));
            while let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| HttpError::from(error).at(&url))?
            {
                if chunk.len() > limit - body.len() {
                    return Err(too_large("the response", limit, &url));
                }
                body.extend_from_slice(&chunk);
            }
            Ok(body.into())
        };
        within(deadline, &url, read).await
    }

    /// Reads the whole body as JSON.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, HttpError> {
        let url = self.url().clone();
        let body = self.bytes().await?;
        serde_json::from_slice(body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body)).map_err(
            |error| {
                // serde quotes the strings that it rejects, and a response can hold tokens.
                let cause = error.to_string();
                let cause = match (cause.split_once('"'), cause.rsplit_once('"')) {
                    (Some((before, _)), Some((_, after))) => {
                        format!("{}{after}", before.trim_end())
                    }
                    _ => cause,
                };
                HttpError::new(
                    HttpErrorKind::Malformed,
                    format!("the response is not the expected JSON: {cause}"),
                )
                .at(&url)
            },
        )
    }

    /// The response as it arrives, trailers included. Bounding it is then up to the caller.
    pub fn into_http(self) -> http::Response<reqwest::Body> {
        self.response.into()
    }

    /// Reads the body as server-sent events.
    pub fn events(self) -> EventStream {
        EventStream {
            decoder: SseDecoder::with_limit(
                NonZeroUsize::new(self.limit).unwrap_or(NonZeroUsize::MIN),
            ),
            url: self.url().clone(),
            body: Some(self.response.into()),
            chunk: Bytes::new(),
            limit: self.limit,
            retry: None,
        }
    }
}

impl fmt::Debug for ClientResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientResponse")
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}

/// The parts of a request that could be credentials.
fn private_words(request: &reqwest::Request) -> Vec<String> {
    let url = request.url();
    let headers = request
        .headers()
        .iter()
        .filter(|(name, _)| ![ACCEPT, CONTENT_TYPE].contains(name));
    let words = headers.flat_map(|(_, value)| {
        let shortest = if value.is_sensitive() { 1 } else { 12 };
        let words = value.to_str().unwrap_or_default().split([' ', ';', '=']);
        words.filter(move |word| word.len() >= shortest && *word != "Bearer")
    });
    let query = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(|pair| pair.rsplit('=').next());
    let path = url.path().split('/').filter(|segment| segment.len() >= 12);
    let decoded = url.query_pairs().map(|(_, value)| value.into_owned());
    words
        .chain(query)
        .chain(path)
        .map(str::to_owned)
        .chain(decoded)
        .filter(|word| !word.is_empty())
        .collect()
}

/// `Retry-After` is a number of seconds or a date.
fn retry_delay(value: &str) -> Option<Duration> {
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = httpdate::parse_http_date(value).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

fn too_large(what: &str, limit: usize, url: &Url) -> HttpError {
    HttpError::too_large(what, limit).at(url)
}

/// The events of a response. It ends after its first error; dropping it closes the connection.
///
/// An event with an empty `data` field is delivered. A block without one is not, but it does
/// move [`last_event_id`](Self::last_event_id) and [`retry`](Self::retry).
pub struct EventStream {
    body: Option<reqwest::Body>,
    chunk: Bytes,
    decoder: SseDecoder,
    limit: usize,
    retry: Option<Duration>,
    url: Url,
}

impl EventStream {
    /// The id to resume from.
    pub fn last_event_id(&self) -> Option<&str> {
        self.decoder
            .last_event_id()
            .map(|id| &**id)
            .filter(|id| !id.is_empty())
    }

    /// How long the server asked readers to wait before they reconnect.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }
}

impl Stream for EventStream {
    type Item = Result<Event, HttpError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let failure = loop {
            let Some(body) = &mut this.body else {
                return Poll::Ready(None);
            };
            match this.decoder.next(&mut this.chunk) {
                Some(Ok(SseEvent::Message(message))) => {
                    // The decoder gives every event the room that its largest took. A copy of it
                    // starts small again.
                    if message.data.capacity() > ROOMY {
                        this.decoder = this.decoder.clone();
                    }
                    return Poll::Ready(Some(Ok(Event {
                        data: message.data.into(),
                        name: Some(message.event).filter(|name| name != "message"),
                        id: this.last_event_id().map(str::to_owned),
                        retry: this.retry,
                    })));
                }
                Some(Ok(SseEvent::Retry(millis))) => {
                    this.retry = Some(Duration::from_millis(millis.into()))
                }
                Some(Err(_)) => break Some(too_large("an event", this.limit, &this.url)),
                None => match ready!(Pin::new(body).poll_frame(cx)) {
                    Some(Ok(frame)) => this.chunk = frame.into_data().unwrap_or_default(),
                    Some(Err(error)) => break Some(HttpError::from(error).at(&this.url)),
                    None => break None,
                },
            }
        };
        this.body = None;
        Poll::Ready(failure.map(Err))
    }
}

impl fmt::Debug for EventStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventStream").finish_non_exhaustive()
    }
}
