//! The short way for a tool whose arguments were decoded with their frame.

use std::sync::Arc;
use std::task::{Poll, ready};

use futures_util::FutureExt;
use futures_util::future::poll_fn;
use tieline_jsonrpc::{Encode, Payload, Reply, Result, json};

use super::core::Core;
use super::dispatch::conclude;
use super::function::Start;
use super::rounds::{Stop, converse};
use super::{Context, ToolError};
use crate::types::{Adapt, CallToolParams, CallToolResult, Outcome};

/// Written as a poll, since an async block would copy the result from state to state.
pub(super) fn call(start: Start<CallToolResult>, context: Context) -> Reply {
    let (mut start, mut work, mut later_rounds) = (Some(start), None, None);
    Reply::future(poll_fn(move |cx| {
        // The handler is the user's code, which may not run during admission.
        if let Some(start) = start.take() {
            match start(&context) {
                Ok(started) => work = Some(started),
                Err(error) => return Poll::Ready(finish(Err(error), &context)),
            }
        }
        if let Some(first_round) = &mut work {
            if let Poll::Ready(result) = first_round.poll_unpin(cx) {
                return Poll::Ready(finish(result, &context));
            }
            later_rounds = Some(go_on(ready!(context.poll_stop(cx)), context.clone()));
            work = None;
        }
        later_rounds
            .as_mut()
            .map_or(Poll::Pending, |it| it.poll_unpin(cx))
    }))
}

#[inline(never)]
fn go_on(stop: Stop, context: Context) -> Box<Reply> {
    Box::new(Reply::future(async move {
        let attempt = |params| context.core().call_tool(params, context.clone());
        conclude(
            converse(&context, Some(stop), None, attempt).await,
            &context,
        )
    }))
}

fn finish(result: Result<CallToolResult>, context: &Context) -> Result<Payload> {
    let is_in_process = context.0.params.downcast_ref::<CallToolParams>().is_some();
    match result {
        Ok(mut result) if result.meta.is_none() && !is_in_process => {
            result.adapt(context.revision());
            let signer = context
                .revision()
                .is_modern()
                .then(|| context.core().clone());
            Ok(Payload::new(Signed(result, signer)))
        }
        other => conclude(
            other.or_else(ToolError::recover).map(Outcome::Complete),
            context,
        ),
    }
}

/// A result with no `_meta` of its own, which gets one that was encoded once.
struct Signed(CallToolResult, Option<Arc<Core>>);

impl Encode for Signed {
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        json::write(out, &self.0)?;
        if let Some(core) = &self.1 {
            out.pop();
            out.extend_from_slice(br#","_meta":"#);
            out.extend_from_slice(core.encoded_signature.as_bytes());
            out.push(b'}');
        }
        Ok(())
    }
}
