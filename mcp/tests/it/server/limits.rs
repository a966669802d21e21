//! Each limit of the server at its default, just below and just above.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tieline_mcp::server::Typed;
use tieline_mcp::types::Object;
use tieline_mcp::{Context, PromptDef, Result, Rounds, SkillDef, TaskPolicy, ToolDef};
use tokio::time::sleep;

use super::tasks::start;
use super::web::Web;
use super::wire::{Gate, LEGACY, MODERN, Wire, accept, hello, server};

const MIB: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_tools_name_has_128_characters() {
    let add = |length| {
        server()
            .live()
            .add(ToolDef::new("t".repeat(length), "", async || ""))
    };
    assert!(add(128).is_ok() && add(129).is_err());
}

#[tokio::test]
async fn a_page_has_1000_entries() {
    for count in [1000, 1001] {
        let server = (0..count).fold(server(), |it, n| it.tool(format!("t{n}"), "", async || ""));
        let page = Wire::open(&server, MODERN)
            .await
            .result("tools/list", json!({}))
            .await;
        assert_eq!(page["tools"].as_array().unwrap().len(), 1000);
        assert_eq!(page["nextCursor"].is_string(), count > 1000);
    }
}

#[tokio::test]
async fn a_template_matches_uris_of_16_kib() {
    let server = server().template("a:{id}", "", async |_: Object| "found");
    let mut wire = Wire::open(&server, MODERN).await;
    for length in [16_384, 16_385] {
        let params = json!({ "uri": format!("a:{}", "x".repeat(length - 2)) });
        let reply = wire.request("resources/read", params).await;
        assert_eq!(reply["result"].is_object(), length == 16_384);
    }
}

#[tokio::test]
async fn a_completion_has_100_values() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Count {
        n: String,
    }

    let prompt = PromptDef::new("p", "", async |Count { n }| n)
        .complete("n", async |typed: Typed| {
            vec![String::new(); typed.value.parse().unwrap()]
        });
    let mut wire = Wire::open(&server().mount(prompt), MODERN).await;
    for n in ["100", "101"] {
        let params = json!({ "ref": { "type": "ref/prompt", "name": "p" }, "argument": { "name": "n", "value": n } });
        let completion = &wire.result("completion/complete", params).await["completion"];
        assert_eq!(completion["values"].as_array().unwrap().len(), 100);
        assert_eq!(completion["hasMore"] == true, n == "101");
    }
}

#[tokio::test]
async fn a_listener_may_lag_1024_changes() {
    for (changes, heard) in [(1024, "resources/updated"), (1025, "tools/list_changed")] {
        let server = server();
        let live = server.live();
        let mut wire = Wire::open(&server, LEGACY).await;
        wire.result("resources/subscribe", json!({ "uri": "a:b" }))
            .await;
        (0..changes).for_each(|_| live.resource_updated("a:b"));
        assert_eq!(
            wire.read().await["method"],
            format!("notifications/{heard}")
        );
    }
}

#[tokio::test]
async fn a_client_watches_64_kib() {
    let server = server();
    let _live = server.live();
    for size in [65_536, 65_537] {
        let uri = "x".repeat(size - size_of::<String>());
        let mut wire = Wire::open(&server, LEGACY).await;
        let reply = wire
            .request("resources/subscribe", json!({ "uri": uri }))
            .await;
        assert_eq!(reply["result"].is_object(), size == 65_536);

        let mut wire = Wire::open(&server, MODERN).await;
        let filter = json!({ "notifications": { "resourceSubscriptions": [uri] } });
        wire.send("subscriptions/listen", filter).await;
        assert_eq!(wire.read().await["error"].is_null(), size == 65_536);
    }
}

fn asking(questions: usize) -> ToolDef {
    ToolDef::new("ask", "", async move |rounds: Rounds| -> Result<()> {
        for n in 0..questions {
            rounds.confirm(&n.to_string(), "Sure?").await?;
        }
        Ok(())
    })
}

#[tokio::test]
async fn a_legacy_request_takes_100_rounds() {
    for rounds in [100, 101] {
        let mut wire = Wire::open(&server().mount(asking(rounds - 1)), LEGACY).await;
        wire.send("tools/call", json!({ "name": "ask" })).await;
        let mut message = wire.read().await;
        while message["method"].is_string() {
            wire.write(
                json!({ "jsonrpc": "2.0", "id": message["id"], "result": accept(json!({})) }),
            )
            .await;
            message = wire.read().await;
        }
        assert_eq!(message["result"].is_object(), rounds == 100);
    }
}

/// The system's clock cannot be paused, so this reads the expiry that the state is bound to.
#[tokio::test]
async fn a_state_lasts_an_hour() {
    let in_an_hour = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 + 3_600_000;
    let mut wire = Wire::open(&server().mount(asking(1)), MODERN).await;
    let (earliest, asked) = (in_an_hour(), wire.call("ask", json!({})).await);
    let state = BASE64_URL_SAFE_NO_PAD.decode(asked["requestState"].as_str().unwrap());
    let expiry = u64::from_be_bytes(state.unwrap()[1..9].try_into().unwrap());
    assert!((earliest..=in_an_hour()).contains(&expiry));
}

#[test]
fn a_secret_has_32_bytes() {
    let takes =
        |length| std::panic::catch_unwind(|| server().state_keys([vec![7; length]])).is_ok();
    assert!(takes(32) && !takes(31));
}

#[tokio::test(start_paused = true)]
async fn a_reply_becomes_a_stream_after_10_s() {
    for (silence, kind) in [(9, "application/json"), (11, "text/event-stream")] {
        let server = server().tool("t", "", async move || sleep(SECOND * silence).await);
        assert_eq!(
            Web::modern(&server).call("t").await.headers["content-type"],
            kind
        );
    }
}

async fn is_known(session: &Web) -> bool {
    session.request("ping", json!({})).await.status == 200
}

#[tokio::test(start_paused = true)]
#[ignore = "slow"]
async fn a_process_holds_10_000_sessions() {
    let web = Web::new(&server());
    let (first, second) = (web.session(LEGACY).await, web.session(LEGACY).await);
    sleep(SECOND).await;
    for _ in 2..10_000 {
        web.session(LEGACY).await;
    }
    assert!(is_known(&first).await);
    web.session(LEGACY).await;
    assert!(!is_known(&second).await);
}

#[tokio::test(start_paused = true)]
async fn a_session_may_be_idle_for_30_minutes_and_is_gone_3_later() {
    let session = Web::new(&server()).session(LEGACY).await;
    sleep(SECOND * (30 * 60 - 1)).await;
    assert!(is_known(&session).await);
    sleep(SECOND * (33 * 60 + 1)).await;
    assert!(!is_known(&session).await);
}

#[tokio::test]
async fn a_client_introduces_itself_in_8_kib() {
    for (size, status) in [(8000, 200), (8192, 400)] {
        let capabilities = json!({ "experimental": { "x": "x".repeat(size) } });
        let answer = Web::new(&server())
            .request("initialize", hello(LEGACY, &capabilities))
            .await;
        assert_eq!(answer.status, status);
    }
}

/// A session with a tool that sends `events` messages of `size` bytes, its reply included.
async fn chatty(events: u32, size: usize) -> Web {
    let chat = async move |context: Context| -> Result<()> {
        for n in 1..events {
            context
                .progress_with(n.into(), None, "x".repeat(size))
                .await?;
        }
        Ok(())
    };
    Web::new(&server().tool("chat", "", chat))
        .session(LEGACY)
        .await
}

/// Reads a stream to its end, and gives a client that would resume it from its start.
async fn read_through(session: &Web) -> Web {
    let mut stream = session.call_loudly("chat").await;
    while stream.data().await.is_some() {}
    let (name, _) = stream.last_id.split_once('-').unwrap();
    session.with("last-event-id", &format!("{name}-0"))
}

#[tokio::test]
async fn a_stream_keeps_1024_events() {
    for (events, status) in [(1024, 200), (1025, 400)] {
        let resuming = read_through(&chatty(events, 1).await).await;
        assert_eq!(resuming.get().await.status, status);
    }
}

#[tokio::test]
async fn streams_keep_32_mib_in_all() {
    let session = chatty(2, 500 << 10).await;
    let first = read_through(&session).await;
    for _ in 1..64 {
        read_through(&session).await;
    }
    assert_eq!(first.get().await.status, 200);
    for _ in 64..66 {
        read_through(&session).await;
    }
    assert_eq!(first.get().await.status, 400);
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_kept_for_5_minutes() {
    let resuming = read_through(&chatty(2, 1).await).await;
    sleep(SECOND * 299).await;
    assert_eq!(resuming.get().await.status, 200);
    sleep(SECOND * 2).await;
    assert_eq!(resuming.get().await.status, 400);
}

#[tokio::test(start_paused = true)]
async fn a_task_lasts_24_hours() {
    let web = Web::modern(&server().mount(asking(1).task(TaskPolicy::new())));
    let task = start(&web, "ask").await;
    assert_eq!(task["pollIntervalMs"], 500);
    sleep(SECOND * 86_399).await;
    web.task_in(&task, "input_required").await;
    sleep(SECOND * 2).await;
    let gone = web
        .request("tasks/get", json!({ "taskId": task["taskId"] }))
        .await;
    assert_eq!(gone.refusal().await.1, -32602);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_process_runs_16_384_tasks() {
    let web = Web::modern(&server().mount(Gate::default().tool().task(TaskPolicy::new())));
    for _ in 0..16_384 {
        start(&web, "hold").await;
    }
    assert_eq!(web.call("hold").await.refusal().await.1, -31000);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_gives_tasks_30_s() {
    let ended = Arc::new(AtomicU32::new(0));
    let server = [29, 31].into_iter().fold(server(), |server, seconds| {
        let ended = ended.clone();
        let work = async move || {
            sleep(SECOND * seconds).await;
            ended.fetch_add(seconds, SeqCst)
        };
        server.mount(ToolDef::new(seconds.to_string(), "", work).task(TaskPolicy::new()))
    });
    let web = Web::modern(&server);
    let _tasks: [Value; 2] = [start(&web, "29").await, start(&web, "31").await];
    let listener = tieline_mcp::Listener::bind("127.0.0.1:0").await.unwrap();
    server
        .serve_on(listener.shutdown_on(async {}))
        .await
        .unwrap();
    sleep(SECOND * 60).await;
    assert_eq!(ended.load(SeqCst), 29);
}

#[test]
fn a_skill_has_512_files_16_mib_and_a_name_of_64_characters() -> Result<()> {
    let manifest = |length| format!("---\nname: {}\ndescription: d\n---\n", "a".repeat(length));
    assert!(SkillDef::new(&manifest(65)).is_err());
    let skill = || SkillDef::new(&manifest(64));

    let full = (1..512).try_fold(skill()?, |skill, n| skill.file(&n.to_string(), ""))?;
    assert!(full.file("more", "").is_err());
    let full = skill()?.file("large", vec![0; 16 * MIB - manifest(64).len()])?;
    assert!(full.file("more", "x").is_err());
    Ok(())
}
