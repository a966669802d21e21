//! `echo-service a2a ADDR` on a2a-server-lf. `BINDING=HTTP+JSON` serves that one.

mod agent;

use a2a_server::jsonrpc::jsonrpc_router;
use a2a_server::rest::rest_router;
use rival_support::{Outcome, run, serve};

fn main() -> Outcome {
    run(serve(match std::env::var("BINDING").as_deref() {
        Ok("HTTP+JSON") => rest_router(agent::handler()),
        _ => jsonrpc_router(agent::handler()),
    }))
}
