//! Servers that share nothing but a database file.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tieline_mcp::server::Change;
use tieline_mcp::{Caller, Result, Rounds, Server, Store, TaskPolicy, ToolDef};
use tieline_store::{Key, Write};

use super::auth::{auth, signed_in};
use super::http::shake_hands_on_a_pair;
use super::rounds::{ada, hotel};
use super::tasks::{agree, start, two_questions};
use super::web::Web;
use super::wire::{Gate, LEGACY, fired, server, text};

struct Database(TempDir);

impl Database {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    async fn store(&self) -> Store {
        let url = format!("sqlite:{}", self.0.path().join("db").display());
        Store::builder()
            .lease_term(Duration::from_secs(2))
            .open(&url)
            .await
            .unwrap()
    }

    async fn replica(&self, server: Server) -> Server {
        server.store(self.store().await)
    }

    /// Runs `work` on a replica that then dies, with its runtime.
    async fn until_death<T: Send + 'static>(
        self: &Arc<Self>,
        server: Server,
        work: impl AsyncFnOnce(Server) -> T + Send + 'static,
    ) -> T {
        let database = self.clone();
        let life = move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            runtime.block_on(async { work(database.replica(server).await).await })
        };
        tokio::task::spawn_blocking(life).await.unwrap()
    }
}

#[tokio::test]
async fn each_round_may_go_to_another_replica() {
    let database = Database::new();
    let mut params = json!({ "name": "book" });
    for key in ["guest", "pay"] {
        let asked = Web::modern(&database.replica(hotel().0).await)
            .result("tools/call", params.clone())
            .await;
        params["requestState"] = asked["requestState"].clone();
        params["inputResponses"] = json!({ key: ada() });
    }
    let result = Web::modern(&database.replica(hotel().0).await)
        .result("tools/call", params)
        .await;
    assert_eq!(text(&result), "Ada 36 secret-room-0 true");
}

#[tokio::test]
async fn a_change_reaches_the_listeners_of_every_replica() {
    let database = Database::new();
    let (a, b) = (
        database.replica(server()).await,
        database.replica(server()).await,
    );
    let (live, _) = (a.live(), b.live());
    let (at_a, at_b) = (Web::new(&a), Web::new(&b));
    let session = at_a.session(LEGACY).await;
    let mut legacy = session.at(&at_b).get().await;
    session
        .result("resources/subscribe", json!({ "uri": "a://x" }))
        .await;
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let mut modern = Web::modern(&b)
        .request("subscriptions/listen", filter)
        .await;
    modern.event().await;

    live.resource_updated("a://x");
    assert_eq!(legacy.event().await["params"]["uri"], "a://x");
    live.announce(Change::Tools);
    assert_eq!(
        modern.event().await["method"],
        "notifications/tools/list_changed"
    );

    let mut moved = session.with("last-event-id", &legacy.last_id).get().await;
    assert_eq!(
        moved.event().await["method"],
        "notifications/tools/list_changed"
    );
}

#[tokio::test]
async fn a_session_survives_a_restart_and_its_questions_are_answered_anywhere() {
    let database = Arc::new(Database::new());
    let session = database
        .until_death(hotel().0, async |first| {
            Web::new(&first).session(LEGACY).await
        })
        .await;
    let a = session.at(&Web::new(&database.replica(hotel().0).await));
    let b = session.at(&Web::new(&database.replica(hotel().0).await));

    let mut stream = a.call("book").await;
    b.answer(&stream.event().await, ada()).await;
    let mut moved = b.with("last-event-id", &stream.last_id).get().await;
    drop(stream);
    a.answer(&moved.event().await, ada()).await;
    assert_eq!(
        text(&moved.event().await["result"]),
        "Ada 36 secret-room-0 true"
    );

    b.delete().await;
    assert_eq!(a.request("ping", json!({})).await.status, 404);
}

#[tokio::test]
async fn a_legacy_cancel_finds_its_request() {
    let (database, gate) = (Database::new(), Gate::default());
    let a = Web::new(&database.replica(server().mount(gate.tool())).await)
        .session(LEGACY)
        .await;
    let _stream = a.call_loudly("hold").await;
    a.at(&Web::new(&database.replica(server()).await))
        .cancel()
        .await;
    fired(&gate.dropped).await;
}

#[tokio::test]
async fn the_stream_of_a_dead_replica_ends_in_an_error() {
    let database = Arc::new(Database::new());
    let begin = async |first: Server| {
        let session = Web::new(&first).session(LEGACY).await;
        let mut stream = session.call_loudly("hold").await;
        stream.event().await;
        session.with("last-event-id", &stream.last_id)
    };
    let session = database
        .until_death(server().mount(Gate::default().tool()), begin)
        .await;
    let second = session.at(&Web::new(&database.replica(server()).await));
    let reply = second.get().await.event().await;
    assert_eq!(
        (&reply["id"], &reply["error"]["code"]),
        (&json!(1), &json!(-32603))
    );
}

#[tokio::test]
async fn the_pair_is_posted_to_through_any_replica() {
    let database = Database::new();
    let (a, b) = (
        database.replica(server().http_sse()).await,
        database.replica(server().http_sse()).await,
    );
    shake_hands_on_a_pair(&Web::new(&a), &Web::new(&b)).await;
}

#[tokio::test]
async fn a_task_is_cancelled_through_another_replica() {
    let (database, gate) = (Database::new(), Gate::default());
    let tasks = || server().mount(gate.tool().task(TaskPolicy::new()));
    let (a, b) = (
        Web::modern(&database.replica(tasks()).await),
        Web::modern(&database.replica(tasks()).await),
    );
    let task = start(&a, "hold").await;
    fired(&gate.entered).await;
    b.result("tasks/cancel", json!({ "taskId": task["taskId"] }))
        .await;
    fired(&gate.dropped).await;
    a.task_in(&task, "cancelled").await;
}

#[tokio::test]
async fn a_dead_replicas_tasks_fail_or_rerun_or_go_on_waiting() {
    let (database, steps) = (Arc::new(Database::new()), Arc::new(AtomicU32::new(0)));
    let tasks = |gate: &Gate| {
        let (held, steps) = (gate.clone(), steps.clone());
        let safe = async move |caller: Caller, rounds: Rounds| -> Result<String> {
            rounds
                .once("step", async { Ok(steps.fetch_add(1, SeqCst)) })
                .await?;
            Ok(format!("{} {}", caller.subject(), held.pass().await))
        };
        (server().auth(auth()).mount(two_questions()))
            .mount(Gate::default().tool().task(TaskPolicy::new()))
            .mount(ToolDef::new("safe", "", safe).task(TaskPolicy::new().reruns(1)))
    };
    let (closed, open) = (Gate::default(), Gate::default());
    open.opened.cancel();
    let first = tasks(&closed);
    let begin = async move |first: Server| -> [Value; 3] {
        let web = signed_in(&Web::modern(&first), "ada");
        let tasks = [
            start(&web, "hold").await,
            start(&web, "safe").await,
            start(&web, "ask").await,
        ];
        fired(&closed.entered).await;
        web.task_in(&tasks[2], "input_required").await;
        tasks
    };
    let [unsafe_task, safe, waiting] = database.until_death(first, begin).await;

    let web = signed_in(&Web::modern(&database.replica(tasks(&open)).await), "ada");
    assert_eq!(
        web.task_in(&unsafe_task, "failed").await["error"]["code"],
        -32603
    );
    assert_eq!(
        text(&web.task_in(&safe, "completed").await["result"]),
        "ada passed"
    );
    assert_eq!(steps.load(SeqCst), 1);
    agree(&web, &waiting, "a").await;
    agree(&web, &waiting, "b").await;
    web.task_in(&waiting, "completed").await;
}

/// Later releases must read these records as they stand.
#[tokio::test]
async fn records_of_format_1_are_read() {
    let database = Database::new();
    let store = database.store().await;
    let records: Vec<Value> = serde_json::from_str(include_str!("format-1.json")).unwrap();
    for record in &records {
        let key = Key::new(
            record["kind"].as_str().unwrap(),
            "",
            record["id"].as_str().unwrap(),
        );
        store
            .write(Write::create(key).value(record["value"].to_string()))
            .await
            .unwrap();
    }
    let server = hotel().0.mount(two_questions()).store(store);

    let session = Web::new(&server).with("mcp-session-id", records[0]["id"].as_str().unwrap());
    assert_eq!(
        session.call("book").await.event().await["method"],
        "elicitation/create"
    );
    let (web, task) = (Web::modern(&server), &records[1]["value"]["task"]);
    agree(&web, task, "b").await;
    assert_eq!(
        text(&web.task_in(task, "completed").await["result"]),
        "false true"
    );
}
