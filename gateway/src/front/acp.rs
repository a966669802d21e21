//! An agent, served as ACP.

use serde_json::json;
use tieline_acp::types::{Chunk, code};
use tieline_acp::{Content, Prompt, Server, StopReason, Turn, Update};
use tieline_jsonrpc::code::{INTERNAL_ERROR, INVALID_PARAMS, OVERLOADED};
use tieline_mcp::types::InputRequest;

use crate::agent::{self, End, Fault};
use crate::job::{Next, Question, Step};
use crate::trace::Trace;
use crate::{Agent, Error, ErrorKind, Result};

impl Agent {
    /// An ACP server in front of this agent, for an editor. Each session is a
    /// conversation. A question is a form if the editor shows forms; if not, it
    /// ends the turn and the next prompt answers it.
    pub fn acp_server(&self) -> Server {
        let (agent, card) = (self.clone(), &self.card);
        let answer = async move |prompt: Prompt, turn: Turn| relay(&agent, prompt, turn).await;
        let mut server = Server::new(&card.name, &card.version, answer)
            .embedded_context()
            .store(self.store.clone());
        let skills = card.skills.iter().flat_map(|skill| &skill.input_modes);
        let modes: Vec<_> = card.default_input_modes.iter().chain(skills).collect();
        let takes = |family| {
            modes
                .iter()
                .any(|mode| mode.starts_with(family) || *mode == "*/*")
        };
        if takes("image/") {
            server = server.images();
        }
        if takes("audio/") {
            server = server.audio();
        }
        server
    }
}

async fn relay(agent: &Agent, prompt: Prompt, turn: Turn) -> Result<StopReason> {
    let mut job = agent.start(agent::Turn {
        owner: turn.editor().owner().to_owned(),
        conversation: format!("acp:{}", turn.id()),
        must_exist: false,
        trace: Trace::of(prompt.meta.as_ref(), None),
        content: prompt.content,
    });
    let say = |block: Content| turn.send(Update::AgentChunk(Chunk::new(block)));
    let mut has_spoken = false;
    let end = loop {
        match job.next().await {
            Next::Step(Step::Say(block)) => has_spoken = say(block).await.map(|()| true)?,
            Next::Step(Step::Status(status)) => turn.think(status + "\n").await?,
            Next::Step(Step::Ask(question)) => ask(question, &turn).await?,
            Next::Step(Step::Progress(_)) => {}
            Next::Done(end) => break end?,
        }
    };
    let (reason, last_words) = match end {
        End::Done => (StopReason::EndTurn, Vec::new()),
        End::Cut(reason) => (StopReason::MaxTokens, vec![Content::text(reason)]),
        End::Waiting { question, .. } => (StopReason::EndTurn, question),
        End::Cancelled => (StopReason::Cancelled, Vec::new()),
        End::Failed(Fault::Refused, reason) => (StopReason::Refusal, vec![Content::text(reason)]),
        End::Failed(Fault::Invalid, reason) => return Err(Error::new(INVALID_PARAMS, reason)),
        End::Failed(Fault::NotFound, reason) => return Err(Error::new(code::NOT_FOUND, reason)),
        End::Failed(Fault::Unauthorized, reason) => {
            return Err(Error::new(code::AUTH_REQUIRED, reason));
        }
        End::Failed(Fault::Busy, reason) => return Err(Error::new(OVERLOADED, reason)),
        End::Failed(Fault::Other, reason) => return Err(Error::new(INTERNAL_ERROR, reason)),
    };
    let gap = (has_spoken && !last_words.is_empty()).then(|| Content::text("\n\n"));
    for block in gap.into_iter().chain(last_words) {
        say(block).await?;
    }
    Ok(reason)
}

async fn ask(
    Question {
        request,
        mut answer,
    }: Question,
    turn: &Turn,
) -> Result<()> {
    let InputRequest::Elicit(form) = request else {
        return Ok(());
    };
    let result = tokio::select! {
        result = turn.elicit(*form) => result,
        () = answer.closed() => return Ok(()),
    };
    match result {
        Err(error) if error.kind() == ErrorKind::Unsupported => {}
        result => _ = answer.send(json!(result?)),
    }
    Ok(())
}
