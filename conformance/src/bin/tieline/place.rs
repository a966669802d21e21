//! The arguments that say where a peer is, and the clients that reach it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use tieline_conformance::Target;
use tieline_http::ClientOptions;
use tieline_jsonrpc::{Peer, Process, Transport};
use tieline_mcp::client::oauth::{FileStore, Loopback, OAuth};

use crate::Result;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub(crate) struct Place {
    /// Send a header with each HTTP request
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The command that starts the peer, which then speaks on stdio
    #[arg(last = true)]
    pub(crate) command: Vec<OsString>,
}

enum Way<'a> {
    Url(&'a str),
    Command(Box<Command>),
}

impl Place {
    fn way<'a>(&self, url: Option<&'a str>) -> Result<Way<'a>> {
        match (url, self.command.split_first()) {
            (Some(url), None) => Ok(Way::Url(url)),
            (None, Some((program, arguments))) => {
                let mut command = Process::command(program);
                command.args(arguments);
                Ok(Way::Command(command.into()))
            }
            _ => Err("give either a URL or, after `--`, a command".into()),
        }
    }

    /// Parsed here and not by clap, whose error would quote the value.
    pub(crate) fn headers(&self) -> Result<Vec<(&str, &str)>> {
        let pairs = self.headers.iter().map(|header| header.split_once(':'));
        let pairs = pairs.map(|pair| pair.map(|(name, value)| (name.trim(), value.trim())));
        pairs
            .collect::<Option<_>>()
            .ok_or_else(|| "write a header as `Name: value`".into())
    }

    fn http(&self) -> Result<ClientOptions> {
        Ok(self
            .headers()?
            .into_iter()
            .fold(ClientOptions::new(), |options, (name, value)| {
                options.header(name, value)
            }))
    }

    pub(crate) fn target(&self, url: Option<&str>) -> Result<Target> {
        Ok(match self.way(url)? {
            Way::Url(url) => url.into(),
            Way::Command(command) => (*command).into(),
        })
    }

    pub(crate) fn peer(&self, url: Option<&str>) -> Result<Peer> {
        Ok(Peer::over(match self.way(url)? {
            Way::Url(url) => self.http()?.build()?.transport(url)?,
            Way::Command(command) => Transport::spawn(command)?,
        })?)
    }

    /// Signs in through the browser if the server asks for that and no header does.
    pub(crate) async fn mcp(&self, url: Option<&str>) -> Result<tieline_mcp::Client> {
        let mut builder = tieline_mcp::Client::builder()
            .info("tieline", VERSION)
            .http(self.http()?);
        let url = match self.way(url)? {
            Way::Url(url) => url,
            Way::Command(command) => return Ok(builder.spawn(command).await?),
        };
        if !self
            .headers()?
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
        {
            let oauth = OAuth::sign_in(Loopback::browser());
            builder = builder.oauth(
                credentials()
                    .map(FileStore::new)
                    .into_iter()
                    .fold(oauth, OAuth::store),
            );
        }
        Ok(builder.connect(url).await?)
    }

    pub(crate) async fn acp(
        &self,
        url: Option<&str>,
        builder: tieline_acp::ClientBuilder,
    ) -> Result<tieline_acp::Client> {
        match self.way(url)? {
            Way::Command(command) => Ok(builder.info("tieline", VERSION).spawn(command).await?),
            Way::Url(_) => Err("an ACP agent speaks on stdio: give a command after `--`".into()),
        }
    }

    pub(crate) async fn a2a(&self, url: Option<&str>) -> Result<tieline_a2a::Client> {
        let builder = tieline_a2a::Client::builder();
        let builder = self
            .headers()?
            .into_iter()
            .fold(builder, |builder, (name, value)| {
                builder.header(name, value)
            });
        match self.way(url)? {
            Way::Url(url) => Ok(builder.connect(url).await?),
            Way::Command(_) => Err("an A2A agent speaks HTTP: give a URL".into()),
        }
    }
}

/// Where tokens are kept between runs.
fn credentials() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        state
            .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?
            .join("tieline/credentials"),
    )
}
