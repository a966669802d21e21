//! One interface of an agent, and what its bindings share.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tieline_http::http::{HeaderMap, Method};
use tieline_http::reqwest::RequestBuilder;
use tieline_http::{
    Bytes, ClientOptions, ClientResponse, HttpClient, HttpError, HttpErrorKind, Url,
};
use tieline_jsonrpc::{Tap, code, json};

use crate::binding::{MEDIA_TYPE, VERSION_HEADER, is_version, text};
use crate::types::*;
use crate::{Error, ErrorKind, Result, legacy};

pub(super) struct Link {
    pub(super) interface: AgentInterface,
    pub(super) binding: Binding,
    pub(super) legacy: bool,
    pub(super) url: Url,
    pub(super) http: HttpClient,
    pub(super) tap: Option<Tap>,
    pub(super) ids: AtomicU64,
    timeout: Option<Duration>,
}

/// What a call gets back: one result, or the events of a stream.
pub(super) type Answers<R> = BoxStream<'static, Result<R>>;

#[cfg(feature = "grpc")]
use crate::types::Protobuf as Binary;
#[cfg(not(feature = "grpc"))]
use Sized as Binary;

/// A type that every binding carries.
pub(super) trait Wire:
    Serialize + DeserializeOwned + Binary + Send + Sync + 'static
{
}

impl<T: Serialize + DeserializeOwned + Binary + Send + Sync + 'static> Wire for T {}

pub(super) trait Params: Wire {
    fn tenant_mut(&mut self) -> &mut Option<String>;
}

macro_rules! params {
    ($($request:ty),*) => {$(
        impl Params for $request {
            fn tenant_mut(&mut self) -> &mut Option<String> {
                &mut self.tenant
            }
        }
    )*};
}

params!(
    SendMessageRequest,
    GetTaskRequest,
    ListTasksRequest,
    CancelTaskRequest,
    SubscribeToTaskRequest,
    TaskPushNotificationConfig,
    TaskPushNotificationConfigRequest,
    ListTaskPushNotificationConfigsRequest,
    GetExtendedAgentCardRequest
);

impl Link {
    pub(super) fn new(
        interface: AgentInterface,
        url: Url,
        options: ClientOptions,
        timeout: Option<Duration>,
        tap: Option<Tap>,
    ) -> Result<Self> {
        let binding = interface.binding().unwrap_or(Binding::JsonRpc);
        #[cfg(feature = "grpc")]
        let options = if binding == Binding::Grpc {
            options.http2_only()
        } else {
            options
        };
        Ok(Self {
            legacy: is_version(&interface.protocol_version, legacy::VERSION),
            interface,
            binding,
            url,
            http: options.build()?,
            tap,
            ids: AtomicU64::new(1),
            timeout,
        })
    }

    /// Each binding's future is boxed, or every caller would copy the largest of them around.
    pub(super) fn open<'a, R: Wire>(
        &'a self,
        operation: Operation,
        mut params: impl Params,
        headers: &'a HeaderMap,
    ) -> BoxFuture<'a, Result<Answers<R>>> {
        if params.tenant_mut().is_none() {
            params.tenant_mut().clone_from(&self.interface.tenant);
        }
        let (method, streams) = (operation.name(), operation.streams());
        match self.binding {
            #[cfg(feature = "grpc")]
            Binding::Grpc => Box::pin(async move { self.grpc(operation, &params, headers).await }),
            Binding::HttpJson => Box::pin(self.rest(operation, params, headers)),
            _ if self.legacy => {
                Box::pin(async move { self.legacy_rpc(operation, &params, headers).await })
            }
            _ => Box::pin(async move { self.rpc(method, &params, streams, headers).await }),
        }
    }

    pub(super) fn request(&self, method: Method, url: Url, headers: &HeaderMap) -> RequestBuilder {
        let version = if self.legacy {
            legacy::VERSION
        } else {
            VERSION
        };
        self.http
            .request(method, url)
            .header(VERSION_HEADER, version)
            .headers(headers.clone())
    }

    /// Sends a request, and gives its JSON body or the data of its events, each as `read` sees it.
    ///
    /// An agent may put an error in either, under any status.
    pub(super) async fn exchange<R: Send + 'static>(
        &self,
        request: RequestBuilder,
        read: impl Fn(&[u8]) -> Result<R> + Send + 'static,
    ) -> Result<Answers<R>> {
        let mut response = self.http.send(request).await?;
        let refused = response.status_error();
        if refused.is_none() && response.is_event_stream() {
            let events = response
                .events()
                .err_into()
                .try_filter(|event| std::future::ready(!event.data.is_empty()));
            return Ok(events
                .map(move |event: Result<tieline_http::Event>| read(&event?.data))
                .boxed());
        }
        if !is_json(&response) {
            response = response.error_for_status().await?;
        }
        let body: Bytes = response.bytes().await?;
        match (read(&body), refused) {
            (answer, None) => Ok(stream::iter([Ok(answer?)]).boxed()),
            (Err(error), Some(refused)) if error.kind() == ErrorKind::Peer => {
                Err(error.with_cause(refused))
            }
            (_, Some(refused)) => Err(refused.into()),
        }
    }

    pub(super) async fn timed<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(limit) = self.timeout else {
            return call.await;
        };
        let late = |_| Error::timeout(format!("the agent gave no answer in {limit:?}"));
        tokio::time::timeout(limit, call).await.map_err(late)?
    }
}

fn is_json(response: &ClientResponse) -> bool {
    response.has_content_type("application/json") || response.has_content_type(MEDIA_TYPE)
}

/// Whether an answer was over this side's size limit, or over that of a Tieline agent.
pub(super) fn is_too_large(error: &Error) -> bool {
    let here = error.cause().map(HttpError::kind) == Some(HttpErrorKind::TooLarge);
    let there = error.code() == code::INTERNAL_ERROR
        && (error.data()).is_some_and(|data| data["limit"] == "message_bytes");
    here || there
}

/// Adds the way out to an error that is about an answer's size.
pub(super) fn advise(error: Error) -> Error {
    if !is_too_large(&error) {
        return error;
    }
    error.context(
        "the answer is too large: ask for less history, take the task's events from `start`, \
         or raise both the agent's `Limits::message_bytes` and `ClientOptions::max_response`",
    )
}

pub(super) async fn first<R>(mut answers: impl Stream<Item = Result<R>> + Unpin) -> Result<R> {
    answers
        .try_next()
        .await?
        .ok_or_else(|| Error::closed("the agent's stream ended before its first event"))
}

pub(super) fn decode<R: DeserializeOwned>(body: &[u8]) -> Result<R> {
    json::decode(text(body).map_err(malformed)?).map_err(malformed)
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::protocol(format!("the agent's answer is malformed: {cause}"))
}
