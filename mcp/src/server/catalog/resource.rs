//! Resources, their templates, and the pages of apps.

use std::sync::Arc;
use std::time::Duration;

use tieline_jsonrpc::{Error, Result};

use super::complete::{Completers, Typed};
use super::shelf::Listed;
use super::template::Template;
use crate::server::function::Callable;
use crate::server::{Context, Function, IntoOutput, NoArguments, millis, resource_not_found};
use crate::types::{
    BlobResource, CacheScope, Completion, ListResourceTemplatesResult, ListResourcesResult, Object,
    ReadResourceParams, ReadResourceResult, Resource, ResourceContents, ResourceTemplate,
    ResourceUi, TextResource,
};

/// What a resource and a template have in common.
pub(in crate::server) struct Source {
    pub(in crate::server) function: Callable<ReadResourceResult>,
    cache: Option<(Duration, CacheScope)>,
}

impl Source {
    async fn read(
        &self,
        (media_type, meta): (&Option<String>, &Option<Object>),
        variables: Vec<(String, String)>,
        params: ReadResourceParams,
        context: &Context,
    ) -> Result<ReadResourceResult> {
        let start = self
            .function
            .prepare_texts(variables)
            .map_err(Error::invalid_params)?;
        context.resume().await?;
        let mut result = start(context)?.await?;
        if result.contents.is_empty() {
            return Err(resource_not_found(&params.uri));
        }
        for contents in &mut result.contents {
            let (ResourceContents::Text(TextResource {
                uri,
                mime_type,
                meta: own_meta,
                ..
            })
            | ResourceContents::Blob(BlobResource {
                uri,
                mime_type,
                meta: own_meta,
                ..
            })) = contents;
            if uri.is_empty() {
                (*uri, *mime_type, *own_meta) =
                    (params.uri.clone(), media_type.clone(), meta.clone());
            }
        }
        if let Some((ttl, scope)) = &self.cache {
            result.ttl_ms.get_or_insert(millis(*ttl));
            result.cache_scope.get_or_insert(scope.clone());
        }
        Ok(result)
    }
}

/// A resource with more to it than an address and a name. [`Server::mount`](crate::Server::mount) takes it.
#[must_use]
pub struct ResourceDef {
    pub(in crate::server) resource: Resource,
    source: Source,
}

impl ResourceDef {
    /// A resource whose contents `function` gives at each read.
    pub fn new<F, Shape, Kind>(uri: impl Into<String>, name: impl Into<String>, function: F) -> Self
    where
        F: Function<Shape, Arguments = NoArguments>,
        F::Output: IntoOutput<ReadResourceResult, Kind>,
    {
        let source = Source {
            function: Callable::new(function),
            cache: None,
        };
        Self {
            resource: Resource::new(uri, name),
            source,
        }
    }

    /// The page of an MCP App, at a `ui://` address. A tool names it with
    /// [`ToolDef::app`](crate::ToolDef::app), and [`Resource::with_ui`] widens its sandbox.
    pub fn app(uri: impl Into<String>, name: impl Into<String>, html: impl Into<Arc<str>>) -> Self {
        let html = html.into();
        Self::new(uri, name, async move || html.to_string())
            .describe(|resource| resource.with_ui(ResourceUi::new()))
    }

    /// Changes how it is listed: its description, media type, size or `_meta`.
    /// Text or bytes that its function returns get the same media type and `_meta`.
    pub fn describe(mut self, change: impl FnOnce(Resource) -> Resource) -> Self {
        self.resource = change(self.resource);
        self
    }

    /// Lets clients keep its contents for `ttl`.
    pub fn cache(mut self, ttl: Duration, scope: CacheScope) -> Self {
        self.source.cache = Some((ttl, scope));
        self
    }

    pub(in crate::server) fn is_app(&self) -> bool {
        self.resource.mime_type.as_deref() == Some(crate::types::APP_MIME_TYPE)
    }

    pub(super) fn finish(&mut self) -> Result<(), String> {
        match self.resource.uri.split_once(':') {
            None => Err("a URI begins with a scheme, such as `file:`".to_owned()),
            Some((scheme, _)) if self.is_app() && scheme != "ui" => {
                Err("an app's URI begins with `ui://`".to_owned())
            }
            Some(_) => Ok(()),
        }
    }

    pub(in crate::server) async fn read(
        &self,
        params: ReadResourceParams,
        context: &Context,
    ) -> Result<ReadResourceResult> {
        let defaults = (&self.resource.mime_type, &self.resource.meta);
        self.source
            .read(defaults, Vec::new(), params, context)
            .await
    }
}

impl Listed for ResourceDef {
    type Page = ListResourcesResult;

    fn key(&self) -> &str {
        &self.resource.uri
    }

    fn describe(&self) -> Resource {
        self.resource.clone()
    }
}

/// A family of resources with more to it than a URI template and a name.
/// [`Server::mount`](crate::Server::mount) takes it.
#[must_use]
pub struct TemplateDef {
    template: ResourceTemplate,
    pattern: Option<Template>,
    pub(in crate::server) source: Source,
    pub(in crate::server) completers: Completers,
}

impl TemplateDef {
    /// The resources that fit an RFC 6570 template. Its variables are decoded
    /// into the fields of `function`'s struct.
    ///
    /// `{name}` takes one segment, `{+path}` and `{/path*}` several, and a
    /// closing `{?a,b}` optional query parameters. A value that begins with a
    /// slash or has a `..` segment never matches.
    pub fn new<F, Shape, Kind>(
        uri_template: impl Into<String>,
        name: impl Into<String>,
        function: F,
    ) -> Self
    where
        F: Function<Shape>,
        F::Output: IntoOutput<ReadResourceResult, Kind>,
    {
        Self {
            template: ResourceTemplate::new(uri_template, name),
            pattern: None,
            source: Source {
                function: Callable::new(function),
                cache: None,
            },
            completers: Completers::default(),
        }
    }

    /// Changes how it is listed: its description, media type or `_meta`.
    pub fn describe(mut self, change: impl FnOnce(ResourceTemplate) -> ResourceTemplate) -> Self {
        self.template = change(self.template);
        self
    }

    /// Lets clients keep what they read for `ttl`.
    pub fn cache(mut self, ttl: Duration, scope: CacheScope) -> Self {
        self.source.cache = Some((ttl, scope));
        self
    }

    /// Suggests values for `variable` while the user types it.
    pub fn complete<F, Shape, Kind>(mut self, variable: impl Into<String>, function: F) -> Self
    where
        F: Function<Shape, Arguments = Typed>,
        F::Output: IntoOutput<Completion, Kind>,
    {
        self.completers
            .add(variable.into(), Callable::new(function));
        self
    }

    pub(super) fn finish(&mut self) -> Result<(), String> {
        let pattern = self
            .pattern
            .insert(Template::parse(&self.template.uri_template)?);
        let input = self.source.function.input()?;
        for (name, _, required) in input.fields() {
            if required && pattern.variables().all(|variable| variable != name) {
                return Err(format!("the template has no variable `{name}`"));
            }
        }
        self.completers.check(input)
    }

    pub(in crate::server) fn matches(&self, uri: &str) -> Option<Vec<(String, String)>> {
        self.pattern.as_ref()?.matches(uri)
    }

    pub(in crate::server) async fn read(
        &self,
        variables: Vec<(String, String)>,
        params: ReadResourceParams,
        context: &Context,
    ) -> Result<ReadResourceResult> {
        let defaults = (&self.template.mime_type, &self.template.meta);
        self.source.read(defaults, variables, params, context).await
    }
}

impl Listed for TemplateDef {
    type Page = ListResourceTemplatesResult;

    fn key(&self) -> &str {
        &self.template.uri_template
    }

    fn describe(&self) -> ResourceTemplate {
        self.template.clone()
    }
}
