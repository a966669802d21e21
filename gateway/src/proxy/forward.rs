//! One request, passed on with its progress, its questions and its `_meta`.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use tieline_jsonrpc::code::{INTERNAL_ERROR, OVERLOADED};
use tieline_mcp::Context;
use tieline_mcp::client::{Call, ClientHandler, Event};
use tieline_mcp::types::{
    ClientCapabilities, CreateMessageParams, CreateMessageResult, ElicitParams, ElicitResult,
    ElicitationCapability, InputRequest, ListRootsResult, Object, Root, SamplingCapability,
    ServerResult, code,
};

use crate::front::relay::{Relay, trace};
use crate::job::{Job, Outlet, Step};
use crate::{Error, ErrorKind, Result};

pub(super) struct Forwarder<T>(Relay<Result<T>>);

impl<T: ServerResult + Send + 'static> Forwarder<T> {
    pub(super) fn new() -> Self {
        // How long to wait is for the caller to say, so a server's silence reaches it too.
        Self(Relay::new(None))
    }

    pub(super) async fn run(&self, context: &Context, call: impl FnOnce() -> Call<T>) -> Result<T> {
        self.first(context, || vec![call()], |_| false)
            .await?
            .map_err(passed_on)
    }

    /// Makes the calls in turn until one gives other than an error to `skip`. The inner error is that call's.
    pub(super) async fn first(
        &self,
        context: &Context,
        calls: impl FnOnce() -> Vec<Call<T>>,
        skip: fn(&Error) -> bool,
    ) -> Result<Result<T>> {
        let start = || {
            let mut meta = context.meta().extra.clone();
            meta.extend(trace(context).into_meta().unwrap_or_default());
            let (calls, capabilities) = (calls(), context.client_capabilities().clone());
            Job::new(async move |outlet: Outlet| {
                let mut outcome = Err(Error::unsupported("what was asked for"));
                for call in calls {
                    let call = meta
                        .clone()
                        .into_iter()
                        .fold(call, |call, (key, value)| call.meta(key, value));
                    let mut call = call.timeout(None).handler(Caller {
                        outlet: outlet.clone(),
                        capabilities: capabilities.clone(),
                    });
                    while let Some(event) = call.next().await {
                        if let Event::Progress(report) = event {
                            outlet.send(Step::Progress(report)).await;
                        }
                    }
                    outcome = call.await;
                    if !outcome.as_ref().is_err_and(skip) {
                        break;
                    }
                }
                outcome
            })
        };
        let (outcome, _) = self.0.run(context, start).await?;
        Ok(outcome.map(|mut result| {
            result
                .meta_mut()
                .iter_mut()
                .for_each(|meta| meta.server_info = None);
            result
        }))
    }
}

/// A server's error, unless it is about the link between the gateway and that server.
pub(super) fn passed_on(error: Error) -> Error {
    match (error.kind(), error.code()) {
        (ErrorKind::Peer, code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION) => {}
        (ErrorKind::Peer, code::URL_ELICITATION_REQUIRED) => {
            return Error::new(
                INTERNAL_ERROR,
                format!("The user did not visit a page: {}", error.message()),
            );
        }
        (ErrorKind::Peer | ErrorKind::Reply | ErrorKind::Cancelled, _) => return error.forward(),
        (_, OVERLOADED) => return Error::overloaded("the server behind the gateway is busy"),
        _ => {}
    }
    tracing::error!(%error, "a server behind the gateway failed");
    let what = match error.kind() {
        ErrorKind::Timeout => "did not answer in time",
        ErrorKind::Closed | ErrorKind::Transport => "is down",
        _ => "failed",
    };
    Error::new(
        INTERNAL_ERROR,
        format!("The server behind the gateway {what}."),
    )
}

/// Puts a server's questions to the caller of one request.
struct Caller {
    outlet: Outlet,
    capabilities: ClientCapabilities,
}

impl Caller {
    async fn ask<R: DeserializeOwned>(&self, question: InputRequest) -> Result<R> {
        let answer = self
            .outlet
            .ask(question)
            .await
            .await
            .map_err(|_| Error::cancelled())?;
        serde_json::from_value(answer).map_err(Error::invalid_params)
    }
}

#[async_trait]
impl ClientHandler for Caller {
    fn capabilities(&self) -> ClientCapabilities {
        self.capabilities.clone()
    }

    async fn elicit(&self, question: ElicitParams) -> Result<ElicitResult> {
        self.ask(question.into()).await
    }

    async fn create_message(&self, request: CreateMessageParams) -> Result<CreateMessageResult> {
        self.ask(request.into()).await
    }

    async fn roots(&self) -> Result<Vec<Root>> {
        self.ask::<ListRootsResult>(InputRequest::list_roots())
            .await
            .map(|result| result.roots)
    }
}

/// Gets the questions of a legacy server that cannot be traced to one call.
/// It declares no roots, since a server would keep one caller's for all.
pub(super) struct Unattributed;

#[async_trait]
impl ClientHandler for Unattributed {
    fn capabilities(&self) -> ClientCapabilities {
        ClientCapabilities::new()
            .elicitation(
                ElicitationCapability::new()
                    .form(Object::new())
                    .url(Object::new()),
            )
            .sampling(SamplingCapability::new().tools(Object::new()))
    }

    async fn elicit(&self, _: ElicitParams) -> Result<ElicitResult> {
        Err(ambiguous())
    }

    async fn create_message(&self, _: CreateMessageParams) -> Result<CreateMessageResult> {
        Err(ambiguous())
    }
}

fn ambiguous() -> Error {
    Error::overloaded("the gateway cannot tell whose call this question belongs to")
}
