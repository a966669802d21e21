//! A message on its way into the store, and the turn that it sets off.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tieline_store::{Error as StoreError, Key, Write};

use super::engine::{Call, Engine};
use super::front::Version;
use super::stored::{Asked, Entry, Head, Ids, Input, decode, working};
use super::tasks::{self, Detail, stored, with_head};
use super::turn::{Begun, Start, Turn};
use super::{detach, validate};
use crate::error::invalid;
use crate::types::{
    self, Assembly, SendMessageRequest, TaskPushNotificationConfig, Timestamp, id_at,
};
use crate::{Error, Reason, Result};

/// How often a message yields to other writers of its task before the caller is told to retry.
const ATTEMPTS: usize = 8;

/// A valid message. It and what comes of it are boxed, since futures copy what they hold.
pub(super) struct Arrival {
    engine: Arc<Engine>,
    call: Arc<Call>,
    key: Key,
    context_id: Option<String>,
    webhook: Option<Box<TaskPushNotificationConfig>>,
    input: Input,
}

/// A message that is stored.
pub(super) struct Accepted {
    pub(super) key: Key,
    /// The task as the message left it.
    pub(super) assembly: Assembly,
    /// The length of the log at that point.
    pub(super) position: u64,
    pub(super) begun: Begun,
}

impl Arrival {
    /// Checks a message, and gives the future that stores it and begins its turn.
    pub(super) fn accept(
        engine: &Arc<Engine>,
        request: SendMessageRequest,
        call: Arc<Call>,
    ) -> Result<impl Future<Output = Result<Box<Accepted>>> + use<>> {
        validate::message(&request.message)?;
        validate::metadata("metadata", request.metadata.as_ref())?;
        validate::history_length(
            "configuration.historyLength",
            request.configuration.history_length,
        )?;
        validate::media_types(
            [&engine.card].into_iter().chain(&engine.extended_card),
            &request.message.parts,
        )?;
        engine.agent.admit(&request)?;
        let owner = engine.owner(request.tenant.as_deref(), &call)?;
        if engine.closing.is_cancelled() {
            return Err(Error::overloaded("the server is shutting down; try again"));
        }
        let (mut message, at) = (request.message, Timestamp::now());
        let is_new = message.task_id.is_none();
        let arrival = Box::new(Self {
            engine: engine.clone(),
            key: tasks::key(&owner, &message.task_id.take().unwrap_or_else(|| id_at(at))),
            context_id: message.context_id.take(),
            webhook: request.configuration.task_push_notification_config,
            input: Input {
                message,
                at,
                request: Asked {
                    accepted_output_modes: request.configuration.accepted_output_modes,
                    extensions: call.extensions.clone(),
                    metadata: request.metadata,
                },
            },
            call,
        });
        // A caller that goes away must not leave a task half begun.
        Ok(detach(match is_new {
            true => Box::pin(arrival.begin_task()),
            false => Box::pin(arrival.continue_task()),
        }))
    }

    /// The task is stored before its agent runs, so a refusal means that nothing was done.
    async fn begin_task(mut self: Box<Self>) -> Result<Box<Accepted>> {
        let slot = self.engine.turns.take()?;
        let context = self
            .context_id
            .take()
            .unwrap_or_else(|| id_at(self.input.at));
        // Stored before the task, so that no crash can leave the task without it.
        let deliveries = self.register_webhook(0).await?;
        let create = Write::create(self.key.clone()).group(&context);
        let create = self.write(create, &Head::working(self.input.at))?;
        let (lease, written) = self
            .engine
            .tasks
            .store
            .acquire(create)
            .await
            .map_err(stored)?;
        let disposable = deliveries.is_none() && self.call.version != Version::Communication;
        deliveries.map(tokio::spawn);

        let mut accepted = Accepted::new(&self.key, self.first_snapshot(context), written.log_len);
        accepted.begun =
            Turn::begin(self.into_start(&accepted, None), lease, slot, disposable).await;
        Ok(accepted)
    }

    fn first_snapshot(&self, context: String) -> types::Task {
        let mut task = types::Task::new(self.key.id(), working(self.input.at)).context_id(context);
        task.history = vec![self.input.message.clone()];
        task.history[0].task_id = Some(task.id.clone());
        task.history[0].context_id = Some(task.context_id.clone());
        task
    }

    async fn continue_task(mut self: Box<Self>) -> Result<Box<Accepted>> {
        let engine = self.engine.clone();
        let (tasks, store) = (&engine.tasks, &engine.tasks.store);
        for _ in 0..ATTEMPTS {
            let record = tasks.record(&self.key).await?;
            if self
                .context_id
                .as_ref()
                .is_some_and(|id| *id != record.group)
            {
                return Err(invalid(
                    "message.contextId",
                    "is not the context of the task",
                ));
            }
            let found: Head = decode(&record.value)?;
            if record.finished {
                return Err(ended());
            } else if !found.status.state.is_interrupted() && !engine.interruptible {
                return Err(Reason::UnsupportedOperation
                    .error("the task is at work; wait until it asks, or cancel it"));
            }
            // A turn that is listening takes the message itself.
            let listening = found.listening && record.leased;
            let slot = (!listening).then(|| engine.turns.take()).transpose()?;
            let previous = tasks.assemble(&record, Detail::ALL).await?;
            self.register_webhook(record.log_len)
                .await?
                .map(tokio::spawn);

            self.input.at = Timestamp::now();
            let mut assembly = Assembly::new(previous.clone());
            Entry::Input(self.input.clone()).apply(&mut assembly);
            let mut head = Head::of(&assembly.task);
            head.unheard = listening;
            let write = self.write(
                Write::update(self.key.clone()).if_version(record.version),
                &head,
            )?;
            let written = match slot {
                Some(slot) => store
                    .acquire(write)
                    .await
                    .map(|(lease, at)| (Some((lease, slot)), at)),
                None => store.write(write).await.map(|written| (None, written)),
            };
            let (held, written) = match written {
                Err(StoreError::Conflict) => continue,
                written => written.map_err(stored)?,
            };
            let mut accepted = Accepted::new(&self.key, assembly.task, written.log_len);
            if let Some((lease, slot)) = held {
                let start = self.into_start(&accepted, Some(Box::new(previous)));
                accepted.begun = Turn::begin(start, lease, slot, false).await;
            }
            return Ok(accepted);
        }
        Err(Error::overloaded("the task keeps changing; try again"))
    }

    fn write(&self, write: Write, head: &Head) -> Result<Write> {
        let mut write = with_head(write, head)?;
        self.input.append_to(&mut write.events)?;
        Ok(write)
    }

    /// Stores the message's webhook, if it has one, and returns its deliveries to spawn.
    async fn register_webhook(&mut self, position: u64) -> Result<Option<BoxFuture<'static, ()>>> {
        let Some(webhook) = self.webhook.take() else {
            return Ok(None);
        };
        let register = async {
            self.engine
                .check_webhook("configuration.taskPushNotificationConfig.", &webhook)
                .await?;
            self.engine
                .register_webhook(&self.key, *webhook, position, &self.call)
                .await
        };
        Ok(Some(Box::pin(register).await?.1))
    }

    #[allow(clippy::boxed_local)]
    fn into_start(
        self: Box<Self>,
        accepted: &Accepted,
        previous: Option<Box<types::Task>>,
    ) -> Start {
        Start {
            engine: self.engine,
            key: self.key,
            ids: Ids::of(&accepted.assembly.task),
            head: Head::of(&accepted.assembly.task),
            position: accepted.position,
            input: self.input,
            previous,
            http: Some(self.call.http.clone()),
        }
    }
}

impl Accepted {
    fn new(key: &Key, task: types::Task, position: u64) -> Box<Self> {
        Box::new(Self {
            key: key.clone(),
            assembly: Assembly::new(task),
            position,
            begun: Begun::Running,
        })
    }
}

pub(super) fn ended() -> Error {
    Reason::UnsupportedOperation.error("the task has ended")
}
