//! The entries of the reference agent. Each is the same ACP agent behind another front.

mod headless;
mod ui;
mod view;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};
use tieline_acp::client::{ClientBuilder, Session};
use tieline_acp::types::ListSessionsParams;
use tieline_acp::workspace::{LocalFiles, LocalTerminals};
use tieline_acp::{Client, Error, Result, Server, Store, Transcript};
use tieline_examples::agent::{Hook, Model, NAME, Settings, telemetry};
use tieline_gateway::{Acp, Agent, Gateway};
use tieline_jsonrpc::Process;
use tieline_mcp::host::ConfigReader;
use tracing::level_filters::LevelFilter;

/// A small coding agent. Without a command, it opens a terminal UI.
#[derive(Parser)]
#[command(name = NAME, version, after_help = Model::HELP)]
struct Arguments {
    #[command(subcommand)]
    entry: Option<Entry>,
    #[command(flatten)]
    conversation: Conversation,
    /// openai:NAME or anthropic:NAME
    #[arg(long, global = true, env = "TIELINE_MODEL")]
    model: Option<String>,
    /// A JSON file of MCP servers, as Claude, Cursor and VS Code write it
    #[arg(long, global = true, value_name = "FILE")]
    mcp: Vec<PathBuf>,
    /// An A2A agent to delegate to
    #[arg(long, global = true, value_name = "NAME=URL", value_parser = named_url)]
    agent: Vec<(String, String)>,
    /// A TOML file of language servers
    #[arg(long, global = true, value_name = "FILE")]
    lsp: Option<PathBuf>,
    /// Where conversations are kept [default: a SQLite file in your data folder]
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "TIELINE_STORE",
        hide_env_values = true
    )]
    store: Option<String>,
    /// The most calls to the model in one turn
    #[arg(long, global = true, value_name = "N", default_value_t = Settings::default().max_steps)]
    max_steps: usize,
}

#[derive(Subcommand)]
enum Entry {
    /// Serves an editor over ACP, on standard input and output
    Acp,
    /// Answers one prompt on standard output
    Run {
        prompt: String,
        /// Allows every write and command, which are otherwise refused
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        conversation: Conversation,
    },
    /// Serves the current folder over A2A and MCP. Set TIELINE_TOKEN to require a bearer token
    Serve {
        /// HOST:PORT
        #[arg(value_name = "ADDR")]
        address: String,
        /// The URL that callers use, if it is not that of ADDR
        #[arg(long, value_name = "URL")]
        public_url: Option<String>,
    },
}

#[derive(Args, Clone)]
struct Conversation {
    /// Goes on with this folder's latest conversation
    #[arg(long = "continue")]
    resume: bool,
    /// Another ACP agent to drive in place of this one
    #[arg(last = true, value_name = "COMMAND")]
    other: Vec<String>,
}

fn named_url(text: &str) -> Result<(String, String), &'static str> {
    let (name, url) = text
        .split_once('=')
        .filter(|(name, _)| !name.contains('/'))
        .ok_or("expected NAME=URL")?;
    Ok((name.into(), url.into()))
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // A log line would tear the terminal UI.
    let level = if arguments.entry.is_some() {
        LevelFilter::WARN
    } else {
        LevelFilter::OFF
    };
    let outcome = telemetry::start(level)
        .and_then(|_telemetry| tokio::runtime::Runtime::new()?.block_on(enter(&arguments)));
    outcome.map_or_else(
        |error| {
            eprintln!("{NAME}: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn enter(arguments: &Arguments) -> Result<()> {
    match &arguments.entry {
        Some(Entry::Serve {
            address,
            public_url,
        }) => serve(arguments, address, public_url.as_deref()).await,
        None => ui::run(arguments).await,
        Some(Entry::Acp) => arguments.server().await?.serve_stdio().await,
        Some(Entry::Run {
            prompt,
            yes,
            conversation,
        }) => headless::run(arguments, conversation, prompt, *yes).await,
    }
}

async fn serve(arguments: &Arguments, address: &str, public_url: Option<&str>) -> Result<()> {
    // Each project has its own tasks. And at shutdown the gateway drains its
    // store, which must not wait for the sessions that it closes afterwards.
    let project = std::env::current_dir()?
        .to_string_lossy()
        .replace(|c: char| !c.is_alphanumeric(), "-");
    let project = &project[project.ceil_char_boundary(project.len().saturating_sub(200))..];
    let store = arguments.store(&format!("tasks{project}")).await?;
    let agent = Agent::acp(Acp::in_process(arguments.server().await?)).await?;
    let agent = agent.describe(|card| {
        card.description = "Reads, explains and changes the code of one project".into()
    });
    let mut gateway = public_url.into_iter().fold(
        Gateway::new().agent(agent).store(store),
        Gateway::public_url,
    );
    if let Some(token) = std::env::var("TIELINE_TOKEN")
        .ok()
        .filter(|token| !token.is_empty())
    {
        gateway = gateway.auth(tieline_http::Auth::token(token));
    }
    let running = gateway.bind(address).await?;
    eprintln!("A2A at {0}, MCP at {0}/mcp", running.url());
    running.serve_until(interrupted()).await
}

impl Arguments {
    async fn server(&self) -> Result<Server> {
        let model = self
            .model
            .as_deref()
            .filter(|model| !model.is_empty())
            .map(Model::from_env)
            .transpose()?;
        let mut settings = Settings {
            hooks: model
                .iter()
                .map(|model| Arc::new(model.clone()) as Arc<dyn Hook>)
                .collect(),
            model,
            max_steps: self.max_steps,
            agents: self.agent.clone(),
            ..Settings::default()
        };
        for file in &self.mcp {
            settings.mcp_servers.extend(ConfigReader::new().read(file)?);
        }
        if let Some(file) = &self.lsp {
            settings.language_servers =
                tieline_lsp_bridge::Config::load(file).map_err(Error::internal)?;
        }
        Ok(settings.into_server(self.store("history").await?))
    }

    /// The store that was given, or else a SQLite file of this name.
    async fn store(&self, name: &str) -> Result<Store> {
        if let Some(url) = &self.store {
            return Store::open(url).await.map_err(Error::internal);
        }
        let folder = dirs::data_local_dir()
            .ok_or_else(|| Error::internal("there is no data folder; give --store"))?
            .join(NAME);
        std::fs::create_dir_all(&folder)
            .map_err(|error| Error::from(error).context(folder.display()))?;
        Store::sqlite(folder.join(format!("{name}.db")))
            .await
            .map_err(Error::internal)
    }

    /// Opens a session in the current folder, as any ACP client would.
    async fn open(
        &self,
        client: ClientBuilder,
        conversation: &Conversation,
        transcript: &mut Transcript,
    ) -> Result<Session> {
        let client = client.info(NAME, env!("CARGO_PKG_VERSION"));
        let agent: Client = match conversation.other.split_first() {
            None => client.over(self.server().await?.in_process()?).await?,
            Some((program, words)) => {
                let client = client
                    .files(LocalFiles::new())
                    .terminals(LocalTerminals::new());
                client.spawn(Process::command(program).args(words)).await?
            }
        };
        let cwd = std::env::current_dir()?;
        if !conversation.resume {
            return agent.new_session(cwd).await;
        }
        let stored = agent
            .list_sessions(ListSessionsParams::new().cwd(&cwd))
            .await?
            .sessions;
        let latest = stored
            .first()
            .ok_or_else(|| Error::internal("this folder has no conversation to continue"))?;
        agent
            .load_session(&latest.session_id, cwd)
            .record(transcript)
            .await
    }
}

/// Gives the agent time to tidy up, and ends it.
async fn leave(session: Session) {
    let agent = session.client().clone();
    _ = tokio::time::timeout(std::time::Duration::from_secs(10), session.close()).await;
    agent.close().await;
}

/// Ends at Ctrl-C, or when the process is told to stop.
async fn interrupted() -> Result<()> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    tokio::select! {
        pressed = tokio::signal::ctrl_c() => Ok(pressed?),
        _ = terminate.recv() => Ok(()),
    }
}

/// Text from a model or a tool, made unable to command a terminal or to hide a part of itself.
fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control() && !"\n\t".contains(c)
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(is_unsafe, "\u{fffd}")
}
