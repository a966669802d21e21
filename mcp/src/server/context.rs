//! What a handler knows of its request.

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tieline_jsonrpc::{CancelToken, Error, FromContext, Payload, Request, Result};

use super::core::Core;
use super::session::Terms;
use super::{lock, rounds};
use crate::types::{
    Adapt, ClientCapabilities, Implementation, LogLevel, LogParams, ProgressParams, RequestMeta,
    Revision, method,
};

/// One request: who sent it, and the way to report on it. It clones cheaply.
///
/// A handler gets it by taking it as an argument, as it does a [`CancelToken`]
/// or an [`Extension`](tieline_jsonrpc::Extension).
#[derive(Clone)]
pub struct Context(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) rpc: tieline_jsonrpc::Context,
    pub(super) core: Arc<Core>,
    pub(super) method: String,
    pub(super) params: Payload,
    pub(super) revision: Revision,
    pub(super) meta: Option<Arc<RequestMeta>>,
    /// Only a legacy request has them.
    pub(super) terms: Option<Arc<Terms>>,
    /// Whether the params may hold a cursor, a state or answers.
    pub(super) is_continued: bool,
    pub(super) rounds: Mutex<rounds::State>,
    pub(super) progress: Mutex<f64>,
    #[cfg(feature = "http-server")]
    pub(super) carrier: super::dispatch::Carrier,
    /// The task that this runs as.
    #[cfg(feature = "store")]
    pub(super) task: Option<Arc<super::tasks::Running>>,
}

impl Inner {
    pub(super) fn new(request: Request, core: Arc<Core>) -> Self {
        let Request {
            method,
            params,
            context: rpc,
            ..
        } = request;
        let (meta, terms, rounds) = Default::default();
        let progress = Mutex::new(f64::NEG_INFINITY);
        Self {
            rpc,
            core,
            method,
            params,
            revision: Revision::LATEST,
            meta,
            terms,
            is_continued: true,
            rounds,
            progress,
            #[cfg(feature = "http-server")]
            carrier: super::dispatch::Carrier::Connection,
            #[cfg(feature = "store")]
            task: None,
        }
    }
}

impl Context {
    /// The revision that the client speaks.
    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    /// Which program the client says it is.
    pub fn client_info(&self) -> Option<&Implementation> {
        match &self.0.terms {
            Some(terms) => Some(&terms.client),
            None => self.meta().client_info.as_deref(),
        }
    }

    /// What the client can do.
    pub fn client_capabilities(&self) -> &ClientCapabilities {
        static NONE: LazyLock<ClientCapabilities> = LazyLock::new(ClientCapabilities::new);
        match &self.0.terms {
            Some(terms) => &terms.capabilities,
            None => self.meta().client_capabilities.as_deref().unwrap_or(&NONE),
        }
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> &RequestMeta {
        static NONE: LazyLock<RequestMeta> = LazyLock::new(RequestMeta::new);
        self.0.meta.as_deref().unwrap_or(&NONE)
    }

    /// Fires when the client cancels the request. The handler is then dropped,
    /// so this is for work that it has handed to a thread or a process.
    pub fn cancel_token(&self) -> &CancelToken {
        self.0.rpc.cancel_token()
    }

    /// The engine's view of the request: its id, its extensions, and raw messages to the client.
    pub fn rpc(&self) -> &tieline_jsonrpc::Context {
        &self.0.rpc
    }

    /// Reports how far the work has come, if the client asked to hear. A report
    /// that does not exceed the one before is left out. Waits while the client lags.
    pub async fn progress(&self, done: f64, total: impl Into<Option<f64>>) -> Result<()> {
        self.report(done, total.into(), None).await
    }

    /// As [`progress`](Self::progress), with a line for a person to read. In a
    /// task, that line becomes its status message.
    pub async fn progress_with(
        &self,
        done: f64,
        total: impl Into<Option<f64>>,
        message: impl Into<String>,
    ) -> Result<()> {
        self.report(done, total.into(), Some(message.into())).await
    }

    async fn report(&self, done: f64, total: Option<f64>, message: Option<String>) -> Result<()> {
        #[cfg(feature = "store")]
        if let Some(task) = &self.0.task {
            return match message {
                Some(message) => task.set_message(message).await,
                None => Ok(()),
            };
        }
        let Some(token) = &self.meta().progress_token else {
            return Ok(());
        };
        let sending = {
            let mut last = lock(&self.0.progress);
            if !done.is_finite() || done <= *last {
                return Ok(());
            }
            *last = done;
            let mut params = ProgressParams::new(token.clone(), done);
            (params.total, params.message) = (total.filter(|it| it.is_finite()), message);
            params.adapt(self.revision());
            self.0.rpc.notify(method::PROGRESS, params)
        };
        sending.await
    }

    /// The least severe log message that the client wants, if it wants any.
    pub fn log_level(&self) -> Option<&LogLevel> {
        #[cfg(feature = "store")]
        if self.0.task.is_some() {
            return None;
        }
        match &self.0.terms {
            Some(terms) => Some(&terms.log_level),
            None => self.meta().log_level.as_ref(),
        }
    }

    /// Sends the client a log message, if it wants those of this level.
    pub async fn log(&self, level: LogLevel, data: impl Into<Value>) -> Result<()> {
        self.log_with(LogParams::new(level, data)).await
    }

    /// As [`log`](Self::log), for a message with a logger's name or `_meta`.
    pub async fn log_with(&self, message: LogParams) -> Result<()> {
        match self.log_level() {
            Some(least) if message.level >= *least => self.0.rpc.notify(method::LOG, message).await,
            _ => Ok(()),
        }
    }

    /// Decodes the request's params.
    pub(super) fn params<P: DeserializeOwned>(&self) -> Result<P> {
        self.0.params.peek().map_err(Error::invalid_params)
    }

    pub(super) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    /// Whose work this is. Without authentication all callers are one.
    #[cfg(feature = "sealing")]
    pub(super) fn owner(&self) -> String {
        #[cfg(feature = "http-server")]
        if let Some(caller) = self.caller() {
            return caller.owner().to_owned();
        }
        String::new()
    }
}

impl AsRef<tieline_jsonrpc::Context> for Context {
    fn as_ref(&self) -> &tieline_jsonrpc::Context {
        &self.0.rpc
    }
}

impl FromContext<Self> for Context {
    fn from_context(context: &Self) -> Result<Self> {
        Ok(context.clone())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut context = f.debug_struct("Context");
        context
            .field("id", &self.0.rpc.id())
            .field("revision", &self.0.revision);
        context.finish_non_exhaustive()
    }
}
