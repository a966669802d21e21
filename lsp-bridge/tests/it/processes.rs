//! The command, and the lifetime of the processes that it starts.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tieline_lsp_bridge::{Config, ServerConfig, WorkspaceError};

use crate::fake::{Project, TWO_FILES, eventually};

/// Relays to the scripted server, starts a child, and ignores `exit`, end of input and SIGTERM.
const STUBBORN: &str = "trap '' TERM HUP PIPE; sleep 300 & echo $$ $! >../pids; \
    exec 3<>/dev/tcp/127.0.0.1/$0; cat <&3 & cat >&3; sleep 300";

fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[tokio::test]
async fn servers_and_their_children_end_however_the_bridge_does() {
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let project = Project::new(TWO_FILES);
        let command = json!(["bash", "-c", STUBBORN, project.port.to_string()]);
        project.write(
            "../bridge.toml",
            format!(
                "[servers.toy]\ncommand = {command}\nextensions = ['toy']\nready = 'immediate'"
            ),
        );
        let mut bridge = Command::new(env!("CARGO_BIN_EXE_tieline-lsp-bridge"))
            .args(["--config", "../bridge.toml"])
            .current_dir(&project.root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut input, mut output) = (
            bridge.stdin.take().unwrap(),
            BufReader::new(bridge.stdout.take().unwrap()).lines(),
        );
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        for message in [
            json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
            json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
            json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "references", "arguments": { "symbol": "work" } } }),
        ] {
            writeln!(input, "{message}").unwrap();
        }
        assert!(
            output
                .nth(1)
                .unwrap()
                .unwrap()
                .contains("2 uses in 2 files")
        );
        assert_eq!(
            project.received("initialize")[0]["params"]["processId"],
            bridge.id()
        );
        let pids = project.read("../pids");
        assert!(pids.split_whitespace().all(is_running));

        match signal {
            Some(signal) => kill_process(Pid::from_child(&bridge), signal).unwrap(),
            None => drop(input),
        }
        eventually(|| !pids.split_whitespace().any(is_running)).await;
        let status = bridge.wait().unwrap();
        let orderly = signal != Some(Signal::KILL);
        assert_eq!(
            (status.success(), project.received("exit").len()),
            (orderly, orderly.into())
        );
    }
}

#[tokio::test]
async fn dropping_a_workspace_ends_its_servers() {
    let project = Project::new(TWO_FILES);
    let server = ServerConfig::command("toy", ["bash", "-c", STUBBORN, &project.port.to_string()])
        .extensions(["toy"]);
    let workspace = project.open_with(Config::empty().server(server));
    workspace.outline("a.toy").await.unwrap();
    drop(workspace);
    eventually(|| !project.read("../pids").split_whitespace().any(is_running)).await;
}

#[tokio::test]
async fn a_crash_quotes_the_servers_last_words() {
    let project = Project::new(TWO_FILES);
    let server = ServerConfig::command("toy", ["sh", "-c", "echo out of cheese >&2; exit 3"])
        .extensions(["toy"]);
    let error = project
        .open_with(Config::empty().server(server))
        .references("work")
        .await
        .unwrap_err();
    assert!(
        matches!(&error, WorkspaceError::Crashed { cause, .. } if cause.contains("out of cheese")),
        "{error}"
    );
}

#[tokio::test]
async fn a_preset_skips_a_program_that_is_not_the_server() {
    use std::os::unix::fs::PermissionsExt;

    let project = Project::new(&[("a.rs", ""), ("a.ts", "")]);
    for (name, script, file) in [
        ("rust-analyzer", "exit 1", "a.rs"),
        ("tsc", "echo Version 6.0.3", "a.ts"),
    ] {
        project.write(&format!("../bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        let folder = project.root.with_file_name("bin");
        std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755)).unwrap();
        let preset = ServerConfig::preset(name).unwrap().env("PATH", folder);
        let outcome = project
            .open_with(Config::empty().server(preset))
            .outline(file)
            .await;
        assert!(
            matches!(outcome, Err(WorkspaceError::NoServer { .. })),
            "{outcome:?}"
        );
    }
}
