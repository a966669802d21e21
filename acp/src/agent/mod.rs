//! The agent's side: implement [`Agent`], and give it to a [`Server`].

mod ask;
mod confine;
mod editor;
mod front;
mod history;
#[cfg(feature = "host")]
mod host;
mod line;
mod login;
mod opening;
mod outlet;
mod prompting;
#[cfg(feature = "unstable")]
mod remote;
mod server;
mod session;
mod settings;
mod terminal;
mod turn;

use async_trait::async_trait;
use serde_json::Value;
use tieline_jsonrpc::Result;

pub use ask::Permission;
pub use confine::Confinement;
pub use editor::Editor;
pub use history::History;
pub use login::Login;
pub use outlet::Sent;
pub use server::Server;
pub use session::{Origin, Session};
pub use terminal::Terminal;
pub use turn::Turn;

use crate::types::{Offer, Prompt, StopReason};

/// An agent, for clients of both versions. An async closure
/// `|prompt: Prompt, turn: Turn|` is one.
#[async_trait]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an agent",
    note = "implement `Agent`, or use `async |prompt: Prompt, turn: Turn| Ok(StopReason::EndTurn)`",
    note = "what a closure captures must be `Clone + Send + Sync` (use an `Arc` and `move`)"
)]
pub trait Agent: Send + Sync + 'static {
    /// Answers a user's message. The turns of one session run one after another.
    ///
    /// A cancel drops the future, unless it has called [`Turn::finish_on_cancel`].
    /// Either way the turn ends as cancelled.
    async fn prompt(&self, prompt: Prompt, turn: Turn) -> Result<StopReason>;

    /// Prepares a new, resumed or forked session, and gives its modes, settings and
    /// commands. The values that a stored session had take the place of those given here.
    ///
    /// Updates that it sends follow the response.
    async fn open(&self, session: &Session) -> Result<Offer> {
        let _ = session;
        Ok(Offer::new())
    }

    /// Learns that the user chose one of the offered modes. An error refuses it.
    async fn set_mode(&self, session: &Session, mode_id: &str) -> Result<()> {
        let _ = (session, mode_id);
        Ok(())
    }

    /// Learns that the user chose a value that a setting offers. An error refuses it.
    async fn set_config(&self, session: &Session, config_id: &str, value: &Value) -> Result<()> {
        let _ = (session, config_id, value);
        Ok(())
    }

    /// Lets go of an open session after its last turn, also when the connection is lost.
    async fn close(&self, session: &Session) {
        let _ = session;
    }

    /// Removes what the agent keeps of a stored session outside the server's store.
    async fn delete(&self, session_id: &str, editor: &Editor) -> Result<()> {
        let _ = (session_id, editor);
        Ok(())
    }
}

#[async_trait]
impl<F, Fut> Agent for F
where
    F: FnOnce(Prompt, Turn) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<StopReason>> + Send,
{
    async fn prompt(&self, prompt: Prompt, turn: Turn) -> Result<StopReason> {
        self.clone()(prompt, turn).await
    }
}

/// Runs a user's code, and turns its panic into an internal error.
async fn caught<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(work)).await;
    outcome.unwrap_or_else(|_| Err(tieline_jsonrpc::Error::internal("the agent panicked")))
}
