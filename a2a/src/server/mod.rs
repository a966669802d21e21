//! The server: one task engine, and a thin front for each binding.

mod agent;
mod arrival;
mod builder;
mod card;
#[cfg(feature = "communication")]
mod communication;
mod compact;
mod engine;
mod front;
#[cfg(feature = "grpc")]
mod grpc;
mod handle;
mod outbox;
#[cfg(feature = "client")]
mod push;
mod receiver;
mod recovery;
mod rest;
mod rpc;
mod running;
mod send;
mod slots;
mod stored;
mod tasks;
mod turn;
mod validate;
mod webhooks;

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use futures_util::FutureExt;
use futures_util::future::select;
use tieline_jsonrpc::Runtime;
use tracing::Instrument;

pub use agent::{Agent, Outcome};
pub use builder::Server;
pub use handle::{ArtifactStream, Task};
#[cfg(feature = "client")]
pub use push::Push;
pub use receiver::PushReceiver;
pub use running::Running;

use crate::Result;

/// The output of whichever ends first; `first` if both are ready.
async fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    select(pin!(first), pin!(second)).await.factor_first().0
}

fn poll_once<T>(work: &mut (impl Future<Output = T> + Unpin)) -> Option<T> {
    match work.poll_unpin(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Runs `work` to its end even if this future is dropped. It costs a task only if it waits.
async fn detach<T: Send + 'static>(
    mut work: futures_util::future::BoxFuture<'static, Result<T>>,
) -> Result<T> {
    match poll_once(&mut work) {
        Some(output) => output,
        None => {
            let (sender, output) = tokio::sync::oneshot::channel();
            Runtime::current()?
                .spawn_watched(work.map(|it| drop(sender.send(it))).in_current_span());
            output.await.map_err(crate::error::internal)?
        }
    }
}
