//! The request and its caller as arguments of a JSON-RPC handler.

use tieline_jsonrpc::{Context, Error, Extensions, FromContext, Result};

use crate::{Caller, RequestInfo};

impl RequestInfo {
    /// What lets handlers take this request and its caller as arguments.
    pub fn to_extensions(&self) -> Extensions {
        Extensions::new().with(self.clone())
    }
}

impl<C: AsRef<Context>> FromContext<C> for RequestInfo {
    fn from_context(context: &C) -> Result<Self> {
        let info = context.as_ref().extension::<Self>();
        info.as_deref()
            .cloned()
            .ok_or_else(|| Error::invalid_request("this method is served only over HTTP"))
    }
}

/// A caller that a middleware attached goes before the request's own.
impl<C: AsRef<Context>> FromContext<C> for Caller {
    fn from_context(context: &C) -> Result<Self> {
        let context = context.as_ref();
        let attached = context.extension::<Self>().as_deref().cloned();
        attached
            .or_else(|| context.extension::<RequestInfo>()?.caller().cloned())
            .ok_or_else(|| Error::invalid_request("this method needs an authenticated caller"))
    }
}
