//! MCP over ACP: an agent reaches a server inside its client through `mcp/message`.
//!
//! Each side joins an ordinary MCP client or server to the tunnel through an in-process pair.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tieline_jsonrpc::{
    CallOptions, Context, Dialect, Encode, Endpoint, Error, ErrorKind, Peer, Reply, Request,
    Result, Service, Transport, excerpt,
};
use tieline_mcp::{Revision, ServerConfig};

use crate::agent::Session;
use crate::lock;
use crate::types::{ClientServer, Failure, McpMessage, McpOutcome, Object, code};

pub(crate) const METHOD: &str = "mcp/message";

/// Opens a connection to one of a client's own servers.
pub(crate) type Provider = Arc<dyn Fn() -> Result<Transport> + Send + Sync>;

fn inner_endpoint(outer: &Peer) -> Endpoint {
    let dialect = Dialect::PLAIN
        .cancel("notifications/cancelled", "requestId")
        .answers_cancelled(false);
    let endpoint = Endpoint::new().dialect(dialect).limits(*outer.limits());
    endpoint.runtime(outer.runtime().clone())
}

/// A subscription is named by its request's id, which differs on each leg.
fn rename_subscription(meta: Option<&mut Value>, id: impl serde::Serialize) {
    let named = meta.and_then(|meta| meta.get_mut("io.modelcontextprotocol/subscriptionId"));
    if let Some(named) = named {
        *named = serde_json::to_value(id).unwrap_or_default();
    }
}

/// On the agent's side, the MCP requests that are in the tunnel.
#[derive(Default)]
pub(crate) struct InFlight(Mutex<HashMap<String, Context>>);

impl InFlight {
    /// Passes a notification from the client on to the request that it is about.
    pub(crate) fn notify(&self, mut request: Request) -> Result<Reply> {
        let message: McpMessage = request.take_params()?;
        let Some(inner) = lock(&self.0).get(&message.request_id).cloned() else {
            return Ok(Reply::done());
        };
        let mut params = message.params.unwrap_or_default();
        rename_subscription(params.get_mut("_meta"), inner.id());
        let sent = inner.notify(message.method, params);
        Ok(Reply::future(async { sent.await?.into_payload() }))
    }
}

pub(crate) fn server_config(server: &ClientServer, session: &Session) -> ServerConfig {
    let (server_id, session) = (server.server_id.clone(), session.unscoped());
    ServerConfig::custom(&server.name, async move |client| {
        let (near, far) = Transport::pair();
        let peer = session.editor().peer().clone();
        let (endpoint, entrance) = (inner_endpoint(&peer), Entrance { server_id, session });
        peer.runtime()
            .spawn(async move { _ = endpoint.serve(far, entrance).await });
        client.revision(Revision::V2026_07_28).over(near).await
    })
}

/// Stands in for the server, towards the agent's MCP client.
struct Entrance {
    server_id: String,
    session: Session,
}

impl Service for Entrance {
    fn call(&self, mut request: Request) -> Reply {
        if request.is_notification() {
            return Reply::done();
        }
        let (session, id) = (self.session.clone(), crate::new_id());
        let mut message = McpMessage::new(&self.server_id, &id, &request.method);
        Reply::future(async move {
            message.params = request.take_params()?;
            message.session_id = Some(session.id().to_owned());
            let (editor, context) = (session.editor(), request.context);
            lock(&editor.tunnel().0).insert(id.clone(), context.clone());
            let _entered = Entered(editor.tunnel(), id);
            // The MCP client has a timeout of its own.
            let call = editor
                .peer()
                .call_with(METHOD, message, CallOptions::new().timeout(None));
            match call.await.map_err(Error::forward)? {
                McpOutcome {
                    error: Some(failure),
                    ..
                } => {
                    let error = Error::new(failure.code.into(), failure.message);
                    Err(failure.data.into_iter().fold(error, Error::with_data))
                }
                McpOutcome {
                    result: Some(mut result),
                    ..
                } => {
                    rename_subscription(result.get_mut("_meta"), context.id());
                    result.into_payload()
                }
                _ => Err(Error::protocol("`mcp/message` gave no result and no error")),
            }
        })
    }
}

struct Entered<'a>(&'a InFlight, String);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}

/// On the client's side, serves one request. The revision has no sessions, so it gets a
/// connection to itself, and every notification on that is about it.
pub(crate) fn provide(
    providers: &HashMap<String, Provider>,
    mut request: Request,
) -> Result<Reply> {
    let mut message: McpMessage = request.take_params()?;
    let unknown = || format!("MCP server not found: {}", excerpt(&message.server_id));
    let provider = providers.get(&message.server_id).cloned();
    let provider = provider.ok_or_else(|| Error::new(code::NOT_FOUND, unknown()))?;
    Ok(Reply::future(async move {
        let exit = Exit {
            outer: request.context.clone(),
            server_id: message.server_id,
            request_id: message.request_id.clone(),
        };
        let server = inner_endpoint(request.context.peer()).connect(provider()?, exit)?;
        let (params, options) = (message.params.take(), CallOptions::new().timeout(None));
        let outcome = match server
            .call_with::<_, Value>(message.method, params, options)
            .await
        {
            Ok(mut result) => {
                rename_subscription(result.get_mut("_meta"), message.request_id);
                McpOutcome::new().result(result)
            }
            Err(error) if error.kind() == ErrorKind::Peer => {
                McpOutcome::new().error(Failure::of(error.forward()))
            }
            Err(error) => return Err(error),
        };
        outcome.into_payload()
    }))
}

/// Stands in for the agent, towards the client's MCP server.
struct Exit {
    outer: Context,
    server_id: String,
    request_id: String,
}

impl Service for Exit {
    fn call(&self, mut request: Request) -> Reply {
        if !request.is_notification() {
            return Error::method_not_found(&request.method).into();
        }
        let mut params: Object = request.take_params().unwrap_or_default();
        rename_subscription(params.get_mut("_meta"), &self.request_id);
        let message = McpMessage::new(&self.server_id, &self.request_id, request.method);
        let sent = self.outer.notify(METHOD, message.params(params));
        Reply::future(async { sent.await?.into_payload() })
    }
}
