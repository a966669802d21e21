//! The agent that official suites, real clients and the kill loops are pointed at.

mod agent;

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use clap::Parser;
use serde_json::Value;
use tieline_a2a::http::{AddressFilter, Auth, ClientOptions, is_loopback, parse_url};
use tieline_a2a::signing::{Algorithm, CardSigner, EncodingKey};
use tieline_a2a::types::AgentExtension;
use tieline_a2a::{
    AgentCard, AgentSkill, Error, Next, Push, Request, Result, Server, Store, invalid_field,
};

/// Serves a scripted agent on every binding. SIGTERM and SIGINT drain it.
#[derive(Parser)]
struct Arguments {
    /// Where to listen, such as 127.0.0.1:9999
    address: String,
    /// memory, sqlite:PATH or postgres://…
    #[arg(long, default_value = "memory")]
    store: String,
    /// The URL that the card names, behind a proxy
    #[arg(long)]
    public_url: Option<String>,
    /// How long a dead replica's work goes unnoticed
    #[arg(long, default_value_t = 10_000)]
    lease_ms: u64,
    /// How often a turn is run again after its replica died
    #[arg(long, default_value_t = 0)]
    reruns: u32,
    /// Offers no push notifications
    #[arg(long)]
    no_push: bool,
    /// Offers no streams
    #[arg(long)]
    no_streaming: bool,
    /// Declares a required extension
    #[arg(long, value_name = "URI")]
    require_extension: Option<String>,
    /// Requires this bearer token, and offers an extended card
    #[arg(long)]
    token: Option<String>,
    /// Signs the card with the P-256 key in this PEM file, as key "fixture"
    #[arg(long, value_name = "FILE")]
    sign: Option<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let signal = stop_signal()?;
    let running = server(&arguments).await?.bind(&arguments.address).await?;
    println!("{}", running.url());
    running.serve_until(signal).await
}

async fn server(arguments: &Arguments) -> Result<Server> {
    let mut card = AgentCard::new("fixture", "Follows a script, für Prüfungen ✓", "1.0.0")
        .skill(AgentSkill::new(
            "script",
            "Script",
            "Does what a message's id or text says",
        ))
        .default_input_modes(
            [
                "text/plain",
                "application/json",
                "application/octet-stream",
                "image/png",
            ]
            .map(Into::into),
        );
    card.capabilities.streaming = Some(!arguments.no_streaming);
    if let Some(uri) = &arguments.require_extension {
        card = card.extension(AgentExtension::new(uri).required(true));
    }
    if arguments.sign.is_some() {
        // SDKs disagree on whether a signature covers an empty value.
        card = card.skill(AgentSkill::new("blank", "Blank", ""));
    }
    let store = Store::builder().lease_term(Duration::from_millis(arguments.lease_ms));
    let store = store
        .open(&arguments.store)
        .await
        .map_err(Error::internal)?;
    let mut server = Server::new(card.clone(), agent::new())
        .communication()
        .store(store)
        .reruns(arguments.reruns);
    if let Some(url) = &arguments.public_url {
        server = server.public_url(url);
    }
    if !arguments.no_push {
        server = server
            .push(loopback_push())
            .middleware(refuse_foreign_addresses);
    }
    if let Some(token) = &arguments.token {
        let extended = card.skill(AgentSkill::new(
            "extra",
            "Extra",
            "Is only on the extended card",
        ));
        server = server.auth(Auth::token(&**token)).extended_card(extended);
    }
    if let Some(file) = &arguments.sign {
        let key = EncodingKey::from_ec_pem(&std::fs::read(file)?).map_err(Error::internal)?;
        server = server.sign(CardSigner::new("fixture", Algorithm::ES256, key));
    }
    Ok(server)
}

/// Suites register webhooks on real domains. Those are accepted, and never resolved.
fn loopback_push() -> Push {
    let resolve = async |name: String| match &*name {
        "localhost" => Ok(vec![Ipv4Addr::LOCALHOST.into()]),
        _ => Err(io::ErrorKind::NotFound.into()),
    };
    Push::new()
        .address_filter(AddressFilter::public().allow_loopback())
        .http(ClientOptions::new().no_proxy().resolver(resolve))
}

/// An address written as a number would get past the resolver.
async fn refuse_foreign_addresses(request: Request, next: Next) -> Result<tieline_a2a::Payload> {
    let params: Value = request.params.peek().unwrap_or_default();
    let inline = &params["configuration"]["taskPushNotificationConfig"];
    let mut urls = [&params, inline]
        .into_iter()
        .filter_map(|it| parse_url(it["url"].as_str()?).ok());
    if urls.any(|url| url.domain().is_none() && !is_loopback(&url)) {
        return Err(invalid_field("url", "must be on this machine"));
    }
    next.run(request).await
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}
