//! The Apps extension: web pages that a host shows for a tool's results.

use serde::de::DeserializeOwned;
use serde_json::json;
use tieline_jsonrpc::{open_enum, record};

use super::{ClientCapabilities, Object, Resource, Tool};

/// The id of the Apps extension.
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// The media type of an app's page.
pub const APP_MIME_TYPE: &str = "text/html;profile=mcp-app";

record! {
    /// A tool's `_meta.ui`.
    pub struct ToolUi {}
    optional {
        /// The `ui://` resource that shows the tool's results.
        resource_uri: String,
        /// Who may call the tool. None means both the model and the app.
        visibility: Vec<Visibility>,
    }
}

open_enum! {
    /// A caller of a tool.
    pub enum Visibility {
        /// The model.
        Model = "model",
        /// An app of the same server.
        App = "app",
    }
}

record! {
    /// An app page's `_meta.ui`: what it needs of the host's sandbox.
    pub struct ResourceUi {}
    optional {
        /// The origins that it may reach. Without this, none.
        csp: AppCsp,
        /// The browser features it asks for, such as `camera`, each with `{}`.
        permissions: Object,
        /// An origin of its own, in the form that the host prescribes.
        domain: String,
        /// Whether the host should draw a frame around it.
        prefers_border: bool,
    }
}

record! {
    /// The origins that an app may reach.
    pub struct AppCsp {}
    optional {
        /// For `fetch` and WebSockets.
        connect_domains: Vec<String>,
        /// For scripts, styles, pictures and fonts.
        resource_domains: Vec<String>,
        /// For nested frames.
        frame_domains: Vec<String>,
        /// For its `<base>` element.
        base_uri_domains: Vec<String>,
    }
}

impl Tool {
    /// Its app and its visibility, if it names any.
    pub fn ui(&self) -> Option<ToolUi> {
        ui(&self.meta)
    }

    /// Sets its app and its visibility.
    #[must_use]
    pub fn with_ui(mut self, ui: ToolUi) -> Self {
        self.meta
            .get_or_insert_default()
            .insert("ui".to_owned(), json!(ui));
        self
    }
}

impl Resource {
    /// What it needs of the sandbox, if it is an app's page that says so.
    pub fn ui(&self) -> Option<ResourceUi> {
        ui(&self.meta)
    }

    /// Makes it an app's page.
    #[must_use]
    pub fn with_ui(mut self, ui: ResourceUi) -> Self {
        self.meta
            .get_or_insert_default()
            .insert("ui".to_owned(), json!(ui));
        self.mime_type(APP_MIME_TYPE)
    }
}

impl ClientCapabilities {
    /// Whether the client shows apps.
    pub fn shows_apps(&self) -> bool {
        let types = self
            .extension(APPS_EXTENSION)
            .and_then(|it| it["mimeTypes"].as_array());
        types.is_some_and(|types| types.iter().any(|it| it == APP_MIME_TYPE))
    }
}

fn ui<T: DeserializeOwned>(meta: &Option<Object>) -> Option<T> {
    T::deserialize(meta.as_ref()?.get("ui")?).ok()
}
