//! Each limit of the client and the host at its default, just below and just above.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use tieline_mcp::host::{ConfigReader, ServerState};
use tieline_mcp::http::Backoff;
use tieline_mcp::types::{CacheScope, CallToolResult};
use tieline_mcp::{
    Budget, CancelToken, Client, ClientBuilder, ErrorKind, Host, Listener, ResourceDef, Server,
    ServerConfig,
};
use tokio::join;
use tokio::time::{Instant, sleep};

use super::host::echo;
use super::output::checked;
use super::script::{LEGACY, MODERN, open, pair, terms, text};
use super::site::{Site, short, status, with};

const MIB: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_list_has_10_000_pages() {
    for pages in [10_000, 10_001] {
        let (client, mut server) = open(Client::builder(), LEGACY).await;
        let (listed, ()) = join!(client.list_prompts(), async {
            for page in 1..=10_000 {
                let next = (page < pages).then(|| page.to_string());
                let page = json!({ "prompts": [], "nextCursor": next });
                server.answer("prompts/list", page).await;
            }
        });
        assert_eq!(listed.is_ok(), pages == 10_000);
    }
}

/// Counts the reads that reach a server whose resources have these sizes, and stay fresh for a year.
async fn reader(sizes: &[usize]) -> impl AsyncFn(usize) -> u32 {
    let reads = Arc::new(AtomicU32::new(0));
    let resources = sizes.iter().enumerate().map(|(n, &size)| {
        let reads = reads.clone();
        let read = async move || {
            reads.fetch_add(1, SeqCst);
            "x".repeat(size)
        };
        ResourceDef::new(format!("a:{n}"), "", read)
            .cache(SECOND * 365 * 86_400, CacheScope::Public)
    });
    let server = resources.fold(Server::new("a", "1"), Server::mount);
    let client = Client::over(server.in_process().unwrap()).await.unwrap();
    async move |n| {
        client.read_resource(format!("a:{n}")).await.unwrap();
        reads.load(SeqCst)
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_is_cached_for_a_day() {
    let read = reader(&[1]).await;
    read(0).await;
    sleep(SECOND * 86_399).await;
    assert_eq!(read(0).await, 1);
    sleep(SECOND * 2).await;
    assert_eq!(read(0).await, 2);
}

#[tokio::test]
async fn the_cache_holds_16_mib_and_no_result_over_half_of_that() {
    let read = reader(&[8 * MIB - 1024, 8 * MIB - 1024, 2048, 8 * MIB]).await;
    assert_eq!([read(0).await, read(1).await, read(0).await], [1, 2, 2]);
    assert_eq!([read(2).await, read(0).await], [3, 4]);
    assert_eq!([read(3).await, read(3).await], [5, 6]);
}

#[tokio::test(start_paused = true)]
async fn a_call_may_be_silent_for_60_s() {
    for silence in [59, 61] {
        let (client, mut server) = open(Client::builder(), MODERN).await;
        let (result, ()) = join!(client.call_tool("a", ()), async {
            sleep(SECOND * silence).await;
            server.answer("tools/call", text("done")).await;
        });
        let failure = result.err().map(|it| it.kind());
        assert_eq!(failure, (silence > 60).then_some(ErrorKind::Timeout));
    }
}

#[tokio::test]
async fn a_call_is_sent_32_times() {
    let again = json!({ "resultType": "input_required", "requestState": "s" });
    for (last, is_ok) in [(text("done"), true), (again.clone(), false)] {
        let (client, mut server) = open(Client::builder(), MODERN).await;
        let (result, ()) = join!(client.call_tool("a", ()), async {
            for _ in 1..32 {
                server.answer("tools/call", again.clone()).await;
            }
            server.answer("tools/call", last).await;
        });
        assert_eq!(result.is_ok(), is_ok);
    }
}

#[tokio::test(start_paused = true)]
async fn the_probe_waits_10_s() {
    for (silence, revision) in [(9, MODERN), (11, LEGACY)] {
        let (transport, mut server) = pair();
        let (client, ()) = join!(Client::over(transport), async {
            sleep(SECOND * silence).await;
            server.answer("server/discover", terms(MODERN)).await;
            server.expect("ping").await;
            if revision == LEGACY {
                server.answer("initialize", terms(LEGACY)).await;
            }
        });
        assert_eq!(client.unwrap().revision(), revision);
    }
}

#[tokio::test]
async fn a_request_without_a_connection_is_tried_4_more_times() {
    let (listener, stop) = (
        Listener::bind("127.0.0.1:0").await.unwrap(),
        CancelToken::new(),
    );
    let url = format!("http://{}/mcp", listener.local_addr());
    let serving = tokio::spawn(echo().serve_on(listener.shutdown_on(stop.cancelled())));
    let day = SECOND * 86_400;
    let builder = Client::builder().reconnect(Backoff::new(day, day * 100));
    let client = builder.connect(url).await.unwrap();
    stop.cancel();
    serving.await.unwrap().unwrap();
    // This call may still find the old connection.
    let _ = client.list_tools().timeout(SECOND / 10).await;

    tokio::time::pause();
    let began = Instant::now();
    client.list_tools().timeout(None).await.unwrap_err();
    // On the paused clock. The delays double, and each is at least half of its step.
    assert!((day * 15 / 2..day * 31 / 2).contains(&began.elapsed()));
}

#[tokio::test]
async fn a_stream_is_resumed_10_times_in_vain() {
    for empty in [9, 10] {
        let resumptions = AtomicU32::new(0);
        let site = Site::new(move |seen| match &*seen.what {
            "initialize" => with(seen.reply(terms(LEGACY)), "mcp-session-id", "s"),
            "tools/call" => short("id: 1\ndata:\n\n"),
            "GET /" if seen.header("last-event-id").is_none() => status(405),
            "GET /" if resumptions.fetch_add(1, SeqCst) < empty => short(""),
            "GET /" => short(format!(
                "data: {}\n\n",
                json!({ "id": 2, "result": text("done") })
            )),
            _ => status(202),
        })
        .await;
        let hasty = Backoff::new(Duration::ZERO, Duration::ZERO);
        let builder = Client::builder().revision(LEGACY).reconnect(hasty);
        let client = builder.connect(&site.url).await.unwrap();
        assert_eq!(client.call_tool("a", ()).await.is_ok(), empty < 10);
    }
}

#[tokio::test]
async fn a_result_is_checked_up_to_4_mib() {
    for size in [4 * MIB, 4 * MIB + 1] {
        let result = checked(json!({ "type": "null" }), json!("x".repeat(size - 2))).await;
        assert_eq!(result.is_err(), size == 4 * MIB);
    }
}

#[tokio::test]
async fn a_schema_is_used_up_to_10_000_values() {
    for values in [10_000, 10_001] {
        let schema = json!({ "enum": Vec::from_iter(2..values) });
        assert_eq!(
            checked(schema, Value::Null).await.is_err(),
            values == 10_000
        );
    }
}

#[tokio::test]
async fn references_are_followed_as_deep_as_a_stack_allows() {
    for (references, depth, is_checked) in [
        (999, 1, true),
        (1001, 1, false),
        (9, 111, true),
        (9, 126, false),
    ] {
        let mut schema = json!({ "$ref": "#/$defs/1" });
        for n in 1..references {
            let next = json!({ "$ref": format!("#/$defs/{}", n + 1) });
            schema["$defs"][n.to_string()] = json!({ "allOf": [next], "minimum": 0 });
        }
        schema["$defs"][references.to_string()] =
            json!({ "type": "array", "items": { "$ref": "#" } });
        let nested = (1..depth).fold(Value::Null, |inner, _| json!([inner]));
        assert_eq!(checked(schema, nested).await.is_err(), is_checked);
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_waits_30_s_for_its_servers() {
    let servers = [29, 31].map(|delay| {
        ServerConfig::custom(delay.to_string(), async move |builder: ClientBuilder| {
            sleep(SECOND * delay).await;
            builder.over(echo().in_process()?).await
        })
    });
    let host = Host::start(servers).await;
    assert_eq!(host.clients().len(), 1);
    host.client("31").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_server_is_restarted_10_times_in_a_row() {
    let server = ServerConfig::custom("a", async |builder: ClientBuilder| {
        builder.over(echo().in_process()?).await
    });
    let host = Host::start([server]).await;
    for _ in 0..=10 {
        host.client("a").await.unwrap().close().await;
    }
    host.client("a").await.unwrap_err();
    assert!(matches!(host.servers()[0].1, ServerState::Failed(_)));
}

#[tokio::test]
async fn a_hosts_name_for_a_tool_has_64_characters() {
    let [fits, exceeds] = [61, 62].map(|length| "t".repeat(length));
    let server =
        (Server::new("a", "1").tool(&fits, "", async || "")).tool(&exceeds, "", async || "");
    let client = Client::over(server.in_process().unwrap()).await.unwrap();
    let host = Host::start([ServerConfig::connected("a", client)]).await;
    let tools = host.tools();
    assert_eq!(tools[0].name, format!("a__{fits}"));
    assert_eq!(tools[1].name.len(), 64);
    assert_eq!(host.origin(&tools[1].name).unwrap().1, exceeds);
}

/// The id of the rest, if a result of `size` bytes is cut.
fn cut(budget: &Budget, size: usize) -> Option<String> {
    let result = budget.fit(CallToolResult::from_text("x".repeat(size)));
    let (_, notice) = result.content.get(1)?.as_text()?.split_once(r#""id":""#)?;
    Some(notice.split_once('"')?.0.to_owned())
}

#[test]
fn a_budget_allows_100_000_bytes_and_no_fewer_than_512() {
    for (budget, limit) in [(Budget::default(), 100_000), (Budget::new(0), 512)] {
        assert!(cut(&budget, limit).is_none() && cut(&budget, limit + 1).is_some());
    }
}

#[test]
fn a_budget_keeps_64_mib() {
    for excess in [0, 1] {
        let budget = Budget::default();
        let [older, newer] = [32 * MIB, 32 * MIB + excess].map(|size| cut(&budget, size).unwrap());
        assert_eq!(budget.read(&older, 0).failed(), excess > 0);
        assert!(!budget.read(&newer, 0).failed());
    }
}

#[test]
fn a_configuration_file_has_64_mib() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for size in [64 << 20, (64 << 20) + 1] {
        // Zeros are no text, which only a file within the limit is read far enough to show.
        file.as_file().set_len(size).unwrap();
        let error = ConfigReader::new().read(file.path()).unwrap_err();
        assert_eq!(error.cause().contains("limit of 64 MiB"), size > 64 << 20);
    }
}
