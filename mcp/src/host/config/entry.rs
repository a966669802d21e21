//! One server's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::syntax::{Fault, Node};
use super::variables::Variables;
use super::{File, read_text};
use crate::host::ServerConfig;

/// `None` for a server that is switched off.
pub(super) fn read(
    name: &str,
    node: &Node<'_>,
    file: &File<'_>,
    variables: &Variables<'_>,
) -> Result<Option<ServerConfig>, Fault> {
    if node.flag("disabled")? == Some(true) || node.flag("enabled")? == Some(false) {
        return Ok(None);
    }
    let mut entry = Entry {
        name,
        node,
        variables,
        obstacle: None,
    };
    let server = entry.server()?;
    Ok(Some(match entry.obstacle {
        Some(obstacle) => ServerConfig::unusable(name, file.locate(obstacle)),
        None => server,
    }))
}

struct Entry<'a> {
    name: &'a str,
    node: &'a Node<'a>,
    variables: &'a Variables<'a>,
    /// The first reason why this server, though well described, cannot be used.
    obstacle: Option<Fault>,
}

impl Entry<'_> {
    fn server(&mut self) -> Result<ServerConfig, Fault> {
        let node = self.node;
        let command = node.get("command")?;
        // Windsurf says `serverUrl`, and Gemini CLI `httpUrl`.
        let url = (node.get("url")?)
            .or(node.get("serverUrl")?)
            .or(node.get("httpUrl")?);
        let Some(kind) = node.get("type")? else {
            return match (command, url) {
                (Some(command), None) => self.stdio(&command),
                (None, Some(url)) => self.remote(&url, false),
                (None, None) => Err(node.fault("needs a \"command\" or a \"url\"")),
                _ => Err(node.fault("has a \"command\" and a \"url\"; choose with \"type\"")),
            };
        };
        let needs = |member| node.fault(&format!("needs a {member:?} for its \"type\""));
        match &*kind.string()?.to_lowercase().replace(['-', '_'], "") {
            "stdio" | "local" => self.stdio(&command.ok_or_else(|| needs("command"))?),
            "http" | "streamablehttp" => self.remote(&url.ok_or_else(|| needs("url"))?, false),
            "sse" => self.remote(&url.ok_or_else(|| needs("url"))?, true),
            _ => {
                self.block(kind.fault("is none of \"stdio\", \"http\" and \"sse\""));
                Ok(ServerConfig::stdio(self.name, ""))
            }
        }
    }

    fn stdio(&mut self, command: &Node<'_>) -> Result<ServerConfig, Fault> {
        if self.node.flag("sandboxEnabled")? == Some(true) {
            self.block(
                self.node
                    .fault("asks for a sandbox, which this host does not have"),
            );
        }
        if command.string()?.trim().is_empty() {
            return Err(command.fault("is empty"));
        }
        let mut server = ServerConfig::stdio(self.name, self.text(command)?);

        let mut environment = match self.node.get("envFile")? {
            Some(path) => self.environment_file(&path)?,
            None => BTreeMap::new(),
        };
        environment.extend(self.table("env")?);

        if let Some(arguments) = self.node.get("args")? {
            // Launchers such as mcp-remote expand these themselves, which keeps
            // secrets off the command line.
            let deferred = |name: &str| environment.contains_key(name);
            for argument in arguments.items()? {
                server = server.arg(self.expand(&argument, &deferred)?);
            }
        }
        if let Some(folder) = self.node.get("cwd")? {
            server = server.current_dir(self.path(&folder)?);
        }
        Ok(server.envs(environment))
    }

    fn remote(&mut self, url: &Node<'_>, sse: bool) -> Result<ServerConfig, Fault> {
        url.string()?;
        let address = self.text(url)?;
        match tieline_http::Url::parse(&address) {
            Ok(parsed) if matches!(parsed.scheme(), "http" | "https") => {}
            Ok(_) => self.block(url.fault("must begin with http:// or https://")),
            Err(error) => self.block(url.fault(&format!("is not a URL: {error}"))),
        }
        let mut server = match sse {
            true => ServerConfig::sse(self.name, address),
            false => ServerConfig::http(self.name, address),
        };
        if let Some(oauth) = self.node.get("oauth")?
            && let Some(id) = oauth.get("clientId")?
        {
            server = server.oauth_client_id(self.text(&id)?);
        }
        Ok(server.headers(self.table("headers")?))
    }

    fn environment_file(&mut self, node: &Node<'_>) -> Result<BTreeMap<String, String>, Fault> {
        let path = self.path(node)?;
        let variables = read_text(&path)
            .map_err(|error| error.to_string())
            .and_then(|text| {
                // The parser's own message quotes the line, secret and all.
                let malformed = |_| format!("{}: a line is not NAME=value", path.display());
                let lines = dotenvy::from_read_iter(text.as_bytes());
                lines.collect::<Result<_, _>>().map_err(malformed)
            });
        Ok(self.or_block(node, variables))
    }

    fn table(&mut self, name: &str) -> Result<Vec<(String, String)>, Fault> {
        let Some(table) = self.node.get(name)? else {
            return Ok(Vec::new());
        };
        let members = table.members()?.into_iter();
        members
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| Ok((key.to_owned(), self.text(&value)?)))
            .collect()
    }

    fn path(&mut self, node: &Node<'_>) -> Result<PathBuf, Fault> {
        let path = PathBuf::from(self.text(node)?);
        Ok(match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.variables.workspace.join(path),
        })
    }

    fn text(&mut self, node: &Node<'_>) -> Result<String, Fault> {
        self.expand(node, &|_| false)
    }

    fn expand(
        &mut self,
        node: &Node<'_>,
        deferred: &dyn Fn(&str) -> bool,
    ) -> Result<String, Fault> {
        let expanded = self.variables.expand(node.scalar()?, deferred);
        Ok(self.or_block(node, expanded))
    }

    fn or_block<T: Default>(&mut self, node: &Node<'_>, outcome: Result<T, String>) -> T {
        outcome.unwrap_or_else(|cause| {
            self.block(node.because(cause));
            T::default()
        })
    }

    fn block(&mut self, obstacle: Fault) {
        self.obstacle.get_or_insert(obstacle);
    }
}
