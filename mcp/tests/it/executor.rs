//! Server and client with no tokio runtime.

use std::thread;
use std::time::Duration;

use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::{BoxFuture, FutureExt, pending};
use tieline_mcp::client::{Change, Event};
use tieline_mcp::types::{ElicitResult, Object, SubscriptionFilter};
use tieline_mcp::{
    Client, Context, ErrorKind, Executor, Result, Revision, Runtime, Server, TaskPolicy, ToolDef,
};

struct ThreadEach;

impl Executor for ThreadEach {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        thread::spawn(move || block_on(task));
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let (alarm, ringing) = oneshot::channel();
        thread::spawn(move || {
            thread::sleep(duration);
            alarm.send(())
        });
        ringing.map(drop).boxed()
    }
}

async fn buy(context: Context) -> Result<bool> {
    context.progress(1.0, None).await?;
    context.rounds().confirm("sure", "Sure?").await
}

#[test]
fn calls_questions_tasks_changes_and_timeouts_need_no_tokio() -> Result<()> {
    for revision in [Revision::LATEST, Revision::LATEST_LEGACY] {
        let runtime = Runtime::new(ThreadEach);
        let server = Server::new("shop", "1")
            .runtime(runtime.clone())
            .tool("buy", "", buy)
            .tool("hang", "", pending::<()>)
            .mount(ToolDef::new("order", "", buy).task(TaskPolicy::new()));
        let live = server.live();
        let builder = Client::builder()
            .runtime(runtime)
            .revision(revision)
            .on_form(async |_| Ok(ElicitResult::accept(Object::new())));
        block_on(async {
            let client = builder.over(server.in_process()?).await?;
            assert_eq!(client.list_tools().await?.len(), 3);
            let mut call = client.call::<bool>("buy", ());
            assert!(matches!(call.next().await, Some(Event::Progress(_))));
            assert!(call.await? && client.call("order", ()).await?);

            let hung = client
                .call_tool("hang", ())
                .timeout(Duration::from_millis(10));
            assert_eq!(hung.await.unwrap_err().kind(), ErrorKind::Timeout);

            let filter = SubscriptionFilter::new().tools_list_changed(true);
            let mut changes = client.listen(filter).await?;
            live.remove_tool("hang");
            assert_eq!(changes.next().await, Some(Change::Tools));
            client.close().await;
            Result::<()>::Ok(())
        })?;
    }
    Ok(())
}
