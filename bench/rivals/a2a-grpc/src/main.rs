//! `bench-peers a2a ADDR` on a2a-grpc.

#[path = "../../a2a/src/agent.rs"]
mod agent;

use a2a_grpc::GrpcHandler;
use a2a_pb::a2a_service_server::A2aServiceServer;
use rival_support::{Outcome, address, run};
use tonic::transport::Server;

fn main() -> Outcome {
    run(async {
        let service = A2aServiceServer::new(GrpcHandler::new(agent::handler()));
        let server = Server::builder().tcp_nodelay(true).add_service(service);
        Ok(server.serve(address()?.parse()?).await?)
    })
}
