//! Many MCP servers, served as one.

mod changes;
mod forward;
mod resources;

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures_util::future::join_all;
use tieline_jsonrpc::excerpt;
use tieline_mcp::client::Call;
use tieline_mcp::types::headers::MirroredParam;
use tieline_mcp::types::{
    CallToolParams, CallToolResult, CompleteParams, CompleteResult, Completion, GetPromptParams,
    GetPromptResult, ListCapability, ListParams, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, Object, Outcome, RawJson, ReadResourceParams,
    ReadResourceResult, Reference, ResourcesCapability, ServerCapabilities,
};
use tieline_mcp::{Client, ClientBuilder, Context, Handler, Host, Server, ServerConfig};

use self::changes::Watchers;
use self::forward::{Forwarder, Unattributed, passed_on};
use self::resources::Directory;
use crate::{Error, ErrorKind, Result};

const SEPARATOR: &str = "__";

/// The servers of a [`Host`] as one, in any revision whatever each speaks. It clones cheaply.
///
/// Tools and prompts are named `server__name`, and resources keep their URIs.
/// All callers share the servers, and act with the host's credentials.
#[derive(Clone)]
pub struct Proxy(Host);

impl Proxy {
    /// Starts `servers`, and waits until each is up or down.
    pub async fn start(servers: impl IntoIterator<Item = ServerConfig>) -> Self {
        Self(
            Host::builder()
                .client(Self::client())
                .budget(None)
                .start(servers)
                .await,
        )
    }

    /// Serves a host of your own, whose clients should come from [`client`](Self::client).
    pub fn over(host: Host) -> Self {
        Self(host)
    }

    /// The settings under which a legacy server's questions can reach the caller,
    /// and results pass unchecked, for the caller to judge.
    pub fn client() -> ClientBuilder {
        Client::builder()
            .info("tieline-gateway", env!("CARGO_PKG_VERSION"))
            .handler(Unattributed)
            .skip_output_check()
    }

    /// The host, which tells how each server is doing and closes them.
    pub fn host(&self) -> &Host {
        &self.0
    }

    /// Has `server` offer all that the proxy does, after what it has of its own,
    /// and announce its changes. Call it inside the runtime, as the last setting.
    pub fn mount(&self, server: Server) -> Server {
        let watchers = Arc::new(Watchers::new(self.0.clone()));
        let (tools, prompts, reads) = (Forwarder::new(), Forwarder::new(), Forwarder::new());
        let directory = Mutex::default();
        let server = server.handler(Front {
            host: self.0.clone(),
            watchers: watchers.clone(),
            directory,
            tools,
            prompts,
            reads,
        });
        watchers.start(server.live());
        server
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Proxy").field(&self.0).finish()
    }
}

struct Front {
    host: Host,
    watchers: Arc<Watchers>,
    directory: Mutex<Directory>,
    tools: Forwarder<CallToolResult>,
    prompts: Forwarder<GetPromptResult>,
    reads: Forwarder<ReadResourceResult>,
}

impl Front {
    /// The list of each server that is up and has one, in the servers' order.
    async fn gather<T>(&self, list: fn(&Client) -> Call<Vec<T>>) -> Vec<(String, Vec<T>)> {
        let lists =
            self.host
                .clients()
                .into_iter()
                .map(async |(name, client)| match list(&client).await {
                    Ok(items) => Some((name, items)),
                    Err(error) if error.kind() == ErrorKind::Unsupported => None,
                    Err(error) => {
                        tracing::warn!(server = name, %error, "a server's list is left out");
                        None
                    }
                });
        join_all(lists).await.into_iter().flatten().collect()
    }

    /// The server of a prompt, and the name that it has there.
    async fn prompt(&self, name: &str) -> Result<(Client, String)> {
        let own_name = |server: &str| name.strip_prefix(server)?.strip_prefix(SEPARATOR);
        let servers = self.host.servers().into_iter().map(|(server, _)| server);
        let found = servers
            .filter_map(|server| Some((own_name(&server)?, server)))
            .min_by_key(|(own, _)| own.len());
        let (own, server) = found.ok_or_else(|| unknown("prompt", name))?;
        Ok((
            self.host.client(&server).await.map_err(passed_on)?,
            own.to_owned(),
        ))
    }
}

#[async_trait]
impl Handler for Front {
    /// A server that is down now may offer any of these later.
    fn capabilities(&self) -> ServerCapabilities {
        ServerCapabilities::new()
            .tools(ListCapability::new().list_changed(true))
            .prompts(ListCapability::new().list_changed(true))
            .resources(
                ResourcesCapability::new()
                    .list_changed(true)
                    .subscribe(true),
            )
            .completions(Object::new())
    }

    async fn list_tools(&self, params: ListParams, _: Context) -> Result<ListToolsResult> {
        one_page(&params)?;
        Ok(ListToolsResult::new(self.host.tools()))
    }

    async fn call_tool(
        &self,
        params: CallToolParams,
        context: Context,
    ) -> Result<Outcome<CallToolResult>> {
        if let Some(tool) = context.http().and_then(|_| self.host.tool(&params.name)) {
            let mirrored = MirroredParam::find_all(&tool.input_schema).unwrap_or_default();
            let arguments = params.arguments.as_ref().map_or("{}", RawJson::as_str);
            context.check_mirrored(&mirrored, arguments)?;
        }
        let call = || self.host.call_tool(&params.name, &params.arguments);
        self.tools.run(&context, call).await.map(Outcome::Complete)
    }

    async fn list_prompts(&self, params: ListParams, _: Context) -> Result<ListPromptsResult> {
        one_page(&params)?;
        let mut all = Vec::new();
        for (server, mut prompts) in self.gather(Client::list_prompts).await {
            prompts
                .iter_mut()
                .for_each(|prompt| prompt.name = format!("{server}{SEPARATOR}{}", prompt.name));
            all.extend(prompts);
        }
        Ok(ListPromptsResult::new(all))
    }

    async fn get_prompt(
        &self,
        params: GetPromptParams,
        context: Context,
    ) -> Result<Outcome<GetPromptResult>> {
        let (client, name) = self.prompt(&params.name).await?;
        if client.server().capabilities.prompts.is_none() {
            return Err(unknown("prompt", &params.name));
        }
        let call = || client.get_prompt(&name, &params.arguments);
        self.prompts
            .run(&context, call)
            .await
            .map(Outcome::Complete)
    }

    async fn list_resources(&self, params: ListParams, _: Context) -> Result<ListResourcesResult> {
        one_page(&params)?;
        Ok(ListResourcesResult::new(self.resources().await))
    }

    async fn list_resource_templates(
        &self,
        params: ListParams,
        _: Context,
    ) -> Result<ListResourceTemplatesResult> {
        one_page(&params)?;
        Ok(ListResourceTemplatesResult::new(self.templates().await))
    }

    async fn read_resource(
        &self,
        params: ReadResourceParams,
        context: Context,
    ) -> Result<Outcome<ReadResourceResult>> {
        self.read(&params.uri, &context)
            .await
            .map(Outcome::Complete)
    }

    async fn watch_resource(&self, uri: String, _: Context) -> Result<()> {
        let server = self.holders(&uri).await.into_iter().next();
        self.watchers
            .watch(
                server.ok_or_else(|| tieline_mcp::server::resource_not_found(&uri))?,
                uri,
            )
            .await
    }

    async fn complete(&self, params: CompleteParams, _: Context) -> Result<CompleteResult> {
        let CompleteParams {
            mut reference,
            argument,
            context,
            ..
        } = params;
        let client = match &mut reference {
            Reference::Prompt(prompt) => {
                let client;
                (client, prompt.name) = self.prompt(&prompt.name).await?;
                client
            }
            Reference::Resource(template) => {
                let server = self.holders(&template.uri).await.into_iter().next();
                let server = server.ok_or_else(|| unknown("template", &template.uri))?;
                self.host.client(&server).await.map_err(passed_on)?
            }
            other => return Err(unknown("kind of reference", other.tag())),
        };
        let others = context.and_then(|context| context.arguments);
        match client
            .complete(reference, &argument.name, &argument.value, others)
            .await
        {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                Ok(CompleteResult::new(Completion::new([])))
            }
            completion => Ok(CompleteResult::new(completion.map_err(passed_on)?)),
        }
    }
}

fn one_page(params: &ListParams) -> Result<()> {
    params
        .cursor
        .as_ref()
        .map_or(Ok(()), |cursor| Err(unknown("cursor", cursor)))
}

fn unknown(what: &str, name: &str) -> Error {
    Error::invalid_params(format_args!("unknown {what} {:?}", excerpt(name)))
}
