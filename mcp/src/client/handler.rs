//! Answers to a server's questions.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tieline_jsonrpc::{Error, Result};

use crate::Revision;
use crate::types::{
    Adapt, ClientCapabilities, CreateMessageParams, CreateMessageResult, ElicitParams,
    ElicitResult, InputRequest, ListCapability, ListRootsResult, Object, Root, SamplingCapability,
};

/// Answers what a server asks in the course of a call. It is written once:
/// the client sees to round trips and to requests from the server alike.
///
/// [`ClientBuilder`](super::ClientBuilder)'s `on_…` methods make one from closures.
#[async_trait]
pub trait ClientHandler: Send + Sync + 'static {
    /// What this handler can answer. It is asked nothing else.
    fn capabilities(&self) -> ClientCapabilities;

    /// Has the user fill in a form or agree to visit a URL. Fields that an
    /// accepted form leaves out get their defaults. The call may be repeated as
    /// soon as a visit is accepted, so answer when the user is done with the page.
    async fn elicit(&self, _question: ElicitParams) -> Result<ElicitResult> {
        Err(Error::method_not_found("elicitation/create"))
    }

    /// Has a model write a message.
    async fn create_message(&self, _request: CreateMessageParams) -> Result<CreateMessageResult> {
        Err(Error::method_not_found("sampling/createMessage"))
    }

    /// The folders that the server may work in.
    async fn roots(&self) -> Result<Vec<Root>> {
        Err(Error::method_not_found("roots/list"))
    }
}

#[async_trait]
impl<H: ClientHandler + ?Sized> ClientHandler for Arc<H> {
    fn capabilities(&self) -> ClientCapabilities {
        (**self).capabilities()
    }

    async fn elicit(&self, question: ElicitParams) -> Result<ElicitResult> {
        (**self).elicit(question).await
    }

    async fn create_message(&self, request: CreateMessageParams) -> Result<CreateMessageResult> {
        (**self).create_message(request).await
    }

    async fn roots(&self) -> Result<Vec<Root>> {
        (**self).roots().await
    }
}

pub(super) type Callback<P, R> = Arc<dyn Fn(P) -> BoxFuture<'static, Result<R>> + Send + Sync>;

pub(super) fn callback<P, R, F, Fut>(function: F) -> Callback<P, R>
where
    F: FnOnce(P) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send + 'static,
{
    Arc::new(move |params| Box::pin(function.clone()(params)))
}

/// A handler made of closures, whose capabilities follow from those it has.
#[derive(Clone, Default)]
pub(super) struct Callbacks {
    pub(super) form: Option<Callback<ElicitParams, ElicitResult>>,
    pub(super) visit: Option<Callback<ElicitParams, ElicitResult>>,
    pub(super) sampling: Option<Callback<CreateMessageParams, CreateMessageResult>>,
    pub(super) sampling_tools: bool,
    pub(super) roots: Option<Callback<(), Vec<Root>>>,
}

async fn run<P, R>(callback: &Option<Callback<P, R>>, method: &str, params: P) -> Result<R> {
    let callback = callback
        .as_ref()
        .ok_or_else(|| Error::method_not_found(method))?;
    callback(params).await
}

#[async_trait]
impl ClientHandler for Callbacks {
    fn capabilities(&self) -> ClientCapabilities {
        let mut capabilities = ClientCapabilities::new();
        if self.form.is_some() {
            capabilities.elicitation.get_or_insert_default().form = Some(Object::new());
        }
        if self.visit.is_some() {
            capabilities.elicitation.get_or_insert_default().url = Some(Object::new());
        }
        if self.sampling.is_some() {
            let sampling = capabilities.sampling.insert(SamplingCapability::new());
            sampling.tools = self.sampling_tools.then(Object::new);
        }
        if self.roots.is_some() {
            capabilities.roots = Some(ListCapability::new().list_changed(true));
        }
        capabilities
    }

    async fn elicit(&self, question: ElicitParams) -> Result<ElicitResult> {
        let callback = if question.is_visit() {
            &self.visit
        } else {
            &self.form
        };
        run(callback, "elicitation/create", question).await
    }

    async fn create_message(&self, request: CreateMessageParams) -> Result<CreateMessageResult> {
        run(&self.sampling, "sampling/createMessage", request).await
    }

    async fn roots(&self) -> Result<Vec<Root>> {
        run(&self.roots, "roots/list", ()).await
    }
}

/// Puts `question` to `handler`, and shapes the answer for `revision`.
pub(super) async fn answer(
    handler: &dyn ClientHandler,
    question: InputRequest,
    revision: Revision,
) -> Result<Value> {
    let method = question.method().to_owned();
    let declared = handler.capabilities();
    if let Some(missing) = question.missing_from(&declared) {
        let is_known = match question {
            InputRequest::Elicit(_) => declared.elicitation.is_some(),
            InputRequest::CreateMessage(_) => declared.sampling.is_some(),
            _ => false,
        };
        let missing = serde_json::to_string(&missing)?;
        return Err(match is_known {
            true => Error::invalid_params(format_args!("the client did not declare {missing}")),
            false => Error::method_not_found(&method),
        });
    }
    Ok(match question {
        InputRequest::Elicit(question) => {
            let form = question.requested_schema.clone();
            let mut answer = handler.elicit(*question).await?;
            match form.filter(|_| answer.is_accepted()) {
                Some(form) => {
                    let content = answer.content.get_or_insert_default();
                    // No revision has null among a form's values.
                    content.retain(|_, value| !value.is_null());
                    for (name, field) in form.properties {
                        if let Some(default) = field.default_value {
                            content.entry(name).or_insert(default);
                        }
                    }
                }
                None => answer.content = None,
            }
            serde_json::to_value(answer)?
        }
        InputRequest::CreateMessage(request) => {
            let mut answer = handler.create_message(*request).await?;
            answer.adapt(revision);
            serde_json::to_value(answer)?
        }
        InputRequest::ListRoots(_) => {
            serde_json::to_value(ListRootsResult::new(handler.roots().await?))?
        }
        _ => return Err(Error::method_not_found(&method)),
    })
}
