//! One request with no JSON-RPC around it, for a binding such as REST or gRPC.

use futures_util::FutureExt;
use futures_util::future::poll_fn;
use tracing::Instrument;

use crate::link::{Form, poll_handler};
use crate::unwind::catch;
use crate::{Context, Endpoint, Error, Extensions, Id, Payload, Request, Result, Service, span};

impl Endpoint {
    /// Runs one request through `service`, with its middleware, its span and
    /// its protection from panics. The handler can send nothing but its reply,
    /// and dropping the future cancels it.
    ///
    /// The error is the handler's own: pass it through [`Error::into_reply`]
    /// before a peer sees it.
    pub async fn dispatch(
        &self,
        service: &dyn Service,
        method: &str,
        params: Payload,
        extensions: Extensions,
    ) -> Result<Payload> {
        let link = self.link(Form::Frames)?;
        link.forbid_calls();
        link.outbox
            .shut(|| Error::closed("this request came without a connection to notify on"));
        let (id, size) = (Some(Id::NULL), params.size());
        let open = Open(Context::new(&link, &link.outbox, id, size, extensions));
        let request = Request {
            method: method.to_owned(),
            params,
            context: open.0.clone(),
        };
        let run = async {
            let mut reply = catch(|| service.call(request))?;
            poll_fn(|cx| poll_handler(&link, &mut reply, cx)).await
        };
        let outcome = run.instrument(span::server(method, None)).await;
        open.0.mark_answered();
        outcome
    }
}

/// Cancels its request unless that has been answered.
struct Open(Context);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.cancel_silently();
        for hook in self.0.take_after_reply() {
            self.0.link().runtime.spawn_watched(hook.map(drop));
        }
    }
}
