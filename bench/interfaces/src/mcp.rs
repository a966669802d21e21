//! MCP jobs.

use std::time::Duration;

use tieline_gateway::Proxy;
use tieline_http::Listener;
use tieline_mcp::{Client, Result, Server, ServerConfig};

use crate::{Route, cpu, pipe};

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Add {
    a: usize,
    b: usize,
}

async fn add(Add { a, b }: Add) -> usize {
    a + b
}

async fn over_pipe(server: Server) -> Result<Client> {
    let (ours, theirs) = pipe();
    tokio::spawn(server.serve(theirs));
    Client::over(ours).await
}

async fn connect(route: Route, server: Server) -> Result<Client> {
    match route {
        Route::InProcess => Client::over(server.in_process()?).await,
        Route::Bytes => over_pipe(server).await,
        Route::Http => {
            let listener = Listener::bind("127.0.0.1:0").await?;
            let url = format!("http://{}/mcp", listener.local_addr());
            tokio::spawn(server.serve_on(listener));
            Client::connect(&url).await
        }
        Route::Gateway => {
            let behind = ServerConfig::connected("calc", over_pipe(server).await?);
            over_pipe(
                Proxy::start([behind])
                    .await
                    .mount(Server::new("gateway", "1")),
            )
            .await
        }
    }
}

pub(crate) async fn calls(route: Route, count: usize) -> Result<Duration> {
    let client = connect(route, Server::new("calc", "1").tool("add", "Adds", add)).await?;
    let tool = client.list_tools().await?.swap_remove(0).name;
    cpu(async {
        for a in 0..count {
            assert_eq!(client.call::<usize>(&tool, Add { a, b: 1 }).await?, a + 1);
        }
        Ok(())
    })
    .await
}

pub(crate) async fn binary(route: Route, kib: usize) -> Result<Duration> {
    let bytes: Vec<u8> = (0..kib << 10).map(|at| ((at * at) >> 3) as u8).collect();
    let served = bytes.clone();
    let server = Server::new("files", "1").resource("file:///a", "a", async move || served);
    let client = connect(route, server).await?;
    cpu(async {
        let result = client.read_resource("file:///a").await?;
        assert!(result.contents[0].bytes().is_some_and(|read| read == bytes));
        Ok(())
    })
    .await
}

pub(crate) async fn tools(count: usize) -> Result<Duration> {
    cpu(async {
        let grow = |server: Server, n| server.tool(format!("add_{n}"), "Adds", add);
        let client = over_pipe((0..count).fold(Server::new("calc", "1"), grow)).await?;
        let tools = client.list_tools().await?;
        assert_eq!(tools.len(), count);
        for tool in tools {
            assert_eq!(
                client.call::<usize>(&tool.name, Add { a: 1, b: 1 }).await?,
                2
            );
        }
        Ok(())
    })
    .await
}
