//! How peers introduce themselves.

use serde_json::Value;
use tieline_jsonrpc::record;
use tieline_jsonrpc::wire::{lenient, lenient_items, null_as_default};

use super::{Icon, Object};

record! {
    /// The identity of a program.
    pub struct Implementation {
        /// Its name, for programs.
        name: String,
        /// Its version.
        #[serde(default)]
        version: String,
    }
    optional {
        /// Its name, for people.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// What it does.
        #[serde(deserialize_with = "lenient")]
        description: String,
        /// Pictures that stand for it.
        #[serde(deserialize_with = "lenient_items::<_, Icon, _>")]
        icons: Vec<Icon>,
        /// Its home page.
        #[serde(deserialize_with = "lenient")]
        website_url: String,
    }
}

record! {
    /// What a client can do.
    pub struct ClientCapabilities {}
    optional {
        /// It can put questions to its user.
        elicitation: ElicitationCapability,
        /// It can run a model.
        sampling: SamplingCapability,
        /// It can name the folders to work in.
        roots: ListCapability,
        /// The settings of each extension it has, by id.
        extensions: Object,
        /// Abilities outside the specification.
        experimental: Object,
    }
}

impl ClientCapabilities {
    /// The settings of an extension, if it is declared.
    pub fn extension(&self, id: &str) -> Option<&Value> {
        self.extensions.as_ref()?.get(id)
    }

    /// Declares an extension.
    #[must_use]
    pub fn with_extension(mut self, id: impl Into<String>, settings: Object) -> Self {
        self.extensions
            .get_or_insert_default()
            .insert(id.into(), settings.into());
        self
    }
}

record! {
    /// The ways a client can question its user. With neither, it shows forms.
    pub struct ElicitationCapability {}
    optional {
        /// It shows forms.
        form: Object,
        /// It sends the user to a URL.
        url: Object,
    }
}

impl ElicitationCapability {
    /// Whether the client shows forms.
    pub fn has_forms(&self) -> bool {
        self.form.is_some() || self.url.is_none()
    }
}

record! {
    /// What a client's sampling can do beyond plain messages.
    pub struct SamplingCapability {}
    optional {
        /// It heeds `include_context`.
        context: Object,
        /// It lets the model use tools.
        tools: Object,
    }
}

record! {
    /// A peer has a list of tools, prompts or roots.
    pub struct ListCapability {}
    optional {
        /// It reports changes to the list.
        list_changed: bool,
    }
}

record! {
    /// A server has resources.
    pub struct ResourcesCapability {}
    optional {
        /// It reports changes to the list.
        list_changed: bool,
        /// It reports changes to single resources.
        subscribe: bool,
    }
}

record! {
    /// What a server can do.
    pub struct ServerCapabilities {}
    optional {
        /// It has tools.
        tools: ListCapability,
        /// It has resources.
        resources: ResourcesCapability,
        /// It has prompts.
        prompts: ListCapability,
        /// It completes arguments.
        completions: Object,
        /// It sends log messages.
        logging: Object,
        /// The settings of each extension it has, by id.
        extensions: Object,
        /// Abilities outside the specification.
        experimental: Object,
    }
}

impl ServerCapabilities {
    /// The settings of an extension, if it is declared.
    pub fn extension(&self, id: &str) -> Option<&Value> {
        self.extensions.as_ref()?.get(id)
    }

    /// Declares an extension.
    #[must_use]
    pub fn with_extension(mut self, id: impl Into<String>, settings: Object) -> Self {
        self.extensions
            .get_or_insert_default()
            .insert(id.into(), settings.into());
        self
    }
}

params! {
    /// Opens a legacy session.
    pub struct InitializeParams {
        /// The revision that the client would like.
        protocol_version: String,
        /// What the client can do.
        #[serde(default, deserialize_with = "null_as_default")]
        capabilities: ClientCapabilities,
        /// Which program the client is.
        client_info: Implementation,
    }
}

result! {
    /// The terms of a legacy session.
    pub struct InitializeResult {
        /// The revision that the session uses.
        protocol_version: String,
        /// What the server can do.
        #[serde(default, deserialize_with = "null_as_default")]
        capabilities: ServerCapabilities,
        /// Which program the server is.
        server_info: Implementation,
    }
    optional {
        /// How to use the server, for a model to read.
        instructions: String,
    }
}

cacheable! {
    /// What a modern server offers. Its identity is in `meta`.
    pub struct DiscoverResult {
        /// The revisions it speaks.
        supported_versions: Vec<String>,
        /// What it can do.
        capabilities: ServerCapabilities,
    }
    optional {
        /// How to use the server, for a model to read.
        instructions: String,
    }
}

record! {
    /// The data of an [`UNSUPPORTED_VERSION`](super::code::UNSUPPORTED_VERSION) error.
    pub struct UnsupportedVersion {
        /// The revisions that the server speaks.
        supported: Vec<String>,
        /// The revision that was asked for.
        #[serde(default)]
        requested: String,
    }
}

record! {
    /// The data of a [`MISSING_CLIENT_CAPABILITY`](super::code::MISSING_CLIENT_CAPABILITY) error.
    pub struct MissingCapabilities {
        /// What the client would have to declare.
        required_capabilities: ClientCapabilities,
    }
}
