//! The operations on tasks behave alike on every binding and version.

use futures_util::TryStreamExt;
use serde_json::json;
use tieline_a2a::types::{GetTaskRequest, ListTasksRequest, Role, SendMessageResponse};
use tieline_a2a::{Client, Message, Outcome, Part, Reason, Task, TaskState};

use crate::support::*;

#[tokio::test]
async fn every_kind_of_part_comes_back_as_it_was_sent() {
    let server = start(server()).await;
    let parts = vec![
        Part::text("größe \"✓\"\n"),
        Part::text(""),
        Part::raw([0, 255, 254], "image/png").filename("a.png"),
        Part::url("https://example.com/a").media_type("text/html"),
        Part::data(json!({ "n": 42, "x": [1.5, null, true] })),
        Part::data(json!(null)),
    ];
    for client in on_all(Client::builder(), &server).await {
        let task = task_of(&client, parts.clone()).await;
        assert_eq!(task.state(), &TaskState::Completed, "{client:?}");
        assert_eq!(task.artifacts[0].parts, parts, "{client:?}");
        assert_eq!(client.get_task(&task.id).await.unwrap(), task, "{client:?}");
    }
}

#[tokio::test]
async fn a_stream_is_a_task_and_its_updates_or_one_message() {
    let server = start(server()).await;
    for client in on_all(Client::builder(), &server).await {
        assert_eq!(
            gists(client.stream("count").await.unwrap()).await,
            ["task:", "1", "2", "COMPLETED"]
        );
        assert_eq!(
            gists(client.stream("ask").await.unwrap()).await,
            ["task:", "INPUT_REQUIRED"]
        );
        assert_eq!(
            gists(client.stream("reply").await.unwrap()).await,
            ["message:at once"]
        );
        assert_eq!(client.run("count").await.unwrap().text(), "12");
        assert!(matches!(
            client.run("reply").await.unwrap(),
            SendMessageResponse::Message(_)
        ));
        assert!(matches!(
            client.send("reply").await.unwrap(),
            SendMessageResponse::Message(_)
        ));
    }
}

#[tokio::test]
async fn a_question_is_answered_in_the_same_task() {
    let server = start(server()).await;
    for client in on_all(Client::builder(), &server).await {
        let asked = task_of(&client, Message::user("ask").context_id("ours")).await;
        assert_eq!(
            (asked.state(), &*asked.text()),
            (&TaskState::InputRequired, "Which one?")
        );
        let elsewhere = client
            .send(asked.answer("x").context_id("other"))
            .await
            .unwrap_err();
        assert_eq!(elsewhere.code(), -32602);

        let watching = client.subscribe(&asked.id).await.unwrap();
        let done = client
            .run(asked.answer("the first"))
            .await
            .unwrap()
            .into_task()
            .unwrap();
        assert_eq!(
            (&done.id, &*done.context_id, &*done.text()),
            (&asked.id, "ours", "the first")
        );
        assert_eq!(
            gists(watching).await,
            ["task:Which one?", "WORKING", "the first", "COMPLETED"]
        );

        let roles: Vec<_> = done
            .history
            .iter()
            .map(|message| message.role.clone())
            .collect();
        assert_eq!(roles, [Role::User, Role::Agent, Role::User]);
        let newest = client
            .get_task(GetTaskRequest::new(&done.id).history_length(1))
            .await
            .unwrap();
        assert_eq!(newest.history, done.history[2..]);
        assert_eq!(
            reason(client.send(done.answer("more")).await),
            Some(Reason::UnsupportedOperation)
        );
    }
}

#[tokio::test]
async fn an_agent_can_wait_for_its_answer_in_place() {
    let (_server, client) = serve(async |_: Message, task: Task| {
        let (first, second) = (task.ask("a?").await?, task.ask("b?").await?);
        Ok(Outcome::completed_with(first.text() + &second.text()))
    })
    .await;
    let task = task_of(&client, "go").await;
    assert_eq!(task_of(&client, task.answer("1")).await.text(), "b?");
    assert_eq!(task_of(&client, task.answer("2")).await.text(), "12");
}

#[tokio::test]
async fn missing_and_finished_tasks_are_refused_by_reason() {
    let server = start(server()).await;
    for client in on_all(Client::builder(), &server).await {
        for id in ["nope", "a/b c?#%:x"] {
            assert_eq!(
                reason(client.get_task(id).await),
                Some(Reason::TaskNotFound)
            );
            assert_eq!(reason(client.cancel(id).await), Some(Reason::TaskNotFound));
            assert_eq!(
                reason(client.subscribe(id).await),
                Some(Reason::TaskNotFound)
            );
            assert_eq!(
                reason(client.stream(Message::user("x").task_id(id)).await),
                Some(Reason::TaskNotFound)
            );
        }
        let held = begin(&client, "hold").await;
        assert_eq!(
            client.cancel(&held.id).await.unwrap().state(),
            &TaskState::Canceled
        );
        assert_eq!(
            reason(client.cancel(&held.id).await),
            Some(Reason::TaskNotCancelable)
        );
        assert_eq!(
            reason(client.subscribe(&held.id).await),
            Some(Reason::UnsupportedOperation)
        );
    }
}

#[tokio::test]
async fn listings_filter_and_page() {
    let server = start(server()).await;
    let clients = on_bindings(Client::builder(), &server).await;
    let mut ids = Vec::new();
    for text in ["a", "ask", "b", "c", "d"] {
        ids.insert(
            0,
            task_of(&clients[0], Message::user(text).context_id("x y"))
                .await
                .id,
        );
    }
    let last = task_of(&clients[0], "apart").await;
    for client in clients {
        let ours = ListTasksRequest::new().context_id("x y");
        let page = client.list_tasks(ours.clone().page_size(2)).await.unwrap();
        assert_eq!(
            (page.tasks.len(), page.page_size, page.total_size),
            (2, 2, 5)
        );
        assert!(page.tasks[0].artifacts.is_empty());

        let all = client.tasks(ours.clone().page_size(2).include_artifacts(true));
        let all: Vec<_> = all.try_collect().await.unwrap();
        assert_eq!(
            all.iter().map(|task| &task.id).collect::<Vec<_>>(),
            Vec::from_iter(&ids)
        );
        assert_eq!(all[0].text(), "d");

        let waiting = client
            .list_tasks(ours.status(TaskState::InputRequired))
            .await
            .unwrap();
        assert_eq!((waiting.total_size, &waiting.tasks[0].id), (1, &ids[3]));
        let since = ListTasksRequest::new().status_timestamp_after(last.status.timestamp.unwrap());
        assert_eq!(client.list_tasks(since).await.unwrap().tasks[0].id, last.id);
    }
}
