//! Webhooks. Each is a leased record that holds a place in its task's log, so
//! delivery never holds the task up, and another replica carries on if this one dies.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tieline_jsonrpc::wire::is_default;
use tieline_store::{Key, Lease, Query, Record, Write};

use super::engine::{Call, Engine};
use super::slots::Slot;
use super::stored::{Format, Ids, decode, encode};
use super::tasks::{self, Detail, stored};
use super::{race, validate};
use crate::error::invalid;
use crate::legacy::To;
use crate::types::{
    Empty, ListTaskPushNotificationConfigsRequest, ListTaskPushNotificationConfigsResponse,
    TaskPushNotificationConfig, TaskPushNotificationConfigRequest, Timestamp, new_id,
};
use crate::{CancelToken, Reason, Result};

pub(super) const WEBHOOK_KIND: &str = "a2a.webhook";

const PER_TASK: usize = 16;

/// What talks to webhooks.
#[async_trait]
pub(super) trait Poster: Send + Sync {
    /// Refuses a webhook that could never be posted to. `path` leads to it in the request.
    async fn check(&self, path: &str, webhook: &TaskPushNotificationConfig) -> Result<()>;

    /// Posts with retries and says whether that worked, or `None` if `stop` fired between two.
    async fn post(
        &self,
        webhook: &TaskPushNotificationConfig,
        body: Vec<u8>,
        stop: &CancelToken,
    ) -> Option<bool>;
}

/// A webhook's record.
#[derive(Serialize, Deserialize)]
struct Webhook {
    v: Format,
    config: TaskPushNotificationConfig,
    /// How many entries of the task's log are dealt with.
    position: u64,
    /// A notification was given up on, so the next one is the whole task.
    #[serde(default, skip_serializing_if = "is_default")]
    missed: bool,
    /// It was registered in version 0.3, where every notification is the whole task.
    #[serde(default, skip_serializing_if = "is_default")]
    legacy: bool,
}

fn webhook_key(task: &Key, id: &str) -> Key {
    Key::new(WEBHOOK_KIND, task.owner(), &format!("{}/{id}", task.id()))
}

fn config(record: &Record) -> Result<TaskPushNotificationConfig> {
    decode(&record.value).map(|webhook: Webhook| webhook.config)
}

impl Engine {
    pub(super) fn poster(&self) -> Result<&Arc<dyn Poster>> {
        self.poster.as_ref().ok_or_else(|| {
            Reason::PushNotificationNotSupported.error("this agent sends no push notifications")
        })
    }

    pub(super) async fn check_webhook(
        &self,
        path: &str,
        config: &TaskPushNotificationConfig,
    ) -> Result<()> {
        let poster = self.poster()?;
        validate::name(&format!("{path}id"), config.id.as_deref())?;
        validate::metadata(path.trim_end_matches('.'), Some(&config.extra))?;
        poster.check(path, config).await
    }

    /// Stores a webhook, in place of any with its id, and returns its deliveries to spawn.
    pub(super) async fn register_webhook(
        self: &Arc<Self>,
        task: &Key,
        mut config: TaskPushNotificationConfig,
        position: u64,
        call: &Call,
    ) -> Result<(TaskPushNotificationConfig, BoxFuture<'static, ()>)> {
        let (store, slot) = (&self.tasks.store, self.webhooks.take()?);
        let default_id = || {
            if call.is_legacy() {
                task.id().to_owned()
            } else {
                new_id()
            }
        };
        let key = webhook_key(task, config.id.get_or_insert_with(default_id));
        config.task_id = Some(task.id().to_owned());
        let webhook = Webhook {
            v: Format,
            config,
            position,
            missed: false,
            legacy: call.is_legacy(),
        };
        let write = Write::upsert(key).value(encode(&webhook)?).group(task.id());
        let write = write
            .rank(Timestamp::now().unix_millis())
            .finished(false)
            .never_expire();
        let (lease, written) = store.acquire(write).await.map_err(stored)?;
        // Counted after the write, so that registrations which race see each other.
        if written.version == 1
            && let Err(error) = self.check_webhook_count(task).await
        {
            let undo = Write::update(lease.key().clone()).delete();
            lease.write(undo).await.ok();
            return Err(error);
        }
        let config = webhook.config.clone();
        Ok((
            config,
            self.clone()
                .deliver(task.clone(), webhook, lease, slot)
                .boxed(),
        ))
    }

    async fn check_webhook_count(&self, task: &Key) -> Result<()> {
        let all = Query::new(WEBHOOK_KIND, task.owner()).group(task.id());
        let page = self.tasks.store.list(&all.limit(PER_TASK)).await;
        match page.map_err(stored)?.next {
            None => Ok(()),
            Some(_) => Err(invalid(
                "taskId",
                format!("already has its limit of {PER_TASK} webhooks"),
            )),
        }
    }

    pub(super) async fn create_webhook(
        self: &Arc<Self>,
        config: TaskPushNotificationConfig,
        call: &Call,
    ) -> Result<TaskPushNotificationConfig> {
        let id = config.task_id.as_deref().unwrap_or_default();
        let task = self.task_record(config.tenant.as_deref(), id, call).await?;
        self.check_webhook("", &config).await?;
        let (config, deliver) = self
            .register_webhook(&task.key, config, task.log_len, call)
            .await?;
        tokio::spawn(deliver);
        Ok(config)
    }

    pub(super) async fn get_webhook(
        &self,
        request: TaskPushNotificationConfigRequest,
        call: &Call,
    ) -> Result<TaskPushNotificationConfig> {
        let key = self.named_webhook(&request, call).await?;
        let record = self.tasks.store.get(&key).await.map_err(stored)?;
        config(&record.ok_or_else(|| Reason::TaskNotFound.error("the task has no such webhook"))?)
    }

    pub(super) async fn delete_webhook(
        &self,
        request: TaskPushNotificationConfigRequest,
        call: &Call,
    ) -> Result<Empty> {
        let key = self.named_webhook(&request, call).await?;
        self.tasks.store.delete(&key).await.map_err(stored)?;
        Ok(Empty::new())
    }

    pub(super) async fn list_webhooks(
        &self,
        request: ListTaskPushNotificationConfigsRequest,
        call: &Call,
    ) -> Result<ListTaskPushNotificationConfigsResponse> {
        let task = self
            .task_record(request.tenant.as_deref(), &request.task_id, call)
            .await?
            .key;
        let size = Some(request.page_size)
            .filter(|&size| size != 0)
            .unwrap_or(i32::MAX);
        let query = tasks::page(
            WEBHOOK_KIND,
            task.owner(),
            size,
            request.page_token.as_deref(),
        )?;
        let page = self
            .tasks
            .store
            .list(&query.group(task.id()))
            .await
            .map_err(stored)?;
        let configs = page
            .records
            .iter()
            .map(config)
            .collect::<Result<Vec<_>>>()?;
        let next = page
            .next
            .map(|cursor| cursor.to_string())
            .unwrap_or_default();
        Ok(ListTaskPushNotificationConfigsResponse::new(configs).next_page_token(next))
    }

    async fn task_record(&self, tenant: Option<&str>, id: &str, call: &Call) -> Result<Record> {
        self.tasks
            .record(&self.key(tenant, call, ("taskId", id))?)
            .await
    }

    async fn named_webhook(
        &self,
        request: &TaskPushNotificationConfigRequest,
        call: &Call,
    ) -> Result<Key> {
        let task = self
            .task_record(request.tenant.as_deref(), &request.task_id, call)
            .await?;
        validate::required("id", &request.id)?;
        Ok(webhook_key(&task.key, &request.id))
    }

    pub(super) async fn adopt_webhook(self: Arc<Self>, record: Record, lease: Lease) -> Result<()> {
        let task = tasks::key(record.key.owner(), &record.group);
        let slot = self.webhooks.take()?;
        tokio::spawn(self.deliver(task, decode(&record.value)?, lease, slot));
        Ok(())
    }

    async fn deliver(self: Arc<Self>, task: Key, webhook: Webhook, lease: Lease, _slot: Slot) {
        let deleted = lease.lost().map(|()| None);
        let Some(caught_up) = race(deleted, self.post_all(&task, webhook, &lease).map(Some)).await
        else {
            return;
        };
        let write = Write::update(lease.key().clone());
        let write = match caught_up {
            Ok(true) => self.tasks.retire(write),
            Ok(false) => write.due_in(Duration::ZERO),
            Err(error) if Reason::of(&error) == Some(Reason::TaskNotFound) => write.delete(),
            // The lease lapses, and some replica tries again.
            Err(error) => return tracing::warn!(task = task.id(), %error, "pausing a webhook"),
        };
        lease.write(write).await.ok();
    }

    /// Posts each entry in order. Returns true at the task's end, and false at shutdown.
    async fn post_all(&self, task: &Key, mut webhook: Webhook, lease: &Lease) -> Result<bool> {
        let ids = Ids::of_record(&self.tasks.record(task).await?);
        let mut entries = pin!(self.tasks.follow(task, webhook.position));
        loop {
            let shutdown = self.quiet.cancelled().map(|()| None);
            let entry = match race(entries.try_next().map(Some), shutdown)
                .await
                .transpose()?
            {
                Some(Some(entry)) => entry,
                ended => return Ok(ended.is_some()),
            };
            webhook.position += 1;
            let event = if webhook.legacy || webhook.missed {
                let record = self.tasks.record(task).await?;
                webhook.position = record.log_len;
                entries.set(self.tasks.follow(task, record.log_len));
                self.tasks.assemble(&record, Detail::ALL).await?.into()
            } else {
                entry.into_replayed(&ids, webhook.position == 1)
            };
            let body = if webhook.legacy {
                let mut event = json!(event);
                To::Legacy.event(&mut event);
                encode(&event)?
            } else {
                encode(&event)?
            };
            let Some(posted) = self
                .poster()?
                .post(&webhook.config, body, &self.quiet)
                .await
            else {
                return Ok(false);
            };
            webhook.missed = !posted;
            let progress = Write::update(lease.key().clone()).value(encode(&webhook)?);
            lease.write(progress).await.map_err(stored)?;
        }
    }
}
