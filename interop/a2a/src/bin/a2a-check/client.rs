//! Our client against an agent that follows the fixture's script.

use futures_util::TryStreamExt;
use serde_json::json;
use tieline_a2a::signing::CardVerifier;
use tieline_a2a::types::{ListTasksRequest, SendMessageRequest, new_id};
use tieline_a2a::{Client, Message, Part, Reason, Result, TaskState};

use crate::support::{Inbox, chunks, soon, task_of};

pub(crate) async fn check(url: &str, verifier: Option<CardVerifier>) -> Result<()> {
    let settings = verifier
        .into_iter()
        .fold(Client::builder(), |settings, it| settings.verifier(it));
    let card = settings.clone().connect(url).await?.card().clone();
    for interface in &card.supported_interfaces {
        let binding = interface.binding().expect("a standard binding");
        let version = &interface.protocol_version;
        let client = settings
            .clone()
            .binding(binding)
            .version(version)
            .connect(url)
            .await?;
        soon(tasks(&client)).await?;
        soon(webhooks(&client)).await?;
        if version == "1.0" {
            listings(&client).await?;
            assert_eq!(client.extended_card().await?.name, card.name);
        }
        println!(
            "ok: our client with {:?} on {} {version}",
            card.name,
            binding.as_str()
        );
    }
    Ok(())
}

async fn tasks(client: &Client) -> Result<()> {
    let parts = vec![
        Part::text("größe"),
        Part::raw([0, 255], "image/png"),
        Part::data(json!({ "n": [1.5, null] })),
    ];
    let echo = task_of(client, parts.clone()).await?;
    assert_eq!(
        (echo.state(), &echo.artifacts[0].parts),
        (&TaskState::Completed, &parts)
    );
    assert_eq!(client.get_task(&echo.id).await?.artifacts, echo.artifacts);
    assert_eq!(
        client.follow(&echo.id).await?.finish().await?.text(),
        "größe"
    );
    assert_eq!(client.run("chunks 5").await?.text(), chunks(5));
    assert_eq!(client.run("reply").await?.text(), "a direct answer");

    let asked = client.run("ask").await?.into_task().expect("a task");
    assert_eq!(asked.state(), &TaskState::InputRequired);
    assert_eq!(client.run(asked.answer("yes")).await?.text(), "yes");

    let missing = client.get_task("nope").await.expect_err("no such task");
    assert_eq!(
        Reason::of(&missing),
        Some(Reason::TaskNotFound),
        "{missing:?}"
    );
    Ok(())
}

async fn webhooks(client: &Client) -> Result<()> {
    let (inbox, held) = (
        Inbox::open().await?,
        SendMessageRequest::from("sleep 600000").return_immediately(),
    );
    let id = task_of(client, held).await?.id;
    for name in ["kept", "dropped"] {
        client
            .create_webhook(&id, inbox.webhook.clone().id(name))
            .await?;
    }
    client.delete_webhook(&id, "dropped").await?;
    let kept = client.get_webhook(&id, "kept").await?;
    assert_eq!(kept.url, inbox.webhook.url);
    assert_eq!(client.list_webhooks(&id).await?.configs, [kept]);

    assert_eq!(client.cancel(&id).await?.state(), &TaskState::Canceled);
    let ended = client.follow(&id).await?.finish().await?;
    assert_eq!(
        ended.task().map(|task| task.state()),
        Some(&TaskState::Canceled)
    );

    let pushed = task_of(
        client,
        SendMessageRequest::from("hello").push_to(inbox.webhook.clone()),
    )
    .await?;
    inbox.hears(&pushed.id, &TaskState::Completed).await;
    Ok(())
}

async fn listings(client: &Client) -> Result<()> {
    let context = new_id();
    for text in ["a", "b", "c"] {
        client
            .send(Message::user(text).context_id(&context))
            .await?;
    }
    let request = ListTasksRequest::new()
        .context_id(context)
        .page_size(2)
        .include_artifacts(true);
    let texts: Vec<_> = client
        .tasks(request.status(TaskState::Completed))
        .map_ok(|task| task.text())
        .try_collect()
        .await?;
    assert_eq!(texts, ["c", "b", "a"]);
    Ok(())
}
