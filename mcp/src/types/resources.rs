//! Data that a server offers by URI.

use tieline_jsonrpc::wire::{lenient, lenient_items};

use super::{Annotations, Icon, InputResponses, ResourceContents};

extensible! {
    /// Describes a resource.
    pub struct Resource {
        /// Its address.
        uri: String,
        /// Its name, for programs.
        name: String,
    }
    optional {
        /// Its name, for people.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// What it holds.
        #[serde(deserialize_with = "lenient")]
        description: String,
        /// Its media type.
        #[serde(deserialize_with = "lenient")]
        mime_type: String,
        /// Its length in bytes.
        #[serde(deserialize_with = "lenient")]
        size: u64,
        /// Hints on its use.
        #[serde(deserialize_with = "lenient")]
        annotations: Annotations,
        /// Pictures that stand for it.
        #[serde(deserialize_with = "lenient_items::<_, Icon, _>")]
        icons: Vec<Icon>,
    }
}

extensible! {
    /// Describes a family of resources.
    pub struct ResourceTemplate {
        /// Their addresses, as an RFC 6570 template.
        uri_template: String,
        /// The family's name, for programs.
        name: String,
    }
    optional {
        /// Its name, for people.
        #[serde(deserialize_with = "lenient")]
        title: String,
        /// What the resources hold.
        #[serde(deserialize_with = "lenient")]
        description: String,
        /// Their media type, if they share one.
        #[serde(deserialize_with = "lenient")]
        mime_type: String,
        /// Hints on their use.
        #[serde(deserialize_with = "lenient")]
        annotations: Annotations,
        /// Pictures that stand for them.
        #[serde(deserialize_with = "lenient_items::<_, Icon, _>")]
        icons: Vec<Icon>,
    }
}

page! {
    /// A page of a server's resources, or of one directory.
    pub struct ListResourcesResult { resources: Resource }
}

page! {
    /// A page of a server's resource templates.
    pub struct ListResourceTemplatesResult { resource_templates: ResourceTemplate }
}

params! {
    /// Reads a resource.
    pub struct ReadResourceParams {
        /// Its address.
        uri: String,
    }
    optional {
        /// Answers to the previous round's questions.
        input_responses: InputResponses,
        /// The previous round's state, untouched.
        request_state: String,
    }
}

cacheable! {
    /// What a resource holds.
    pub struct ReadResourceResult {
        /// Its contents, or those of its parts.
        #[serde(default)]
        contents: Vec<ResourceContents>,
    }
}

params! {
    /// Names one resource.
    pub struct UriParams {
        /// Its address.
        uri: String,
    }
}

/// Whether a subscription to `watched` covers `uri`: the resource itself, or a part of it.
#[cfg(any(feature = "client", feature = "server"))]
pub(crate) fn covers(watched: &str, uri: &str) -> bool {
    let is_boundary = |rest: &str| rest.is_empty() || rest.starts_with(['/', '?', '#']);
    uri.strip_prefix(watched)
        .is_some_and(|rest| watched.ends_with('/') || is_boundary(rest))
}
