//! Child processes, and standard input and output.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use futures::executor::block_on;
use serde_json::{Value, json};
use tieline_jsonrpc::{Endpoint, ErrorKind, Peer, ProcessGuard, Router, Runtime, Transport};

use crate::executor::Threads;
use crate::support::{request, router, soon, values};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[tokio::test]
async fn a_childs_exit_status_and_last_words_are_in_the_error() {
    let peer = Peer::spawn(shell("read _; echo no API key >&2; exit 3")).unwrap();
    let error = soon(peer.call::<_, ()>("m", ())).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Closed);
    let message = error.message();
    assert!(
        message.contains("3") && message.contains("no API key"),
        "{error}"
    );
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let error = Peer::spawn(Command::new("no-such-program")).unwrap_err();
    assert!(error.message().contains("`no-such-program`"), "{error}");
}

/// The pipe ends only when the child and its grandchild, who ignore SIGTERM, have both gone.
#[test]
fn dropping_the_guard_ends_a_child_and_its_descendants_with_no_runtime() {
    let (mut output, writer) = std::io::pipe().unwrap();
    let mut command = shell("trap '' TERM; sleep 3600 & echo; wait");
    let guard = ProcessGuard::spawn(command.stdout(writer)).unwrap();
    drop(command);
    output.read_exact(&mut [0]).unwrap();
    let process = (*guard).clone();
    drop(guard);
    assert_eq!(output.read(&mut [0]).unwrap(), 0);
    assert!(!block_on(process.wait()).unwrap().success());
}

#[test]
fn a_child_ends_with_its_runtime() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let peer = runtime.block_on(async { Peer::spawn(shell("sleep 3600")).unwrap() });
    let process = peer.process().unwrap().clone();
    drop(runtime);
    drop(peer);
    assert!(!block_on(process.wait()).unwrap().success());
}

/// `cat` sends each request back, and then the reply that this side gives to it.
#[test]
fn a_child_is_reached_on_another_executor() {
    let endpoint = Endpoint::new().runtime(Runtime::new(Threads));
    let transport = Transport::spawn(Command::new("cat")).unwrap();
    let peer = endpoint.connect(transport, router()).unwrap();
    let long = ["x".repeat(1 << 20)];
    assert_eq!(block_on(peer.call("echo", long.clone())).ok(), Some(long));
    block_on(peer.close());
    assert!(peer.process().unwrap().status().unwrap().success());
}

const CHILD: &str = "TIELINE_TEST_SERVES_STDIO";

/// This test runs a second time in a child process, as the server.
#[test]
fn a_stdio_server_keeps_its_streams_from_its_handlers() {
    if std::env::var_os(CHILD).is_some() {
        serve_and_exit();
    }
    let input = ["print", "steal", "echo"].map(|m| format!("{}\n", request(m, m, json!([]))));
    let (socket, far_end) = std::os::unix::net::UnixStream::pair().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    let kinds: [(Stdio, Box<dyn Write>); 2] = [
        (reader.into(), Box::new(writer)),
        (std::os::fd::OwnedFd::from(far_end).into(), Box::new(socket)),
    ];
    for (stdin, mut writer) in kinds {
        let name = "processes::a_stdio_server_keeps_its_streams_from_its_handlers";
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", name, "--nocapture", "--quiet"])
            .env(CHILD, "1")
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        writer.write_all(input.concat().as_bytes()).unwrap();
        drop(writer);
        let output = child.unwrap().wait_with_output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        // The test harness has its say before the server starts.
        let mut replies = values(&stdout[stdout.find('{').unwrap()..]);
        replies.sort_by_key(|reply| reply["id"].to_string());
        let results = Value::from_iter(replies.iter().map(|reply| reply["result"].clone()));
        assert_eq!(results, json!([[], null, 0]));
        assert!(String::from_utf8_lossy(&output.stderr).contains("stray"));
    }
}

fn serve_and_exit() -> ! {
    let steal = async || {
        let cat = Command::new("cat").stdin(Stdio::inherit()).output();
        cat.map(|output| output.stdout.len())
    };
    let own = Router::new().method("print", async || println!("stray"));
    let serve = router().merge(own).method("steal", steal).serve_stdio();
    let served = tokio::runtime::Runtime::new().unwrap().block_on(serve);
    std::process::exit(served.is_err().into())
}
