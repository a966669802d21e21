//! Handlers by method name.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde::de::DeserializeOwned;

use crate::json::Reader;
use crate::payload::Decoder;
use crate::{
    Context, Decoded, Encode, Endpoint, Error, Handler, IntoReply, MethodName, Middleware, NoReply,
    Reply, Request, Result, Service, Transport,
};

/// A [`Service`] made of typed handlers. It clones cheaply.
///
/// # Panics
///
/// Adding a method twice panics, at the line that adds it.
#[derive(Clone, Default)]
#[must_use]
pub struct Router(Arc<Routes>);

#[derive(Clone, Default)]
struct Routes {
    by_name: HashMap<Cow<'static, str>, Arc<dyn Service>>,
    fallback: Option<Arc<dyn Service>>,
    /// The answer to unknown methods, inside the middleware added so far.
    not_found: Option<Arc<dyn Service>>,
}

impl Router {
    /// A router with no methods.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers `method` with `handler`. Params may be named or positional. Sent
    /// as a notification, the method runs and its result is discarded.
    #[track_caller]
    pub fn method<H, Args, Shape>(
        self,
        method: impl MethodName<H::Params, <H::Output as IntoReply<Shape>>::Value>,
        handler: H,
    ) -> Self
    where
        H: Handler<Context, Args>,
        H::Params: DeserializeOwned + Send + Sync + 'static,
        H::Output: IntoReply<Shape>,
        Args: 'static,
    {
        self.route(method.into_name(), running(handler))
    }

    /// Handles the notification `method`. Notifications are handled one at a
    /// time, in arrival order.
    #[track_caller]
    pub fn notification<H, Args, Shape>(
        self,
        method: impl MethodName<H::Params, NoReply>,
        handler: H,
    ) -> Self
    where
        H: Handler<Context, Args>,
        H::Params: DeserializeOwned + Send + Sync + 'static,
        H::Output: IntoReply<Shape, Value = ()>,
        Args: 'static,
    {
        self.route(method.into_name(), running(handler))
    }

    /// Answers `method` with a plain function that runs before the next message
    /// is looked at, as a handshake needs. It must not block.
    #[track_caller]
    pub fn in_order<P, R, Shape>(
        self,
        method: impl MethodName<P, R::Value>,
        handler: impl Fn(P, &Context) -> R + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned + Send + Sync + 'static,
        R: IntoReply<Shape>,
    {
        let call = move |mut request: Request| {
            let params = request.take_params();
            Reply::ready(params.and_then(|params| handler(params, &request.context).into_reply()))
        };
        self.route(
            method.into_name(),
            Arc::new(Route {
                call,
                decode: decode_as::<P>,
            }),
        )
    }

    /// Gives `service` whatever has no handler here.
    pub fn fallback(mut self, service: impl Service) -> Self {
        Arc::make_mut(&mut self.0).fallback = Some(Arc::new(service));
        self
    }

    /// Adds the methods of `other`, with the middleware that is around them.
    #[track_caller]
    pub fn merge(mut self, other: Self) -> Self {
        let other = Arc::unwrap_or_clone(other.0);
        for (name, route) in other.by_name {
            self = self.route(name, route);
        }
        if let Some(fallback) = other.fallback {
            let own = Arc::make_mut(&mut self.0).fallback.replace(fallback);
            assert!(own.is_none(), "both routers have a fallback");
        }
        self
    }

    /// Puts a [`Middleware`] around everything added so far.
    pub fn middleware(mut self, middleware: impl Into<Middleware>) -> Self {
        let middleware = middleware.into();
        let routes = Arc::make_mut(&mut self.0);
        let not_found = routes
            .not_found
            .get_or_insert_with(|| Arc::new(Self::new()));
        for route in routes
            .by_name
            .values_mut()
            .chain(&mut routes.fallback)
            .chain([not_found])
        {
            *route = middleware.wrap(route.clone());
        }
        self
    }

    /// Whether `method` has a handler of its own.
    pub fn handles(&self, method: &str) -> bool {
        self.0.by_name.contains_key(method)
    }

    /// The names of the methods that have handlers, in no order.
    pub fn methods(&self) -> impl Iterator<Item = &str> {
        self.0.by_name.keys().map(|name| &**name)
    }

    /// Serves one connection with the default settings, until it ends.
    pub async fn serve(self, transport: Transport) -> Result<()> {
        Endpoint::new().serve(transport, self).await
    }

    /// Serves standard input and output with the default settings, until the input ends.
    pub async fn serve_stdio(self) -> Result<()> {
        self.serve(Transport::stdio()?).await
    }

    #[track_caller]
    fn route(mut self, name: Cow<'static, str>, route: Arc<dyn Service>) -> Self {
        assert!(
            !self.handles(&name),
            "the method `{name}` already has a handler"
        );
        Arc::make_mut(&mut self.0).by_name.insert(name, route);
        self
    }

    fn find(&self, method: &str) -> Option<&Arc<dyn Service>> {
        let Routes {
            by_name,
            fallback,
            not_found,
        } = &*self.0;
        by_name
            .get(method)
            .or(fallback.as_ref())
            .or(not_found.as_ref())
    }
}

impl Service for Router {
    fn call(&self, request: Request) -> Reply {
        match self.find(&request.method) {
            Some(route) => route.call(request),
            None => Error::method_not_found(&request.method).into(),
        }
    }

    fn decode(&self, method: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        self.find(method)?.decode(method, params)
    }

    fn closed(&self, reason: &Error) {
        self.0
            .fallback
            .iter()
            .for_each(|service| service.closed(reason));
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.methods()).finish()
    }
}

struct Route<F> {
    call: F,
    decode: Decoder,
}

impl<F: Fn(Request) -> Reply + Send + Sync + 'static> Service for Route<F> {
    fn call(&self, request: Request) -> Reply {
        (self.call)(request)
    }

    fn decode(&self, _: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        (self.decode)(params)
    }
}

fn running<H, Args, Shape>(handler: H) -> Arc<dyn Service>
where
    H: Handler<Context, Args>,
    H::Params: DeserializeOwned + Send + Sync + 'static,
    H::Output: IntoReply<Shape>,
    Args: 'static,
{
    let call = move |mut request: Request| {
        let handler = handler.clone();
        Reply::future(async move {
            let work = handler.call(request.take_params()?, &request.context)?;
            work.await.into_reply()?.into_payload()
        })
    };
    Arc::new(Route {
        call,
        decode: decode_as::<H::Params>,
    })
}

pub(crate) fn decode_as<T>(reader: &mut Reader<'_>) -> Option<Decoded>
where
    T: DeserializeOwned + Send + Sync + 'static,
{
    Some(Box::new(reader.value::<T>().ok()?))
}
