//! Webhooks get each event in order, and only where they are allowed to be.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::FutureExt;
use serde_json::Value;
use tieline_a2a::http::http::{HeaderMap, StatusCode};
use tieline_a2a::http::{
    AddressFilter, ClientOptions, HttpService, Listener, Request, ServerOptions, response,
};
use tieline_a2a::types::{
    AuthenticationInfo, SendMessageRequest, TaskPushNotificationConfig as Config,
};
use tieline_a2a::{Client, ErrorKind, Push, Reason};
use tokio::sync::mpsc;

use crate::support::*;

/// A listener that reports each request, and answers it with the next of `statuses` and then with 204.
async fn listener(statuses: Vec<u16>, location: &str) -> (u16, mpsc::Receiver<(HeaderMap, Value)>) {
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let (port, (report, reports)) = (listener.local_addr().port(), mpsc::channel(100));
    let (statuses, location) = (
        Arc::new(std::sync::Mutex::new(statuses.into_iter())),
        location.to_owned(),
    );
    let endpoint = async move |request: Request| {
        let body = serde_json::from_slice(request.body()).unwrap_or_default();
        report.send((request.headers().clone(), body)).await.ok();
        let status = statuses.lock().unwrap().next().unwrap_or(204);
        let mut response = response::empty(StatusCode::from_u16(status).unwrap());
        response
            .headers_mut()
            .insert("location", location.parse().unwrap());
        response
    };
    tokio::spawn(listener.serve(HttpService::new(
        endpoint,
        ServerOptions::new().allow_host("*"),
    )));
    (port, reports)
}

fn with_webhook(text: &str, url: &str) -> SendMessageRequest {
    SendMessageRequest::from(text).push_to(Config::new(url))
}

#[tokio::test]
async fn webhooks_are_kept_and_told_on_every_binding() {
    let server = start(server().push(local_push())).await;
    for client in on_all(Client::builder(), &server).await {
        let ((kept, mut events), (dropped, mut silence)) = (webhook().await, webhook().await);
        let task = task_of(&client, "ask").await;
        let kept = client.create_webhook(&task.id, kept).await.unwrap();
        client
            .create_webhook(&task.id, dropped.id("a/b:c"))
            .await
            .unwrap();
        assert_eq!(
            client.list_webhooks(&task.id).await.unwrap().configs.len(),
            2
        );
        for _ in 0..2 {
            client.delete_webhook(&task.id, "a/b:c").await.unwrap();
        }
        assert_eq!(
            reason(client.get_webhook(&task.id, "a/b:c").await),
            Some(Reason::TaskNotFound)
        );
        assert_eq!(
            client
                .get_webhook(&task.id, kept.id.as_ref().unwrap())
                .await
                .unwrap(),
            kept
        );

        client.send(task.answer("yes")).await.unwrap();
        match &*client.interface().protocol_version {
            "0.3" => assert_eq!(pushed(&mut events).await.last().unwrap(), "task:yes"),
            _ => assert_eq!(pushed(&mut events).await, ["WORKING", "yes", "COMPLETED"]),
        }
        assert!(silence.try_recv().is_err());
    }
}

#[tokio::test]
async fn a_notification_is_retried_and_one_given_up_is_made_good() {
    let server = start(server().push(local_push())).await;
    let (port, mut requests) = listener(vec![503, 500, 204, 400], "/").await;
    let authentication = AuthenticationInfo::new("Bearer").credentials("abc");
    let webhook = Config::new(format!("http://127.0.0.1:{port}/"))
        .token("t")
        .authentication(authentication);
    task_of(
        &connect(&server).await,
        SendMessageRequest::from("hi").push_to(webhook),
    )
    .await;
    for member in ["task", "task", "task", "artifactUpdate"] {
        let (headers, body) = soon(requests.recv()).await.unwrap();
        assert!(body[member].is_object(), "{body}");
        assert_eq!(headers["authorization"], "Bearer abc");
        assert_eq!(headers["x-a2a-notification-token"], "t");
        assert_eq!(headers["content-type"], "application/a2a+json");
    }
    let whole = soon(requests.recv()).await.unwrap().1["task"].take();
    assert_eq!(whole["artifacts"][0]["parts"][0]["text"], "hi");
    assert_eq!(whole["status"]["state"], "TASK_STATE_COMPLETED");
}

#[tokio::test]
async fn private_addresses_are_refused_at_registration_and_at_delivery() {
    let (port, mut trap) = listener(Vec::new(), "/").await;
    let (redirecting, mut redirects) =
        listener(vec![307; 100], &format!("http://127.0.0.1:{port}/")).await;
    let (exists, (report, mut lookups)) = (Arc::new(AtomicBool::new(false)), mpsc::channel(100));
    let late = exists.clone();
    let resolve = async move |name: String| match &*name {
        "late.test" if !late.load(SeqCst) => Err(std::io::ErrorKind::NotFound.into()),
        _ => {
            report
                .send(name)
                .map(|_| Ok(vec![Ipv4Addr::LOCALHOST.into()]))
                .await
        }
    };
    let push = Push::new().address_filter(AddressFilter::public().allow_host("allowed.test"));
    let server =
        start(server().push(push.http(ClientOptions::new().no_proxy().resolver(resolve)))).await;
    let client = connect(&server).await;

    let task = task_of(&client, "ask").await;
    for host in [
        "127.0.0.1",
        "[::ffff:127.0.0.1]",
        "2130706433",
        "inner.test",
    ] {
        let url = format!("http://{host}:{port}/");
        let inline = client.send(with_webhook("hi", &url)).await.unwrap_err();
        assert!(
            inline.message().contains("taskPushNotificationConfig.url"),
            "{inline}"
        );
        assert_eq!(
            client
                .create_webhook(&task.id, Config::new(url))
                .await
                .unwrap_err()
                .code(),
            -32602
        );
    }

    client
        .create_webhook(&task.id, Config::new(format!("http://late.test:{port}/")))
        .await
        .unwrap();
    exists.store(true, SeqCst);
    client.cancel(&task.id).await.unwrap();
    while soon(lookups.recv()).await.unwrap() != "late.test" {}

    client
        .send(with_webhook(
            "hi",
            &format!("http://allowed.test:{redirecting}/"),
        ))
        .await
        .unwrap();
    while soon(redirects.recv()).await.unwrap().1["task"]["status"]["state"]
        != "TASK_STATE_COMPLETED"
    {}
    assert!(trap.try_recv().is_err());
}

#[tokio::test]
async fn webhooks_that_cannot_work_are_refused_by_field() {
    let server = start(server().push(local_push())).await;
    let (client, (good, _events)) = (connect(&server).await, webhook().await);
    let id = task_of(&client, "ask").await.id;
    let refusal = async |config| {
        client
            .create_webhook(&id, config)
            .await
            .unwrap_err()
            .message()
            .to_owned()
    };
    assert!(
        refusal(Config::new("ftp://localhost/"))
            .await
            .contains("`url`")
    );
    assert!(
        refusal(good.clone().token("a\r\nb: c"))
            .await
            .contains("`token`")
    );
    for _ in 0..16 {
        client.create_webhook(&id, good.clone()).await.unwrap();
    }
    assert!(refusal(good).await.contains("limit of 16"));
}

#[tokio::test]
async fn without_push_both_sides_say_so() {
    let (server, client) = serve(script).await;
    let request = with_webhook("hi", "http://localhost/");
    assert_eq!(
        client.send(request.clone()).await.unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    let mut boastful = server.card().clone();
    boastful.capabilities.push_notifications = Some(true);
    let client = Client::builder().with_card(boastful).unwrap();
    assert_eq!(
        reason(client.send(request).await),
        Some(Reason::PushNotificationNotSupported)
    );
    assert_eq!(
        reason(client.list_webhooks("x").await),
        Some(Reason::PushNotificationNotSupported)
    );
}

#[tokio::test]
async fn the_receiver_wants_its_token() {
    let (config, mut events) = webhook().await;
    let body = r#"{"kind":"task","id":"1","contextId":"c","status":{"state":"failed"}}"#;
    let post = async |token, body| {
        raw(
            "POST",
            &config.url,
            &[("x-a2a-notification-token", token)],
            body,
        )
        .await
        .0
    };
    assert_eq!(
        [
            post("wrong", body).await,
            post("secret", "{").await,
            post("secret", body).await
        ],
        [401, 400, 204]
    );
    assert_eq!(pushed(&mut events).await, ["task:"]);
    assert!(!format!("{config:?}").contains("secret"));
}

#[tokio::test]
async fn registrations_that_race_cannot_pass_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let store = sqlite(&folder, std::time::Duration::from_secs(600)).await;
    let server = start(server().push(local_push()).store(store)).await;
    let (client, (webhook, _events)) = (connect(&server).await, webhook().await);
    let id = task_of(&client, "ask").await.id;
    let register = |n: usize| client.create_webhook(&id, webhook.clone().id(n.to_string()));
    let outcomes = futures_util::future::join_all((0..40).map(register)).await;
    let kept = client.list_webhooks(&id).await.unwrap().configs.len();
    assert!(
        kept <= 16 && kept == outcomes.iter().flatten().count(),
        "{kept}"
    );
    for n in kept..16 {
        register(100 + n).await.unwrap();
    }
    let first = client.list_webhooks(&id).await.unwrap().configs.remove(0);
    client.create_webhook(&id, first).await.unwrap();
}
