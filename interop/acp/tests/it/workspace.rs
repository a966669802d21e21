//! Files, commands and MCP servers. On v1 they are the client's, and on v2 the agent's own.

use std::fs;

use tieline_acp::Client;
use tieline_acp::types::{McpServer, Setup};
use tieline_acp::workspace::{LocalFiles, LocalTerminals};

use crate::rig::{Rig, ask};

pub(crate) async fn files_stay_inside_the_roots(rig: &Rig) {
    let mut session = rig
        .session_of(Client::builder().files(LocalFiles::new()))
        .await;
    assert_eq!(
        ask(&mut session, "write new/a.txt one\r\ntwo\nthree").await,
        "written"
    );
    assert_eq!(
        fs::read_to_string(rig.cwd().join("new/a.txt")).unwrap(),
        "one\r\ntwo\nthree"
    );
    assert_eq!(
        ask(&mut session, "read new/a.txt").await,
        "one\r\ntwo\nthree"
    );
    assert_eq!(ask(&mut session, "line new/a.txt").await, "two\n");

    fs::write(rig.cwd().join("../secret"), "hunter2").unwrap();
    for prompt in ["read ../secret", "write ../secret gone"] {
        assert!(
            ask(&mut session, prompt)
                .await
                .contains("inside the allowed directories")
        );
    }
    assert_eq!(
        fs::read_to_string(rig.cwd().join("../secret")).unwrap(),
        "hunter2"
    );
}

pub(crate) async fn commands_run_and_are_killed(rig: &Rig) {
    let mut session = rig
        .session_of(Client::builder().terminals(LocalTerminals::new()))
        .await;
    let answer = ask(&mut session, "run basename $PWD; echo oops >&2; exit 3").await;
    assert_eq!(answer, "work\noops Some(3)");
    assert_eq!(ask(&mut session, "kill").await, "success: false");
}

pub(crate) async fn an_mcp_server_inside_the_client_is_reached(rig: &Rig) {
    let hello = async |_: serde_json::Map<_, _>, context: tieline_mcp::Context| {
        context.progress(1.0, None).await.map(|()| "hello")
    };
    let server = tieline_mcp::Server::new("inside", "1").tool("greet", "Greets", hello);
    let client = rig.start(
        Client::builder().mcp_server("ui", move || server.in_process()),
        false,
    );
    let setup = Setup::new(rig.cwd()).mcp_server(McpServer::in_client("ui"));
    let mut session = client.await.new_session(setup).await.unwrap();
    assert_eq!(ask(&mut session, "mcp ui__greet").await, "progress hello");
}
