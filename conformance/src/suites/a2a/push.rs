//! A2A's push notifications. The webhook is a listener of our own, so the agent must be local.

use std::sync::mpsc::sync_channel;

use tieline_http::http::StatusCode;
use tieline_http::{HttpService, Listener, Request, ServerOptions, is_loopback, response};

use super::tasks::{lasting, task_of};
use super::*;

checks! {
    since "1.0":
    Must "a2a.push.delivered" "433-push-notification-payload" [prompt]
        "An update is posted to the webhook" "Deliver at least once for each configuration."
        Probe(|s| delivery(s).map(drop));
    Must "a2a.push.payload" "433-push-notification-payload" [prompt]
        "A notification holds one of task, message, statusUpdate and artifactUpdate" "Post the same object as a stream event, without a JSON-RPC envelope."
        Probe(|s| {
            let body = &delivery(s).map_err(Miss::excuse)?["body"];
            let kinds = ["task", "message", "statusUpdate", "artifactUpdate"].into_iter().filter(|kind| body[kind].is_object());
            ensure!(kinds.count() == 1, "the body is {}", brief(body))
        });
    Must "a2a.push.credentials" "433-push-notification-payload" [prompt]
        "A notification carries the configured credentials" "Send Authorization: <scheme> <credentials>."
        Probe(|s| ensure!(delivery(s).map_err(Miss::excuse)?["authorized"] == true, "the header is missing or differs"));
    Must "a2a.push.created" "317-create-push-notification-config" [prompt]
        "A new configuration comes back with an id" "Assign one if the client gives none."
        Probe(|s| ensure!(!text(&configured(s)?["id"]).is_empty(), "it has no id"));
    Must "a2a.push.stored" "319-list-push-notification-configs" [prompt]
        "A configuration can be fetched and is listed" "Store it under its task and its id."
        Probe(|s| {
            let key = key(s)?;
            s.call("GetTaskPushNotificationConfig", key.clone())?.succeeds()?;
            let page = s.call("ListTaskPushNotificationConfigs", json!({"taskId": key["taskId"]}))?.result()?;
            ensure!(items(&page["configs"]).iter().any(|config| config["id"] == key["id"]), "it is not listed")
        });
    Must "a2a.push.deleted" "3110-delete-push-notification-config" [prompt]
        "A deleted configuration is gone" "Remove it, and answer later requests for it with an error."
        Probe(|s| {
            let key = key(s)?;
            let reply = s.call("DeleteTaskPushNotificationConfig", key.clone())?;
            ensure!(!reply.is_refusal(), "deleting got {}", reply.describe())?;
            s.call("GetTaskPushNotificationConfig", key)?.is_refused()
        });
    Must "a2a.push.delete-twice" "3110-delete-push-notification-config" [prompt]
        "Deleting a configuration again has the same effect" "Succeed when it is already gone."
        Probe(|s| {
            let key = key(s)?;
            s.call("DeleteTaskPushNotificationConfig", key.clone()).map_err(Miss::excuse)?;
            let reply = s.call("DeleteTaskPushNotificationConfig", key)?;
            need!(is_fault(s, &reply, TASK_NOT_FOUND).is_err(), "it reports the configuration as gone, which has the same effect");
            ensure!(!reply.is_refusal(), "it got {}", reply.describe())
        });
}

/// Starts a webhook that lasts as long as the run. Returns its configuration and what it receives.
fn webhook(s: &mut Session) -> Verdict<(Value, std::sync::mpsc::Receiver<Value>)> {
    need!(
        offers(s, "pushNotifications"),
        "the card declares no push notifications"
    );
    need!(
        parse_url(&s.url).is_ok_and(|url| is_loopback(&url)),
        "only a local agent can reach the webhook"
    );
    let listener = need!(
        s.runtime.block_on(Listener::bind("127.0.0.1:0")).ok(),
        "no port is free for the webhook"
    );
    let (credentials, (sender, received)) = (unique(), sync_channel(16));
    let url = format!("http://{}/webhook", listener.local_addr());
    let config =
        json!({"url": url, "authentication": {"scheme": "Bearer", "credentials": credentials}});
    let receive = async move |request: Request| {
        let authorized = request
            .info()
            .header("authorization")
            .is_some_and(|value| value.ends_with(&credentials));
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let _ = sender.try_send(json!({"authorized": authorized, "body": body}));
        response::empty(StatusCode::OK)
    };
    s.runtime
        .spawn(listener.serve(HttpService::new(receive, ServerOptions::new())));
    Ok((config, received))
}

/// The first notification for a task.
fn delivery(s: &mut Session) -> Verdict<Value> {
    s.once("delivery", |s| {
        // An agent that screens addresses says so when a webhook is created; inline it may only log.
        configured(s).map_err(Miss::excuse)?;
        let (config, received) = webhook(s)?;
        let mut params = message(&s.plan.prompts[0]);
        params["configuration"] = json!({"taskPushNotificationConfig": config});
        task_of(s, params)?;
        let patience = s.plan.timeout;
        received
            .recv_timeout(patience)
            .map_err(|_| Miss::Fail(format!("nothing was posted within {patience:?}")))
    })
}

fn configured(s: &mut Session) -> Verdict<Value> {
    s.once("configured", |s| {
        let (mut config, _) = webhook(s)?;
        let task = lasting(s).or_else(|_| task_of(s, message(&s.plan.prompts[0])))?;
        config["taskId"] = task["id"].clone();
        let mut created = s.fetch("CreateTaskPushNotificationConfig", config)?;
        need!(created.is_object(), "the result is not a configuration");
        created["taskId"] = task["id"].clone();
        Ok(created)
    })
}

fn key(s: &mut Session) -> Verdict<Value> {
    let config = configured(s)?;
    need!(
        !text(&config["id"]).is_empty(),
        "the configuration has no id"
    );
    Ok(json!({"taskId": config["taskId"], "id": config["id"]}))
}
