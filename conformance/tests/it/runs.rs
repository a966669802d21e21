//! A run as a whole: what it may send, how it outlasts a bad target, and what it reports.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tieline_conformance::trace::Recorder;
use tieline_conformance::{
    Baseline, Checker, Level, Protocol, Report, Selection, Stage, Status, Target,
};

use crate::mutations::run;
use crate::proxy;

const PATIENT: Duration = Duration::from_secs(10);
const MODERN: &str = "mcp 2026-07-28 stdio";

fn faulty(report: &Report) -> Vec<&str> {
    report
        .checks
        .iter()
        .filter(|outcome| outcome.status > Status::Pass)
        .map(|outcome| outcome.id)
        .collect()
}

/// A writer whose output a test can read.
#[derive(Clone, Default)]
pub(crate) struct Shared(Arc<Mutex<Vec<u8>>>);

impl Shared {
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()).into_owned()
    }
}

impl std::io::Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn target(stage: &Stage, faults: &'static str) -> Target {
    let address = stage.address().unwrap();
    Target::streams(move |input, output| {
        proxy::streams(input, output, address, faults.to_owned(), false)
    })
}

#[test]
fn without_consent_nothing_is_called_and_the_report_says_what_that_costs() {
    for (protocol, option) in [
        (Protocol::Mcp, "--allow-tool"),
        (Protocol::Acp, "--allow-prompt"),
    ] {
        let stage = Stage::start(protocol).unwrap();
        // A call would be met with noise, which fails the run.
        let report = Checker::new(
            protocol,
            target(
                &stage,
                ">tools/call => answer called && >session/prompt => answer prompted",
            ),
        )
        .run();
        report.assert_clean();
        assert!(
            report
                .checks
                .iter()
                .any(|outcome| outcome.needs == Some(option))
        );
        assert!(report.to_string().contains(&format!("With {option}")));
        assert_eq!(
            report.revisions.len(),
            if protocol == Protocol::Mcp { 5 } else { 2 }
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_consent_no_tool_or_message_crosses_http() {
    for protocol in [Protocol::Mcp, Protocol::A2a] {
        let (stage, recording) = (Stage::start(protocol).unwrap(), Shared::default());
        let listener = tieline_http::Listener::bind("127.0.0.1:0").await.unwrap();
        let (front, url) = (
            listener.local_addr().to_string(),
            stage.url().unwrap().to_owned(),
        );
        let inner = url.split('/').nth(2).unwrap().to_owned();
        let (recorder, server) = (Recorder::new(recording.clone(), "server"), url.clone());
        tokio::spawn(async move { recorder.proxy(listener, &server).await });
        // The card names the stage, so it is pointed back at the recorder.
        let url = proxy::http(
            &url.replace(&inner, &front),
            format!("<agent-card => swap {inner} {front}"),
        )
        .await;
        Checker::new(protocol, url).run_async().await.assert_clean();
        let traffic = recording.text();
        assert!(traffic.contains("tools/list") || traffic.contains("ListTasks"));
        for call in [
            "tools/call",
            "SendMessage",
            "SendStreamingMessage",
            "message:send",
            "message/send",
        ] {
            assert!(!traffic.contains(call), "{call} was sent");
        }
    }
}

#[test]
fn a_sound_server_is_started_once_for_its_newest_revision() {
    for (protocol, revision) in [
        (Protocol::Mcp, "2026-07-28"),
        (Protocol::Mcp, "2025-11-25"),
        (Protocol::Acp, "2"),
    ] {
        let (stage, starts) = (Stage::start(protocol).unwrap(), Arc::new(Mutex::new(0)));
        let (address, counter) = (stage.address().unwrap(), starts.clone());
        let serve = move |input, output| {
            *counter.lock().unwrap() += 1;
            proxy::streams(input, output, address, String::new(), false);
        };
        Checker::new(protocol, Target::streams(serve))
            .revision(revision)
            .run()
            .assert_clean();
        assert_eq!(*starts.lock().unwrap(), 1, "{protocol} {revision}");
    }
}

#[test]
fn a_crash_costs_one_check() {
    let report = run(
        MODERN,
        ">prompts/get tieline-check-unknown => exit",
        &[],
        PATIENT,
    );
    assert_eq!(faulty(&report), ["mcp.prompts.unknown"], "{report}");
    assert_eq!(report.get("mcp.shutdown.eof").unwrap().status, Status::Pass);
}

#[test]
fn a_hang_costs_one_check() {
    let report = run(MODERN, ">tieline-check://unknown => drop", &[], PATIENT / 2);
    assert_eq!(faulty(&report), ["mcp.resources.missing"], "{report}");
    assert!(
        report.get("mcp.resources.missing").unwrap().findings[0]
            .message
            .starts_with("no answer within")
    );
}

#[test]
fn a_flood_costs_one_check() {
    let only = ["mcp.prompts.unknown", "mcp.prompts.required"];
    let report = run(
        MODERN,
        "<prompts/get tieline-check-unknown => flood",
        &only,
        PATIENT * 6,
    );
    assert!(
        report
            .get(only[0])
            .unwrap()
            .reason
            .as_ref()
            .unwrap()
            .contains("over 50000 frames"),
        "{report:?}"
    );
    assert_eq!(report.get(only[1]).unwrap().status, Status::Pass);
}

#[test]
fn only_a_must_of_the_agreed_revision_fails_a_run() {
    let (fault, id) = ("<tieline-check:// => err -32603", "mcp.resources.missing");
    let (old, new) = (
        run("mcp 2025-11-25 stdio", fault, &[id], PATIENT),
        run(MODERN, fault, &[id], PATIENT),
    );
    assert_eq!(
        (old.checks[0].status, old.checks[0].level, old.exit_code()),
        (Status::Warn, Level::Should, 0)
    );
    assert_eq!(
        (new.checks[0].status, new.checks[0].level, new.exit_code()),
        (Status::Fail, Level::Must, 1)
    );
}

#[test]
fn an_older_server_is_not_held_to_the_revision_that_it_turned_down() {
    let log = r#"before {"method":"notifications/message","params":{"level":"info","data":"up"}}"#;
    for refusal in ["err -32601", "err -32002", "ok {}", "drop"] {
        let fault = format!(
            "<server/discover => {refusal} ; {log} && <tools/list /protocolVersion => ok {{\"tools\":[]}}"
        );
        let stage = Stage::start(Protocol::Mcp).unwrap();
        let report = Checker::new(Protocol::Mcp, target(&stage, fault.leak()))
            .revision("2026-07-28")
            .revision("2025-11-25")
            .run();
        assert_eq!(report.revisions, ["2025-11-25"]);
        report.assert_clean();
    }
}

#[test]
fn an_agent_that_wants_credentials_is_not_accused_of_refusing() {
    let refuses = "<!agent-card => status 401 ; header www-authenticate Bearer ; drop";
    let declares = r#"<agent-card => set securitySchemes {"b":{"mtlsSecurityScheme":{}}} ; set securityRequirements [{"schemes":{"b":{}}}]"#;
    for (faults, enforced) in [
        (refuses.to_owned(), Status::Skip),
        (format!("{refuses} && {declares}"), Status::Pass),
    ] {
        let report = run("a2a 1.0 http", &faults, &[], PATIENT);
        assert_eq!(
            (report.exit_code(), faulty(&report)),
            (2, vec![]),
            "{report}"
        );
        assert!(report.obstacle.as_ref().unwrap().ends_with("pass --header"));
        assert_eq!(report.get("a2a.auth.enforced").unwrap().status, enforced);
    }
}

#[test]
fn messages_that_span_lines_fail_rather_than_go_untested() {
    let report = run(
        "mcp 2025-11-25 stdio",
        "<\"initialize\" => raw {\\n\"jsonrpc\": \"2.0\"\\n}",
        &[],
        PATIENT / 5,
    );
    assert_eq!(report.exit_code(), 1, "{report}");
    assert!(faulty(&report).contains(&"jsonrpc.frame.json"));
}

#[test]
fn an_http_refusal_that_quotes_the_request_is_not_a_message() {
    let fault = r#"<"3.0" => status 400 ; raw Invalid message: {"jsonrpc":"3.0","method":7}"#;
    run("mcp 2025-11-25 http", fault, &["jsonrpc"], PATIENT).assert_clean();
}

#[test]
fn each_unportable_property_gets_one_warning() {
    let schema = r##"{"type":"object","properties":{"at":{"$ref":"#/$defs/P"},"ids":{"type":"array"},"v":{}},"$defs":{"P":{"type":"object"}}}"##;
    let report = run(
        MODERN,
        &format!("<tools/list !cursor => set result.tools.0.inputSchema {schema}"),
        &["mcp.schema"],
        PATIENT,
    );
    let findings: Vec<_> = report
        .checks
        .iter()
        .flat_map(|outcome| &outcome.findings)
        .map(|finding| finding.message.split_once(": ").unwrap().1)
        .collect();
    let properties = [
        "at is a $ref",
        "ids is an array without `items`",
        "v has no type",
    ];
    assert_eq!(
        findings,
        properties.map(|fault| format!("inputSchema.properties.{fault}"))
    );
    assert_eq!(report.exit_code(), 0);
}

#[test]
fn noise_that_swallows_a_response_is_reported_with_the_other_noise() {
    let fault = "<\"initialize\" => before migrating database... ; swap {\"jsonrpc\" \x1b]0;title\x07{\"jsonrpc\"";
    let report = run("acp 1 stdio", fault, &["jsonrpc.frame.json"], PATIENT);
    let frames: Vec<_> = report.checks[0]
        .findings
        .iter()
        .flat_map(|finding| &finding.frames)
        .map(|frame| &frame.text)
        .collect();
    assert!(
        frames.iter().any(|text| *text == "migrating database...")
            && frames.iter().any(|text| text.starts_with('\x1b')),
        "{frames:?}"
    );
    for text in [
        report.to_text(false, true),
        report.to_junit(),
        report.to_html(),
    ] {
        assert!(!text.contains(['\x1b', '\x07']));
    }
}

#[test]
fn credentials_stay_out_of_every_report() {
    let report = run(
        "mcp 2026-07-28 http token",
        "<tools/list => ok {\"echoed\":\"right-token\",\"apiKey\":\"other-secret\"}",
        &["mcp.tools.shape"],
        PATIENT,
    );
    assert_eq!(report.exit_code(), 1);
    for text in [
        report.to_string(),
        report.to_junit(),
        report.to_html(),
        json!(report).to_string(),
    ] {
        assert!(
            text.contains("[redacted]")
                && !text.contains("right-token")
                && !text.contains("other-secret"),
            "{text}"
        );
    }
    let mut command = std::process::Command::new("server");
    command.args([
        "--api-key",
        "one",
        "--token=two",
        "Authorization: Bearer three",
        "postgres://me:four@db",
        "--port",
        "5",
    ]);
    assert_eq!(
        Target::from(command).to_string(),
        "server --api-key [redacted] --token=[redacted] Authorization: [redacted] postgres://me:[redacted]@db --port 5"
    );
}

#[test]
fn a_baseline_excuses_what_it_lists() {
    let stage = Stage::start(Protocol::Mcp).unwrap();
    let check = |baseline| {
        let selection = Selection {
            only: vec!["mcp.list".into()],
            baseline,
            ..Selection::default()
        };
        Checker::new(Protocol::Mcp, target(&stage, "<prompts/list => err -32601"))
            .revision("2026-07-28")
            .select(selection)
            .run()
    };
    let first = check(Baseline::default());
    assert_eq!(
        (first.exit_code(), Baseline::from(&first).to_string()),
        (1, "mcp.list.declared\n".to_owned())
    );
    let second = check(
        "\u{FEFF}# known\r\n\r\n mcp.list.declared # why\r\nmcp.list.stable"
            .parse()
            .unwrap(),
    );
    assert_eq!(second.exit_code(), 0);
    assert!(
        second
            .to_string()
            .contains("can leave the baseline: mcp.list.stable")
    );
    assert!(second.to_junit().contains("failures=\"0\""));
    assert_eq!(
        "a\nb".parse::<Baseline>().unwrap_err(),
        "line 1: no check has the id \"a\""
    );
}

#[test]
fn what_cannot_be_tested_passes_nothing() {
    let silent = || Target::streams(|_, _| {});
    let misspelt = Selection {
        only: vec!["mcp.tool".into()],
        ..Selection::default()
    };
    for (checker, obstacle) in [
        (Checker::new(Protocol::Mcp, silent()), "closed its output"),
        (
            Checker::new(Protocol::Mcp, silent()).revision("1999"),
            "no revision `1999`",
        ),
        (
            Checker::new(Protocol::Mcp, silent()).select(misspelt),
            "matches `mcp.tool`",
        ),
        (Checker::new(Protocol::A2a, silent()), "give a URL"),
        (Checker::new(Protocol::Mcp, "example"), "start with http"),
        (
            Checker::new(
                Protocol::Acp,
                std::process::Command::new("tieline-no-such-program"),
            ),
            "cannot start",
        ),
    ] {
        let report = checker.run();
        assert!(
            report.obstacle.as_ref().unwrap().contains(obstacle),
            "{report}"
        );
        assert_eq!(
            (report.exit_code(), report.with(Status::Pass).count()),
            (2, 0)
        );
    }
}
