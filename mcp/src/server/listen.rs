//! Tells clients of changes: through `subscriptions/listen`, or on a legacy connection.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select, try_join};
use serde_json::json;
use tieline_jsonrpc::{Payload, Reply, Result};

use super::Context;
use super::changes::{Listener, notifications};
use super::session::{Session, check_watched};
use crate::types::{
    AcknowledgedParams, EmptyResult, ListenParams, NotificationMeta, ResultMeta,
    ServerCapabilities, SubscriptionFilter, method,
};

/// Every change that a server with `capabilities` reports, given the resources to watch.
pub(super) fn everything(
    capabilities: &ServerCapabilities,
    watched: Vec<String>,
) -> SubscriptionFilter {
    let yes = |flag: Option<bool>| flag.filter(|it| *it);
    let resources = capabilities.resources.as_ref();
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed = yes(capabilities.tools.as_ref().and_then(|it| it.list_changed));
    filter.prompts_list_changed = yes(capabilities.prompts.as_ref().and_then(|it| it.list_changed));
    filter.resources_list_changed = yes(resources.and_then(|it| it.list_changed));
    filter.resource_subscriptions = yes(resources.and_then(|it| it.subscribe)).map(|_| watched);
    filter
}

/// Starts to listen at once, so that a change made by the next request is heard.
pub(super) fn begin(context: Context) -> Result<Reply> {
    let ListenParams {
        notifications: asked,
        ..
    } = context.params()?;
    let changes = context.core().catalog.hub().listen();
    Ok(Reply::future(async move {
        let id = json!(context.rpc().id());
        let meta = NotificationMeta::new().subscription_id(id.clone());
        let granted = grant(asked, &context).await?;
        let acknowledged = AcknowledgedParams::new(granted.clone()).meta(meta.clone());
        context
            .rpc()
            .notify(method::ACKNOWLEDGED, acknowledged)
            .await?;

        let sending = try_join(
            send_changes(changes, &granted, &meta, &context),
            send_tasks(&granted, &meta, &context),
        );
        if let Either::Left((Err(error), _)) = select(pin!(sending), pin!(closing(&context))).await
        {
            return Err(error);
        }
        let result = EmptyResult::new().meta(ResultMeta::new().subscription_id(id));
        Ok(Payload::new(
            context.core().finish(result, context.revision()),
        ))
    }))
}

/// The part of `asked` that the server honours.
async fn grant(asked: SubscriptionFilter, context: &Context) -> Result<SubscriptionFilter> {
    let mut granted = everything(&context.core().capabilities(), Vec::new());
    granted
        .tools_list_changed
        .take_if(|_| asked.tools_list_changed != Some(true));
    granted
        .prompts_list_changed
        .take_if(|_| asked.prompts_list_changed != Some(true));
    granted
        .resources_list_changed
        .take_if(|_| asked.resources_list_changed != Some(true));
    granted
        .resource_subscriptions
        .take_if(|_| asked.resource_subscriptions.is_none());
    if let Some((watched, uris)) = granted
        .resource_subscriptions
        .as_mut()
        .zip(asked.resource_subscriptions)
    {
        check_watched(&uris)?;
        for uri in uris {
            match context
                .core()
                .watch_resource(uri.clone(), context.clone())
                .await
            {
                Ok(()) => watched.push(uri),
                Err(error) => tracing::debug!(%error, "a resource cannot be watched"),
            }
        }
    }
    #[cfg(feature = "store")]
    if let Some(ids) = asked.task_ids {
        granted.task_ids = super::tasks::existing(context, ids).await?;
    }
    Ok(granted)
}

async fn send_changes(
    mut changes: Listener,
    filter: &SubscriptionFilter,
    meta: &NotificationMeta,
    context: &Context,
) -> Result<()> {
    loop {
        for (method, mut params) in notifications(filter, &changes.next().await) {
            params["_meta"] = json!(meta);
            context.rpc().notify(method, params).await?;
        }
    }
}

#[cfg(feature = "store")]
async fn send_tasks(
    filter: &SubscriptionFilter,
    meta: &NotificationMeta,
    context: &Context,
) -> Result<()> {
    use futures_util::stream::{StreamExt, select_all};

    let mut changes = select_all(
        filter
            .task_ids
            .iter()
            .flatten()
            .map(|id| super::tasks::follow(context, id)),
    );
    while let Some(mut task) = changes.next().await {
        task.meta
            .get_or_insert_default()
            .subscription_id
            .clone_from(&meta.subscription_id);
        context.rpc().notify(method::TASK_CHANGED, task).await?;
    }
    Ok(())
}

#[cfg(not(feature = "store"))]
async fn send_tasks(_: &SubscriptionFilter, _: &NotificationMeta, _: &Context) -> Result<()> {
    Ok(())
}

/// Waits until the client's input ends, or the HTTP server shuts down.
async fn closing(context: &Context) {
    #[cfg(feature = "http-server")]
    if let Some(request) = context.rpc().extension::<tieline_http::Request>() {
        return request.closing().await;
    }
    context.rpc().peer().input_ended().cancelled().await;
}

/// Sends a legacy connection its changes, from the end of `initialize` until its input ends.
pub(super) fn forward_to_session(context: &Context, session: Arc<Session>) {
    let capabilities = context.core().capabilities();
    if everything(&capabilities, Vec::new()) == SubscriptionFilter::new() {
        return;
    }
    let mut changes = context.core().catalog.hub().listen();
    let peer = context.rpc().peer().downgrade();
    let (runtime, ended) = (peer.runtime().clone(), peer.input_ended().clone());
    let forward = async move {
        loop {
            let changes = changes.next().await;
            let watched = session
                .terms()
                .map(|terms| terms.watched.clone())
                .unwrap_or_default();
            for (method, params) in notifications(&everything(&capabilities, watched), &changes) {
                peer.notify(method, params).await.ok();
            }
        }
    };
    context.rpc().after_reply(async move {
        runtime.spawn(async move { _ = ended.run_until_cancelled(forward).await });
    });
}
