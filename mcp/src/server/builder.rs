//! Puts a server together, and serves it.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use tieline_jsonrpc::{
    Encode, Endpoint, Error, IntoReply, Limits, MethodName, Middleware, NoReply, Result, Runtime,
    Tap, Transport,
};

use super::core::{Core, Custom};
use super::dispatch::{Carrier, Dispatcher};
use super::{Context, Group, Handler, Live};
use crate::types::{CacheScope, Implementation, Object, Revision};

/// An MCP server, which answers each client in that client's revision.
///
/// ```no_run
/// use tieline_mcp::Server;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Add { a: f64, b: f64 }
///
/// #[tokio::main]
/// async fn main() -> tieline_mcp::Result<()> {
///     Server::new("calc", "1.0.0")
///         .tool("add", "Adds two numbers", async |Add { a, b }| a + b)
///         .serve_stdio()
///         .await
/// }
/// ```
///
/// Clones are cheap and are one server. A clone that is then changed becomes
/// another, which a [`Live`] of the first does not reach.
///
/// # Panics
///
/// Adding a name twice, or a definition that is unsound, panics at the line
/// that adds it. [`Live::add`] gives an error instead.
#[derive(Clone)]
#[must_use]
pub struct Server(pub(super) Arc<Core>);

impl Server {
    /// A server that offers nothing yet.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self(Arc::new(Core::new(Implementation::new(name, version))))
    }

    registration_methods!();

    /// Adds a [`ToolDef`](super::ToolDef), another definition, or a [`Group`] of them.
    #[track_caller]
    pub fn mount(mut self, more: impl Into<Group>) -> Self {
        if let Err(fault) = Arc::make_mut(&mut self.0).catalog.mount(more.into()) {
            panic!("{fault}");
        }
        self
    }

    /// Gives `handler` whatever was not added here. Its lists follow this server's own.
    pub fn handler(self, handler: impl Handler) -> Self {
        self.change(|core| core.handler = Some(Arc::new(handler)))
    }

    /// Answers a method that MCP does not define. Its result must be an object, or `()`.
    pub fn method<H, Args, Shape>(
        self,
        method: impl MethodName<H::Params, <H::Output as IntoReply<Shape>>::Value>,
        handler: H,
    ) -> Self
    where
        H: tieline_jsonrpc::Handler<Context, Args>,
        H::Params: DeserializeOwned + 'static,
        H::Output: IntoReply<Shape>,
        Args: 'static,
    {
        self.change(|core| _ = core.custom.insert(method.into_name(), custom(handler)))
    }

    /// Handles a notification from clients, such as [`ROOTS_CHANGED`](crate::types::method::ROOTS_CHANGED).
    pub fn notification<H, Args, Shape>(
        self,
        method: impl MethodName<H::Params, NoReply>,
        handler: H,
    ) -> Self
    where
        H: tieline_jsonrpc::Handler<Context, Args>,
        H::Params: DeserializeOwned + 'static,
        H::Output: IntoReply<Shape, Value = ()>,
        Args: 'static,
    {
        self.change(|core| _ = core.custom.insert(method.into_name(), custom(handler)))
    }

    /// Declares an extension whose methods were added with [`method`](Self::method).
    pub fn declare(self, id: impl Into<String>, settings: Object) -> Self {
        self.change(|core| _ = core.extensions.insert(id.into(), settings.into()))
    }

    /// Tells models how to use the server.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        self.change(|core| core.instructions = Some(text.into()))
    }

    /// Changes how the server introduces itself: its title, description, icons or home page.
    pub fn describe(self, change: impl FnOnce(Implementation) -> Implementation) -> Self {
        self.change(|core| core.set_info(change((*core.info).clone())))
    }

    /// Speaks only these revisions. By default it speaks all.
    #[track_caller]
    pub fn revisions(self, range: impl RangeBounds<Revision>) -> Self {
        let range: (Bound<_>, Bound<_>) = (range.start_bound(), range.end_bound());
        let newest_first = Revision::ALL.into_iter().rev();
        let revisions: Vec<_> = newest_first.filter(|it| range.contains(it)).collect();
        assert!(!revisions.is_empty(), "the range holds no revision");
        self.change(|core| core.revisions = revisions)
    }

    /// Sets the most entries on a page of a list. Default: 1,000, as some hosts read only one page.
    pub fn page_size(self, entries: usize) -> Self {
        self.change(|core| core.page_size = entries.max(1))
    }

    /// Lets clients keep the server's description and its lists for `ttl`. By default they may not.
    pub fn cache(self, ttl: Duration, scope: CacheScope) -> Self {
        self.change(|core| core.cache = Some((ttl, scope)))
    }

    /// Sets the secrets that seal the state of [`Rounds`](super::Rounds). The
    /// first seals and all open, so put a new one first to rotate.
    ///
    /// # Panics
    ///
    /// If there is none, or one is shorter than 32 bytes.
    #[cfg(feature = "sealing")]
    #[track_caller]
    pub fn state_keys(self, secrets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let keys = super::seal::Keys::given(secrets);
        self.change(|core| core.sealer.keys = keys)
    }

    /// Sets how long a client may take over a round's questions. Default: one hour.
    #[cfg(feature = "sealing")]
    pub fn state_lifetime(self, lifetime: Duration) -> Self {
        self.change(|core| core.sealer.lifetime = lifetime)
    }

    /// Puts a [`Middleware`] around every request and notification. The last one added runs first.
    pub fn middleware(self, middleware: impl Into<Middleware>) -> Self {
        self.change(|core| core.middleware.push(middleware.into()))
    }

    /// Sets the engine's limits.
    pub fn limits(self, limits: Limits) -> Self {
        self.endpoint(|endpoint| endpoint.limits(limits))
    }

    /// Shows every frame to a [`Tap`].
    pub fn tap(self, tap: impl Into<Tap>) -> Self {
        self.endpoint(|endpoint| endpoint.tap(tap))
    }

    /// Runs on `runtime`, in place of the current tokio runtime.
    pub fn runtime(self, runtime: Runtime) -> Self {
        self.endpoint(|endpoint| endpoint.runtime(runtime))
    }

    /// The handle that changes what the server offers while it serves. From
    /// here on the server declares tools, prompts and resources, and that they change.
    pub fn live(&self) -> Live {
        self.0.catalog.go_live()
    }

    /// Serves one connection until it ends. Dropping the future closes it.
    pub fn serve(&self, transport: Transport) -> impl Future<Output = Result<()>> + Send + use<> {
        let core = self.0.clone();
        async move {
            #[cfg(feature = "store")]
            core.start()?;
            let service = Dispatcher::service(&core, Arc::default(), Carrier::Connection);
            core.endpoint.serve(transport, service).await
        }
    }

    /// Serves standard input and output until the input ends. From here on a
    /// stray `println!` goes to standard error.
    pub fn serve_stdio(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let server = self.clone();
        async move { server.serve(Transport::stdio()?).await }
    }

    /// Serves one connection in the background, and gives a client's end of it.
    pub fn in_process(&self) -> Result<Transport> {
        let (ours, theirs) = Transport::pair();
        self.0
            .endpoint
            .get_runtime()?
            .spawn(self.serve(ours).map(drop));
        Ok(theirs)
    }

    fn endpoint(self, change: impl FnOnce(Endpoint) -> Endpoint) -> Self {
        self.change(|core| core.endpoint = change(std::mem::take(&mut core.endpoint)))
    }

    pub(super) fn change(mut self, change: impl FnOnce(&mut Core)) -> Self {
        let core = Arc::make_mut(&mut self.0);
        change(core);
        core.catalog.forget_pages();
        self
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.0.info.name)
            .finish_non_exhaustive()
    }
}

fn custom<H, Args, Shape>(handler: H) -> Custom
where
    H: tieline_jsonrpc::Handler<Context, Args>,
    H::Params: DeserializeOwned + 'static,
    H::Output: IntoReply<Shape>,
    Args: 'static,
{
    Arc::new(move |params, context| {
        let handler = handler.clone();
        Box::pin(async move {
            let work = handler.call(params.decode().map_err(Error::invalid_params)?, &context)?;
            work.await.into_reply()?.into_payload()
        })
    })
}
