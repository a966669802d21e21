//! The engine owns a task's life, whatever its agent does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use tieline_a2a::store::Memory;
use tieline_a2a::types::{ListTasksRequest, Object, SendMessageRequest};
use tieline_a2a::{Error, Message, Outcome, Part, Reason, Server, Store, Task, TaskState};
use tokio::sync::{Notify, mpsc};

use crate::support::*;

#[tokio::test]
async fn cancel_ends_a_task_whose_agent_ignores_it() {
    let (_server, client) = serve(script).await;
    for task in [begin(&client, "hold").await, task_of(&client, "ask").await] {
        let watching = client.subscribe(&task.id).await.unwrap();
        assert_eq!(
            client.cancel(&task.id).await.unwrap().state(),
            &TaskState::Canceled
        );
        assert_eq!(gists(watching).await[1..], ["CANCELED"]);
        assert_eq!(
            client.get_task(&task.id).await.unwrap().state(),
            &TaskState::Canceled
        );
    }
}

#[tokio::test]
async fn a_cancelled_agent_hears_of_it_and_cannot_write() {
    let (report, mut reports) = mpsc::channel(1);
    let (_server, client) = serve(async move |_: Message, task: Task| {
        task.cancel_token().cancelled().await;
        report
            .send(task.artifact("late", "late").await.is_err())
            .await
            .unwrap();
        Ok(Outcome::Completed)
    })
    .await;
    let canceled = client.cancel(&begin(&client, "go").await.id).await.unwrap();
    assert_eq!(soon(reports.recv()).await, Some(true));
    assert_eq!(client.get_task(&canceled.id).await.unwrap(), canceled);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_agent_that_keeps_its_thread_busy_can_be_cancelled() {
    let ((report, mut reports), busy) = (mpsc::channel(1), Arc::new(AtomicBool::new(false)));
    let is_busy = busy.clone();
    let (_server, client) = serve(async move |_: Message, task: Task| {
        tokio::time::sleep(Duration::from_millis(50)).await;
        busy.store(true, SeqCst);
        // Bounded, so that a failure cannot keep the runtime from ending.
        for _ in (0..30_000).take_while(|_| !task.cancel_token().is_cancelled()) {
            std::thread::sleep(Duration::from_millis(5));
        }
        report.try_send("stopped").unwrap();
        Ok(Outcome::Completed)
    })
    .await;
    let task = begin(&client, "go").await;
    until(&client, &task.id, |_| is_busy.load(SeqCst)).await;
    soon(client.cancel(&task.id)).await.unwrap();
    assert_eq!(soon(reports.recv()).await, Some("stopped"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_race_of_cancel_and_completion_has_one_winner() {
    let gate = Arc::new(Notify::new());
    let opened = gate.clone();
    let agent = async move |_: Message, _: Task| {
        opened.notified().await;
        Ok(Outcome::Completed)
    };
    let server = start(Server::new(card(), agent)).await;
    let (client, service) = (connect(&server).await, server.service());
    let mut cancels = 0;
    for round in 0..1000 {
        let id = begin(&client, "go").await.id;
        let watching = client.subscribe(&id).await.unwrap();
        let complete = async {
            for _ in 0..round % 3 {
                tokio::task::yield_now().await;
            }
            gate.notify_waiters();
        };
        let cancel = async {
            for _ in 0..round % 5 * 20 {
                tokio::task::yield_now().await;
            }
            call(&service, "CancelTask", json!({ "id": id })).await
        };
        let (answer, ()) = tokio::join!(cancel, complete);
        let end = if answer["error"]["code"] == -32002 {
            "COMPLETED"
        } else {
            "CANCELED"
        };
        assert_eq!(gists(watching).await, ["task:", end], "{answer}");
        assert!(
            client
                .get_task(&id)
                .await
                .unwrap()
                .state()
                .as_str()
                .ends_with(end)
        );
        cancels += usize::from(end == "CANCELED");
    }
    assert!((1..1000).contains(&cancels), "one side always won");
}

#[tokio::test]
async fn a_turn_that_was_replaced_cannot_write() {
    let (report, mut reports) = mpsc::channel(1);
    let answered = Arc::new(Notify::new());
    let agent = async move |message: Message, task: Task| {
        if message.text() == "answer" {
            answered.notify_one();
            return task
                .artifact("new", "new")
                .await
                .map(|()| Outcome::Completed);
        }
        let kept = task.clone();
        tokio::spawn(async move {
            answered.notified().await;
            let late = async { kept.progress("stale").await.and(kept.flush().await) };
            report.send(late.await.is_err()).await.unwrap();
        });
        if message.text() == "ask" {
            return Ok(Outcome::input_required("?"));
        }
        task.cancel_token().cancelled().await;
        Ok(Outcome::Canceled)
    };
    let server = start(Server::new(card(), agent).interruptible()).await;
    let client = connect(&server).await;
    for text in ["ask", "work"] {
        let first = begin(&client, text).await;
        let done = task_of(&client, first.answer("answer")).await;
        assert_eq!(soon(reports.recv()).await, Some(true));
        assert_eq!(
            (done.state(), &*done.text()),
            (&TaskState::Completed, "new")
        );
        assert_eq!(client.get_task(&first.id).await.unwrap(), done);
    }
}

#[tokio::test]
async fn a_working_task_refuses_messages_by_default() {
    let (_server, client) = serve(script).await;
    let held = begin(&client, "hold").await;
    assert_eq!(
        reason(client.send(held.answer("more")).await),
        Some(Reason::UnsupportedOperation)
    );
}

#[tokio::test]
async fn a_panic_or_an_error_fails_the_task_and_leaks_nothing() {
    let agent = async |message: Message, task: Task| {
        task.progress("going").await.and(task.flush().await)?;
        match &*message.text() {
            "panic" => panic!("password"),
            "internal" => Err(Error::internal("password")),
            "empty" => task
                .artifact("none", Vec::<Part>::new())
                .await
                .map(|()| Outcome::Completed),
            _ => Err(Error::new(1, "out of paper")),
        }
    };
    let server = start(Server::new(card(), agent).push(local_push())).await;
    let (client, (webhook, mut events)) = (connect(&server).await, webhook().await);
    let hidden = "Internal error";
    for (text, why) in [
        ("panic", hidden),
        ("internal", hidden),
        ("empty", hidden),
        ("shown", "out of paper"),
    ] {
        let request = SendMessageRequest::from(text)
            .return_immediately()
            .push_to(webhook.clone());
        let id = task_of(&client, request).await.id;
        assert_eq!(pushed(&mut events).await, ["task:", "WORKING", "FAILED"]);
        assert_eq!(client.get_task(&id).await.unwrap().text(), why);
        assert_eq!(
            gists(client.stream(text).await.unwrap()).await,
            ["task:", "WORKING", "FAILED"]
        );
    }
}

fn message(text: &str) -> Value {
    json!({ "message": Message::user(text) })
}

#[tokio::test(start_paused = true)]
async fn a_silent_agent_is_left_alone() {
    let agent = async |_: Message, _: Task| {
        tokio::time::sleep(Duration::from_secs(600)).await;
        Ok(Outcome::Completed)
    };
    let service = Server::new(card(), agent)
        .public_url("http://localhost")
        .into_service()
        .unwrap();
    let task = call(&service, "SendMessage", message("go")).await["result"]["task"].take();
    assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED");
    assert_eq!(
        call(&service, "GetTask", json!({ "id": task["id"] })).await["result"],
        task
    );
}

#[tokio::test(start_paused = true)]
async fn unanswered_tasks_fail_and_finished_ones_are_removed() {
    const MINUTE: Duration = Duration::from_secs(60);
    let agent = async |message: Message, task: Task| match &*message.text() {
        "in place" => task.ask("?").await.map(|_| Outcome::Completed),
        _ => Ok(Outcome::input_required("?")),
    };
    let server = Server::new(card(), agent)
        .patience(2 * MINUTE)
        .retention(2 * MINUTE);
    let service = server
        .public_url("http://localhost")
        .into_service()
        .unwrap();
    for text in ["in place", "parked"] {
        let id = call(&service, "SendMessage", message(text)).await["result"]["task"]["id"].take();
        let after = async |wait| {
            tokio::time::sleep(wait).await;
            call(&service, "GetTask", json!({ "id": id })).await
        };
        assert_eq!(
            after(MINUTE).await["result"]["status"]["state"],
            "TASK_STATE_INPUT_REQUIRED"
        );
        let status = after(2 * MINUTE).await["result"]["status"].take();
        assert_eq!(status["state"], "TASK_STATE_FAILED");
        assert_eq!(
            status["message"]["parts"][0]["text"],
            "the caller did not answer in time"
        );
        assert_eq!(after(2 * MINUTE).await["error"]["code"], -32001);
    }
}

#[tokio::test]
async fn a_full_store_drops_old_tasks_and_refuses_rather_than_lose_live_ones() {
    let store = Store::new(Memory::new().max_records(100));
    let server = start(server().store(store).push(local_push())).await;
    let (client, (webhook, mut events)) = (connect(&server).await, webhook().await);
    let total = async || {
        client
            .list_tasks(ListTasksRequest::new())
            .await
            .unwrap()
            .total_size
    };
    let oldest = task_of(
        &client,
        SendMessageRequest::from("first").push_to(webhook.id("hook")),
    )
    .await
    .id;
    pushed(&mut events).await;
    for _ in 0..1000 {
        task_of(&client, "more").await;
    }
    assert_eq!(total().await, 100);
    assert_eq!(
        reason(client.get_task(&oldest).await),
        Some(Reason::TaskNotFound)
    );
    assert_eq!(
        reason(client.get_webhook(&oldest, "hook").await),
        Some(Reason::TaskNotFound)
    );

    let (clients, mut parked) = (
        on_all(tieline_a2a::Client::builder(), &server).await,
        Vec::new(),
    );
    for client in clients.iter().cycle().take(1000) {
        match client.send("ask").await {
            Ok(answer) => parked.extend(answer.into_task()),
            Err(error) => assert!(error.is_retryable(), "{client:?}: {error}"),
        }
    }
    assert_eq!((parked.len(), total().await), (100, 100));
    for task in parked {
        assert_eq!(
            task_of(&client, task.answer("yes")).await.state(),
            &TaskState::Completed
        );
    }
}

#[tokio::test]
async fn output_that_the_store_has_no_room_for_fails_its_task() {
    let agent = async |_: Message, task: Task| loop {
        task.artifact("large", "x".repeat(100_000)).await?;
    };
    let store = Store::new(Memory::new().max_bytes(1 << 20));
    let server = start(Server::new(card(), agent).store(store)).await;
    let task = task_of(&connect(&server).await, "go").await;
    assert_eq!(task.state(), &TaskState::Failed);
    assert!(task.status.message.unwrap().text().contains("no room"));
}

#[tokio::test]
async fn turns_are_limited() {
    let server = start(server().max_turns(1)).await;
    let client = connect(&server).await;
    begin(&client, "hold").await;
    let error = client.send("more").await.unwrap_err();
    assert!(
        error.is_retryable() && error.message().contains("1 running turns"),
        "{error}"
    );
}

#[tokio::test]
async fn a_subscriber_that_does_not_read_delays_nobody_and_misses_nothing() {
    let agent = async |_: Message, task: Task| {
        task.ask("ready?").await?;
        let mut output = task.stream("output");
        for index in 0..5000 {
            output.push(format!("{index:2000}")).await?;
        }
        Ok(Outcome::Completed)
    };
    let (_server, client) = serve(agent).await;
    let task = task_of(&client, "go").await;
    let stalled = client.subscribe(&task.id).await.unwrap();
    assert_eq!(
        task_of(&client, task.answer("yes")).await.artifacts[0]
            .parts
            .len(),
        5000
    );
    let numbers = gists(stalled)
        .await
        .into_iter()
        .filter_map(|text| text.trim().parse::<u32>().ok());
    assert!(numbers.eq(0..5000));
}

#[tokio::test]
async fn an_agent_sees_its_conversation_and_sets_metadata() {
    let (_server, client) = serve(async |message: Message, task: Task| {
        let earlier: Vec<_> = task
            .conversation(2)
            .await?
            .iter()
            .map(|it| it.history[0].text())
            .collect();
        task.set_metadata(Object::from_iter([("earlier".to_owned(), json!(earlier))]))
            .await?;
        task.artifact("echo", message.text())
            .await
            .map(|()| Outcome::Completed)
    })
    .await;
    for text in ["a", "b", "c"] {
        task_of(&client, Message::user(text).context_id("talk")).await;
    }
    let task = task_of(&client, Message::user("d").context_id("talk")).await;
    assert_eq!(
        task.metadata.as_ref().unwrap()["earlier"],
        json!(["b", "c"])
    );
    let listed = client
        .list_tasks(ListTasksRequest::new().page_size(1))
        .await
        .unwrap();
    assert_eq!(listed.tasks[0].metadata, task.metadata);
}
