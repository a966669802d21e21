//! What an agent says about itself.

use std::collections::BTreeMap;

use tieline_jsonrpc::wire::Object;

use super::{Operation, SecurityRequirement, SecurityScheme};

/// Where an agent's card is found, under its base URL.
pub const CARD_PATH: &str = "/.well-known/agent-card.json";

/// The version of the protocol that these types describe.
pub const VERSION: &str = "1.0";

/// A way to carry the operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binding {
    /// JSON-RPC 2.0 over HTTP.
    JsonRpc,
    /// Plain JSON on REST routes.
    HttpJson,
    /// gRPC.
    Grpc,
}

impl Binding {
    /// The bindings that the specification defines.
    pub const ALL: [Self; 3] = [Self::JsonRpc, Self::HttpJson, Self::Grpc];

    /// Its name in a card.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::JsonRpc => "JSONRPC",
            Self::HttpJson => "HTTP+JSON",
            Self::Grpc => "GRPC",
        }
    }
}

message! {
    /// An agent's description of itself.
    #[derive(Default)]
    pub struct AgentCard {
        /// A name for people.
        name: String = 1,
        /// What it does.
        description: String = 2,
        /// The agent's own version.
        version: String = 5,
    }
    optional {
        /// Who runs it.
        provider: AgentProvider = 4,
        /// Where its manual is.
        documentation_url: String = 6 or "documentation_url",
        /// Where its icon is.
        icon_url: String = 14 or "icon_url",
    }
    defaulted {
        /// Where to call it, best first.
        supported_interfaces: Vec<AgentInterface> = 3 or "supported_interfaces",
        /// The optional parts of the protocol that it serves.
        capabilities: AgentCapabilities = 7,
        /// The ways to authenticate, by name.
        security_schemes: BTreeMap<String, SecurityScheme> = 8 or "security_schemes",
        /// A caller must meet one of these.
        security_requirements: Vec<SecurityRequirement> = 9 or "security_requirements",
        /// The media types that it takes, unless a skill says otherwise.
        default_input_modes: Vec<String> = 10 or "default_input_modes",
        /// The media types that it gives, unless a skill says otherwise.
        default_output_modes: Vec<String> = 11 or "default_output_modes",
        /// What it is good at.
        skills: Vec<AgentSkill> = 12,
        /// Signatures over the rest of the card.
        signatures: Vec<AgentCardSignature> = 13,
    }
}

impl AgentCard {
    /// Adds a skill.
    #[must_use]
    pub fn skill(mut self, skill: AgentSkill) -> Self {
        self.skills.push(skill);
        self
    }

    /// Declares an extension.
    #[must_use]
    pub fn extension(mut self, extension: AgentExtension) -> Self {
        self.capabilities.extensions.push(extension);
        self
    }

    /// Adds a way to authenticate that is enough by itself, given `scopes`.
    #[must_use]
    pub fn security(
        mut self,
        name: &str,
        scheme: impl Into<SecurityScheme>,
        scopes: &[&str],
    ) -> Self {
        self.security_schemes.insert(name.to_owned(), scheme.into());
        self.security_requirements
            .push(SecurityRequirement::of(name, scopes));
        self
    }

    /// The declaration of the extension with that URI.
    pub fn find_extension(&self, uri: &str) -> Option<&AgentExtension> {
        let extensions = &self.capabilities.extensions;
        extensions.iter().find(|extension| extension.uri == uri)
    }
}

message! {
    /// One place to call an agent.
    #[derive(Default)]
    pub struct AgentInterface {
        /// A URL, or for gRPC `host:port`.
        url: String = 1,
        /// The name of a [`Binding`], or the URI of a custom one.
        protocol_binding: String = 2 or "protocol_binding",
        /// The protocol's major and minor version.
        protocol_version: String = 4 or "protocol_version",
    }
    optional {
        /// A routing value that callers copy into each request.
        tenant: String = 3,
    }
}

impl AgentInterface {
    /// An interface of the current version.
    pub fn at(url: impl Into<String>, binding: Binding) -> Self {
        Self::new(url, binding.as_str(), VERSION)
    }

    /// Its binding, unless that is a custom one.
    pub fn binding(&self) -> Option<Binding> {
        let named =
            |binding: &Binding| self.protocol_binding.eq_ignore_ascii_case(binding.as_str());
        Binding::ALL.into_iter().find(named)
    }
}

message! {
    /// Who runs an agent.
    #[derive(Default)]
    pub struct AgentProvider {
        /// Its name.
        organization: String = 2,
        /// Its website.
        url: String = 1,
    }
}

message! {
    /// The optional parts of the protocol that an agent serves.
    pub struct AgentCapabilities {}
    optional {
        /// It streams events.
        streaming: bool = 1,
        /// It posts events to webhooks.
        push_notifications: bool = 2 or "push_notifications",
        /// It has a fuller card for authenticated callers.
        extended_agent_card: bool = 4 or "extended_agent_card",
    }
    defaulted {
        /// The extensions that it knows.
        extensions: Vec<AgentExtension> = 3,
    }
}

impl AgentCapabilities {
    /// The capability that `operation` needs, if it is not declared.
    pub fn lacks(&self, operation: Operation) -> Option<&'static str> {
        use Operation::*;
        let (declared, name) = match operation {
            SendMessage | GetTask | ListTasks | CancelTask => return None,
            SendStreamingMessage | SubscribeToTask => (self.streaming, "streaming"),
            GetExtendedCard => (self.extended_agent_card, "extendedAgentCard"),
            CreatePushConfig | GetPushConfig | ListPushConfigs | DeletePushConfig => {
                (self.push_notifications, "pushNotifications")
            }
        };
        (declared != Some(true)).then_some(name)
    }
}

message! {
    /// An extension that an agent knows.
    #[derive(Default)]
    pub struct AgentExtension {
        /// Names the extension and its version.
        uri: String = 1,
    }
    optional {
        /// How this agent uses it.
        description: String = 2,
        /// Settings, as the extension defines them.
        params: Object = 4,
    }
    defaulted {
        /// Callers that do not ask for it are refused.
        required: bool = 3,
    }
}

message! {
    /// Something that an agent is good at.
    #[derive(Default)]
    pub struct AgentSkill {
        /// Unique within the card.
        id: String = 1,
        /// A name for people.
        name: String = 2,
        /// What it does.
        description: String = 3,
    }
    defaulted {
        /// Keywords. A server fills in the id if there are none.
        tags: Vec<String> = 4,
        /// Requests that it would handle.
        examples: Vec<String> = 5,
        /// The media types that it takes.
        input_modes: Vec<String> = 6 or "input_modes",
        /// The media types that it gives.
        output_modes: Vec<String> = 7 or "output_modes",
        /// A caller must meet one of these to use it.
        security_requirements: Vec<SecurityRequirement> = 8 or "security_requirements",
    }
}

message! {
    /// A detached JSON Web Signature of a card.
    #[derive(Default)]
    pub struct AgentCardSignature {
        /// The signed header, in base64url.
        protected: String = 1,
        /// The signature, in base64url.
        signature: String = 2,
    }
    optional {
        /// A header that is not signed.
        header: Object = 3,
    }
}
