//! What a message sets off, and how its sender hears of it.

use std::pin::pin;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tieline_http::RequestInfo;
use tieline_store::{Error as StoreError, Key, Lease, Write};

use super::engine::{Call, Engine};
use super::front::Version;
use super::handle::Shared;
use super::outbox::Outbox;
use super::slots::Slot;
use super::stored::{Asked, Entry, Head, Ids, Input, decode, working};
use super::tasks::{self, Detail, stored, trim_history, with_head};
use super::turn::{Begun, Turn};
use super::{Task, detach, race, validate};
use crate::error::invalid;
use crate::types::{
    self, Assembly, Message, SendMessageRequest, SendMessageResponse, StreamResponse,
    TaskPushNotificationConfig, TaskState, Timestamp, id_at,
};
use crate::{CancelToken, Error, Reason, Result};

/// How often a message yields to other writers of its task before the caller is told to retry.
const ATTEMPTS: usize = 8;

pub(super) type Updates = BoxStream<'static, Result<StreamResponse>>;

/// A message that is stored.
struct Accepted {
    key: Key,
    /// The task as the message left it.
    task: types::Task,
    /// The length of the log at that point.
    position: u64,
    begun: Begun,
}

/// What a turn begins from.
pub(super) struct Start {
    pub(super) key: Key,
    pub(super) ids: Ids,
    pub(super) head: Head,
    pub(super) position: u64,
    pub(super) input: Input,
    pub(super) previous: Option<Box<types::Task>>,
    pub(super) http: Option<RequestInfo>,
}

impl Engine {
    pub(super) async fn send(
        self: &Arc<Self>,
        request: SendMessageRequest,
        call: &Arc<Call>,
    ) -> Result<SendMessageResponse> {
        let history = request.configuration.history_length;
        let at_once = request.configuration.return_immediately;
        let accepted = self.accept(request, call).await?;
        let mut assembly = Assembly::new(accepted.task);
        match accepted.begun {
            Begun::Direct(reply) => return Ok(reply.into()),
            _ if at_once => {}
            Begun::Stopped(entries, _) => {
                entries.into_iter().for_each(|it| it.apply(&mut assembly))
            }
            Begun::Running => {
                // A server that is leaving answers with the task as it stands.
                let leaving = self.farewell().map(|()| Ok(None));
                let waited = race(
                    self.wait(&accepted.key, accepted.position, &mut assembly),
                    leaving,
                );
                if let Some(reply) = Box::pin(waited).await?
                    && call.version != Version::Communication
                {
                    return Ok(reply.into());
                }
            }
        }
        trim_history(&mut assembly.task, history);
        Ok(assembly.task.into())
    }

    /// Follows the task until it stops, and returns its direct answer if it has one.
    async fn wait(&self, key: &Key, from: u64, assembly: &mut Assembly) -> Result<Option<Message>> {
        let mut entries = pin!(self.tasks.follow(key, from));
        while !assembly.task.state().is_stopped() {
            match entries.try_next().await?.ok_or_else(tasks::not_found)? {
                Entry::Status(entry) if entry.direct => {
                    assembly.task.status = entry.status;
                    return Ok(assembly.task.status.message.clone());
                }
                entry => entry.apply(assembly),
            }
        }
        Ok(None)
    }

    pub(super) async fn send_streaming(
        self: &Arc<Self>,
        request: SendMessageRequest,
        call: &Arc<Call>,
    ) -> Result<Updates> {
        let history = request.configuration.history_length;
        let Accepted {
            key,
            mut task,
            position,
            begun,
        } = self.accept(request, call).await?;
        let (known, position) = match begun {
            Begun::Direct(reply) => return Ok(stream::iter([Ok(reply.into())]).boxed()),
            Begun::Stopped(entries, position) => (entries, position),
            Begun::Running => (Vec::new(), position),
        };
        trim_history(&mut task, history);
        let tasks = self.tasks.clone();
        let later = stream::once(async move { tasks.follow(&key, position) }).flatten();
        let entries = stream::iter(known).map(Ok).chain(later).boxed();
        // In auth-required the stream stays open, as the work may resume without a message.
        let is_last = match call.version {
            Version::Communication => TaskState::is_stopped,
            _ => |state: &TaskState| state.is_terminal() || *state == TaskState::InputRequired,
        };
        Ok(updates(task, entries, is_last))
    }

    pub(super) async fn subscribe(&self, key: &Key) -> Result<Updates> {
        let record = self.tasks.record(key).await?;
        if record.finished {
            return Err(ended());
        }
        let task = self.tasks.assemble(&record, Detail::ALL).await?;
        let entries = self.tasks.follow(key, record.log_len).boxed();
        Ok(updates(task, entries, TaskState::is_terminal))
    }

    async fn accept(
        self: &Arc<Self>,
        request: SendMessageRequest,
        call: &Arc<Call>,
    ) -> Result<Accepted> {
        validate::message(&request.message)?;
        validate::metadata("metadata", request.metadata.as_ref())?;
        validate::history_length(
            "configuration.historyLength",
            request.configuration.history_length,
        )?;
        validate::media_types(
            [&self.card].into_iter().chain(&self.extended_card),
            &request.message.parts,
        )?;
        self.agent.admit(&request)?;
        let owner = self.owner(request.tenant.as_deref(), call)?;
        let webhook = request.configuration.task_push_notification_config;
        if let Some(webhook) = &webhook {
            let field = "configuration.taskPushNotificationConfig.";
            Box::pin(self.check_webhook(field, webhook)).await?;
        }
        if self.closing.is_cancelled() {
            return Err(Error::overloaded("the server is shutting down; try again"));
        }
        let mut message = request.message;
        let (task_id, context_id) = (message.task_id.take(), message.context_id.take());
        let arrival = Arrival {
            engine: self.clone(),
            call: call.clone(),
            webhook,
            input: Input {
                message,
                at: Timestamp::now(),
                request: Asked {
                    accepted_output_modes: request.configuration.accepted_output_modes,
                    extensions: call.extensions.clone(),
                    metadata: request.metadata,
                },
            },
        };
        // A caller that goes away must not leave a task half begun.
        match task_id {
            None => detach(Box::pin(arrival.begin_task(owner, context_id))).await,
            Some(id) => {
                detach(Box::pin(
                    arrival.continue_task(tasks::key(&owner, &id), context_id),
                ))
                .await
            }
        }
    }

    pub(super) async fn run(
        self: Arc<Self>,
        start: Start,
        (lease, slot): (Lease, Slot),
        disposable: bool,
    ) -> Begun {
        let Start { input, ids, .. } = start;
        let message = input.message.task_id(&ids.task).context_id(&ids.context);
        let task = Task(Arc::new(Shared {
            engine: self,
            key: start.key,
            ids,
            began: input.at,
            asked: input.request,
            http: start.http,
            previous: start.previous,
            reruns: start.head.reruns,
            cancel: CancelToken::new(),
            outbox: Outbox::new(start.head, start.position),
        }));
        let turn = Turn {
            task,
            lease,
            _slot: slot,
        };
        turn.begin(message, disposable).await
    }
}

/// A valid message on its way into the store.
struct Arrival {
    engine: Arc<Engine>,
    call: Arc<Call>,
    webhook: Option<Box<TaskPushNotificationConfig>>,
    input: Input,
}

impl Arrival {
    async fn begin_task(mut self, owner: String, context_id: Option<String>) -> Result<Accepted> {
        let slot = self.engine.turns.take()?;
        let at = self.input.at;
        let task = types::Task::new(id_at(at), working(at));
        let mut task = task.context_id(context_id.unwrap_or_else(|| id_at(at)));
        let key = tasks::key(&owner, &task.id);
        let head = Head::of(&task);
        let write = self.write(Write::create(key.clone()).group(&task.context_id), &head)?;
        // Stored before the task, so that no crash can leave the task without it.
        let webhook = self.register_webhook(&key, 0).await?;
        let (lease, written) = self
            .engine
            .tasks
            .store
            .acquire(write)
            .await
            .map_err(stored)?;
        let disposable = webhook.is_none() && self.call.version != Version::Communication;
        webhook
            .into_iter()
            .for_each(|deliver| drop(tokio::spawn(deliver)));

        let said = self.input.message.clone();
        task.history = vec![said.task_id(&task.id).context_id(&task.context_id)];
        let start = Start {
            key: key.clone(),
            ids: Ids::of(&task),
            head,
            position: written.log_len,
            input: self.input,
            previous: None,
            http: Some(self.call.http.clone()),
        };
        let begun = self.engine.run(start, (lease, slot), disposable).await;
        Ok(Accepted {
            key,
            task,
            position: written.log_len,
            begun,
        })
    }

    async fn continue_task(mut self, key: Key, context_id: Option<String>) -> Result<Accepted> {
        let engine = self.engine.clone();
        let (tasks, store) = (&engine.tasks, &engine.tasks.store);
        for _ in 0..ATTEMPTS {
            let record = tasks.record(&key).await?;
            if context_id.as_ref().is_some_and(|id| *id != record.group) {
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
            let heard = found.listening && record.leased;
            let slot = (!heard).then(|| engine.turns.take()).transpose()?;
            let previous = tasks.assemble(&record, Detail::ALL).await?;
            if let Some(deliver) = self.register_webhook(&key, record.log_len).await? {
                tokio::spawn(deliver);
            }

            self.input.at = Timestamp::now();
            let mut assembly = Assembly::new(previous.clone());
            Entry::Input(self.input.clone()).apply(&mut assembly);
            let (task, key) = (assembly.task, key.clone());
            let mut head = Head::of(&task);
            head.unheard = heard;
            let write = self.write(Write::update(key.clone()).if_version(record.version), &head)?;
            let written = match slot {
                Some(slot) => store
                    .acquire(write)
                    .await
                    .map(|(lease, at)| (Some((lease, slot)), at)),
                None => store.write(write).await.map(|written| (None, written)),
            };
            let (held, position) = match written {
                Err(StoreError::Conflict) => continue,
                written => written
                    .map(|(held, at)| (held, at.log_len))
                    .map_err(stored)?,
            };
            let Some(held) = held else {
                return Ok(Accepted {
                    key,
                    task,
                    position,
                    begun: Begun::Running,
                });
            };
            let start = Start {
                key: key.clone(),
                ids: Ids::of(&task),
                head,
                position,
                input: self.input,
                previous: Some(Box::new(previous)),
                http: Some(self.call.http.clone()),
            };
            let begun = self.engine.run(start, held, false).await;
            return Ok(Accepted {
                key,
                task,
                position,
                begun,
            });
        }
        Err(Error::overloaded("the task keeps changing; try again"))
    }

    fn write(&self, write: Write, head: &Head) -> Result<Write> {
        let mut write = with_head(write, head)?;
        self.input.append_to(&mut write.events)?;
        Ok(write)
    }

    /// Stores the message's webhook, if it has one, and returns its deliveries to spawn.
    async fn register_webhook(
        &mut self,
        task: &Key,
        position: u64,
    ) -> Result<Option<futures_util::future::BoxFuture<'static, ()>>> {
        let Some(webhook) = self.webhook.take() else {
            return Ok(None);
        };
        let registered = self
            .engine
            .register_webhook(task, *webhook, position, &self.call);
        Ok(Some(Box::pin(registered).await?.1))
    }
}

fn ended() -> Error {
    Reason::UnsupportedOperation.error("the task has ended")
}

/// A snapshot, and then its updates up to the first state for which `is_last` holds.
fn updates(
    task: types::Task,
    entries: BoxStream<'static, Result<Entry>>,
    is_last: fn(&TaskState) -> bool,
) -> Updates {
    let rest = stream::try_unfold(Some((entries, Ids::of(&task))), move |open| async move {
        let Some((mut entries, ids)) = open else {
            return Ok(None);
        };
        let event = entries
            .try_next()
            .await?
            .map(|entry| entry.into_event(&ids));
        Ok(event.map(|event| {
            let last = event.status().is_some_and(|status| is_last(&status.state));
            (event, (!last).then_some((entries, ids)))
        }))
    });
    stream::iter([Ok(task.into())]).chain(rest).boxed()
}
