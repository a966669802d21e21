use serde_json::{Value, json};
use tieline_jsonrpc::ErrorKind;
use tieline_mcp::Client;
use tieline_mcp::client::Started;
use tokio::join;

use super::changes::acknowledge;
use super::questions::{ada, form};
use super::script::{MODERN, open, text};

fn task(status: &str, more: Value) -> Value {
    let mut task = json!({ "taskId": "t1", "status": status, "createdAt": "", "lastUpdatedAt": "", "ttlMs": null });
    task.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    task
}

fn created() -> Value {
    task(
        "working",
        json!({ "resultType": "task", "pollIntervalMs": 3_000_000 }),
    )
}

#[tokio::test(start_paused = true)]
async fn a_call_that_becomes_a_task_is_awaited_like_any_other() {
    let (client, mut server) = open(ada(), MODERN).await;
    let (result, ()) = join!(client.call_tool("slow", ()), async {
        let sent = server.answer("tools/call", created()).await;
        let declared = &sent["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"];
        assert!(declared["io.modelcontextprotocol/tasks"].is_object());
        server
            .refuse("subscriptions/listen", -32601, Value::Null)
            .await;
        let asking = json!({ "inputRequests": { "who": { "method": "elicitation/create", "params": form() } } });
        server
            .answer("tasks/get", task("input_required", asking.clone()))
            .await;
        let update = server.answer("tasks/update", json!({})).await;
        assert_eq!(update["inputResponses"]["who"]["content"]["name"], "Ada");
        // A question that is still shown is not asked twice, and a busy server is asked again.
        server
            .answer("tasks/get", task("input_required", asking))
            .await;
        server.refuse("tasks/get", -31000, Value::Null).await;
        server
            .answer(
                "tasks/get",
                task("completed", json!({ "result": text("done") })),
            )
            .await;
    });
    assert_eq!(result.unwrap().text(), "done");
}

#[tokio::test]
async fn a_pushed_change_ends_the_wait_and_a_failure_is_the_peers_error() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let (result, ()) = join!(client.call_tool("slow", ()), async {
        server.answer("tools/call", created()).await;
        acknowledge(&mut server).await;
        server
            .answer(
                "tasks/get",
                task("working", json!({ "pollIntervalMs": 3_000_000 })),
            )
            .await;
        let failed = task(
            "failed",
            json!({ "error": { "code": 42, "message": "broke" } }),
        );
        server.notify("notifications/tasks", failed.clone()).await;
        server.answer("tasks/get", failed).await;
    });
    let error = result.unwrap_err();
    assert_eq!(
        (error.kind(), error.code(), error.message()),
        (ErrorKind::Peer, 42, "broke")
    );
}

#[tokio::test]
async fn dropping_the_call_cancels_its_task() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let mut call = client.call_tool("slow", ());
    assert!(
        join!(call.next(), server.answer("tools/call", created()))
            .0
            .is_some()
    );
    drop(call);
    while server.read().await["method"] != "tasks/cancel" {}
}

#[tokio::test]
async fn a_started_task_can_be_picked_up_by_another_client() {
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let started = join!(
        client.start_tool("slow", ()),
        server.answer("tools/call", created())
    )
    .0;
    let Ok(Started::Task(handle)) = started else {
        panic!("{started:?}")
    };

    let (other, mut server) = open(Client::builder(), MODERN).await;
    let done = task("completed", json!({ "result": text("done") }));
    let (result, sent) = join!(
        other.task(handle.id()).result(),
        server.answer("tasks/get", done)
    );
    assert_eq!(
        (result.unwrap().text(), &sent["taskId"]),
        ("done".into(), &json!("t1"))
    );
}

#[cfg(feature = "http-server")]
#[tokio::test]
async fn tasks_work_with_our_server_on_http() {
    use tieline_mcp::server::TaskPolicy;
    use tieline_mcp::types::{ElicitResult, Object, TaskStatus};
    use tieline_mcp::{Rounds, Server, ToolDef};

    let ask = async |rounds: Rounds| rounds.confirm("go", "Go on?").await;
    let server =
        Server::new("s", "1").mount(ToolDef::new("ask", "Asks", ask).task(TaskPolicy::new()));
    let listener = tieline_http::Listener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr());
    tokio::spawn(server.serve_on(listener));
    let builder = Client::builder().on_form(async |_| Ok(ElicitResult::accept(Object::new())));
    let start = async || match builder
        .connect(&url)
        .await
        .unwrap()
        .start_tool("ask", ())
        .await
    {
        Ok(Started::Task(task)) => task.id().to_owned(),
        other => panic!("{other:?}"),
    };

    let client = builder.connect(&url).await.unwrap();
    assert!(client.call::<bool>("ask", ()).await.unwrap());
    assert_eq!(
        client.task(start().await).result().await.unwrap().text(),
        "true"
    );
    let task = client.task(start().await);
    task.cancel().await.unwrap();
    assert_eq!(
        task.result().await.unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    assert_eq!(task.get().await.unwrap().status, TaskStatus::Cancelled);
}
