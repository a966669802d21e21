//! Child processes, and standard input and output.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use futures::executor::block_on;
use serde_json::{Value, json};
use tieline_jsonrpc::{ErrorKind, Peer, ProcessGuard, Router, Transport};

use crate::support::{request, router, soon, values};

const ROLE: &str = "TIELINE_TEST_ROLE";

/// This program, running `test` again in another [role](play_role).
fn again(test: &str, role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let test = format!("processes::{test}");
    command.args(["--exact", &test, "--nocapture", "--quiet"]);
    command.env(ROLE, role);
    command
}

/// Never returns in a process that [`again`] started.
fn play_role(test: &'static str) {
    let Ok(role) = std::env::var(ROLE) else {
        return;
    };
    let code = match &*role {
        "complain" => {
            std::io::stdin().lines().next();
            eprintln!("no API key");
            3
        }
        "parent" => again(test, "sleep").status().unwrap().success().into(),
        "sleep" => {
            eprintln!("asleep");
            std::thread::sleep(std::time::Duration::from_secs(3600));
            0
        }
        "count" => std::io::read_to_string(std::io::stdin()).unwrap().len() as i32,
        "serve" => {
            let steal = async move || again(test, "count").status().map(|status| status.code());
            let own = Router::new().method("print", async || println!("stray"));
            let serve = router().merge(own).method("steal", steal).serve_stdio();
            let runtime = tokio::runtime::Runtime::new().unwrap();
            runtime.block_on(serve).is_err().into()
        }
        other => panic!("no role is named {other}"),
    };
    std::process::exit(code)
}

#[cfg(unix)]
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[tokio::test]
async fn a_childs_exit_status_and_last_words_are_in_the_error() {
    const TEST: &str = "a_childs_exit_status_and_last_words_are_in_the_error";
    play_role(TEST);
    let peer = Peer::spawn(again(TEST, "complain")).unwrap();
    let error = soon(peer.call::<_, ()>("m", ())).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Closed);
    let message = error.message();
    assert!(
        message.contains(": 3") && message.contains("no API key"),
        "{error}"
    );
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let error = Peer::spawn(Command::new("no-such-program")).unwrap_err();
    assert!(error.message().contains("`no-such-program`"), "{error}");
}

#[cfg(windows)]
#[test]
fn a_batch_file_is_found_without_its_extension() {
    let name = std::env::temp_dir().join(format!("tieline-{}", std::process::id()));
    std::fs::write(name.with_extension("cmd"), "@exit 7\r\n").unwrap();
    let status = tieline_jsonrpc::Process::command(&name).status();
    std::fs::remove_file(name.with_extension("cmd")).unwrap();
    assert_eq!(status.unwrap().code(), Some(7));
}

#[test]
fn dropping_the_guard_ends_a_child_and_its_descendants_with_no_runtime() {
    const TEST: &str = "dropping_the_guard_ends_a_child_and_its_descendants_with_no_runtime";
    play_role(TEST);
    assert_family_ends(again(TEST, "parent"));
}

#[cfg(unix)]
#[test]
fn a_family_that_ignores_sigterm_ends_too() {
    assert_family_ends(shell("trap '' TERM; sleep 3600 & echo asleep >&2; wait"));
}

/// The pipe ends only when the child and its grandchild have both gone.
fn assert_family_ends(mut command: Command) {
    let (mut output, writer) = std::io::pipe().unwrap();
    let guard = ProcessGuard::spawn(command.stdout(Stdio::null()).stderr(writer)).unwrap();
    drop(command);
    let mut word = [0; 7];
    output.read_exact(&mut word).unwrap();
    assert_eq!(&word, b"asleep\n");
    let process = (*guard).clone();
    drop(guard);
    assert_eq!(output.read(&mut [0]).unwrap(), 0);
    assert!(!block_on(process.wait()).unwrap().success());
}

#[test]
fn a_child_ends_with_its_runtime() {
    const TEST: &str = "a_child_ends_with_its_runtime";
    play_role(TEST);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (say, said) = std::sync::mpsc::sync_channel(1);
    let on_stderr = move |line: &str| drop(say.try_send(line.to_owned()));
    let peer = runtime.block_on(async {
        Peer::over(Transport::spawn_with_stderr(again(TEST, "sleep"), on_stderr).unwrap()).unwrap()
    });
    assert_eq!(said.recv().unwrap(), "asleep");
    let process = peer.process().unwrap().clone();
    drop(runtime);
    drop(peer);
    assert!(!block_on(process.wait()).unwrap().success());
}

/// `cat` sends each request back, and then the reply that this side gives to it.
#[cfg(unix)]
#[test]
fn a_child_is_reached_on_another_executor() {
    use tieline_jsonrpc::{Endpoint, Runtime};

    let endpoint = Endpoint::new().runtime(Runtime::new(crate::executor::Threads));
    let transport = Transport::spawn(Command::new("cat")).unwrap();
    let peer = endpoint.connect(transport, router()).unwrap();
    let long = ["x".repeat(1 << 20)];
    assert_eq!(block_on(peer.call("echo", long.clone())).ok(), Some(long));
    block_on(peer.close());
    assert!(peer.process().unwrap().status().unwrap().success());
}

#[test]
fn a_stdio_server_keeps_its_streams_from_its_handlers() {
    const TEST: &str = "a_stdio_server_keeps_its_streams_from_its_handlers";
    play_role(TEST);
    let input = ["print", "steal", "echo"].map(|m| format!("{}\n", request(m, m, json!([]))));
    let (reader, writer) = std::io::pipe().unwrap();
    let kinds: [(Stdio, Box<dyn Write>); _] = [
        (reader.into(), Box::new(writer)),
        #[cfg(unix)]
        {
            let (socket, far_end) = std::os::unix::net::UnixStream::pair().unwrap();
            (std::os::fd::OwnedFd::from(far_end).into(), Box::new(socket))
        },
    ];
    for (stdin, mut writer) in kinds {
        let child = again(TEST, "serve")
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

#[cfg(unix)]
#[test]
fn a_stdio_server_leaves_its_streams_blocking() {
    use std::os::fd::OwnedFd;

    use rustix::fs::{OFlags, fcntl_getfl};

    const TEST: &str = "a_stdio_server_leaves_its_streams_blocking";
    play_role(TEST);
    let (input, _) = std::io::pipe().unwrap();
    let (_reader, output) = std::io::pipe().unwrap();
    let (socket, both) = std::os::unix::net::UnixStream::pair().unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    let kinds: [[OwnedFd; 2]; 2] = [
        [input.into(), output.into()],
        [both.try_clone().unwrap().into(), both.into()],
    ];
    for streams in kinds {
        let [input, output] = streams.each_ref().map(|it| it.try_clone().unwrap());
        let status = again(TEST, "serve").stdin(input).stdout(output).status();
        assert!(status.unwrap().success());
        for stream in streams {
            assert!(!fcntl_getfl(stream).unwrap().contains(OFlags::NONBLOCK));
        }
    }
}
