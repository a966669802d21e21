//! A server's settings, and its answers from its catalog or from the handler behind it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use tieline_jsonrpc::{Endpoint, Middleware, Payload, Result};

use super::catalog::{Catalog, Listed, Shelf, Shelves};
use super::errors::unknown;
use super::handler::Nothing;
use super::{Context, Handler, millis, session};
use crate::types::{
    Adapt, CacheScope, CallToolParams, CallToolResult, CompleteParams, CompleteResult,
    GetPromptParams, GetPromptResult, Implementation, ListParams, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, Object, Outcome, Page,
    ReadResourceParams, ReadResourceResult, Reference, ResultMeta, Revision, ServerCapabilities,
    ServerResult,
};

/// Begins the cursors that belong to the handler.
const BEHIND: char = '>';

pub(super) type Custom =
    Arc<dyn Fn(Payload, Context) -> BoxFuture<'static, Result<Payload>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Core {
    pub(super) info: Arc<Implementation>,
    /// The part of `info` that goes with every result.
    signature: Arc<Implementation>,
    /// The same as the `_meta` of a result, encoded.
    pub(super) encoded_signature: String,
    pub(super) instructions: Option<String>,
    /// Newest first.
    pub(super) revisions: Vec<Revision>,
    pub(super) catalog: Catalog,
    pub(super) handler: Option<Arc<dyn Handler>>,
    pub(super) custom: HashMap<Cow<'static, str>, Custom>,
    pub(super) extensions: Object,
    pub(super) page_size: usize,
    pub(super) cache: Option<(Duration, CacheScope)>,
    pub(super) middleware: Vec<Middleware>,
    pub(super) endpoint: Endpoint,
    #[cfg(feature = "sealing")]
    pub(super) sealer: super::seal::Sealer,
    #[cfg(feature = "store")]
    pub(super) storage: super::replicas::Storage,
    #[cfg(feature = "store")]
    pub(super) tasks: super::tasks::Slots,
    #[cfg(feature = "http-server")]
    pub(super) http: super::http::Settings,
}

impl Core {
    pub(super) fn new(info: Implementation) -> Self {
        let info = Arc::new(info);
        Self {
            encoded_signature: encode_signature(&info),
            signature: info.clone(),
            info,
            instructions: None,
            revisions: Revision::ALL.into_iter().rev().collect(),
            catalog: Catalog::new(Shelves::default()),
            handler: None,
            custom: HashMap::default(),
            extensions: Object::new(),
            page_size: 1000,
            cache: None,
            middleware: Vec::new(),
            endpoint: Endpoint::new().dialect(session::dialect(Revision::LATEST)),
            #[cfg(feature = "sealing")]
            sealer: Default::default(),
            #[cfg(feature = "store")]
            storage: Default::default(),
            #[cfg(feature = "store")]
            tasks: Default::default(),
            #[cfg(feature = "http-server")]
            http: Default::default(),
        }
    }

    pub(super) fn set_info(&mut self, info: Implementation) {
        self.signature = Arc::new(Implementation::new(&*info.name, &*info.version));
        self.encoded_signature = encode_signature(&self.signature);
        self.info = Arc::new(info);
    }

    pub(super) fn modern_versions(&self) -> Vec<String> {
        let modern = self.revisions.iter().filter(|it| it.is_modern());
        modern.map(Revision::to_string).collect()
    }

    /// Gives a result the shape of `revision`.
    pub(super) fn finish<R: Adapt + ServerResult>(&self, mut result: R, revision: Revision) -> R {
        result.adapt(revision);
        self.sign(&mut result, revision);
        result
    }

    pub(super) fn sign(&self, result: &mut impl ServerResult, revision: Revision) {
        if revision.is_modern() {
            result.meta_mut().get_or_insert_default().server_info = Some(self.signature.clone());
        }
    }

    pub(super) fn with_cache_hints<R: ServerResult>(&self, mut result: R) -> R {
        if let Some(((ttl_ms, cache_scope), (ttl, scope))) =
            result.cache_hints_mut().zip(self.cache.as_ref())
        {
            ttl_ms.get_or_insert(millis(*ttl));
            cache_scope.get_or_insert(scope.clone());
        }
        result
    }

    fn behind(&self) -> &dyn Handler {
        self.handler.as_deref().unwrap_or(&Nothing)
    }

    /// The handler, if it declares what `has` looks for.
    fn behind_with(&self, has: fn(&ServerCapabilities) -> bool) -> &dyn Handler {
        Some(self.behind())
            .filter(|it| has(&it.capabilities()))
            .unwrap_or(&Nothing)
    }

    pub(super) fn capabilities(&self) -> ServerCapabilities {
        let mut all = self.behind().capabilities();
        self.catalog.read().declare(&mut all);
        all.logging.get_or_insert_default();
        if !self.extensions.is_empty() {
            all.extensions
                .get_or_insert_default()
                .extend(self.extensions.clone());
        }
        all
    }

    /// A page of the catalog's entries, which the handler's follow.
    pub(super) async fn list<T: Listed, F: Future<Output = Result<T::Page>>>(
        &self,
        shelf: fn(&Shelves) -> &Shelf<T>,
        mut params: ListParams,
        behind: impl FnOnce(ListParams) -> F,
    ) -> Result<T::Page> {
        let cursor = params.cursor.take();
        let theirs = cursor.as_deref().and_then(|it| it.strip_prefix(BEHIND));
        let mut own = match theirs.filter(|_| self.handler.is_some()) {
            Some(_) => Page::from_parts(Vec::new(), None),
            None => shelf(&self.catalog.read()).page(cursor.as_deref(), self.page_size)?,
        };
        if own.parts_mut().1.is_some() {
            return Ok(self.with_cache_hints(own));
        }
        params.cursor = theirs.map(String::from);
        let mut page = behind(params).await?;
        let (items, next) = page.parts_mut();
        items.splice(..0, own.into_parts().0);
        next.iter_mut().for_each(|next| next.insert(0, BEHIND));
        Ok(self.with_cache_hints(page))
    }

    pub(super) async fn list_tools(
        &self,
        params: ListParams,
        context: Context,
    ) -> Result<ListToolsResult> {
        let behind = self.behind_with(|it| it.tools.is_some());
        self.list(
            |it| &it.tools,
            params,
            |params| behind.list_tools(params, context),
        )
        .await
    }

    pub(super) async fn list_prompts(
        &self,
        params: ListParams,
        context: Context,
    ) -> Result<ListPromptsResult> {
        let behind = self.behind_with(|it| it.prompts.is_some());
        self.list(
            |it| &it.prompts,
            params,
            |params| behind.list_prompts(params, context),
        )
        .await
    }

    pub(super) async fn list_resources(
        &self,
        params: ListParams,
        context: Context,
    ) -> Result<ListResourcesResult> {
        let behind = self.behind_with(|it| it.resources.is_some());
        self.list(
            |it| &it.resources,
            params,
            |params| behind.list_resources(params, context),
        )
        .await
    }

    pub(super) async fn list_resource_templates(
        &self,
        params: ListParams,
        context: Context,
    ) -> Result<ListResourceTemplatesResult> {
        let behind = self.behind_with(|it| it.resources.is_some());
        let behind = |params| behind.list_resource_templates(params, context);
        self.list(|it| &it.templates, params, behind).await
    }

    pub(super) async fn call_tool(
        &self,
        params: CallToolParams,
        context: Context,
    ) -> Result<Outcome<CallToolResult>> {
        let tool = self.catalog.read().tools.get(&params.name).cloned();
        match tool {
            Some(tool) => tool.call(params, &context).await.map(Outcome::Complete),
            None => {
                self.behind_with(|it| it.tools.is_some())
                    .call_tool(params, context)
                    .await
            }
        }
    }

    pub(super) async fn get_prompt(
        &self,
        params: GetPromptParams,
        context: Context,
    ) -> Result<Outcome<GetPromptResult>> {
        let prompt = self.catalog.read().prompts.get(&params.name).cloned();
        match prompt {
            Some(prompt) => prompt.get(params, &context).await.map(Outcome::Complete),
            None => {
                self.behind_with(|it| it.prompts.is_some())
                    .get_prompt(params, context)
                    .await
            }
        }
    }

    pub(super) async fn read_resource(
        &self,
        params: ReadResourceParams,
        context: Context,
    ) -> Result<Outcome<ReadResourceResult>> {
        let resource = self.catalog.read().resources.get(&params.uri).cloned();
        if let Some(resource) = resource {
            return resource.read(params, &context).await.map(Outcome::Complete);
        }
        let matching = |it: &Arc<super::TemplateDef>| Some((it.matches(&params.uri)?, it.clone()));
        let template = self.catalog.read().templates.iter().find_map(matching);
        if let Some((variables, template)) = template {
            return template
                .read(variables, params, &context)
                .await
                .map(Outcome::Complete);
        }
        self.behind_with(|it| it.resources.is_some())
            .read_resource(params, context)
            .await
    }

    pub(super) async fn watch_resource(&self, uri: String, context: Context) -> Result<()> {
        if self.catalog.read().resources.get(&uri).is_some() {
            return Ok(());
        }
        self.behind_with(|it| it.resources.is_some())
            .watch_resource(uri, context)
            .await
    }

    pub(super) async fn complete(
        &self,
        params: CompleteParams,
        context: Context,
    ) -> Result<CompleteResult> {
        let (prompt, template, name) = match &params.reference {
            Reference::Prompt(it) => (
                self.catalog.read().prompts.get(&it.name).cloned(),
                None,
                &*it.name,
            ),
            Reference::Resource(it) => (
                None,
                self.catalog.read().templates.get(&it.uri).cloned(),
                &*it.uri,
            ),
            other => (None, None, other.tag()),
        };
        let is_known = self.handler.is_some() || self.catalog.read().resources.get(name).is_some();
        let completion = match (prompt, template) {
            (Some(prompt), _) => {
                prompt
                    .completers
                    .suggest(&prompt.function, params, &context)
                    .await
            }
            (_, Some(template)) => {
                template
                    .completers
                    .suggest(&template.source.function, params, &context)
                    .await
            }
            _ if !is_known => Err(unknown("prompt or template", name)),
            _ => {
                return self
                    .behind_with(|it| it.completions.is_some())
                    .complete(params, context)
                    .await;
            }
        };
        completion.map(CompleteResult::new)
    }

    pub(super) async fn other(
        &self,
        method: String,
        params: Payload,
        context: Context,
    ) -> Result<Payload> {
        match self.custom.get(&*method) {
            Some(custom) => custom(params, context).await,
            None => self.behind().other(method, params, context).await,
        }
    }
}

fn encode_signature(signature: &Arc<Implementation>) -> String {
    serde_json::json!(ResultMeta::new().server_info(signature.clone())).to_string()
}
