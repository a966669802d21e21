//! The handshake. These types have v1's shape, which says all that v2's does.

use std::fmt;

use serde::{Deserialize, Serialize};
use tieline_jsonrpc::wire::{lenient, lenient_items};

use super::{AuthMethod, Empty, Implementation};

/// A version of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Version(pub u16);

impl Version {
    /// The stable version.
    pub const V1: Self = Self(1);
    /// The preview, which may still change.
    pub const V2: Self = Self(2);
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

message! {
    /// What a client says first.
    pub struct InitializeParams {
        /// The highest version it speaks.
        protocol_version: Version,
    }
    optional {
        /// Who it is.
        #[serde(deserialize_with = "lenient")]
        client_info: Implementation,
    }
    defaulted {
        /// What it can do.
        #[serde(deserialize_with = "lenient")]
        client_capabilities: ClientCapabilities,
    }
}

message! {
    /// What an agent answers.
    pub struct InitializeResult {
        /// The version that the connection speaks from here on.
        protocol_version: Version,
    }
    optional {
        /// Who it is.
        #[serde(deserialize_with = "lenient")]
        agent_info: Implementation,
    }
    defaulted {
        /// What it can do.
        #[serde(deserialize_with = "lenient")]
        agent_capabilities: AgentCapabilities,
        /// The ways to log in.
        #[serde(deserialize_with = "lenient_items::<_, AuthMethod, _>")]
        auth_methods: Vec<AuthMethod>,
    }
}

/// A record of capabilities. All are optional, and a malformed one is absent.
macro_rules! capabilities {
    ($(
        $(#[$attr:meta])* pub struct $name:ident {
            $(marks { $($(#[$mark_attr:meta])* $mark:ident: $mark_type:ty,)* })?
            $(flags { $($(#[$flag_attr:meta])* $flag:ident: $flag_type:ty,)* })?
        }
    )*) => {
        $(message! {
            $(#[$attr])* pub struct $name {}
            optional {
                $($($(#[$mark_attr])* #[serde(deserialize_with = "lenient")] $mark: $mark_type,)*)?
            }
            defaulted {
                $($($(#[$flag_attr])* #[serde(deserialize_with = "lenient")] $flag: $flag_type,)*)?
            }
        })*
    };
}

capabilities! {
    /// What a client can do. Extensions are declared in `meta`.
    pub struct ClientCapabilities {
        marks {
            /// Further updates that it shows.
            session: ClientSessionCapabilities,
            /// It shows subagents.
            subagents: Empty,
            /// It shows several plans at once, and plans in Markdown.
            plan: Empty,
            /// It puts questions to its user.
            elicitation: ElicitationCapabilities,
        }
        flags {
            /// It reads or writes files. Never on v2.
            fs: FileCapabilities,
            /// It runs commands. Never on v2.
            terminal: bool,
            /// It helps with logging in.
            auth: ClientAuthCapabilities,
        }
    }

    /// What a client does with files.
    pub struct FileCapabilities {
        flags {
            /// It reads them.
            read_text_file: bool,
            /// It writes them.
            write_text_file: bool,
        }
    }

    /// Further updates that a client shows.
    pub struct ClientSessionCapabilities {
        marks {
            /// Compactions.
            compaction: Empty,
            /// Further kinds of config option.
            config_options: ConfigCapabilities,
            /// Notices.
            notices: Empty,
        }
    }

    /// Further kinds of config option that a client shows.
    pub struct ConfigCapabilities {
        marks {
            /// Switches.
            boolean: Empty,
        }
    }

    /// How a client helps with logging in.
    pub struct ClientAuthCapabilities {
        flags {
            /// It can run the agent's program in a terminal.
            terminal: bool,
        }
    }

    /// How a client puts questions to its user. With neither member, it does not.
    pub struct ElicitationCapabilities {
        marks {
            /// As a form.
            form: Empty,
            /// As a page to visit.
            url: Empty,
        }
    }

    /// What an agent can do. Extensions are declared in `meta`.
    pub struct AgentCapabilities {
        flags {
            /// It replays a session's history.
            load_session: bool,
            /// What a prompt may hold besides text and links.
            prompt_capabilities: PromptCapabilities,
            /// The MCP servers that it connects to.
            mcp_capabilities: McpCapabilities,
            /// What it does with sessions.
            session_capabilities: SessionCapabilities,
            /// What it does about logging in.
            auth: AgentAuthCapabilities,
        }
    }

    /// What a prompt may hold besides text and links.
    pub struct PromptCapabilities {
        flags {
            /// Pictures.
            image: bool,
            /// Sounds.
            audio: bool,
            /// Resources with their contents.
            embedded_context: bool,
        }
    }

    /// The MCP servers that an agent connects to.
    pub struct McpCapabilities {
        marks {
            /// Child processes. Only v2 says so: in v1 every agent does.
            stdio: bool,
        }
        flags {
            /// Streamable HTTP.
            http: bool,
            /// The older HTTP with SSE. Never on v2.
            sse: bool,
            /// Servers inside the client. Unstable.
            acp: bool,
        }
    }

    /// What an agent does with sessions.
    pub struct SessionCapabilities {
        marks {
            /// It lists them.
            list: Empty,
            /// It deletes them.
            delete: Empty,
            /// It resumes them without a replay.
            resume: Empty,
            /// It closes them.
            close: Empty,
            /// It lets the client name them.
            title: Empty,
            /// It forks them. Unstable.
            fork: Empty,
            /// It takes roots besides the working directory.
            additional_directories: Empty,
            /// It takes instructions from the client.
            system_prompt: SystemPromptCapabilities,
        }
    }

    /// How an agent takes instructions from its client.
    pub struct SystemPromptCapabilities {
        marks {
            /// The modes besides appending.
            mode: SystemPromptModes,
        }
    }

    /// The modes of a system prompt besides appending.
    pub struct SystemPromptModes {
        marks {
            /// In place of the agent's own instructions.
            #[serde(rename = "override")]
            replace: Empty,
        }
    }

    /// What an agent does about logging in.
    pub struct AgentAuthCapabilities {
        marks {
            /// It says who is logged in.
            status: Empty,
            /// It logs out.
            logout: Empty,
        }
    }
}

impl ClientCapabilities {
    /// Declares every update that v1 makes optional and v2 takes for granted.
    pub(crate) fn showing_everything(self) -> Self {
        let session = ClientSessionCapabilities::new()
            .compaction(Empty::new())
            .notices(Empty::new())
            .config_options(ConfigCapabilities::new().boolean(Empty::new()));
        self.session(session)
            .subagents(Empty::new())
            .plan(Empty::new())
    }
}
