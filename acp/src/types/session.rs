//! Opening, listing and ending sessions.

use std::path::{Path, PathBuf};

use tieline_jsonrpc::wire::{lenient, lenient_items, null_as_default};
use tieline_jsonrpc::{open_enum, tagged_union};

use super::{ConfigOption, Content, Empty, McpServer, Modes, SlashCommand, Update};

message! {
    /// Where a session works and with what. A path converts into one.
    ///
    /// These are the params of every request that opens a session.
    pub struct Setup {
        /// The working directory, an absolute path.
        cwd: PathBuf,
    }
    optional {
        /// The session to load, resume or fork. A client fills it in.
        session_id: String,
        /// The MCP servers to connect to.
        #[serde(deserialize_with = "servers")]
        mcp_servers: Vec<McpServer>,
        /// Instructions for the agent.
        system_prompt: SystemPrompt,
        /// On v2, where a replay begins. A client fills it in.
        replay_from: ReplayFrom,
    }
    defaulted {
        /// Further roots, as absolute paths.
        #[serde(deserialize_with = "null_as_default")]
        additional_directories: Vec<PathBuf>,
    }
}

/// v1 lets the list be `null` but not absent, so the two must stay apart.
fn servers<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Vec<McpServer>>, D::Error> {
    null_as_default(input).map(Some)
}

impl Setup {
    /// Adds an MCP server.
    #[must_use]
    pub fn mcp_server(mut self, server: McpServer) -> Self {
        self.mcp_servers.get_or_insert_default().push(server);
        self
    }

    /// The MCP servers.
    pub fn servers(&self) -> &[McpServer] {
        self.mcp_servers.as_deref().unwrap_or_default()
    }

    /// The working directory, then the further roots.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        let further = self.additional_directories.iter();
        std::iter::once(&self.cwd)
            .chain(further)
            .map(|root| &**root)
    }
}

impl<P: AsRef<Path>> From<P> for Setup {
    fn from(cwd: P) -> Self {
        Self::new(cwd.as_ref())
    }
}

tagged_union! {
    /// Where a replay begins.
    pub enum ReplayFrom by "type" {
        /// At the first update.
        Start(Empty) = "start",
    }
}

message! {
    /// A client's instructions for an agent.
    pub struct SystemPrompt {
        /// How they combine with the agent's own.
        mode: SystemPromptMode,
        /// The instructions, as text blocks.
        content: Vec<Content>,
    }
}

impl SystemPrompt {
    /// Instructions to add to the agent's own.
    pub fn append(text: impl Into<String>) -> Self {
        Self::new(SystemPromptMode::Append, [Content::text(text)])
    }

    /// The instructions as one text.
    pub fn text(&self) -> String {
        Content::join_text(&self.content)
    }
}

open_enum! {
    /// How a client's instructions combine with an agent's own.
    pub enum SystemPromptMode {
        /// They are added.
        Append = "append",
        /// They replace them.
        Override = "override",
    }
}

message! {
    /// What an open session offers its user: the result of every request that opens one.
    pub struct Offer {}
    optional {
        /// The id of a new or forked session. A server fills it in.
        session_id: String,
        /// The modes. On v2 they travel as a config option.
        #[serde(deserialize_with = "lenient")]
        modes: Modes,
    }
    defaulted {
        /// The settings.
        #[serde(deserialize_with = "lenient_items::<_, ConfigOption, _>")]
        config_options: Vec<ConfigOption>,
        /// The slash commands. On v1 they follow in an update.
        #[serde(rename = "availableCommands")]
        #[serde(deserialize_with = "lenient_items::<_, SlashCommand, _>")]
        commands: Vec<SlashCommand>,
    }
}

impl Offer {
    /// The id of the mode in force.
    pub fn mode(&self) -> Option<&str> {
        self.modes.as_ref().map(|modes| &*modes.current_mode_id)
    }

    /// The setting with this id.
    pub fn option(&self, id: &str) -> Option<&ConfigOption> {
        self.config_options.iter().find(|option| option.id == id)
    }

    /// The value of the setting with this id.
    pub fn value(&self, id: &str) -> Option<&serde_json::Value> {
        self.option(id)?.current_value.as_ref()
    }

    pub(crate) fn has_mode(&self, id: &str) -> bool {
        let mut modes = self.modes.iter().flat_map(|modes| &modes.available_modes);
        modes.any(|mode| mode.id == id)
    }

    pub(crate) fn set_value(&mut self, id: &str, value: serde_json::Value) {
        if let Some(option) = self.config_options.iter_mut().find(|it| it.id == id) {
            option.current_value = Some(value);
        }
    }

    /// Follows an update of the mode, the settings or the commands.
    pub(crate) fn apply(&mut self, update: &Update) {
        match (update, &mut self.modes) {
            (Update::Mode(now), Some(modes)) => modes.current_mode_id = now.current_mode_id.clone(),
            (Update::Config(now), _) => self.config_options = now.config_options.clone(),
            (Update::Commands(now), _) => self.commands = now.available_commands.clone(),
            _ => {}
        }
    }
}

message! {
    /// Names a session.
    pub struct SessionRef {
        /// The session.
        session_id: String,
    }
}

message! {
    /// Asks for a page of sessions.
    pub struct ListSessionsParams {}
    optional {
        /// Only those with this working directory.
        cwd: PathBuf,
        /// Where the last page ended.
        cursor: String,
    }
}

message! {
    /// A page of sessions.
    pub struct SessionPage {
        /// The sessions.
        #[serde(deserialize_with = "lenient_items::<_, SessionInfo, _>")]
        sessions: Vec<SessionInfo>,
    }
    optional {
        /// Asks for the next page. Absent on the last.
        #[serde(deserialize_with = "lenient")]
        next_cursor: String,
    }
}

message! {
    /// A session in a list.
    pub struct SessionInfo {
        /// Its id.
        session_id: String,
        /// Its working directory.
        cwd: PathBuf,
    }
    optional {
        /// Its title.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// When it was last used, in RFC 3339.
        #[serde(deserialize_with = "lenient")]
        updated_at: String,
    }
    defaulted {
        /// Its further roots.
        #[serde(deserialize_with = "lenient_items::<_, PathBuf, _>")]
        additional_directories: Vec<PathBuf>,
    }
}

message! {
    /// Renames a session.
    pub struct SetTitleParams {
        /// The session, which need not be open.
        session_id: String,
        /// The title.
        title: String,
    }
}

message! {
    /// A title as the agent stored it.
    pub struct SetTitleResult {
        /// The title.
        title: String,
    }
}

upsert! {
    /// Changes how a session is listed.
    pub struct SessionInfoUpdate {}
    changes {
        /// Its title.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// When it was last used, in RFC 3339.
        #[serde(deserialize_with = "lenient")]
        updated_at: String,
    }
}
