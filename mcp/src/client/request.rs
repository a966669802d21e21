//! One request on the wire: its params, its `_meta` and its headers.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tieline_jsonrpc::json::{self, Reader};
use tieline_jsonrpc::{CallOptions, Encode, Error, Feed, Method, Result};

use super::call::Options;
use super::inbox::Route;
use super::{Client, Event, lock};
use crate::types::{InputResponses, Object, ProgressParams, headers};

const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const PROGRESS_TOKEN: &str = "progressToken";
/// What the client says of itself. A proxy's caller has said it too, of another client.
const OWN_META: [&str; 4] = [
    "io.modelcontextprotocol/protocolVersion",
    "io.modelcontextprotocol/clientCapabilities",
    "io.modelcontextprotocol/clientInfo",
    PROGRESS_TOKEN,
];

/// A request, encoded once for all its rounds.
pub(super) struct Request {
    pub(super) method: Cow<'static, str>,
    /// The members of the params but `_meta`, each followed by a comma.
    members: Vec<u8>,
    /// The tool, prompt, resource or task that it is about.
    pub(super) subject: Option<String>,
    /// Likewise, what answers the previous round.
    answers: Option<Vec<u8>>,
    meta: Object,
    /// The arguments that an HTTP request repeats in headers.
    pub(super) mirrored: Vec<(String, String)>,
}

/// What the HTTP transport needs to know of a request.
#[cfg_attr(not(feature = "http-client"), expect(dead_code))]
pub(super) struct Envelope {
    pub(super) headers: Vec<(String, String)>,
    pub(super) timeout: Option<Duration>,
}

impl Request {
    pub(super) fn new(
        method: impl Into<Cow<'static, str>>,
        params: &impl Serialize,
    ) -> Result<Self> {
        let mut request = Self::of_members(method.into(), Vec::new());
        let mut encoded = Vec::new();
        json::write(&mut encoded, params)?;
        match encoded.first() {
            Some(b'{') => {}
            Some(b'n') => return Ok(request),
            _ => return Err(not_an_object("params")),
        }
        Reader::new(str::from_utf8(&encoded)?).object(|key, reader| {
            match key {
                "_meta" => request.meta = reader.value::<Option<_>>()?.unwrap_or_default(),
                _ => {
                    let value = reader.raw()?;
                    if Some(key) == headers::named_member(&request.method) {
                        request.subject = json::decode(value).ok();
                    }
                    write_key(&mut request.members, key);
                    json::write_raw(&mut request.members, value);
                    request.members.push(b',');
                }
            }
            Ok(())
        })?;
        Ok(request)
    }

    pub(super) fn of_members(method: Cow<'static, str>, members: Vec<u8>) -> Self {
        Self {
            method,
            members,
            subject: None,
            answers: None,
            meta: Object::new(),
            mirrored: Vec::new(),
        }
    }

    /// Readies the request for its next round.
    pub(super) fn answer(
        &mut self,
        responses: InputResponses,
        state: Option<String>,
    ) -> Result<()> {
        let mut answers = Vec::new();
        if !responses.is_empty() {
            write_member(&mut answers, "inputResponses", &responses)?;
        }
        if let Some(state) = state {
            write_member(&mut answers, "requestState", &state)?;
        }
        self.answers = Some(answers);
        Ok(())
    }

    pub(super) fn is_repeat(&self) -> bool {
        self.answers.is_some()
    }

    pub(super) fn member<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let mut reader = Reader::new(str::from_utf8(&self.members).ok()?);
        loop {
            let key = reader.string().ok()?;
            reader.eat(":");
            if key == name {
                return reader.value().ok();
            }
            reader.raw().ok()?;
            reader.eat(",");
        }
    }

    fn envelope(&self, is_modern: bool, timeout: Option<Duration>) -> Envelope {
        let name = self
            .subject
            .clone()
            .map(|name| (headers::NAME.to_owned(), name));
        let headers = name.into_iter().chain(self.mirrored.iter().cloned());
        Envelope {
            headers: headers.filter(|_| is_modern).collect(),
            timeout,
        }
    }
}

/// The params as they are written.
struct Params<'a> {
    request: &'a Request,
    options: &'a Options,
    client: &'a Client,
    id: i64,
}

impl Encode for Params<'_> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        let (
            Self {
                request, options, ..
            },
            connection,
        ) = (self, &*self.client.0);
        out.push(b'{');
        out.extend_from_slice(&request.members);
        out.extend_from_slice(request.answers.as_deref().unwrap_or_default());
        out.extend_from_slice(br#""_meta":{"#);
        match &options.handler {
            None => out.extend_from_slice(&connection.stamp),
            Some(handler) => {
                let (able, settings) = (handler.capabilities(), &connection.inbox.settings);
                match &mut *lock(&connection.handler_stamp) {
                    Some((known, stamp)) if *known == able => out.extend_from_slice(stamp),
                    other => {
                        let stamp = settings.stamp(able.clone(), connection.revision)?;
                        out.extend_from_slice(&other.insert((able, stamp)).1);
                    }
                }
            }
        }
        let inherited = request
            .meta
            .iter()
            .filter(|(key, _)| !options.meta.contains_key(*key));
        let mut has_level = false;
        for (key, value) in options.meta.iter().chain(inherited) {
            has_level |= key == LOG_LEVEL;
            if !OWN_META.contains(&&**key) {
                write_member(out, key, value)?;
            }
        }
        if connection.revision.is_modern()
            && !has_level
            && let Some(level) = &*lock(&connection.inbox.log_level)
        {
            write_member(out, LOG_LEVEL, level)?;
        }
        // Progress keeps a call from timing out, so it is asked for even if nobody reads it.
        out.extend_from_slice(br#""progressToken":"#);
        json::write(out, &self.id)?;
        out.extend_from_slice(b"}}");
        Ok(())
    }
}

impl Client {
    /// Sends `request` once, and reports its progress.
    pub(super) async fn send<R>(&self, request: &Request, options: &Options) -> Result<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        let (peer, inbox) = (&self.0.peer, &self.0.inbox);
        let id = peer.next_id();
        if options.events.is_none() && !inbox.takes_questions() {
            return self
                .dispatch(id, request, options, CallOptions::new())
                .await;
        }
        let (feeder, feed) = options.events.as_ref().map(|_| peer.feed()).unzip();
        let settings = feeder.iter().fold(CallOptions::new(), CallOptions::feed);
        let route = Route::new(feeder, options.handler.clone(), self.timeout(options));
        let _routed = inbox.route(id, route);
        let call = self.dispatch(id, request, options, settings);
        match feed {
            Some(feed) => Box::pin(with_progress(call, feed, options)).await,
            None => call.await,
        }
    }

    pub(super) fn dispatch<R>(
        &self,
        id: i64,
        request: &Request,
        options: &Options,
        settings: CallOptions,
    ) -> tieline_jsonrpc::Call<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        let timeout = self.timeout(options);
        let mut settings = settings.id(id).timeout(timeout);
        if self.0.inbox.is_http() {
            settings = settings.extension(request.envelope(self.revision().is_modern(), timeout));
        }
        let params = Params {
            request,
            options,
            client: self,
            id,
        };
        match &request.method {
            Cow::Borrowed(name) => self.0.peer.call_with(Method::new(name), params, settings),
            Cow::Owned(name) => self.0.peer.call_with(&**name, params, settings),
        }
    }

    pub(super) fn timeout(&self, options: &Options) -> Option<Duration> {
        options.timeout.unwrap_or(self.0.peer.limits().call_timeout)
    }
}

async fn with_progress<R>(
    call: impl Future<Output = Result<R>>,
    mut feed: Feed<ProgressParams>,
    options: &Options,
) -> Result<R> {
    let mut call = pin!(call);
    let outcome = loop {
        match select(StreamExt::next(&mut feed), &mut call).await {
            Either::Left((Some(report), _)) => options.report(Event::Progress(report?)).await,
            Either::Left((None, _)) => break call.await,
            Either::Right((outcome, _)) => break outcome,
        }
    };
    while let Some(Ok(report)) = feed.try_next() {
        options.report(Event::Progress(report)).await;
    }
    outcome
}

pub(super) fn write_member(out: &mut Vec<u8>, key: &str, value: &impl Serialize) -> Result<()> {
    write_key(out, key);
    json::write(out, value)?;
    out.push(b',');
    Ok(())
}

fn write_key(out: &mut Vec<u8>, key: &str) {
    json::write_str(out, key);
    out.push(b':');
}

pub(super) fn not_an_object(what: &str) -> Error {
    Error::invalid_params(format_args!("{what} must be a struct, a map or `()`"))
}
