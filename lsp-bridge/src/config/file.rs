//! The configuration file.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Config, Endpoint, Readiness, ServerConfig};
use crate::error::WorkspaceError;
use crate::text::Text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    request_timeout: Option<f64>,
    index_timeout: Option<f64>,
    #[serde(default)]
    servers: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    enabled: Option<bool>,
    command: Option<Vec<String>>,
    address: Option<String>,
    extensions: Option<Vec<String>>,
    language: Option<String>,
    project_files: Option<Vec<String>>,
    ready: Option<Readiness>,
    install: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    initialization_options: Option<Map<String, Value>>,
    settings: Option<Map<String, Value>>,
}

impl Config {
    /// Reads a TOML file that adds servers to the presets, or adjusts those.
    ///
    /// The file names commands to run: load only one that you trust.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, WorkspaceError> {
        let path = path.as_ref();
        let text = Text::read(path).map_err(WorkspaceError::io(path))?;
        parse(&text)
            .map_err(|reason| WorkspaceError::invalid(format!("{}: {reason}", path.display())))
    }
}

fn parse(text: &Text) -> Result<Config, String> {
    if text.is_lossy() {
        return Err("the file is not UTF-8, which TOML requires; save it as UTF-8".into());
    }
    // The parser's own message would quote the line, which can hold a credential.
    let file: File = toml::from_str(&text.for_server()).map_err(|error| {
        let line = text.line_of(error.span().map_or(0, |span| span.start)) + 1;
        format!("line {line}: {}", error.message())
    })?;
    let mut config = Config::default();
    if let Some(seconds) = file.request_timeout {
        config = config.request_timeout(duration("request_timeout", seconds)?);
    }
    if let Some(seconds) = file.index_timeout {
        config = config.index_timeout(duration("index_timeout", seconds)?);
    }
    let mut claimed = BTreeMap::new();
    for (name, entry) in file.servers {
        if entry.enabled == Some(false) {
            config.servers.retain(|server| server.name != name);
            continue;
        }
        let server = entry
            .into_server(&name)
            .map_err(|reason| format!("servers.{name} {reason}"))?;
        for extension in &server.extensions {
            if let Some(other) = claimed
                .insert(extension.clone(), name.clone())
                .filter(|other| *other != name)
            {
                return Err(format!(
                    "servers.{other} and servers.{name} both serve .{extension} files"
                ));
            }
        }
        config = config.server(server);
    }
    Ok(config)
}

fn duration(key: &str, seconds: f64) -> Result<Duration, String> {
    let duration = Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| format!("{key} must be a positive number of seconds"))
}

impl Entry {
    fn into_server(self, name: &str) -> Result<ServerConfig, &'static str> {
        let endpoint = match (self.command, self.address) {
            (Some(_), Some(_)) => return Err("has both a command and an address"),
            (Some(command), _) if command.is_empty() => return Err("has an empty command"),
            (Some(command), _) => Some(Endpoint::Command(
                command.into_iter().map(Into::into).collect(),
            )),
            (None, address) => address.map(Endpoint::Tcp),
        };
        let mut server = match (ServerConfig::preset(name), endpoint) {
            (Some(preset), None) => preset,
            (Some(preset), Some(endpoint)) => ServerConfig {
                endpoint,
                min_version: None,
                ..preset
            },
            (None, Some(endpoint)) => ServerConfig::new(name.into(), endpoint),
            (None, None) => return Err("is not a preset, so it needs a command or an address"),
        };
        if let Some(extensions) = self.extensions {
            server = server.extensions(extensions);
        }
        if server.extensions.is_empty() {
            return Err("needs extensions");
        }
        server.language = self.language;
        server.project_files = self.project_files.unwrap_or(server.project_files);
        server.readiness = self.ready.unwrap_or(server.readiness);
        server.install = self.install.or(server.install);
        server.env.extend(
            self.env
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        Ok(server
            .initialization_options(self.initialization_options.into())
            .settings(self.settings.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(content: &str) -> Result<Config, String> {
        parse(&Text::new(content.into()))
    }

    #[test]
    fn a_file_adds_adjusts_and_removes_servers() {
        let content = "index_timeout = 2 # seconds\n\
            [servers.zls]\ncommand = ['zls']\nextensions = ['.zig']\nready = { log = 'loaded' }\n\
            [servers.gopls]\ninitialization_options.symbolScope = 'all'\n\
            [servers.clangd]\nenabled = false\n";
        for content in [
            content.to_owned(),
            format!("\u{feff}{}", content.replace('\n', "\r\n")),
        ] {
            let config = parsed(&content).unwrap();
            let [zls, gopls, presets @ ..] = &config.servers[..] else {
                panic!()
            };
            assert_eq!(config.index_timeout, Duration::from_secs(2));
            assert!(zls.serves(Path::new("a.zig")));
            assert_eq!(zls.readiness, Readiness::Log("loaded".into()));
            assert_eq!(gopls.initialization_options["symbolScope"], "all");
            assert_eq!(gopls.initialization_options["pullDiagnostics"], true);
            assert!(
                presets
                    .iter()
                    .all(|server| !["clangd", "gopls"].contains(&&*server.name))
            );
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (content, cause) in [
            (
                "\n[servers.ty]\ncomand = []",
                "line 3: unknown field `comand`",
            ),
            (
                "[servers.x]\nextensions = ['x']",
                "servers.x is not a preset",
            ),
            ("[servers.x]\ncommand = ['x']", "servers.x needs extensions"),
            ("[servers.ty]\n[servers.pyright]", "both serve .py"),
            ("request_timeout = -1", "request_timeout must be"),
        ] {
            let error = parsed(content).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn credentials_are_not_shown() {
        assert!(
            !parsed("[servers.ty]\nenv.TOKEN = 'hunter2")
                .unwrap_err()
                .contains("hunter2")
        );
        assert!(
            !format!(
                "{:?}",
                parsed("[servers.ty]\nenv.TOKEN = 'hunter2'").unwrap()
            )
            .contains("hunter2")
        );
    }
}
