use std::time::Duration;

use serde_json::{Value, json};
use tieline_jsonrpc::ErrorKind;
use tieline_mcp::{Client, Revision};
use tokio::join;

use super::script::{LEGACY, MODERN, pair, terms};

#[tokio::test]
async fn a_modern_server_is_found_by_the_probe() {
    let (transport, mut server) = pair();
    let mut found = terms(MODERN);
    found["supportedVersions"] = json!(["2099-01-01", "2026-07-28", "2025-11-25"]);
    found["_meta"] =
        json!({ "io.modelcontextprotocol/serverInfo": { "name": "new", "version": "2" } });
    let (client, probe) = join!(
        Client::over(transport),
        server.answer("server/discover", found)
    );
    let client = client.unwrap();
    assert_eq!(client.revision(), MODERN);
    assert_eq!(client.server().identity.as_ref().unwrap().name, "new");
    assert_eq!(
        probe["_meta"]["io.modelcontextprotocol/protocolVersion"],
        "2026-07-28"
    );
}

#[tokio::test]
async fn any_other_error_leads_to_each_legacy_revision() {
    for (revision, code) in Revision::ALL[..4]
        .iter()
        .zip([-32601, -32602, -32600, -32000])
    {
        let (transport, mut server) = pair();
        let (client, ()) = join!(Client::over(transport), async {
            server.refuse("server/discover", code, Value::Null).await;
            let asked = server.answer("initialize", terms(*revision)).await;
            assert_eq!(asked["protocolVersion"], "2025-11-25");
            assert_eq!(asked["capabilities"], json!({}));
            server.expect("notifications/initialized").await;
        });
        assert_eq!(client.unwrap().revision(), *revision);
    }
}

#[tokio::test]
async fn the_revisions_in_a_refusal_are_heeded() {
    let (transport, mut server) = pair();
    let (client, ()) = join!(Client::over(transport), async {
        server
            .refuse(
                "server/discover",
                -32022,
                json!({ "supported": ["2025-06-18"] }),
            )
            .await;
        let asked = server
            .answer("initialize", terms(Revision::V2025_06_18))
            .await;
        assert_eq!(asked["protocolVersion"], "2025-06-18");
    });
    assert_eq!(client.unwrap().revision(), Revision::V2025_06_18);

    let (transport, mut server) = pair();
    let refusing = server.refuse(
        "server/discover",
        -32022,
        json!({ "supported": ["2099-01-01"] }),
    );
    let error = join!(Client::over(transport), refusing).0.unwrap_err();
    assert!(error.message().contains("2099-01-01"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ignores_the_probe_is_told_from_a_slow_one() {
    let (transport, mut server) = pair();
    let builder = Client::builder().probe_timeout(Duration::from_secs(50));
    let began = tokio::time::Instant::now();
    let (client, ()) = join!(builder.over(transport), async {
        server.expect("server/discover").await;
        server.answer("ping", json!({})).await;
        server.answer("initialize", terms(LEGACY)).await;
    });
    assert_eq!(client.unwrap().revision(), LEGACY);
    assert!(
        began.elapsed() < Duration::from_secs(5),
        "on the paused clock"
    );

    let (transport, mut server) = pair();
    let (client, ()) = join!(builder.over(transport), async {
        tokio::time::sleep(Duration::from_secs(40)).await;
        server.answer("server/discover", terms(MODERN)).await;
    });
    assert_eq!(client.unwrap().revision(), MODERN);
}

#[tokio::test(start_paused = true)]
async fn a_modern_server_that_missed_the_probe_is_asked_again() {
    let (transport, mut server) = pair();
    let (client, ()) = join!(Client::over(transport), async {
        server.expect("server/discover").await;
        server.expect("ping").await;
        server
            .refuse("initialize", -32022, json!({ "supported": ["2026-07-28"] }))
            .await;
        server.answer("server/discover", terms(MODERN)).await;
    });
    assert_eq!(client.unwrap().revision(), MODERN);
}

#[tokio::test]
async fn a_pinned_modern_revision_does_not_fall_back() {
    let (transport, mut server) = pair();
    let builder = Client::builder().revision(MODERN);
    let (client, ()) = join!(
        builder.over(transport),
        server.refuse("server/discover", -32601, Value::Null)
    );
    assert_eq!(client.unwrap_err().kind(), ErrorKind::Peer);
}

#[cfg(unix)]
pub(crate) mod child {
    use std::process::Command;

    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    /// A legacy server that ends unless `initialize` comes first, and then runs `rest`.
    pub(crate) fn brittle(rest: &str) -> String {
        let reply = json!({ "jsonrpc": "2.0", "id": 1, "result": terms(LEGACY) });
        format!("read line; case $line in *initialize*) echo '{reply}';; *) exit 1;; esac; {rest}")
    }

    #[tokio::test]
    async fn a_server_that_dies_of_the_probe_is_started_again() {
        let client = Client::spawn(shell(&brittle("cat >/dev/null")))
            .await
            .unwrap();
        assert_eq!(client.revision(), LEGACY);
        client.close().await;
        assert!(client.peer().process().unwrap().status().is_some());
    }

    #[tokio::test]
    async fn a_server_that_the_probe_stalls_is_started_again() {
        let script = brittle("cat >/dev/null").replace("exit 1", "cat >/dev/null; exit 1");
        let builder = Client::builder().probe_timeout(Duration::from_millis(50));
        assert_eq!(
            builder.spawn(shell(&script)).await.unwrap().revision(),
            LEGACY
        );
    }

    #[tokio::test]
    async fn a_crash_is_reported_with_its_status_and_last_words() {
        let error = Client::spawn(shell("echo no API key >&2; exit 3"))
            .await
            .unwrap_err();
        assert!(
            error.message().contains("no API key") && error.message().contains('3'),
            "{error}"
        );
    }

    #[test]
    fn a_launcher_and_its_child_end_with_no_runtime_left() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let script = brittle("sleep 600 & echo $! >&2; wait");
        let client = runtime.block_on(Client::spawn(shell(&script))).unwrap();
        let process = client.peer().process().unwrap().clone();
        let eventually = |holds: &dyn Fn() -> bool| {
            let pause = || std::thread::sleep(Duration::from_millis(20));
            assert!((0..3000).any(|_| holds() || (pause(), false).1));
        };
        eventually(&|| !process.stderr().is_empty());
        drop(runtime);
        drop(client);
        for id in [process.id().to_string(), process.stderr().remove(0)] {
            eventually(&|| {
                let state = Command::new("ps")
                    .args(["-o", "stat=", "-p", &id])
                    .output()
                    .unwrap();
                matches!(state.stdout.trim_ascii().first(), None | Some(b'Z'))
            });
        }
    }
}
