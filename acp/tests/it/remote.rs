//! Agents on WebSocket, and the MCP servers that clients name.

use std::net::SocketAddr;
use std::path::Path;

use serde_json::{Map, Value};
use tempfile::TempDir;
use tieline_acp::agent::Confinement;
use tieline_acp::http::{AddressFilter, Auth, Listener};
use tieline_acp::types::{McpServer, NamedValue, Setup, StdioServer};
use tieline_acp::{
    CancelToken, Client, ErrorKind, Prompt, Server, StopReason, Store, Turn, Version,
};
use tokio::task::JoinHandle;

use crate::raw::{CWD, parrot, server, soon};

struct Running {
    address: SocketAddr,
    stop: CancelToken,
    task: JoinHandle<tieline_acp::Result<()>>,
}

impl Running {
    async fn start(server: Server, address: &str) -> Self {
        let (listener, stop) = (Listener::bind(address).await.unwrap(), CancelToken::new());
        let address = listener.local_addr();
        let task = tokio::spawn(server.serve_on(listener.shutdown_on(stop.cancelled())));
        Self {
            address,
            stop,
            task,
        }
    }

    fn url(&self) -> String {
        format!("ws://{}/acp", self.address)
    }
}

#[tokio::test]
async fn a_token_is_needed_and_names_the_caller() {
    let agent = server(async |_: Prompt, turn: Turn| {
        turn.say(turn.editor().caller().is_some().to_string())
            .await?;
        Ok(StopReason::EndTurn)
    });
    let running = Running::start(agent.auth(Auth::token("right")), "127.0.0.1:0").await;
    for builder in [Client::builder(), Client::builder().bearer("wrong")] {
        let error = builder.connect(running.url()).await.unwrap_err();
        assert!(error.to_string().contains("401"), "{error}");
    }
    let client = Client::builder()
        .bearer("right")
        .connect(running.url())
        .await
        .unwrap();
    let mut session = client
        .new_session(std::env::current_dir().unwrap())
        .await
        .unwrap();
    assert_eq!(session.prompt("who").text().await.unwrap(), "true");

    // With no confinement set, the working directory is the one root.
    let outside = std::env::current_dir().unwrap().join("..");
    assert_eq!(
        client.new_session(outside).await.unwrap_err().code(),
        -32602
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_confined_client_leaves_no_root_and_runs_no_command() {
    let folder = TempDir::new().unwrap();
    let (root, ran) = (folder.path().join("root"), folder.path().join("ran"));
    std::fs::create_dir_all(root.join("project")).unwrap();
    std::os::unix::fs::symlink(folder.path(), root.join("out")).unwrap();
    let allowed = McpServer::stdio("any", "/bin/true", ["a"]);
    let confinement = Confinement::new([&root]).allow_server(allowed.clone());
    let agent = parrot()
        .mcp_servers()
        .additional_directories()
        .confine(confinement);
    let client = Client::over(agent.in_process().unwrap()).await.unwrap();

    let inside = || Setup::new(root.join("project"));
    let preload = [NamedValue::new("LD_PRELOAD", "x")];
    for setup in [
        Setup::new(folder.path()),
        Setup::new(root.join("out")),
        Setup::new(root.join("project/../..")),
        Setup::new(root.join("missing")),
        inside().additional_directories([folder.path().into()]),
        inside().mcp_server(McpServer::stdio("x", "/bin/touch", [ran.to_str().unwrap()])),
        inside().mcp_server(McpServer::stdio("x", "/bin/true", ["b"])),
        inside().mcp_server(McpServer::Stdio(StdioServer::new(
            "x",
            "/bin/true",
            ["a".into()],
            preload,
        ))),
        inside().mcp_server(McpServer::http("x", "file:///mcp")),
    ] {
        let refusal = client
            .new_session(setup.clone())
            .await
            .expect_err(&format!("{setup:?}"));
        assert_eq!(refusal.code(), -32602);
    }
    assert!(!ran.exists());
    client
        .new_session(inside().mcp_server(allowed))
        .await
        .unwrap();
}

/// An agent that says what the tool that its prompt names gives.
fn tool_user() -> Server {
    let agent = server(async |prompt: Prompt, turn: Turn| {
        let call = turn.mcp_host().await.call_tool(&prompt.text(), Map::new());
        turn.say(call.await.map_err(|error| error.forward())?.text())
            .await?;
        Ok(StopReason::EndTurn)
    });
    agent.mcp_servers()
}

#[tokio::test]
async fn a_url_passes_the_address_filter_and_then_becomes_a_host() {
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr());
    let tools = tieline_mcp::Server::new("web", "1").tool("greet", "Greets", async || "hello");
    tokio::spawn(tools.serve_on(listener));
    let here = std::env::current_dir().unwrap();
    let setup = Setup::new(&here).mcp_server(McpServer::http("web", url));
    let open = async |confinement| {
        let transport = tool_user().confine(confinement).in_process()?;
        Client::over(transport)
            .await?
            .new_session(setup.clone())
            .await
    };
    assert_eq!(
        open(Confinement::new([&here])).await.unwrap_err().code(),
        -32602
    );
    let filter = AddressFilter::public().allow_loopback();
    let mut session = open(Confinement::new([&here]).address_filter(filter))
        .await
        .unwrap();
    assert_eq!(session.prompt("web__greet").text().await.unwrap(), "hello");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_named_program_runs_in_the_sessions_directory_and_ends_with_it() {
    let folder = TempDir::new().unwrap();
    // It exits at the probe, so that only what it did first is seen.
    let script = "echo $$ $GREETING > started; read _";
    let env = [NamedValue::new("GREETING", "hello")];
    let named = StdioServer::new("sh", "/bin/sh", ["-c".into(), script.into()], env);
    let client = Client::over(tool_user().in_process().unwrap())
        .await
        .unwrap();
    let setup = Setup::new(folder.path()).mcp_server(McpServer::Stdio(named));
    let mut session = client.new_session(setup).await.unwrap();
    soon(session.prompt("sh__none")).await.unwrap_err();
    session.close().await.unwrap();
    let started = std::fs::read_to_string(folder.path().join("started")).unwrap();
    let (process, greeting) = started.split_once(' ').unwrap();
    assert_eq!(greeting, "hello\n");
    crate::workspace::until_gone(process).await;
}

#[tokio::test]
async fn errors_and_list_changes_cross_the_tunnel() {
    let tools = tieline_mcp::Server::new("ui", "1").tool("first", "First", async || "1");
    let live = tools.live();
    let agent = server(async move |_: Prompt, turn: Turn| {
        let host = turn.mcp_host().await;
        let unknown = host
            .client("ui")
            .await?
            .call::<Value>("none", Map::new())
            .await;
        turn.say(unknown.unwrap_err().code().to_string()).await?;
        let changed = host.changed();
        live.add(tieline_mcp::ToolDef::new("second", "Second", async || "2"))?;
        changed.await;
        turn.say(format!(
            " {}",
            host.call_tool("ui__second", Map::new()).await?.text()
        ))
        .await?;
        Ok(StopReason::EndTurn)
    });
    let builder = Client::builder().mcp_server("ui", move || tools.in_process());
    let client = builder
        .over(agent.mcp_servers().in_process().unwrap())
        .await
        .unwrap();
    let setup = Setup::new(CWD).mcp_server(McpServer::in_client("ui"));
    let mut session = client.new_session(setup).await.unwrap();
    assert_eq!(soon(session.prompt("go").text()).await.unwrap(), "-32602 2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_reconnects_and_resumes_when_its_agent_is_back() {
    let agent = |root: &Path, store: &Store| {
        let agent = server(async |prompt: Prompt, turn: Turn| {
            turn.say(turn.transcript().await?.entries().len().to_string())
                .await?;
            if prompt.text() == "wait" {
                std::future::pending::<()>().await;
            }
            Ok(StopReason::EndTurn)
        });
        agent.store(store.clone()).confine(Confinement::new([root]))
    };
    for version in [Version::V1, Version::V2] {
        let (folder, store) = (TempDir::new().unwrap(), Store::memory());
        let first = Running::start(agent(folder.path(), &store), "127.0.0.1:0").await;
        let client = Client::builder()
            .max_version(version)
            .connect(first.url())
            .await
            .unwrap();
        let mut session = client.new_session(folder.path()).await.unwrap();
        let mut turn = session.prompt("wait");
        while turn.next().await.unwrap().unwrap().text().is_none() {}

        first.stop.cancel();
        assert!(!soon(turn).await.is_ok_and(|reason| reason.is_success()));
        soon(client.peer().closed()).await;
        soon(first.task).await.unwrap().unwrap();
        let address = first.address.to_string();
        let back = Running::start(agent(folder.path(), &store), &address);
        let (answer, _second) = tokio::join!(soon(session.prompt("again").text()), back);
        assert_eq!(answer.unwrap(), "3");

        client.close().await;
        assert_eq!(
            session.prompt("again").await.unwrap_err().kind(),
            ErrorKind::Closed
        );
    }
}
