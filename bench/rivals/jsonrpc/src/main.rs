//! `echo-service jsonrpc ADDR` on jsonrpsee.

use jsonrpsee::RpcModule;
use jsonrpsee::server::{Server, ServerConfig};
use rival_support::{Outcome, address, run};
use serde::{Deserialize, Serialize};

#[derive(Clone, Deserialize, Serialize)]
struct Echo {
    text: String,
}

fn main() -> Outcome {
    run(async {
        let mut methods = RpcModule::new(());
        methods.register_method("echo", |params, _, _| params.parse::<Echo>())?;
        let config = ServerConfig::builder().http_only().build();
        let builder = Server::builder().set_config(config);
        let server = builder.build(address()?).await?;
        server.start(methods).stopped().await;
        Ok(())
    })
}
