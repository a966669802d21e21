//! The operations, apart from any binding.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{FutureExt, TryStreamExt};
use tieline_http::{Caller, Request, RequestInfo};
use tieline_jsonrpc::{Payload, Reply, Runtime, lock};
use tieline_store::Key;

use super::card::Cards;
use super::front::Version;
use super::recovery::patrol;
use super::send::Updates;
use super::slots::Slots;
use super::stored::TASK_KIND;
use super::tasks::{self, Detail, Tasks};
use super::webhooks::{Poster, WEBHOOK_KIND};
use super::{Agent, race, validate};
use crate::error::{UNAUTHENTICATED, invalid, undecodable};
use crate::types::*;
use crate::{CancelToken, Error, Reason, Result};

/// How long callers get to hear of the last turn before a shutdown leaves them.
pub(super) const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Engine {
    pub(super) agent: Box<dyn Agent>,
    pub(super) card: AgentCard,
    pub(super) extended_card: Option<AgentCard>,
    pub(super) cards: Cards,
    pub(super) tasks: Tasks,
    /// Runs the tasks that hold the agent's code, which may block.
    pub(super) runtime: Runtime,
    pub(super) tenants: Vec<String>,
    pub(super) interruptible: bool,
    pub(super) reruns: u32,
    pub(super) turns: Slots,
    pub(super) webhooks: Slots,
    pub(super) poster: Option<Arc<dyn Poster>>,
    /// Shutdown has begun.
    pub(super) closing: CancelToken,
    /// Shutdown has begun, and the last turn has ended.
    pub(super) quiet: CancelToken,
}

/// What a request carries besides its params.
pub(super) struct Call {
    pub(super) http: RequestInfo,
    pub(super) version: Version,
    /// The extensions that it asks for and the card declares.
    pub(super) extensions: Vec<String>,
    /// The size of its body.
    size: usize,
    /// Whether it is in version 0.3, which only its method can settle.
    legacy: AtomicBool,
    /// Where an operation that streams leaves all but its first event.
    rest: Mutex<Option<Updates>>,
}

impl Call {
    pub(super) fn new(request: &Request, version: Version, extensions: Vec<String>) -> Self {
        let (legacy, rest) = Default::default();
        Self {
            http: request.info().clone(),
            size: request.body().len(),
            version,
            extensions,
            legacy,
            rest,
        }
    }

    /// How much history the answer to a message has. A large one is not sent back
    /// unasked, as that could take the answer past the size limit.
    pub(super) fn history_length(&self, request: &SendMessageRequest) -> Option<i32> {
        const LARGE: usize = 1 << 20;
        request
            .configuration
            .history_length
            .or((self.size > LARGE).then_some(0))
    }

    pub(super) fn is_legacy(&self) -> bool {
        self.legacy.load(Relaxed)
    }

    pub(super) fn mark_legacy(&self) {
        self.legacy.store(true, Relaxed);
    }

    pub(super) fn replace_rest(&self, rest: Option<Updates>) -> Option<Updates> {
        std::mem::replace(&mut lock(&self.rest), rest)
    }

    async fn split(&self, mut updates: Updates) -> Result<Payload> {
        let first = updates.try_next().await?.ok_or_else(tasks::not_found)?;
        self.replace_rest(Some(updates));
        Ok(Payload::new(first))
    }
}

fn take<P: serde::de::DeserializeOwned + 'static>(params: Payload) -> Result<P> {
    params.decode().map_err(undecodable)
}

impl Engine {
    /// Starts recovering the work of servers that died.
    pub(super) fn start(self) -> Arc<Self> {
        let engine = Arc::new(self);
        let watch = |kind, adopt| {
            let orphans = engine.tasks.store.orphans(kind);
            tokio::spawn(patrol(
                Arc::downgrade(&engine),
                engine.closing.clone(),
                orphans,
                adopt,
            ));
        };
        watch(TASK_KIND, |engine, record, lease| {
            engine.recover(record, lease).boxed()
        });
        if engine.poster.is_some() {
            watch(WEBHOOK_KIND, |engine, record, lease| {
                engine.adopt_webhook(record, lease).boxed()
            });
        }
        engine
    }

    pub(super) async fn shutdown(&self, grace: Duration) {
        self.closing.cancel();
        let hush = async {
            self.turns.idle().await;
            self.quiet.cancel();
            std::future::pending().await
        };
        race(hush, self.tasks.store.drain(grace)).await;
        self.quiet.cancel();
    }

    /// Resolves when a caller has nothing more to expect from this server.
    pub(super) async fn farewell(&self) {
        self.quiet.cancelled().await;
        tokio::time::sleep(LINGER).await;
    }

    pub(super) fn perform(
        self: Arc<Self>,
        operation: Operation,
        params: Payload,
        call: Arc<Call>,
    ) -> Reply {
        let start = || {
            self.permit(operation, &call)?;
            match operation {
                // Apart, so that the common case does not pay for the size of the others' future.
                Operation::SendMessage => self.send(take(params)?, call),
                _ => Ok(Reply::future(async move {
                    self.perform_other(operation, params, &call).await
                })),
            }
        };
        start().unwrap_or_else(Reply::from)
    }

    async fn perform_other(
        self: &Arc<Self>,
        operation: Operation,
        params: Payload,
        call: &Arc<Call>,
    ) -> Result<Payload> {
        Ok(match operation {
            Operation::SendMessage | Operation::SendStreamingMessage => {
                call.split(self.send_streaming(take(params)?, call).await?)
                    .await?
            }
            Operation::SubscribeToTask => {
                let request: SubscribeToTaskRequest = take(params)?;
                let key = self.key(request.tenant.as_deref(), call, ("id", &request.id))?;
                call.split(self.subscribe(&key).await?).await?
            }
            Operation::GetTask => {
                let request: GetTaskRequest = take(params)?;
                let history = request.history_length;
                validate::history_length("historyLength", history)?;
                let key = self.key(request.tenant.as_deref(), call, ("id", &request.id))?;
                Payload::new(
                    self.tasks
                        .get(
                            &key,
                            Detail {
                                history,
                                ..Detail::ALL
                            },
                        )
                        .await?,
                )
            }
            Operation::ListTasks => {
                let request: ListTasksRequest = take(params)?;
                validate::history_length("historyLength", request.history_length)?;
                let owner = self.owner(request.tenant.as_deref(), call)?;
                Payload::new(self.tasks.list(&owner, request).await?)
            }
            Operation::CancelTask => {
                let request: CancelTaskRequest = take(params)?;
                let key = self.key(request.tenant.as_deref(), call, ("id", &request.id))?;
                Payload::new(self.tasks.cancel(&key).await?)
            }
            Operation::CreatePushConfig => {
                Payload::new(self.create_webhook(take(params)?, call).await?)
            }
            Operation::GetPushConfig => Payload::new(self.get_webhook(take(params)?, call).await?),
            Operation::ListPushConfigs => {
                Payload::new(self.list_webhooks(take(params)?, call).await?)
            }
            Operation::DeletePushConfig => {
                Payload::new(self.delete_webhook(take(params)?, call).await?)
            }
            Operation::GetExtendedCard => {
                let request: GetExtendedAgentCardRequest = take(params)?;
                self.owner(request.tenant.as_deref(), call)?;
                Payload::new(self.cards.extended(request.tenant.as_deref())?)
            }
        })
    }

    /// Refuses what the card does not offer, or offers on terms that the call does not meet.
    fn permit(&self, operation: Operation, call: &Call) -> Result<()> {
        use Operation::*;
        let offers = &self.card.capabilities;
        match operation {
            CreatePushConfig | GetPushConfig | ListPushConfigs | DeletePushConfig => {
                self.poster().map(drop)
            }
            _ if offers.lacks(operation).is_some() => {
                let why = format!("this agent's card does not offer {}", operation.name());
                Err(Reason::UnsupportedOperation.error(why))
            }
            GetExtendedCard if call.http.caller().is_none() => Err(Error::new(
                UNAUTHENTICATED,
                "the extended card needs authentication",
            )),
            SendMessage | SendStreamingMessage => {
                let unmet =
                    |it: &&AgentExtension| it.required && !call.extensions.contains(&it.uri);
                offers
                    .extensions
                    .iter()
                    .find(unmet)
                    .map_or(Ok(()), |extension| {
                        let advice =
                            format!("ask for {} in the A2A-Extensions header", extension.uri);
                        Err(Reason::ExtensionSupportRequired.error(advice))
                    })
            }
            _ => Ok(()),
        }
    }

    /// Whose tasks a call may see.
    pub(super) fn owner(&self, tenant: Option<&str>, call: &Call) -> Result<String> {
        validate::name("tenant", tenant)?;
        let known = |tenant| self.tenants.is_empty() || self.tenants.iter().any(|it| it == tenant);
        if !tenant.is_none_or(known) {
            return Err(invalid("tenant", "is not one that this agent serves"));
        }
        Ok(tasks::owner(tenant, call.http.caller().map(Caller::owner)))
    }

    pub(super) fn key(
        &self,
        tenant: Option<&str>,
        call: &Call,
        (field, id): (&str, &str),
    ) -> Result<Key> {
        validate::required(field, id)?;
        Ok(tasks::key(&self.owner(tenant, call)?, id))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}
