//! An agent behind the gateway, in terms that belong to no protocol.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tieline_a2a::AgentCard;
use tieline_jsonrpc::code;
use tieline_mcp::Content;
use tieline_store::{Key, Write};

use crate::behind::{Acp, Pool, Remote};
use crate::job::{Job, Outlet};
use crate::trace::Trace;
use crate::{Error, ErrorKind, Result, Store};

const KIND: &str = "gateway.conversation";
const FORMAT: u32 = 1;
/// How long after its last turn a conversation is remembered.
const RETENTION: Duration = Duration::from_secs(30 * 86_400);

/// An ACP or A2A agent, ready to be served as [A2A](Self::a2a_server), as an
/// [MCP tool](Self::tool) or as [ACP](Self::acp_server). It clones cheaply.
#[derive(Clone)]
pub struct Agent {
    behind: Arc<dyn Behind>,
    pub(crate) card: Arc<AgentCard>,
    pub(crate) store: Store,
}

#[async_trait]
pub(crate) trait Behind: Send + Sync + 'static {
    async fn run(&self, turn: Turn, memory: &mut Memory, outlet: &Outlet) -> Result<End>;

    /// What an error code of this agent's protocol means.
    fn meaning(&self, code: i64) -> Option<Fault>;

    async fn close(&self) {}
}

/// One message from a caller.
pub(crate) struct Turn {
    /// Who sent it. Without authentication all callers are one.
    pub(crate) owner: String,
    /// Unique among the owner's conversations in every protocol.
    pub(crate) conversation: String,
    /// Whether the caller may only continue a conversation.
    pub(crate) must_exist: bool,
    pub(crate) content: Vec<Content>,
    pub(crate) trace: Trace,
}

/// How a turn ends.
pub(crate) enum End {
    Done,
    /// The answer stops short, for this reason.
    Cut(String),
    /// The next message answers what the agent asks here.
    Waiting {
        question: Vec<Content>,
        for_credentials: bool,
    },
    Cancelled,
    Failed(Fault, String),
}

/// What a failure means, whatever its number.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// The agent will not do this.
    Refused,
    /// The message is at fault.
    Invalid,
    /// The conversation is gone.
    NotFound,
    /// The agent lacks credentials.
    Unauthorized,
    /// Nothing ran, and a later attempt may.
    Busy,
    Other,
}

/// What is stored of a conversation.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Kept {
    version: u32,
    /// The agent's own id for it: an ACP session or an A2A context.
    pub(crate) id: Option<String>,
    /// The A2A task that waits for the next message.
    pub(crate) waiting: Option<String>,
}

/// One conversation's record.
pub(crate) struct Memory {
    store: Store,
    key: Key,
}

impl Memory {
    pub(crate) async fn load(&self) -> Result<Option<Kept>> {
        let Some(record) = self.store.get(&self.key).await? else {
            return Ok(None);
        };
        match serde_json::from_slice::<Kept>(&record.value)? {
            kept if kept.version == FORMAT => Ok(Some(kept)),
            _ => Err(Error::internal(
                "the conversation was stored by a newer version",
            )),
        }
    }

    pub(crate) async fn save(&self, id: Option<&str>, waiting: Option<&str>) -> Result<()> {
        let kept = Kept {
            version: FORMAT,
            id: id.map(Into::into),
            waiting: waiting.map(Into::into),
        };
        let write = Write::upsert(self.key.clone()).value(serde_json::to_vec(&kept)?);
        self.store
            .write(write.finished(true).expire_in(RETENTION))
            .await?;
        Ok(())
    }
}

impl Agent {
    /// Starts an ACP agent once, to learn what it is and that it works.
    pub async fn acp(agent: Acp) -> Result<Self> {
        let (pool, card) = Pool::start(agent).await?;
        Ok(Self::new(pool, card))
    }

    /// The A2A agent that `client` reaches. Every caller acts with that client's credentials.
    pub fn a2a(client: tieline_a2a::Client) -> Self {
        let theirs = client.card();
        // The rest of a card says how to reach that agent, not the gateway.
        let mut card = AgentCard::new(&theirs.name, &theirs.description, &theirs.version);
        card.default_input_modes
            .clone_from(&theirs.default_input_modes);
        card.default_output_modes
            .clone_from(&theirs.default_output_modes);
        card.skills.clone_from(&theirs.skills);
        card.skills
            .iter_mut()
            .for_each(|skill| skill.security_requirements.clear());
        Self::new(Remote(client), card)
    }

    fn new(behind: impl Behind, card: AgentCard) -> Self {
        Self {
            behind: Arc::new(behind),
            card: Arc::new(card),
            store: Store::memory(),
        }
    }

    /// Changes the name, description and skills that callers see, in every protocol.
    #[must_use]
    pub fn describe(mut self, change: impl FnOnce(&mut AgentCard)) -> Self {
        change(Arc::make_mut(&mut self.card));
        self
    }

    /// Keeps conversations and A2A tasks in `store`, in place of memory. Each agent needs its own.
    #[must_use]
    pub fn store(mut self, store: Store) -> Self {
        self.store = store;
        self
    }

    /// Ends the processes that were started, and waits until they are gone.
    pub async fn close(&self) {
        self.behind.close().await;
    }

    pub(crate) fn start(&self, turn: Turn) -> Job<End> {
        let (behind, store) = (self.behind.clone(), self.store.clone());
        let mut job = Job::new(async move |outlet| {
            if KIND.len() + turn.owner.len() + turn.conversation.len() > Key::MAX_LEN {
                return End::Failed(Fault::Invalid, "The conversation's id is too long.".into());
            }
            let mut memory = Memory {
                store,
                key: Key::new(KIND, &turn.owner, &turn.conversation),
            };
            let work = async {
                if turn.must_exist && memory.load().await?.is_none() {
                    return Ok(End::Failed(
                        Fault::NotFound,
                        "There is no such conversation. Begin a new one.".into(),
                    ));
                }
                behind.run(turn, &mut memory, &outlet).await
            };
            work.await.unwrap_or_else(|error| ending(&*behind, &error))
        });
        job.spawn();
        job
    }
}

/// What the agent said reaches the caller. What went wrong here reaches only the log.
fn ending(behind: &dyn Behind, error: &Error) -> End {
    let fault = match (error.kind(), error.code()) {
        (_, code::CANCELLED) => return End::Cancelled,
        (_, code::OVERLOADED) => Fault::Busy,
        (ErrorKind::Unsupported, _) | (ErrorKind::Peer, code::INVALID_PARAMS) => Fault::Invalid,
        (ErrorKind::Peer, code) => behind.meaning(code).unwrap_or(Fault::Other),
        _ => {
            tracing::error!(%error, "the agent behind the gateway failed");
            let status = error.cause().and_then(tieline_http::HttpError::status);
            let (fault, message) = match (status.map(u16::from), error.kind()) {
                (Some(401 | 403), _) => (
                    Fault::Unauthorized,
                    "The agent refuses the gateway's credentials.",
                ),
                (_, ErrorKind::Closed) => (Fault::Other, "The agent ended unexpectedly."),
                (_, ErrorKind::Timeout) => (Fault::Other, "The agent did not answer in time."),
                (_, ErrorKind::Transport) => (Fault::Other, "The agent cannot be reached."),
                (_, ErrorKind::Protocol) => (Fault::Other, "The agent broke its protocol."),
                _ => (Fault::Other, "Internal error"),
            };
            return End::Failed(fault, message.into());
        }
    };
    End::Failed(fault, error.message().to_owned())
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Agent").field(&self.card.name).finish()
    }
}
