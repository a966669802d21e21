//! Sound peers: our own servers and clients, and a small language server.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};
use tieline_acp::types::PermissionRequest;
use tieline_acp::workspace::LocalFiles;
use tieline_jsonrpc::{Endpoint, Result, Router, Transport};
use tieline_mcp::types::ElicitResult;

/// Hands each connection to `serve`, on a thread of its own.
pub(crate) fn listen(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            stream.set_nodelay(true).unwrap();
            thread::spawn(move || serve(stream));
        }
    });
    address
}

pub(crate) async fn json_rpc() -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(async {
                Endpoint::new()
                    .serve(Transport::tcp(stream)?, Router::new())
                    .await
            });
        }
    });
    address
}

pub(crate) fn language_server(mut stream: TcpStream) {
    let (mut is_up, mut is_down) = (false, false);
    for line in BufReader::new(stream.try_clone().unwrap())
        .lines()
        .map_while(|line| line.ok())
    {
        let message: Value = line
            .trim_start_matches('\u{FEFF}')
            .parse()
            .unwrap_or_default();
        let outcome = match message["method"].as_str() {
            Some("exit") => return,
            _ if message.is_null() => Err(-32700),
            _ if message.get("id").is_none() || message.get("result").is_some() => continue,
            None => Err(-32600),
            _ if is_down || message["jsonrpc"] != "2.0" => Err(-32600),
            Some("initialize") => Ok(json!({"capabilities": {}})),
            _ if !is_up => Err(-32002),
            Some("shutdown") => Ok(Value::Null),
            _ => Err(-32601),
        };
        is_up |= outcome.is_ok();
        is_down |= outcome == Ok(Value::Null);
        let reply = match outcome {
            Ok(result) => json!({"jsonrpc": "2.0", "id": message["id"], "result": result}),
            Err(code) => {
                json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": code, "message": "no"}})
            }
        };
        let _ = stream.write_all(format!("{reply}\n").as_bytes());
    }
}

async fn tcp(address: &str) -> Result<Transport> {
    Transport::tcp(tokio::net::TcpStream::connect(address).await?)
}

/// The clients go on after an error, since a fault may have caused it.
pub(crate) async fn mcp_client(place: &str, revision: &str) -> Result<()> {
    let builder =
        tieline_mcp::Client::builder().revision(tieline_mcp::Revision::parse(revision).unwrap());
    let builder =
        builder.on_form(async |_| Ok(ElicitResult::new(tieline_mcp::types::ElicitAction::Decline)));
    let client = if place.starts_with("http") {
        builder.connect(place).await?
    } else {
        builder.over(tcp(place).await?).await?
    };
    let _ = client.list_tools().await;
    let _ = client.call_tool("echo", json!({"text": "hi"})).await;
    let _ = client.call_tool("confirm", json!({})).await;
    let _ = client
        .call_tool("wait", json!({"ms": 5000}))
        .timeout(Some(std::time::Duration::from_millis(100)))
        .await;
    let _ = client.get_prompt("hello", json!({})).await;
    client.close().await;
    Ok(())
}

pub(crate) async fn acp_client(place: &str, revision: &str) -> Result<()> {
    let version = if revision == "1" {
        tieline_acp::Version::V1
    } else {
        tieline_acp::Version::V2
    };
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("tieline-check-unknown"), "text")?;
    let builder = tieline_acp::Client::builder()
        .info("test", "1")
        .max_version(version)
        .files(LocalFiles::new());
    let client = builder
        .on_permission(async |request: PermissionRequest| request.allow())
        .over(tcp(place).await?)
        .await?;
    let mut session = client.new_session(folder.path()).await?;
    let _ = session.prompt("tour").await;
    // The second tour is cancelled while its question is open.
    let handle = session.handle();
    session.on_permission(async move |_: PermissionRequest| {
        handle.cancel();
        std::future::pending().await
    });
    let _ = session.prompt("tour").await;
    let _ = client.sessions().await;
    client.close().await;
    Ok(())
}

pub(crate) async fn a2a_client(url: &str) -> Result<()> {
    let client = tieline_a2a::Client::connect(url).await?;
    let _ = client.run("one").await;
    let _ = client.send("two").await;
    let _ = client.stream("three").await;
    Ok(())
}
