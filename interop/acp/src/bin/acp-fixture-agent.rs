//! Serves the fixture agent on standard input and output, or on WebSocket.

use clap::Parser;
use tieline_acp::{Result, Store, Version};
use tieline_interop_acp::{Accounts, server};

#[derive(Parser)]
struct Arguments {
    /// Keeps the history there, such as `sqlite:PATH`.
    #[arg(long)]
    store: Option<String>,
    /// Takes WebSockets at `/acp` of this address.
    #[arg(long)]
    listen: Option<String>,
    /// Has users log in.
    #[arg(long)]
    login: bool,
    /// The highest version to speak.
    #[arg(long, default_value_t = 2)]
    max_version: u16,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let store = match &arguments.store {
        Some(url) => Some(Store::open(url).await?),
        None => None,
    };
    let mut server = server(store).max_version(Version(arguments.max_version));
    if arguments.login {
        server = server.login(Accounts::default());
    }
    match arguments.listen {
        Some(address) => server.serve_http(address).await,
        None => server.serve_stdio().await,
    }
}
