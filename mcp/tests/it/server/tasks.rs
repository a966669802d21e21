use std::time::Duration;

use serde_json::{Value, json};
use tieline_mcp::{Result, Rounds, TaskPolicy, ToolDef, ToolError};

use super::web::Web;
use super::wire::{Gate, LEGACY, MODERN, Wire, accept, fired, server, text, with_tasks};

pub(super) async fn start(web: &Web, name: &str) -> Value {
    let task = web.result("tools/call", json!({ "name": name })).await;
    assert_eq!(task["resultType"], "task", "{task}");
    task
}

pub(super) async fn agree(web: &Web, task: &Value, key: &str) {
    let params = json!({ "taskId": task["taskId"], "inputResponses": { key: accept(json!({})) } });
    web.result("tasks/update", params).await;
}

pub(super) fn two_questions() -> ToolDef {
    let ask = async |rounds: Rounds| -> Result<String> {
        let (a, b) = tokio::try_join!(rounds.confirm("a", "A?"), rounds.confirm("b", "B?"))?;
        Ok(format!("{a} {b}"))
    };
    ToolDef::new("ask", "", ask).task(TaskPolicy::new())
}

#[tokio::test]
async fn a_task_reports_its_status_and_then_its_result() {
    let gate = Gate::default();
    let web = Web::modern(&server().mount(gate.tool().task(TaskPolicy::new())));
    let task = start(&web, "hold").await;
    fired(&gate.entered).await;
    assert_eq!(
        web.task_in(&task, "working").await["statusMessage"],
        "waiting"
    );
    gate.opened.cancel();
    assert_eq!(
        text(&web.task_in(&task, "completed").await["result"]),
        "passed"
    );
    web.result("tasks/cancel", json!({ "taskId": task["taskId"] }))
        .await;
    web.task_in(&task, "completed").await;
}

#[tokio::test]
async fn other_clients_get_a_plain_call_unless_a_task_is_required() {
    let tool = |name, policy| ToolDef::new(name, "", async || "done").task(policy);
    let server = server()
        .mount(tool("may", TaskPolicy::new()))
        .mount(tool("must", TaskPolicy::new().required()));
    for mut wire in [
        Wire::open(&server, MODERN).await,
        Wire::open_with(&server, LEGACY, with_tasks()).await,
    ] {
        assert_eq!(text(&wire.call("may", json!({})).await), "done");
        assert_eq!(
            wire.error("tools/call", json!({ "name": "must" })).await["code"],
            -32021
        );
        assert_eq!(
            wire.error("tasks/get", json!({ "taskId": "t" })).await["code"],
            -32021
        );
    }
}

#[tokio::test]
async fn a_tools_error_completes_a_task_and_a_panic_fails_it() {
    let told = ToolDef::new("told", "", async || Err::<(), _>(ToolError::new("no")));
    let boom = ToolDef::new("boom", "", async || -> () { panic!("/secret") });
    let web = Web::modern(
        &server()
            .mount(told.task(TaskPolicy::new()))
            .mount(boom.task(TaskPolicy::new())),
    );
    assert_eq!(
        web.task_in(&start(&web, "told").await, "completed").await["result"]["isError"],
        true
    );
    let failed = web.task_in(&start(&web, "boom").await, "failed").await;
    assert_eq!(
        failed["error"],
        json!({ "code": -32603, "message": "Internal error" })
    );
}

#[tokio::test]
async fn a_cancel_stops_the_work_and_frees_its_place() {
    let gate = Gate::default();
    let web = Web::modern(
        &server()
            .max_tasks(1)
            .mount(gate.tool().task(TaskPolicy::new())),
    );
    let task = start(&web, "hold").await;
    fired(&gate.entered).await;
    assert_eq!(web.call("hold").await.refusal().await.1, -31000);
    web.result("tasks/cancel", json!({ "taskId": task["taskId"] }))
        .await;
    fired(&gate.dropped).await;
    web.task_in(&task, "cancelled").await;
    start(&web, "hold").await;
}

#[tokio::test(start_paused = true)]
async fn a_task_is_stopped_and_forgotten_after_its_ttl() {
    let gate = Gate::default();
    let web = Web::modern(
        &server().mount(
            gate.tool()
                .task(TaskPolicy::new().ttl(Duration::from_millis(50))),
        ),
    );
    let task = start(&web, "hold").await;
    assert_eq!(task["ttlMs"], 50);
    gate.dropped.cancelled().await;
    assert_eq!(
        web.request("tasks/get", json!({ "taskId": task["taskId"] }))
            .await
            .refusal()
            .await
            .1,
        -32602
    );
}

#[tokio::test]
async fn answers_may_come_one_at_a_time() {
    let web = Web::modern(&server().mount(two_questions()));
    let task = start(&web, "ask").await;
    web.task_in(&task, "input_required").await;
    for key in ["a", "a", "unasked"] {
        agree(&web, &task, key).await;
        let open = web.task_in(&task, "input_required").await["inputRequests"].take();
        assert_eq!(open.as_object().unwrap().keys().collect::<Vec<_>>(), ["b"]);
    }
    agree(&web, &task, "b").await;
    assert_eq!(
        text(&web.task_in(&task, "completed").await["result"]),
        "true true"
    );
}

#[tokio::test]
async fn a_deferred_task_keeps_the_answers_of_its_rounds() {
    let ask = async |rounds: Rounds| -> Result<String> {
        let sure = rounds.confirm("sure", "Sure?").await?;
        rounds.become_task().await;
        Ok(sure.to_string())
    };
    let web = Web::modern(
        &server().mount(ToolDef::new("ask", "", ask).task(TaskPolicy::new().deferred())),
    );
    let state = web.result("tools/call", json!({ "name": "ask" })).await["requestState"].take();
    let next = json!({ "name": "ask", "requestState": state, "inputResponses": { "sure": accept(json!({})) } });
    let task = web.result("tools/call", next).await;
    assert_eq!(
        text(&web.task_in(&task, "completed").await["result"]),
        "true"
    );
}

#[tokio::test]
async fn a_listener_hears_a_task_end() {
    let gate = Gate::default();
    let web = Web::modern(&server().mount(gate.tool().task(TaskPolicy::new())));
    let id = start(&web, "hold").await["taskId"].take();
    fired(&gate.entered).await;
    let mut stream = web
        .request(
            "subscriptions/listen",
            json!({ "notifications": { "taskIds": [id, "absent"] } }),
        )
        .await;
    assert_eq!(
        stream.event().await["params"]["notifications"]["taskIds"],
        json!([id])
    );
    assert_eq!(stream.event().await["params"]["status"], "working");
    gate.opened.cancel();
    assert_eq!(text(&stream.event().await["params"]["result"]), "passed");
}
