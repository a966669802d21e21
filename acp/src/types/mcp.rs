//! The MCP servers that a client names for a session.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use tieline_jsonrpc::wire::{Tagged, deserialize_tagged, null_as_default};

use super::{Object, Secret};

message! {
    /// An environment variable or an HTTP header.
    pub struct NamedValue {
        /// Its name.
        name: String,
        /// Its value.
        value: Secret,
    }
}

/// An MCP server for an agent to connect to.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum McpServer {
    /// One on Streamable HTTP.
    Http(RemoteServer),
    /// One on the older HTTP with SSE. Not in v2.
    Sse(RemoteServer),
    /// One inside the client, reached over this connection. Unstable.
    Acp(ClientServer),
    /// A program to run.
    #[serde(untagged)]
    Stdio(StdioServer),
    /// A kind that this version does not know, with its tag.
    #[serde(untagged)]
    Unknown(Object),
}

impl McpServer {
    /// A program to run, by its absolute path.
    pub fn stdio(
        name: impl Into<String>,
        command: impl Into<PathBuf>,
        args: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let args: Vec<_> = args.into_iter().map(Into::into).collect();
        Self::Stdio(StdioServer::new(name, command, args, []))
    }

    /// A server on Streamable HTTP.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::Http(RemoteServer::new(name, url, []))
    }

    /// One that the client [serves itself](crate::client::ClientBuilder::mcp_server), by this name.
    #[cfg(feature = "unstable")]
    pub fn in_client(name: impl Into<String>) -> Self {
        let name = name.into();
        Self::Acp(ClientServer::new(&name, &name))
    }

    /// What the client calls it.
    pub fn name(&self) -> &str {
        match self {
            Self::Http(server) | Self::Sse(server) => &server.name,
            Self::Acp(server) => &server.name,
            Self::Stdio(server) => &server.name,
            Self::Unknown(object) => {
                let name = object.get("name").and_then(|name| name.as_str());
                name.unwrap_or_default()
            }
        }
    }
}

impl Tagged for McpServer {
    const TAG: &'static str = "type";

    fn from_tag<'de, D: Deserializer<'de>>(tag: Option<&str>, rest: D) -> Result<Self, D::Error> {
        match tag {
            None | Some("stdio") => Deserialize::deserialize(rest).map(Self::Stdio),
            Some("http") => Deserialize::deserialize(rest).map(Self::Http),
            Some("sse") => Deserialize::deserialize(rest).map(Self::Sse),
            Some("acp") => Deserialize::deserialize(rest).map(Self::Acp),
            Some(other) => {
                let mut object = Object::deserialize(rest)?;
                object.insert(Self::TAG.to_owned(), other.into());
                Ok(Self::Unknown(object))
            }
        }
    }
}

impl<'de> Deserialize<'de> for McpServer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_tagged(deserializer)
    }
}

message! {
    /// An MCP server that is a program.
    pub struct StdioServer {
        /// What the client calls it.
        name: String,
        /// The program.
        command: PathBuf,
        /// Its arguments.
        #[serde(default, deserialize_with = "null_as_default")]
        args: Vec<String>,
        /// Variables to add to its environment.
        #[serde(default, deserialize_with = "null_as_default")]
        env: Vec<NamedValue>,
    }
}

message! {
    /// An MCP server at a URL.
    pub struct RemoteServer {
        /// What the client calls it.
        name: String,
        /// Where it is.
        url: String,
        /// Headers to send with every request.
        #[serde(default, deserialize_with = "null_as_default")]
        headers: Vec<NamedValue>,
    }
}

message! {
    /// An MCP server inside the client.
    pub struct ClientServer {
        /// What the client calls it.
        name: String,
        /// Names it in the messages for it.
        server_id: String,
    }
}

#[cfg(feature = "unstable")]
message! {
    /// An MCP request for a server inside the client, or a notification about one.
    pub struct McpMessage {
        /// The server.
        server_id: String,
        /// Names the request.
        request_id: String,
        /// The MCP method.
        method: String,
    }
    optional {
        /// Its params.
        params: Object,
        /// The session whose work this is.
        session_id: String,
        /// The tool call that it is part of.
        #[serde(deserialize_with = "tieline_jsonrpc::wire::lenient")]
        tool_call_id: String,
    }
}

#[cfg(feature = "unstable")]
message! {
    /// What a server inside the client answered: one of the two members.
    pub struct McpOutcome {}
    optional {
        /// The MCP result.
        #[serde(deserialize_with = "tieline_jsonrpc::wire::present")]
        result: serde_json::Value,
        /// The MCP error.
        error: super::Failure,
    }
}
