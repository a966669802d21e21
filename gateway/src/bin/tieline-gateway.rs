//! Serves an ACP agent, an A2A agent or a set of MCP servers in another protocol.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgGroup, Parser, ValueEnum};
use tieline_gateway::{Acp, Agent, Auth, Error, Gateway, Proxy, Result, Store};
use tieline_http::{JwtVerifier, ResourceMetadata, ServerOptions};
use tieline_jsonrpc::Process;
use tieline_mcp::host::ConfigReader;

const TOKEN: &str = "TIELINE_GATEWAY_TOKEN";
const A2A_TOKEN: &str = "TIELINE_A2A_TOKEN";

/// Serves an ACP agent, an A2A agent or a set of MCP servers in another protocol.
#[derive(Parser)]
#[command(name = "tieline-gateway", version)]
#[command(group(ArgGroup::new("front").required(true).args(["listen", "stdio"])))]
#[command(group(ArgGroup::new("behind").required(true).multiple(true).args(["acp", "a2a", "mcp_config"])))]
#[command(after_help = "Environment:
  TIELINE_GATEWAY_TOKEN  The bearer token that callers must send
  TIELINE_A2A_TOKEN      The bearer token to send to the agent of --a2a")]
struct Arguments {
    /// Serve MCP and A2A over HTTP on HOST:PORT, or on a port of 127.0.0.1
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Serve this protocol on standard input and output
    #[arg(long, value_name = "PROTOCOL")]
    stdio: Option<Protocol>,

    /// Serve the ACP agent that COMMAND starts
    #[arg(long, requires = "command", conflicts_with = "a2a")]
    acp: bool,
    /// Serve the A2A agent at this URL
    #[arg(long, value_name = "URL")]
    a2a: Option<String>,
    /// Serve the MCP servers of this mcp.json as one
    #[arg(long, value_name = "FILE")]
    mcp_config: Option<PathBuf>,

    /// Where tasks and conversations are kept: memory, sqlite:PATH or postgres://…
    #[arg(long, value_name = "URL", default_value = "memory")]
    store: String,
    /// The agent's name, in its card and as a tool
    #[arg(long)]
    name: Option<String>,
    /// What the agent is for, as callers and their models read it
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// The working directory of the ACP agent's sessions
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// How many callers can have an ACP agent process at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    max_processes: u16,
    /// After how many idle seconds a session or process is ended
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    idle_timeout: u64,

    /// The URL that callers use, behind a reverse proxy or on a wildcard address
    #[arg(long, value_name = "URL", conflicts_with = "stdio")]
    public_url: Option<String>,
    /// Let web pages of this origin call the gateway
    #[arg(long, value_name = "ORIGIN", conflicts_with = "stdio")]
    allow_origin: Vec<String>,
    /// Admit JWTs from this issuer, whose audience is the public URL
    #[arg(long, value_name = "URL", requires_all = ["jwks_url", "public_url"])]
    jwt_issuer: Option<String>,
    /// Where that issuer publishes its keys
    #[arg(long, value_name = "URL", requires = "jwt_issuer")]
    jwks_url: Option<String>,
    /// Serve other machines although nobody is authenticated
    #[arg(long, conflicts_with = "stdio")]
    allow_unauthenticated: bool,
    /// Also log what the agent and the servers write to standard error
    #[arg(short, long)]
    verbose: bool,

    /// The ACP agent and its arguments
    #[arg(last = true, requires = "acp")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Protocol {
    Mcp,
    Acp,
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let level = if arguments.verbose {
        tracing::Level::INFO
    } else {
        tracing::Level::WARN
    };
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .init();
    match run(arguments).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tieline-gateway: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: Arguments) -> Result<()> {
    if arguments.stdio == Some(Protocol::Acp) && arguments.mcp_config.is_some() {
        return Err(Error::internal(
            "MCP servers cannot be served as ACP: leave out --mcp-config",
        ));
    }
    let servers = arguments
        .mcp_config
        .as_ref()
        .map(|path| ConfigReader::new().read(path))
        .transpose()?;
    let mut gateway = access(&arguments)?;
    let store = Store::open(&arguments.store).await?;
    let agent = agent(&arguments)
        .await?
        .map(|agent| agent.store(store.clone()));
    let proxy = futures_util::future::OptionFuture::from(servers.map(Proxy::start)).await;
    gateway = agent
        .iter()
        .cloned()
        .fold(gateway.store(store), Gateway::agent);
    gateway = proxy.iter().cloned().fold(gateway, Gateway::proxy);

    let stop = stop_signal()?;
    if let Some(address) = &arguments.listen {
        let address = address
            .parse::<u16>()
            .map_or(address.clone(), |port| format!("127.0.0.1:{port}"));
        let running = gateway.bind(&address).await;
        let running = running.map_err(|error| {
            Error::internal(format!("--listen {address}: {error} (see --help)"))
        })?;
        let a2a = agent.map(|_| format!(" and A2A at {}/a2a", running.url()));
        eprintln!(
            "Serving MCP at {}/mcp{}",
            running.url(),
            a2a.unwrap_or_default()
        );
        return running.serve_until(stop).await;
    }
    let serving = async {
        match agent
            .as_ref()
            .filter(|_| arguments.stdio == Some(Protocol::Acp))
        {
            Some(agent) => agent.acp_server().serve_stdio().await,
            None => gateway.mcp_server().serve_stdio().await,
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        () = stop => Ok(()),
    };
    if let Some(agent) = agent {
        agent.close().await;
    }
    if let Some(proxy) = proxy {
        proxy.host().close().await;
    }
    outcome
}

async fn agent(arguments: &Arguments) -> Result<Option<Agent>> {
    let agent = if let Some(url) = &arguments.a2a {
        let builder = secret(A2A_TOKEN)?
            .into_iter()
            .fold(tieline_a2a::Client::builder(), |it, token| it.bearer(token));
        Agent::a2a(builder.connect(url).await?)
    } else if let Some((program, rest)) = arguments.command.split_first() {
        let (program, rest) = (program.clone(), rest.to_vec());
        let command = move || {
            let mut command = Process::command(&program);
            // A caller could have the agent print its environment.
            command.args(&rest).env_remove(TOKEN).env_remove(A2A_TOKEN);
            command
        };
        let acp = Acp::command(command)
            .cwd(&arguments.cwd)
            .max_processes(arguments.max_processes.into());
        Agent::acp(acp.idle_timeout(Duration::from_secs(arguments.idle_timeout))).await?
    } else {
        return Ok(None);
    };
    Ok(Some(agent.describe(|card| {
        arguments
            .name
            .iter()
            .for_each(|name| card.name.clone_from(name));
        arguments
            .description
            .iter()
            .for_each(|text| card.description.clone_from(text));
    })))
}

/// A gateway that knows who may reach it.
fn access(arguments: &Arguments) -> Result<Gateway> {
    let options = arguments
        .allow_origin
        .iter()
        .fold(ServerOptions::new(), ServerOptions::allow_origin);
    let mut gateway = arguments
        .public_url
        .iter()
        .fold(Gateway::new().http(options), Gateway::public_url);
    if arguments.allow_unauthenticated {
        gateway = gateway.allow_unauthenticated();
    }
    let mut ways = Vec::new();
    if let (Some(issuer), Some(keys), Some(url)) = (
        &arguments.jwt_issuer,
        &arguments.jwks_url,
        &arguments.public_url,
    ) {
        let verifier = JwtVerifier::new(issuer, url, keys)?;
        ways.push(Auth::bearer(verifier).metadata(ResourceMetadata::new(url, issuer)));
    }
    ways.extend(secret(TOKEN)?.map(Auth::token));
    Ok(ways
        .into_iter()
        .reduce(Auth::or)
        .into_iter()
        .fold(gateway, Gateway::auth))
}

/// An empty one is a script's mistake, and must not pass for no token at all.
fn secret(name: &str) -> Result<Option<String>> {
    match std::env::var(name) {
        Err(std::env::VarError::NotPresent) => Ok(None),
        Ok(value) if !value.trim().is_empty() => Ok(Some(value.trim().to_owned())),
        _ => Err(Error::internal(format!("{name} is empty, or is not text"))),
    }
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    })
}
