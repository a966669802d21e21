//! Shows that each check passes on a sound peer, and fails on one that is broken in its way.
//!
//! A table has sections `[protocol revision transport side]`. A row is a check's id and a
//! [fault](crate::fault). A `given` line changes the sound peer for the indented rows below it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use clap::ValueEnum;
use serde_json::json;
use tieline_conformance::{Checker, Protocol, Report, Selection, Stage, Status, Target};

use crate::{peers, proxy};

const TABLES: [(&str, &str); 4] = [
    ("base", include_str!("mutations/base.txt")),
    ("mcp", include_str!("mutations/mcp.txt")),
    ("acp", include_str!("mutations/acp.txt")),
    ("a2a", include_str!("mutations/a2a.txt")),
];

/// A sound peer, and the rows that break it.
struct Group {
    section: &'static str,
    given: &'static str,
    rows: Vec<(&'static str, &'static str)>,
}

fn groups(table: &'static str) -> Vec<Group> {
    let (mut groups, mut plain) = (Vec::<Group>::new(), 0);
    for line in table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if let Some(section) = line.strip_prefix('[') {
            plain = groups.len();
            groups.push(Group {
                section: section.trim_end_matches(']'),
                given: "",
                rows: Vec::new(),
            });
        } else if let Some(given) = line.strip_prefix("given ") {
            groups.push(Group {
                section: groups[plain].section,
                given,
                rows: Vec::new(),
            });
        } else {
            let at = if line.starts_with(' ') {
                groups.len() - 1
            } else {
                plain
            };
            groups[at]
                .rows
                .push(line.trim().split_once(' ').expect("an id and a fault"));
        }
    }
    groups
}

/// Runs the checks with those ids, or all, against the section's peer with `faults` applied.
pub(crate) fn run(section: &str, faults: &str, ids: &[&str], timeout: Duration) -> Report {
    let words: Vec<_> = section.split(' ').collect();
    let (protocol, revision) = (Protocol::from_str(words[0], false).unwrap(), words[1]);
    let has = |word| words.contains(&word);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap();
    let stage = Stage::start(protocol).ok();
    let url = stage.as_ref().and_then(Stage::url).filter(|_| has("http"));
    let url = url.map(|url| runtime.block_on(proxy::http(url, faults.to_owned())));
    let address = match protocol {
        Protocol::JsonRpc => Some(runtime.block_on(peers::json_rpc())),
        Protocol::Lsp => Some(peers::listen(peers::language_server)),
        _ => stage.as_ref().and_then(Stage::address),
    };
    let (faults, is_lsp) = (faults.to_owned(), protocol == Protocol::Lsp);
    let mut selection = Selection {
        only: ids.iter().map(|id| (*id).to_owned()).collect(),
        ..Selection::default()
    };

    if has("client") {
        let relay = move |stream: std::net::TcpStream| {
            proxy::streams(
                stream.try_clone().unwrap(),
                stream,
                address.unwrap(),
                faults.clone(),
                false,
            )
        };
        let place = url.unwrap_or_else(|| peers::listen(relay).to_string());
        let _ = runtime.block_on(async {
            let drive = async {
                match protocol {
                    Protocol::Mcp => peers::mcp_client(&place, revision).await,
                    Protocol::Acp => peers::acp_client(&place, revision).await,
                    _ => peers::a2a_client(&place).await,
                }
            };
            tokio::time::timeout(timeout * 2, drive).await
        });
        runtime.shutdown_background();
        // The end of the connection is on its way to the stage.
        std::thread::sleep(timeout / 20);
        return stage.unwrap().report(&selection);
    }

    // A check that watches would run every probe, and these take long without giving it more to see.
    let slow = [
        "jsonrpc.input",
        "mcp.call.cancelled",
        "acp.close.cancels",
        "a2a.push",
        "a2a.subscribe.live",
        "a2a.cancel.takes-effect",
    ];
    let is_spared = |slow: &&str| {
        !ids.is_empty()
            && ids.iter().all(|id| !id.starts_with(slow))
            && protocol.checks().any(|check| check.id.starts_with(slow))
    };
    selection.skip = slow
        .into_iter()
        .filter(is_spared)
        .map(str::to_owned)
        .collect();
    let streams = move |input, output| {
        proxy::streams(input, output, address.unwrap(), faults.clone(), is_lsp)
    };
    let mut checker = Checker::new(
        protocol,
        url.map_or_else(|| Target::streams(streams), Target::from),
    )
    .allow_tool("echo", json!({"text": "hi"}))
    .allow_tool("add", json!({"a": 1, "b": 2}))
    .allow_tool("confirm", json!({}));
    if selection.skip.iter().all(|id| id != "mcp.call.cancelled") {
        checker = checker.allow_tool("wait", json!({"ms": 400}));
    }
    if has("token") {
        checker = checker.header("authorization", "Bearer right-token");
    }
    let prompts: &[_] = if protocol == Protocol::Acp {
        &["tour"]
    } else {
        &["hello", "ask", "wait"]
    };
    let report = prompts
        .iter()
        .fold(checker, |checker, text| checker.allow_prompt(*text))
        .revision(revision)
        .select(selection)
        .timeout(timeout)
        .run();
    runtime.shutdown_background();
    report
}

/// A wrong verdict is confirmed with more patience, since the machine may be busy.
fn confirm(
    section: &str,
    faults: &str,
    ids: &[&str],
    wrong: impl Fn(&Report) -> Option<String>,
) -> Option<String> {
    let attempt = |seconds| wrong(&run(section, faults, ids, Duration::from_secs(seconds)));
    attempt(2)
        .and_then(|_| attempt(10))
        .map(|problem| format!("[{section}] {problem}"))
}

fn prove(name: &str) {
    let table = TABLES.iter().find(|table| table.0 == name).unwrap().1;
    let wanted = std::env::var("TIELINE_CHECK").unwrap_or_default();
    let mut groups = groups(table);
    groups.iter_mut().for_each(|group| {
        group
            .rows
            .retain(|(id, _)| wanted.split(',').any(|start| id.starts_with(start)))
    });
    groups.retain(|group| !group.rows.is_empty() || wanted.is_empty());
    let rows = groups.iter().flat_map(|group| {
        [None]
            .into_iter()
            .chain(group.rows.iter().map(Some))
            .map(move |row| (group, row))
    });
    let (jobs, problems) = (Mutex::new(rows), Mutex::new(Vec::new()));
    let work = || {
        while let Some((group, row)) = { jobs.lock().unwrap().next() } {
            let problem = match row {
                None => prove_sound(group),
                Some((id, fault)) => confirm(
                    group.section,
                    &format!("{} && {fault}", group.given),
                    &[id],
                    |report| {
                        let outcome = report
                            .get(id)
                            .unwrap_or_else(|| panic!("no check has the id {id}"));
                        let is_shown = outcome.status > Status::Pass
                            && !outcome.findings[0].message.is_empty();
                        (!is_shown).then(|| {
                            format!(
                                "{id} did not fail: {:?} {:?} {:?}",
                                outcome.status, outcome.reason, report.obstacle
                            )
                        })
                    },
                ),
            };
            problems.lock().unwrap().extend(problem);
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
    let problems = problems.into_inner().unwrap();
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

/// Each of the group's checks passes, and an untouched peer gets no warning at all.
fn prove_sound(group: &Group) -> Option<String> {
    let ids: Vec<_> = group.rows.iter().map(|(id, _)| *id).collect();
    confirm(
        group.section,
        group.given,
        if group.given.is_empty() { &[] } else { &ids },
        |report| {
            let outcomes = ids.iter().map(|id| {
                report
                    .get(id)
                    .unwrap_or_else(|| panic!("no check has the id {id}"))
            });
            let idle = outcomes.filter(|outcome| outcome.status == Status::Skip);
            let mut problems: Vec<_> = idle
                .map(|outcome| format!("{} did not pass: {:?}", outcome.id, outcome.reason))
                .collect();
            if report.obstacle.is_some()
                || report
                    .checks
                    .iter()
                    .any(|outcome| outcome.status > Status::Pass)
            {
                problems.push(format!("a sound peer was accused: {report}"));
            }
            (!problems.is_empty()).then(|| problems.join("\n"))
        },
    )
}

#[test]
fn json_rpc_and_lsp() {
    prove("base");
}

#[test]
fn mcp() {
    prove("mcp");
}

#[test]
fn acp() {
    prove("acp");
}

#[test]
fn a2a() {
    prove("a2a");
}

#[test]
fn every_check_has_a_mutation() {
    let rows = TABLES
        .iter()
        .flat_map(|(_, table)| groups(table))
        .flat_map(|group| group.rows);
    let mutated: BTreeSet<_> = rows.map(|(id, _)| id).collect();
    let all: BTreeSet<_> = Protocol::value_variants()
        .iter()
        .flat_map(|protocol| protocol.checks())
        .map(|check| check.id)
        .collect();
    assert_eq!(
        all.symmetric_difference(&mutated).collect::<Vec<_>>(),
        Vec::<&&str>::new()
    );
    let count = |prefix| all.iter().filter(|id| id.starts_with(prefix)).count();
    assert!(all.len() >= 250 && count("mcp.") >= 90 && count("acp.") >= 70 && count("a2a.") >= 60);
}

#[test]
fn ids_are_distinct() {
    for protocol in Protocol::value_variants() {
        let ids: BTreeSet<_> = protocol.checks().map(|check| check.id).collect();
        assert_eq!(ids.len(), protocol.checks().count());
    }
}
