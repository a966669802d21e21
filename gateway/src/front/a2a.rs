//! An agent, served as A2A.

use async_trait::async_trait;
use serde_json::json;
use tieline_a2a::{AgentCard, Message, Outcome, Part, Server, Task};
use tieline_mcp::Content;
use tieline_mcp::types::InputRequest;

use crate::agent::{End, Fault, Turn};
use crate::job::{Next, PATIENCE, Question, Step};
use crate::trace::Trace;
use crate::{Agent, Result, question};

impl Agent {
    /// An A2A server in front of this agent. Each context is a conversation,
    /// the answer is an artifact, and a question puts the task in input-required.
    pub fn a2a_server(&self) -> Server {
        Server::new(AgentCard::clone(&self.card), Front(self.clone()))
            .store(self.store.clone())
            .patience(PATIENCE)
    }
}

struct Front(Agent);

#[async_trait]
impl tieline_a2a::Agent for Front {
    async fn run(&self, message: Message, task: Task) -> Result<Outcome> {
        // Only a restart makes a new turn of the answer to a form.
        let asked = task.previous().and_then(|it| it.status.message.as_ref());
        if asked.and_then(question::read).is_some() {
            return Ok(Outcome::failed(
                "The gateway has restarted, and the question is no longer open.",
            ));
        }
        let turn = Turn {
            owner: task
                .caller()
                .map(|caller| caller.owner().to_owned())
                .unwrap_or_default(),
            conversation: format!("a2a:{}", json!([task.tenant(), task.context_id()])),
            must_exist: false,
            trace: Trace::of(message.metadata.as_ref(), task.http()),
            content: message.parts.into_iter().map(Content::from).collect(),
        };
        let outcome = task
            .cancel_token()
            .run_until_cancelled(self.relay(turn, &task))
            .await;
        outcome.unwrap_or(Ok(Outcome::Canceled))
    }
}

impl Front {
    async fn relay(&self, turn: Turn, task: &Task) -> Result<Outcome> {
        let (mut job, mut answer) = (self.0.start(turn), None);
        let end = loop {
            match job.next().await {
                Next::Step(Step::Say(block)) => {
                    answer
                        .get_or_insert_with(|| task.stream("answer"))
                        .push(Part::from(block))
                        .await?;
                }
                Next::Step(Step::Status(status)) => task.progress(status).await?,
                Next::Step(Step::Ask(question)) => ask(question, task).await?,
                Next::Step(Step::Progress(_)) => {}
                Next::Done(end) => break end?,
            }
        };
        if let Some(answer) = answer {
            answer.finish("").await?;
        }
        Ok(match end {
            End::Done => Outcome::Completed,
            End::Cut(reason) => Outcome::completed_with(reason),
            End::Waiting {
                question,
                for_credentials,
            } => {
                let mut parts: Vec<_> = question.into_iter().map(Part::from).collect();
                parts.extend(
                    parts
                        .is_empty()
                        .then(|| Part::text("The agent waits for an answer.")),
                );
                if for_credentials {
                    Outcome::auth_required(parts)
                } else {
                    Outcome::input_required(parts)
                }
            }
            End::Cancelled => Outcome::Canceled,
            End::Failed(Fault::Refused | Fault::Invalid, reason) => Outcome::rejected(reason),
            End::Failed(Fault::Unauthorized, reason) => Outcome::auth_required(reason),
            End::Failed(Fault::NotFound | Fault::Busy | Fault::Other, reason) => {
                Outcome::failed(reason)
            }
        })
    }
}

/// Asks until the caller gives what can be read as an answer.
async fn ask(
    Question {
        request,
        mut answer,
    }: Question,
    task: &Task,
) -> Result<()> {
    let InputRequest::Elicit(form) = request else {
        return Ok(());
    };
    let mut parts = question::write(&form);
    loop {
        let reply = tokio::select! {
            biased;
            () = answer.closed() => return task.progress("The question was withdrawn.").await,
            reply = task.ask(parts) => reply?,
        };
        if let Some(result) = question::read_answer(&form, &reply) {
            let _ = answer.send(json!(result));
            return Ok(());
        }
        parts = question::write(&form);
        parts.insert(0, Part::text("That does not answer the question."));
    }
}
