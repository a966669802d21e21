use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tieline_http::Backoff;
use tieline_mcp::host::ServerState;
use tieline_mcp::types::Object;
use tieline_mcp::{Budget, Client, ClientBuilder, Host, Revision, Server, ServerConfig, ToolDef};

use super::site::eventually;

pub(super) fn echo() -> Server {
    Server::new("echo", "1").tool("echo", "Repeats", async |arguments: Object| {
        arguments["text"].as_str().unwrap().to_owned()
    })
}

fn in_process(name: &str, server: Server, revision: Revision) -> ServerConfig {
    ServerConfig::custom(name, async move |builder: ClientBuilder| {
        builder.revision(revision).over(server.in_process()?).await
    })
}

fn names(host: &Host) -> Vec<String> {
    host.tools().into_iter().map(|tool| tool.name).collect()
}

#[tokio::test]
async fn servers_of_every_revision_share_one_list_and_a_failure_costs_only_itself() {
    let working = Revision::ALL.map(|revision| in_process(revision.as_str(), echo(), revision));
    let broken = [
        ServerConfig::stdio("gone", "/no/such/program"),
        in_process("2024-11-05", echo(), Revision::LATEST),
    ];
    let host = Host::start(working.into_iter().chain(broken)).await;
    assert_eq!(names(&host).len(), 6);
    for revision in Revision::ALL {
        let result = host
            .call_tool(&format!("{revision}__echo"), json!({ "text": "hi" }))
            .await;
        assert_eq!(result.unwrap().text(), "hi");
    }
    let reasons: Vec<_> = host
        .servers()
        .iter()
        .filter_map(|(_, state)| Some(state.error()?.to_string()))
        .collect();
    assert!(
        reasons[0].contains("/no/such/program") && reasons[1].contains("same name"),
        "{reasons:?}"
    );
    assert!(
        host.call_tool("gone__x", ())
            .await
            .unwrap_err()
            .message()
            .contains("/no/such/program")
    );
    assert!(
        host.call_tool("nowhere", ())
            .await
            .unwrap_err()
            .message()
            .contains("unknown tool")
    );
}

#[tokio::test]
async fn a_tool_added_while_serving_appears() {
    for revision in [Revision::LATEST, Revision::LATEST_LEGACY] {
        let server = echo();
        let live = server.live();
        let host = Host::start([in_process("a", server, revision)]).await;
        live.add(ToolDef::new("late", "Came late", async || "here"))
            .unwrap();
        eventually(|| names(&host).contains(&"a__late".to_owned())).await;
    }
}

#[tokio::test]
async fn a_crashed_server_is_restarted_until_the_attempts_run_out() {
    let starts = Arc::new(AtomicUsize::new(0));
    let count = starts.clone();
    let server = ServerConfig::custom("a", async move |builder: ClientBuilder| {
        count.fetch_add(1, Ordering::SeqCst);
        builder.over(echo().in_process()?).await
    });
    let tick = Duration::from_millis(1);
    let host = Host::builder()
        .restart(Backoff::new(tick, tick).attempts(2))
        .start([server])
        .await;
    for _ in 0..3 {
        host.call_tool("a__echo", json!({ "text": "" }))
            .await
            .unwrap();
        host.client("a").await.unwrap().close().await;
    }
    eventually(|| matches!(host.servers()[0].1, ServerState::Failed(_))).await;
    assert_eq!((starts.load(Ordering::SeqCst), names(&host).len()), (3, 0));
    host.restart("a").unwrap();
    host.client("a").await.unwrap().ping().await.unwrap();
}

#[tokio::test]
async fn a_long_result_is_cut_and_can_be_read_to_its_end() {
    let client = Client::over(echo().in_process().unwrap()).await.unwrap();
    let host = Host::builder()
        .budget(Budget::new(1000))
        .start([ServerConfig::connected("a", client.clone())])
        .await;
    let whole = "é日\n".repeat(2000);
    let (mut part, mut read) = (
        host.call_tool("a__echo", json!({ "text": whole }))
            .await
            .unwrap(),
        String::new(),
    );
    loop {
        assert!(part.text().len() <= 1000);
        read += part.content[0].as_text().unwrap();
        let Some(notice) = part.content.get(1).and_then(|block| block.as_text()) else {
            break;
        };
        let next: Value =
            serde_json::from_str(&notice[notice.find('{').unwrap()..=notice.rfind('}').unwrap()])
                .unwrap();
        part = host.call_tool(Budget::TOOL, next).await.unwrap();
    }
    assert_eq!(read, whole);
    assert!(
        host.call_tool(Budget::TOOL, json!({ "id": "x", "offset": 0 }))
            .await
            .unwrap()
            .failed()
    );
    host.close().await;
    client.ping().await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_program_gets_its_own_variables_and_not_the_hosts() {
    let script = ["-c", "echo \"[$MINE|$CARGO_MANIFEST_DIR]\" >&2"];
    let host = Host::start([ServerConfig::stdio("a", "sh")
        .args(script)
        .envs([("MINE", "1")])])
    .await;
    let reason = host.servers()[0].1.error().unwrap().to_string();
    assert!(reason.contains("[1|]"), "{reason}");
}
