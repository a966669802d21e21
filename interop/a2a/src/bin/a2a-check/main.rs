//! The Rust half of the checks in this folder. A failed check panics.

mod client;
mod kill;
mod load;
mod replicas;
mod support;

use std::path::{Path, PathBuf};

use clap::Parser;
use tieline_a2a::signing::{CardVerifier, DecodingKey};
use tieline_a2a::{AgentCard, Error, Result};

#[derive(Parser)]
enum Check {
    /// Uses every interface of another SDK's agent
    Client {
        url: String,
        /// The public key that signed its card
        #[arg(long)]
        key: Option<PathBuf>,
    },
    /// Verifies a card that another SDK signed
    Card {
        file: PathBuf,
        #[arg(long)]
        key: PathBuf,
    },
    /// Runs two fixture agents on one store, and kills and drains them
    Replicas { store: String },
    /// Kills a busy fixture agent at random moments
    Kill {
        store: String,
        #[arg(long, default_value_t = 100)]
        kills: u32,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Measures a fixture agent after many tasks
    Load {
        store: String,
        #[arg(long, default_value_t = 100_000)]
        tasks: usize,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Check::parse() {
        Check::Client { url, key } => {
            client::check(&url, key.as_deref().map(verifier).transpose()?).await
        }
        Check::Card { file, key } => {
            let (mut card, verifier): (AgentCard, _) = (
                serde_json::from_slice(&std::fs::read(&file)?)?,
                verifier(&key)?,
            );
            verifier.verify(&card)?;
            card.supported_interfaces[0].url.push('x');
            assert!(verifier.verify(&card).is_err());
            println!("ok: the signature of {}", file.display());
            Ok(())
        }
        Check::Replicas { store } => support::soon(replicas::check(&store)).await,
        Check::Kill { store, kills, seed } => kill::check(&store, kills, seed).await,
        Check::Load { store, tasks } => load::measure(&store, tasks).await,
    }
}

fn verifier(key: &Path) -> Result<CardVerifier> {
    let key = DecodingKey::from_ec_pem(&std::fs::read(key)?).map_err(Error::internal)?;
    Ok(CardVerifier::new().key("fixture", key))
}
