//! The ready-made files and terminals.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tieline_acp::types::{ReadFileParams, TerminalCommand, WriteFileParams};
use tieline_acp::workspace::{Files, LocalFiles, LocalTerminals, Roots, Terminals};
use tieline_acp::{Client, Limits};

use crate::raw::{Raw, soon};

pub(crate) fn is_alive(process: &str) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/stat", process.trim()));
    status.is_ok_and(|status| !status.contains(") Z "))
}

pub(crate) async fn until_gone(process: &str) {
    soon(async {
        while is_alive(process) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

pub(crate) fn place() -> (TempDir, PathBuf, Roots) {
    let folder = TempDir::new().unwrap();
    let root = folder.path().join("root");
    fs::create_dir(&root).unwrap();
    (folder, root.clone(), Roots::new([root]))
}

pub(crate) fn shell(script: &str) -> TerminalCommand {
    TerminalCommand::new("sh").arg("-c").arg(script)
}

#[cfg(unix)]
#[tokio::test]
async fn no_path_leads_out_of_the_roots() {
    use std::os::unix::fs::symlink;
    let (folder, root, roots) = place();
    fs::write(folder.path().join("secret"), "hunter2").unwrap();
    fs::create_dir(folder.path().join("root2")).unwrap();
    symlink("../secret", root.join("file")).unwrap();
    symlink("..", root.join("folder")).unwrap();
    symlink("../new", root.join("dangling")).unwrap();
    symlink("loop", root.join("loop")).unwrap();
    let ways_out = [
        "../secret",
        "../new",
        "../root2/new",
        "file",
        "folder/secret",
        "folder/new/new",
        "dangling",
        "dangling/",
        "dangling/new",
        "loop",
        "missing/../../secret",
        "missing/../file",
    ];
    let files = LocalFiles::new();
    for path in ways_out
        .map(|way| root.join(way))
        .into_iter()
        .chain(["secret".into()])
    {
        let read = files
            .read(ReadFileParams::new("s", &path), &roots)
            .await
            .map(drop);
        let written = files
            .write(WriteFileParams::new("s", &path, "gone"), &roots)
            .await;
        let ran = LocalTerminals::new()
            .start(shell("true").cwd(&path), &roots)
            .await
            .map(drop);
        for outcome in [read, written, ran] {
            assert_eq!(outcome.unwrap_err().code(), -32602, "{path:?}");
        }
    }
    assert_eq!(
        fs::read_to_string(folder.path().join("secret")).unwrap(),
        "hunter2"
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);

    // A way that leaves and comes back is inside, and so is a root behind a link.
    let linked = Roots::new([root.join("folder/root")]);
    let write = WriteFileParams::new("s", root.join("folder/root/../root/a"), "text");
    files.write(write, &linked).await.unwrap();
    assert_eq!(fs::read_to_string(root.join("a")).unwrap(), "text");
}

#[tokio::test]
async fn reads_are_exact_and_bounded() {
    let (_folder, root, roots) = place();
    let text = "\u{feff}one\r\ntwo\n\nfour";
    fs::write(root.join("text"), text).unwrap();
    fs::write(root.join("binary"), [0xff, 0xfe]).unwrap();
    let params = |name: &str| ReadFileParams::new("s", root.join(name));
    let read = async |params| LocalFiles::new().read(params, &roots).await;
    assert_eq!(read(params("text")).await.unwrap(), text);
    assert_eq!(read(params("text").line(3u32)).await.unwrap(), "\nfour");
    assert_eq!(
        read(params("text").line(0u32).limit(1u32)).await.unwrap(),
        "\u{feff}one\r\n"
    );
    assert_eq!(read(params("text").line(u32::MAX)).await.unwrap(), "");
    assert_eq!(read(params("none")).await.unwrap_err().code(), -32002);
    assert!(
        read(params("binary"))
            .await
            .unwrap_err()
            .message()
            .contains("UTF-8")
    );
    assert!(
        read(params(""))
            .await
            .unwrap_err()
            .message()
            .contains("regular file")
    );

    let small = LocalFiles::new().max_bytes(4);
    let error = small.read(params("text"), &roots).await.unwrap_err();
    assert!(error.message().contains("limit of 4 bytes"));
    assert_eq!(
        small.read(params("text").line(4u32), &roots).await.unwrap(),
        "four"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_write_keeps_a_files_mode_and_its_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (_folder, root, roots) = place();
    fs::write(root.join("script"), "old").unwrap();
    fs::set_permissions(root.join("script"), fs::Permissions::from_mode(0o750)).unwrap();
    symlink("script", root.join("link")).unwrap();
    let write = WriteFileParams::new("s", root.join("link"), "new");
    LocalFiles::read_only()
        .write(write.clone(), &roots)
        .await
        .unwrap_err();
    LocalFiles::new().write(write, &roots).await.unwrap();
    assert_eq!(fs::read_to_string(root.join("script")).unwrap(), "new");
    assert_eq!(
        root.join("script").metadata().unwrap().permissions().mode() & 0o777,
        0o750
    );
    assert_eq!(fs::read_dir(&root).unwrap().count(), 2);
}

#[cfg(unix)]
#[tokio::test]
async fn output_loses_its_front_at_a_character() {
    let (_folder, _, roots) = place();
    let flood = shell("head -c 5000000 /dev/zero; printf 'ééé'");
    for (terminals, command) in [
        (LocalTerminals::new(), flood.clone().output_byte_limit(5u64)),
        (
            LocalTerminals::new().max_bytes(5),
            flood.output_byte_limit(u64::MAX),
        ),
    ] {
        let terminal = terminals.start(command, &roots).await.unwrap();
        assert!(terminal.wait().await.unwrap().is_success());
        let output = terminal.output().await.unwrap();
        assert_eq!((&*output.output, output.truncated), ("éé", true));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn arguments_stay_text_and_a_missing_program_is_named() {
    let (_folder, _, roots) = place();
    let terminals = LocalTerminals::new();
    let terminal = terminals
        .start(TerminalCommand::new("echo").arg("$HOME; *"), &roots)
        .await
        .unwrap();
    terminal.wait().await.unwrap();
    assert_eq!(terminal.output().await.unwrap().output, "$HOME; *\n");
    let missing = terminals
        .start(TerminalCommand::new("no-such-program"), &roots)
        .await;
    assert!(
        missing
            .err()
            .unwrap()
            .into_reply()
            .message
            .contains("no-such-program")
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_command_and_its_children_end_with_their_terminal_session_or_connection() {
    for end in ["release", "session", "connection"] {
        let (_folder, root, _) = place();
        let limits = Limits::default().closing_grace(Duration::from_secs(3600));
        let builder = Client::builder().terminals(LocalTerminals::new());
        let (mut agent, client) = Raw::agent(builder.limits(limits), 1).await;
        let (session, _) = tokio::join!(
            client.new_session(root),
            agent.answer(json!({"sessionId": "s"}))
        );
        let command =
            json!({"sessionId": "s", "command": "sh", "args": ["-c", "sleep 300 & echo $!; wait"]});
        let mut terminal = agent.call("terminal/create", command).await["result"].take();
        terminal["sessionId"] = "s".into();
        let child = loop {
            let output = agent.call("terminal/output", terminal.clone()).await;
            match output["result"]["output"].as_str().unwrap() {
                "" => tokio::time::sleep(Duration::from_millis(20)).await,
                child => break child.to_owned(),
            }
        };
        assert!(is_alive(&child));
        agent
            .request(1, "terminal/wait_for_exit", terminal.clone())
            .await;
        match end {
            "release" => agent.request(2, "terminal/release", terminal).await,
            "session" => drop(session),
            _ => agent.hang_up().await,
        }
        until_gone(&child).await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn output_is_whole_characters_within_the_limit_whatever_the_bytes() {
    let (_folder, _, roots) = place();
    let terminals = LocalTerminals::new().max_bytes(8);
    let binary = shell(r"printf '\377\377\377\377\377ab'");
    let binary = terminals.start(binary, &roots).await.unwrap();
    binary.wait().await.unwrap();
    let output = binary.output().await.unwrap();
    assert_eq!(
        (&*output.output, output.truncated),
        ("\u{fffd}\u{fffd}ab", true)
    );

    let halfway = shell(r"printf 'a\303'; exec sleep 300");
    let halfway = terminals.start(halfway, &roots).await.unwrap();
    let mut text = String::new();
    while text.is_empty() {
        text = soon(halfway.output()).await.unwrap().output;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(text, "a");
}

#[cfg(unix)]
#[tokio::test]
async fn a_write_keeps_a_files_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let (_folder, root, roots) = place();
    let file = root.join("theirs");
    fs::write(&file, "old").unwrap();
    // Only root can give it away. For anyone else it stays their own.
    let _ = chown(&file, Some(4321), Some(4321));
    let owner = || file.metadata().map(|it| (it.uid(), it.gid())).unwrap();
    let (before, write) = (owner(), WriteFileParams::new("s", &file, "new"));
    LocalFiles::new().write(write, &roots).await.unwrap();
    assert_eq!(owner(), before);
}
