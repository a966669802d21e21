//! Two processes on one store: any takes any request, and outlives the other.

use tieline_a2a::types::{ListTasksRequest, SendMessageRequest};
use tieline_a2a::{Client, Result, TaskState};
use tokio::process::Command;

use crate::support::{ANY_PORT, Fixture, Inbox, chunks, task_of};

const LEASE_MS: u32 = 5000;

pub(crate) async fn check(store: &str) -> Result<()> {
    let start = async || {
        let fixture = Fixture::start(ANY_PORT, store, LEASE_MS).await?;
        Client::connect(&fixture.url)
            .await
            .map(|client| (fixture, client))
    };
    let ((mut first, a), (mut second, b)) = tokio::try_join!(start(), start())?;
    let at_once = |text: &str| SendMessageRequest::from(text).return_immediately();

    let asked = task_of(&a, "ask").await?;
    task_of(&b, asked.answer("ask")).await?;
    assert_eq!(task_of(&a, asked.answer("yes")).await?.history.len(), 5);
    assert_eq!(
        b.list_tasks(ListTasksRequest::new()).await?.tasks[0].id,
        asked.id
    );

    let streaming = task_of(&a, at_once("chunks 50 5")).await?;
    assert_eq!(
        b.follow(&streaming.id).await?.finish().await?.text(),
        chunks(50)
    );
    let held = a.start("sleep 600000").await?;
    b.cancel(&held.task().expect("a task").id).await?;
    assert_eq!(
        held.finish().await?.into_task().expect("a task").state(),
        &TaskState::Canceled
    );
    println!("ok: follow-ups, streams, cancels and listings cross replicas");

    let inbox = Inbox::open().await?;
    let parked = task_of(
        &a,
        SendMessageRequest::from("ask").push_to(inbox.webhook.clone()),
    )
    .await?;
    let doomed = task_of(&a, at_once("sleep 600000").push_to(inbox.webhook.clone())).await?;
    let healthy = task_of(&b, at_once("sleep 600000")).await?;
    first.child.kill().await?;
    assert_eq!(task_of(&b, parked.answer("yes")).await?.text(), "yes");
    inbox.hears(&doomed.id, &TaskState::Failed).await;
    inbox.hears(&parked.id, &TaskState::Completed).await;
    assert_eq!(b.cancel(&healthy.id).await?.state(), &TaskState::Canceled);
    println!("ok: a dead replica's task fails, and its webhooks are still told");

    let (_third, c) = start().await?;
    let draining = task_of(&b, at_once("chunks 20 25").push_to(inbox.webhook.clone())).await?;
    Command::new("kill")
        .args(["-TERM", &second.pid()])
        .status()
        .await?;
    assert!(second.child.wait().await?.success());
    assert_eq!(c.get_task(&draining.id).await?.text(), chunks(20));
    inbox.hears(&draining.id, &TaskState::Completed).await;
    println!("ok: a replica that is told to stop finishes its work");
    Ok(())
}
