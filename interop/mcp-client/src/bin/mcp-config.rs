//! Prints the servers that a configuration file describes, as the host reads them.

use std::process::ExitCode;

use tieline_mcp::host::ConfigReader;

fn main() -> ExitCode {
    let path = std::env::args_os().nth(1).unwrap_or_default();
    let servers = ConfigReader::new().workspace("/workspace").read(path);
    for server in servers.iter().flatten() {
        let obstacle = server.obstacle().map(ToString::to_string);
        println!(
            "{}: {:?} {:?} {obstacle:?}",
            server.name(),
            server.command(),
            server.url()
        );
    }
    servers.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |_| ExitCode::SUCCESS,
    )
}
