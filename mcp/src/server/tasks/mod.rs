//! The tasks extension: calls that outlive their request, kept in the store.

mod policy;
mod record;
mod run;

use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::Value;
use tieline_jsonrpc::{Error, Extensions, Result};
use tieline_store::{Key, Write};

pub use self::policy::TaskPolicy;
use self::policy::require_extension;
use self::record::{Call, Stored};
use self::run::Slot;
pub(super) use self::run::{Running, Slots, recover};
use super::errors::unknown;
use super::seal::random_id;
use super::{Context, millis};
use crate::types::{
    EmptyResult, TASKS_EXTENSION, TaskParams, TaskResult, TaskStatus, UpdateTaskParams,
};

const KIND: &str = "task";

/// Stores the request as a task, and starts it.
pub(super) async fn create(context: &Context, policy: TaskPolicy) -> Result<TaskResult> {
    let (core, slot) = (context.core(), Slot::take(context.core())?);
    let call = Call {
        params: context.params()?,
        journal: context.journal(),
        reruns: policy.reruns,
        caller: describe_caller(context),
    };
    let mut stored = Stored::new(random_id()?, millis(policy.ttl), call);
    stored.task.poll_interval_ms = Some(millis(policy.poll_interval));
    let write = stored.write(&key(context, &stored.task.task_id), Write::create)?;
    let (lease, _) = core.store().acquire(write.expire_in(policy.ttl)).await?;
    let task = stored.task.clone();
    Running::spawn(core, stored, lease, slot, context.rpc().extensions())?;
    Ok(task)
}

/// Answers a method of the extension. `None` if the task is not this server's own.
pub(super) async fn answer(context: &Context) -> Result<Option<tieline_jsonrpc::Payload>> {
    use tieline_jsonrpc::Payload;

    let (core, revision) = (context.core(), context.revision());
    if core.capabilities().extension(TASKS_EXTENSION).is_none() {
        return Ok(None);
    }
    require_extension(context)?;
    let TaskParams { task_id, .. } = context.params()?;
    let key = key(context, &task_id);
    loop {
        let Some(record) = core.store().get(&key).await? else {
            return match core.handler {
                Some(_) => Ok(None),
                None => Err(unknown(KIND, &task_id)),
            };
        };
        let mut stored = Stored::decode(&record.value)?;
        let written = match &*context.0.method {
            "tasks/get" => return Ok(Some(Payload::new(core.finish(stored.task, revision)))),
            "tasks/update" => update(context, &key, record.version, stored).await?,
            _ if record.finished => Ok(()),
            _ => {
                stored.set_status(TaskStatus::Cancelled);
                let write = stored.write(&key, Write::update)?.if_unfinished();
                core.store().write(write).await.map(drop)
            }
        };
        match written {
            Err(tieline_store::Error::Conflict | tieline_store::Error::NotFound) => {}
            written => break written?,
        }
    }
    Ok(Some(Payload::new(
        core.finish(EmptyResult::new(), revision),
    )))
}

/// Records answers. The replica that gets the last one runs the task on.
async fn update(
    context: &Context,
    key: &Key,
    version: u64,
    mut stored: Stored,
) -> Result<tieline_store::Result<()>> {
    let UpdateTaskParams {
        mut input_responses,
        ..
    } = context.params()?;
    let (Some(open), Some(call)) = (&mut stored.task.input_requests, &mut stored.call) else {
        return Ok(Ok(()));
    };
    input_responses.retain(|key, answer| answer.is_object() && open.remove(key).is_some());
    call.journal.answers.extend(input_responses);
    let (core, store) = (context.core(), context.core().store());
    if !open.is_empty() {
        return Ok(store
            .write(stored.write(key, Write::update)?.if_version(version))
            .await
            .map(drop));
    }
    let slot = Slot::take(core)?;
    stored.set_status(TaskStatus::Working);
    // Once the lease is taken the task must start, even if the client has left.
    context.rpc().finish_on_cancel();
    match store
        .acquire(stored.write(key, Write::update)?.if_version(version))
        .await
    {
        Ok((lease, _)) => {
            Running::spawn(core, stored, lease, slot, context.rpc().extensions()).map(Ok)
        }
        Err(error) => Ok(Err(error)),
    }
}

/// The tasks among `ids` that the caller has.
pub(super) async fn existing(context: &Context, ids: Vec<String>) -> Result<Option<Vec<String>>> {
    if context
        .core()
        .capabilities()
        .extension(TASKS_EXTENSION)
        .is_none()
    {
        return Ok(None);
    }
    require_extension(context)?;
    super::session::check_watched(&ids)?;
    let mut found = Vec::new();
    for id in ids {
        if !found.contains(&id)
            && context
                .core()
                .store()
                .get(&key(context, &id))
                .await?
                .is_some()
        {
            found.push(id);
        }
    }
    Ok(Some(found))
}

/// The task as it stands, and again at each change until it ends.
pub(super) fn follow(context: &Context, id: &str) -> BoxStream<'static, TaskResult> {
    let (store, key) = (context.core().store().clone(), key(context, id));
    let start = (store.watch(&key), store, key, None::<TaskResult>);
    let next = stream::unfold(start, |(mut watch, store, key, last)| async move {
        if last.as_ref().is_some_and(|task| task.status.is_terminal()) {
            return None;
        }
        loop {
            if let Ok(record) = store.get(&key).await {
                let task = Stored::decode(&record?.value).ok()?.task;
                if last.as_ref() != Some(&task) {
                    return Some((task.clone(), (watch, store, key, Some(task))));
                }
            }
            watch.changed().await;
        }
    });
    next.boxed()
}

fn key(context: &Context, id: &str) -> Key {
    context.core().key(KIND, &context.owner(), id)
}

#[cfg(feature = "http-server")]
fn describe_caller(context: &Context) -> Option<Value> {
    let it = context.caller()?;
    let (subject, issuer, scopes, claims) = (it.subject(), it.issuer(), it.scopes(), it.claims());
    Some(
        serde_json::json!({ "subject": subject, "issuer": issuer, "scopes": scopes, "claims": claims }),
    )
}

#[cfg(not(feature = "http-server"))]
fn describe_caller(_: &Context) -> Option<Value> {
    None
}

/// What a recovered task knows of the request that made it.
fn restore_caller(described: Option<&Value>) -> Result<Extensions, Error> {
    #[cfg(feature = "http-server")]
    if let Some(described) = described {
        #[derive(serde::Deserialize)]
        struct Described {
            subject: String,
            issuer: Option<String>,
            scopes: Vec<String>,
            claims: crate::types::Object,
        }
        let Described {
            subject,
            issuer,
            scopes,
            claims,
        } = serde::Deserialize::deserialize(described)?;
        let caller = tieline_http::Caller::new(subject)
            .with_scopes(scopes)
            .with_claims(claims);
        return Ok(
            Extensions::new().with(issuer.into_iter().fold(caller, |it, by| it.with_issuer(by)))
        );
    }
    _ = described;
    Ok(Extensions::new())
}
