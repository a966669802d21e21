//! Limits, just below and just above.

use std::future::pending;
use std::time::Duration;

use serde_json::{Value, json};
use tieline_a2a::http::{Backoff, ClientOptions, HttpService};
use tieline_a2a::types::{
    AgentInterface, ListTasksRequest, SendMessageRequest, TaskPushNotificationConfig,
};
use tieline_a2a::{
    Binding, Client, ErrorKind, Limits, Message, Outcome, Part, Push, Server, Task, TaskState,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::support::*;

fn mounted(server: Server) -> HttpService {
    let server = server.public_url("http://localhost");
    server.into_service().unwrap()
}

async fn send(service: &HttpService, request: SendMessageRequest) -> Value {
    call(service, "SendMessage", json!(request)).await
}

fn holding() -> SendMessageRequest {
    SendMessageRequest::from("hold").return_immediately()
}

/// Answers with as many KiB as it is asked for, in chunks.
async fn bulk(message: Message, task: Task) -> tieline_a2a::Result<Outcome> {
    let mut output = task.stream("output");
    for _ in 0..message.text().parse::<usize>()? / 64 {
        output.push("x".repeat(64 << 10)).await?;
        task.flush().await?;
    }
    Ok(Outcome::Completed)
}

async fn check_the_size_of_a_task(limit: usize) {
    let limits = |bytes| Limits::default().message_bytes(bytes);
    let settings = |bytes| {
        let patient = Backoff::new(Duration::from_secs(3600), Duration::from_secs(3600));
        let http = ClientOptions::new().max_response(bytes);
        Client::builder().http(http).retries(patient)
    };
    let store = tieline_a2a::Store::memory();
    let server = |bytes| {
        let server = Server::new(card(), bulk).store(store.clone());
        start(server.limits(limits(bytes)))
    };
    let (server, roomy) = (server(limit).await, server(2 * limit).await);
    let clients = on_bindings(settings(limit), &server).await;
    let run = async |kib: usize| {
        let task = clients[0].run(kib.to_string()).await.unwrap();
        assert_eq!(task.text().len(), kib << 10);
        task.into_task().unwrap().id
    };
    let (below, above) = (run((limit >> 10) - 64).await, run(limit >> 10).await);
    for client in &clients {
        client.get_task(&below).await.unwrap();
        let error = soon(client.follow(&above)).await.unwrap_err();
        for word in [&limit.to_string(), "message_bytes", "max_response"] {
            assert!(error.message().contains(word), "{error}");
        }
    }
    for client in on_bindings(settings(2 * limit), &roomy).await {
        assert_eq!(client.get_task(&above).await.unwrap().text().len(), limit);
    }
}

#[tokio::test]
async fn a_task_over_the_size_limit_streams_and_reading_it_names_the_way_out() {
    check_the_size_of_a_task(1 << 20).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_task_of_32_mib_is_too_large_to_read() {
    check_the_size_of_a_task(32 << 20).await;
}

#[tokio::test]
async fn names_have_at_most_256_bytes() {
    let server = start(server().push(local_push())).await;
    let (client, (webhook, _events)) = (connect(&server).await, webhook().await);
    for bytes in [256, 257] {
        let name = "n".repeat(bytes);
        for request in [
            Message::user("hi").context_id(&name).into(),
            SendMessageRequest::from("hi").tenant(&name),
            SendMessageRequest::from("hi").push_to(webhook.clone().id(&name)),
        ] {
            let error = client.send(request).await.err();
            let names_limit = error.map(|it| it.message().contains("256 bytes"));
            assert_eq!(names_limit, (bytes > 256).then_some(true));
        }
    }
}

#[tokio::test]
async fn data_has_at_most_100_levels_and_on_grpc_33() {
    let server = start(server()).await;
    for client in on_all(Client::builder(), &server).await {
        let is_grpc = client.interface().binding() == Some(Binding::Grpc);
        let limit = if is_grpc { 33 } else { 100 };
        for levels in [limit, limit + 1] {
            let data = (0..levels).fold(json!("end"), |inner, _| json!({ "a": inner }));
            let object = data.as_object().unwrap().clone();
            for part in [Part::data(data), Part::text("hi").metadata(object)] {
                let is_data = part.as_data().is_some();
                match client.send(Message::user(part.clone())).await {
                    Ok(answer) => {
                        assert!(levels == limit || !is_data, "{client:?}");
                        assert_eq!(answer.task().unwrap().artifacts[0].parts, [part]);
                    }
                    Err(error) => assert!(levels > limit && error.code() == -32602, "{error}"),
                }
            }
        }
    }
}

#[tokio::test]
async fn the_answer_to_a_message_over_1_mib_has_no_history() {
    let (_server, client) = serve(script).await;
    for (bytes, history) in [((1 << 20) - 1024, 1), (1 << 20, 0)] {
        let task = task_of(&client, "x".repeat(bytes)).await;
        assert_eq!(task.history.len(), history);
    }
}

#[tokio::test]
async fn a_page_has_at_most_100_tasks() {
    let (_server, client) = serve(script).await;
    for _ in 0..101 {
        task_of(&client, "hi").await;
    }
    let list = |size| client.list_tasks(ListTasksRequest::new().page_size(size));
    assert_eq!(list(100).await.unwrap().tasks.len(), 100);
    assert_eq!(list(101).await.unwrap_err().code(), -32602);
}

/// A webhook whose name never resolves, so that nothing is posted. Reports each lookup.
fn unreachable(hangs: bool) -> (Push, TaskPushNotificationConfig, mpsc::Receiver<Instant>) {
    let (report, lookups) = mpsc::channel(64);
    let resolve = async move |_| {
        _ = report.try_send(Instant::now());
        if hangs {
            pending::<()>().await;
        }
        Ok(Vec::new())
    };
    let push = Push::new().http(ClientOptions::new().no_proxy().resolver(resolve));
    (
        push,
        TaskPushNotificationConfig::new("http://hook.test"),
        lookups,
    )
}

async fn check_slots(server: Server, request: SendMessageRequest, limit: usize, what: &str) {
    let service = mounted(server);
    for _ in 0..limit {
        assert!(send(&service, request.clone()).await["result"].is_object());
    }
    let error = send(&service, request).await["error"].take();
    let named = format!("limit of {limit} {what}");
    assert!(
        error["code"] == -31000 && error.to_string().contains(&named),
        "{error}"
    );
}

#[tokio::test]
async fn webhooks_are_limited() {
    let (push, webhook, _) = unreachable(false);
    let request = SendMessageRequest::from("ask").push_to(webhook);
    check_slots(server().push(push).max_webhooks(2), request, 2, "").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_server_has_16384_turns_and_as_many_webhooks() {
    check_slots(server(), holding(), 16_384, "running turns").await;
    let (push, webhook, _) = unreachable(false);
    let request = SendMessageRequest::from("ask").push_to(webhook);
    check_slots(server().push(push), request, 16_384, "").await;
}

#[tokio::test(start_paused = true)]
async fn a_post_has_15_seconds_and_10_retries_at_most_a_minute_apart() {
    let (push, webhook, mut lookups) = unreachable(true);
    let service = mounted(server().push(push));
    send(&service, holding().push_to(webhook)).await;
    sleep(Duration::from_secs(3600)).await;
    // The first lookup is the registration's.
    let posts = Vec::from_iter(std::iter::from_fn(|| lookups.try_recv().ok()).skip(1));
    let gaps = Vec::from_iter(posts.windows(2).map(|pair| (pair[1] - pair[0]).as_secs()));
    assert_eq!(gaps.len(), 10);
    assert!(
        (15..=16).contains(&gaps[0]) && (45..=75).contains(&gaps[9]),
        "{gaps:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_24_hours_for_its_caller() {
    let service = mounted(server());
    let id = send(&service, "ask".into()).await["result"]["task"]["id"].take();
    for (seconds, state) in [(86_390, TaskState::InputRequired), (30, TaskState::Failed)] {
        sleep(Duration::from_secs(seconds)).await;
        let task = call(&service, "GetTask", json!({ "id": id })).await;
        assert_eq!(task["result"]["status"]["state"], state.as_str());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_has_5_seconds() {
    let (alive, mut dropped) = mpsc::channel::<()>(1);
    let weak = alive.downgrade();
    let service = mounted(Server::new(card(), async move |_: Message, _: Task| {
        let _alive = weak.upgrade();
        pending().await
    }));
    let id = send(&service, holding()).await["result"]["task"]["id"].take();
    drop(alive);
    let start = Instant::now();
    call(&service, "CancelTask", json!({ "id": id })).await;
    dropped.recv().await;
    assert_eq!(start.elapsed().as_secs(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_30_seconds_for_turns() {
    let running = server().public_url("http://localhost").start().unwrap();
    send(&running.service(), holding()).await;
    let start = Instant::now();
    running.shutdown().await.unwrap();
    assert!(
        (30..33).contains(&start.elapsed().as_secs()),
        "{:?}",
        start.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_has_a_minute() {
    let http = ClientOptions::new().no_proxy().resolver(|_| pending());
    let settings = Client::builder().http(http.connect_timeout(Duration::MAX));
    let interface = AgentInterface::at("http://slow.test", Binding::JsonRpc);
    let client = settings.with_card(card().supported_interfaces([interface]));
    let start = Instant::now();
    let error = client.unwrap().get_task("x").await.unwrap_err();
    assert_eq!(
        (error.kind(), start.elapsed().as_secs()),
        (ErrorKind::Timeout, 60)
    );
}
